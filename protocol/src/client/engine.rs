//! Where connections come from: a daemon's socket, or a private `jaild` that lives as long as we do.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{env, fs};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::Access;
use rustix::io::retry_on_intr;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketFlags,
    SocketType,
};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::dial::dial;
use super::wire::{PATIENCE, poll};
use super::{Connection, quoted_path};
use crate::text::excerpt;
use crate::{DEFAULT_CONFIG, DEFAULT_SOCKET, Refusal};

const START_LIMIT: Duration = Duration::from_secs(60);
const STOP_LIMIT: Duration = Duration::from_secs(10);

/// Opens any number of connections to one daemon, from any thread.
/// Dropping a private engine ends its jobs, and waits for it to clean up.
#[derive(Debug)]
pub struct Engine(Kind);

#[derive(Debug)]
enum Kind {
    Socket(PathBuf),
    Private(Private),
}

impl Engine {
    /// The socket that is `named`, else `$JAILD_SOCKET`, else the default one.
    /// With none named, on a host that has no default socket or config, a private engine.
    pub fn select(named: Option<&Path>) -> Result<Self, Refusal> {
        match Self::selected_socket(named) {
            Some(socket) => Ok(Self::at(socket)),
            None => Self::private(&Self::find_jaild()?),
        }
    }

    /// The socket that [`Self::select`] would use. None where it would start a private engine.
    pub fn selected_socket(named: Option<&Path>) -> Option<PathBuf> {
        let variable = || env::var_os("JAILD_SOCKET").filter(|path| !path.is_empty());
        // What can't be looked at may exist, and an administrator's config must not be bypassed.
        let is_absent = |path| {
            fs::symlink_metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        let is_set_up = || !is_absent(DEFAULT_SOCKET) || !is_absent(DEFAULT_CONFIG);
        (named.map(PathBuf::from).or_else(|| variable().map(PathBuf::from)))
            .or_else(|| is_set_up().then(|| DEFAULT_SOCKET.into()))
    }

    /// The daemon that listens on `socket`.
    pub fn at(socket: impl Into<PathBuf>) -> Self {
        Self(Kind::Socket(socket.into()))
    }

    /// Starts the program `jaild` as a private engine, and waits until it is ready.
    pub fn private(jaild: &Path) -> Result<Self, Refusal> {
        let failed = |why: String| Refusal::host(format!("can't start a private jaild: {why}"));
        let mut private = Private::spawn(jaild)
            .map_err(|error| failed(format!("{}: {error}", quoted_path(jaild))))?;
        match private.is_ready() {
            Ok(true) => Ok(Self(Kind::Private(private))),
            Ok(false) => Err(failed(private.last_words().unwrap_or_else(|e| e.to_string()))),
            Err(error) => Err(failed(error.to_string())),
        }
    }

    /// `jaild` beside this program, else in `PATH`, else in an sbin folder.
    pub fn find_jaild() -> Result<PathBuf, Refusal> {
        let beside = env::current_exe().ok().and_then(|exe| exe.parent().map(PathBuf::from));
        let path = env::var_os("PATH").unwrap_or_default();
        let sbin = ["/usr/local/sbin", "/usr/sbin", "/sbin"].map(PathBuf::from);
        // A relative entry of PATH would find a `jaild` among a student's files.
        (beside.into_iter().chain(env::split_paths(&path)).chain(sbin))
            .filter(|folder| folder.is_absolute())
            .map(|folder| folder.join("jaild"))
            .find(|file| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok())
            .ok_or_else(|| {
                Refusal::host(
                    "no daemon is running, and the program jaild is not beside this one or in \
                     PATH: install it, or name a daemon's socket with --socket or JAILD_SOCKET",
                )
            })
    }

    /// The daemon's socket. A private engine has none.
    pub fn socket(&self) -> Option<&Path> {
        match &self.0 {
            Kind::Socket(path) => Some(path),
            Kind::Private(_) => None,
        }
    }

    pub fn connect(&self) -> Result<Connection, Refusal> {
        match &self.0 {
            Kind::Socket(path) => Connection::connect(path),
            Kind::Private(_) => self.stream().map(Connection::from),
        }
    }

    /// A connection for a caller that writes and reads the frames itself.
    pub fn stream(&self) -> Result<UnixStream, Refusal> {
        match &self.0 {
            Kind::Socket(path) => dial(path).map(UnixStream::from),
            Kind::Private(private) => private.connect().map_err(|error| {
                Refusal::host(format!("lost the private jaild: {error}: run the job again"))
            }),
        }
    }
}

#[derive(Debug)]
struct Private {
    child: Child,
    control: OwnedFd,
}

impl Private {
    fn spawn(jaild: &Path) -> io::Result<Self> {
        let (family, flags) = (AddressFamily::UNIX, SocketFlags::CLOEXEC);
        let (control, theirs) =
            rustix::net::socketpair(family, SocketType::SEQPACKET, flags, None)?;
        set_socket_timeout(&control, Timeout::Send, Some(PATIENCE))?;
        // Its own process group keeps Ctrl-C from it, so that it can report the job as cancelled.
        let mut command = Command::new(jaild);
        command.arg("--private").process_group(0);
        let child = command.stdin(theirs).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        Ok(Self { child, control })
    }

    fn is_ready(&self) -> io::Result<bool> {
        if !becomes_readable(&self.control, START_LIMIT)? {
            let seconds = START_LIMIT.as_secs();
            return Err(io::Error::other(format!(
                "it was not ready within {seconds}s: check the host's load"
            )));
        }
        Ok(retry_on_intr(|| rustix::io::read(&self.control, &mut [0]))? == 1)
    }

    /// Why it did not start.
    fn last_words(&mut self) -> io::Result<String> {
        let status = self.stop()?;
        let mut said = [0; 8192];
        let length = match &self.child.stderr {
            Some(pipe) if becomes_readable(pipe, Duration::ZERO)? => {
                rustix::io::read(pipe, &mut said)?
            }
            _ => 0,
        };
        let said = String::from_utf8_lossy(&said[..length]);
        let lines: Vec<_> = said.lines().map(|line| line.trim_start_matches("jaild: ")).collect();
        Ok(match lines.join(" ").trim() {
            "" => format!("it ended without a word ({status}): run `jaild` to see why"),
            words => excerpt(words, 2000),
        })
    }

    fn connect(&self) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        let passed = [theirs.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(&passed));
        let byte = [IoSlice::new(&[0])];
        retry_on_intr(|| {
            rustix::net::sendmsg(&self.control, &byte, &mut rights, SendFlags::NOSIGNAL)
        })?;
        Ok(ours)
    }

    fn stop(&mut self) -> io::Result<ExitStatus> {
        if let Some(status) = self.child.try_wait()? {
            return Ok(status);
        }
        rustix::net::shutdown(&self.control, Shutdown::Both)?;
        let process = pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty())?;
        if !becomes_readable(&process, STOP_LIMIT)? {
            self.child.kill()?;
            becomes_readable(&process, STOP_LIMIT)?;
        }
        self.child.try_wait()?.ok_or_else(|| io::Error::other("it does not exit"))
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        // Nobody is left to tell. The control socket closes next, which ends the engine anyway.
        drop(self.stop());
    }
}

fn becomes_readable(fd: &impl AsFd, limit: Duration) -> io::Result<bool> {
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(fd, PollFlags::IN)], limit))? > 0)
}
