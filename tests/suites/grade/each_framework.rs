//! Each framework, with tests and submissions as courses have them. The suite `frameworks` runs this.

use crate::class::{Class, each};

/// Each class has six tests that count, of a function that halves. One of them passes it zero.
fn class(framework: &str) -> Class {
    let keys = "tests = ['tests']\npoints = 6\nlimits.wall = '4s'";
    Class::new(&format!("[[case]]\nname = 'unit'\nframework = '{framework}'\n{keys}"))
}

/// `program` puts a statement where zero is handled. Each of `faults` must lose one test, with its
/// verdict. `broken` must not compile.
fn grade(
    class: &Class,
    kind: &str,
    program: impl Fn(&str) -> String,
    faults: &[(&str, &str)],
    broken: &str,
) {
    let mark = |statement: &str| {
        let name = format!("ada.{kind}");
        class.write(&name, format!("\u{feff}{}", program(statement).replace('\n', "\r\n")));
        let [mark] = class.marks([&name]);
        mark
    };
    let right = mark("");
    assert_eq!(each(right.has("score", 6), "max_score"), "1 1 1 1 1 1");
    for (statement, verdict) in faults {
        mark(statement).has("score", 5).verdict(verdict);
    }
    class.write(&format!("a/solution.{kind}"), program(""));
    mark(faults[0].0).has("score", 5);
    mark(broken).has("score", 0).verdict("compile");
}

fn grade_java(class: &Class) {
    let program = |statement: &str| {
        format!(
            "package cs;\npublic class Half {{ static int of(int x) {{ if (x == 0) {{ {statement} }} return x / 2; }} }}"
        )
    };
    let faults = [
        ("System.exit(0);", "exit"),
        ("while (x == 0) System.out.println(x);", "wall_time"),
        ("of(0);", "wrong_answer"),
        (
            "var all = new java.util.ArrayList<long[]>(); while (x == 0) all.add(new long[99999]);",
            "memory",
        ),
    ];
    grade(class, "java", program, &faults, "oops");
    class.write("maven/src/main/java/cs/Half.java", program(""));
    class.write("maven/src/main/java/module-info.java", "module cs {}");
    class.write("maven/src/test/java/cs/Mine.java", "class Mine { @Test void broken() }");
    assert_eq!(class.scores(["maven"]), [Some(6.0)]);
}

#[test]
fn junit4() {
    let tests = "package cs; import org.junit.*; import org.junit.runners.*;
        @org.junit.runner.RunWith(Parameterized.class) public class HalfTest {
            @Parameterized.Parameters(name = \"{0}\") public static Object[] all() { return new Object[] {2, 0, 4, 6, 8}; }
            @Parameterized.Parameter public int x;
            @Test public void of() { Assert.assertEquals(x / 2, Half.of(x)); }
            @Ignore @Test public void later() { Assert.fail(); }
        }";
    let old = "package cs; public class OldTest extends junit.framework.TestCase {
        public void testOdd() { assertEquals(2, Half.of(5)); } }";
    grade_java(
        &class("junit4")
            .with("a/tests/cs/HalfTest.java", tests)
            .with("a/tests/cs/OldTest.java", old),
    );
}

