//! What a class is graded on, and the way from a listed submission to its mark.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use jaild_protocol::client::{file_refusal, quoted_path};
use sha2::{Digest, Sha256};

use super::assignment::{Assignment, files_below};
use super::icpc::{Checked, Problem};
use super::intake::{self, Bulk, Pending, Unfit};
use super::{GradeVerdict, Jails, Mark, Submission, Ungradable};

/// The pauses before a submission is tried again, in milliseconds.
const PAUSES: [u64; 3] = [100, 500, 2000];
/// After so many ungradable submissions in a row, the fault is not a passing one.
const MAX_STREAK: usize = 3;
/// What can change a mark in a problem package. Results and submissions may lie beside these.
const PACKAGE_INPUTS: [&str; 9] = [
    "problem.yaml",
    "domjudge-problem.ini",
    ".timelimit",
    "data",
    "include",
    "output_validator",
    "output_validators",
    "graders",
    "submissions/accepted",
];

/// An assignment or a problem package. Shared between threads.
pub struct Task {
    kind: Kind,
    title: String,
    inputs: Vec<PathBuf>,
    /// Of all that can change a mark.
    digest: Sha256,
    ungradable_streak: AtomicUsize,
}

enum Kind {
    Assignment(Box<Assignment>),
    Problem(Box<Problem>),
}

/// A reference solution's mark, and how that differs from what it should get.
pub struct Rehearsal {
    pub mark: Mark,
    pub surprise: Option<String>,
}

impl Task {
    /// `time_limit` replaces a problem package's own.
    pub fn load(
        path: &Path,
        jails: &Jails,
        time_limit: Option<Duration>,
    ) -> Result<Self, Ungradable> {
        // A new try can help only where the daemon has failed, or has been replaced.
        let host_faults = || {
            let totals = jails.with(|connection| connection.status()).ok()?.totals;
            Some((totals.uptime_ms, totals.refusals.get("host").copied()))
        };
        let mut pauses = PAUSES.into_iter();
        loop {
            let before = host_faults();
            let fault = match Self::load_once(path, jails, time_limit) {
                Ok(task) => return Ok(task),
                Err(fault) => fault,
            };
            let is_sound = before
                .zip(host_faults())
                .is_some_and(|(old, new)| old.0 <= new.0 && old.1 == new.1);
            let pause = pauses.next().filter(|_| !is_sound).ok_or(fault)?;
            std::thread::sleep(Duration::from_millis(pause));
        }
    }

