//! The programs that are run, whichever sandbox runs them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::error::Result;
use crate::process::built;

/// Where a sandbox shows the workload's file.
pub const INSIDE: &str = "/program";

pub struct Workload {
    /// The plain command. With no sandbox, `folder` takes the place of [`INSIDE`].
    pub argv: Vec<String>,
    pub file: Option<File>,
}

pub struct File {
    pub name: &'static str,
    pub folder: TempDir,
    /// jaild gets only this file, and its language says how to run it.
    pub is_source: bool,
}

impl Workload {
    pub fn nothing() -> Self {
        Self { argv: vec!["/usr/bin/true".into()], file: None }
    }

    /// One of the programs that scripts/bench compiles.
    pub fn program(name: &'static str, argument: &str) -> Result<Self> {
        let file = File::new(name, &fs::read(built(name)?)?, false)?;
        Ok(Self { argv: vec![format!("{INSIDE}/{name}"), argument.into()], file: Some(file) })
    }

    /// A program that prints `hello`, and the command that runs it without jaild.
    pub fn source(name: &'static str, text: &str, argv: &[&str]) -> Result<Self> {
        let argv = argv.iter().map(|word| word.to_string()).collect();
        Ok(Self { argv, file: Some(File::new(name, text.as_bytes(), true)?) })
    }
}

impl File {
    fn new(name: &'static str, bytes: &[u8], is_source: bool) -> Result<Self> {
        let file = Self { name, folder: tempfile::tempdir()?, is_source };
        fs::write(file.path(), bytes)?;
        // Other sandboxes read it under users of their own.
        for path in [file.folder.path(), &file.path()] {
            fs::set_permissions(path, Permissions::from_mode(0o755))?;
        }
        Ok(file)
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(self.name)
    }
}
