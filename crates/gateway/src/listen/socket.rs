//! The address that `--listen` names, and the socket there.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use jaild_protocol::Refusal;
use jaild_protocol::text::quoted;
use rustix::fs::Mode;
use rustix::process::umask;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, UnixListener, UnixStream};

use crate::{Options, log};

const BACKLOG: u32 = 4096;

pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

pub enum Listener {
    Tcp(TcpListener),
    /// With its file's path and inode.
    Unix(UnixListener, PathBuf, u64),
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

impl Address {
    pub fn of(options: &Options) -> Result<Self, Refusal> {
        let address = Self::parse(&options.listen).map_err(|why| {
            Refusal::request(format!(
                "can't listen on {}: {why}: write it like 127.0.0.1:4000, [::1]:4000, \
                 0.0.0.0:4000 for every network, or unix:PATH",
                quoted(&options.listen)
            ))
        })?;
        match address {
            Self::Tcp(tcp) if options.no_keys && !tcp.ip().to_canonical().is_loopback() => {
                Err(Refusal::request(format!(
                    "with --no-keys, anyone who can reach {tcp} could run programs here: listen \
                     on loopback or a Unix socket, or give --keys (see `jailctl key add`)"
                )))
            }
            address => Ok(address),
        }
    }

    fn parse(text: &str) -> io::Result<Self> {
        if text.contains("://") {
            return Err(io::Error::other("that is a URL"));
        }
        match text.strip_prefix("unix:").or(text.contains('/').then_some(text)) {
            Some("") => Err(io::Error::other("the path is missing")),
            Some(path) => Ok(Self::Unix(path.into())),
            // Of a name's addresses, IPv4 is the one that every client tries.
            None => (text.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6).map(Self::Tcp))
                .ok_or_else(|| io::Error::other("the name has no address")),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(address) => write!(out, "http://{address}"),
            Self::Unix(path) => write!(out, "unix:{}", path.display()),
        }
    }
}

impl Listener {
    /// Also gives the address that it has, with the real port.
    pub async fn open(address: &Address, mode: u32) -> Result<(Self, Address), Refusal> {
        let opened = match address {
            Address::Tcp(address) => open_tcp(*address),
            Address::Unix(path) => open_unix(path, mode).await,
        };
        opened.map_err(|error| {
            let hint = match error.kind() {
                ErrorKind::AddrInUse => "stop what listens there, or give another --listen",
                ErrorKind::AddrNotAvailable => "give an address of this host",
                ErrorKind::PermissionDenied => "give a port above 1023, or a folder of your own",
                ErrorKind::NotFound => "make its folder first",
                _ => "give another --listen",
            };
            Refusal::request(format!("can't listen on {address}: {error}: {hint}"))
        })
    }

    pub async fn accept(&self) -> io::Result<Box<dyn Stream>> {
        Ok(match self {
            Listener::Tcp(listener) => Box::new(listener.accept().await?.0),
            Listener::Unix(listener, ..) => Box::new(listener.accept().await?.0),
        })
    }
}

fn open_tcp(address: SocketAddr) -> io::Result<(Listener, Address)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted connections inherit both options. Keepalive finds a caller whose host has vanished.
    socket.set_nodelay(true)?;
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    let address = Address::Tcp(socket.local_addr()?);
    Ok((Listener::Tcp(socket.listen(BACKLOG)?), address))
}

async fn open_unix(path: &Path, mode: u32) -> io::Result<(Listener, Address)> {
    if let Ok(found) = fs::symlink_metadata(path) {
        if !found.file_type().is_socket() {
            return Err(io::Error::other("a file that is no socket is there"));
        }
        let answer = UnixStream::connect(path).await;
        if answer.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
            fs::remove_file(path)?;
        }
    }
    // Use the umask, since a chmod after the bind would leave the socket too open for a moment.
    let usual = umask(Mode::from_raw_mode(!mode & 0o777));
    let listener = UnixListener::bind(path);
    umask(usual);
    let listener = Listener::Unix(listener?, path.into(), fs::symlink_metadata(path)?.ino());
    Ok((listener, Address::Unix(path.into())))
}

impl Drop for Listener {
    fn drop(&mut self) {
        let Listener::Unix(_, path, inode) = &*self else { return };
        let is_own = fs::symlink_metadata(path).is_ok_and(|found| found.ino() == *inode);
        if let Some(Err(error)) = is_own.then(|| fs::remove_file(path)) {
            log::note(&format!("can't remove {}: {error}", path.display()));
        }
    }
}
