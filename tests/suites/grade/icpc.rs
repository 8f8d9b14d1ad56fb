//! ICPC problem packages: their files, limits, validators and scores.

use std::time::{SystemTime, UNIX_EPOCH};

use jaild_tests::{Daemon, Folder, Run, Value, eventually, execute, json};

pub const CURRENT: &str = "problem_format_version: 2025-09\n";
const DRAFT: &str = "problem_format_version: 2023-07-draft\n";
const DOUBLES: &str = "print(2 * int(input()))";
/// Doubles 1 and 2, but not 3.
const ADDS_TWICE: &str = "print(min(4, 2 * int(input())))";

/// A folder with the package in `p/`, and room for submissions beside it.
pub struct Package(pub Folder);

impl Package {
    /// Its cases are the sample 1, and the secret 2 and 3. Each answer is twice the input.
    pub fn new(manifest: &str) -> Self {
        Self::bare(manifest).cases(&["sample/1", "secret/2", "secret/3"])
    }

    fn bare(manifest: &str) -> Self {
        Self(Folder::default()).with("problem.yaml", manifest).with(".timelimit", "5\n")
    }

    fn cases(self, names: &[&str]) -> Self {
        names.iter().fold(self, |package, name| {
            let number: u32 = name.rsplit('/').next().unwrap().parse().unwrap();
            let package = package.with(&format!("data/{name}.in"), format!("{number}\n"));
            package.with(&format!("data/{name}.ans"), format!("{}\n", 2 * number))
        })
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.0.root().join("p").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
        self
    }

    pub fn without(self, name: &str) -> Self {
        self.0.sh(&format!("rm -r p/{name}")).exits(0);
        self
    }

    pub fn jailctl(&self, line: &str) -> Run {
        let mut jailctl = Daemon::shared().jailctl();
        jailctl.env("XDG_CACHE_HOME", self.0.root().join("cache"));
        execute(jailctl.current_dir(self.0.root()).arg("grade").args(line.split(' ')))
    }

    /// The result holds each submission's mark under its name, less the extension.
    pub fn grade_as(&self, package: &str, submissions: &[(&str, &str)]) -> Run {
        let mut line = format!("--format json {package}");
        for (name, source) in submissions {
            self.0.write(name, source);
            line += &format!(" {name}");
        }
        let run = self.jailctl(&line);
        let named = |line: &str| {
            let mark: Value = serde_json::from_str(line).unwrap();
            (mark["submission"].as_str().unwrap().split('.').next().unwrap().to_owned(), mark)
        };
        Run { result: run.out().lines().map(named).collect(), ..run }
    }

    pub fn grade(&self, submissions: &[(&str, &str)]) -> Run {
        self.grade_as("p", submissions)
    }

    #[track_caller]
    pub fn is_ungradable(&self, reason: &str) {
        let run = self.grade(&[("a.py", DOUBLES)]);
        run.exits(71).has("a.status", "ungradable").has("a.score", Value::Null);
        mentions(&run, "a.message", reason);
    }
}

#[track_caller]
pub fn mentions(run: &Run, path: &str, words: &str) {
    run.check(run.get(path).as_str().unwrap().contains(words), format!("{path} to say {words}"));
}

#[test]
fn a_pass_fail_problem_stops_at_the_first_failure_and_hides_secret_cases() {
    let package = Package::new("name: Twice\nlimits:\n  memory: 64\n  output: 1\n  code: 1\n");
    let run = package.grade(&[
        ("right.py", DOUBLES),
        ("wrong.py", "print(2)"),
        ("crash.py", "print(2); exit(3)"),
        ("hungry.py", "print(len(b'x' * 100_000_000))"),
        ("loud.py", "print('2' + ' ' * 2_000_000)"),
        ("long.py", &"#".repeat(2000)),
        ("broken.c", "int main( {"),
    ]);
    run.exits(0).has("right.verdict", "accepted").has("right.score", 1).has("right.max_score", 1);
    run.has("wrong.verdict", "wrong_answer").has("wrong.score", 0);
    run.has("wrong.cases.0.name", "sample/1").has("wrong.cases.0.verdict", "accepted");
    run.has("wrong.cases.1.hidden", true).has("wrong.cases.2.verdict", "skipped");
    run.check(run.get("wrong.cases.0").get("hidden").is_none(), "the sample to be shown");
    run.has("crash.verdict", "exit").has("hungry.verdict", "memory").has("loud.verdict", "output");
    run.has("long.verdict", "invalid").has("broken.verdict", "compile");
}

