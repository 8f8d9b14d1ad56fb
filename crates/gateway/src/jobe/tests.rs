//! The parts that need no daemon: from a body to a plan, and from a job's result to Jobe's.

use jaild_protocol::client::Captured;
use jaild_protocol::units::{GIB, MIB};
use jaild_protocol::{Job, Limit, LimitSet, Limits, RefusalKind, Status, Verdict};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::language::{ALL, C, Language, OCTAVE};
use super::outcome::{RunResult, of_compile, of_run};
use super::parameters::MB;
use super::plan::{self, Host};
use super::spec::{Spec, file_contents};
use super::text::{of_stream, tidied};
use super::versions::SHIPPED;

const VERDICTS: [Verdict; 9] = [
    Verdict::Ok,
    Verdict::Exit,
    Verdict::Signal,
    Verdict::WallTime,
    Verdict::CpuTime,
    Verdict::Memory,
    Verdict::Pids,
    Verdict::Disk,
    Verdict::Denied,
];

fn parse(run_spec: Value) -> Result<Spec, String> {
    let body = json!({ "run_spec": run_spec }).to_string();
    Spec::parse(body.as_bytes(), 120_000).map_err(|refusal| refusal.message)
}

fn empty_spec(language: Language) -> Spec {
    Spec::with_defaults(language, language.default_file_name(""), String::new())
}

struct Plan {
    compile: Option<Job>,
    run: Job,
}

fn plan_of(spec: &Spec) -> Plan {
    let status = &Status { ceilings: LimitSet::built_in_ceilings(), ..Status::default() };
    let host = Host { status, memory_cap: 2 * GIB, memory_share: GIB, javac_archive: None };
    Plan { compile: plan::compile(spec, &host), run: plan::run(spec, &host) }
}

fn plan(language: &str, parameters: Value) -> Plan {
    let run_spec = json!({"language_id": language, "sourcecode": "", "parameters": parameters});
    plan_of(&parse(run_spec).unwrap())
}

