//! The tests of a case that names a framework, and how they are built with a submission.

use std::collections::BTreeSet;
use std::sync::Arc;

use jaild_protocol::client::{Files, Host};
use jaild_protocol::text::{decode_file, excerpt};
use jaild_protocol::{LimitSet, Outcome, Refusal};
use jaild_toolchain::source::split_folder;
use jaild_toolchain::{Build, Framework, Runner, SourceFile, Tests};

use super::harness::names::{has_word, stem};
use crate::memo::Memo;
use crate::outcome::{blame, not_cancelled};
use crate::submission::{SubmittedFile, Tree};

/// How many things a student is told that hidden tests miss.
const MAX_MISSING: usize = 10;
const MISMATCH: &str =
    "The tests did not compile with the program. Check its names and types against the task.";

pub struct FrameworkTests {
    pub case: String,
    pub framework: Framework,
    pub files: Tree,
    /// Whether the case, or one of its tests, is hidden.
    pub is_secret: bool,
    /// The same without the files of hidden tests. It runs first, and its output can be shown.
    pub open_part: Option<Box<Self>>,
    pub flags: Vec<String>,
    pub limits: LimitSet,
    /// By framework and host. All cases share them.
    pub runners: Arc<Memo<(String, String), Arc<Runner>>>,
    /// What was compiled of the tests without a submission, by host.
    pub precompiled: Memo<String, Files>,
}

impl std::fmt::Debug for FrameworkTests {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.framework.name())
    }
}

/// A case's tests, and their open part, built with one submission.
#[derive(Clone)]
pub struct Built {
    pub all: Tests,
    pub open_part: Option<Tests>,
}

pub enum NotBuilt {
    /// The compiler's messages. Only `shown` is for a student.
    Errors { message: String, shown: String, all: String },
    /// Why no jail takes the submission's files.
    Invalid(String),
}

impl FrameworkTests {
    /// Fails if the host lacks the framework.
    pub fn runner(&self, host: &mut Host) -> Result<Arc<Runner>, Refusal> {
        let key = (self.framework.name().into(), host.id().into());
        self.runners.get(key, || self.framework.set_up(host.connection()))
    }

    /// Whether this is one of the student's own tests, which no other code uses.
    pub(super) fn is_own_test(&self, name: &str, own: &Tree) -> bool {
        let is_test = |name: &str| self.framework.declares_tests(name, &own[name].bytes);
        let code = || own.iter().filter(|(name, _)| self.framework.is_code(name));
        let ours =
            self.files.iter().filter(|(ours, _)| split_folder(ours).1 != split_folder(name).1);
        let mut users = ours.chain(code().filter(|(other, _)| !is_test(other)));
        is_test(name)
            && code().count() > 1
            && !users.any(|(_, file)| has_word(&String::from_utf8_lossy(&file.bytes), stem(name)))
    }

    /// The student's files and the overlay's, as far as these tests may use them. The files that
    /// the assignment asks for come first.
    fn sources(&self, own: &Tree, overlay: &Tree, expected: &[String]) -> Vec<SourceFile> {
        let framework = &self.framework;
        let is_namesake = |one: &str, other: &str| split_folder(one).1 == split_folder(other).1;
        let is_expected = |name: &str| expected.iter().any(|wanted| is_namesake(wanted, name));
        // A compiler refuses a second copy of a class, in whichever folder.
        let is_copy = |name: &String| {
            let mut ours = self.files.iter().chain(overlay);
            framework.language().is_compiled()
                && framework.is_code(name)
                && ours.any(|(ours, file)| {
                    is_namesake(ours, name) && package(file) == package(&own[name])
                })
        };
        let is_left_out = |name: &String| {
            framework.leaves_out(name) || is_copy(name) || self.is_own_test(name, own)
        };
        let mut kept = Vec::from_iter(
            own.iter().filter(|(name, _)| expected.contains(name) || !is_left_out(name)),
        );
        kept.sort_by_key(|(name, _)| (!expected.contains(name), !is_expected(name)));
        kept.extend(overlay.iter().filter(|(name, file)| {
            !framework.leaves_out(name) && !framework.declares_tests(name, &file.bytes)
        }));
        kept.retain(|(name, _)| !self.files.contains_key(*name));
        kept.into_iter().map(|(name, file)| SourceFile::new(name, file.bytes.clone())).collect()
    }

    /// `open` is the part of `overlay` that is no secret.
    pub(super) fn build(
        &self,
        own: &Tree,
        (overlay, open): (&Tree, &Tree),
        large: &Files,
        expected: &[String],
        host: &mut Host,
    ) -> Result<Result<Tests, NotBuilt>, Refusal> {
        let (runner, id) = (self.runner(host)?, host.id().to_owned());
        let connection = host.connection();
        let tests = self.files.iter().map(|(name, file)| SourceFile::new(name, file.bytes.clone()));
        let (tests, nothing) = (Vec::from_iter(tests), Tree::new());
        let build = |own, overlay| Build {
            files: large.clone(),
            flags: self.flags.clone(),
            limits: self.limits.clone(),
            ..Build::new(self.sources(own, overlay, expected))
        };
        let mut files = self
            .precompiled
            .get(id, || runner.precompile(connection, &tests, build(&nothing, overlay)))?;
        files.extend(large)?;
        let (message, all) =
            match runner.build(connection, &tests, Build { files, ..build(own, overlay) }) {
                Ok(Ok(built)) => return Ok(Ok(built)),
                Ok(Err(failed)) => explained(*failed)?,
                Err(refusal) => {
                    let control =
                        || runner.build(connection, &tests, build(&nothing, overlay)).map(drop);
                    return Ok(Err(NotBuilt::Invalid(blame(refusal, control)?)));
                }
            };
        if !self.is_secret || all.is_empty() {
            return Ok(Err(NotBuilt::Errors { message, shown: all.clone(), all }));
        }
        // A student's macro can make a compiler print any line of the tests. So show the errors
        // of a build without them, or else only fixed phrases and names.
        let alone = build(own, open);
        if alone.sources.iter().any(|file| self.framework.is_code(&file.name)) {
            if let Err(failed) = runner.build(connection, &[], alone)? {
                let (message, shown) = explained(*failed)?;
                // The submission may also just need a file that comes with the tests.
                let first = shown.lines().find_map(|line| line.split_once("error"));
                if first.is_some_and(|(_, cause)| all.contains(cause)) {
                    return Ok(Err(NotBuilt::Errors { message, shown, all }));
                }
            }
        }
        let mut seen = BTreeSet::new();
        let missing = self.framework.missing_in(&all).filter(|it| seen.insert(*it));
        let shown = missing.take(MAX_MISSING).map(|it| excerpt(it, 100) + "\n").collect();
        Ok(Err(NotBuilt::Errors { message: MISMATCH.into(), shown, all }))
    }
}

/// The line that puts a Java source in a package.
fn package(file: &SubmittedFile) -> Option<String> {
    decode_file(&file.bytes)
        .lines()
        .map(str::trim)
        .find(|line| line.starts_with("package "))
        .map(Into::into)
}

/// A failed compile's message, and all that the compiler printed.
fn explained(failed: Outcome) -> Result<(String, String), Refusal> {
    let Outcome { message, compile, .. } = not_cancelled(failed)?;
    let Outcome { stdout, stderr, .. } = *compile.unwrap_or_default();
    Ok((message, [stdout.text, stderr.text].into_iter().flatten().collect()))
}