#[test]
fn a_zip_that_was_saved_on_windows_grades_alike() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let package = Package::new("\u{feff}validator_flags: space_change_sensitive\r\n")
        .with("data/secret/2.in", utf16("\u{feff}2\r\n"))
        .with("data/secret/3.ans", "\u{feff}6\r\n")
        .with("data/secret/._3.in", "litter");
    package.0.sh("python3 -m zipfile -c p.kpp p && rm -r p").exits(0);
    let spaced = "print('', 2 * int(input()))";
    let run = package.grade_as("p.kpp", &[("right.py", DOUBLES), ("spaced.py", spaced)]);
    run.exits(0).has("right.verdict", "accepted").has("spaced.verdict", "wrong_answer");
    run.complains("from .timelimit");
}

#[test]
fn the_time_limit_is_the_first_that_is_given_or_else_derived() {
    let package =
        Package::new("limits: {time_limit: 0.2}").with("domjudge-problem.ini", "timelimit='7'");
    let slow = package.grade(&[("a.sh", "while :; do :; done")]);
    slow.has("a.verdict", "cpu_time").complains("from problem.yaml");
    package.grade_as("--time-limit 3s p", &[("a.py", DOUBLES)]).complains("limit is 3s");
    let package = package.with("problem.yaml", "").without(".timelimit");
    package.grade(&[("a.py", DOUBLES)]).complains("limit is 7s").complains("domjudge-problem.ini");
    let package = package.without("domjudge-problem.ini");
    package.is_ungradable("--time-limit");

    let busy = format!("import time\nwhile time.process_time() < 0.11: pass\n{DOUBLES}");
    let limits = "limits: {time_resolution: 50, time_multipliers: {ac_to_time_limit: 500}}";
    let package = package
        .with("problem.yaml", format!("{CURRENT}{limits}"))
        .with("submissions/accepted/busy.py", busy)
        .with("submissions/accepted/quick.py", DOUBLES)
        .with("submissions/accepted/foreign.kt", "");
    let run = package.grade(&[("a.py", DOUBLES)]);
    run.has("a.score", 1).complains("500 times").complains("'accepted/busy.py'");
}

const REMEMBERED: &str = "in an earlier call";

/// Its time limit is derived from `solution`: twice its time, rounded up to 0.3 s.
fn untimed(solution: &str) -> Package {
    let package = Package::bare(&format!("{CURRENT}limits: {{time_resolution: 0.3}}"));
    package.cases(&["secret/1"]).without(".timelimit").with("submissions/accepted/a.py", solution)
}

