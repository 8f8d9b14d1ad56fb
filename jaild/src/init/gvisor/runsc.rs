//! Starts gVisor's two processes: the sentry, which is its kernel, and the gofer, which opens files for it.
//!
//! `runsc run` would make namespaces and mounts for them, and so need rights that Landlock and the
//! filter withhold. The jail has both already, so they are started as `runsc run` itself would.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use jaild::common::channel::sealed_memfd;
use jaild::common::error::{Context, Error, Result, confirm};
use jaild::common::fsutil;
use jaild::unprivileged::confine::keep_only;
use jaild::unprivileged::message::Boot;
use jaild::unprivileged::sandbox::{GUEST_FOLDER, GvisorConfig, HOSTNAME, RUNSC};
use jaild_policy::paths::{PathRights, SHM};
use jaild_protocol::text::excerpt;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::CWD;
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::CapabilitySet;
use serde_json::{Value, json};

use super::trace;
use crate::procfs;

pub const STEP: &str = "start gVisor";
/// gVisor's name for the one container that it runs.
pub const CONTAINER: &str = "jail";
/// The copy of `jaild-init` in [`GUEST_FOLDER`], and the argument that makes it gVisor's pid 1.
pub const PROGRAM: &str = "init";
pub const AS_INIT: &str = "gvisor-init";
/// The gofer opens each file again for each use, even one that the job has just made read-only, as
/// `tar` and `git` do. The sentry checks the modes. It covers only files that the job or init owns.
pub const GOFERS: CapabilitySet = CapabilitySet::DAC_OVERRIDE;

pub struct Runsc {
    processes: [Child; 2],
    /// Gets a byte once the control server listens.
    ready: File,
    /// Its reports, as [`trace::Syscall::of`] reads them.
    pub reports: OwnedFd,
    /// What both processes print, which is nothing unless they fail.
    log: File,
    /// Copies of the sentry's sockets to the gofer, which are only watched for a hang-up.
    to_gofer: Vec<OwnedFd>,
}

/// One command line of `runsc`, and the descriptors that it names.
struct Invocation {
    command: Command,
    passed: Vec<OwnedFd>,
}

impl Runsc {
    /// Each of `folders` becomes a mount of its own, which sees at once what init puts there. The rest
    /// is cached. `to_init` is the stdin of gVisor's pid 1.
    pub fn spawn(
        config: &GvisorConfig,
        boot: &Boot,
        folders: &PathRights,
        control: OwnedFd,
        to_init: OwnedFd,
    ) -> Result<Self> {
        let pipe = |flags| pipe_with(PipeFlags::CLOEXEC | flags).context(STEP);
        // A long report of a crash is cut, and keeps no process from dying.
        let (log, logger) = pipe(PipeFlags::NONBLOCK)?;
        let (mounts, mounts_writer) = pipe(PipeFlags::empty())?;
        let (ready, ready_writer) = pipe(PipeFlags::empty())?;
        let pair = |kind, flags| {
            socketpair(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC | flags, None).context(STEP)
        };
        let (reports, reporter) = pair(SocketType::SEQPACKET, SocketFlags::NONBLOCK)?;
        let null = || fsutil::open(CWD, "/dev/null", rustix::fs::OFlags::RDWR);

        let mut gofer = Invocation::new("gofer", config, folders)?;
        gofer.command.args(["--apply-caps=false", "--setup-root=false"]);
        gofer.pass("mounts-fd", mounts_writer);
        let mut sentry = Invocation::new("boot", config, folders)?;
        sentry.command.arg(format!("--product-name={HOSTNAME}"));
        // With one, gVisor idles while a job's processes take turns.
        sentry.command.arg(format!("--cpu-num={}", boot.cores.max(2)));
        sentry.command.arg(format!("--total-memory={}", boot.memory));
        sentry.pass("mounts-fd", mounts);
        sentry.pass("controller-fd", control);
        sentry.pass("start-sync-fd", ready_writer);
        sentry.pass("pod-init-config-fd", json_file(&trace::session(config, boot))?);
        sentry.pass("sink-fds", reporter);
        [to_init, null()?, null()?].into_iter().for_each(|file| sentry.pass("stdio-fds", file));
        let mut to_gofer = Vec::new();
        for _ in 0..served_mounts(folders) {
            let (one, other) = pair(SocketType::STREAM, SocketFlags::empty())?;
            to_gofer.push(other.try_clone().context(STEP)?);
            gofer.pass("io-fds", one);
            sentry.pass("io-fds", other);
        }
        sentry.command.arg(CONTAINER);
        let gofer = gofer.spawn(&logger)?;
        // No longer ambient, so the sentry gets none. Without it, /proc would hide the gofer.
        keep_only(GOFERS)?;
        let processes = [gofer, sentry.spawn(&logger)?];
        Ok(Self { processes, ready: ready.into(), reports, log: log.into(), to_gofer })
    }

    pub fn wait_until_ready(&self) -> Result<()> {
        (&self.ready).read_exact(&mut [0]).map_err(|_| Error::new(STEP, "runsc has ended"))
    }

