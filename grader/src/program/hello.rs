//! A language's own hello, which tells a broken toolchain from a broken submission.

use jaild_protocol::client::{Connection, Request};
use jaild_protocol::text::quoted;
use jaild_protocol::{Job, Refusal, Verdict};

use super::{Build, Compiled, Program};
use crate::{Language, SourceFile};

const GREETING: &str = "hello";

impl Language {
    /// Compiles and runs its hello.
    pub fn check(&self, connection: &mut Connection) -> Result<(), Refusal> {
        let Some(program) = self.compile_hello(connection, &Build::default())? else {
            return Err(Refusal::host(format!(
                "there is nothing to check: give {} a `hello`, a program that prints {GREETING}",
                quoted(self.file().unwrap_or(self.name()))
            )));
        };
        let run = program.capture(connection, &Request::new(Job::new([""; 0])))?;
        let greets = String::from_utf8_lossy(&run.stdout).to_lowercase().contains(GREETING);
        if run.outcome.verdict == Verdict::Ok && greets {
            return Ok(());
        }
        Err(self.broken(&format!("run a program that prints {GREETING}"), &run.outcome))
    }

    /// A missing linker or header looks just like a student's mistake, until the hello fails too.
    pub(super) fn prove_compiler(
        &self,
        connection: &mut Connection,
        failed: &Build,
    ) -> Result<(), Refusal> {
        if self.is_proven().get().is_none() && self.compile_hello(connection, failed)?.is_some() {
            self.is_proven().get_or_init(|| ());
        }
        Ok(())
    }

    /// It waits its turn as `like` does. None if there is no hello, or it was cancelled.
    fn compile_hello(
        &self,
        connection: &mut Connection,
        like: &Build,
    ) -> Result<Option<Box<Program>>, Refusal> {
        let definition = self.definition();
        if definition.hello.is_empty() {
            return Ok(None);
        }
        let name = format!("{GREETING}.{}", definition.extensions[0].0);
        let build = Build {
            queue_key: like.queue_key.clone(),
            priority: like.priority,
            cancel: like.cancel,
            ..Build::new(vec![SourceFile::new(name, definition.hello.as_bytes())])
        };
        match self.compile_trustingly(connection, &build)? {
            Compiled::Program(program) => Ok(Some(program)),
            Compiled::Failed(failed) if failed.verdict == Verdict::Cancelled => Ok(None),
            Compiled::Failed(failed) => {
                let compiler = failed.compile.as_deref().unwrap_or(&failed);
                Err(self.broken("compile even a correct program", compiler))
            }
        }
    }
}
