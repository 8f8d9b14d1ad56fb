//! What differs for a job on gVisor: the room for the second kernel, its start, and its share of what
//! the cgroup counts.

use std::os::fd::{AsFd, BorrowedFd};

use jaild::common::channel::{Channel, Received};
use jaild::common::error::{Context, Error, Result};
use jaild::unprivileged::cgroup::{LimitOwner, Quota, Usage};
use jaild::unprivileged::message::{Boot, ExitStatus, FromJob, JobEnd, Launch, gvisor_failed};
use jaild_protocol::units::{MIB, format_size};
use jaild_protocol::{Boundary, Limits};

use super::ipc::{self, in_time};

const STEP: &str = "start gVisor";
/// What gVisor's own processes get on top of the job's limits. docs/profiles.md has the measurements.
const MEMORY: u64 = Boundary::GVISOR_MEMORY;
const THREADS: u64 = 256;
const THREADS_PER_PID: u64 = 16;
/// The most that gVisor gives a program's first thread, whatever the limit says.
const MAX_STACK: u64 = 128 * MIB;

/// The gVisor of one jail.
#[derive(Default)]
pub struct Gvisor {
    pub is_started: bool,
    /// The cgroup's memory when the job was launched.
    pub own_memory: u64,
    /// Why it could not take the job to its end.
    pub failure: Option<Error>,
}

/// The cgroup's limits for a job that is to have these.
pub fn with_allowance(job: Quota) -> Quota {
    Quota { memory: job.memory + MEMORY, pids: THREADS + job.pids * THREADS_PER_PID, ..job }
}

/// The job's part of limits that were read back.
pub fn without_allowance(cgroup: Quota) -> Quota {
    let pids = (cgroup.pids - THREADS) / THREADS_PER_PID;
    Quota { memory: cgroup.memory - MEMORY, pids, ..cgroup }
}

/// A limit that fits the host's `capacity` in a plain jail must fit with gVisor too. Such a job runs alone.
pub fn reserved_memory(limit: u64, capacity: u64) -> u64 {
    (limit + MEMORY).min(capacity.max(limit))
}

/// gVisor maps all of a stack at once, so that much is added to a limit on the address space.
pub fn mapped_stack(limit: u64) -> u64 {
    limit.min(MAX_STACK)
}

impl Gvisor {
    /// Returns when a process inside it has parked.
    pub async fn start(
        &mut self,
        job: &Channel<Launch, FromJob>,
        boot: &Boot,
        terminal: Option<BorrowedFd<'_>>,
    ) -> Result<()> {
        let launcher = job.as_fd().try_clone_to_owned().context(STEP)?;
        ipc::send(&Channel::<Boot, ()>::from(launcher), boot, terminal.as_slice())?;
        let answer =
            async { ipc::once_readable(job.as_fd(), || job.try_recv()).await.context(STEP) };
        match in_time(STEP, answer).await? {
            Some(Received { message: FromJob::Parked, .. }) => self.is_started = true,
            Some(Received { message: FromJob::Failed(error), .. }) => return Err(error),
            _ => return Err(Error::new(STEP, "it was killed or crashed")),
        }
        Ok(())
    }

    /// Leaves only the job's own part in `usage`.
    pub fn account(&self, usage: &mut Usage, ending: &JobEnd) {
        usage.memory_peak = usage.memory_peak.saturating_sub(self.own_memory);
        // The cgroup counts gVisor's threads, which are the host's business.
        let of_gvisor = usage.out_of_pids.map(|_| LimitOwner::Host);
        usage.out_of_pids = ending.is_out_of_guest_pids.then_some(LimitOwner::Job).or(of_gvisor);
    }

    /// Unless the supervisor stopped the job first: refuses a verdict where gVisor may be why it failed.
    /// `usage` is the cgroup's, before [`Self::account`].
    pub fn check(&self, usage: &Usage, ending: &JobEnd, limits: &Limits) -> Result<()> {
        // A refused fork harms gVisor only if the job has used up gVisor's threads too.
        let is_at_own_limit = usage.out_of_memory == Some(LimitOwner::Job)
            || ending.is_out_of_guest_pids && usage.out_of_pids.is_some();
        let memory_peak = usage.memory_peak.saturating_sub(self.own_memory);
        let has_crashed = ending.status == ExitStatus::Signal(libc::SIGSEGV as u8);
        let has_own_verdict = is_at_own_limit || ending.workspace_overflow.is_some();
        if ending.died_before_exec && !has_own_verdict && usage.out_of_memory.is_none() {
            Err(self.failure.clone().unwrap_or_else(|| gvisor_failed("it was killed")))
        } else if has_crashed && limits.stack > MAX_STACK && memory_peak >= MAX_STACK / 10 * 9 {
            Err(Error::request(format!(
                "the job may have crashed because gVisor gives a stack at most {}, and not {}: ask for no more than that",
                format_size(MAX_STACK),
                format_size(limits.stack)
            )))
        } else {
            Ok(())
        }
    }
}
