//! `jailctl grade` on a class of Python submissions, beside the same runs with no sandbox.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::burst::in_parallel;
use crate::daemon::Daemon;
use crate::error::Result;
use crate::memory::sum_fields;
use crate::options::Options;
use crate::process::command;
use crate::summary::{Bound::AtMost, Summary};
use crate::table::{Table, megabytes};

const CASES: usize = 10;
const GROWTH: usize = 10;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub fn measure(options: &Options, summary: &mut Summary) -> Result<Table> {
    let (students, rounds) = (options.students.get(), options.rounds.get());
    let daemon = Daemon::start(options)?;
    let slots = daemon.engine.connect()?.status()?.load.slots;
    let header = &["submissions", "cases each", "run by", "time", "jailctl's peak RSS"];
    let mut table = Table::new(format!("Grading Python submissions, {slots} runs at once"), header);
    let mut row = |students: usize, cases: usize, runner: &str, took: f64, peak: String| {
        table.row([
            students.to_string(),
            cases.to_string(),
            runner.into(),
            format!("{took:.1} s"),
            peak,
        ]);
    };

    let class = Class::new(students, CASES)?;
    let (mut bare, mut jailed, mut peak) = (0.0, 0.0, 0.0_f64);
    for part in class.submissions.chunks(students.div_ceil(rounds)) {
        bare += class.run_bare(part, slots)?;
        let (took, held) = class.grade(daemon.jailctl(), part)?;
        (jailed, peak) = (jailed + took, peak.max(held));
    }
    row(students, CASES, "no sandbox", bare, String::new());
    row(students, CASES, "`jailctl grade`", jailed, megabytes(peak));
    summary.judge("grading a class", Some(jailed / bare), AtMost(1.5), " × no sandbox");

    let (cases, mut each) = (options.growth_cases.get(), Vec::new());
    let large = Class::new(students * GROWTH, cases)?;
    // The small class goes before and after the large one, so that a drift in speed cancels out.
    for count in [students, students * GROWTH, students] {
        let (took, held) = large.grade(daemon.jailctl(), &large.submissions[..count])?;
        row(count, cases, "`jailctl grade`", took, megabytes(held));
        each.push(took / count as f64);
        peak = peak.max(held);
    }
    let growth = each[1] * 2.0 / (each[0] + each[2]);
    let work = "time a submission, in a class ten times as large";
    summary.judge(work, Some(growth), AtMost(1.25), " ×");
    let work = "jailctl's peak RSS while grading";
    summary.judge(work, Some(peak / f64::from(1 << 20)), AtMost(100.0), " MB");
    Ok(table)
}

/// An assignment to double a number, and correct submissions that all differ.
pub struct Class {
    folder: TempDir,
    cases: usize,
    pub submissions: Vec<PathBuf>,
}

impl Class {
    fn new(students: usize, cases: usize) -> Result<Self> {
        Self::with_source("py", "print(2 * int(input()))", students, cases)
    }

    pub fn with_source(
        extension: &str,
        source: &str,
        students: usize,
        cases: usize,
    ) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let assignment = folder.path().join("assignment");
        fs::create_dir_all(assignment.join("tests"))?;
        fs::write(assignment.join("assignment.toml"), "")?;
        for case in 0..cases {
            fs::write(assignment.join(format!("tests/{case}.in")), format!("{case}\n"))?;
            fs::write(assignment.join(format!("tests/{case}.out")), answer(case))?;
        }
        let submit = |student| {
            let path = folder.path().join(format!("s{student}.{extension}"));
            fs::write(&path, format!("# {student}\n{source}\n")).map(|()| path)
        };
        let submissions = (0..students).map(submit).collect::<std::io::Result<_>>()?;
        Ok(Self { folder, cases, submissions })
    }

    /// The seconds that the runs take with no sandbox, under the same interpreter flags.
    fn run_bare(&self, submissions: &[PathBuf], at_once: usize) -> Result<f64> {
        let run = |submission: &PathBuf, case: usize| -> Result<()> {
            let input = File::open(self.folder.path().join(format!("assignment/tests/{case}.in")))?;
            let mut python = command(Path::new("/usr/bin/python3"));
            let output =
                python.args(["-E", "-s", "-B", "-u"]).arg(submission).stdin(input).output()?;
            let is_right = output.stdout == answer(case).as_bytes();
            Ok(is_right.then_some(()).ok_or("a run with no sandbox gave a wrong answer")?)
        };
        let work = |share: &[PathBuf]| {
            share.iter().try_for_each(|one| (0..self.cases).try_for_each(|case| run(one, case)))
        };
        let began = Instant::now();
        in_parallel(submissions.chunks(submissions.len().div_ceil(at_once)), work)?;
        Ok(began.elapsed().as_secs_f64())
    }

    /// The seconds that grading takes, and jailctl's peak RSS in bytes.
    pub fn grade(&self, mut jailctl: Command, submissions: &[PathBuf]) -> Result<(f64, f64)> {
        let marks = self.folder.path().join("marks.jsonl");
        jailctl.args(["grade", "--format", "json"]).arg(self.folder.path().join("assignment"));
        jailctl.args(submissions).stdout(Stdio::from(File::create(&marks)?));
        let (began, mut peak) = (Instant::now(), 0.0);
        let mut process = jailctl.spawn()?;
        while process.try_wait()?.is_none() {
            // A process that has just ended has no such line.
            peak =
                sum_fields(&format!("/proc/{}/status", process.id()), &["VmHWM"]).unwrap_or(peak);
            thread::sleep(POLL_INTERVAL);
        }
        let took = began.elapsed().as_secs_f64();
        let accepted = fs::read_to_string(marks)?.matches("\"accepted\"").count();
        if !process.wait()?.success() || accepted != submissions.len() * (self.cases + 1) {
            return Err("jailctl grade did not accept every case".into());
        }
        Ok((took, peak))
    }
}

fn answer(case: usize) -> String {
    format!("{}\n", 2 * case)
}
