# shellcheck shell=bash
# The first phase: runs the script $1, and packs the home into $2 without the teacher's files.
# An archive keeps links and modes. plan.rs names the exit statuses.
chmod -R go= . || exit
choose_locale

# Scripts that call these tools get the same results, sooner.
g++() {
    if [ -f /program/tester ] && [ "$*" = "$(</program/tester.args)" ] &&
        [ -z "${CPATH-}${CPLUS_INCLUDE_PATH-}${LIBRARY_PATH-}" ] &&
        sha256sum --status -c /program/tester.sums 2>/dev/null; then
        install -m 755 /program/tester .vpl_tester
    elif [[ " $* " == *" -o .vpl_tester "* ]]; then
        command g++ "$@" /program/whole_read.cpp -Wl,--wrap=read 2>/dev/null || command g++ "$@"
    else
        command g++ "$@"
    fi
}
type -P g++ >/dev/null && export -f g++
if [ -f /program/javac.sh ] && type -P javac >/dev/null; then
    # shellcheck source=/dev/null
    . /program/javac.sh
    export -f javac
fi

"./$1"

if [ ! -f vpl_execution ]; then
    [ -f vpl_webexecution ] && exit 11
    [ -f vpl_wexecution ] && exit 12
    exit 10
fi
pack() {
    rm -rf "$1" && : >"$1" || return
    tar -cSf "$1" --format=posix --warning=none --anchored --no-wildcards -X /program/hidden .
    # 1 means that a process which the script left behind still writes.
    [ $? -le 1 ]
}
pack "$2" 2>/dev/null || { chmod -R u+rwX . && pack "$2"; }
