//! Warm jails: a runtime that has started behind every fence, and waits for its one program.
//!
//! The profile's loader has a socket as descriptor 3. It sends a byte when it is ready, gets the
//! rest of the command, and sends another byte before it runs anything of the job's.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::{Rc, Weak};
use std::time::Duration;

use jaild::common::channel::{self, Channel, Received};
use jaild::common::error::{Context, Error, Result};
use jaild::unprivileged::cgroup::JobCgroup;
use jaild::unprivileged::message::{FromJob, LIBRARY_FD, Launch, LaunchFd, now};
use rustix::net::RecvFlags;

use super::ipc;
use super::snapshot::{Files, Snapshot};

pub const STEP: &str = "start a warm runtime";
const START_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_MESSAGE: usize = 64 << 10;
/// The shipped loader's bytes. Ready: restored. Then: it runs the program itself, or execs the
/// whole command since the host has changed. Any other answer is an exec for the job's own sake.
const RESTORED: u8 = b'f';
const RUNS_IT: u8 = b's';
const OUTDATED: u8 = b'o';

/// A job process that has exec'd a profile's loader.
pub struct Loader {
    socket: OwnedFd,
    /// The rlimits, as read back before `execve`.
    rlimits: (u64, Option<u64>),
}

impl Loader {
    /// With `files`, the snapshot library is loaded first.
    pub async fn exec(
        job: &Channel<Launch, FromJob>,
        launch: &Launch,
        files: Option<&Files>,
    ) -> Result<Self> {
        let (socket, theirs) = channel::socket_pair()?;
        match files {
            None => ipc::send(job, launch, &[theirs.as_fd()])?,
            Some(Files { library, memory }) => {
                let mut launch = Launch { fd: LaunchFd::Snapshot, ..launch.clone() };
                launch.env.push(format!("LD_PRELOAD=/proc/self/fd/{LIBRARY_FD}"));
                ipc::send(job, &launch, &[theirs.as_fd(), library.as_fd(), memory.as_fd()])?;
            }
        }
        drop(theirs);
        match ipc::once_readable(job.as_fd(), || job.try_recv()).await.context(STEP)? {
            Some(Received { message: FromJob::Starting { stack, address_space, .. }, .. }) => {
                Ok(Self { socket, rlimits: (stack, address_space) })
            }
            Some(Received { message: FromJob::Failed(error), .. }) => Err(error),
            _ => Err(Error::new(STEP, "its process died")),
        }
    }

    pub fn send(&self, bytes: &[u8], descriptor: Option<BorrowedFd>) -> io::Result<()> {
        channel::send_packet(self.socket.as_fd(), &[IoSlice::new(bytes)], descriptor.as_slice())
    }

    /// Waits for a message, which is never empty.
    pub async fn recv(&self) -> Result<Vec<u8>> {
        let message = ipc::once_readable(self.socket.as_fd(), || self.try_recv());
        let message = Some(message.await.context(STEP)?).filter(|message| !message.is_empty());
        message.ok_or_else(|| Error::new(STEP, "it is missing, or ended before it was ready"))
    }

    /// Empty where the other end has closed.
    /// It leaves no room for ancillary data, so no descriptor from inside a jail is ever received.
    fn try_recv(&self) -> io::Result<Vec<u8>> {
        let mut message = Vec::with_capacity(MAX_MESSAGE);
        let room = rustix::buffer::spare_capacity(&mut message);
        match rustix::net::recv(&self.socket, room, RecvFlags::DONTWAIT) {
            Ok(_) | Err(rustix::io::Errno::CONNRESET) => Ok(message),
            Err(errno) => Err(errno.into()),
        }
    }
}

/// A runtime that has said that it is ready.
pub struct Runtime {
    loader: Loader,
    /// The cgroup's CPU time once it had started, and what a fresh start to that point takes.
    pub cpu_when_ready: Duration,
    pub start_up_cpu: Duration,
    /// What it was restored from, and the wall time that this stands for. None once it has given
    /// that up for a cold start.
    pub fork: Option<(Weak<Snapshot>, Duration)>,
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
        snapshot: Option<Rc<Snapshot>>,
    ) -> Result<Self> {
        let cpu_before = cgroup.cpu_time()?;
        let ready = async {
            let loader = Loader::exec(job, launch, snapshot.as_ref().map(|it| &it.files)).await?;
            let greeting = loader.recv().await?;
            confirm_silent(outputs).map(|()| (loader, greeting))
        };
        // Only a busy host makes a restore slow, and its job may have no other jail to go to.
        let limit = if snapshot.is_some() { ipc::STEP_TIMEOUT } else { START_TIMEOUT };
        let too_slow = |_| Err(Error::new(STEP, format_args!("it took over {limit:?}")));
        let ready = tokio::time::timeout(limit, ready).await.unwrap_or_else(too_slow);
        let is_restored = ready.as_ref().is_ok_and(|(_, greeting)| greeting[0] == RESTORED);
        if let Some(unfit) = snapshot.as_ref().filter(|_| !is_restored) {
            unfit.is_outdated.set(true);
        }
        let (loader, snapshot) = (ready?.0, snapshot.filter(|_| is_restored));
        let cpu_when_ready = cgroup.cpu_time()?;
        let own_start = cpu_when_ready.saturating_sub(cpu_before);
        Ok(Self {
            loader,
            cpu_when_ready,
            start_up_cpu: snapshot.as_ref().map_or(own_start, |snapshot| snapshot.cpu),
            fork: snapshot.map(|snapshot| (Rc::downgrade(&snapshot), snapshot.wall)),
            handed_at: now(),
            has_answered: false,
        })
    }

    pub fn hand_over(&mut self, arguments: &[u8], input: Option<BorrowedFd>) -> Result<()> {
        self.handed_at = now();
        self.loader.send(arguments, input).context("hand a program to a warm runtime")
    }

    /// Its answer, as a cold job process would have put it. Nothing is read after the first.
    pub fn try_recv(&mut self) -> io::Result<Option<FromJob>> {
        if self.has_answered {
            return Ok(None);
        }
        let Some(&answer) = self.loader.try_recv()?.first() else { return Ok(None) };
        self.has_answered = true;
        match (self.fork.as_ref().and_then(|(snapshot, _)| snapshot.upgrade()), answer) {
            (Some(snapshot), RUNS_IT) => snapshot.forks.set(snapshot.forks.get() + 1),
            (Some(snapshot), OUTDATED) => snapshot.is_outdated.set(true),
            _ => {}
        }
        if self.fork.take_if(|_| answer != RUNS_IT).is_some() {
            // The cold start is charged as it happens.
            self.start_up_cpu = Duration::ZERO;
        }
        let (stack, address_space) = self.loader.rlimits;
        Ok(Some(FromJob::Starting { at: self.handed_at, stack, address_space }))
    }
}

/// The error has the end of what it wrote, for the log.
pub fn confirm_silent(outputs: [BorrowedFd; 2]) -> Result<()> {
    for pipe in outputs {
        let mut text = vec![0; rustix::io::ioctl_fionread(pipe).context(STEP)? as usize];
        if !text.is_empty() {
            rustix::io::read(pipe, &mut text).context(STEP)?;
            let text = String::from_utf8_lossy(&text);
            let last = jaild_protocol::text::quoted(text.lines().next_back().unwrap_or_default());
            return Err(Error::new(
                STEP,
                format_args!("it wrote output before it had a program: {last}"),
            ));
        }
    }
    Ok(())
}
