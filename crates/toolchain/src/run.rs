//! Compiles and runs, and checks each failure against the language's hello.

use jaild_protocol::client::{Captured, Connection, Request, Sink};
use jaild_protocol::{Outcome, Refusal, Verdict};

use crate::diagnosis::{Tails, as_on_a_pipe, diagnose};
use crate::host_paths::note_host_path;
use crate::{Build, Compiled, Language, Program, Reader, SourceFile};

impl Language {
    /// Makes a program. For a language without a compiler, no job runs.
    ///
    /// A toolchain that is missing, or that can't even compile its own hello, is a refusal.
    pub fn compile(&self, connection: &mut Connection, build: &Build) -> Result<Compiled, Refusal> {
        connection.on_one_host(build.cancel, |connection| {
            let mut compiled = self.compile_cached(connection, build)?;
            if let Some(lenient) = self.more_lenient(build, &compiled) {
                compiled = self.compile_cached(connection, &lenient)?;
            }
            let is_in_doubt = |failed: &Outcome| {
                failed.verdict == Verdict::Compile
                    && !(build.is_toolchain_proven && build.has_own_error(failed))
            };
            if matches!(&compiled, Compiled::Failed(failed) if is_in_doubt(failed)) {
                self.compile_hello(connection, build)?;
            }
            Ok(compiled)
        })
    }

    /// Like [`Self::compile`], for sources whose failure to compile is the caller's mistake.
    pub fn program(
        &self,
        connection: &mut Connection,
        sources: Vec<SourceFile>,
    ) -> Result<Program, Refusal> {
        match self.compile(connection, &Build::new(sources))? {
            Compiled::Program(program) => Ok(*program),
            Compiled::Failed(outcome) => Err(Refusal::request(outcome.message)),
        }
    }
}

/// Runs the job's own `argv`.
pub fn run_command(
    connection: &mut Connection,
    request: &Request,
    sink: &mut dyn Sink,
    reader: Reader,
) -> Result<Outcome, Refusal> {
    let mut tails = Tails::new(sink);
    let mut outcome = connection.run(request, &mut tails)?;
    note_host_path(&mut outcome, request, [&tails.stdout, &tails.stderr], reader, connection);
    Ok(outcome)
}

impl Program {
    /// Runs the program once. The job's `argv` holds only the program's arguments, and may be
    /// empty. The job's profile, limits and environment override the language's.
    ///
    /// An interpreter that can't even run its own hello is a refusal.
    pub fn run(
        &self,
        connection: &mut Connection,
        request: &Request,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, Refusal> {
        let request = self.request(request)?;
        let mut tails = Tails::new(sink);
        let outcome = connection.run(&request, &mut tails)?;
        self.judge(connection, &request, outcome, [&tails.stdout, &tails.stderr])
    }

    /// Like [`Self::run`], but keeps the output and the collected files in memory.
    pub fn capture(
        &self,
        connection: &mut Connection,
        request: &Request,
    ) -> Result<Captured, Refusal> {
        let request = self.request(request)?;
        let run = connection.capture(&request)?;
        let outcome = self.judge(connection, &request, run.outcome, [&run.stdout, &run.stderr])?;
        Ok(Captured { outcome, ..run })
    }

    /// Whether there is a traceback through the entry point, which the interpreter has thus read.
    fn names_own_line(&self, errors: &[u8]) -> bool {
        let frame = format!("File \"/work/{}\", line ", self.values.entry);
        String::from_utf8_lossy(errors).contains(&frame)
    }

    fn judge(
        &self,
        connection: &mut Connection,
        request: &Request,
        outcome: Outcome,
        output @ [stdout, stderr]: [&[u8]; 2],
    ) -> Result<Outcome, Refusal> {
        let job = &request.job;
        if outcome.not_started.is_some() && !job.argv[0].starts_with("/program/") {
            return Err(self.language.missing(job, &outcome));
        }
        if !matches!(outcome.verdict, Verdict::Exit | Verdict::Signal) {
            return Ok(outcome);
        }
        // A terminal merges the streams, so all that was printed may be an error message.
        let has_printed = outcome.stdout.bytes > 0 && !job.tty;
        let errors = match job.tty {
            true => &as_on_a_pipe(stdout),
            false => stderr,
        };
        // An interpreter that can't start looks just like a program that fails at once. A pair
        // skips the check, since its other job may still hold the only slot.
        let has_started = has_printed || self.names_own_line(errors);
        if !self.language.is_compiled() && !has_started && job.pair.is_none() {
            self.language.verify_interpreter(connection, request)?;
        }
        let mut outcome = diagnose(outcome, errors, has_printed, self.language.definition());
        note_host_path(&mut outcome, request, output, self.language.0.reader, connection);
        Ok(outcome)
    }
}
