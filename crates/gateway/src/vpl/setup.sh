# shellcheck shell=bash
# The start of both phases: the variables that VPL's scripts expect.
USER=$(id -un)
export USER USERNAME=$USER UID TMPDIR=/tmp

# shellcheck disable=SC2030,SC2031
choose_locale() {
    local name
    for name in "$VPL_LANG" en_US.UTF-8 C.utf8 POSIX; do
        # bash warns of a locale that is not installed.
        [ -z "$({ LC_ALL=$name; } 2>&1)" ] && break
    done
    export LC_ALL=$name
}
