//! An assignment and its submissions on disk, and the two ways to mark them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use super::kinds::{Course, ENDLESS};
use crate::burst::in_parallel;
use crate::error::Result;
use crate::memory::sum_fields;
use crate::process::{command, run_checked};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The limit in a class where some programs never end.
const WALL: Duration = Duration::from_millis(500);
const ENDLESS_EVERY: usize = 20;
const ACCEPTED: &str = "\"accepted\"";
/// As in a jail with one core. The host's plugins would slow plain pytest down.
const ENVIRONMENT: [(&str, &str); 3] = [
    ("OMP_NUM_THREADS", "1"),
    ("OPENBLAS_NUM_THREADS", "1"),
    ("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1"),
];

pub struct Class<'a> {
    course: &'a Course<'a>,
    folder: TempDir,
    cases: usize,
    pub submissions: Vec<Submission>,
}

#[derive(Clone)]
pub struct Submission {
    /// What jailctl is given, and a copy in which the plain commands run.
    folder: PathBuf,
    copy: PathBuf,
    pub ends: bool,
}

/// What marking some submissions took, in seconds and bytes.
#[derive(Default)]
pub struct Turn {
    pub took: f64,
    /// When the last submission that ends had its mark.
    pub until_ordinary: f64,
    pub peak: f64,
}

impl<'a> Class<'a> {
    pub fn new(course: &'a Course, students: usize, cases: usize) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let write = |name: &str, text: &str| {
            let path = folder.path().join(name);
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text))
        };
        let limits = format!("limits = {{ wall = \"{}ms\" }}\n", WALL.as_millis());
        write("assignment/assignment.toml", if course.has_endless { &limits } else { "" })?;
        let test =
            |case| format!("def test_{case}():\n    assert double({case}) == {}", answer(case));
        let tests = format!("from main import double\n{}", String::from_iter((0..cases).map(test)));
        if course.has_function_tests {
            write("assignment/tests/test_double.py", &tests)?;
        }
        for case in (0..cases).filter(|_| !course.has_function_tests) {
            write(&format!("assignment/tests/{case}.in"), &format!("{case}\n"))?;
            write(&format!("assignment/tests/{case}.out"), &answer(case))?;
        }
        let submit = |student: usize| -> Result<Submission> {
            let ends = !course.has_endless || student % ENDLESS_EVERY != 2;
            let source = if ends { course.source } else { ENDLESS };
            let names = ["class", "copies"].map(|place| format!("{place}/s{student}"));
            for name in &names {
                let source = source.replace("STUDENT", &student.to_string());
                write(&format!("{name}/{}", course.file), &source)?;
            }
            if course.has_function_tests {
                write(&format!("{}/test_double.py", names[1]), &tests)?;
            }
            let [folder, copy] = names.map(|name| folder.path().join(name));
            Ok(Submission { folder, copy, ends })
        };
        let submissions = (0..students).map(submit).collect::<Result<_>>()?;
        Ok(Self { course, folder, cases, submissions })
    }

    /// Runs the submissions in order, with no sandbox.
    pub fn run_bare(&self, submissions: &[Submission], at_once: usize) -> Result<Turn> {
        let (queue, began) = (Mutex::new(submissions.iter()), Instant::now());
        let work = |_| {
            let mut until_ordinary = 0.0;
            while let Some(submission) = queue.lock().ok().and_then(|mut it| it.next()) {
                self.mark_bare(submission)?;
                if submission.ends {
                    until_ordinary = began.elapsed().as_secs_f64();
                }
            }
            Ok(until_ordinary)
        };
        let until_ordinary = in_parallel(0..at_once, work)?.into_iter().fold(0.0, f64::max);
        Ok(Turn { took: began.elapsed().as_secs_f64(), until_ordinary, peak: 0.0 })
    }

    fn mark_bare(&self, submission: &Submission) -> Result<()> {
        let plain = |argv: &[&str]| {
            let mut plain = command(Path::new(argv[0]));
            plain.args(&argv[1..]).current_dir(&submission.copy).envs(ENVIRONMENT);
            plain
        };
        let Course { compile, run, has_function_tests, .. } = *self.course;
        if !compile.is_empty() {
            run_checked(&mut plain(compile))?;
        }
        if has_function_tests {
            return run_checked(&mut plain(run));
        }
        for case in 0..self.cases {
            let input = File::open(self.folder.path().join(format!("assignment/tests/{case}.in")))?;
            let mut process = plain(run).stdin(input).spawn()?;
            if !submission.ends {
                thread::sleep(WALL);
                process.kill()?;
            }
            if (process.wait_with_output()?.stdout == answer(case).as_bytes()) != submission.ends {
                return Err("a run with no sandbox gave a wrong answer".into());
            }
        }
        Ok(())
    }

    pub fn grade(&self, mut jailctl: Command, submissions: &[Submission]) -> Result<Turn> {
        // A file to resume from gets each mark as soon as that is final.
        let marks = tempfile::NamedTempFile::new_in(self.folder.path())?;
        jailctl.args(["grade", "--bulk", "never", "--format", "json"]);
        if self.course.has_endless {
            jailctl.arg("--resume").arg(marks.path()).stdout(Stdio::null());
        } else {
            jailctl.stdout(marks.reopen()?);
        }
        jailctl.arg(self.folder.path().join("assignment"));
        jailctl.args(submissions.iter().map(|it| &it.folder));
        let ordinary = submissions.iter().filter(|it| it.ends).count();
        let accepted = || fs::read_to_string(marks.path()).map(|it| it.matches(ACCEPTED).count());
        let (began, mut peak, mut until_ordinary) = (Instant::now(), 0.0, None);
        let mut process = jailctl.spawn()?;
        while process.try_wait()?.is_none() {
            // A process that has just ended has no such line.
            peak =
                sum_fields(&format!("/proc/{}/status", process.id()), &["VmHWM"]).unwrap_or(peak);
            let is_waiting = self.course.has_endless && until_ordinary.is_none();
            if is_waiting && accepted()? == ordinary * (self.cases + 1) {
                until_ordinary = Some(began.elapsed().as_secs_f64());
            }
            thread::sleep(POLL_INTERVAL);
        }
        let took = began.elapsed().as_secs_f64();
        let mut scores = Vec::new();
        for line in fs::read_to_string(marks.path())?.lines() {
            scores.push(serde_json::from_str::<Value>(line)?["score"].as_f64());
        }
        let count = |score| scores.iter().filter(|it| **it == Some(score)).count();
        let counts = (count(self.cases as f64), count(0.0));
        if !process.wait()?.success() || counts != (ordinary, submissions.len() - ordinary) {
            return Err(format!("{}: jailctl grade gave a wrong mark", self.course.name).into());
        }
        Ok(Turn { took, until_ordinary: until_ordinary.unwrap_or(took), peak })
    }
}

fn answer(case: usize) -> String {
    format!("{}\n", 2 * case)
}
