//! A gateway's file of keys, written by `jailctl key`.

use std::process::Command;

use crate::{Folder, Run, binary, execute};

#[derive(Default)]
pub struct Keys(Folder);

impl Keys {
    pub fn path(&self) -> String {
        self.0.path("keys.toml")
    }

    /// Adds a key, and gives it.
    #[track_caller]
    pub fn add(&self, name: &str, options: &str) -> String {
        self.run(&format!("add {name} {options}")).exits(0).out().trim().into()
    }

    /// `jailctl key` with these words, split at spaces.
    pub fn run(&self, words: &str) -> Run {
        execute(&mut self.command(words))
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(binary("jailctl"));
        command.arg("key").args(words.split_whitespace()).args(["--keys", &self.path()]);
        command
    }
}
