//! What is done once for a submission: the overlay, and the build or the compile.

use jaild_protocol::client::{Connection, Files, Request};
use jaild_protocol::text::printable;
use jaild_protocol::{FileSpec, Job, LimitSet, Refusal};
use jaild_toolchain::{Build, ImportRules, Language, Languages, Program, SourceFile};

use super::build::LINKS;
use super::harness::Harness;
use super::{Case, Includes, Solution, age, blame};
use crate::python::Helpers;
use crate::submission::Tree;
use crate::{GradeVerdict, Host, Jails, Mark, Submission, SubmittedFile, Ungradable, sources};

const NO_ENTRY: &str = "jaild_no_entry.py";

/// How a submission becomes something to run.
pub struct Recipe {
    pub language: Option<String>,
    /// The languages that a submission may be in. None for any.
    pub languages: Option<Vec<String>>,
    pub entry: Option<String>,
    pub required: Vec<String>,
    /// The most bytes of a submission.
    pub max_size: Option<u64>,
    pub flags: Vec<String>,
    pub helpers: Helpers,
    pub rules: ImportRules,
    pub includes: Includes,
    pub overlay: Tree,
    /// The files that every case gets.
    pub data: Tree,
    /// Names that cases bring or ask for, so that a student's copy would be in the way.
    pub reserved: Vec<String>,
    pub harness: Harness,
    pub build: Option<Job>,
    pub compile_limits: LimitSet,
    /// A run's profile and image, with no command.
    pub job: Job,
    /// Whether some case runs the language's way, and whether some case has a command.
    pub needs_program: bool,
    pub needs_files: bool,
}

/// With no program, a case that has no command runs nothing.
#[derive(Default)]
pub struct Prepared {
    pub program: Option<Program>,
    /// The overlay's files that the program gets only in a hidden case.
    pub secrets: Files,
    /// For function tests: the program's, with the entry point first, and then the data.
    pub sources: Vec<SourceFile>,
    /// What the command of a hidden case starts from, and that of a visible one.
    files: Files,
    visible_files: Files,
    /// More options for pytest.
    deselections: String,
    /// The student's files that the harness would have obeyed.
    pub left_out: Vec<String>,
}

/// Why no case runs.
#[derive(Debug, Clone)]
pub struct Zero {
    pub verdict: GradeVerdict,
    pub message: String,
}

pub(super) enum Halt {
    Zero(Zero),
    Ungradable(Ungradable),
}

impl<Fault: Into<Ungradable>> From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Ungradable(fault.into())
    }
}

pub(super) fn invalid(message: String) -> Halt {
    Halt::Zero(Zero { verdict: GradeVerdict::Invalid, message })
}

impl Zero {
    pub fn mark(&self, max_score: f64) -> Mark {
        Mark::failed(max_score, self.verdict, &self.message)
    }
}

impl Prepared {
    /// Puts what the build left below the case's own files.
    pub(super) fn populate(&self, request: &mut Request, case: &Case) -> Result<(), Refusal> {
        let built = if case.weight.hidden { &self.files } else { &self.visible_files };
        let own = std::mem::replace(&mut request.files, built.clone());
        if case.command.is_some() && built.specs().any(|spec| spec.name == LINKS) {
            let unpack = format!("tar --skip-old-files -xf {LINKS}; rm {LINKS}; ");
            request.job.argv[2].insert_str(0, &unpack);
        }
        if !self.deselections.is_empty() {
            request
                .job
                .env
                .entry("PYTEST_ADDOPTS".into())
                .or_default()
                .push_str(&self.deselections);
        }
        request.files.extend(&own)
    }

    /// For the same jobs with nothing of a student's in them.
    pub(super) fn emptied(&self) -> Self {
        Self { program: self.program.as_ref().map(Program::without_files), ..Self::default() }
    }
}

impl Recipe {
    /// For a program that is compiled and run in its language's usual way.
    pub fn new(job: Job) -> Self {
        Self {
            language: None,
            languages: None,
            entry: None,
            required: Vec::new(),
            max_size: None,
            flags: Vec::new(),
            helpers: Helpers::default(),
            rules: ImportRules::default(),
            includes: Includes::default(),
            overlay: Tree::new(),
            data: Tree::new(),
            reserved: Vec::new(),
            harness: Harness::default(),
            build: None,
            compile_limits: LimitSet::default(),
            job,
            needs_program: true,
            needs_files: false,
        }
    }

