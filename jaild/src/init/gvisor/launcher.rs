//! The job process of a jail with gVisor. It has a job's fences, with the filter for `runsc`, and never
//! runs a program of the job's. It starts gVisor, has that start the job, and tells init what happens.

use std::convert::Infallible;
use std::os::fd::{AsFd, OwnedFd};

use jaild::common::channel::{self, Channel, Received, recv_packet};
use jaild::common::credentials::{FIRST_GROUP, JOB_ID};
use jaild::common::error::{Context, Error, Hint, Result};
use jaild::common::layer::Layer;
use jaild::common::sys;
use jaild::unprivileged::confine::{connect_stdio, keep_only};
use jaild::unprivileged::message::{Boot, ExitStatus, FromJob};
use jaild::unprivileged::sandbox::{GUEST_FOLDER, GvisorConfig, SandboxConfig};
use jaild_policy::paths::{PathRights, SHM, TMP, WORK};
use jaild_protocol::EXIT_REFUSED;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{CWD, OFlags};
use rustix::io::{ioctl_fionbio, retry_on_intr};
use rustix::net::RecvFlags;
use rustix::process::{DumpableBehavior, Resource, set_dumpable_behavior};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::thread::CapabilitySet;
use serde_json::{Value, json};

use super::control::{self, Control};
use super::guest::{AS_JOB, MAX_NESTING};
use super::runsc::{CONTAINER, GOFERS, PROGRAM, Runsc, STEP, confirm_stubs};
use super::trace::{Event, Syscall};
use super::waits::{SummaryFile, Waits};
use super::watch::GuestEnds;
use crate::job::{self, JobHandover};
use crate::loopback::{IPV4_PEER, SECOND_IPV6};

/// gVisor holds a descriptor or two for each file that the job has open, and for those in its cache.
const MAX_OPEN_FILES: u64 = 65_536;
/// What a terminal sends to its foreground, which on the host is the launcher.
const TERMINAL_SIGNALS: [Signal; 4] =
    [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTSTP, Signal::SIGWINCH];
/// gVisor's `DeliverToForegroundProcessGroup`.
const TO_FOREGROUND: u8 = 2;
const UNFIT: &str = "`jailctl doctor` says whether this runsc is one that jaild can use";

/// A gVisor in which the job's first process has started.
struct Sandbox {
    runsc: Runsc,
    /// One connection waits for the job's end, and the other takes the rest of the calls.
    waiting: Control,
    control: Control,
    job: Value,
    signals: SignalFd,
}

enum Report {
    /// None if it can't be read.
    Made(Option<Syscall>),
    Awaited,
    Closed,
}

/// `folders` are the caller's.
pub fn main(
    sandbox: &SandboxConfig,
    config: &GvisorConfig,
    folders: &PathRights,
    handover: JobHandover,
    GuestEnds { to_guest, waits }: GuestEnds,
) -> u8 {
    let JobHandover { channel, to_init, identity } = handover;
    let (channel, groups) = (Channel::from(OwnedFd::from(channel)), identity.groups);
    let last_fence = || {
        let sockets = control::sockets()?;
        if Layer::Seccomp.applies() {
            sys::install_filter(&sandbox.job_filter, 0)
                .context("install runsc's seccomp filter")?;
        }
        Ok(sockets)
    };
    let start = |(server, connections)| {
        let (boot, terminal) = park(&channel)?;
        let mut mounts = folders.clone();
        mounts.extend([WORK, TMP, SHM].map(|path| (path.into(), sandbox.rights(path))));
        let runsc = Runsc::spawn(config, &boot, &mounts, server, to_guest).hint(UNFIT)?;
        // Only now, so that gVisor is no part of the terminal's session, and gets none of its signals.
        terminal.map(job::connect_terminal).transpose()?;
        let first = FirstProcess { config, channel: &channel, groups, boot: &boot };
        Sandbox::start(runsc, connections, sandbox.loopback, first)
    };
    let started = match job::confine(sandbox, folders, identity, GOFERS, last_fence).and_then(start)
    {
        Ok(started) => started,
        Err(error) => return job::report(&channel, error),
    };
    // The supervisor learns of the job's `execve` when the last copy of this closes.
    drop(channel);
    let to_init = Channel::<Event, ()>::from(OwnedFd::from(to_init));
    let Err(error) = started.watch(&to_init, &config.traced, &waits);
    let why = started.runsc.last_words().unwrap_or_else(|| error.hint("").to_string());
    if to_init.send(&Event::Failed(why), &[]).is_ok() {
        wait_to_be_killed(&to_init);
    }
    EXIT_REFUSED
}

