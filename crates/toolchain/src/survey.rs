//! What a host has of one language, as a jail sees it.

use jaild_protocol::client::{Connection, Request};
use jaild_protocol::text::quoted;
use jaild_protocol::{Job, Refusal, RefusalCode, RefusalKind, Verdict};
use serde::Serialize;

use crate::{Build, Framework, Language, Languages};

#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Survey {
    pub name: String,
    pub about: String,
    pub extensions: Vec<String>,
    pub compiled: bool,
    pub installed: bool,
    pub version: Option<String>,
    pub package: Option<String>,
    pub profile: Option<String>,
    pub file: Option<String>,
    /// Whether the language's hello ran. None where it was not tried.
    pub passed: Option<bool>,
    /// What is wrong with the language's file or toolchain.
    pub error: Option<String>,
}

impl Languages {
    /// With `check`, the hello runs too. A broken language is no refusal, but the survey's `error`.
    pub fn survey(
        &self,
        name: &str,
        check: bool,
        connection: &mut Connection,
    ) -> Result<Survey, Refusal> {
        let mut survey = Survey { name: name.into(), ..Survey::default() };
        let examined = match self.named(name) {
            Err(unknown) if unknown.kind == RefusalKind::Request => match self.framework(name) {
                Err(other) if other.kind == RefusalKind::Request => return Err(unknown),
                found => found.and_then(|it| survey.examine_framework(&it, check, connection)),
            },
            found => found.and_then(|language| survey.examine(&language, check, connection)),
        };
        if let Err(refusal) = examined {
            // A busy or lost daemon says nothing about the language.
            let is_lost =
                matches!(refusal.code, RefusalCode::Unreachable | RefusalCode::ConnectionLost);
            if is_lost || refusal.kind == RefusalKind::Busy {
                return Err(refusal);
            }
            survey.error = Some(refusal.message);
        }
        survey.extensions = self.extensions_of(&survey.name);
        Ok(survey)
    }
}

impl Survey {
    fn describe(&mut self, language: &Language) {
        (self.name, self.about) = (language.name().into(), language.about().into());
        self.compiled = language.is_compiled();
        self.package.clone_from(&language.definition().package);
        self.profile = Some(language.profile().into());
        self.file = language.file().map(Into::into);
    }

    fn examine_framework(
        &mut self,
        framework: &Framework,
        check: bool,
        connection: &mut Connection,
    ) -> Result<(), Refusal> {
        self.describe(framework.language());
        let runner = match framework.set_up(connection) {
            Err(refusal) if refusal.code == RefusalCode::ToolchainMissing => return Ok(()),
            runner => runner?,
        };
        self.installed = true;
        if check {
            let checked = runner.verify(connection, &Request::new(Job::new([""; 0])));
            self.passed = Some(checked.is_ok());
            checked?;
        }
        Ok(())
    }

    fn examine(
        &mut self,
        language: &Language,
        check: bool,
        connection: &mut Connection,
    ) -> Result<(), Refusal> {
        self.describe(language);
        self.version = language.version(connection)?;
        self.installed = self.version.is_some();
        if check && self.installed {
            let checked = run_hello(language, connection);
            self.passed = Some(checked.is_ok());
            checked?;
        }
        Ok(())
    }
}

fn run_hello(language: &Language, connection: &mut Connection) -> Result<(), Refusal> {
    let Some(program) = language.compile_hello(connection, &Build::default())? else {
        let file = quoted(language.file().unwrap_or(language.name()));
        return Err(Refusal::new(
            RefusalCode::ToolchainBroken,
            format!(
                "there is nothing to check: give {file} a `hello`, a program that prints hello"
            ),
        ));
    };
    let run = program.capture(connection, &Request::new(Job::new([""; 0])))?;
    let greets = String::from_utf8_lossy(&run.stdout).to_lowercase().contains("hello");
    if run.outcome.verdict == Verdict::Ok && greets {
        return Ok(());
    }
    Err(language.broken("run a program that prints hello", &run.outcome))
}
