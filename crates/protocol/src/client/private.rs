//! A private `jaild`, which is a child of this process and stops with it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::retry_on_intr;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, SendFlags, Shutdown, SocketFlags, SocketType};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::quoted_path;
use super::wire::{SILENCE_TIMEOUT, poll, send_with_fds};
use crate::text::excerpt;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct PrivateDaemon {
    child: Child,
    control: OwnedFd,
}

impl PrivateDaemon {
    /// Returns once the daemon is ready.
    pub fn start(jaild: &Path) -> io::Result<Self> {
        let mut daemon = Self::spawn(jaild)
            .map_err(|error| io::Error::other(format!("{}: {error}", quoted_path(jaild))))?;
        if !becomes_readable(&daemon.control, START_TIMEOUT)? {
            let seconds = START_TIMEOUT.as_secs();
            let message = format!("it was not ready within {seconds}s: check the host's load");
            return Err(io::Error::other(message));
        }
        match retry_on_intr(|| rustix::io::read(&daemon.control, &mut [0]))? {
            0 => Err(io::Error::other(daemon.stderr_tail()?)),
            _ => Ok(daemon),
        }
    }

    fn spawn(jaild: &Path) -> io::Result<Self> {
        let (family, flags) = (AddressFamily::UNIX, SocketFlags::CLOEXEC);
        let (control, theirs) =
            rustix::net::socketpair(family, SocketType::SEQPACKET, flags, None)?;
        set_socket_timeout(&control, Timeout::Send, Some(SILENCE_TIMEOUT))?;
        // In its own process group the daemon gets no Ctrl-C, and can report the job as cancelled.
        let mut command = Command::new(jaild);
        command.arg("--private").process_group(0);
        let child = command.stdin(theirs).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        Ok(Self { child, control })
    }

    /// Why it did not start.
    fn stderr_tail(&mut self) -> io::Result<String> {
        let status = self.stop()?;
        let mut stderr = [0; 8192];
        let length = match &self.child.stderr {
            Some(pipe) if becomes_readable(pipe, Duration::ZERO)? => {
                rustix::io::read(pipe, &mut stderr)?
            }
            _ => 0,
        };
        let stderr = String::from_utf8_lossy(&stderr[..length]);
        let lines: Vec<_> = stderr.lines().map(|line| line.trim_start_matches("jaild: ")).collect();
        Ok(match lines.join(" ").trim() {
            "" => format!("it ended without a word ({status}): run `jaild` to see why"),
            words => excerpt(words, 2000),
        })
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        retry_on_intr(|| {
            send_with_fds(&self.control, &[0], &[theirs.as_fd()], SendFlags::empty())
        })?;
        Ok(ours)
    }

    fn stop(&mut self) -> io::Result<ExitStatus> {
        if let Some(status) = self.child.try_wait()? {
            return Ok(status);
        }
        rustix::net::shutdown(&self.control, Shutdown::Both)?;
        let process = pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty())?;
        if !becomes_readable(&process, STOP_TIMEOUT)? {
            self.child.kill()?;
            becomes_readable(&process, STOP_TIMEOUT)?;
        }
        self.child.try_wait()?.ok_or_else(|| io::Error::other("it does not exit"))
    }
}

impl Drop for PrivateDaemon {
    fn drop(&mut self) {
        // If this fails, closing the control socket still stops the daemon.
        drop(self.stop());
    }
}

fn becomes_readable(fd: &impl AsFd, limit: Duration) -> io::Result<bool> {
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(fd, PollFlags::IN)], limit))? > 0)
}
