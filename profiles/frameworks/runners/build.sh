# shellcheck shell=sh disable=SC2086
# build.sh COMPILER PROGRAM FLAG...: links C++ tests with a submission in C or C++.
# The submission becomes an archive, so a file that the tests don't need can neither clash nor fail the build.
compiler=$1 program=$2
shift 2
set -f
newline='
'
IFS=$newline
sources=$(cat /program/sources) tests=$(cat /program/tests /program/support)
cxx_flags='' c_flags=-std=gnu17
# gcc 14 refuses mistakes in C that the gcc on many a laptop only warns of.
case $* in
*-pedantic-errors*) ;;
*) case $("$compiler" -dumpversion) in 1[4-9]* | [2-9][0-9]*) c_flags=$c_flags$newline-fpermissive ;; esac ;;
esac
for flag; do
    case $flag in
    -std=*++*) cxx_flags=$cxx_flags$newline$flag ;;
    -std=*) c_flags=$c_flags$newline$flag ;;
    *) cxx_flags=$cxx_flags$newline$flag c_flags=$c_flags$newline$flag ;;
    esac
done
folders=$(for name in . $tests $sources; do dirname "./$name"; done | awk '!seen[$0]++')
# After the system's folders, so that a student's string.h hides only the quoted name.
includes=$(for folder in $folders; do printf '%s\n' -iquote "$folder" -idirafter "$folder"; done)
includes=$includes$newline-isystem$newline/program/include$newline-idirafter$newline/tmp/moved/a/b/c
[ -d include ] && includes=$includes$newline-idirafter${newline}include

# A test may include a file by a path, or a name, that the submission doesn't use.
mkdir -p /tmp/moved/a/b/c
for wanted in $(for name in $tests; do sed -n 's/^ *# *include *"\([^/"][^"]*\)".*/\1/p' "./$name"; done); do
    found='' alike='' count=0
    for name in $sources; do
        case /$name in */"${wanted##*/}") found=${found:-$name} ;; esac
        case $name in *."${wanted##*.}") alike=$name count=$((count + 1)) ;; esac
    done
    [ $count = 1 ] && found=${found:-$alike}
    [ -n "$found" ] && mkdir -p "/tmp/moved/a/b/c/$(dirname "$wanted")" &&
        echo "#include \"/work/$found\"" >"/tmp/moved/a/b/c/$wanted"
done

number=0
# compile LANGUAGE FILE: makes $object.
compile() {
    number=$((number + 1))
    object=/tmp/$number.o
    if [ "$1" = c ]; then flags=$c_flags; else flags=$cxx_flags; fi
    case $2 in [[:alnum:]]*) file=$2 ;; *) file=./$2 ;; esac
    "$compiler" -fsigned-char -ffp-contract=off -c -o "$object" -x "$1" "$file" $includes $flags -pthread -fmax-errors=10
}
language() {
    case $1 in *.c) echo c ;; *.[Cc][Pp][Pp] | *.cc | *.cxx | *.c++ | *.C) echo c++ ;; esac
}
# archive LANGUAGE: compiles the submission, with its C files in that language.
archive() {
    rm -f /tmp/submission.a
    ar rc /tmp/submission.a
    for name in $sources; do
        kind=$(language "$name")
        [ "$kind" = c ] && kind=$1
        [ -n "$kind" ] || continue
        compile "$kind" "$name" && objcopy --localize-symbol=main "$object" && ar rs /tmp/submission.a "$object"
    done
}
link() {
    # shellcheck disable=SC2046
    "$compiler" -o "$program" $objects /program/runner.o /tmp/submission.a $cxx_flags $(tr ' ' '\n' </program/libraries) -pthread
}

compile_test() {
    compile "$@" || return
    # Any main but the test's own came with a source that it includes.
    grep -Eq '\bmain *\(' "./$2" || objcopy --localize-symbol=main "$object"
}

# A test that compiles without a submission includes none of its files, so one object serves the class.
if [ -f /program/precompile ]; then
    rm -r /tmp/moved
    made=$(dirname "$program")/precompiled
    mkdir "$made"
    for name in $tests; do
        kind=$(language "$name")
        [ -n "$kind" ] || continue
        compile_test "$kind" "$name" 2>/tmp/errors && ! grep -q __has_include "./$name" && mv "$object" "$made"
        grep -Eo 'fatal error: (gmock|gtest|catch2)/.*' /tmp/errors >&2 && exit 1
    done
    exec touch "$program"
fi

# Without tests, this only reports the submission's own errors.
if [ -z "$tests" ]; then
    for name in $sources; do
        kind=$(language "$name")
        compile "${kind:-c++}" "$name" || exit
    done
    exec touch "$program"
fi

objects=''
for name in $tests; do
    kind=$(language "$name")
    [ -n "$kind" ] || continue
    if [ -f "/program/precompiled/$((number + 1)).o" ]; then
        number=$((number + 1))
        object=/program/precompiled/$number.o
    else
        compile_test "$kind" "$name" || exit
    fi
    objects=$objects$newline$object
done
archive c 2>/tmp/errors
link 2>>/tmp/errors && exit
# Tests that don't say extern "C" expect C files to be compiled as C++.
if echo "$sources" | grep -q '\.c$'; then
    archive c++ 2>/dev/null
    link 2>/dev/null && exit
fi
grep -v ': in function `' /tmp/errors >&2
exit 1
