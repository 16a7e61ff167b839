#!/bin/sh
# Split twelve shards among the copies of this script. Each copy needs a sidecar of its own:
#   lease-identity hold --group workers --take-keys --members-listen 127.0.0.1:8082
sidecar=${SIDECAR_URL:-http://127.0.0.1:8082}
longest_piece=0.5 # In seconds.
stopping=
trap 'stopping=yes' INT TERM

call() { curl --silent --fail --noproxy '*' -X "$1" "$sidecar/v1/claims/$2"; }

work() {
    began=$(jq -n now)
    sleep 0.1 # One piece of work. Send the token, $2, with each write.
    echo "$1 token $2 from $began to $(jq -n now)"
}

serve() {
    sent=$(jq -n now) # The validity counts from before the request.
    claim=$(call PUT "$1") || return # The shard is not ours now.
    has_time="now + $longest_piece < $sent + .validForSeconds"
    token=$(echo "$claim" | jq "select(.wanted == false and $has_time) | .token")
    if [ "$token" ]; then work "$1" "$token"; else call DELETE "$1"; fi
}

until [ "$stopping" ]; do
    for number in $(jq -n 'range(12)'); do serve "shard-$number"; done
    sleep 0.25
done
call DELETE 'shard-[0-11]' || true # curl sends one request for each number.
