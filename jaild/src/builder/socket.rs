//! The socket that clients connect to.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, lchown};
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::net::{
    AddressFamily, SocketAddrUnix, SocketFlags, SocketType, bind, connect, listen, socket_with,
};

use jaild::common::error::{Context, Error, Hint, Result};
use jaild::common::log;

/// Where clients come from.
pub enum Listener {
    /// The policy process has checked the folder. The gid is that of the group that may connect.
    Path(PathBuf, Option<u32>),
    /// systemd listens, and keeps clients waiting across a restart.
    Activated(OwnedFd),
    /// The one jailctl that started this daemon sends its connections over stdin.
    Private,
}

/// A socket file, which is removed when this is dropped.
pub struct SocketFile {
    path: PathBuf,
    inode: u64,
}

impl Listener {
    /// Fails where the socket could not be made, before any work is done for it.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Path(path, _) => is_stale(path).map(drop),
            Self::Activated(_) | Self::Private => Ok(()),
        }
    }

    pub fn open(self) -> Result<(OwnedFd, Option<SocketFile>)> {
        match self {
            Self::Path(path, gid) => {
                create(&path, gid).map(|(listener, file)| (listener, Some(file)))
            }
            Self::Activated(listener) => Ok((listener, None)),
            Self::Private => {
                Ok((rustix::stdio::stdin().try_clone_to_owned().context("use stdin")?, None))
            }
        }
    }
}

fn address(path: &Path) -> Result<(OwnedFd, SocketAddrUnix)> {
    let address = SocketAddrUnix::new(path)
        .context(format_args!("listen on {}", path.display()))
        .hint("Give a socket path of at most 107 bytes")?;
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok((
        socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)
            .context("make a socket")?,
        address,
    ))
}

/// Whether a dead daemon's socket is at `path`. Anything else that is there is an error.
fn is_stale(path: &Path) -> Result<bool> {
    let (socket, address) = address(path)?;
    let refuse = |cause| {
        Err(Error::new(format_args!("listen on {}", path.display()), cause)
            .hint("Give another path with --socket"))
    };
    match fs::symlink_metadata(path) {
        Err(_) => Ok(false),
        Ok(metadata) if !metadata.file_type().is_socket() => {
            refuse("a file that is no socket is there")
        }
        Ok(_) if connect(socket, &address) == Err(Errno::CONNREFUSED) => Ok(true),
        Ok(_) => refuse("another daemon is already using it"),
    }
}

fn create(path: &Path, gid: Option<u32>) -> Result<(OwnedFd, SocketFile)> {
    let step = || format!("listen on {}", path.display());
    let hint = "Give a path in a folder that jaild may write, with --socket";
    if is_stale(path)? {
        fs::remove_file(path).context(step()).hint(hint)?;
    }
    let (listener, address) = address(path)?;
    let mask = if rustix::process::geteuid().is_root() { 0o117 } else { 0o177 };
    let umask = rustix::process::umask(Mode::from_raw_mode(mask));
    let listening = bind(listener.as_fd(), &address).and_then(|()| listen(&listener, 4096));
    rustix::process::umask(umask);
    listening.context(step()).hint(hint)?;
    let file =
        SocketFile { path: path.into(), inode: fs::symlink_metadata(path).context(step())?.ino() };
    lchown(path, None, gid).context("give the socket to the group jaild")?;
    Ok((listener, file))
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        // A newer daemon may have put its own there.
        if fs::symlink_metadata(&self.path).is_ok_and(|metadata| metadata.ino() == self.inode) {
            if let Err(error) = fs::remove_file(&self.path) {
                log::warn(format_args!("could not remove {}: {error}", self.path.display()));
            }
        }
    }
}
