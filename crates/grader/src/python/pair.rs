//! One run of pytest and the submission, each in its own jail.

use jaild_protocol::client::{Cancel, Connection, Files, Host, Request};
use jaild_protocol::units::MIB;
use jaild_protocol::{Job, Limit, Limits, Outcome, Refusal, Verdict};
use jaild_toolchain::{Language, Program, SourceFile, sibling_job};
use serde::Deserialize;
use serde_json::json;

use super::modules::Modules;
use super::scripts::{Bytecode, STUDENT, Side, TESTER};
use super::slack::Slack;
use super::test_files::{TestFiles, mention};
use super::{Helpers, Params, TestInputs, python_for};
use crate::Jails;

/// The driver imports these once, off the tests' clock, if the submission names them.
const PRELOADED: [&str; 4] = ["numpy", "pandas", "matplotlib.pyplot", "IPython"];
const HASH_SEED: &str = "PYTHONHASHSEED";
const TESTER_MEMORY: u64 = 512 * MIB;
/// The limit on each stream of one test, so that it fits in a message.
const MAX_PRINTED: u64 = 4 * MIB;
/// The tester enforces each test's limits, so the jails' own limits need only be generous.
const SPARE_MS_PER_TEST: u64 = 60_000;

/// One line of the tester's report.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Started {
        id: String,
    },
    Unready {},
    Used {},
    Finished(Finished),
    Listed {
        tests: Vec<Collected>,
        skipped: Vec<String>,
        modules: Modules,
    },
    Unprepared {
        kind: String,
        traceback: String,
    },
    Broken {
        reason: String,
        #[serde(default)]
        is_late: bool,
    },
}

#[derive(Debug, Deserialize)]
pub struct Collected {
    pub id: String,
    /// Its place among its function's sets of parameters.
    pub index: usize,
    pub points: f64,
    pub hidden: bool,
    pub has_fixture: bool,
    /// Whether it shares the student's process with the other tests, as under plain pytest.
    pub is_shared: bool,
}

impl Collected {
    pub fn file(&self) -> &str {
        self.id.split("::").next().unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
pub enum Work<'a> {
    List {
        has_reference: bool,
    },
    /// These all agree on `is_shared`.
    Run(&'a [&'a Collected]),
}

#[derive(Debug, Deserialize)]
pub struct Finished {
    pub id: String,
    pub kind: String,
    /// The part of its points that the test gave itself, if it did.
    pub share: Option<f64>,
    pub message: String,
    pub last_call: String,
    pub line: String,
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
        let is_late = |it: &Record| match it {
            Record::Unprepared { kind, .. } => kind == "wall_time",
            _ => matches!(it, Record::Broken { is_late: true, .. }),
        };
        self.is_tester_slow() || self.records.iter().any(is_late)
    }
}

/// Runs pairs of jails. Holds everything that is the same for every submission.
#[derive(Debug)]
pub struct PairRunner {
    python: Language,
    tester: Program,
    bytecode: Bytecode,
    /// The data on disk, for the tests' jail and the student's.
    large: [Files; 2],
    pub test_files: Vec<String>,
    job: Job,
    setup: String,
    params: Option<Params>,
    pub modules: Modules,
    pub helpers: Helpers,
    /// The limits of each test.
    pub limits: Limits,
}

impl PairRunner {
    pub fn new(
        files: TestFiles,
        modules: Modules,
        inputs: &TestInputs,
        jails: &Jails,
    ) -> Result<Self, Refusal> {
        let python = python_for(jails, inputs.job)?;
        let tester = jails.with(|connection| python.program(connection, files.files.clone()))?;
        let bytecode =
            jails.with(|connection| Bytecode::compile(&python, inputs.job, jails, connection))?;
        let mut limits = python.run_limits(inputs.job)?;
        limits.output = limits.output.min(MAX_PRINTED);
        Ok(Self {
            python,
            tester,
            bytecode,
            large: [files.large.clone(), inputs.large.clone()],
            test_files: files.names().map(Into::into).collect(),
            job: inputs.job.clone(),
            setup: inputs.setup.into(),
            params: inputs.params.cloned(),
            modules,
            helpers: inputs.helpers.clone(),
            limits,
        })
    }

