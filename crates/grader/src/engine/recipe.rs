//! How an assignment turns a submission into something to run.

use std::sync::Arc;

use jaild_protocol::client::{Connection, Files, Request};
use jaild_protocol::{Job, LimitSet, Refusal};
use jaild_toolchain::ImportRules;

use super::compiles::Compiles;
use super::harness::{Harness, Secrets};
use super::prepared::{PrepareError, Prepared, invalid};
use super::{Case, FrameworkTests, Includes, LargeFiles, Report, add_tree};
use crate::Submission;
use crate::outcome::blame;
use crate::python::Helpers;
use crate::submission::Tree;

pub struct Recipe {
    pub language: Option<String>,
    /// The languages that a submission may be in. None for any.
    pub languages: Option<Vec<String>>,
    pub entry: Option<String>,
    pub required: Vec<String>,
    /// The limit on a submission's size, in bytes.
    pub max_size: Option<u64>,
    pub flags: Vec<String>,
    pub helpers: Helpers,
    pub rules: ImportRules,
    pub includes: Includes,
    pub overlay: Tree,
    /// The files that every case gets.
    pub data: Tree,
    pub large: LargeFiles,
    /// The names of files that cases supply or collect. A student's file can't have one.
    pub reserved: Vec<String>,
    /// The patterns for JUnit reports. A student's report can't match one.
    pub reports: Vec<String>,
    pub frameworks: Vec<Arc<FrameworkTests>>,
    /// A folder that gets a second copy of the student's files.
    pub copy_folder: Option<&'static str>,
    pub harness: Harness,
    pub secrets: Secrets,
    pub build: Option<Job>,
    pub compile_limits: LimitSet,
    pub compiles: Compiles,
    /// A run's profile and image, with no command.
    pub job: Job,
    /// Whether any case runs the language's default command, and whether any has its own.
    pub needs_program: bool,
    pub needs_files: bool,
    /// False if tests only import modules by name, so that any Python file can come first.
    pub needs_entry: bool,
}

impl Default for Recipe {
    fn default() -> Self {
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
            large: LargeFiles::default(),
            reserved: Vec::new(),
            reports: Vec::new(),
            frameworks: Vec::new(),
            copy_folder: None,
            harness: Harness::default(),
            secrets: Secrets::default(),
            build: None,
            compile_limits: LimitSet::default(),
            compiles: Compiles::default(),
            job: Job::new([""; 0]),
            needs_program: true,
            needs_files: false,
            needs_entry: true,
        }
    }
}

impl Recipe {
    /// Reserves the names of the files that cases supply or collect.
    pub fn reserve(&mut self, cases: &[Case]) {
        for case in cases {
            let files = case.files.specs().filter(|spec| !spec.folder).map(|spec| &spec.name);
            self.reserved.extend(files.cloned());
            match &case.report {
                Some(Report::JUnit(name)) if name.contains('*') => self.reports.push(name.clone()),
                Some(Report::Framework(tests)) => self.reserved.extend(tests.files.keys().cloned()),
                _ => self.reserved.extend(case.job.collect.iter().cloned()),
            }
        }
        self.reserved.extend(self.data.keys().chain(self.large.names()).cloned());
        self.reserved.sort();
        self.reserved.dedup();
    }

    /// Whether anything of the instructor's is built or run with the submission.
    pub fn has_instructors_code(&self) -> bool {
        self.needs_files
            || !self.frameworks.is_empty()
            || !self.flags.is_empty()
            || !self.overlay.is_empty()
            || !self.includes.is_empty()
    }

    /// Runs `job` with the assignment's files alone, and a command that does nothing.
    pub fn control(
        &self,
        job: &Job,
        large: &Files,
        connection: &mut Connection,
    ) -> Result<(), Refusal> {
        let mut request = Request::new(job.clone());
        (request.job.argv, request.job.collect) = (vec!["true".into()], Vec::new());
        request.files = self.instructors_files()?;
        request.files.extend(large)?;
        connection.capture(&request).map(drop)
    }

    /// The instructor's files and `empty`, without a build.
    pub(super) fn unbuilt(&self, empty: &Submission) -> Result<Prepared, Refusal> {
        let mut files = Files::default();
        add_tree(&mut files, &empty.files)?;
        files.extend(&self.instructors_files()?)?;
        let mut visible_files = files.clone();
        visible_files.retain(|spec| !self.secrets.contains(&spec.name));
        Ok(Prepared { files, visible_files, ..Prepared::default() })
    }

    fn instructors_files(&self) -> Result<Files, Refusal> {
        let mut files = Files::default();
        add_tree(&mut files, &self.overlay)?;
        add_tree(&mut files, &self.data).map(|()| files)
    }

    pub(super) fn blame(
        &self,
        refusal: Refusal,
        job: &Job,
        connection: &mut Connection,
    ) -> PrepareError {
        blame(refusal, || self.control(job, &self.large.copies, connection))
            .map_or_else(PrepareError::from, invalid)
    }
}
