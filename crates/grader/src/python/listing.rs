//! The list of an assignment's tests, which pytest collects once.

use jaild_protocol::client::Concurrency;
use jaild_protocol::text::{excerpt, printable};
use jaild_toolchain::SourceFile;

use super::Helpers;
use super::modules::Modules;
use super::pair::{Collected, PairRun, PairRunner, Record, Work};
use super::slack::Slack;
use crate::marks::Weight;
use crate::{Jails, Result, Ungradable};

pub struct Listing {
    pub tests: Vec<Collected>,
    /// The ids of the tests that skip themselves.
    pub skipped: Vec<String>,
    pub modules: Modules,
}

impl Listing {
    /// Collects the tests beside `sources`, and dry-runs each up to its first request.
    pub fn collect(
        runner: &PairRunner,
        sources: &[SourceFile],
        has_reference: bool,
        jails: &Jails,
    ) -> Result<Self> {
        jails.on_one_host(Concurrency::Pair, |host| {
            let mut slack = Slack::new(runner.limits.wall_ms);
            loop {
                let ran = runner.run(sources, Work::List { has_reference }, slack, jails, host)?;
                let (starved_ms, has_timed_out) = (ran.tester.starved_ms, ran.has_timed_out());
                if !has_timed_out || starved_ms < slack.ms {
                    return listing(ran, &runner.helpers);
                }
                slack = slack.grown(starved_ms)?;
            }
        })
    }
}

fn listing(ran: PairRun, helpers: &Helpers) -> Result<Listing> {
    let mut during = "collection".to_owned();
    for record in ran.records {
        let reason = match record {
            Record::Started { id } => {
                during = printable(&id);
                continue;
            }
            Record::Listed { tests, skipped, .. } if tests.is_empty() && !skipped.is_empty() => {
                "pytest skips every test of tests/test_*.py: let at least one run".into()
            }
            Record::Listed { tests, .. } if tests.is_empty() => {
                "tests/test_*.py has no test: name each function test_NAME".into()
            }
            Record::Listed { tests, skipped, modules } => {
                return Ok(Listing { tests, skipped, modules });
            }
            Record::Broken { reason, .. } => reason,
            Record::Unprepared { kind, .. } if kind == "wall_time" => {
                "the setup code does not finish within the limit `wall`".into()
            }
            Record::Unprepared { traceback, .. } if traceback.is_empty() => format!(
                "the student's jail fails with only the setup code in it. {}",
                ran.student.message
            ),
            // An error while a helper loads counts against each submission.
            Record::Unprepared { traceback, .. } if helpers.blame(&traceback).is_none() => {
                format!("the setup code fails: {}", traceback.trim_end())
            }
            _ => continue,
        };
        return Err(Ungradable::Assignment(reason));
    }
    let log = ran.tester.stderr.text.unwrap_or_default();
    let log = log.lines().next_back().filter(|line| !line.starts_with('{')).unwrap_or_default();
    let (message, log) = (ran.tester.message, excerpt(log, 400));
    let cause = format!("pytest ended during {during}. {message} {log}");
    Err(Ungradable::Assignment(cause.trim_end().into()))
}

/// A test's name includes its file only if there are several files.
pub fn weights(tests: &[Collected]) -> Vec<Weight> {
    let is_one_file = tests.iter().all(|test| test.file() == tests[0].file());
    let weight = |&Collected { ref id, points, hidden, .. }| {
        let name = match id.split_once("::") {
            Some((_, name)) if is_one_file => name,
            _ => id.trim_start_matches("tests/"),
        };
        Weight { name: excerpt(name, 300), points, hidden, group: None }
    };
    tests.iter().map(weight).enumerate().map(mask_parameters).collect()
}

/// A hidden test's parameters would reveal it, so its number replaces them in its name.
pub fn mask_parameters((index, mut test): (usize, Weight)) -> Weight {
    if let Some((function, _)) = test.name.split_once('[').filter(|_| test.hidden) {
        test.name = format!("{function}[hidden {}]", index + 1);
    }
    test
}
