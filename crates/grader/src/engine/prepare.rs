//! What is done once for a submission, before its cases: selecting its files, and building them.

use jaild_protocol::client::{Connection, Files, Host, Request};
use jaild_protocol::text::printable;
use jaild_toolchain::{Build, Language, Languages, SourceFile};

use super::mtime::add_dated;
use super::prepared::{PrepareError, Prepared, invalid};
use super::{Recipe, Rejection, add_tree, mtime};
use crate::sources::{drop_own_tests, layout};
use crate::submission::Solution;
use crate::{Jails, Result, Submission, SubmittedFile, sources};

const NO_ENTRY: &str = "jaild_no_entry.py";

impl Recipe {
    pub(super) fn prepare(
        &self,
        solution: &Solution,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Result<Prepared, Rejection>> {
        match self.try_prepare(solution, jails, host) {
            Ok(prepared) => Ok(Ok(prepared)),
            Err(PrepareError::Rejection(zero)) => Ok(Err(zero)),
            Err(PrepareError::Ungradable(fault)) => Err(fault),
        }
    }

    fn try_prepare(
        &self,
        solution: &Solution,
        jails: &Jails,
        host: &mut Host,
    ) -> Result<Prepared, PrepareError> {
        let (mut own, mut prepared) =
            (self.select_files(&solution.files).map_err(invalid)?, Prepared::default());
        if self.needs_program {
            // The program's compiler would not find the framework.
            let mut program = own.clone();
            program.files.retain(|name, _| {
                !self.frameworks.iter().any(|it| it.is_own_test(name, &own.files))
            });
            drop_own_tests(&mut program, &self.expected(), &jails.languages);
            layout::forward_headers(&mut program, &self.overlay);
            let is_free =
                solution.entry.is_none() && self.overlay.keys().all(|it| !it.ends_with(".rs"));
            let root = is_free.then(|| layout::join_cargo_crates(&mut program)).flatten();
            let joined = root.map(|root| Solution { entry: Some(root), ..solution.clone() });
            let solution = joined.as_ref().unwrap_or(solution);
            let (language, mut build) = self
                .find_sources(&program, self.needs_entry, solution, &jails.languages)
                .map_err(invalid)?;
            let language = language.for_job(&self.job)?;
            self.apply_rules(&language, &mut build.sources, host.connection())?;
            let mut secrets = self.overlay.clone();
            secrets.retain(|name, _| self.secrets.contains(name));
            add_tree(&mut prepared.secrets, &secrets)?;
            prepared.sources = self.with_data(&build.sources);
            prepared.program = Some(self.compile(&language, build, host)?);
        }
        if self.needs_files || !self.frameworks.is_empty() {
            prepared.excluded = self.harness.exclude(&mut own, &self.job, jails, host)?;
        }
        // Only the instructor's own solutions have names.
        prepared.tests = self.build_tests(&own, !solution.name.is_empty(), host)?;
        if self.needs_files {
            prepared.deselections = self.harness.deselections(&own);
            let mut files = self.lay_out(&own, jails, host.connection())?;
            if let Some(job) = &self.build {
                files = self.run_build(job, files, host.connection())?;
            }
            prepared.excluded.extend(self.harness.exclude_after_build(&own, &mut files));
            if let Some(folder) = self.copy_folder {
                let copy = own
                    .files
                    .iter()
                    .map(|(name, file)| (format!("{folder}/{name}"), file.to_unix_text()));
                add_tree(&mut files, &copy.collect())
                    .map_err(|it| self.blame(it, &self.job, host.connection()))?;
            }
            prepared.visible_files = files.clone();
            let is_secret =
                |name: &str| !own.files.contains_key(name) && self.secrets.contains(name);
            prepared.visible_files.retain(|spec| !is_secret(&spec.name));
            let mut late = self.overlay.clone();
            late.retain(|name, _| self.secrets.comes_after_build(name));
            add_tree(&mut files, &late)
                .map_err(|it| self.blame(it, &self.job, host.connection()))?;
            prepared.files = files;
        }
        Ok(prepared)
    }

    /// A solution's files as function tests get them. None if it is no Python program.
    pub fn python_sources(&self, solution: &Solution, jails: &Jails) -> Option<Vec<SourceFile>> {
        let own = self.select_files(&solution.files).ok()?;
        let solution = Solution { language: Some("python".into()), ..Solution::default() };
        let mut sources =
            self.find_sources(&own, false, &solution, &jails.languages).ok()?.1.sources;
        self.helpers.place(&mut sources).ok().map(|()| self.with_data(&sources))
    }

    fn with_data(&self, sources: &[SourceFile]) -> Vec<SourceFile> {
        let others = sources.iter().filter(|file| !self.data.contains_key(&file.name));
        let data = self.data.iter().map(|(name, it)| SourceFile::new(name, it.bytes.clone()));
        others.cloned().chain(data).collect()
    }

    /// The error is for the student.
    fn find_sources(
        &self,
        own: &Submission,
        needs_entry: bool,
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
            own.files.contains_key(name) || !self.secrets.contains(name) || is_compiled(name)
        });
        let (language, mut build) = find(&all, entry)
            // The overlay's sources must not make the student's only one ambiguous.
            .or_else(|_| find(&all, Some(&find(own, entry)?.1.sources[0].name)))
            .or_else(|why| {
                // With a driver or imports by name, none of the student's files need be the main one.
                let has_driver = |name: &&str| {
                    languages.for_file(name).is_ok_and(|it| {
                        self.includes.driver(&it).is_some() || !needs_entry && it.name() == "python"
                    })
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
    ) -> Result<Files, PrepareError> {
        let mut overlay = self.overlay.clone();
        overlay.retain(|name, _| !self.secrets.comes_after_build(name));
        // A placeholder entry point puts the helpers at the top level.
        let mut sources = vec![SourceFile::new(NO_ENTRY, [])];
        let all = own.files.iter().chain(&overlay);
        sources.extend(all.map(|(name, file)| SourceFile::new(name, file.bytes.clone())));
        let python = jails.languages.named("python")?.for_job(&self.job)?;
        self.apply_rules(&python, &mut sources, connection)?;
        let file = |SourceFile { name, bytes }| {
            let executable = own.files.get(&name).is_some_and(|file| file.executable);
            (name, SubmittedFile { bytes, executable }.to_unix_text())
        };
        let (own, mut files) = (sources.into_iter().skip(1).map(file).collect(), Files::default());
        let mtime = |name: &str, bytes: &[u8]| mtime::of_students(name, bytes, &jails.languages);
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
    ) -> Result<(), PrepareError> {
        self.helpers.place(sources).map_err(invalid)?;
        let mut checked = sources.clone();
        for file in checked.iter_mut().filter(|file| self.overlay.contains_key(&file.name)) {
            file.bytes = [].into();
        }
        let breach =
            self.rules.check(connection, language, &checked, &Request::new(self.job.clone()));
        let breach = breach.map_err(|refusal| self.blame(refusal, &self.job, connection))?;
        breach.map(invalid).map_or(Ok(()), Err)
    }
}
