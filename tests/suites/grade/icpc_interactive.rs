//! Interactive ICPC problems: whose end decides, and whose fault a missing ruling is.

use crate::icpc::{CURRENT, Package, mentions};

const REPEATS: usize = 10;
const RIGHT: &str = "read n; echo $((2 * n))";
/// Asks for twice the input.
const ASKS: &str = r#"cat "$1"; read got; [ "$got" = "$(cat "$2")" ] && exit 42; exit 43"#;

fn interactive(limits: &str, validator: &str) -> Package {
    Package::new(&format!("{CURRENT}type: interactive\nlimits: {{{limits}}}"))
        .without("data/sample")
        .without("data/secret/3.*")
        .with("output_validator/run", validator)
}

#[track_caller]
fn always_gets(package: &Package, source: &str, verdict: &str) {
    let names: Vec<_> = (0..REPEATS).map(|number| format!("s{number}.sh")).collect();
    let run = package.grade(&names.iter().map(|name| (&**name, source)).collect::<Vec<_>>());
    for number in 0..REPEATS {
        run.has(&format!("s{number}.verdict"), verdict);
    }
}

#[test]
fn the_example_passes_its_check() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/assignments/guess");
    let package = Package::new("");
    package.0.sh(&format!("cp -r '{example}' guess")).exits(0);
    package.jailctl("--check guess").exits(0);
    package.0.write("one.py", "print(1)");
    let shown = package.jailctl("guess one.py --for-students --format table").out();
    assert_eq!(shown.matches("Input of the checker").count(), 1, "{shown}");
}

#[test]
fn a_rejection_stands_whatever_the_program_does_next() {
    let package = interactive("", ASKS);
    always_gets(&package, "yes", "wrong_answer");
    always_gets(&package, "echo no; cat > /dev/null; exit 3", "wrong_answer");
}

#[test]
fn a_program_that_fails_first_gets_its_own_verdict_while_the_validator_still_writes() {
    let package = interactive("", &format!("head -c 300000 /dev/zero || exit 1; {ASKS}"));
    always_gets(&package, "exit 3", "exit");
    always_gets(&package, "echo 4", "accepted");
}

#[test]
fn a_failure_after_acceptance_still_counts() {
    let run = interactive("time_limit: 0.2", ASKS).grade(&[
        ("crash.sh", &format!("{RIGHT}; cat; exit 3")),
        ("spin.sh", &format!("{RIGHT}; while :; do :; done")),
    ]);
    run.has("crash.verdict", "exit").has("spin.verdict", "cpu_time");
}

#[test]
fn no_program_runs_a_working_validator_into_a_judge_error() {
    // This checker buffers a line of any length, and crashes at the end of its input.
    let fragile = "#!/usr/bin/python3\nimport sys, time\nprint(2, flush=True)\n\
                   while not (line := sys.stdin.readline()): time.sleep(0.1)\n\
                   sys.exit(42 if int(line) == 4 else 43)";
    let package =
        interactive("time_limit: 0.4, validation_time: 0.2, validation_memory: 32", fragile)
            .with("submissions/accepted/right.sh", RIGHT);
    let run = package.grade(&[
        ("hangs.sh", "sleep 60"),
        ("floods.sh", "head -c 100000000 /dev/zero"),
        ("quits.sh", "true"),
        ("junk.sh", "echo four"),
    ]);
    run.exits(0).has("hangs.verdict", "wall_time").has("quits.verdict", "wrong_answer");
    run.has("floods.verdict", "wrong_answer").has("junk.verdict", "wrong_answer");
    mentions(&run, "floods.cases.0.staff_note", "memory");
}

#[test]
fn a_broken_validator_is_never_a_zero() {
    let package = interactive("", &ASKS.replace("42", "0"));
    package.is_ungradable("exited with 0");
    let package = package.with("submissions/accepted/right.sh", RIGHT);
    package.is_ungradable("exited with 0");
    package.with("output_validator/run", "exit 1").is_ungradable("gave no ruling");
}

#[test]
fn a_slow_validator_costs_the_program_no_time_and_may_give_any_score() {
    let slow = "import sys, time\nwhile time.process_time() < 0.7: pass\ntime.sleep(1.7)\n\
                print(2)\nopen(sys.argv[3] + 'score.txt', 'w').write(input())\nsys.exit(42)";
    let manifest = "type: scoring\nvalidation: custom interactive score\nlimits: {time_limit: 0.1}";
    let package = interactive("", "")
        .without("output_validator")
        .with("problem.yaml", manifest)
        .with("data/secret/testdata.yaml", "range: 0 10")
        .with("output_validators/slow.py", slow);
    package.grade(&[("a.sh", "read n; echo 6.5")]).has("a.score", 6.5).has("a.max_score", 10);
}