#[test]
fn a_derived_time_limit_is_remembered_until_the_package_changes_or_the_file_is_damaged() {
    #[track_caller]
    fn is_derived_once(package: &Package) {
        for is_remembered in [false, true] {
            let run = package.grade(&[("a.py", DOUBLES)]);
            run.has("a.score", 1)
                .check(run.err().contains(REMEMBERED) == is_remembered, REMEMBERED);
        }
    }
    let mut package = untimed(DOUBLES);
    is_derived_once(&package);
    for (file, text) in [
        ("data/secret/1.in", "01\n"),
        ("submissions/accepted/a.py", "print(2)"),
        ("submissions/wrong_answer/b.py", "print(3)"),
        ("problem.yaml", CURRENT),
    ] {
        package = package.with(file, text);
        is_derived_once(&package);
    }
    for damage in ["sed -i 's/^\\[/[9/' *", "truncate -s 70 *", "touch -d '31 days ago' *"] {
        package.0.sh(&format!("cd cache/jailctl/time-limits && {damage}")).exits(0);
        is_derived_once(&package);
    }
    package.0.sh("ls cache/jailctl/time-limits | wc -l").prints("1\n");
    let checked = package.jailctl("--check p");
    checked.exits(0).check(!checked.err().contains(REMEMBERED), "a fresh limit");

    package.0.sh("rm -r cache && touch cache").exits(0);
    package.grade(&[("a.py", DOUBLES)]).exits(0).has("a.score", 1);
}

#[test]
fn a_remembered_time_limit_is_derived_again_before_it_costs_a_mark() {
    let burn = "while time.process_time() < 1: pass";
    // The solution slows down at a set time, as it would on a host that changed unseen.
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let change = now() + 10;
    let package = untimed(&format!("import time\nif time.time() > {change}:\n  {burn}\n{DOUBLES}"));
    let slow = format!("import time\n{burn}\n{DOUBLES}");
    package.grade(&[("slow.py", &slow)]).has("slow.verdict", "cpu_time");
    eventually("the change", || now() > change);
    let run = package.grade(&[("slow.py", &slow), ("endless.sh", "while :; do :; done")]);
    run.has("slow.verdict", "accepted").has("endless.verdict", "cpu_time");
    run.complains(REMEMBERED).complains("timed again");
    let next = package.grade(&[("slow.py", &slow)]);
    next.has("slow.verdict", "accepted").check(!next.err().contains("again"), "the longer limit");
}

#[test]
fn arguments_files_and_included_code_reach_the_program() {
    let driver = "import sys, solution\n\
                  print(solution.times(int(input()), int(sys.argv[1])) + int(open('more').read()) + {{none}})";
    let package = Package::bare(&format!("{CURRENT}languages: python3\nconstants: {{none: 0}}"))
        .cases(&["secret/2", "secret/3"])
        .with("include/python3/main.py", driver)
        .with("data/secret/test_group.yaml", "args: [2]")
        .with("data/secret/2.files/more", "0")
        .with("data/secret/3.yaml", "args: ['1']\noutput_validator_args: [float_tolerance, 0.2]")
        .with("data/secret/3.files/more", "4");
    package.0.sh("mkdir b; echo 'times = int.__mul__' > b/solution.py; echo 9 > b/more; echo 'exit(1)' > b/main.py");
    let run =
        package.grade_as("p b", &[("solution.py", "times = int.__mul__"), ("c.sh", "echo 4")]);
    run.has("solution.verdict", "accepted")
        .has("b.verdict", "accepted")
        .has("c.verdict", "invalid");
}

#[test]
fn current_groups_score_by_their_aggregation_and_requirements() {
    let package = Package::bare(&format!("{CURRENT}type: scoring"))
        .cases(&["sample/3", "secret/a/1", "secret/b/2", "secret/b/3", "secret/c/1"])
        .cases(&["secret/d/1", "secret/d/deeper/3"])
        .with("data/secret/a/test_group.yaml", "max_score: 10")
        .with("data/secret/b/test_group.yaml", "max_score: 20")
        .with("data/secret/c/test_group.yaml", "max_score: 30\nrequire_pass: secret/b")
        .with("data/secret/d/test_group.yaml", "max_score: 40\nscore_aggregation: sum");
    let run = package.grade(&[("right.py", DOUBLES), ("part.py", ADDS_TWICE)]);
    run.has("right.score", 100).has("part.score", 30).has("part.max_score", 100);
    run.has("part.cases.4.verdict", "skipped").has("part.cases.5.score", 20);
    package.with("data/secret/a/test_group.yaml", "max_score: 11").is_ungradable("add up to 101");
}

