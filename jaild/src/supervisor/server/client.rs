//! One client's socket. It is read and written at once, and writing never makes a job wait.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use jaild_protocol::frame::{self, Decoder, Frame};
use jaild_protocol::{Refusal, RefusalCode, WindowSize};
use rustix::net::SendFlags;
use serde::Serialize;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::Instant;

use super::caller_socket::{CallerSocket, Read};
use super::ipc::when_some;
use super::passed::Passed;
use super::sys;
use jaild::common::error::Error;
use jaild::common::request::MAX_TAKEN;

/// With more than this unsent, output waits unframed, so that tiny writes cost no extra memory.
const OUTBOX_TARGET: usize = 256 << 10;
const OUTPUT_KINDS: [u8; 2] = [frame::STDOUT, frame::STDERR];

thread_local! {
    /// One for all clients, since nothing stays in it between reads.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; MAX_TAKEN]);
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
    /// Its stream of frames is broken. It is told why, and then cut off.
    Protocol(Refusal),
    /// This job gets no verdict. The connection may bring another.
    Refused(Refusal),
}

impl Abort {
    pub fn malformed(message: String) -> Self {
        Self::Protocol(Refusal::new(RefusalCode::Malformed, message))
    }
}

impl From<Refusal> for Abort {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Self::Refused(error.into())
    }
}

type TakeTask = JoinHandle<Result<Passed, Error>>;

pub struct Client {
    /// A duplicate of the socket, watched for nothing but a hang-up, which counts even behind unread
    /// input. It is declared first, so that it is closed first.
    hangup: AsyncFd<OwnedFd>,
    socket: AsyncFd<Rc<CallerSocket>>,
    decoder: Decoder,
    /// A frame of the next request, which came while this one is still served.
    held: Option<Frame>,
    /// Descriptors that came ahead of the end of their `J` frame.
    pub passed: Option<Passed>,
    /// Bytes that came with descriptors, and the task that has those taken. No read comes between.
    taking: Option<(Vec<u8>, TakeTask)>,
    /// From the last `T` frame.
    pub window: WindowSize,
    /// An `A` frame has come since the last request, so `F` frames may outlast the job.
    pub has_updated: bool,
    has_ended: bool,
    outbox: Vec<u8>,
    sent: usize,
    backlog: [VecDeque<u8>; 2],
    pub last_sent: Instant,
    /// How far the client would have come by reading at [`MIN_RATE`], but no later than now.
    pub paced_until: Instant,
}

impl Client {
    pub fn new(socket: CallerSocket) -> io::Result<Self> {
        Ok(Self {
            hangup: sys::watch(socket.as_fd().try_clone_to_owned()?, Interest::PRIORITY)?,
            socket: sys::watch(Rc::new(socket), Interest::READABLE | Interest::WRITABLE)?,
            decoder: Decoder::default(),
            held: None,
            passed: None,
            taking: None,
            window: WindowSize::default(),
            has_updated: false,
            has_ended: false,
            outbox: Vec::new(),
            sent: 0,
            backlog: Default::default(),
            last_sent: Instant::now(),
            paced_until: Instant::now(),
        })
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
            match self.decoder.next_frame().map_err(|error| Abort::malformed(error.to_string()))? {
                Some(Frame { kind: frame::WINDOW_SIZE, payload }) => {
                    self.window = WindowSize::parse(&payload).map_err(Abort::Protocol)?;
                    return Ok(None);
                }
                Some(frame) => {
                    self.has_updated |= frame.kind == frame::UPDATE;
                    return Ok(Some(frame));
                }
                None => {}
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
            ready = self.socket.readable(), if listening && !self.has_ended && self.taking.is_none() => {
                let mut ready = ready.map_err(|_| Abort::Gone)?;
                BUFFER.with_borrow_mut(|buffer| {
                    match self.socket.get_ref().read(buffer) {
                        Ok(Read::Bytes(0)) if !self.decoder.is_empty() => {
                            return Err(Abort::malformed("the connection ended inside a frame: send as many bytes as its length says".into()));
                        }
                        Ok(Read::Bytes(0)) => self.has_ended = true,
                        Ok(Read::Bytes(length)) => self.decoder.push(&buffer[..length]),
                        Ok(Read::Peeked(length)) => {
                            let task = spawn_local(Passed::take(self.socket.get_ref().clone(), length));
                            self.taking = Some((buffer[..length].to_vec(), task));
                        }
                        Err(rustix::io::Errno::AGAIN) => ready.clear_ready(),
                        Err(_) => return Err(Abort::Gone),
                    }
                    Ok(())
                })?;
            }
            taken = when_some(self.taking.as_mut().map(|(_, task)| task)) => {
                self.decoder.push(&self.taking.take().map(|(bytes, _)| bytes).unwrap_or_default());
                // The bytes may still be in the socket, so the connection can't go on.
                let taken = taken.map_err(|_| Abort::Gone)?;
                let taken = taken.map_err(|error| Abort::Protocol(error.into()))?;
                // Which job each set is for would be a guess.
                if !taken.is_empty() && self.passed.replace(taken).is_some() {
                    return Err(Abort::malformed("descriptors came twice for one job: pass them all at once, with its J frame".into()));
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
