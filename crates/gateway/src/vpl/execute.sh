# shellcheck shell=bash
# The second phase: unpacks the home from $1, and runs vpl_execution. For an evaluation, $2 is what
# to print once the jail is ready, and $3, if given, is how many bytes to keep of the output's end.

# A file that is already here was saved after the archive was made.
tar -xpf "$1" --skip-old-files --warning=none && rm "$1" && ulimit -f "$VPL_BLOCKS" || exit
unset VPL_BLOCKS
if [ -n "$2" ]; then
    stty raw -echo -iexten && printf %s "$2" || exit
else
    stty iutf8
fi
jaild_kept=$3
set --
# shellcheck source=/dev/null
[ -f vpl_environment.sh ] && . ./vpl_environment.sh
choose_locale
[ -z "$jaild_kept" ] && exec ./vpl_execution
printf '[The start of the output is left out] '
./vpl_execution 2>&1 | tail -c "$jaild_kept"
