//! What a class is graded on, and the way from a listed submission to its mark.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use jaild_protocol::Verdict;
use jaild_protocol::client::quoted_path;

use crate::common_failures::{self, CommonFailures, Signature};
use crate::engine::{Loaded, Patience, Sample, Verify};
use crate::files::unreadable;
use crate::icpc::{TimeLimit, Timing};
use crate::intake::{LoadError, Pending, names_in};
use crate::key::Keys;
use crate::memo::lock;
use crate::sources::is_about_rivals;
use crate::submission::Solution;
use crate::twins::Twins;
use crate::{GradeVerdict, Jails, Mark, Params, Result, ResumeFile, Ungradable, assignment, icpc};

/// An assignment or a problem package. Shared between threads.
pub struct Task {
    loaded: Loaded,
    title: String,
    inputs: Vec<PathBuf>,
    keys: Keys,
    has_begun: AtomicBool,
    twins: Twins,
    /// The file names that the assignment speaks of.
    names: OnceLock<HashSet<String>>,
    path: PathBuf,
    timing: Timing,
    /// The same package under a fresh time limit, if that is longer than the remembered one.
    retimed: OnceLock<Result<Option<Box<Self>>>>,
}

#[derive(Default)]
pub struct TaskOptions {
    /// Replaces a problem package's own.
    pub time_limit: Option<Duration>,
    /// Otherwise a limit that an earlier call derived is reused, and derived again before it can
    /// cost a mark.
    pub is_timed_afresh: bool,
    pub params: Option<Params>,
}

/// What `--check` finds.
pub struct Checked {
    pub runs: Vec<SampleRun>,
    /// Weak spots that leave the assignment valid.
    pub notes: Vec<String>,
    pub has_reference: bool,
}

/// The mark of one of the instructor's solutions, and how it differs from what is expected.
pub struct SampleRun {
    pub mark: Mark,
    pub mismatch: Option<String>,
}

impl Task {
    pub fn load(path: &Path, jails: &Jails, options: &TaskOptions) -> Result<Self> {
        let derived =
            if options.is_timed_afresh { TimeLimit::Fresh } else { TimeLimit::Remembered };
        let time_limit = options.time_limit.map_or(derived, TimeLimit::Asked);
        Self::load_with(path, jails, time_limit, options.params.as_ref())
    }