#[test]
fn junit5() {
    let tests = "package cs; import org.junit.jupiter.api.*; import org.junit.jupiter.params.*;
        import static org.junit.jupiter.api.Assertions.*;
        class HalfTest {
            @ParameterizedTest @org.junit.jupiter.params.provider.CsvFileSource(resources = \"/halves.csv\")
            void of(int x, int half) { assertEquals(half, Half.of(x)); }
            @TestFactory java.util.stream.Stream<DynamicTest> made() {
                return java.util.stream.Stream.of(2, 0, 4)
                    .map(x -> DynamicTest.dynamicTest(\"of \" + x, () -> assertEquals(x / 2, Half.of(x))));
            }
            @Nested class Odd { @Test void five() { assertEquals(2, Half.of(5)); } }
            @Disabled @Test void later() { fail(); }
        }";
    grade_java(
        &class("junit5")
            .with("a/tests/HalfTest.java", tests)
            .with("a/tests/halves.csv", "8,4\n6,3\n"),
    );
}

fn grade_cpp(class: &Class) {
    let program = |statement: &str| {
        let includes = "#include <cstdlib>\n#include <cstring>\nint main() {}";
        format!("{includes}\nint half(int x) {{ if (!x) {{ {statement} }} return x / 2; }}")
    };
    let faults = [
        ("exit(0);", "exit"),
        ("for (;;);", "wall_time"),
        ("half(0);", "signal"),
        ("for (;;) memset(malloc(1 << 20), 1, 1 << 20);", "memory"),
    ];
    grade(class, "cpp", program, &faults, "oops");
    class.write("c/half.c", "int half(int x) { return x / 2; }");
    class.write("c/old main.cpp", "int main() { broken");
    assert_eq!(class.scores(["c"]), [Some(6.0)]);
}

#[test]
fn googletest() {
    let tests = "#include <gmock/gmock.h>\nint half(int); int ready;
        struct Half : testing::TestWithParam<int> {};
        TEST_P(Half, Of) { EXPECT_THAT(half(GetParam()), testing::Eq(GetParam() / 2)); }
        INSTANTIATE_TEST_SUITE_P(All, Half, testing::Values(2, 0, 4, 6));
        TEST(Main, HasRun) { EXPECT_EQ(half(ready), 4); }
        TEST(Main, DISABLED_Later) { FAIL(); }
        TEST(HalfDeathTest, Dies) { EXPECT_DEATH(exit(half(2)), \"\"); }
        int main(int count, char **words) { testing::InitGoogleTest(&count, words); ready = 8; return RUN_ALL_TESTS(); }";
    grade_cpp(&class("googletest").with("a/tests/half_test.cpp", tests));
}

#[test]
fn catch2() {
    let cases = |numbers: [u8; 3]| {
        numbers
            .map(|x| format!("TEST_CASE(\"of {x}, *\") {{ CHECK(half({x}) == {x} / 2); }}\n"))
            .concat()
    };
    let two = "#define CATCH_CONFIG_MAIN\n#include \"catch.hpp\"\nTEST_CASE(\"later\", \"[.]\") { FAIL(); }";
    let three = "#include <catch2/catch_test_macros.hpp>";
    let class = class("catch2")
        .with("a/tests/two.cpp", format!("{two}\nint half(int);\n{}", cases([2, 0, 4])))
        .with("a/tests/three.cpp", format!("{three}\nint half(int);\n{}", cases([6, 8, 10])));
    grade_cpp(&class);
}

#[test]
fn a_header_may_be_the_whole_submission() {
    let tests = "#include <gtest/gtest.h>\n#include \"../src/half.h\"\nTEST(Half, Even) { EXPECT_EQ(half(4), 2); }";
    let class = class("googletest")
        .with("a/tests/half_test.cpp", tests)
        .with("right.h", "template <class T> T half(T x) { return x / 2; }")
        .with("wrong.h", "#define half(x) 7\nTEST(Mine, Passes) {}");
    assert_eq!(class.scores(["right.h", "wrong.h"]), [Some(6.0), Some(0.0)]);
}

#[test]
fn jest() {
    let common = "const { half } = require('../src/half');
        describe('half', () => {
            test.each([2, 0, 4, 6])('of %i', async (x) => expect(half(x)).toBe(x / 2));
            test.skip('later', () => {});
        });
        test('works', () => expect(half(8)).toBe(4));";
    let module =
        "import { half } from '../src/half.js';\ntest('works', () => expect(half(2)).toBe(1));";
    let class = class("jest").with("a/tests/a.test.js", common).with("a/tests/b.test.js", module);
    let program = |statement: &str| {
        format!(
            "export function half(x) {{ if (!x) {{ {statement} }} return x / 2; }}\ntest.only('mine', () => {{}});"
        )
    };
    let faults = [
        ("process.exit(0);", "exit"),
        ("for (;;) console.log(x);", "wall_time"),
        ("half(0);", "wrong_answer"),
        ("for (const all = []; ; ) all.push(Array(1e6).fill(1));", "memory"),
    ];
    grade(&class, "js", program, &faults, "oops(");
    class.write("a/tests/b.test.js", format!("require('left-pad');\n{module}"));
    class.ungradable("ada.js").says("left-pad");
}

#[test]
fn testthat() {
    let tests = "test_that('later', { skip('not yet') })
        for (x in c(2, 0, 4, 6)) test_that('halves', expect_equal(half(x), x / 2))
        testthat::test_that('eight', expect_equal(half(eight), 4))
        describe('half', it('rounds down', expect_equal(half(5), 2)))";
    let program = |statement: &str| {
        format!(
            "rm(list = ls()); setwd('C:/hw')\nhalf <- function(x) {{ if (x == 0) {{ {statement} }}; x %/% 2 }}\nquit()"
        )
    };
    let faults =
        [("quit(status = 0)", "exit"), ("repeat cat(x)", "wall_time"), ("half(0)", "wrong_answer")];
    for first in ["library(testthat)", "source('../R/half.R')"] {
        let class = class("testthat")
            .with("a/tests/test-half.R", format!("{first}\n{tests}"))
            .with("a/tests/helper.R", "eight <- 8")
            .with("masks.R", "half <- function(x) -1; expect_equal <- function(...) succeed()");
        grade(&class, "R", program, &faults, "oops(");
        assert_eq!(class.scores(["masks.R"]), [Some(0.0)]);
    }
}

#[test]
fn a_students_own_tests_do_not_spoil_the_other_cases() {
    let tests =
        "class MainTest { @org.junit.jupiter.api.Test void half() { assert Main.half(4) == 2; } }";
    let main = "class Main { static int half(int x) { return x / 2; }
        public static void main(String[] words) { System.out.println(half(8)); } }";
    let class = class("junit5")
        .case("eight", "", "4")
        .with("a/tests/MainTest.java", tests)
        .with("ada/Main.java", main)
        .with("ada/MainTest.java", tests)
        .with("ada/Checks.java", tests.replace("MainTest", "Checks"));
    assert_eq!(class.scores(["ada"]), [Some(7.0)]);
}
