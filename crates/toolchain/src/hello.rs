//! Runs a language's hello, to tell a broken toolchain from a broken submission.
//!
//! No result is cached, since an upgrade can break a toolchain at any time.

use jaild_protocol::client::{Connection, Files, Request};
use jaild_protocol::text::quoted;
use jaild_protocol::{Refusal, Verdict, explain};

use crate::{Build, Compiled, Language, Program, SourceFile, sibling_job};

impl Language {
    /// None if the definition has no hello.
    pub(crate) fn hello(&self) -> Option<SourceFile> {
        let definition = self.definition();
        let name = format!("hello.{}", definition.extensions[0].0);
        (!definition.hello.is_empty()).then(|| SourceFile::new(name, definition.hello.as_bytes()))
    }

    /// Compiles the hello in the queue of `like`, with those of its flags that no source can make
    /// fail, such as a library's name. None if there is no hello, or the job was cancelled.
    pub(crate) fn compile_hello(
        &self,
        connection: &mut Connection,
        like: &Build,
    ) -> Result<Option<Box<Program>>, Refusal> {
        let Some(hello) = self.hello() else { return Ok(None) };
        let pattern = self.definition().host_flags.as_ref();
        let mut flags = like.flags.clone();
        flags.retain(|flag| pattern.is_some_and(|pattern| pattern.0.is_match(flag)));
        let build = Build {
            // The files may be the student's, so they come along only if a flag may name one.
            files: if flags.is_empty() { Files::default() } else { like.files.clone() },
            flags,
            queue_key: like.queue_key.clone(),
            priority: like.priority,
            cancel: like.cancel,
            ..Build::new(vec![hello])
        };
        // A remote host that lacks the cache refuses the job, and a retry might reach another host.
        let compiled = match connection.is_remote() {
            true => self.compile_once(connection, &build, None)?,
            false => self.compile_cached(connection, &build)?,
        };
        match compiled {
            Compiled::Program(program) => Ok(Some(program)),
            Compiled::Failed(failed) if failed.verdict == Verdict::Cancelled => Ok(None),
            Compiled::Failed(failed) => {
                let with = build.flags.iter().map(|flag| format!(", with {}", quoted(flag)));
                let task = format!("compile even a correct program{}", with.collect::<String>());
                Err(self.broken(&task, failed.compile.as_deref().unwrap_or(&failed)))
            }
        }
    }

    /// Runs the hello under the profile, and in the queue, of the run that `failed`.
    pub(crate) fn verify_interpreter(
        &self,
        connection: &mut Connection,
        failed: &Request,
    ) -> Result<(), Refusal> {
        let Some(program) = self.compile_hello(connection, &Build::default())? else {
            return Ok(());
        };
        let mut job = sibling_job(&failed.job);
        job.allow.clone_from(&failed.job.allow);
        let mut request =
            program.request(&Request { cancel: failed.cancel, ..Request::new(job) })?;
        let mut outcome = connection.capture(&request)?.outcome;
        match outcome.verdict {
            Verdict::Ok | Verdict::Cancelled => Ok(()),
            // A language's own start script did not find the tool.
            Verdict::Exit if outcome.exit_code == Some(127) && request.job.argv[0] == "sh" => {
                let tool = &self.definition().tool;
                outcome.message = explain::not_found(tool);
                request.job.argv[0].clone_from(tool);
                Err(self.missing(&request.job, &outcome))
            }
            _ => Err(self.broken("run even a correct program", &outcome)),
        }
    }
}
