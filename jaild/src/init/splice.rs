//! `splice` and `sendfile` for the job, done so that nothing ever sleeps on a locked pipe.
//!
//! The kernel's own calls hold a pipe's lock while they wait for a socket or a terminal. Whoever then
//! reads, writes or closes that pipe waits too, and no signal ends the wait. So where one end is a socket
//! or a device, the data is copied here. Between pipes and files the kernel moves it.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use jaild_policy::Call;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, SeekFrom, fcntl_getfl, fstat, seek, sendfile, tell};
use rustix::io::{Errno, Result, pread, read, write};
use rustix::net::sockopt::{Timeout, socket_timeout};
use rustix::net::{RecvFlags, SendFlags, recv, send};
use rustix::pipe::{PipeFlags, SpliceFlags, pipe_with, splice, tee};
use syscalls::Sysno;

use crate::caller::{Caller, Pending};

/// The most that the kernel moves in one call.
const MAX_LENGTH: u64 = 0x7fff_f000;
const PIECE: usize = 64 << 10;
/// What a pipe or a terminal takes at once when it polls as writable.
const DEVICE_PIECE: usize = 4096;
/// Has the kernel restart the call or fail it with EINTR, as the signal's handler asks.
const ERESTARTSYS: Errno = Errno::from_raw_os_error(512);
/// After this long, no other thread is going to take a signal.
const UNTAKEN_SIGNAL: Duration = Duration::from_millis(15);

pub struct Transfer {
    caller: Caller,
    source: End,
    sink: End,
    is_sendfile: bool,
    flags: SpliceFlags,
    length: usize,
    moved: usize,
    /// Otherwise it waits for the sink.
    awaits_source: bool,
    started: Instant,
    /// Since when a signal for the whole process has been waiting for a thread to take it.
    signalled: Option<Instant>,
}

struct End {
    file: OwnedFd,
    kind: FileType,
    /// Where the caller keeps its offset, and the offset. None for the file's own position.
    offset: Option<(u64, u64)>,
}

impl Transfer {
    pub fn new(caller: Caller, call: &Call) -> Result<Self> {
        let is_sendfile = call.syscall() == Some(Sysno::sendfile);
        let [source, source_offset, sink, sink_offset, length, flags] = match call.args {
            [sink, source, offset, length, ..] if is_sendfile => {
                [source, offset, sink, 0, length, 0]
            }
            args => args,
        };
        let flags = SpliceFlags::from_bits_retain(flags as u32);
        let source = End::new(&caller, source, source_offset)?;
        let sink = End::new(&caller, sink, sink_offset)?;
        let is_valid = match source.kind {
            FileType::Fifo => !is_sendfile,
            FileType::Socket => sink.kind.is_fifo(),
            _ => is_sendfile || sink.kind.is_fifo(),
        };
        if !is_valid || flags.bits() > 0xf || (length as i64) < 0 {
            return Err(Errno::INVAL);
        }
        let (length, started) = (length.min(MAX_LENGTH) as usize, Instant::now());
        Ok(Self {
            caller,
            source,
            sink,
            is_sendfile,
            flags,
            length,
            moved: 0,
            awaits_source: true,
            started,
            signalled: None,
        })
    }

    pub fn awaited(&self) -> PollFd<'_> {
        match self.awaits_source {
            true => PollFd::new(&self.source.file, PollFlags::IN),
            false => PollFd::new(&self.sink.file, PollFlags::OUT),
        }
    }

    /// Moves what can be moved now. Returns the call's result, or None where the call would wait.
    pub fn advance(&mut self) -> Option<Result<i64>> {
        let stopped_by = loop {
            match self.step(self.length - self.moved) {
                Ok(length) => {
                    self.moved += length;
                    if length == 0 || self.moved == self.length || self.sink.kind.is_fifo() {
                        break None;
                    }
                }
                Err(Errno::AGAIN) => break Some(self.reason_not_to_wait()?),
                Err(errno) => break Some(errno),
            }
        };
        Some(self.finish(stopped_by))
    }

    fn finish(&self, stopped_by: Option<Errno>) -> Result<i64> {
        if stopped_by == Some(Errno::PIPE) {
            self.caller.signal(libc::SIGPIPE)?;
        }
        if let Some(errno) = stopped_by.filter(|_| self.moved == 0) {
            return Err(errno);
        }
        for (address, offset) in [self.source.offset, self.sink.offset].into_iter().flatten() {
            self.caller.write(address, &offset.to_ne_bytes())?;
        }
        Ok(self.moved as i64)
    }

    fn reason_not_to_wait(&mut self) -> Option<Errno> {
        self.awaits_source = !self.source.is_ready(PollFlags::IN);
        let (end, timeout) = match self.awaits_source {
            true => (&self.source, Timeout::Recv),
            false => (&self.sink, Timeout::Send),
        };
        let is_nonblocking = fcntl_getfl(&end.file).is_ok_and(|it| it.contains(OFlags::NONBLOCK))
            || end.kind.is_fifo() && self.flags.contains(SpliceFlags::NONBLOCK);
        let timeout = socket_timeout(&end.file, timeout).ok().flatten();
        if is_nonblocking
            || self.awaits_source && self.moved > 0
            || timeout.is_some_and(|timeout| self.started.elapsed() >= timeout)
        {
            return Some(Errno::AGAIN);
        }
        let since = self.signalled.take();
        match self.caller.pending_signal()? {
            Pending::Own => Some(ERESTARTSYS),
            Pending::Shared => {
                let since = self.signalled.insert(since.unwrap_or_else(Instant::now));
                (since.elapsed() >= UNTAKEN_SIGNAL).then_some(Errno::INTR)
            }
        }
    }

    /// Moves one piece, or fails with EAGAIN.
    fn step(&mut self, most: usize) -> Result<usize> {
        let (source, sink) = (&mut self.source, &mut self.sink);
        if most == 0 {
            return Ok(0);
        }
        if !source.can_sleep() && !sink.can_sleep() {
            let [from, to] =
                [&mut source.offset, &mut sink.offset].map(|it| it.as_mut().map(|it| &mut it.1));
            return match self.is_sendfile && !sink.kind.is_fifo() {
                true => sendfile(&sink.file, &source.file, from, most),
                false => splice(
                    &source.file,
                    from,
                    &sink.file,
                    to,
                    most,
                    self.flags | SpliceFlags::NONBLOCK,
                ),
            };
        }
        let has_device = source.kind.is_char_device() || sink.kind.is_char_device();
        if has_device && !(source.is_ready(PollFlags::IN) && sink.is_ready(PollFlags::OUT)) {
            return Err(Errno::AGAIN);
        }
        let mut piece = vec![0; most.min(if has_device { DEVICE_PIECE } else { PIECE })];
        let length = source.peek(&mut piece)?;
        if length == 0 {
            return Ok(0);
        }
        let taken = sink.put(&piece[..length])?;
        source.consume(&mut piece[..taken]).map(|()| taken)
    }
}

