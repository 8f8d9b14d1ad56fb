//! JUnit reports in several files, and settings for their single tests.

use crate::class::{Class, each};

/// Writes one report for each test. A test passes if the submission prints its name.
const HARNESS: &str = r#"mkdir -p out/reports; echo '<testsuite/>' > out/reports/TEST-none.xml
for name in push pop overflow; do
    failure="<failure message='saw $(cat data.txt)'/>"
    sh main.sh | grep -q $name && failure=
    echo "<testcase classname='Stack' name='$name()'>$failure</testcase>" > out/reports/TEST-$name.xml
done"#;

fn class(pattern: &str, more: &str) -> Class {
    let manifest = format!(
        "required = ['main.sh']\noverlay = ['check.sh', 'data.txt']\n\
         [[case]]\nname = 'unit'\ncommand = 'sh check.sh'\njunit = '{pattern}'\n{more}"
    );
    Class::new(&manifest)
        .with("a/check.sh", HARNESS)
        .with("a/data.txt", "4711")
        .with("ada.sh", "echo push overflow")
}

fn solved(class: Class) -> Class {
    class.with("a/solution.sh", "echo push pop overflow")
}

#[test]
fn a_pattern_reads_every_report_but_the_students() {
    for pattern in ["out/reports/*.xml", "**/TEST-*.xml"] {
        let class = class(pattern, "points = 3")
            .with("ben/main.sh", "echo pop")
            .with("ben/out/reports/TEST-mine.xml", "<testcase name='mine'/>");
        assert_eq!(class.scores(["ada.sh", "ben"]), [Some(2.0), Some(1.0)]);
    }
    let [ada] = class("out/*.json", "").marks(["ada.sh"]);
    assert!(each(&ada, "message").contains("'out/*.json' was not written"), "{ada}");
}

#[test]
fn single_tests_take_their_points_and_the_rest_share_what_is_left() {
    let single = "[[case]]\nname = 'unit/*overflow'\npoints = 6";
    let stated = || class("out/*.xml", &format!("points = 10\n{single}"));
    for class in [stated(), solved(stated())] {
        let [ada] = class.marks(["ada.sh"]);
        assert_eq!(each(ada.has("score", 8).has("max_score", 10), "max_score"), "6 2 2");
    }
    let [ada] = solved(class("out/*.xml", single)).marks(["ada.sh"]);
    ada.has("score", 7).has("max_score", 8);
    class("out/*.xml", single).ungradable("ada.sh").says("give this case its `points`");
}

#[test]
fn a_single_test_that_cannot_be_meant_is_an_error() {
    let with = |keys: &str| class("out/*.xml", &format!("points = 3\n[[case]]\n{keys}"));
    let typo = "name = 'unit/*overflwo'\nhidden = true";
    solved(with(typo)).ungradable("ada.sh").says("the names are like 'Stack.overflow()'");
    with(typo).ungradable("ada.sh").says("no file of yours has 'overflwo'");
    solved(with("name = 'unit/*.p*'\npoints = 2")).ungradable("ada.sh").says("have 4 points");
    with("name = 'unit/Stack.pop'\nargs = ['1']")
        .ungradable("ada.sh")
        .says("only `points` and `hidden`");
}

#[test]
fn a_hidden_test_withholds_what_visible_ones_say() {
    let open = solved(class("out/*.xml", "")).run("--format prairielearn ada.sh");
    assert!(open.out().contains("saw 4711") && open.out().contains("overflow"), "{open}");
    let class = solved(class("out/*.xml", "[[case]]\nname = 'unit/Stack.overflow'\nhidden = true"));
    let run = class.run("--format prairielearn ada.sh");
    assert!(run.out().contains("withheld") && run.out().contains("Stack.pop"), "{run}");
    assert!(!run.out().contains("saw 4711") && !run.out().contains("overflow"), "{run}");
    class.run("--check").exits(0).complains("is withheld");
}