fn command(job: &Job) -> String {
    job.argv[2].lines().nth(1).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn ended(verdict: Verdict, stdout: &[u8], stderr: &[u8]) -> Captured {
    let mut job = Captured { stdout: stdout.into(), stderr: stderr.into(), ..Captured::default() };
    job.outcome.verdict = verdict;
    job
}

#[test]
fn the_default_commands_are_jobes() {
    for (language, compile, run) in [
        ("c", "gcc -Wall -Werror -std=c99 -x c -o prog.c.exe prog.c", "./prog.c.exe"),
        ("cpp", "g++ -Wall -Werror -o prog.cpp.exe prog.cpp", "./prog.cpp.exe"),
        ("python3", "|| python3 -m py_compile prog.py", "python3 -BE prog.py"),
        ("java", " prog.java", " -Xrs -Xss8m -Xmx200m prog"),
        ("nodejs", "", "node --use_strict prog.js"),
        ("php", "php -l prog.php", "php --no-php-ini prog.php"),
        ("octave", "", "octave --norc --no-window-system --silent -H prog.m"),
        ("pascal", "fpc -vew -Se -Feprog.pas.err -oprog.pas.exe prog.pas", "./prog.pas.exe"),
    ] {
        let plan = plan(language, Value::Null);
        assert_eq!(plan.compile.is_none(), compile.is_empty(), "{language}");
        assert!(plan.compile.is_none_or(|job| command(&job).ends_with(compile)), "{language}");
        assert!(command(&plan.run).ends_with(run), "{}", command(&plan.run));
    }
}

#[test]
fn every_language_has_a_shipped_hello() {
    for language in ALL {
        assert_ne!(SHIPPED.named(language.id).unwrap().definition().hello, "");
    }
}

#[test]
fn flags_are_never_read_as_placeholders() {
    let job = plan("c", json!({"compileargs": ["{file}", "{link}"], "linkargs": "-lm"})).compile;
    assert_eq!(command(&job.unwrap()), "gcc {file} {link} -o prog.c.exe prog.c -lm");
}

#[test]
fn the_authors_own_jvm_options_are_left_alone() {
    let given = json!({"compileargs": ["-J-Xmx1g"], "interpreterargs": ["-XX:+UseG1GC"]});
    let plan = plan("java", given);
    assert_eq!(command(&plan.compile.unwrap()), "javac -J-Xmx1g prog.java");
    assert_eq!(command(&plan.run), "java -XX:+UseG1GC prog");
}

#[test]
fn parameters_become_limits() {
    for (language, given, limit, amount) in [
        ("c", json!([]), Limit::Cpu, Some(5000)),
        ("c", json!({"cputime": "1.5"}), Limit::Wall, Some(3000)),
        ("c", json!({"cputime": "soon"}), Limit::Cpu, Some(5000)),
        ("c", json!({"cputime": true}), Limit::Cpu, Some(5000)),
        ("c", json!({}), Limit::AddressSpace, Some(400 * MB)),
        ("python3", json!({}), Limit::AddressSpace, Some(1000 * MB)),
        ("octave", json!({}), Limit::AddressSpace, Some(500 * MB)),
        ("c", json!({"memorylimit": 0}), Limit::AddressSpace, None),
        ("java", json!({"memorylimit": 2000}), Limit::AddressSpace, None),
        ("php", json!({"memorylimit": 500000}), Limit::AddressSpace, Some(500_000 * MB)),
        ("php", json!({"memorylimit": 500000}), Limit::Memory, Some(2 * GIB)),
        ("c", json!({}), Limit::Pids, Some(31)),
        ("java", json!({"numprocs": 10}), Limit::Pids, Some(257)),
        ("c", json!({"numprocs": 5000}), Limit::Pids, Some(1024)),
        ("c", json!({"disklimit": -1}), Limit::Disk, Some(2 * GIB)),
        ("c", json!({"streamsize": 1000}), Limit::Output, Some(64 * MIB)),
    ] {
        let limits = plan(language, given.clone()).run.limits;
        assert_eq!(limits.get(limit), amount, "{language} {given}");
    }
}

#[test]
fn a_compiler_gets_its_least_values() {
    let given = json!({"cputime": 1, "memorylimit": 50, "numprocs": 1, "disklimit": 1});
    let job = plan("c", given).compile.unwrap();
    let amounts = [Limit::Cpu, Limit::AddressSpace, Limit::Pids].map(|it| job.limits.get(it));
    assert_eq!(amounts, [Some(2000), Some(500 * MB), Some(6)]);
    assert!(job.argv[2].contains("ulimit -f 40000 "));
}

#[test]
fn a_java_file_is_named_after_its_only_main_class() {
    let class =
        |name| format!("public class {name} {{ static public void main (String[] a) {{}} }}");
    for (source, name) in [
        (class("Ada"), "Ada.java"),
        (format!("// {}", class("InComment")), "InComment.java"),
        (class("One") + &class("Two"), "prog.java"),
        ("public class NoMain {}".into(), "prog.java"),
    ] {
        let given =
            json!({"language_id": "Java", "sourcecode": source, "sourcefilename": "prog.java"});
        assert_eq!(parse(given).unwrap().file_name, name);
    }
}

#[test]
fn only_structure_counts_towards_the_limit_on_values() {
    let with = |extra| parse(json!({"language_id": "c", "sourcecode": "", "extra": extra}));
    assert!(with(json!("\\\",[".repeat(100_000))).is_ok());
    assert!(with(json!(vec![0; 100_000])).unwrap_err().contains("more than 100000 JSON values"));
}

#[test]
fn base64_may_be_wrapped_and_unpadded() {
    assert_eq!(file_contents(br#"{"file_contents": "aGVs\r\nbG8"}"#).unwrap(), b"hello");
}

#[test]
fn text_is_escaped_whole_or_not_at_all() {
    assert_eq!(of_stream("é\x01\\".as_bytes(), 9, false), "é\x01\\");
    let escaped = "\\xc3\\xa9\\x01\\x7f\\xff\t\r\n\\'\"";
    assert_eq!(of_stream(b"\xc3\xa9\x01\x7f\xff\t\r\n\\'\"", 99, false), escaped);
    assert_eq!(of_stream(b"a\xc3", 9, false), "a\\xc3");
    assert_eq!(of_stream(b"a\xc3", 9, true), "a");
}

#[test]
fn the_folder_is_stripped_only_before_a_name() {
    let text = b"/work/jobe_run/a.py /work/jobe_run/ /work/b.py";
    assert_eq!(of_stream(text, 99, false), "a.py /work/jobe_run/ /work/b.py");
}

#[test]
fn octaves_noise_at_exit_is_dropped() {
    let noise =
        "error: No such file or directory\r\nerror: ignoring octave_execution_exception x\n\n";
    assert_eq!(tidied(noise.into(), OCTAVE), "");
    assert_eq!(tidied(format!("error: real\n{noise}"), OCTAVE), "error: real\n");
    assert_eq!(tidied(noise.into(), C), noise);
}

#[test]
fn what_is_not_the_programs_doing_has_no_outcome() {
    let spec = empty_spec(C);
    for (job, kind, cause) in [
        (ended(Verdict::Cancelled, b"+", b""), RefusalKind::Busy, "cancelled"),
        (ended(Verdict::WallTime, b"", b""), RefusalKind::Busy, "too slow"),
        (ended(Verdict::Exit, b"", b""), RefusalKind::Host, "no gcc"),
        (ended(Verdict::Exit, b"", b"sh: ulimit: error"), RefusalKind::Host, "the shell"),
    ] {
        for refusal in
            [of_run(&spec, job.clone()).unwrap_err(), of_compile(&spec, job).unwrap_err()]
        {
            assert_eq!(refusal.kind, kind);
            assert!(refusal.message.contains(cause), "{refusal}");
        }
    }
}

#[test]
fn a_compiler_that_was_stopped_in_silence_still_fails() {
    let result = of_compile(&empty_spec(C), ended(Verdict::CpuTime, b"+", b"")).unwrap().outcome;
    assert!(
        result.verdict == Verdict::Compile
            && result.stderr.text.unwrap().contains("did not finish")
    );
}

fn any_amount() -> impl Strategy<Value = Value> {
    prop_oneof![
        any::<f64>().prop_map(Value::from),
        (-2.0..130.0).prop_map(|number: f64| number.to_string().into()),
        select(vec![
            json!(0),
            json!(u64::MAX),
            json!("inf"),
            json!("NaN"),
            json!([1]),
            json!(null)
        ]),
    ]
}

proptest! {
    #[test]
    fn the_daemon_takes_every_plan(
        language in select(ALL.to_vec()),
        [cputime, memorylimit, numprocs, disklimit, streamsize] in proptest::array::uniform5(any_amount()),
    ) {
        let parameters = json!({
            "cputime": cputime, "memorylimit": memorylimit, "numprocs": numprocs,
            "disklimit": disklimit, "streamsize": streamsize,
        });
        match parse(json!({"language_id": language.id, "sourcecode": "", "parameters": parameters})) {
            Err(text) => prop_assert!(text.starts_with("cputime exceeds")),
            Ok(spec) => {
                let Plan { compile, run } = plan_of(&spec);
                for job in compile.into_iter().chain([run]) {
                    let sent = Job::parse(&serde_json::to_vec(&job).unwrap()).unwrap();
                    let ceilings = LimitSet::built_in_ceilings();
                    prop_assert!(Limits::resolve(&sent.limits, &LimitSet::default(), &ceilings).is_ok());
                }
            }
        }
    }

    #[test]
    fn a_source_name_is_one_plain_word(name in "[ -~é\\n\\t]{1,4}") {
        if parse(json!({"language_id": "c", "sourcecode": "", "sourcefilename": name})).is_ok() {
            prop_assert!(name.chars().all(|c| c.is_alphanumeric() || "_-.%".contains(c)));
            prop_assert!(!name.starts_with(['.', '-']));
        }
    }

    #[test]
    fn a_cut_never_escapes_good_text(text in "\\PC{0,20}", limit in 0..60u64) {
        let kept = of_stream(text.as_bytes(), limit, false);
        prop_assert!(text.starts_with(&kept) && kept.len() <= limit as usize);
        prop_assert!(kept.len() + 4 > text.len().min(limit as usize));
    }

    #[test]
    fn stderr_comes_with_a_runtime_error_and_nothing_else(
        language in select(ALL.to_vec()),
        verdict in select(VERDICTS.to_vec()),
        stderr in proptest::collection::vec(any::<u8>(), 0..4),
    ) {
        let result = of_run(&empty_spec(language), ended(verdict, b"+out", &stderr));
        let result = RunResult::from(result.unwrap());
        prop_assert_eq!(result.outcome == 12, !result.stderr.is_empty());
        prop_assert_eq!((&*result.stdout, &*result.cmpinfo), ("out", ""));
    }
}
