//! Frames over a full-duplex socket, with a timeout for silence.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use serde::de::DeserializeOwned;

use crate::frame::{Decoder, Frame};
use crate::text::excerpt;
use crate::units::format_time;
use crate::{Refusal, RefusalCode};

/// How long a daemon may be silent. A live one sends a frame every 10 s.
pub(super) const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// The most bytes that are read, or put in a frame, at a time.
pub(super) const CHUNK: usize = 128 * 1024;
/// The longest single poll. If this process is suspended, no more than this counts as silence.
const TICK: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct Wire {
    socket: UnixStream,
    /// Whole frames to send. A finished job's leftovers go first, and the daemon drops them.
    pub outbox: Vec<u8>,
    sent: usize,
    /// Descriptors to pass, and the offset in the outbox of the byte that carries them.
    passing: Option<(usize, Vec<Arc<OwnedFd>>)>,
    /// The daemon reads no more. Its last frame may still be on the way.
    is_write_closed: bool,
    /// All that the daemon sent has been read, and it has hung up.
    pub is_closed: bool,
    inbox: Decoder,
    scratch: Vec<u8>,
    /// Time spent in [`Self::wait`] since the daemon last sent or took anything.
    pub silence: Duration,
    pub timeout: Duration,
}

impl Wire {
    pub fn new(socket: UnixStream) -> Self {
        Self {
            socket,
            outbox: Vec::new(),
            sent: 0,
            passing: None,
            is_write_closed: false,
            is_closed: false,
            inbox: Decoder::default(),
            scratch: Vec::with_capacity(CHUNK),
            silence: Duration::ZERO,
            timeout: SILENCE_TIMEOUT,
        }
    }

    /// Whether the daemon runs as root, or as this process's user.
    pub fn is_own_or_roots(&self) -> bool {
        let peer = getsockopt(&self.socket, PeerCredentials);
        peer.is_ok_and(|peer| peer.uid() == 0 || peer.uid() == nix::unistd::geteuid().as_raw())
    }

    /// Whether all has been sent, and more can be.
    pub fn has_room(&self) -> bool {
        self.outbox.is_empty() && !self.is_write_closed
    }

    /// Whether the socket is open and has nothing to read, as it should be between jobs.
    pub fn is_idle(&self) -> bool {
        let mut socket = [PollFd::new(&self.socket, PollFlags::IN)];
        !self.is_write_closed && poll(&mut socket, Duration::ZERO) == Ok(0)
    }

    /// Has `descriptors` travel with the next byte that is queued.
    pub fn pass(&mut self, descriptors: Vec<Arc<OwnedFd>>) {
        self.passing = (!descriptors.is_empty()).then_some((self.outbox.len(), descriptors));
    }

    fn send_some(&mut self) -> Result<usize, Errno> {
        let rest = &self.outbox[self.sent..];
        let (bytes, fds) = match &self.passing {
            Some((at, fds)) if *at == self.sent => (rest, fds.iter().map(AsFd::as_fd).collect()),
            Some((at, _)) => (&rest[..at - self.sent], Vec::new()),
            None => (rest, Vec::new()),
        };
        let count = send_with_fds(&self.socket, bytes, &fds, SendFlags::DONTWAIT)?;
        self.passing.take_if(|(at, _)| *at == self.sent);
        Ok(count)
    }

    /// Sends what the socket takes without waiting, and tells whether it took any.
    pub fn send(&mut self) -> Result<bool, Refusal> {
        if self.outbox.is_empty() || self.is_write_closed {
            return Ok(false);
        }
        match self.send_some() {
            Ok(count) => {
                self.sent += count;
                if self.sent == self.outbox.len() {
                    self.outbox.clear();
                    self.sent = 0;
                }
                return Ok(true);
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(Errno::PIPE | Errno::CONNRESET) => self.is_write_closed = true,
            Err(error) => return Err(lost(&error.to_string())),
        }
        Ok(false)
    }

    /// Waits briefly for the socket or for `others`, takes in what the daemon sent, and tells
    /// which of `others` can be read.
    pub fn wait<const N: usize>(
        &mut self,
        others: [Option<BorrowedFd>; N],
    ) -> Result<[bool; N], Refusal> {
        let mut wanted = PollFlags::IN;
        wanted.set(PollFlags::OUT, !self.outbox.is_empty() && !self.is_write_closed);
        let mut fds = vec![PollFd::from_borrowed_fd(self.socket.as_fd(), wanted)];
        fds.extend(others.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)));
        let began = Instant::now();
        match poll(&mut fds, TICK) {
            Ok(_) | Err(Errno::INTR) => self.silence += began.elapsed().min(TICK),
            Err(error) => return Err(lost(&error.to_string())),
        }
        let mut events = fds[1..].iter().map(|fd| !fd.revents().is_empty());
        let ready = others.map(|fd| fd.is_some() && events.next() == Some(true));
        if !(fds[0].revents() - PollFlags::OUT).is_empty() {
            self.receive()?;
        }
        if self.silence > self.timeout {
            let timeout = format_time(self.timeout.as_millis() as u64);
            return Err(lost(&format!("it has not answered for {timeout}")));
        }
        Ok(ready)
    }

    fn receive(&mut self) -> Result<(), Refusal> {
        self.scratch.clear();
        let buffer = spare_capacity(&mut self.scratch);
        match rustix::net::recv(&self.socket, buffer, RecvFlags::DONTWAIT) {
            Ok((0, _)) | Err(Errno::CONNRESET) => {
                self.is_closed = true;
                return Err(lost("it closed the connection"));
            }
            Ok(_) => {
                self.inbox.push(&self.scratch);
                self.silence = Duration::ZERO;
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(error) => return Err(lost(&error.to_string())),
        }
        Ok(())
    }

    pub fn next_frame(&mut self) -> Result<Option<Frame>, Refusal> {
        self.inbox.next_frame().map_err(|_| garbled("bytes that are no frame"))
    }
}

pub(super) fn send_with_fds(
    socket: impl AsFd,
    bytes: &[u8],
    fds: &[BorrowedFd],
    flags: SendFlags,
) -> Result<usize, Errno> {
    let message = SendAncillaryMessage::ScmRights(fds);
    let mut space = vec![MaybeUninit::uninit(); message.size()];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() && !control.push(message) {
        return Err(Errno::NOBUFS);
    }
    rustix::net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, flags | SendFlags::NOSIGNAL)
}

pub(super) fn queue_empty(kind: u8, outbox: &mut Vec<u8>) {
    outbox.extend([kind, 0, 0, 0, 0]);
}

pub(super) fn poll(fds: &mut [PollFd], limit: Duration) -> Result<usize, Errno> {
    let limit = Timespec::try_from(limit).map_err(|_| Errno::INVAL)?;
    rustix::event::poll(fds, Some(&limit))
}

pub(super) fn parse<T: DeserializeOwned>(frame: &Frame) -> Result<T, Refusal> {
    serde_json::from_slice(&frame.payload).map_err(|error| {
        let (letter, error) = (char::from(frame.kind), excerpt(&error.to_string(), 200));
        garbled(&format!("an unreadable {letter} frame ({error})"))
    })
}

pub(super) fn garbled(what: &str) -> Refusal {
    Refusal::host(format!(
        "the daemon sent {what}: check that the socket is jaild's, and that this client is as new"
    ))
}

fn lost(why: &str) -> Refusal {
    Refusal::new(
        RefusalCode::ConnectionLost,
        format!("lost the daemon: {why}: see jaild's log, then run the job again"),
    )
}
