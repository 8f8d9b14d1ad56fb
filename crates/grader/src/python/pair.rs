//! One run of pytest and the submission, each in its own jail.

use jaild_protocol::client::{Cancel, Connection, Host, Request};
use jaild_protocol::units::MIB;
use jaild_protocol::{FileSpec, Job, Limit, Limits, Outcome, Refusal, Verdict};
use jaild_toolchain::{Language, Program, SourceFile, sibling_job};
use serde::Deserialize;
use serde_json::json;

use super::slack::Slack;
use super::{Helpers, is_test, python_for};
use crate::Jails;

macro_rules! jailed {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("jailed/", $name)))),*] };
}

type Script = (&'static str, &'static str);

const SHARED: [Script; 2] = jailed!["jaild_plain.py", "jaild_channel.py"];
/// The first script of each side is its entry point.
const STUDENT: [Script; 2] = jailed!["jaild_driver.py", "jaild_submission.py"];
const TESTER: [Script; 5] = jailed![
    "jaild_tester.py",
    "jaild_plugin.py",
    "jaild_student.py",
    "jaild_mistakes.py",
    "jaild_names.py"
];

const TESTER_MEMORY: u64 = 512 * MIB;
/// The limit on each stream of one test, so that it fits in a message.
const MAX_PRINTED: u64 = 4 * MIB;
/// The tester enforces each test's limits, so the jails' own limits need only be generous.
const SPARE_MS_PER_TEST: u64 = 60_000;

/// One line of the tester's report.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Started { id: String },
    Unready {},
    Used {},
    Finished(Finished),
    Listed { tests: Vec<Collected>, skipped: Vec<String> },
    Unprepared { kind: String, traceback: String },
    Broken { reason: String },
}

#[derive(Debug, Deserialize)]
pub struct Collected {
    pub id: String,
    pub points: f64,
    pub hidden: bool,
}

#[derive(Debug, Deserialize)]
pub struct Finished {
    pub kind: String,
    pub message: String,
    pub last_call: String,
    pub output: String,
    pub place: String,
    /// A mistake in the test itself that ended it, or nothing.
    pub mistake: String,
    pub wall_ms: f64,
    pub cpu_ms: f64,
}

pub struct PairRun {
    pub records: Vec<Record>,
    pub tester: Outcome,
    pub student: Outcome,
}

impl PairRun {
    /// Whether the tester was ended by a clock.
    pub fn is_tester_slow(&self) -> bool {
        self.tester.signal.as_deref() == Some("SIGALRM")
            || matches!(self.tester.verdict, Verdict::WallTime | Verdict::CpuTime)
    }

    /// Whether a run that lists the tests timed out.
    pub fn has_timed_out(&self) -> bool {
        let is_late =
            |it: &Record| matches!(it, Record::Unprepared { kind, .. } if kind == "wall_time");
        self.is_tester_slow() || self.records.iter().any(is_late)
    }
}

/// Runs pairs of jails. Holds everything that is the same for every submission.
#[derive(Debug)]
pub struct PairRunner {
    python: Language,
    tester: Program,
    test_files: Vec<String>,
    job: Job,
    setup: String,
    pub helpers: Helpers,
    /// The limits of each test.
    pub limits: Limits,
}

impl PairRunner {
    pub fn new(
        mut files: Vec<SourceFile>,
        setup: &str,
        helpers: &Helpers,
        jails: &Jails,
        job: &Job,
    ) -> Result<Self, Refusal> {
        let python = python_for(jails, job)?;
        files.sort_by_key(|file| !is_test(&file.name));
        let names = files.iter().map(|file| file.name.clone());
        let test_files = names.filter(|name| is_test(name)).collect();
        let tester = jails.with(|connection| python.program(connection, files.clone()))?;
        let mut limits = python.run_limits(job)?;
        limits.output = limits.output.min(MAX_PRINTED);
        let (job, setup, helpers) = (job.clone(), setup.into(), helpers.clone());
        Ok(Self { python, tester, test_files, job, setup, helpers, limits })
    }

