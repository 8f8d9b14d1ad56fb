"""Keeps /work and /tmp alike in both jails. Python's audit events tell when to look for changes."""

from __future__ import annotations

import os
import stat
import sys
from contextlib import suppress
from io import FileIO
from os import chmod, lstat, mkdir, readlink, rmdir, scandir, symlink, unlink, utime
from os.path import abspath, dirname
from typing import Any

from jaild_channel import ORIGINAL_BUILTINS

__builtins__ = ORIGINAL_BUILTINS

MAX_FILE_BYTES = 32 << 20
ROOTS = ("/work/", "/tmp/")
# Each jail keeps its own caches.
PRIVATE = ("/tmp/matplotlib", "/tmp/cache")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_CHANGES = frozenset(
    f"os.{name}"
    for name in (
        "mkdir",
        "remove",
        "rename",
        "rmdir",
        "chmod",
        "symlink",
        "link",
        "truncate",
        "utime",
    )
)
_SPAWNS = frozenset({"subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "os.spawn"})
_SETTINGS = frozenset({"os.putenv", "os.unsetenv", "os.chdir"})
EVENTS = _CHANGES | _SPAWNS | _SETTINGS | {"open", "sqlite3.connect"}
# A file may still be open, so the last few that were opened for writing are checked every time.
_MAX_OPEN = 8
# Another process raises no event here, so everything is checked for this many messages.
_SCANS_AFTER_SPAWN = 200

State = tuple[int, ...]


def _state(path: str) -> State | None:
    try:
        found = lstat(path)
    except OSError:
        return None
    if stat.S_ISDIR(found.st_mode):
        return (found.st_mode,)
    return (found.st_mode, found.st_size, found.st_ino, found.st_mtime_ns)


def is_private(path: str) -> bool:
    return any(f"{path}/".startswith(f"{it}/") for it in PRIVATE)


def scan(roots: tuple[str, ...] = ROOTS, skipped: tuple[str, ...] = PRIVATE) -> dict[str, State]:
    """The state of everything below `roots`, with each folder before what it holds."""
    found, folders = {}, list(roots)
    while folders:
        with suppress(OSError), scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.path not in skipped and (state := _state(entry.path)):
                    found[entry.path] = state
                    folders += [entry.path] * stat.S_ISDIR(state[0])
    return found


class Files:
    def __init__(self, known: dict[str, State]) -> None:
        # What the other jail has been told, or is not to be told.
        self.known = dict(known)
        self.opened: dict[str, bool] = {}
        self.needs_scan = self.has_new_settings = True
        self.scans_left = 0

    def restart(self) -> None:
        """A test starts. Looks once more at what the last one left open or running."""
        self.needs_scan |= bool(self.opened or self.scans_left)
        self.opened, self.scans_left = {}, 0

    def watch(self) -> None:
        sys.addaudithook(
            lambda event, details: self.note(event, details) if event in EVENTS else None
        )

    def note(self, event: str, details: tuple[Any, ...]) -> None:
        if event in _SETTINGS:
            self.has_new_settings = True
        elif event in _CHANGES:
            self.needs_scan = True
        elif event in _SPAWNS:
            self.scans_left = _SCANS_AFTER_SPAWN
        elif (event != "open" or details[2] & _WRITING) and not isinstance(details[0], int):
            with suppress(OSError, TypeError):
                path = abspath(os.fsdecode(details[0]))
                if path.startswith(ROOTS) and not is_private(path):
                    self.opened.pop(path, None)
                    self.opened[path] = True

    def changes(self) -> list[tuple[Any, ...]]:
        """A notice for each path that has changed: its mode, its time and its contents."""
        if not (self.opened or self.needs_scan or self.scans_left):
            return []
        states: dict[str, State | None] = {}
        if self.needs_scan or self.scans_left:
            self.scans_left = max(self.scans_left - 1, 0)
            found = scan()
            states.update((path, None) for path in reversed(self.known) if path not in found)
            states.update(found)
        states.update((path, _state(path)) for path in self.opened)
        # A file's time is too coarse to show a quick rewrite at the same size.
        changed = [
            it for it in states.items() if it[1] != self.known.get(it[0]) or self.opened.get(it[0])
        ]
        self.opened = dict.fromkeys(list(self.opened)[-_MAX_OPEN:], False)
        self.needs_scan = False
        notices = []
        for path, state in changed:
            self._remember(path, state)
            with suppress(OSError):
                notices.append(("file", path, *_read(path, state)))
        return notices

    def _remember(self, path: str, state: State | None) -> None:
        if state:
            self.known[path] = state
        else:
            self.known.pop(path, None)

    def apply(self, path: str, mode: int, time: int, data: Any) -> None:
        before = self.needs_scan, dict(self.opened)
        with suppress(OSError):
            self._write(path, mode, time, data)
        self.needs_scan, self.opened = before
        self._remember(path, _state(path))

    def _write(self, path: str, mode: int, time: int, data: Any) -> None:
        old = _state(path)
        is_kept = old and stat.S_IFMT(old[0]) == stat.S_IFMT(mode) and not stat.S_ISLNK(mode)
        if old and not is_kept:
            (rmdir if stat.S_ISDIR(old[0]) else unlink)(path)
        if not mode:
            return
        if not _state(dirname(path)):
            self.apply(dirname(path), stat.S_IFDIR | 0o755, 0, None)
        if stat.S_ISLNK(mode):
            return symlink(data, path)
        if stat.S_ISREG(mode):
            if is_kept:
                chmod(path, 0o600)
            # In place, since the other end of the test may have the file open.
            with FileIO(path, "w") as file:
                file.write(data)
            utime(path, ns=(time, time))
        elif not is_kept:
            mkdir(path)
        chmod(path, mode & 0o777)


def _read(path: str, state: State | None) -> tuple[int, int, Any]:
    if state is None:
        return 0, 0, None
    if stat.S_ISDIR(state[0]):
        return state[0], 0, None
    if stat.S_ISLNK(state[0]):
        return state[0], 0, readlink(path)
    if not stat.S_ISREG(state[0]) or state[1] > MAX_FILE_BYTES:
        raise OSError
    if not state[0] & stat.S_IRUSR:
        return state[0], state[3], b""
    with FileIO(path) as file:
        return state[0], state[3], file.readall()