    /// Keeps students from bringing what the cases bring or ask for.
    pub fn reserve(&mut self, cases: &[Case]) {
        for case in cases {
            let files = case.files.specs().filter(|spec| !spec.folder).map(|spec| &spec.name);
            self.reserved.extend(files.chain(&case.job.collect).cloned());
        }
        self.reserved.extend(self.data.keys().cloned());
        self.reserved.sort();
        self.reserved.dedup();
    }

    /// Whether anything of the instructor's is built or run with the submission.
    pub fn has_instructors_code(&self) -> bool {
        self.needs_files
            || !self.flags.is_empty()
            || !self.overlay.is_empty()
            || !self.includes.is_empty()
    }

    pub(super) fn prepare(
        &self,
        solution: &Solution,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Result<Prepared, Zero>, Ungradable> {
        match self.prepare_or_halt(solution, jails, host) {
            Ok(prepared) => Ok(Ok(prepared)),
            Err(Halt::Zero(zero)) => Ok(Err(zero)),
            Err(Halt::Ungradable(fault)) => Err(fault),
        }
    }

    fn prepare_or_halt(
        &self,
        solution: &Solution,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Prepared, Halt> {
        let (mut own, mut prepared) =
            (self.admit(&solution.files).map_err(invalid)?, Prepared::default());
        if self.needs_program {
            let (language, mut build) =
                self.find_sources(&own, solution, &jails.languages).map_err(invalid)?;
            let language = language.for_job(&self.job)?;
            self.apply_rules(&language, &mut build.sources, host.connection())?;
            let mut secrets = self.overlay.clone();
            secrets.retain(|name, _| self.harness.is_secret(name));
            add_tree(&mut prepared.secrets, &secrets)?;
            let others = build.sources.iter().filter(|file| !self.data.contains_key(&file.name));
            let data = self.data.iter().map(|(name, it)| SourceFile::new(name, it.bytes.clone()));
            prepared.sources = others.cloned().chain(data).collect();
            prepared.program = Some(self.compile(&language, build, host.connection())?);
        }
        if self.needs_files {
            prepared.left_out = self.harness.leave_out(&mut own, &self.job, jails, host)?;
            prepared.deselections = self.harness.deselections(&own);
            let mut files = self.lay_out(&own, jails, host.connection())?;
            if let Some(job) = &self.build {
                files = self.run_build(job, files, host.connection())?;
            }
            prepared.left_out.extend(self.harness.leave_out_after_build(&own, &mut files));
            prepared.visible_files = files.clone();
            let is_secret =
                |name: &str| !own.files.contains_key(name) && self.harness.is_secret(name);
            prepared.visible_files.retain(|spec| !is_secret(&spec.name));
            let mut late = self.overlay.clone();
            late.retain(|name, _| self.harness.comes_after_build(name));
            add_tree(&mut files, &late)
                .map_err(|it| self.blame(it, &self.job, host.connection()))?;
            prepared.files = files;
        }
        Ok(prepared)
    }

    /// The error is for the student.
    fn find_sources(
        &self,
        own: &Submission,
        solution: &Solution,
        languages: &Languages,
    ) -> Result<(Language, Build<'static>), String> {
        let named = solution.language.as_deref().or(self.language.as_deref());
        let find =
            |files: &Submission, entry: Option<&str>| sources(files, named, entry, languages);
        let entry = solution.entry.as_deref().or(self.entry.as_deref());
        let entry = entry.or(Some("__main__.py").filter(|it| own.files.contains_key(*it)));
        let is_compiled = |name: &str| languages.for_file(name).is_ok_and(|it| it.is_compiled());
        let mut all = own.clone();
        all.files.extend(self.overlay.clone());
        all.files.retain(|name, _| {
            own.files.contains_key(name) || !self.harness.is_secret(name) || is_compiled(name)
        });
        let (language, mut build) = find(&all, entry)
            // The overlay's sources must not make the student's only one ambiguous.
            .or_else(|_| find(&all, Some(&find(own, entry)?.1.sources[0].name)))
            .or_else(|why| {
                // With a driver, none of the student's files need be the main one.
                let has_driver = |name: &&str| {
                    languages.for_file(name).is_ok_and(|it| self.includes.driver(&it).is_some())
                };
                let driven =
                    languages.recognized_sources(own.files.keys()).into_iter().find(has_driver);
                sources(&all, None, Some(driven.ok_or(why)?), languages)
            })?;
        let is_it =
            |code: &String| languages.named(code).is_ok_and(|it| it.name() == language.name());
        if let Some(codes) = self.languages.as_ref().filter(|it| !it.iter().any(is_it)) {
            let (used, allowed) = (language.name(), printable(&codes.join(", ")));
            return Err(format!("This problem does not allow {used}: write it in {allowed}."));
        }
        self.includes.add(&language, &mut build.sources)?;
        Ok((language, build))
    }

    /// What a build starts from: the student's files, the helpers, the overlay and the data.
    fn lay_out(
        &self,
        own: &Submission,
        jails: &Jails,
        connection: &mut Connection,
    ) -> Result<Files, Halt> {
        let mut overlay = self.overlay.clone();
        overlay.retain(|name, _| !self.harness.comes_after_build(name));
        // With no entry point to go by, the helpers go at the top.
        let mut sources = vec![SourceFile::new(NO_ENTRY, [])];
        let all = own.files.iter().chain(&overlay);
        sources.extend(all.map(|(name, file)| SourceFile::new(name, file.bytes.clone())));
        let python = jails.languages.named("python")?.for_job(&self.job)?;
        self.apply_rules(&python, &mut sources, connection)?;
        let file = |SourceFile { name, bytes }| {
            let executable = own.files.get(&name).is_some_and(|file| file.executable);
            (name, SubmittedFile { bytes, executable }.as_on_unix())
        };
        let (own, mut files) = (sources.into_iter().skip(1).map(file).collect(), Files::default());
        let mtime = |name: &str, bytes: &[u8]| age::of_students(name, bytes, &jails.languages);
        let added = add_dated(&mut files, &own, mtime)
            .and_then(|()| add_tree(&mut files, &overlay))
            .and_then(|()| add_tree(&mut files, &self.data));
        added.map(|()| files).map_err(|refusal| self.blame(refusal, &self.job, connection))
    }

    /// Adds the helpers, and checks the imports of all but the overlay.
    fn apply_rules(
        &self,
        language: &Language,
        sources: &mut Vec<SourceFile>,
        connection: &mut Connection,
    ) -> Result<(), Halt> {
        self.helpers.place(sources).map_err(invalid)?;
        if self.rules.is_empty() {
            return Ok(());
        }
        let mut checked = sources.clone();
        for file in checked.iter_mut().filter(|file| self.overlay.contains_key(&file.name)) {
            file.bytes = [].into();
        }
        let breach =
            self.rules.check(connection, language, &checked, &Request::new(self.job.clone()));
        let breach = breach.map_err(|refusal| self.blame(refusal, &self.job, connection))?;
        breach.map(invalid).map_or(Ok(()), Err)
    }

    /// Runs `job` with the assignment's files alone, and a command that does nothing.
    pub fn control(&self, job: &Job, connection: &mut Connection) -> Result<(), Refusal> {
        let mut request = Request::new(job.clone());
        (request.job.argv, request.job.collect) = (vec!["true".into()], Vec::new());
        request.files = self.instructors_files()?;
        connection.capture(&request).map(drop)
    }

    /// As a command would find them, had nothing been handed in or built.
    pub(super) fn unbuilt(&self, blank: &Submission) -> Result<Prepared, Refusal> {
        let mut files = Files::default();
        add_tree(&mut files, &blank.files)?;
        files.extend(&self.instructors_files()?)?;
        let mut visible_files = files.clone();
        visible_files.retain(|spec| !self.harness.is_secret(&spec.name));
        Ok(Prepared { files, visible_files, ..Prepared::default() })
    }

    fn instructors_files(&self) -> Result<Files, Refusal> {
        let mut files = Files::default();
        add_tree(&mut files, &self.overlay)?;
        add_tree(&mut files, &self.data).map(|()| files)
    }

    pub(super) fn blame(&self, refusal: Refusal, job: &Job, connection: &mut Connection) -> Halt {
        blame(refusal, || self.control(job, connection)).map_or_else(Halt::from, invalid)
    }
}

pub fn add_tree(files: &mut Files, tree: &Tree) -> Result<(), Refusal> {
    add_dated(files, tree, |_, bytes| age::of_instructors(bytes))
}

fn add_dated(
    files: &mut Files,
    tree: &Tree,
    mtime: impl Fn(&str, &[u8]) -> f64,
) -> Result<(), Refusal> {
    tree.iter().try_for_each(|(name, file)| {
        let mut spec = FileSpec::file(name, 0);
        spec.mtime = Some(mtime(name, &file.bytes));
        spec.executable = file.executable;
        files.add(spec, file.bytes.clone())
    })
}