    fn load_once(
        path: &Path,
        jails: &Jails,
        time_limit: Option<Duration>,
    ) -> Result<Self, Ungradable> {
        let is_manifest = |name: &std::ffi::OsStr| {
            name.eq_ignore_ascii_case("assignment.toml")
                || name.eq_ignore_ascii_case("problem.yaml")
        };
        let path = match path.parent() {
            Some(folder) if path.is_file() && path.file_name().is_some_and(is_manifest) => {
                if folder == Path::new("") { Path::new(".") } else { folder }
            }
            _ => path,
        };
        path.metadata().map_err(|error| unreadable(path, error))?;
        let (kind, title, root, inputs) = if Assignment::is_at(path) {
            if time_limit.is_some() {
                let cure = "set `wall` under [limits] in assignment.toml";
                return Err(Ungradable::Assignment(format!(
                    "--time-limit is for problem packages: {cure}"
                )));
            }
            let assignment = Assignment::load(path, jails)?;
            let (title, inputs) = (assignment.title.clone(), assignment.inputs.clone());
            (Kind::Assignment(assignment.into()), title, path.to_owned(), inputs)
        } else if Problem::is_package(path) {
            let problem = Problem::load(path, jails, time_limit)?;
            let inside =
                PACKAGE_INPUTS.iter().map(|name| problem.path(name)).filter(|it| it.exists());
            let (root, inputs) = if path.is_dir() {
                (problem.path(""), inside.collect())
            } else {
                (path.into(), vec![path.into()])
            };
            let title = Some(problem.title().to_owned());
            (Kind::Problem(problem.into()), title, root, inputs)
        } else {
            let cure = match path.join("tests").is_dir() {
                true => "if it is the assignment, create assignment.toml there, which may be empty",
                false => "name the assignment's folder first, and then the submissions",
            };
            return Err(Ungradable::Assignment(format!(
                "{} has no assignment.toml and no problem.yaml: {cure}",
                quoted_path(path)
            )));
        };
        let mut digest = digest_of(&root, &inputs)?;
        digest.update(time_limit.unwrap_or_default().as_millis().to_le_bytes());
        let own_name = || Some(path.canonicalize().ok()?.file_name()?.to_string_lossy().into());
        let title = title.or_else(own_name).unwrap_or_default();
        let references = match &kind {
            Kind::Assignment(assignment) => assignment.references.clone(),
            Kind::Problem(problem) => vec![problem.path("submissions")],
        };
        let inputs = [inputs, references].concat();
        Ok(Self { kind, title, inputs, digest, ungradable_streak: AtomicUsize::new(0) })
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    /// The files and folders that grading or `--check` reads. No output may replace one.
    pub fn inputs(&self) -> &[PathBuf] {
        &self.inputs
    }

    pub fn max_score(&self) -> f64 {
        match &self.kind {
            Kind::Assignment(assignment) => assignment.max_score(),
            Kind::Problem(problem) => problem.max_score(),
        }
    }

    /// What the instructor should know before the grading starts.
    pub fn note(&self) -> Option<String> {
        match &self.kind {
            Kind::Assignment(assignment) => assignment.skip_note(),
            Kind::Problem(problem) => Some(problem.time_limit_note()),
        }
    }

    /// `earlier` gives the mark that a key has already been given, if any.
    pub fn grade(
        &self,
        pending: &Pending,
        jails: &Jails,
        earlier: impl Fn(&str) -> Option<Mark>,
    ) -> Mark {
        let mark = self.marked(pending, |submission| {
            let key = self.key(submission);
            let mark = earlier(&key).map_or_else(|| self.judge_patiently(submission, jails), Ok);
            mark.map(|mark| Mark { key, ..mark })
        });
        pending.label(mark)
    }

    /// Runs each reference solution.
    pub fn rehearse(&self, jails: &Jails) -> Result<Vec<Rehearsal>, Ungradable> {
        let assignment = match &self.kind {
            Kind::Assignment(assignment) => assignment,
            Kind::Problem(problem) => {
                let rehearsals = jails.map(problem.references(), |reference| {
                    let (mark, surprise) = match problem.check(reference, jails)? {
                        Checked::AsExpected(mark) => (mark, None),
                        Checked::Unexpected(mark, surprise) => (mark, Some(surprise)),
                        Checked::NotRun => {
                            let why = Ungradable::Assignment(
                                "not run: this host lacks its language".into(),
                            );
                            (Mark::ungradable(self.max_score(), why), None)
                        }
                    };
                    Ok(Rehearsal {
                        mark: Mark { submission: reference.name.clone(), ..mark },
                        surprise,
                    })
                });
                return rehearsals.into_iter().collect();
            }
        };
        if assignment.references.is_empty() {
            return Ok(Vec::new());
        }
        let listed = intake::list_with(&assignment.references, Bulk::Never)
            .map_err(Ungradable::Assignment)?;
        Ok(jails.map(&listed, |pending| {
            let mark =
                pending.label(self.marked(pending, |it| assignment.judge_trustingly(it, jails)));
            let failed = mark
                .cases
                .iter()
                .find(|case| case.score < case.max_score || case.verdict != GradeVerdict::Accepted);
            let surprise = match failed {
                Some(case) => Some(format!("it fails the case {}. {}", case.name, case.message)),
                None => {
                    (mark.verdict != Some(GradeVerdict::Accepted)).then(|| mark.message.clone())
                }
            };
            Rehearsal { mark, surprise }
        }))
    }

    fn marked(
        &self,
        pending: &Pending,
        judge: impl FnOnce(&Submission) -> Result<Mark, Ungradable>,
    ) -> Mark {
        let mark = match pending.load() {
            Ok(submission) => judge(&submission),
            Err(Unfit::Invalid(why)) => {
                Ok(Mark::failed(self.max_score(), GradeVerdict::Invalid, why))
            }
            Err(Unfit::Unreadable(why)) => Err(Ungradable::Unreadable(why)),
        };
        mark.unwrap_or_else(|fault| Mark::ungradable(self.max_score(), fault))
    }

    fn judge_patiently(&self, submission: &Submission, jails: &Jails) -> Result<Mark, Ungradable> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let judged = match &self.kind {
                Kind::Assignment(assignment) => assignment.judge(submission, jails),
                Kind::Problem(problem) => problem.judge(submission, jails),
            };
            if judged.is_ok() {
                self.ungradable_streak.store(0, Relaxed);
                return judged;
            }
            let Some(pause) =
                pauses.next().filter(|_| self.ungradable_streak.load(Relaxed) < MAX_STREAK)
            else {
                self.ungradable_streak.fetch_add(1, Relaxed);
                return judged;
            };
            std::thread::sleep(Duration::from_millis(pause));
        }
    }

    fn key(&self, submission: &Submission) -> String {
        let mut digest = self.digest.clone();
        for (name, file) in &submission.files {
            digest.update(format!("{name}\0{} {}\0", file.executable, file.bytes.len()));
            digest.update(&file.bytes);
        }
        digest.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

impl Pending {
    /// The mark, as this submission's.
    pub fn label(&self, mark: Mark) -> Mark {
        let (student_name, student_id) = (self.student_name.clone(), self.student_id.clone());
        Mark { submission: self.name.clone(), student_name, student_id, ..mark }
    }
}

/// Of names and contents alone, so that a copy of the assignment has the same one.
fn digest_of(root: &Path, inputs: &[PathBuf]) -> Result<Sha256, Ungradable> {
    let (mut all, mut chunk) = (Sha256::new(), vec![0; 1 << 16]);
    let mut add = |path: &Path| -> io::Result<()> {
        let (mut file, mut one) = (File::open(path)?, Sha256::new());
        while let read @ 1.. = file.read(&mut chunk)? {
            one.update(&chunk[..read]);
        }
        all.update(path.strip_prefix(root).unwrap_or(path).as_os_str().as_encoded_bytes());
        all.update([0]);
        all.update(one.finalize());
        Ok(())
    };
    for input in inputs {
        for (_, path) in
            files_below(input).map_err(Ungradable::Assignment)?.iter().filter(|it| it.1.is_file())
        {
            add(path).map_err(|error| unreadable(path, error))?;
        }
    }
    Ok(all)
}

fn unreadable(path: &Path, error: io::Error) -> Ungradable {
    file_refusal(&format!("read {}", quoted_path(path)), error).into()
}
