//! A language's own hello, which tells a broken toolchain from a broken submission.

use jaild_protocol::client::{Connection, Files, Request};
use jaild_protocol::text::quoted;
use jaild_protocol::{Job, Refusal, RefusalCode, Verdict};

use super::{Build, Compiled, Program};
use crate::{Language, SourceFile};

const GREETING: &str = "hello";

impl Language {
    /// Compiles and runs its hello.
    pub fn check(&self, connection: &mut Connection) -> Result<(), Refusal> {
        let Some(program) = self.compile_hello(connection, &Build::default())? else {
            return Err(Refusal::new(
                RefusalCode::ToolchainBroken,
                format!(
                    "there is nothing to check: give {} a `hello`, a program that prints {GREETING}",
                    quoted(self.file().unwrap_or(self.name()))
                ),
            ));
        };
        let run = program.capture(connection, &Request::new(Job::new([""; 0])))?;
        let greets = String::from_utf8_lossy(&run.stdout).to_lowercase().contains(GREETING);
        if run.outcome.verdict == Verdict::Ok && greets {
            return Ok(());
        }
        Err(self.broken(&format!("run a program that prints {GREETING}"), &run.outcome))
    }

    /// A missing linker or header looks just like a student's mistake, until the hello fails too.
    /// The answer is never kept: an upgrade can break a toolchain at any time.
    pub(super) fn prove_compiler(
        &self,
        connection: &mut Connection,
        failed: &Build,
    ) -> Result<(), Refusal> {
        self.compile_hello(connection, failed).map(drop)
    }

    /// The same for an interpreter, under the profile and in the queue of the run that `failed`.
    pub(super) fn prove_interpreter(
        &self,
        connection: &mut Connection,
        failed: &Request,
    ) -> Result<(), Refusal> {
        let Some(program) = self.compile_hello(connection, &Build::default())? else {
            return Ok(());
        };
        let (mut job, like) = (Job::new([""; 0]), &failed.job);
        (job.profile, job.image) = (like.profile.clone(), like.image.clone());
        (job.queue_key, job.priority) = (like.queue_key.clone(), like.priority);
        job.allow.clone_from(&like.allow);
        let request = program.request(&Request { cancel: failed.cancel, ..Request::new(job) })?;
        let outcome = connection.capture(&request)?.outcome;
        match outcome.verdict {
            Verdict::Ok | Verdict::Cancelled => Ok(()),
            _ => Err(self.broken("run even a correct program", &outcome)),
        }
    }

    /// A cache with which the hello does not compile would make every compile take two.
    pub(crate) fn prove_cache(
        &self,
        connection: &mut Connection,
        cache: &str,
    ) -> Result<(), Refusal> {
        let Some(hello) = self.hello() else { return Ok(()) };
        match self.compile_with(connection, &hello, Some(cache))? {
            Compiled::Program(_) => Ok(()),
            Compiled::Failed(failed) => {
                Err(self.broken("use its cache", failed.compile.as_deref().unwrap_or(&failed)))
            }
        }
    }

    fn hello(&self) -> Option<Build<'static>> {
        let definition = self.definition();
        let name = format!("{GREETING}.{}", definition.extensions[0].0);
        let source = SourceFile::new(name, definition.hello.as_bytes());
        (!definition.hello.is_empty()).then(|| Build::new(vec![source]))
    }

    /// Those of the caller's flags that no source can make fail, such as a library's name.
    fn host_flags(&self, build: &Build) -> Vec<String> {
        let pattern = self.definition().host_flags.as_ref();
        let is_hosts = |flag: &&String| pattern.is_some_and(|pattern| pattern.0.is_match(flag));
        build.flags.iter().filter(is_hosts).cloned().collect()
    }

    /// It waits its turn as `like` does. None if there is no hello, or it was cancelled.
    fn compile_hello(
        &self,
        connection: &mut Connection,
        like: &Build,
    ) -> Result<Option<Box<Program>>, Refusal> {
        let Some(hello) = self.hello() else { return Ok(None) };
        let flags = self.host_flags(like);
        let build = Build {
            // A library may be among the files. Otherwise they stay out, as they may be the student's.
            files: if flags.is_empty() { Files::default() } else { like.files.clone() },
            flags,
            queue_key: like.queue_key.clone(),
            priority: like.priority,
            cancel: like.cancel,
            ..hello
        };
        // A host that lacks the cache would refuse the job, and the next might go to another.
        let compiled = match connection.is_remote() {
            true => self.compile_with(connection, &build, None)?,
            false => self.compile_trustingly(connection, &build)?,
        };
        match compiled {
            Compiled::Program(program) => Ok(Some(program)),
            Compiled::Failed(failed) if failed.verdict == Verdict::Cancelled => Ok(None),
            Compiled::Failed(failed) => {
                let compiler = failed.compile.as_deref().unwrap_or(&failed);
                let with = build.flags.iter().map(|flag| format!(", with {}", quoted(flag)));
                let task = format!("compile even a correct program{}", with.collect::<String>());
                Err(self.broken(&task, compiler))
            }
        }
    }
}
