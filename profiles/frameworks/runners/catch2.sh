# shellcheck shell=sh
# catch2.sh OUT COMPILER FLAG...: builds the runner, and headers by which the includes of Catch2 2 and 3 both work.
out=$1
shift
"$@" -c -o "$out/runner.o" /program/catch2.cpp
mkdir -p "$out/include/catch2/matchers" "$out/include/catch2/generators"
has() { [ "$("$1" -print-file-name="$2")" != "$2" ]; }

if echo '#include <catch2/catch_all.hpp>' | "$@" -E -x c++ - >/dev/null 2>&1; then
    libraries='-lCatch2Main -lCatch2'
    names='catch.hpp catch_amalgamated.hpp'
    cat >"$out/include/catch2/catch.hpp" <<'END'
#pragma once
#include <catch2/catch_all.hpp>
using Catch::Approx;
namespace Catch {
namespace Matchers {
inline auto Contains(const char *text, CaseSensitive choice = CaseSensitive::Yes) { return ContainsSubstring(text, choice); }
}
using Matchers::Contains, Matchers::EndsWith, Matchers::Equals, Matchers::StartsWith, Matchers::VectorContains;
using Matchers::UnorderedEquals, Matchers::WithinAbs, Matchers::WithinRel;
}
END
else
    libraries=-lCatch2WithMain
    if ! has "$1" libCatch2WithMain.a; then
        echo '#include <catch2/catch.hpp>' | "$@" -DCATCH_CONFIG_MAIN -c -o /tmp/main.o -x c++ -
        ar rcs "$out/libCatch2WithMain.a" /tmp/main.o
    fi
    names='catch.hpp catch_amalgamated.hpp'
    for name in all approx session test_macros template_test_macros tostring; do names="$names catch2/catch_$name.hpp"; done
    for name in '' _all _exception _floating_point _predicate _string _vector; do
        names="$names catch2/matchers/catch_matchers$name.hpp"
    done
    for name in '' _adapters _all _random _range; do names="$names catch2/generators/catch_generators$name.hpp"; done
    # The library has main already, which takes ten seconds to compile.
    cat >"$out/include/catch2/catch.hpp" <<'END'
#pragma once
#pragma GCC system_header
#undef CATCH_CONFIG_MAIN
#include_next <catch2/catch.hpp>
namespace Catch {
using Detail::Approx;
namespace Matchers {
template <class... Given> auto ContainsSubstring(Given... given) { return Contains(given...); }
}
}
END
fi
for name in $names; do echo '#include <catch2/catch.hpp>' >"$out/include/$name"; done
echo "-Wl,--wrap=main -L/program $libraries" >"$out/libraries"
