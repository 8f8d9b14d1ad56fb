//! One client's socket. It is read and written at once, and writing never makes a job wait.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use jaild_protocol::frame::{self, Decoder, Frame};
use jaild_protocol::{Refusal, RefusalCode};
use rustix::net::{RecvFlags, SendFlags};
use serde::Serialize;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::time::Instant;

use super::passed::{Allowance, Passed};
use crate::channel::receive_packet;
use crate::failure::Failure;
use crate::sys;

const READ_SIZE: usize = 64 << 10;
/// With more than this unsent, output waits unframed, so that tiny writes cost no extra memory.
const OUTBOX_TARGET: usize = 256 << 10;
const OUTPUT_KINDS: [u8; 2] = [frame::STDOUT, frame::STDERR];

thread_local! {
    /// One for all clients, since nothing stays in it between reads.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_SIZE]);
}

/// Bytes a second. A transfer gets the idle time-out, and more time at this rate as it moves.
const MIN_RATE: f64 = 65536.0;

/// The time that a client earns by moving `bytes`.
pub fn time_for(bytes: u64) -> Duration {
    Duration::from_secs_f64(bytes as f64 / MIN_RATE)
}

/// Why a job, or a whole connection, goes no further.
#[derive(Debug)]
pub enum Abort {
    /// The client hung up, or stalled for too long.
    Gone,
    /// It sent what is not the protocol. It is told so, and then cut off.
    Junk(Refusal),
    /// This job gets no verdict. The connection may bring another.
    Refused(Refusal),
}

impl Abort {
    pub fn malformed(message: String) -> Self {
        Self::Junk(Refusal::new(RefusalCode::Malformed, message))
    }
}

impl From<Refusal> for Abort {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Failure> for Abort {
    fn from(failure: Failure) -> Self {
        Self::Refused(failure.into())
    }
}

pub struct Client {
    socket: AsyncFd<OwnedFd>,
    /// The same socket, watched for nothing but a hang-up, which counts even behind unread input.
    hangup: AsyncFd<OwnedFd>,
    decoder: Decoder,
    /// A frame that came before its time.
    held: Option<Frame>,
    /// Descriptors that came ahead of the end of their `J` frame.
    pub passed: Option<Passed>,
    allowance: Allowance,
    has_ended: bool,
    outbox: Vec<u8>,
    sent: usize,
    backlog: [VecDeque<u8>; 2],
    pub last_sent: Instant,
    /// How far the client would have come by reading at [`MIN_RATE`], but no later than now.
    pub paced_until: Instant,
}

impl Client {
    pub fn new(socket: OwnedFd, allowance: Allowance) -> io::Result<Self> {
        Ok(Self {
            hangup: sys::watch(socket.try_clone()?, Interest::PRIORITY)?,
            socket: sys::watch(socket, Interest::READABLE | Interest::WRITABLE)?,
            decoder: Decoder::default(),
            held: None,
            passed: None,
            allowance,
            has_ended: false,
            outbox: Vec::new(),
            sent: 0,
            backlog: Default::default(),
            last_sent: Instant::now(),
            paced_until: Instant::now(),
        })
    }

    /// For the builder, which asks the kernel who the caller is.
    pub fn share_socket(&self) -> io::Result<OwnedFd> {
        self.socket.get_ref().try_clone()
    }

    /// The client has shut its write side, and every frame has been taken.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Starts the time that the client has for reading an answer.
    pub fn restart_pace(&mut self) {
        self.paced_until = Instant::now();
    }

    pub fn hold(&mut self, frame: Frame) {
        self.held = Some(frame);
    }

    pub fn is_holding(&self) -> bool {
        self.held.is_some()
    }

    pub fn unsent(&self) -> usize {
        self.outbox.len() - self.sent + self.backlog.iter().map(VecDeque::len).sum::<usize>()
    }

    /// `stream` is 0 for stdout and 1 for stderr.
    pub fn send_output(&mut self, stream: usize, bytes: &[u8]) {
        if self.has_room() {
            frame::encode_split(OUTPUT_KINDS[stream], bytes, &mut self.outbox);
        } else {
            self.backlog[stream].extend(bytes);
        }
    }

