//! Warm jails: a runtime that has started behind every fence, and waits for its one program.
//!
//! The profile's loader has a socket as descriptor 3. It sends a byte when it is ready, gets the
//! rest of the command, and sends another byte before it runs anything of the job's.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use jaild_policy::Grant;
use jaild_protocol::{Job, Limits};
use rustix::net::RecvFlags;

use super::link;
use super::parked::{Jail, Wiring};
use crate::channel::{self, Received};
use crate::failure::{Failure, Result, Step};
use crate::message::{FromJob, Handed, Launch, now};
use crate::settings::Settings;

const STEP: &str = "start a warm runtime";
const START_TIMEOUT: Duration = Duration::from_secs(5);
/// Below this, start-up itself may meet the limit, and the job must see that happen.
const MIN_MEMORY: u64 = 32 << 20;
const MAX_ARGUMENT_BYTES: usize = 64 << 10;

/// How a job can start warm.
pub struct WarmPlan {
    /// Starts the runtime. Only a jail that was started by an equal one will do.
    pub launch: Launch,
    /// The rest of the job's command, each word ended by a NUL.
    pub arguments: Vec<u8>,
}

impl WarmPlan {
    /// None where the job differs in any way from what its profile's `[warm]` describes. `cold`
    /// is the job's own launch, and `job` still has its `env`.
    pub fn of(
        job: &Job,
        cold: &Launch,
        limits: &Limits,
        grant: Grant,
        settings: &Settings,
    ) -> Option<Self> {
        let profile = &settings.policy.profiles[grant.profile];
        let warm = profile.warm.as_ref().filter(|_| settings.warm > 0 && !settings.pin_cores)?;
        let rest = cold.argv.strip_prefix(warm.command.as_slice())?;
        let is_usual = grant.capabilities == profile.capabilities
            && rest.first().is_some_and(|word| !word.starts_with('-'))
            && job.env.keys().all(|name| warm.env.contains(name))
            && rest.iter().map(|word| word.len() + 1).sum::<usize>() <= MAX_ARGUMENT_BYTES
            && limits.memory >= MIN_MEMORY;
        is_usual.then(|| Self {
            launch: Launch {
                argv: [warm.command.as_slice(), &warm.loader].concat(),
                handed: Handed::LoaderSocket,
                ..cold.clone()
            },
            arguments: rest.iter().flat_map(|word| word.bytes().chain([0])).collect(),
        })
    }
}

/// A runtime that has said that it is ready.
pub struct Runtime {
    socket: OwnedFd,
    /// The cgroup's CPU time once it had started, and how much of that its start took.
    pub cpu_when_ready: Duration,
    pub start_up_cpu: Duration,
    /// The rlimits, as read back before `execve`.
    rlimits: (u64, Option<u64>),
    /// When it was given its program.
    handed_at: Duration,
    pub has_answered: bool,
}

impl Runtime {
    /// Makes a parked jail a warm one.
    pub async fn start(jail: &mut Jail, wiring: &Wiring, launch: &Launch) -> Result<()> {
        let (socket, theirs) = channel::socket_pair()?;
        let cpu_before = jail.cgroup.cpu_time()?;
        link::send(&jail.job, launch, &[theirs.as_fd()])?;
        drop(theirs);
        let ready = async {
            let rlimits = match jail.hear_job().await? {
                Some(Received {
                    message: FromJob::Starting { stack, address_space, .. }, ..
                }) => (stack, address_space),
                Some(Received { message: FromJob::Failed(failure), .. }) => return Err(failure),
                _ => return Err(Failure::new(STEP, "its process died")),
            };
            match link::once_readable(socket.as_fd(), || take_byte(&socket)).await.step(STEP)? {
                true => Ok(rlimits),
                false => Err(Failure::new(STEP, "it is missing, or ended before it was ready")),
            }
        };
        let too_slow = |_| Failure::new(STEP, format_args!("it took over {START_TIMEOUT:?}"));
        let rlimits = tokio::time::timeout(START_TIMEOUT, ready).await.map_err(too_slow)??;
        for pipe in [&wiring.stdout, &wiring.stderr] {
            if rustix::io::ioctl_fionread(pipe).step(STEP)? > 0 {
                return Err(Failure::new(STEP, "it wrote output before it had a program"));
            }
        }
        jail.init.note_runtime().await?;
        let cpu_when_ready = jail.cgroup.cpu_time()?;
        jail.runtime = Some(Self {
            socket,
            cpu_when_ready,
            start_up_cpu: cpu_when_ready.saturating_sub(cpu_before),
            rlimits,
            handed_at: now(),
            has_answered: false,
        });
        Ok(())
    }

    pub fn hand_over(&mut self, arguments: &[u8], input: Option<BorrowedFd>) -> Result<()> {
        self.handed_at = now();
        channel::send_packet(
            self.socket.as_fd(),
            &[std::io::IoSlice::new(arguments)],
            input.as_slice(),
        )
        .step("hand a program to a warm runtime")
    }

    /// Its answer, as a cold job process would have put it. Nothing is read after the first.
    pub fn try_receive(&mut self) -> std::io::Result<Option<FromJob>> {
        if self.has_answered || !take_byte(&self.socket)? {
            return Ok(None);
        }
        self.has_answered = true;
        let (stack, address_space) = self.rlimits;
        Ok(Some(FromJob::Starting { at: self.handed_at, stack, address_space }))
    }
}

/// False where the other end has closed.
/// It leaves no room for ancillary data, so no descriptor from inside a jail is ever received.
fn take_byte(socket: &OwnedFd) -> std::io::Result<bool> {
    match rustix::net::recv(socket, &mut [0], RecvFlags::DONTWAIT) {
        Err(rustix::io::Errno::CONNRESET) => Ok(false),
        other => Ok(other?.0 > 0),
    }
}