fn park(channel: &Channel<FromJob, Boot>) -> Result<(Boot, Option<OwnedFd>)> {
    // Or gVisor could take it over, and so be rid of its own, narrower filter.
    set_dumpable_behavior(DumpableBehavior::NotDumpable).context("shield the launcher")?;
    job::limit_at_most(Resource::Nofile, MAX_OPEN_FILES)?;
    channel.send(&FromJob::Parked, &[]).context("park the launcher")?;
    let Received { message: boot, mut descriptors } =
        channel.recv().context(STEP)?.ok_or_else(|| Error::new(STEP, "the jail was given up"))?;
    if !boot.pinned.is_empty() {
        job::pin(&boot.pinned)?;
    }
    let terminal = boot.has_terminal.then(|| descriptors.take()).transpose()?;
    Ok((boot, terminal))
}

/// Init never sends, so this returns only if init has gone.
fn wait_to_be_killed(to_init: &Channel<Event, ()>) {
    drop(to_init.recv());
}

/// What the job's first process inside gVisor starts with.
struct FirstProcess<'a> {
    config: &'a GvisorConfig,
    channel: &'a Channel<FromJob, Boot>,
    groups: u32,
    boot: &'a Boot,
}

impl FirstProcess<'_> {
    /// Returns its pid. It gets the launcher's three streams and working folder.
    fn start(self, control: &Control) -> Result<Value> {
        let filter = channel::to_memfd(&self.config.guest_filter).context(STEP)?;
        let files = [stdin(), stdout(), stderr(), self.channel.as_fd(), filter.as_fd()];
        let process = json!({
            "ContainerID": CONTAINER,
            "argv": [format!("{GUEST_FOLDER}/{PROGRAM}"), AS_JOB],
            "wd": std::env::current_dir().context(STEP)?.to_string_lossy(),
            "KUID": JOB_ID,
            "KGID": JOB_ID,
            "ExtraKGIDs": Vec::from_iter(FIRST_GROUP..FIRST_GROUP + self.groups),
            "Capabilities": {},
            "StdioIsPty": self.boot.has_terminal,
            "GuestFDs": Vec::from_iter(0..files.len()),
        });
        let pid = control.call("containerManager.ExecuteAsync", process, &files)?;
        // gVisor has made them non-blocking, and would cut a large write short. Python and Node lose
        // the rest. A terminal must stay so, or no signal could interrupt a read.
        for output in [stdout(), stderr()].into_iter().filter(|_| !self.boot.has_terminal) {
            ioctl_fionbio(output, false).context("make the job's output block")?;
        }
        // Whoever writes to the job's input must notice when the job closes that.
        let null = jaild::common::fsutil::open(CWD, "/dev/null", OFlags::RDWR)?;
        connect_stdio([&null; 3]).map(|()| pid).context(STEP)
    }
}

