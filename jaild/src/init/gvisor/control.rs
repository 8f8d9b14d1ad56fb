//! Calls to gVisor's control server: a JSON object each way, on a Unix socket.

use std::io::{BufReader, IoSlice, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use jaild::common::channel::send_packet;
use jaild::common::error::{Context, Error, Result};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::Deserialize;
use serde_json::{Value, json};

/// An answer is untrusted once the job runs.
const MAX_ANSWER: u64 = 16 << 10;

/// A connection, which carries one call at a time.
pub struct Control(UnixStream);

#[derive(Deserialize)]
struct Answer {
    success: bool,
    err: String,
    result: Value,
}

/// The server's socket and two connections to it. The server admits only those of its own uid.
pub fn sockets() -> Result<(OwnedFd, [Control; 2])> {
    let make = || -> std::io::Result<_> {
        let socket = || {
            net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)
        };
        // The jail's network namespace has no other process that could take the name.
        let (server, address) = (socket()?, SocketAddrUnix::new_abstract_name(b"gvisor")?);
        net::bind(&server, &address)?;
        net::listen(&server, 2)?;
        let connect = || socket().and_then(|it| net::connect(&it, &address).map(|()| it));
        Ok((server, [connect()?, connect()?].map(|it| Control(it.into()))))
    };
    make().context("make gVisor's control socket")
}

impl Control {
    pub fn call(&self, method: &str, argument: Value, files: &[BorrowedFd]) -> Result<Value> {
        self.send(method, argument, files)?;
        self.receive()
    }

    pub fn send(&self, method: &str, argument: Value, files: &[BorrowedFd]) -> Result<()> {
        let call = json!({"method": method, "arg": argument}).to_string();
        send_packet(self.as_fd(), &[IoSlice::new(call.as_bytes())], files).context("reach gVisor")
    }

    pub fn receive(&self) -> Result<Value> {
        let bytes = BufReader::new((&self.0).take(MAX_ANSWER));
        let answer = Answer::deserialize(&mut serde_json::Deserializer::from_reader(bytes))
            .context("hear from gVisor")?;
        if answer.success { Ok(answer.result) } else { Err(Error::new("use gVisor", answer.err)) }
    }
}

impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
