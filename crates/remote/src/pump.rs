//! Moves bytes between a WebSocket and local streams. Neither direction ever waits for the other.

use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::io::{self, Read};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::net::{SendFlags, Shutdown};
use tungstenite::{Bytes, Error, Message, WebSocket};

use crate::transport::Transport;

const CHUNK: usize = 64 << 10;

struct Pump {
    socket: WebSocket<Transport>,
    /// With two, each message starts with its side's number. None once its reader has gone.
    sides: Vec<Option<UnixStream>>,
    /// The rest of a message, and its side. No more is read until it has been taken.
    arrived: Option<(usize, Bytes)>,
    /// The WebSocket holds bytes that the network has not taken. No more is given to it.
    is_clogged: bool,
    /// The server reads no more, though its last frames may still be on the way.
    is_deaf: bool,
}

/// Returns when the server hangs up, or all of `streams` have.
pub fn pump(socket: WebSocket<Transport>, streams: Vec<UnixStream>) -> Result<(), Box<Error>> {
    let nonblocking = || -> io::Result<()> {
        socket.get_ref().tcp().set_nonblocking(true)?;
        streams.iter().try_for_each(|stream| stream.set_nonblocking(true))
    };
    nonblocking().map_err(Error::Io)?;
    let sides = streams.into_iter().map(Some).collect();
    let mut pump = Pump { socket, sides, arrived: None, is_clogged: false, is_deaf: false };
    while pump.sides.iter().any(Option::is_some) {
        let has_more = pump.receive()?;
        pump.send();
        pump.wait(has_more).map_err(Error::Io)?;
    }
    // A courtesy: dropping the connection ends the job just as well.
    Ok(pump.socket.close(None)?)
}

impl Pump {
    /// Passes one message on. True if another may be waiting in a buffer, where `poll` is blind.
    fn receive(&mut self) -> Result<bool, Box<Error>> {
        if self.arrived.is_none() {
            match self.socket.read() {
                Ok(Message::Binary(bytes)) => self.sort(bytes),
                Ok(Message::Close(_)) => return Err(Error::ConnectionClosed.into()),
                Ok(_) => {}
                Err(Error::Io(error)) if error.kind() == WouldBlock => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
        let Some((side, bytes)) = self.arrived.take() else { return Ok(true) };
        let Some(stream) = &self.sides[side] else { return Ok(true) };
        match retry_on_intr(|| rustix::net::send(stream, &bytes, SendFlags::NOSIGNAL)) {
            Ok(count) if count == bytes.len() => {}
            Ok(count) => self.arrived = Some((side, bytes.slice(count..))),
            Err(rustix::io::Errno::AGAIN) => self.arrived = Some((side, bytes)),
            Err(_) => self.close(side),
        }
        Ok(self.arrived.is_none())
    }

    fn sort(&mut self, message: Bytes) {
        let side = message.first().map(|side| usize::from(*side));
        match (self.sides.len(), side.filter(|side| *side < self.sides.len())) {
            (1, _) => self.arrived = Some((0, message)),
            (_, Some(side)) if message.len() > 1 => self.arrived = Some((side, message.slice(1..))),
            // Its reader gets what has come, and then the end.
            (_, Some(side)) => {
                let shut = |stream: &UnixStream| rustix::net::shutdown(stream, Shutdown::Write);
                self.sides[side].take_if(|stream| shut(stream).is_err());
            }
            (_, None) => {}
        }
    }

    fn send(&mut self) {
        let flushed = self.socket.flush();
        self.note(flushed);
        for side in 0..self.sides.len() {
            let may_send = self.may_send();
            let Some(stream) = self.sides[side].as_mut().filter(|_| may_send) else { continue };
            let mut chunk = [0; 1 + CHUNK];
            match stream.read(&mut chunk[1..]) {
                Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {}
                Ok(0) | Err(_) => self.close(side),
                Ok(count) => {
                    chunk[0] = side as u8;
                    self.post(&chunk[usize::from(self.sides.len() == 1)..=count]);
                }
            }
        }
    }

    fn may_send(&self) -> bool {
        !self.is_clogged && !self.is_deaf
    }

    fn close(&mut self, side: usize) {
        if self.sides[side].take().is_some() && self.sides.len() > 1 {
            self.post(&[side as u8]);
        }
    }

    fn post(&mut self, bytes: &[u8]) {
        let sent = self.socket.send(Message::Binary(Bytes::copy_from_slice(bytes)));
        self.note(sent);
    }

    fn note(&mut self, written: Result<(), Error>) {
        self.is_clogged = matches!(&written, Err(Error::Io(error)) if error.kind() == WouldBlock);
        self.is_deaf |= written.is_err() && !self.is_clogged;
    }

    fn wait(&mut self, is_hurried: bool) -> io::Result<()> {
        let wanted = |reads: bool, writes: bool| {
            let mut flags = PollFlags::empty();
            flags.set(PollFlags::IN, reads);
            flags.set(PollFlags::OUT, writes);
            flags
        };
        let owed = self.arrived.as_ref().map(|(side, _)| *side);
        let open =
            self.sides.iter().enumerate().filter_map(|(side, it)| Some((side, it.as_ref()?)));
        let watch =
            |(side, stream)| PollFd::new(stream, wanted(self.may_send(), owed == Some(side)));
        let mut watched: Vec<_> = open.clone().map(watch).collect();
        if watched.is_empty() {
            return Ok(());
        }
        // A broken connection is always ready, so it is watched only while something can follow.
        let network = wanted(owed.is_none(), self.is_clogged);
        let tcp = self.socket.get_ref().tcp();
        watched.extend((!network.is_empty()).then(|| PollFd::new(tcp, network)));
        let is_orphaned = owed.is_some_and(|side| self.sides[side].is_none());
        let limit = (is_hurried || is_orphaned).then(Default::default);
        retry_on_intr(|| poll(&mut watched, limit.as_ref()))?;
        let has_gone = |(_, fd): &(_, &PollFd)| fd.revents().contains(PollFlags::HUP);
        let gone: Vec<_> = open.zip(&watched).filter(has_gone).map(|((side, _), _)| side).collect();
        gone.into_iter().for_each(|side| self.close(side));
        Ok(())
    }
}