    /// Goes ahead of any backlog of output, so the caller flushes first where the order matters.
    pub fn send(&mut self, kind: u8, payload: &[u8]) -> Result<(), Abort> {
        frame::encode(kind, payload, &mut self.outbox)
            .map_err(|error| Refusal::host(error.to_string()).into())
    }

    pub fn send_json(&mut self, kind: u8, value: &impl Serialize) -> Result<(), Abort> {
        frame::encode_json(kind, value, &mut self.outbox)
            .map_err(|error| Refusal::host(error.to_string()).into())
    }

    /// Whether more can be queued at once, in order and without piling up.
    pub fn has_room(&self) -> bool {
        self.outbox.len() < OUTBOX_TARGET && self.backlog.iter().all(VecDeque::is_empty)
    }

    /// Writes what the socket takes right now.
    pub fn flush_now(&mut self) -> Result<(), Abort> {
        while self.unsent() > 0 {
            if self.outbox.is_empty() {
                for (backlog, kind) in self.backlog.iter_mut().zip(OUTPUT_KINDS) {
                    let piece: Vec<u8> =
                        backlog.drain(..backlog.len().min(OUTBOX_TARGET)).collect();
                    frame::encode_split(kind, &piece, &mut self.outbox);
                }
            }
            match rustix::net::send(
                &self.socket,
                &self.outbox[self.sent..],
                SendFlags::NOSIGNAL | SendFlags::DONTWAIT,
            ) {
                Ok(length) => {
                    (self.sent, self.last_sent) = (self.sent + length, Instant::now());
                    self.paced_until =
                        self.last_sent.min(self.paced_until + time_for(length as u64));
                }
                Err(rustix::io::Errno::AGAIN) => return Ok(()),
                Err(_) => return Err(Abort::Gone),
            }
            if self.sent == self.outbox.len() {
                (self.outbox, self.sent) = (Vec::new(), 0);
            }
        }
        // An idle connection keeps no buffer.
        self.backlog = Default::default();
        Ok(())
    }

    /// Makes some progress in either direction, and returns a frame if one is whole and the
    /// caller is `listening`. May be cancelled.
    pub async fn step(&mut self, listening: bool) -> Result<Option<Frame>, Abort> {
        tokio::task::coop::consume_budget().await;
        if listening {
            if let Some(frame) = self.held.take() {
                return Ok(Some(frame));
            }
            if let Some(frame) =
                self.decoder.next_frame().map_err(|error| Abort::malformed(error.to_string()))?
            {
                return Ok(Some(frame));
            }
        }
        let unsent = self.unsent();
        self.flush_now()?;
        if self.unsent() != unsent {
            return Ok(None);
        }
        tokio::select! {
            // The next step writes. Should that fill the socket, the kernel announces its next room.
            ready = self.socket.writable(), if unsent > 0 => ready.map_err(|_| Abort::Gone)?.clear_ready(),
            ready = self.socket.readable(), if listening && !self.has_ended => {
                let mut ready = ready.map_err(|_| Abort::Gone)?;
                match BUFFER.with_borrow_mut(|buffer| {
                    let (length, descriptors) = receive_packet(self.socket.as_fd(), buffer, RecvFlags::DONTWAIT)?;
                    self.decoder.push(&buffer[..length]);
                    io::Result::Ok((length, descriptors))
                }) {
                    Ok((0, _)) if !self.decoder.is_empty() => {
                        return Err(Abort::malformed("the connection ended inside a frame: send as many bytes as its length says".into()));
                    }
                    Ok((0, _)) => self.has_ended = true,
                    Ok((_, descriptors)) if descriptors.is_empty() => {}
                    // Which job each set is for would be a guess.
                    Ok(_) if self.passed.is_some() => {
                        return Err(Abort::malformed("descriptors came twice for one job: pass them all at once, with its J frame".into()));
                    }
                    Ok((_, descriptors)) => self.passed = Some(Passed::new(descriptors, &self.allowance)),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => ready.clear_ready(),
                    Err(_) => return Err(Abort::Gone),
                }
            }
            ready = self.hangup.ready(Interest::PRIORITY) => match ready {
                Ok(mut ready) if !ready.ready().is_read_closed() => ready.clear_ready(),
                _ => return Err(Abort::Gone),
            },
        }
        Ok(None)
    }
}
