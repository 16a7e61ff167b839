# shellcheck shell=bash
# Checks shared by the scripts in this folder.

# As in `docker run`, status 125 means that the setup failed, not the command.
die() {
    echo "${0##*/}: $*" >&2
    exit 125
}

require_root() { ((EUID == 0)) || die "must run as root"; }

require_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} == 0)) ||
        die "missing packages; run: apt-get install -y --no-install-recommends ${missing[*]}"
}
