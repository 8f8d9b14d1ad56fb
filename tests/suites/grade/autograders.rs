//! Cases whose command leaves Gradescope's `results.json`.

use jaild_tests::{Value, json};

use crate::class::{Class, each};

/// The results are what the submission prints.
fn class(more: &str) -> Class {
    let case = "[[case]]\nname = 'auto'\ncommand = 'sh main.sh'\nresults = '-'";
    Class::new(&format!("required = ['main.sh']\n{case}\n{more}"))
}

fn prints(results: impl std::fmt::Display) -> String {
    format!("echo 'a line of its own'; cat <<'END'\n{results}\nEND")
}

fn two_tests(first: f64, second: f64) -> Value {
    json!({"tests": [
        {"name": "open", "score": first, "max_score": 4, "output": "for all to see"},
        {"name": "secret", "score": second, "max_score": 6, "output": "a secret", "visibility": "after_due_date"},
    ]})
}

#[test]
fn scores_count_as_on_gradescope() {
    let (mut late, mut short) = (two_tests(4.0, 6.0), two_tests(4.0, 6.0));
    late["score"] = json!(7);
    short["tests"].as_array_mut().unwrap().pop();
    let with_files = |class: Class| {
        class
            .with("a/solution.sh", prints(two_tests(4.0, 6.0)))
            .with("part.sh", prints(two_tests(1.5, 6.0)))
            .with("late.sh", prints(&late))
            .with("short.sh", prints(&short))
            .with("wild.sh", prints(two_tests(1e6, -9.0)))
    };
    let names = ["part.sh", "late.sh", "short.sh", "wild.sh"];
    let [part, late, short, wild] = with_files(class("")).marks(names);
    assert_eq!(each(part.has("score", 7.5).has("max_score", 10), "name"), "auto/open auto/secret");
    late.has("score", 7).verdict("wrong_answer");
    short.has("score", 4).has("cases.1.hidden", true).has("cases.1.max_score", 6);
    wild.has("score", 0);
    assert_eq!(with_files(class("points = 20")).scores(names), [15.0, 14.0, 8.0, 0.0].map(Some));
}

#[test]
fn unusable_results_earn_nothing_and_nothing_hidden_is_shown() {
    let whole = two_tests(0.0, 0.0).to_string();
    let class = class("points = 10")
        .with("fails.sh", prints(&whole))
        .with("cut.sh", prints(&whole[..whole.len() - 1]))
        .with("nan.sh", prints(r#"{"score": NaN}"#))
        .with("huge.sh", prints(r#"{"score": 1e300}"#))
        .with("long.sh", r#"echo '{"score": 10}'; head -c 9000000 /dev/zero | tr '\0' ' '"#);
    let marks = class.marks(["cut.sh", "nan.sh", "huge.sh", "long.sh"]);
    for (mark, cause) in marks.iter().zip(["JSON", "JSON", "no number", "too large"]) {
        assert!(each(mark.has("score", 0), "message").contains(cause), "{mark}");
    }
    for (name, shown) in [("fails.sh", "for all to see"), ("cut.sh", "JSON")] {
        let page = class.run(&format!("--format prairielearn {name}")).out();
        assert!(page.contains(shown) && !page.contains("secret"), "{page}");
    }
}

#[test]
fn unknown_points_are_an_error() {
    class("")
        .with("ada.sh", prints(two_tests(4.0, 6.0)))
        .ungradable("ada.sh")
        .says("give this case its `points`");
}

#[test]
fn gradescopes_paths_work() {
    let script = r#"#!/bin/bash
        set -e
        cp /autograder/submission/main.sh /autograder/source/work.sh
        cd /autograder/source
        score=$(sh work.sh)
        printf '{"tests": [{"score": %d, "max_score": 5}]}' $score >/autograder/results/results.json"#;
    let manifest = "required = ['main.sh']\noverlay = ['source:.']\n[[case]]\nname = 'auto'\n\
        command = '/autograder/run_autograder'\nresults = '/autograder/results/results.json'";
    let class = Class::new(manifest)
        .with("a/source/run_autograder", script.replace('\n', "\r\n"))
        .with("ada.sh", "echo 3")
        .with("ben/main.sh", "exit 1")
        .with("ben/.autograder/results/results.json", r#"{"score": 5}"#);
    let [ada, ben] = class.marks(["ada.sh", "ben"]);
    ada.has("score", 3).has("max_score", 5);
    ben.has("score", 0);
}

#[test]
fn an_autograder_that_stops_early_does_not_set_the_points() {
    let manifest = "required = ['main.sh']\noverlay = ['check.sh']\n\
        [[case]]\nname = 'auto'\ncommand = 'sh check.sh'\nresults = '-'\n";
    let early = json!({"tests": [{"name": "has a program", "score": 0, "max_score": 1}]});
    let class = |more: &str| {
        Class::new(&format!("{manifest}{more}"))
            .with("a/check.sh", format!("[ -s main.sh ] && exec sh main.sh\n{}", prints(&early)))
            .with("ada.sh", prints(two_tests(4.0, 0.0)))
    };
    class("").ungradable("ada.sh").says("give it `points`");
    assert_eq!(class("points = 10").scores(["ada.sh"]), [Some(4.0)]);
}