    /// Each process must have put gVisor's own seccomp filter on top of the jail's, and have only its
    /// own capabilities.
    pub fn confirm_fences(&self) -> Result<()> {
        let status = |process: &str| fsutil::read(CWD, &format!("/proc/{process}/status"));
        let filters = |status: &str| {
            fsutil::number(fsutil::field(status, "Seccomp_filters:"), "Seccomp_filters")
        };
        let own = status("self")?;
        for (process, held) in self.processes.iter().zip([GOFERS, CapabilitySet::empty()]) {
            let (status, held) =
                (status(&process.id().to_string())?, format!("{:016x}", held.bits()));
            confirm("gVisor's own seccomp filter", true, filters(&status)? > filters(&own)?)?;
            confirm(
                "gVisor's capabilities",
                Some(held.as_str()),
                fsutil::field(&status, "CapPrm:"),
            )?;
        }
        Ok(())
    }

    /// The sentry kills the job when the gofer hangs up, and reports that as the job's own end. The
    /// gofer's SIGCHLD may come later still, so only the sockets tell in time.
    pub fn confirm_gofer(&self) -> Result<()> {
        let mut sockets =
            Vec::from_iter(self.to_gofer.iter().map(|it| PollFd::new(it, PollFlags::RDHUP)));
        let at_once = Timespec::default();
        match retry_on_intr(|| poll(&mut sockets, Some(&at_once))).context("watch the gofer")? {
            0 => Ok(()),
            _ => Err(Error::explained("its file server has ended")),
        }
    }

    pub fn kill_sentry(&self) -> Result<()> {
        let [_, sentry] = &self.processes;
        kill_process(Pid::from_child(sentry), Signal::KILL).context("end gVisor")
    }

    /// The first line that it has printed, if any.
    pub fn last_words(&self) -> Option<String> {
        let mut bytes = [0; 1024];
        let length = (&self.log).read(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes[..length]);
        text.lines().find(|line| !line.trim().is_empty()).map(|line| excerpt(line, 300))
    }
}

/// A stub is a process that runs the job's code for the sentry. Only the host can kill one, and the
/// sentry may then wait for it for ever.
pub fn confirm_stubs() -> Result<()> {
    let killed = || procfs::processes().into_iter().flatten().filter(|it| procfs::is_killed(it));
    let is_launchers = |process: PathBuf| procfs::stat_field(process, 4) == Some(procfs::FIRST_PID);
    // At a job's end, the launcher kills the sentry, and the stubs die after it.
    match killed().next().is_some() && !killed().any(is_launchers) {
        true => Err(Error::explained("one of its processes was killed")),
        false => Ok(()),
    }
}

impl Invocation {
    fn new(subcommand: &str, config: &GvisorConfig, folders: &PathRights) -> Result<Self> {
        let mut command = Command::new(RUNSC);
        // The newer platform, systrap, is slower under a CPU quota, and keeps an idle job awake.
        command.env_clear().args(["--platform=ptrace", "--network=none", "--overlay2=none"]);
        // The second only keeps it from making namespaces and a root of its own.
        command.args(["--root=/", "--TESTONLY-unsafe-nonroot"]);
        if config.is_recent {
            // With directfs, the sentry would open the host's files itself.
            command.args(["--directfs=false", subcommand]);
            let each = vec!["lisafs:none"; served_mounts(folders)];
            command.arg(format!("--gofer-mount-confs={}", each.join(",")));
        } else {
            command.arg(subcommand);
        }
        command.arg("--bundle=/");
        let mut invocation = Self { command, passed: Vec::new() };
        invocation.pass("spec-fd", json_file(&spec(folders))?);
        Ok(invocation)
    }

    fn pass(&mut self, option: &str, file: OwnedFd) {
        self.command.arg(format!("--{option}={}", file.as_raw_fd()));
        self.passed.push(file);
    }

    fn spawn(mut self, log: &OwnedFd) -> Result<Child> {
        let mut spawn = || {
            self.passed.iter().try_for_each(|file| fcntl_setfd(file, FdFlags::empty()))?;
            self.command
                .stdin(Stdio::null())
                .stdout(log.try_clone()?)
                .stderr(log.try_clone()?)
                .spawn()
        };
        spawn().context("run runsc")
    }
}

/// The gofer serves the root, and each folder but [`SHM`].
fn served_mounts(folders: &PathRights) -> usize {
    1 + folders.keys().filter(|path| *path != SHM).count()
}

/// The OCI description of a container whose root is the jail's.
fn spec(folders: &PathRights) -> Value {
    let mounts = folders.iter().map(|(path, rights)| {
        let options = [
            if rights.write { "rw" } else { "ro" },
            if rights.execute { "exec" } else { "noexec" },
        ];
        // `sem_open` makes a hard link. In the gofer's files, a futex wakes nobody who used another name.
        let kind = if path == SHM { "tmpfs" } else { "bind" };
        json!({"type": kind, "source": path, "destination": path, "options": options})
    });
    let capabilities = ["CAP_SYS_PTRACE"];
    json!({
        "ociVersion": "1.0.2",
        "hostname": HOSTNAME,
        "root": {"path": "/", "readonly": true},
        "mounts": mounts.collect::<Vec<_>>(),
        "linux": {},
        "process": {
            "args": [format!("{GUEST_FOLDER}/{PROGRAM}"), AS_INIT],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities":
                {"bounding": capabilities, "permitted": capabilities, "effective": capabilities},
        },
    })
}

fn json_file(value: &Value) -> Result<OwnedFd> {
    let mut file = File::from(sealed_memfd(value.to_string().as_bytes()).context(STEP)?);
    file.rewind().map(|()| file.into()).context(STEP)
}