    fn load_with(
        path: &Path,
        jails: &Jails,
        time_limit: TimeLimit,
        params: Option<&Params>,
    ) -> Result<Self> {
        let (loaded, timing) = load(path, jails, time_limit, params)?;
        let Loaded { suite, scoring, .. } = &loaded;
        if suite.references.is_empty() {
            suite.checkers.self_test(&suite.cases, false, jails)?;
        }
        suite.ensure_tests_can_fail(&**scoring, jails)?;
        let own_name =
            || Some(loaded.root.canonicalize().ok()?.file_name()?.to_string_lossy().into());
        Ok(Self {
            title: loaded.title.clone().or_else(own_name).unwrap_or_default(),
            inputs: loaded
                .inputs
                .iter()
                .chain(&loaded.other_inputs)
                .chain(params.map(|it| &it.1))
                .cloned()
                .collect(),
            keys: Keys::new(&loaded, jails)?.with(params),
            has_begun: AtomicBool::new(false),
            twins: Twins::new(&loaded)?,
            names: OnceLock::new(),
            loaded,
            path: path.into(),
            timing,
            retimed: OnceLock::new(),
        })
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    /// The files and folders that grading or `--check` reads. No output may replace one.
    pub fn inputs(&self) -> &[PathBuf] {
        &self.inputs
    }

    pub fn max_score(&self) -> f64 {
        self.loaded.scoring.max_score()
    }

    /// What the instructor should know before the grading starts.
    pub fn notes(&self) -> &[String] {
        &self.loaded.notes
    }

    /// What replaces [`Self::notes`], if grading has raised a remembered time limit.
    pub fn later_notes(&self) -> &[String] {
        self.already_retimed().map_or(&[], Self::notes)
    }

    /// Passes each mark to `deliver` once it is final, with its position in `class`. `earlier`
    /// has the marks that need no grading.
    ///
    /// A submission that takes far longer than the others is dropped, and graded afresh after them.
    pub fn grade(
        &self,
        class: &[Pending],
        jails: &Jails,
        earlier: Option<&ResumeFile>,
        deliver: impl Fn(usize, Mark) + Sync,
    ) {
        let common_failures = Mutex::new(CommonFailures::default());
        let deliver =
            |(position, mark): (usize, Mark)| deliver(position, class[position].label(mark));
        // Returns the position of a submission that has to wait.
        let grade = |position: usize, patience: Option<&Patience>| {
            let graded = self.grade_fairly(&class[position], patience, jails, earlier);
            let (mark, signatures) = match graded {
                Ok(graded) => graded,
                Err(Ungradable::Interrupted) if patience.is_some() => return Some(position),
                Err(fault) => (Mark::ungradable(self.max_score(), fault), Vec::new()),
            };
            let settled = lock(&common_failures).add(position, mark, signatures);
            settled.for_each(deliver);
            None
        };
        let patience = (class.len() > jails.status.load.slots).then(Patience::default);
        let all = Vec::from_iter(0..class.len());
        let slow = jails.map(&all, |&position| grade(position, patience.as_ref()));
        jails.map(&Vec::from_iter(slow.into_iter().flatten()), |&position| grade(position, None));
        std::mem::take(&mut *lock(&common_failures)).finish().for_each(deliver);
    }

    /// A remembered time limit is derived again before a time-out counts.
    fn grade_fairly(
        &self,
        pending: &Pending,
        patience: Option<&Patience>,
        jails: &Jails,
        earlier: Option<&ResumeFile>,
    ) -> Result<(Mark, Vec<Signature>)> {
        if let Some(retimed) = self.already_retimed() {
            return retimed.grade_one(pending, patience, jails, earlier);
        }
        let graded = self.grade_one(pending, patience, jails, earlier);
        let may_lack_time = match &graded {
            Ok((mark, _)) => has_timed_out(mark),
            // A reference solution may have timed out.
            Err(fault) => matches!(fault, Ungradable::Assignment(_)),
        };
        if !(self.timing.is_remembered && may_lack_time) {
            return graded;
        }
        let retime = || {
            let fresh = Self::load_with(&self.path, jails, TimeLimit::Rechecked, None)?;
            Ok((fresh.timing.seconds > self.timing.seconds).then(|| fresh.into()))
        };
        match self.retimed.get_or_init(retime).as_ref().map_err(Clone::clone)? {
            Some(retimed) => retimed.grade_one(pending, patience, jails, earlier),
            None => graded,
        }
    }

    fn already_retimed(&self) -> Option<&Self> {
        self.retimed.get()?.as_ref().ok()?.as_deref()
    }

    fn grade_one(
        &self,
        pending: &Pending,
        patience: Option<&Patience>,
        jails: &Jails,
        earlier: Option<&ResumeFile>,
    ) -> Result<(Mark, Vec<Signature>)> {
        let Loaded { suite, scoring, .. } = &self.loaded;
        let named = self.names.get_or_init(|| names_in(&self.inputs));
        let (solution, note) = match pending.load_for(Some(named)) {
            Ok((files, note)) => (Solution { files, ..Solution::default() }, note),
            Err(LoadError::NeedsReview(why)) => {
                return Ok((Mark::needs_review(self.max_score(), why), Vec::new()));
            }
            Err(LoadError::Invalid(why)) => {
                let mark = Mark::failed(self.max_score(), GradeVerdict::Invalid, why);
                return Ok((mark, Vec::new()));
            }
            Err(LoadError::Unreadable(why)) => return Err(Ungradable::Unreadable(why)),
        };
        // The first key takes a job, which the other workers need not wait for.
        let key = || self.keys.of(&solution, jails);
        let is_first = !self.has_begun.swap(true, Relaxed);
        let known = (earlier.is_some() || is_first).then(key).transpose()?;
        let grade = || {
            let attempt = suite.attempt(&solution, Verify::Failures, jails)?;
            scoring.mark(&attempt.map(|attempt| attempt.with_patience(patience)))
        };
        let once = || self.twins.mark(&suite.recipe, &solution, grade);
        let mut mark = earlier
            .zip(known.as_ref())
            .and_then(|(file, key)| file.find(key))
            .map_or_else(once, Ok)?;
        let key = known.map_or_else(key, Ok)?;
        if mark.verdict == Some(GradeVerdict::Invalid) && is_about_rivals(&mark.message) {
            return Ok((Mark::needs_review(self.max_score(), mark.message), Vec::new()));
        }
        let signatures = match suite.references.is_empty() && suite.recipe.has_instructors_code() {
            true => common_failures::signatures(&mark, &solution.files, suite),
            false => Vec::new(),
        };
        // A mark from an earlier run has its note already.
        if let Some(note) = note.filter(|note| !mark.message.ends_with(note)) {
            mark.message = format!("{}\n{note}", mark.message).trim_start_matches('\n').into();
        }
        Ok((Mark { key, ..mark }, signatures))
    }

    /// Runs each of the instructor's solutions, and looks for ways to pass without a right one.
    pub fn check(&self, jails: &Jails) -> Result<Checked> {
        let Loaded { suite, scoring, samples, .. } = &self.loaded;
        suite.checkers.self_test(&suite.cases, !suite.references.is_empty(), jails)?;
        let runs = jails.map(samples, |sample| self.run_sample(sample, jails));
        let runs: Vec<_> = runs.into_iter().collect::<Result<_, _>>()?;
        let is_valid = runs.iter().all(|run| run.mismatch.is_none());
        let notes = if is_valid { suite.weak_spots(&**scoring, jails)? } else { Vec::new() };
        Ok(Checked { runs, notes, has_reference: !suite.references.is_empty() })
    }

    fn run_sample(&self, sample: &Sample, jails: &Jails) -> Result<SampleRun> {
        let Loaded { suite, scoring, .. } = &self.loaded;
        let run = || {
            let attempt = suite.attempt(&sample.solution, sample.verify, jails)?;
            let all = Vec::from_iter(0..suite.cases.len());
            let cases = attempt.as_ref().map_or(Ok(Vec::new()), |attempt| attempt.cases(&all))?;
            Ok((scoring.mark(&attempt)?, cases))
        };
        let unmarked = |why| Mark::ungradable(self.max_score(), Ungradable::Assignment(why));
        let (mark, mismatch) = match sample.skip_reason.clone().map_or_else(|| Ok(run()), Err) {
            Err(skip_reason) => (unmarked(format!("not run: {skip_reason}")), None),
            Ok(Ok((mark, cases))) => (mark.clone(), (sample.mismatch)(&cases, &mark)),
            Ok(Err(Ungradable::Assignment(why))) => (unmarked(why.clone()), Some(why)),
            Ok(Err(fault)) => return Err(fault),
        };
        Ok(SampleRun { mark: Mark { submission: sample.solution.name.clone(), ..mark }, mismatch })
    }
}

fn has_timed_out(mark: &Mark) -> bool {
    let mut verdicts = mark.cases.iter().map(|case| case.verdict);
    verdicts.any(|it| matches!(it, GradeVerdict::Run(Verdict::CpuTime | Verdict::WallTime)))
}

fn load(
    path: &Path,
    jails: &Jails,
    time_limit: TimeLimit,
    params: Option<&Params>,
) -> Result<(Loaded, Timing)> {
    let is_manifest = |name: &std::ffi::OsStr| {
        name.eq_ignore_ascii_case("assignment.toml") || name.eq_ignore_ascii_case("problem.yaml")
    };
    let path = match path.parent() {
        Some(folder) if path.is_file() && path.file_name().is_some_and(is_manifest) => {
            if folder == Path::new("") { Path::new(".") } else { folder }
        }
        _ => path,
    };
    path.metadata().map_err(unreadable(path))?;
    let mistake = match (assignment::is_at(path), time_limit) {
        (true, TimeLimit::Asked(_)) => {
            "--time-limit is for problem packages: set `wall` under [limits] in assignment.toml"
                .into()
        }
        (true, _) => return Ok((assignment::load(path, params, jails)?, Timing::default())),
        _ if icpc::is_package(path) => return icpc::load(path, jails, time_limit),
        _ => {
            let hint = match path.join("tests").is_dir() {
                true => "if it is the assignment, create assignment.toml there, which may be empty",
                false => "name the assignment's folder first, and then the submissions",
            };
            format!("{} has no assignment.toml and no problem.yaml: {hint}", quoted_path(path))
        }
    };
    Err(Ungradable::Assignment(mistake))
}
