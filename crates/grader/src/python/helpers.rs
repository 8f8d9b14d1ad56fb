//! The modules of `tests/` that an assignment lends to the student's jail.

use std::path::Path;

use jaild_protocol::Job;
use jaild_protocol::client::Request;
use jaild_protocol::text::{excerpt, quoted};
use jaild_toolchain::imports::{ImportRules, findings, is_identifier};
use jaild_toolchain::source::{extension, normalise, split_extension, split_folder};
use jaild_toolchain::{Definition, SourceFile};

use super::python_for;
use crate::files::{BoundedReader, join_any_case};
use crate::{Jails, Result, Submission, Ungradable};

const KEYWORDS: &str = "False None True and as assert async await break class continue def del \
    elif else except finally for from global if import in is lambda nonlocal not or pass raise \
    return try while with yield";

#[derive(Debug, Clone, Default)]
pub struct Helpers {
    files: Vec<SourceFile>,
    rules: ImportRules,
}

impl Helpers {
    /// `entry` is the file that the assignment asks students for, if it names one.
    pub fn load(
        tests: &Path,
        names: &[String],
        entry: Option<&str>,
        rules: &ImportRules,
    ) -> Result<Self> {
        let mut helpers = Self { files: Vec::new(), rules: rules.clone() };
        let mut reader = BoundedReader::new("tests/", SourceFile::MAX_TOTAL);
        for name in names {
            let file = format!("{name}.py");
            let invalid =
                |why: &str| Ungradable::Assignment(format!("the helper {} {why}", quoted(name)));
            if !is_identifier(name) || KEYWORDS.split(' ').any(|keyword| keyword == name) {
                return Err(invalid(
                    "is not a plain module name: write shapes for tests/shapes.py",
                ));
            } else if rules.forbids(name).is_some() {
                return Err(invalid("is forbidden by forbid_imports: rename it, or allow it"));
            } else if name.to_lowercase().starts_with("test_") || name == "conftest" {
                return Err(invalid("is a file of tests, which students must not see: rename it"));
            } else if entry.is_some_and(|entry| split_folder(entry).1 == file) {
                return Err(invalid("has the name of the student's own file: rename it"));
            } else if helpers.names().all(|known| known != name) {
                let read = reader.read(&join_any_case(tests, &file));
                let read =
                    read.map_err(|why| invalid(&format!("is missing or unreadable: {why}")))?;
                helpers.files.push(SourceFile::new(file, read.bytes));
            }
        }
        Ok(helpers)
    }

    /// Parses the helpers with the Python of `job`, and checks their imports against the students'
    /// rules.
    pub fn verify(&self, jails: &Jails, job: &Job) -> Result<()> {
        if self.files.is_empty() {
            return Ok(());
        }
        let (python, run) = (python_for(jails, job)?, Request::new(job.clone()));
        let found = jails.with(|it| findings(it, &python, &self.files, &run, true))?;
        let found = found.map_err(|why| {
            Ungradable::Assignment(format!("Python can't parse the helpers. {why}"))
        })?;
        if let Some(fault) = found.iter().find(|it| it.kind != "import") {
            let (name, cause) = (quoted(split_extension(&fault.file).0), excerpt(&fault.text, 200));
            return Err(Ungradable::Assignment(match fault.kind.as_str() {
                "syntax" => {
                    format!("the helper {name} has a syntax error at line {}: {cause}", fault.line)
                }
                _ => format!("the helper {name} has the name of a part of Python: rename it"),
            }));
        }
        let cause = |complaint| format!("a helper breaks the rules for students. {complaint}");
        self.rules.complaint(&found).map_or(Ok(()), |it| Err(Ungradable::Assignment(cause(it))))
    }

    /// Drops the student's identical copies, so that none is taken for the entry point.
    pub fn drop_copies(&self, submission: &mut Submission) {
        for helper in &self.files {
            if submission.files.get(&helper.name).is_some_and(|it| is_copy(&it.bytes, helper)) {
                submission.files.remove(&helper.name);
            }
        }
    }

    /// Adds the helpers beside the entry point, which is the first source. An error is for the
    /// student.
    pub fn place(&self, sources: &mut Vec<SourceFile>) -> Result<(), String> {
        let folder = sources.first().map_or("", |entry| split_folder(&entry.name).0).to_owned();
        for (helper, module) in self.files.iter().zip(self.names()) {
            for (at, file) in sources.iter().enumerate() {
                let Some(name) = file.name.strip_prefix(&folder) else { continue };
                let (name, clashes) = match name.split_once('/') {
                    Some((inner, _)) => (inner, inner == module || inner == helper.name),
                    None if name.split('.').next() != Some(module) => continue,
                    None if extension(name) == "py" && split_extension(name).0 == module => {
                        (name, at == 0 || !is_copy(&file.bytes, helper))
                    }
                    None => (name, name == module || extension(name) == "so"),
                };
                if clashes {
                    return Err(format!(
                        "{} has the name of the assignment's own module {module}. Please rename \
                         it, and submit again.",
                        quoted(&format!("{folder}{name}"))
                    ));
                }
            }
            let name = format!("{folder}{}", helper.name);
            sources.retain(|file| file.name != name);
            sources.push(SourceFile::new(name, helper.bytes.clone()));
        }
        Ok(())
    }

    /// A sentence that names the helper, where a traceback shows that one failed while loading.
    pub fn blame(&self, traceback: &str) -> Option<String> {
        let module = traceback.lines().rev().find_map(|line| {
            let frame = line.strip_prefix("  File \"/work/")?.strip_suffix(", in <module>")?;
            let file = split_folder(frame.rsplit_once("\", line ")?.0).1;
            self.names().find(|name| file.strip_suffix(".py") == Some(name))
        })?;
        Some(format!("The error was raised while the helper module {module} was loading."))
    }

    pub fn files(&self) -> &[SourceFile] {
        &self.files
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| split_extension(&file.name).0)
    }
}

/// Compares the texts, ignoring encoding and line ends.
fn is_copy(bytes: &[u8], helper: &SourceFile) -> bool {
    let text = |bytes| normalise(bytes, &Definition { needs_utf8: true, ..Definition::default() });
    text(bytes).trim_ascii_end() == text(&helper.bytes).trim_ascii_end()
}