#[test]
fn legacy_groups_score_by_their_grader_flags() {
    let package = Package::bare("type: scoring")
        .cases(&["sample/3", "secret/a/1", "secret/a/2", "secret/b/1", "secret/b/3"])
        .with("data/testdata.yaml", "on_reject: continue\ngrader_flags: ignore_sample")
        .with("data/secret/a/testdata.yaml", "accept_score: 25\ngrader_flags: min")
        .with("data/secret/b/testdata.yaml", "accept_score: '50'\ngrader_flags: avg");
    let run = package.grade(&[("right.py", DOUBLES), ("part.py", ADDS_TWICE)]);
    run.has("right.score", 75).has("part.score", 50).has("part.max_score", 75);
}

#[test]
fn a_draft_with_legacy_keys_scores_as_a_legacy_package() {
    let subtask = "on_reject: break\naccept_score: 50\nrange: 0 50\ngrader_flags: min";
    let mut package = Package::bare("")
        .cases(&["sample/3", "secret/a/1", "secret/a/2", "secret/b/3", "secret/b/4"])
        .with(
            "data/testdata.yaml",
            "on_reject: continue\nrange: 0 100\ngrader_flags: ignore_sample",
        )
        .with("data/secret/testdata.yaml", "grader_flags: first_error accept_if_any_accepted")
        .with("data/secret/a/testdata.yaml", format!("{subtask}\ninput_validator_flags: small"))
        .with("data/secret/b/testdata.yaml", subtask);
    let class = [("right.py", DOUBLES), ("part.py", ADDS_TWICE)];
    for version in ["", DRAFT] {
        let manifest = format!("{version}type: scoring\ngrading: {{show_test_data_groups: true}}");
        package = package.with("problem.yaml", manifest);
        let run = package.grade(&class);
        run.has("right.score", 100).has("part.score", 50).has("part.max_score", 100);
        run.has("part.cases.4.verdict", "skipped");
    }
    let scorer = "import sys\nif input() != open(sys.argv[2]).read().strip():\n  \
                  open(sys.argv[3] + 'score.txt', 'w').write('20')\nsys.exit(42)";
    let package = package.with("output_validator/v.py", scorer);
    package.grade(&class).has("right.score", 100).has("part.score", 70).has("part.max_score", 100);

    let package = package.with("data/secret/b/testdata.yaml", "max_score: 50");
    package.is_ungradable("keep one kind");
    let package = package.with("problem.yaml", format!("{CURRENT}type: scoring"));
    package.is_ungradable("unknown key 'grader_flags'");
}

#[test]
fn a_draft_without_legacy_keys_scores_as_a_current_package() {
    let package = Package::new(&format!("{DRAFT}type: scoring"))
        .with("data/secret/testdata.yaml", "max_score: 10\noutput_validator_flags: case_sensitive");
    package.grade(&[("part.py", ADDS_TWICE)]).has("part.score", 5).has("part.max_score", 10);
}

#[test]
fn a_built_validator_gives_messages_and_scores() {
    let source = r#"#include <stdio.h>
        void say(char *folder, char *name, char *text) {
            char path[200];
            sprintf(path, "%s%s", folder, name);
            fputs(text, fopen(path, "w"));
        }
        int main(int count, char **words) {
            int answer, got;
            fscanf(fopen(words[2], "r"), "%d", &answer);
            say(words[3], "judgemessage.txt", words[4]);
            if (scanf("%d", &got) != 1) return say(words[3], "teammessage.txt", "No number"), 43;
            if (got != answer) say(words[3], "score_multiplier.txt", "0.5\n");
            return 42;
        }"#;
    let package = Package::new(&format!("{CURRENT}type: scoring"))
        .with("data/secret/test_group.yaml", "output_validator_args: [for staff]")
        .with("data/sample/test_group.yaml", "output_validator_args: [sample]")
        .with("output_validator/check.c", source);
    let class = [("part.py", ADDS_TWICE), ("mute.py", "pass")];
    let grades = |package: &Package| {
        let run = package.grade(&class);
        run.has("part.score", 75).has("part.cases.1.staff_note", "for staff");
        run.has("mute.verdict", "wrong_answer").has("mute.cases.0.message", "No number");
    };
    grades(&package);
    let package = package.with("output_validator/build", "#!/bin/sh\r\ncc -o run check.c\r\n");
    grades(&package);
    package.with("output_validator/build", "echo no way >&2; false").is_ungradable("no way");
}

