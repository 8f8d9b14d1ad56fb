//! Connecting to a daemon's socket, and explaining why that failed.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::wire::SILENCE_TIMEOUT;
use super::{local_groups, quoted_path};
use crate::text::printable;
use crate::{DEFAULT_SOCKET, Refusal, RefusalCode};

pub(super) fn dial(path: &Path) -> Result<UnixStream, Refusal> {
    let connect = || {
        let address = SocketAddrUnix::new(path)?;
        let (family, flags) = (AddressFamily::UNIX, SocketFlags::CLOEXEC);
        let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None)?;
        // Bounds the wait for room in the listener's backlog.
        set_socket_timeout(&socket, Timeout::Send, Some(SILENCE_TIMEOUT))?;
        retry_on_intr(|| rustix::net::connect(&socket, &address))?;
        Ok(socket.into())
    };
    connect().map_err(|errno| {
        Refusal::new(
            RefusalCode::Unreachable,
            format!("can't reach jaild at {}: {}", quoted_path(path), why(path, errno)),
        )
    })
}

fn why(path: &Path, errno: Errno) -> String {
    let start = if path == Path::new(DEFAULT_SOCKET) {
        "start it with `sudo systemctl start jaild.socket`, or by hand with `sudo jaild`".into()
    } else {
        format!("check the path, or start it with `sudo jaild --socket {}`", quoted_path(path))
    };
    let is_socket = || fs::metadata(path).is_ok_and(|found| found.file_type().is_socket());
    match errno {
        Errno::NOENT | Errno::NOTDIR => format!("there is no such socket: {start}"),
        Errno::CONNREFUSED if is_socket() => format!("jaild is not running: {start}"),
        Errno::CONNREFUSED => "that is not a socket: name the one that jaild listens on".into(),
        Errno::ACCESS | Errno::PERM => format!("permission denied: {}", how_to_get_access(path)),
        Errno::NAMETOOLONG => "the path is too long for a socket: keep it within 107 bytes".into(),
        Errno::AGAIN => "it accepts no connections: see its log, and restart it".into(),
        other => other.to_string(),
    }
}

fn how_to_get_access(socket: &Path) -> String {
    // The deepest part of the path that can be seen is the one that denies access.
    let visible = socket.ancestors().find_map(|path| Some((path, fs::metadata(path).ok()?)));
    let Some((path, found)) = visible else { return "check its folder's permissions".into() };
    let needed = if found.is_dir() { 0o010 } else { 0o020 };
    if found.gid() == 0 || found.mode() & needed == 0 {
        return format!(
            "{} is open to no group that you can join: use sudo, or have the administrator open \
             it to the group 'jaild' (`groupadd --system jaild`, then restart jaild) and add you",
            quoted_path(path)
        );
    }
    let group = group_name(found.gid()).unwrap_or_else(|| found.gid().to_string());
    format!("join the group '{group}' with `sudo usermod -aG {group} $USER`, then log in again")
}

fn group_name(gid: u32) -> Option<String> {
    local_groups().ok()?.iter().find(|(_, id)| *id == gid).map(|(name, _)| printable(name))
}
