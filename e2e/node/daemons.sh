# shellcheck shell=bash
# Start the node's daemons and wait for them. Sourced by `init`.

logs=/run/node/log
declare -A daemons

# start PROGRAM ARG...: run it detached from the terminal, so that Ctrl-C does not stop it. After a
# SIGKILL it starts again, as a static pod would. Any other exit is reported as a failure.
start() {
    local name=${1##*/}
    mkdir -p $logs
    # shellcheck disable=SC2016  # The inner shell expands these.
    setsid "$BASH" -c 'while "$@"; (($? == 137)); do :; done' "$name" "$@" &>"$logs/$name.log" &
    daemons[$name]=$!
}

# await WHAT CHECK...: retry CHECK until it succeeds. Stop early if a daemon has exited.
await() {
    local what=$1 deadline=$((SECONDS + 120)) name
    shift
    until "$@" &>$logs/await.log; do
        for name in "${!daemons[@]}"; do
            kill -0 "${daemons[$name]}" 2>/dev/null && continue
            tail -n 20 "$logs/$name.log" >&2
            die "$name exited"
        done
        if ((SECONDS > deadline)); then
            tail -n 10 $logs/*.log >&2
            die "timed out waiting for $what"
        fi
        sleep 0.3
    done
}
