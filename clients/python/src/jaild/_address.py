"""Finding the daemon's socket, and explaining a failure to reach it."""

from __future__ import annotations

import errno
import grp
import os
import shlex
import stat
from pathlib import Path

from ._errors import Unreachable

DEFAULT_SOCKET = "/run/jaild/jaild.sock"


def socket_path(named: str | os.PathLike[str] | None) -> str:
    return os.fspath(named or os.environ.get("JAILD_SOCKET") or DEFAULT_SOCKET)


def unreachable(path: str, error: OSError) -> Unreachable:
    message = f"can't reach jaild at {path!r}: {_why(path, error)}"
    return Unreachable("host", message, code="unreachable")


def _why(path: str, error: OSError) -> str:
    if path == DEFAULT_SOCKET:
        start = "start it with `sudo systemctl start jaild` or `sudo jaild`, or name a socket in JAILD_SOCKET"
    else:
        start = f"check the path, or start it with `sudo jaild --socket {shlex.quote(path)}`"
    if error.errno in (errno.ENOENT, errno.ENOTDIR):
        return f"there is no such socket: {start}"
    if error.errno == errno.ECONNREFUSED:
        if Path(path).is_socket():
            return f"jaild is not running: {start}"
        return "that is not a socket: name the one that jaild listens on"
    if isinstance(error, PermissionError):
        return f"permission denied: {_how_to_get_access(Path(path))}"
    if isinstance(error, BlockingIOError):
        return "it accepts no connections: see its log, and restart it"
    if error.errno == errno.EMFILE:
        return "this process has too many open files: run fewer jobs at once, or raise `ulimit -n`"
    return error.strerror or str(error)


def _how_to_get_access(socket: Path) -> str:
    # If a folder on the path denies access, it is the deepest one that stat can see.
    visible = next((path for path in (socket, *socket.parents) if os.path.exists(path)), Path("/"))
    found = visible.stat()
    needed = stat.S_IXGRP if stat.S_ISDIR(found.st_mode) else stat.S_IWGRP
    if found.st_gid == 0 or not found.st_mode & needed:
        return (
            f"{str(visible)!r} is open to no group that you can join: use sudo, or have the administrator "
            "open it to the group 'jaild' (`groupadd --system jaild`, then restart jaild) and add you"
        )
    try:
        group = grp.getgrgid(found.st_gid).gr_name
    except KeyError:
        group = str(found.st_gid)
    return f"join the group '{group}' with `sudo usermod -aG {group} $USER`, then log in again"