impl End {
    fn new(caller: &Caller, descriptor: u64, address: u64) -> Result<Self> {
        let file = caller.descriptor(descriptor)?;
        let kind = FileType::from_raw_mode(fstat(&file)?.st_mode);
        let offset = match (address, kind) {
            (0, _) => None,
            (_, FileType::Fifo) => return Err(Errno::SPIPE),
            (_, FileType::Socket) => return Err(Errno::INVAL),
            _ => Some((address, u64::from_ne_bytes(caller.read(address)?))),
        };
        Ok(Self { file, kind, offset })
    }

    fn can_sleep(&self) -> bool {
        matches!(self.kind, FileType::Socket | FileType::CharacterDevice)
    }

    /// An end that has hung up counts as ready, since using it gives an answer at once.
    fn is_ready(&self, event: PollFlags) -> bool {
        poll(&mut [PollFd::new(&self.file, event)], Some(&Timespec::default())) != Ok(0)
    }

    /// Reads, and leaves the data where it is. A device can't do that, so its piece is one that fits.
    fn peek(&self, piece: &mut [u8]) -> Result<usize> {
        match self.kind {
            FileType::Fifo => {
                let (copy, filler) = own_pipe()?;
                match tee(&self.file, &filler, piece.len(), SpliceFlags::NONBLOCK)? {
                    0 => Ok(0),
                    _ => read(&copy, piece),
                }
            }
            FileType::Socket => {
                Ok(recv(&self.file, piece, RecvFlags::PEEK | RecvFlags::DONTWAIT)?.0)
            }
            FileType::CharacterDevice => read(&self.file, piece),
            _ => pread(
                &self.file,
                piece,
                self.offset.map_or_else(|| tell(&self.file), |it| Ok(it.1))?,
            ),
        }
    }

    /// Drops the start of what was peeked at. Another reader may have taken it meanwhile.
    fn consume(&mut self, piece: &mut [u8]) -> Result<()> {
        let length = piece.len();
        let dropped = match (self.kind, &mut self.offset) {
            (FileType::Fifo, _) => {
                let (_bin, filler) = own_pipe()?;
                splice(&self.file, None, &filler, None, length, SpliceFlags::NONBLOCK).map(drop)
            }
            (FileType::Socket, _) => recv(&self.file, piece, RecvFlags::DONTWAIT).map(drop),
            (FileType::CharacterDevice, _) => Ok(()),
            (_, Some((_, offset))) => {
                *offset += length as u64;
                Ok(())
            }
            (_, None) => seek(&self.file, SeekFrom::Current(length as i64)).map(drop),
        };
        dropped.or_else(|errno| if errno == Errno::AGAIN { Ok(()) } else { Err(errno) })
    }

    /// Writes as much as fits now.
    fn put(&self, piece: &[u8]) -> Result<usize> {
        match self.kind {
            // Unlike a write, a splice can be told not to wait.
            FileType::Fifo => {
                let (staged, filler) = own_pipe()?;
                let length = write(&filler, piece)?;
                splice(&staged, None, &self.file, None, length, SpliceFlags::NONBLOCK)
            }
            FileType::Socket => send(&self.file, piece, SendFlags::DONTWAIT | SendFlags::NOSIGNAL),
            _ => write(&self.file, piece),
        }
    }
}

/// Its reading end, and its writing end.
fn own_pipe() -> Result<(OwnedFd, OwnedFd)> {
    pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)
}
