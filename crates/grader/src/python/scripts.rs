//! The Python programs of a pair's two jails, compiled once so that no start has to do it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jaild_protocol::client::{Connection, Files, Request};
use jaild_protocol::{Job, Limit, Refusal};
use jaild_toolchain::{Language, SourceFile, sibling_job};

use crate::Jails;

macro_rules! jailed {
    ($($name:literal),*) => { [$((concat!("jaild_", $name, ".py"), include_str!(concat!("jailed/jaild_", $name, ".py")))),*] };
}

type Script = (&'static str, &'static str);

const SHARED: &[Script] = &jailed![
    "arrays", "channel", "copies", "errors", "files", "heap", "link", "shapes", "standins",
    "values"
];
const STUDENT_SCRIPTS: &[Script] = &jailed!["driver", "calls", "server", "streams", "submission"];
const TESTER_SCRIPTS: &[Script] = &jailed![
    "tester",
    "client",
    "collection",
    "equality",
    "explain",
    "failure",
    "forwarding",
    "gradescope",
    "importer",
    "lender",
    "lending",
    "mistakes",
    "names",
    "plugin",
    "session",
    "signatures",
    "sources",
    "student",
    "surroundings",
    "survey",
    "trial"
];

const COMPILER: Script = jailed!["bytecode"][0];
const CACHE: &str = "__pycache__";

pub struct Side {
    /// The entry point first.
    scripts: &'static [Script],
    /// What the scripts import as they start, so that a fork may have that done.
    imports: &'static [&'static str],
}

pub const STUDENT: Side = Side {
    scripts: STUDENT_SCRIPTS,
    imports: &[
        "typing",
        "shutil",
        "json",
        "traceback",
        "signal",
        "struct",
        "array",
        "math",
        "__future__",
    ],
};
pub const TESTER: Side =
    Side { scripts: TESTER_SCRIPTS, imports: &["pytest", "json", "pdb", "pickle", "random"] };

impl Side {
    pub fn entry(&self) -> String {
        format!("/program/{}", self.scripts[0].0)
    }

    pub fn imports(&self) -> impl Iterator<Item = String> {
        self.imports.iter().copied().map(String::from)
    }
}

/// By the files' names. Another version of Python ignores these, and reads the scripts.
#[derive(Debug)]
pub struct Bytecode(BTreeMap<String, Arc<[u8]>>);

impl Bytecode {
    pub fn compile(
        python: &Language,
        like: &Job,
        jails: &Jails,
        connection: &mut Connection,
    ) -> Result<Self, Refusal> {
        let mut request = Request::new(sibling_job(like));
        request.job.collect.push(CACHE.into());
        request.job.limits.set(Limit::Wall, jails.status.lowered(Limit::Wall, 60_000));
        for (name, text) in [SHARED, STUDENT_SCRIPTS, TESTER_SCRIPTS].concat() {
            request.files.add_program(name, text.as_bytes())?;
        }
        let compiler = vec![SourceFile::new(COMPILER.0, COMPILER.1.as_bytes())];
        let made = python.program(connection, compiler)?.capture(connection, &request)?.files;
        Ok(Self(made.into_iter().map(|(name, file)| (name, file.bytes.into())).collect()))
    }

    /// Adds one side's scripts and their bytecode to `/program`.
    pub fn add(&self, side: &Side, files: &mut Files) -> Result<(), Refusal> {
        for (name, text) in side.scripts.iter().chain(SHARED) {
            files.add_program(name, text.as_bytes())?;
            let prefix = format!("{CACHE}/{}", name.trim_end_matches("py"));
            for (name, bytes) in self.0.iter().filter(|(name, _)| name.starts_with(&prefix)) {
                files.add_program(name, bytes.clone())?;
            }
        }
        Ok(())
    }
}