#[test]
fn a_validator_that_breaks_costs_a_mark_only_if_it_works_on_a_right_output() {
    let fragile =
        "import sys\nexit(42 if int(input()) == 2 * int(open(sys.argv[1]).read()) else 43)";
    let package = Package::new("validation: custom").with("output_validators/v.py", fragile);
    let blames_the_output = |package: &Package| {
        let run = package.grade(&[("junk.py", "print('two')")]);
        run.exits(0).has("junk.verdict", "wrong_answer");
        mentions(&run, "junk.cases.0.staff_note", "ValueError");
    };
    blames_the_output(&package);
    let package = package.with("data/sample/1.ans", "").with("submissions/accepted/a.py", DOUBLES);
    blames_the_output(&package);
    let package = package.with("output_validators/v.py", fragile.replace("42", "0"));
    package.is_ungradable("exited with 0");
    package.with("output_validators/a.c", "int main( {").is_ungradable("does not compile");
}

#[test]
fn a_mistaken_or_unsupported_package_is_ungradable_with_the_reason() {
    for (file, text, reason) in [
        ("problem.yaml", "name: a\nlimits:\n  memory: 1G", "'1G' is not a number"),
        ("problem.yaml", "name: a\n  type: [", "line 2"),
        ("problem.yaml", "validaton: custom", "unknown key 'validaton'"),
        ("problem.yaml", "limits: {memory: 999999}", "limits.memory"),
        ("problem.yaml", "validation: custom", "put one in output_validators/"),
        ("problem.yaml", "validator_flags: float_tol 1", "no flag 'float_tol'"),
        ("problem.yaml", "problem_format_version: 2031-01", "unknown problem_format_version"),
        ("problem.yaml", &format!("{CURRENT}type: [multi-pass]"), "multi-pass problems are not"),
        ("problem.yaml", "type: scoring\nscoring: {objective: min}", "not supported"),
        ("data/testdata.yaml", "grading: custom", "custom graders are not supported"),
        ("data/secret/4.in", "4", "data/secret/4.ans: this answer file is missing"),
        ("output_validator/v.py", "exit(42)", "does not use"),
        (".timelimit", "soon", ".timelimit: 'soon' is not a number"),
    ] {
        Package::new("").with(file, text).is_ungradable(reason);
    }
}

#[test]
fn a_check_compares_each_solution_with_its_folder() {
    let package = Package::new(CURRENT)
        .with("submissions/accepted/right.py", DOUBLES)
        .with("submissions/wrong_answer/part.py", ADDS_TWICE)
        .with("submissions/run_time_error/crash.py", "exit(1)");
    package.jailctl("--check p").exits(0);
    let fails = |package: &Package, words: &str| {
        let run = package.jailctl("--check p");
        run.exits(71).check((run.out() + &run.err()).contains(words), words);
    };
    let rule = json!({"wrong_answer/*.{py,c}": {"secret/3": {"permitted": ["AC"]}}});
    let package = package.with("submissions/submissions.yaml", rule.to_string());
    fails(&package, "the case 'secret/3' should be accepted");
    let package = package.without("submissions/submissions.yaml");
    fails(&package.with("submissions/time_limit_exceeded/quick.py", DOUBLES), "should be too slow");
}
