//! Cases that name a framework. `scripts/test frameworks` tries each framework in depth.

use jaild_tests::{Daemon, Folder, execute};

use crate::class::{Class, each, mark_of};

const UNIT: &str = "[[case]]\nname = 'unit'\nframework = 'junit4'\ntests = ['HalfTest.java']\n";
const TESTS: &str = r#"import org.junit.*;
@FixMethodOrder(org.junit.runners.MethodSorters.NAME_ASCENDING)
public class HalfTest {
    @Test public void even() { Assert.assertEquals(2, Half.of(4)); }
    @Test public void secret() { Assert.assertEquals(2355, Half.of(4711)); }
    @Test public void zero() { Assert.assertEquals(0, Half.of(0)); }
}"#;

fn half(first: &str) -> String {
    format!("class Half {{ static int seen; static int of(int x) {{ {first} return x / 2; }} }}")
}

#[test]
fn a_crash_a_hang_and_an_exit_each_lose_one_test() {
    let tests = "#include <gtest/gtest.h>\nint half(int);\n\
        struct Half : testing::TestWithParam<int> {};\n\
        TEST_P(Half, Of) { EXPECT_EQ(half(GetParam()), GetParam() / 2); }\n\
        INSTANTIATE_TEST_SUITE_P(All, Half, testing::Range(0, 6));";
    let code = "#include <cstdlib>\nint main() {}\nint half(int x) {\n\
        if (x == 1) return *(volatile int *)0;\n\
        while (x == 2) {}\nif (x == 4) exit(0);\nreturn x / 2; }";
    let manifest = "[[case]]\nname = 'unit'\nframework = 'googletest'\ntests = ['*.cpp']\n\
        points = 6\nlimits.wall = '1s'";
    let class = Class::new(manifest).with("a/half_test.cpp", tests).with("ada.cpp", code);
    let [ada] = class.marks(["ada.cpp"]);
    assert_eq!(
        each(ada.has("score", 3), "verdict"),
        "accepted signal wall_time accepted exit accepted"
    );
}

#[test]
fn c_that_an_older_gcc_only_warns_of_is_tested() {
    let tests = "#include <gtest/gtest.h>\nextern \"C\" int half(int);\n\
        TEST(Half, Of) { EXPECT_EQ(half(4), 2); }";
    let manifest = "[[case]]\nname = 'unit'\nframework = 'googletest'\ntests = ['*.cpp']";
    let code = "half(x) { return abs(x) / 2; }";
    let class = Class::new(manifest).with("a/half_test.cpp", tests).with("ada.c", code);
    let [ada] = class.marks(["ada.c"]);
    assert_eq!(each(&ada, "verdict"), "accepted");
}

#[test]
fn nothing_of_a_hidden_test_reaches_a_student() {
    let tells =
        r#"if (x == 0) { System.out.println(seen); throw new Error("saw " + seen); } seen = x;"#;
    let class =
        Class::new(&format!("{UNIT}points = 3\n[[case]]\nname = 'unit/*secret'\nhidden = true"))
            .with("a/HalfTest.java", TESTS)
            .with("tells.java", half(tells))
            .with("lacks.java", "class Half {}");
    let run = class.run("--format json --feedback pages tells.java lacks.java");
    let tells = mark_of(run.exits(0), "tells.java");
    tells.has("score", 2).has("cases.1.hidden", true);
    assert!(each(&tells, "staff_note").contains("saw 4711"), "{tells}");
    mark_of(&run, "lacks.java").verdict("compile").says("method of(int)");
    let pages = std::fs::read_dir(class.0.root().join("pages")).unwrap();
    let pages: String =
        pages.map(|it| std::fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    assert!(pages.contains("withheld") && pages.contains("method of(int)"), "{pages}");
    assert!(!pages.contains("4711") && !pages.contains("secret"), "{pages}");
}

#[test]
fn a_mistake_in_the_case_names_its_cause() {
    for (manifest, cause) in [
        (UNIT.replace("junit4", "junit6"), "the frameworks are catch2, googletest"),
        (UNIT.replace("junit4", "pytest"), "tests/test_NAME.py"),
        (UNIT.replace("junit4", "catch2"), "has a test for 'catch2'"),
        (UNIT.replace("HalfTest", "Half*Tests"), "has no file"),
        (UNIT.replace("tests =", "# "), "this needs `tests`"),
        (UNIT.replace("framework =", "# "), "`tests` needs a `framework`"),
        (format!("{UNIT}command = 'true'"), "a framework needs no command"),
        (format!("{UNIT}output = '1'"), "both `framework` and an answer"),
    ] {
        let class = Class::new(&manifest).with("a/HalfTest.java", TESTS).with("ada.java", half(""));
        class.ungradable("ada.java").says(cause);
    }
}

#[test]
fn an_administrator_adds_a_framework_and_a_missing_one_costs_no_mark() {
    let shell = r#"extends = "default"
        [language]
        extends = "bash"
        framework.declares = "test "
        run.command = ["sh", "/program/run"]
        files.run = '''exec 3>>.jaild-events
        for file in $(cat /program/tests); do
            grep -q "^$file" /program/done && continue
            printf 'start\t%s\tit\t0\n' $file >&3
            if . ./$file; then how=pass; else how=fail; fi
            printf '%s\t%s\tit\n' $how $file >&3
        done
        echo end >&3'''"#;
    let absent =
        "extends = 'default'\n[language]\nextends = 'junit4'\nflags = ['-cp', '/usr/none.jar']";
    let profiles = Folder::default();
    profiles.write("shell.toml", shell);
    profiles.write("junit4.toml", absent);
    let daemon = Daemon::start(&format!("profile_dirs = [{:?}]", profiles.root()));
    let class = Class::new(UNIT).with("a/HalfTest.java", TESTS).with("ada.java", half(""));
    let run = execute(&mut class.command(&daemon, "--format json ada.java"));
    mark_of(run.exits(71), "ada.java")
        .has("fault", "host")
        .says("apt-get install default-jdk-headless junit4");

    let class =
        Class::new("[[case]]\nname = 'unit'\nframework = 'shell'\ntests = ['*.sh']\npoints = 2")
            .with("a/1.sh", ". ./ada.sh; one; test $x = 1")
            .with("a/2.sh", ". ./ada.sh; two; test $x = 2")
            .with("ada.sh", "one() { exit 0; }; two() { x=2; }");
    let run = execute(&mut class.command(&daemon, "--format json ada.sh"));
    assert_eq!(each(mark_of(run.exits(0), "ada.sh").has("score", 1), "verdict"), "exit accepted");
}

#[test]
fn hidden_tests_in_a_file_of_their_own_withhold_nothing() {
    let secret = TESTS.replace("HalfTest", "SecretTest").replace("zero", "none");
    let looks = r#"if (x == 0) throw new Error("sees " + new java.io.File("/program/SecretTest.class").exists());"#;
    let class = Class::new(&format!("{}points = 6", UNIT.replace("HalfTest.java", "tests")))
        .with("a/tests/HalfTest.java", TESTS)
        .with("a/tests/hidden/SecretTest.java", secret)
        .with("ada.java", half(looks));
    let [ada] = class.marks(["ada.java"]);
    ada.has("score", 4).has("cases.2.message", "java.lang.Error: sees false");
    ada.has("cases.4.message", "java.lang.Error: sees true").has("cases.4.hidden", true);
}