    /// Runs `tests`, stopping when one leaves the student's jail unusable. None lists the tests
    /// instead.
    pub fn run(
        &self,
        sources: &[SourceFile],
        tests: Option<&[&str]>,
        slack: Slack,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<PairRun, Refusal> {
        let forks = self.may_fork(jails);
        let [tester_job, student_job] = self.jobs(tests.map_or(1000, <[_]>::len), forks, jails);
        let plan = self.plan(sources, tests, slack, forks);
        let student = self.python.program(host.connection(), sources.to_vec())?;
        let (stop_tester, stop_student) = (Cancel::new()?, Cancel::new()?);
        let (student, tester) = host.pair(
            |connection, pair| {
                let scripts = [&STUDENT[..], &SHARED].concat();
                side(&student, &scripts, &student_job, pair, &stop_student, connection)
            },
            |connection, pair| {
                let scripts = [&TESTER[..], &SHARED, &[("plan.json", &plan)]].concat();
                side(&self.tester, &scripts, &tester_job, pair, &stop_tester, connection)
                    .inspect(|_| stop_student.cancel())
            },
            || [&stop_tester, &stop_student].into_iter().for_each(Cancel::cancel),
        )?;
        let report = tester.stderr.text.as_deref().unwrap_or_default();
        let records: Vec<_> =
            report.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        if records.iter().any(|record| matches!(record, Record::Unready {})) {
            return Err(Refusal::host(
                "the student's jail did not start in time: grade again with less load",
            ));
        }
        Ok(PairRun { records, tester, student })
    }

    fn plan(
        &self,
        sources: &[SourceFile],
        tests: Option<&[&str]>,
        slack: Slack,
        forks: bool,
    ) -> String {
        let names_numpy = |file: &SourceFile| {
            self.python.is_source(&file.name) && file.bytes.windows(5).any(|it| it == b"numpy")
        };
        let plan = json!({
            "files": self.test_files,
            "run": tests,
            "wall": self.limits.wall_ms as f64 / 1000.0,
            "slack": slack.ms / 1000.0,
            "student": {
                "entry": sources.first().map(|entry| &entry.name),
                "setup": self.setup,
                "helpers": self.helpers.names().collect::<Vec<_>>(),
                "cpu": self.limits.cpu_ms as f64 / 1000.0,
                "output": self.limits.output,
                "forks": forks,
                // The driver imports numpy once, before all the tests.
                "numpy": self.setup.contains("numpy") || sources.iter().any(names_numpy),
            },
        });
        plan.to_string()
    }

    /// Where the student's jail may start no process, each test gets a pair of its own.
    fn may_fork(&self, jails: &Jails) -> bool {
        let has_spawn = |names: &[String]| names.iter().any(|it| it.eq_ignore_ascii_case("spawn"));
        let name = self.job.profile.as_deref().unwrap_or(self.python.profile());
        let granted = jails.profile(name).is_some_and(|it| has_spawn(&it.capabilities));
        (granted || has_spawn(&self.job.allow))
            && !has_spawn(&self.job.deny)
            && jails.status.lowered(Limit::Pids, self.limits.pids + 1) > self.limits.pids
    }

    fn jobs(&self, tests: usize, forks: bool, jails: &Jails) -> [Job; 2] {
        let (mut tester, mut student) = (sibling_job(&self.job), self.job.clone());
        let set = |job: &mut Job, limit, amount| {
            job.limits.set(limit, jails.status.lowered(limit, amount));
        };
        let each = self.limits.wall_ms.max(self.limits.cpu_ms) + SPARE_MS_PER_TEST;
        for job in [&mut tester, &mut student] {
            set(job, Limit::Wall, each * (tests as u64 + 1));
            set(job, Limit::Cpu, each * (tests as u64 + 1));
        }
        student.argv.clear();
        student.stdin_end = Default::default();
        set(&mut student, Limit::Pids, self.limits.pids + u64::from(forks));
        let free = jails.status.load.memory.checked_sub(self.limits.memory);
        let memory = TESTER_MEMORY.max(self.limits.memory);
        set(&mut tester, Limit::Memory, free.map_or(memory, |free| memory.min(free.max(64 * MIB))));
        set(&mut tester, Limit::Output, 16 * MIB);
        [tester, student]
    }
}

fn side(
    program: &Program,
    scripts: &[(&str, &str)],
    job: &Job,
    pair: &str,
    cancel: &Cancel,
    connection: &mut Connection,
) -> Result<Outcome, Refusal> {
    let mut request = Request { cancel: Some(cancel), ..Request::new(job.clone()) };
    request.job.pair = Some(pair.into());
    for (name, text) in scripts {
        let mut spec = FileSpec::file(*name, 0);
        spec.program = true;
        request.files.add(spec, text.as_bytes())?;
    }
    let program = program.clone().started_by(format!("/program/{}", scripts[0].0));
    Ok(program.capture(connection, &request)?.outcome)
}