impl Sandbox {
    fn start(
        runsc: Runsc,
        [waiting, control]: [Control; 2],
        has_loopback: bool,
        first: FirstProcess,
    ) -> Result<Self> {
        let watched = SigSet::from_iter(TERMINAL_SIGNALS) | Signal::SIGCHLD;
        let signals = (watched.thread_block())
            .and_then(|()| SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC))
            .context("watch gVisor's processes")?;
        let boot = || {
            runsc.wait_until_ready()?;
            if has_loopback {
                control.call("Network.CreateLinksAndRoutes", loopback(), &[])?;
            }
            control.call("containerManager.StartRoot", json!(CONTAINER), &[])?;
            runsc.confirm_fences()?;
            keep_only(CapabilitySet::empty())?;
            first.start(&control)
        };
        let explain = |error: Error| runsc.last_words().map_or(error, |why| Error::new(STEP, why));
        let job = boot().map_err(explain).hint(UNFIT)?;
        waiting.send("containerManager.WaitPID", json!({"CID": CONTAINER, "PID": job}), &[])?;
        Ok(Self { runsc, waiting, control, job, signals })
    }

    /// Returns only where gVisor fails.
    fn watch(
        &self,
        to_init: &Channel<Event, ()>,
        traced: &[u32],
        summary: &SummaryFile,
    ) -> Result<Infallible> {
        const WATCH: &str = "watch gVisor";
        // The first calls are those that fenced the job in.
        let mut own_calls = 0..MAX_NESTING;
        let mut waits = Waits::default();
        let tell = |event| to_init.send(&event, &[]).context("reach init");
        let mut note = |call: Syscall| {
            waits.note(&call).map_or(Ok(()), |it| summary.write(it)).context("note a wait")?;
            match call.event(traced) {
                Some(Event::Call(_)) if own_calls.next().is_some() => Ok(()),
                event => event.map_or(Ok(()), tell),
            }
        };
        loop {
            let sources = [self.waiting.as_fd(), self.signals.as_fd(), self.runsc.reports.as_fd()];
            let mut watched = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            retry_on_intr(|| poll(&mut watched, None)).context(WATCH)?;
            let [has_ended, has_signal, _] = watched.map(|fd| !fd.revents().is_empty());
            if has_ended {
                let status = exit_status(&self.waiting.receive()?)?;
                self.runsc.confirm_gofer()?;
                confirm_stubs()?;
                // Or the job's other processes could go on making calls that nobody hears of.
                self.runsc.kill_sentry()?;
                while let Report::Made(call) = self.next_report()? {
                    call.map_or(Ok(()), &mut note)?;
                }
                tell(Event::Ended(status))?;
                wait_to_be_killed(to_init);
                sys::exit(EXIT_REFUSED);
            }
            match self.next_report()? {
                Report::Made(call) => call.map_or(Ok(()), &mut note)?,
                Report::Closed => return Err(Error::explained("its kernel has ended")),
                Report::Awaited => {}
            }
            if has_signal {
                self.pass_signal_on()?;
            }
        }
    }

    fn next_report(&self) -> Result<Report> {
        let mut packet = [0; 512];
        let read = recv_packet(self.runsc.reports.as_fd(), &mut packet, RecvFlags::DONTWAIT);
        match read.context("hear from gVisor") {
            Err(error) if error.is(rustix::io::Errno::AGAIN) => Ok(Report::Awaited),
            Ok((0, _)) => Ok(Report::Closed),
            other => other.map(|(length, _)| Report::Made(Syscall::of(&packet[..length]))),
        }
    }

    fn pass_signal_on(&self) -> Result<()> {
        let signal = self.signals.read_signal().context("read a signal")?.map(|it| it.ssi_signo);
        if signal == Some(libc::SIGCHLD as u32) {
            return Err(Error::explained("one of its processes has ended"));
        }
        let call =
            json!({"CID": CONTAINER, "PID": self.job, "Signo": signal, "Mode": TO_FOREGROUND});
        // It fails where the foreground has just ended, and a gVisor that has gone shows elsewhere.
        drop(self.control.call("containerManager.Signal", call, &[]));
        Ok(())
    }
}

fn exit_status(answer: &Value) -> Result<ExitStatus> {
    let status = answer.as_u64().ok_or_else(|| Error::explained("it gave no exit status"))? as i32;
    Ok(match libc::WIFSIGNALED(status) {
        true => ExitStatus::Signal(libc::WTERMSIG(status) as u8),
        false => ExitStatus::Code(libc::WEXITSTATUS(status) as u8),
    })
}

/// Go writes a mask as its bytes in base64. These are a /8 and a /128.
fn loopback() -> Value {
    let address = |text: String, prefix: u8| json!({"Address": text, "PrefixLen": prefix});
    json!({"LoopbackLinks": [{
        "Name": "lo",
        "Addresses": [
            address("127.0.0.1".into(), 8),
            address(IPV4_PEER.to_string(), 8),
            address("::1".into(), 128),
            address(SECOND_IPV6.to_string(), 128),
        ],
        "Routes": [
            {"Destination": {"IP": "127.0.0.0", "Mask": "/wAAAA=="}},
            {"Destination": {"IP": "::1", "Mask": "/////////////////////w=="}},
        ],
    }]})
}
