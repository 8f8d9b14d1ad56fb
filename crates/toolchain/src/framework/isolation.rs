//! Runs tests so that a crash or a hang loses one test: the rest go on in a fresh jail.

use jaild_protocol::client::{Connection, Request};
use jaild_protocol::{Outcome, Refusal, Verdict};

use super::events::{Ending, Ledger, MAX_TESTS, TestResult};
use super::printed::Printed;
use crate::Program;
use crate::diagnosis::{Tails, diagnose};

const EVENTS: &str = ".jaild-events";
const MAX_RUNS: usize = 300;
const MAX_TIME_OUTS: usize = 30;

#[derive(Debug)]
pub struct TestRun {
    /// Empty if the tests could not even be listed.
    pub tests: Vec<TestResult>,
    /// The result of the last jail, with the times of all.
    pub outcome: Outcome,
    /// The last that was printed there.
    pub printed: String,
    /// What the runner says is wrong with the tests themselves. A submission can forge this.
    pub mistake: Option<String>,
    pub(super) has_started: bool,
}

pub fn run(
    program: &Program,
    connection: &mut Connection,
    asked: &Request,
    earlier: &[TestResult],
) -> Result<TestRun, Refusal> {
    let mut ledger = Ledger::after(earlier);
    let (mut runs, mut time_outs, mut was_killed) = (0, 0, false);
    let (mut wall_ms, mut cpu_ms, mut starved_ms) = (0.0, 0.0, 0.0);
    let (mut outcome, printed, why_not) = loop {
        let (outcome, output) = run_once(program, connection, asked, &ledger.done())?;
        let at = ledger.read(&output);
        let printed = output.part(at.part);
        let is_late = matches!(outcome.verdict, Verdict::WallTime | Verdict::CpuTime);
        (runs, time_outs) = (runs + 1, time_outs + usize::from(is_late));
        (wall_ms, cpu_ms) = (wall_ms + outcome.wall_ms, cpu_ms + outcome.cpu_ms);
        starved_ms += outcome.starved_ms;
        if at.has_ended || ledger.is_too_long {
            break (outcome, String::new(), Ending::Failed("The test did not run.".into()));
        }
        // Earlier tests may have used up the time or spoilt the memory, so this one gets a jail to
        // itself. So does one that met a SIGKILL, which may have come from the host.
        let had_the_time = at.elapsed_ms <= outcome.limits.wall_ms.min(outcome.limits.cpu_ms) / 5;
        let is_killed =
            outcome.verdict == Verdict::Signal && outcome.signal.as_deref() == Some("SIGKILL");
        let is_unclear =
            at.has_progressed && !(is_late && had_the_time) || is_killed && !was_killed;
        was_killed = is_killed && !was_killed;
        let ending = Ending::Stopped(outcome.verdict, outcome.message.clone());
        if !is_unclear && !ledger.blame(&at, &ending, printed.clone()) && !at.has_progressed {
            break (outcome, printed, ending);
        }
        if runs == MAX_RUNS || time_outs == MAX_TIME_OUTS {
            let why = "The test did not run, since too many others had crashed or run out of time.";
            // The test that ended the last jail keeps its own cause.
            ledger.blame(&at, &ending, printed);
            break (outcome, String::new(), Ending::Failed(why.into()));
        }
    };
    let mut tests = ledger.results(&why_not, &printed);
    tests.retain(|test| earlier.iter().all(|other| other.file != test.file));
    if ledger.is_too_long || tests.len() > MAX_TESTS {
        tests.clear();
        outcome.verdict = Verdict::Output;
        outcome.message = format!("There are more than {MAX_TESTS} tests.");
    }
    (outcome.wall_ms, outcome.cpu_ms, outcome.starved_ms) = (wall_ms, cpu_ms, starved_ms);
    Ok(TestRun {
        tests,
        outcome,
        printed,
        mistake: ledger.mistake,
        has_started: ledger.has_started,
    })
}

fn run_once(
    program: &Program,
    connection: &mut Connection,
    asked: &Request,
    done: &str,
) -> Result<(Outcome, Printed), Refusal> {
    let mut program = program.clone();
    program.add_program_file("done", done.as_bytes());
    let mut request = program.request(asked)?;
    request.job.collect = vec![EVENTS.into()];
    request.files.add_bytes(EVENTS, [])?;
    let mut printed = Printed::default();
    let mut tails = Tails::new(&mut printed);
    let mut outcome = connection.run(&request, &mut tails)?;
    if outcome.not_started.is_some() && !request.job.argv[0].starts_with("/program/") {
        return Err(program.language.missing(&request.job, &outcome));
    }
    if matches!(outcome.verdict, Verdict::Exit | Verdict::Signal) {
        outcome = diagnose(outcome, &tails.stderr, true, program.language.definition());
    }
    match (outcome.verdict, outcome.exit_code) {
        (Verdict::Cancelled, _) => {
            return Err(Refusal::host("a jail was cancelled: grade the submission again"));
        }
        (Verdict::Ok | Verdict::Exit, Some(code)) if !outcome.diagnosed && !has_ended(&printed) => {
            outcome.verdict = Verdict::Exit;
            outcome.message =
                format!("The program exited with status {code} before the test had finished.");
        }
        _ => {}
    }
    Ok((outcome, printed))
}

fn has_ended(printed: &Printed) -> bool {
    printed.events.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"end"))
}
