//! A spec's compile and run steps, in the form that the toolchain calls.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use jaild_protocol::client::{Captured, Connection, Files, Request};
use jaild_protocol::{Job, Limit, Outcome, Refusal, Verdict};
use jaild_toolchain::{Script, SourceFile};

use super::plan::Host;
use super::spec::Spec;
use super::{outcome, plan};

pub struct Steps<'a> {
    pub spec: Spec,
    pub host: &'a Host<'a>,
    /// Set when a job starts, which ends the wait that `--jobe-wait` limits.
    pub has_started: &'a AtomicBool,
}

impl Steps<'_> {
    /// Tries `job` within one slot's share of the memory first. That share is no limit of the
    /// question's, so a job that exceeds it runs again with all that the question allows.
    fn capture(
        &self,
        connection: &mut Connection,
        mut request: Request,
        mut job: Job,
    ) -> Result<Captured, Refusal> {
        (job.queue_key, job.announce_start) = (request.job.queue_key.take(), true);
        request.job = job;
        let on_start = || self.has_started.store(true, SeqCst);
        if request.job.limits.get(Limit::Memory) > Some(self.host.memory_share) {
            let mut within_share = request.clone();
            within_share.job.limits.set(Limit::Memory, self.host.memory_share);
            let first = connection.capture_announced(&within_share, &on_start)?;
            if first.outcome.verdict != Verdict::Memory {
                return Ok(first);
            }
        }
        connection.capture_announced(&request, &on_start)
    }
}

impl Script for Steps<'_> {
    fn compile(&self, connection: &mut Connection, request: Request) -> Result<Captured, Refusal> {
        let Some(job) = plan::compile(&self.spec, self.host) else {
            return Ok(Captured::default());
        };
        outcome::of_compile(&self.spec, self.capture(connection, request, job)?)
    }

    fn run(&self, connection: &mut Connection, request: Request) -> Result<Outcome, Refusal> {
        let job = plan::run(&self.spec, self.host);
        outcome::of_run(&self.spec, self.capture(connection, request, job)?)
    }

    fn for_hello(&self, hello: SourceFile) -> Result<(Box<dyn Script + '_>, Files), Refusal> {
        let source = String::from_utf8_lossy(&hello.bytes).into();
        let spec = Spec::with_defaults(self.spec.language, hello.name, source);
        let files = plan::files(&spec, Vec::new())?;
        Ok((Box::new(Steps { spec, ..*self }), files))
    }
}
