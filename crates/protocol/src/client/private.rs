//! A `jaild` of our own, which lives as long as we do.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::retry_on_intr;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketFlags,
    SocketType,
};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::wire::{SILENCE_TIMEOUT, poll};
use crate::text::excerpt;

const START_LIMIT: Duration = Duration::from_secs(60);
const STOP_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct Private {
    child: Child,
    control: OwnedFd,
}

impl Private {
    pub fn spawn(jaild: &Path) -> io::Result<Self> {
        let (family, flags) = (AddressFamily::UNIX, SocketFlags::CLOEXEC);
        let (control, theirs) =
            rustix::net::socketpair(family, SocketType::SEQPACKET, flags, None)?;
        set_socket_timeout(&control, Timeout::Send, Some(SILENCE_TIMEOUT))?;
        // Its own process group keeps Ctrl-C from it, so that it can report the job as cancelled.
        let mut command = Command::new(jaild);
        command.arg("--private").process_group(0);
        let child = command.stdin(theirs).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        Ok(Self { child, control })
    }

    pub fn is_ready(&self) -> io::Result<bool> {
        if !becomes_readable(&self.control, START_LIMIT)? {
            let seconds = START_LIMIT.as_secs();
            return Err(io::Error::other(format!(
                "it was not ready within {seconds}s: check the host's load"
            )));
        }
        Ok(retry_on_intr(|| rustix::io::read(&self.control, &mut [0]))? == 1)
    }

    /// Why it did not start.
    pub fn stderr_tail(&mut self) -> io::Result<String> {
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

    pub fn connect(&self) -> io::Result<UnixStream> {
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
