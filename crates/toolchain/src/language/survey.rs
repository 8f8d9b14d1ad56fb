//! What a host has of one language, as a jail sees it.

use jaild_protocol::client::Connection;
use jaild_protocol::{Refusal, RefusalCode, RefusalKind};
use serde::Serialize;

use super::{Language, Languages};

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
    /// Whether its hello ran. None where it was not tried.
    pub passed: Option<bool>,
    /// What is wrong with its file or its toolchain.
    pub error: Option<String>,
}

impl Languages {
    /// With `check`, its hello runs too. Only an unknown name and a busy host are refusals.
    pub fn survey(
        &self,
        name: &str,
        check: bool,
        connection: &mut Connection,
    ) -> Result<Survey, Refusal> {
        let mut survey = Survey { name: name.into(), ..Survey::default() };
        let examined = match self.named(name) {
            Err(unknown) if unknown.kind == RefusalKind::Request => return Err(unknown),
            Err(broken) => Err(broken),
            Ok(language) => survey.examine(&language, check, connection),
        };
        match examined {
            // A busy or lost daemon says nothing about the language.
            Err(
                refusal @ (Refusal { kind: RefusalKind::Busy, .. }
                | Refusal {
                    code: RefusalCode::Unreachable | RefusalCode::ConnectionLost,
                    ..
                }),
            ) => return Err(refusal),
            other => survey.error = other.err().map(|refusal| refusal.message),
        }
        survey.extensions = self.extensions_of(&survey.name);
        Ok(survey)
    }
}

impl Survey {
    fn examine(
        &mut self,
        language: &Language,
        check: bool,
        connection: &mut Connection,
    ) -> Result<(), Refusal> {
        (self.name, self.about) = (language.name().into(), language.about().into());
        self.compiled = language.is_compiled();
        self.package = language.package().map(Into::into);
        self.profile = Some(language.profile().into());
        self.file = language.file().map(Into::into);
        self.version = language.version(connection)?;
        self.installed = self.version.is_some();
        if check && self.installed {
            let checked = language.check(connection);
            self.passed = Some(checked.is_ok());
            checked?;
        }
        Ok(())
    }
}
