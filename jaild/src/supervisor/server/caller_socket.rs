//! A caller's socket, handled so that no descriptor in it is ever released by the supervisor.
//!
//! Releasing one can block for as long as its sender likes: a socket may linger, and a FUSE file waits
//! for its server. Both reading past a descriptor and closing the socket that holds it would release it.

use std::cell::Cell;
use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::time::Duration;

use jaild::common::request::Request;
use rustix::io::Result;
use rustix::net::{RecvAncillaryBuffer, RecvFlags, ReturnFlags, Shutdown, recv, recvmsg, shutdown};
use tokio::sync::Mutex;

use super::builder::BuilderClient;

/// With more sockets than this waiting to be closed, no further client is accepted.
const MAX_CLOSING: usize = 32;
/// Where the host can't start a helper for this long, the supervisor closes the socket itself.
const MAX_RETRIES: u32 = 30;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct CallerSocket {
    /// None only while it is dropped.
    fd: Option<OwnedFd>,
    pub closer: Rc<Closer>,
}

/// Has the builder's helpers close the sockets that still hold unread data.
pub struct Closer {
    pub builder: Rc<BuilderClient>,
    /// One at a time, so that jobs wait behind at most one of them.
    turn: Mutex<()>,
    waiting: Cell<usize>,
}

pub enum Read {
    /// This many bytes, or 0 at the end of the stream.
    Bytes(usize),
    /// This many bytes are in the buffer. They are still in the socket too, and descriptors may be with them.
    Peeked(usize),
}

impl CallerSocket {
    pub fn new(fd: OwnedFd, closer: &Rc<Closer>) -> Result<Self> {
        let socket = Self { fd: Some(fd), closer: closer.clone() };
        // Otherwise a read would drop an out-of-band byte, and the descriptors sent with it.
        rustix::net::sockopt::set_socket_oobinline(&socket, true).map(|()| socket)
    }

    /// Never waits.
    pub fn read(&self, buffer: &mut [u8]) -> Result<Read> {
        let (flags, mut no_room) = (RecvFlags::DONTWAIT, RecvAncillaryBuffer::default());
        let peeked =
            recvmsg(self, &mut [IoSliceMut::new(buffer)], &mut no_room, flags | RecvFlags::PEEK)?;
        match peeked.bytes {
            0 => Ok(Read::Bytes(0)),
            length if peeked.flags.contains(ReturnFlags::CTRUNC) => Ok(Read::Peeked(length)),
            length => Ok(Read::Bytes(recv(self, &mut buffer[..length], flags)?.0)),
        }
    }
}

impl Drop for CallerSocket {
    fn drop(&mut self) {
        let Some(fd) = self.fd.take() else { return };
        // After the shutdown nothing more can arrive.
        let unread = shutdown(&fd, Shutdown::Both)
            .and_then(|()| recv(&fd, &mut [0], RecvFlags::DONTWAIT | RecvFlags::PEEK));
        if unread.is_ok_and(|(length, _)| length == 0) {
            return;
        }
        self.closer.waiting.set(self.closer.waiting.get() + 1);
        tokio::task::spawn_local(self.closer.clone().close(fd));
    }
}

impl Closer {
    pub fn new(builder: Rc<BuilderClient>) -> Self {
        Self { builder, turn: Mutex::new(()), waiting: Cell::new(0) }
    }

    /// The helper lets go of the socket last, by exiting.
    async fn close(self: Rc<Self>, socket: OwnedFd) {
        let _turn = self.turn.lock().await;
        let mut helper = self.builder.take_passed(socket.as_fd(), 0).await;
        for _ in 0..MAX_RETRIES {
            if helper.is_ok() {
                break;
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
            helper = self.builder.take_passed(socket.as_fd(), 0).await;
        }
        drop(socket);
        self.waiting.set(self.waiting.get() - 1);
        match helper {
            Ok((id, _)) => self.builder.send_or_log(&Request::ReleasePassed(id)),
            Err(error) => tracing::warn!("{error}"),
        }
    }

    /// Keeps a flood of such sockets from using up the supervisor's descriptors.
    pub async fn wait_for_room(&self) {
        if self.waiting.get() > MAX_CLOSING {
            drop(self.turn.lock().await);
        }
    }
}

impl AsFd for CallerSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_ref().expect("it is open until it is dropped").as_fd()
    }
}

impl AsRawFd for CallerSocket {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