    /// Stops when a test leaves the student's jail unusable.
    pub fn run(
        &self,
        sources: &[SourceFile],
        work: Work,
        slack: Slack,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<PairRun, Refusal> {
        let (count, is_shared) = match work {
            Work::List { .. } => (1000, true),
            Work::Run(tests) => (tests.len(), tests.iter().all(|test| test.is_shared)),
        };
        let forks = !is_shared && self.may_fork(jails);
        let [mut tester_job, mut student_job] = self.jobs(count, forks, jails);
        // As in one process, both sides must hash alike and so keep a set in one order.
        for job in [&mut tester_job, &mut student_job].into_iter().filter(|_| is_shared) {
            job.env.insert(HASH_SEED.into(), "0".into());
        }
        student_job.imports.extend(self.preloaded(sources).map(String::from));
        let [tester_plan, student_plan] = self.plans(sources, work, slack, is_shared, forks);
        let student_request = self.request(&STUDENT, &self.large[1], student_job, &student_plan)?;
        let tester_request = self.request(&TESTER, &self.large[0], tester_job, &tester_plan)?;
        let student = self.python.program(host.connection(), sources.to_vec())?;
        let (stop_tester, stop_student) = (Cancel::new()?, Cancel::new()?);
        let (student, tester) = host.pair(
            |connection, pair| {
                run_side(&STUDENT, &student, &student_request, pair, &stop_student, connection)
            },
            |connection, pair| {
                run_side(&TESTER, &self.tester, &tester_request, pair, &stop_tester, connection)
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

    fn request(
        &self,
        side: &Side,
        large: &Files,
        mut job: Job,
        plan: &str,
    ) -> Result<Request<'static>, Refusal> {
        job.imports.extend(side.imports());
        let mut request = Request { files: large.clone(), ..Request::new(job) };
        self.bytecode.add(side, &mut request.files)?;
        request.files.add_program("plan.json", plan.as_bytes())?;
        Ok(request)
    }

    fn preloaded(&self, sources: &[SourceFile]) -> impl Iterator<Item = &'static str> {
        PRELOADED.into_iter().filter(|name| self.setup.contains(name) || mention(sources, name))
    }

    /// What the tests' jail and the student's are told. The student's code can read its own.
    fn plans(
        &self,
        sources: &[SourceFile],
        work: Work,
        slack: Slack,
        is_shared: bool,
        forks: bool,
    ) -> [String; 2] {
        let (run, files) = match work {
            Work::List { .. } => (None, self.test_files.iter().collect()),
            Work::Run(tests) => {
                let is_needed = |file: &&String| tests.iter().any(|test| test.file() == *file);
                let run = tests.iter().map(|test| (&test.id, test.index));
                (
                    Some(Vec::from_iter(run)),
                    Vec::from_iter(self.test_files.iter().filter(is_needed)),
                )
            }
        };
        let large = self.large[1].specs().map(|spec| &spec.name);
        let students_files = Vec::from_iter(sources.iter().map(|file| &file.name).chain(large));
        let params = self.params.as_ref().map(Params::as_str);
        let tester = json!({
            "files": files,
            "run": run,
            "has_reference": matches!(work, Work::List { has_reference: true }),
            "is_shared": is_shared,
            "wall": self.limits.wall_ms as f64 / 1000.0,
            "slack": slack.ms / 1000.0,
            "modules": self.modules,
            "students_files": students_files,
            "params": params,
        });
        let student = json!({
            "files": students_files,
            "setup": self.setup,
            "params": params.filter(|_| self.setup.contains("params")),
            "helpers": Vec::from_iter(self.helpers.names()),
            "cpu": (self.limits.cpu_ms as f64 + slack.cpu_ms) / 1000.0,
            "output": self.limits.output,
            "forks": forks,
            "is_shared": is_shared,
            "preload": Vec::from_iter(self.preloaded(sources)),
        });
        [tester.to_string(), student.to_string()]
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
        set(&mut tester, Limit::Disk, self.limits.disk + SourceFile::MAX_TOTAL);
        set(&mut tester, Limit::Output, 16 * MIB);
        [tester, student]
    }
}

fn run_side(
    side: &Side,
    program: &Program,
    request: &Request,
    pair: &str,
    cancel: &Cancel,
    connection: &mut Connection,
) -> Result<Outcome, Refusal> {
    let mut request = Request { cancel: Some(cancel), ..request.clone() };
    request.job.pair = Some(pair.into());
    let mut program = program.clone().started_by(side.entry());
    if request.job.env.contains_key(HASH_SEED) {
        program = program.without_option("-E");
    }
    Ok(program.capture(connection, &request)?.outcome)
}
