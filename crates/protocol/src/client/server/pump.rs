//! Moves bytes between a WebSocket and local streams. Neither direction ever waits for the other.

use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::io::{self, Read};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::net::{SendFlags, Shutdown};
use tungstenite::{Bytes, Error, Message, WebSocket};

use super::transport::Transport;

const CHUNK: usize = 64 << 10;

struct Pump {
    socket: WebSocket<Transport>,
    /// A side is None once its reader has gone. With two, each message starts with a side's number.
    sides: Vec<Option<UnixStream>>,
    /// The rest of a message, and its side. No more is read until it has been taken.
    pending: Option<(usize, Bytes)>,
    /// The WebSocket holds bytes that the network has not taken. No more is given to it.
    is_write_blocked: bool,
    /// The server reads no more, though its last frames may still be on the way.
    is_write_closed: bool,
}

/// Returns when the server hangs up, or all of `streams` have.
pub fn pump(socket: WebSocket<Transport>, streams: Vec<UnixStream>) -> Result<(), Box<Error>> {
    let nonblocking = || -> io::Result<()> {
        socket.get_ref().tcp().set_nonblocking(true)?;
        streams.iter().try_for_each(|stream| stream.set_nonblocking(true))
    };
    nonblocking().map_err(Error::Io)?;
    let sides = streams.into_iter().map(Some).collect();
    let mut pump =
        Pump { socket, sides, pending: None, is_write_blocked: false, is_write_closed: false };
    while pump.sides.iter().any(Option::is_some) {
        let has_more = pump.receive()?;
        pump.send();
        pump.wait(has_more).map_err(Error::Io)?;
    }
    // The Close is optional: dropping the connection ends the job too.
    Ok(pump.socket.close(None)?)
}

impl Pump {
    /// Passes one message on. True if another may be in a buffer, which `poll` can't see.
    fn receive(&mut self) -> Result<bool, Box<Error>> {
        if self.pending.is_none() {
            match self.socket.read() {
                Ok(Message::Binary(bytes)) => self.route(bytes),
                Ok(Message::Close(_)) => return Err(Error::ConnectionClosed.into()),
                Ok(_) => {}
                Err(Error::Io(error)) if error.kind() == WouldBlock => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
        let Some((side, bytes)) = self.pending.take() else { return Ok(true) };
        let Some(stream) = &self.sides[side] else { return Ok(true) };
        match retry_on_intr(|| rustix::net::send(stream, &bytes, SendFlags::NOSIGNAL)) {
            Ok(count) if count == bytes.len() => {}
            Ok(count) => self.pending = Some((side, bytes.slice(count..))),
            Err(rustix::io::Errno::AGAIN) => self.pending = Some((side, bytes)),
            Err(_) => self.close(side),
        }
        Ok(self.pending.is_none())
    }

    fn route(&mut self, message: Bytes) {
        let side = message.first().map(|side| usize::from(*side));
        match (self.sides.len(), side.filter(|side| *side < self.sides.len())) {
            (1, _) => self.pending = Some((0, message)),
            (_, Some(side)) if message.len() > 1 => self.pending = Some((side, message.slice(1..))),
            // The server closed this side: its reader gets what has come, and then EOF.
            (_, Some(side)) => {
                let shut = |stream: &UnixStream| rustix::net::shutdown(stream, Shutdown::Write);
                self.sides[side].take_if(|stream| shut(stream).is_err());
            }
            (_, None) => {}
        }
    }

    fn send(&mut self) {
        let flushed = self.socket.flush();
        self.record_write(flushed);
        for side in 0..self.sides.len() {
            let may_send = self.may_send();
            let Some(stream) = self.sides[side].as_mut().filter(|_| may_send) else { continue };
            let mut chunk = [0; 1 + CHUNK];
            match stream.read(&mut chunk[1..]) {
                Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {}
                Ok(0) | Err(_) => self.close(side),
                Ok(count) => {
                    chunk[0] = side as u8;
                    self.send_message(&chunk[usize::from(self.sides.len() == 1)..=count]);
                }
            }
        }
    }

    fn may_send(&self) -> bool {
        !self.is_write_blocked && !self.is_write_closed
    }

    fn close(&mut self, side: usize) {
        if self.sides[side].take().is_some() && self.sides.len() > 1 {
            self.send_message(&[side as u8]);
        }
    }

    fn send_message(&mut self, bytes: &[u8]) {
        let sent = self.socket.send(Message::Binary(Bytes::copy_from_slice(bytes)));
        self.record_write(sent);
    }

    fn record_write(&mut self, written: Result<(), Error>) {
        self.is_write_blocked =
            matches!(&written, Err(Error::Io(error)) if error.kind() == WouldBlock);
        self.is_write_closed |= written.is_err() && !self.is_write_blocked;
    }

    fn wait(&mut self, has_buffered: bool) -> io::Result<()> {
        let wanted = |reads: bool, writes: bool| {
            let mut flags = PollFlags::empty();
            flags.set(PollFlags::IN, reads);
            flags.set(PollFlags::OUT, writes);
            flags
        };
        let pending_side = self.pending.as_ref().map(|(side, _)| *side);
        let open =
            self.sides.iter().enumerate().filter_map(|(side, it)| Some((side, it.as_ref()?)));
        let watch = |(side, stream)| {
            PollFd::new(stream, wanted(self.may_send(), pending_side == Some(side)))
        };
        let mut watched: Vec<_> = open.clone().map(watch).collect();
        if watched.is_empty() {
            return Ok(());
        }
        // A broken connection is always ready, so it is watched only while something can follow.
        let network = wanted(pending_side.is_none(), self.is_write_blocked);
        let tcp = self.socket.get_ref().tcp();
        watched.extend((!network.is_empty()).then(|| PollFd::new(tcp, network)));
        let is_orphaned = pending_side.is_some_and(|side| self.sides[side].is_none());
        let limit = (has_buffered || is_orphaned).then(Default::default);
        retry_on_intr(|| poll(&mut watched, limit.as_ref()))?;
        let has_gone = |(_, fd): &(_, &PollFd)| fd.revents().contains(PollFlags::HUP);
        let gone: Vec<_> = open.zip(&watched).filter(has_gone).map(|((side, _), _)| side).collect();
        gone.into_iter().for_each(|side| self.close(side));
        Ok(())
    }
}
