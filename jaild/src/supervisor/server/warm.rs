//! Warm jails: a runtime that has started behind every fence, and waits for its one program.
//!
//! The profile's loader has a socket as descriptor 3. It sends a byte when it is ready, gets the
//! rest of the command, and sends another byte before it runs anything of the job's.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use jaild::common::channel::{self, Channel, Received};
use jaild::common::error::{Context, Error, Result};
use jaild::unprivileged::cgroup::JobCgroup;
use jaild::unprivileged::message::{FromJob, Launch, now};
use rustix::net::RecvFlags;

use super::ipc;

const STEP: &str = "start a warm runtime";
const START_TIMEOUT: Duration = Duration::from_secs(5);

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
    /// Has a parked job process become the runtime, and waits until that is ready.
    pub async fn start(
        job: &Channel<Launch, FromJob>,
        cgroup: &JobCgroup,
        outputs: [BorrowedFd<'_>; 2],
        launch: &Launch,
    ) -> Result<Self> {
        let (socket, theirs) = channel::socket_pair()?;
        let cpu_before = cgroup.cpu_time()?;
        ipc::send(job, launch, &[theirs.as_fd()])?;
        drop(theirs);
        let ready = async {
            let rlimits =
                match ipc::once_readable(job.as_fd(), || job.try_recv()).await.context(STEP)? {
                    Some(Received {
                        message: FromJob::Starting { stack, address_space, .. },
                        ..
                    }) => (stack, address_space),
                    Some(Received { message: FromJob::Failed(error), .. }) => return Err(error),
                    _ => return Err(Error::new(STEP, "its process died")),
                };
            match ipc::once_readable(socket.as_fd(), || take_byte(&socket)).await.context(STEP)? {
                true => Ok(rlimits),
                false => Err(Error::new(STEP, "it is missing, or ended before it was ready")),
            }
        };
        let too_slow = |_| Error::new(STEP, format_args!("it took over {START_TIMEOUT:?}"));
        let rlimits = tokio::time::timeout(START_TIMEOUT, ready).await.map_err(too_slow)??;
        for pipe in outputs {
            if rustix::io::ioctl_fionread(pipe).context(STEP)? > 0 {
                return Err(Error::new(STEP, "it wrote output before it had a program"));
            }
        }
        let cpu_when_ready = cgroup.cpu_time()?;
        Ok(Self {
            socket,
            cpu_when_ready,
            start_up_cpu: cpu_when_ready.saturating_sub(cpu_before),
            rlimits,
            handed_at: now(),
            has_answered: false,
        })
    }

    pub fn hand_over(&mut self, arguments: &[u8], input: Option<BorrowedFd>) -> Result<()> {
        self.handed_at = now();
        channel::send_packet(
            self.socket.as_fd(),
            &[std::io::IoSlice::new(arguments)],
            input.as_slice(),
        )
        .context("hand a program to a warm runtime")
    }

    /// Its answer, as a cold job process would have put it. Nothing is read after the first.
    pub fn try_recv(&mut self) -> std::io::Result<Option<FromJob>> {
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
