//! Typed messages with descriptors, between the daemon's own processes.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg,
    sendmsg, socketpair,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::common::error::{Context, Result};

/// A longer message travels in a memfd, behind the other descriptors.
const MAX_PACKET: usize = 4096;
const IN_PACKET: u8 = 0;
const IN_MEMFD: u8 = 1;
const MAX_MEMFD: u64 = 64 << 20;
const MAX_DESCRIPTORS: usize = 64;
const SEND_TIMEOUT: Duration = Duration::from_secs(10);

/// One end of a socket pair, which sends `Out` and receives `In`.
pub struct Channel<Out, In>(OwnedFd, PhantomData<(Out, In)>);

/// A message, and the descriptors that came with it.
pub struct Received<M> {
    pub message: M,
    pub descriptors: Descriptors,
}

pub struct Descriptors(std::vec::IntoIter<OwnedFd>);

impl Descriptors {
    /// The next one, in the order that they were sent.
    pub fn take(&mut self) -> Result<OwnedFd> {
        self.0.next().ok_or(io::ErrorKind::InvalidData).context("take a descriptor from a message")
    }

    /// Gives each of `names` the next descriptor.
    pub fn take_named(&mut self, names: Vec<String>) -> Result<Vec<(String, OwnedFd)>> {
        names.into_iter().map(|name| Ok((name, self.take()?))).collect()
    }
}

pub fn pair<A, B>() -> Result<(Channel<A, B>, Channel<B, A>)> {
    socket_pair().map(|(one, other)| (one.into(), other.into()))
}

pub fn socket_pair() -> Result<(OwnedFd, OwnedFd)> {
    let (one, other) =
        socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
            .context("make a socket pair")?;
    for end in [&one, &other] {
        set_socket_timeout(end, Timeout::Send, Some(SEND_TIMEOUT))
            .context("set a socket's time-out")?;
    }
    Ok((one, other))
}

impl<Out: Serialize, In: DeserializeOwned> Channel<Out, In> {
    pub fn send(&self, message: &Out, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
        if bytes.len() < MAX_PACKET {
            let parts = [IoSlice::new(&[IN_PACKET]), IoSlice::new(&bytes)];
            return send_packet(self.as_fd(), &parts, descriptors);
        }
        let bulk = sealed_memfd(&bytes)?;
        let descriptors = [descriptors, &[bulk.as_fd()]].concat();
        send_packet(self.as_fd(), &[IoSlice::new(&[IN_MEMFD])], &descriptors)
    }

    /// Waits for a message. None once the other end has closed.
    pub fn recv(&self) -> io::Result<Option<Received<In>>> {
        self.recv_with(RecvFlags::empty(), true)
    }

    /// As [`Self::recv`], but fails with `WouldBlock` and does not wait.
    pub fn try_recv(&self) -> io::Result<Option<Received<In>>> {
        self.recv_with(RecvFlags::DONTWAIT, true)
    }

    /// As [`Self::recv`], for an untrusted sender: the message must fit in one packet.
    pub fn recv_short(&self) -> io::Result<Option<Received<In>>> {
        self.recv_with(RecvFlags::empty(), false)
    }

    /// As [`Self::recv_short`], without waiting.
    pub fn try_recv_short(&self) -> io::Result<Option<Received<In>>> {
        self.recv_with(RecvFlags::DONTWAIT, false)
    }

    fn recv_with(&self, flags: RecvFlags, allow_memfd: bool) -> io::Result<Option<Received<In>>> {
        let mut packet = [0; MAX_PACKET];
        let (length, mut descriptors) = recv_packet(self.as_fd(), &mut packet, flags)?;
        let message = match &packet[..length] {
            [] => return Ok(None),
            [IN_PACKET, bytes @ ..] => postcard::from_bytes(bytes).map_err(io::Error::other)?,
            [IN_MEMFD] if allow_memfd => {
                from_memfd(descriptors.pop().ok_or(io::ErrorKind::InvalidData)?)?
            }
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        Ok(Some(Received { message, descriptors: Descriptors(descriptors.into_iter()) }))
    }
}

/// Stores a value that the builder passes on without decoding it.
pub fn to_memfd(value: &impl Serialize) -> io::Result<OwnedFd> {
    sealed_memfd(&postcard::to_stdvec(value).map_err(io::Error::other)?)
}

pub fn from_memfd<T: DeserializeOwned>(memfd: OwnedFd) -> io::Result<T> {
    let memfd = File::from(memfd);
    let size = Some(memfd.metadata()?.len()).filter(|size| *size <= MAX_MEMFD);
    let mut bytes = vec![0; size.ok_or(io::ErrorKind::FileTooLarge)? as usize];
    memfd.read_exact_at(&mut bytes, 0)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

/// Sealed, so that one reader can't change what the next one gets.
pub fn sealed_memfd(bytes: &[u8]) -> io::Result<OwnedFd> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut memfd = File::from(memfd_create("message", flags)?);
    memfd.write_all(bytes)?;
    fcntl_add_seals(&memfd, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
    Ok(memfd.into())
}

pub fn send_packet(
    socket: BorrowedFd,
    parts: &[IoSlice],
    descriptors: &[BorrowedFd],
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::ErrorKind::ArgumentListTooLong.into());
    }
    rustix::io::retry_on_intr(|| sendmsg(socket, parts, &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// One packet's length and descriptors. The length is 0 once the other end has closed.
pub fn recv_packet(
    socket: BorrowedFd,
    packet: &mut [u8],
    flags: RecvFlags,
) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = loop {
        match recvmsg(
            socket,
            &mut [IoSliceMut::new(packet)],
            &mut control,
            flags | RecvFlags::CMSG_CLOEXEC,
        ) {
            // A peer that closed with a message unread causes one reset; what it sent is behind that.
            Err(rustix::io::Errno::INTR | rustix::io::Errno::CONNRESET) => {}
            other => break other?,
        }
    };
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    if received.flags.intersects(ReturnFlags::TRUNC | ReturnFlags::CTRUNC) {
        return Err(io::Error::other("a message arrived incomplete (too many open files?)"));
    }
    Ok((received.bytes, descriptors))
}

impl<Out, In> From<OwnedFd> for Channel<Out, In> {
    fn from(socket: OwnedFd) -> Self {
        Self(socket, PhantomData)
    }
}

impl<Out, In> From<Channel<Out, In>> for OwnedFd {
    fn from(channel: Channel<Out, In>) -> Self {
        channel.0
    }
}

impl<Out, In> AsFd for Channel<Out, In> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl<Out, In> AsRawFd for Channel<Out, In> {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
