"""Writes what a job made into a folder of the caller's, never through a link."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from ._errors import Refusal, some_of
from ._files import OPEN_FOLDER, Entry, Tree
from ._reply import Collected


class FolderWriter:
    """One failure does not stop the other changes. `finish` reports them all."""

    def __init__(self, root: int, path: str) -> None:
        self._root, self._path = root, path
        self._failures: list[str] = []
        self.conflicts: list[str] = []

    def put(self, name: str, new: Collected, sent: Tree | None = None) -> None:
        """With `sent`, an entry that has changed on disk since it was sent is kept."""
        with self._noting_failure(name), self._parent(name, create=True) as (folder, part):
            old = _lstat(folder, part)
            if new.is_folder and old and stat.S_ISDIR(old.st_mode):
                return
            if sent and old and _version(old) != _version(sent.entries.get(name, Entry(name)).seen):
                self.conflicts.append(name)
            elif new.is_folder:
                if old:
                    os.unlink(part, dir_fd=folder)
                os.mkdir(part, dir_fd=folder)
            else:
                _replace(folder, part, new, old)

    def remove(self, sent: Entry) -> None:
        """Keeps an entry that has changed since it was sent, and any folder that holds one."""
        gone = suppress(FileNotFoundError, NotADirectoryError)
        with (
            self._noting_failure(sent.name),
            gone,
            self._parent(sent.name, create=False) as (folder, part),
        ):
            if sent.is_folder:
                with _opened(folder, part) as inner:
                    if not os.listdir(inner):
                        os.rmdir(part, dir_fd=folder)
            elif _version(_lstat(folder, part)) == _version(sent.seen):
                os.unlink(part, dir_fd=folder)

    def finish(self) -> None:
        if self._failures:
            raise Refusal(
                "host",
                f"the job ran, but some of its changes can't be written to {self._path!r} "
                f"({some_of(self._failures)}): put that right, and run it again",
            )

    @contextmanager
    def _noting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failures.append(f"{name!r}: {error.strerror or error}")

    @contextmanager
    def _parent(self, name: str, create: bool) -> Iterator[tuple[int, str]]:
        *parents, last = name.split("/")
        with ExitStack() as opened:
            folder = self._root
            for part in parents:
                if create and not _lstat(folder, part):
                    os.mkdir(part, dir_fd=folder)
                folder = opened.enter_context(_opened(folder, part))
            yield folder, last


def bring_back(
    store: FolderWriter, sent: Tree, came: dict[str, Collected], is_known: Callable[[str], bool]
) -> None:
    """Applies the difference between what was sent and what came.

    `is_known` tells whether a name's absence from `came` proves that the job deleted it.
    """
    for name, old in reversed(sent.entries.items()):
        new = came.get(name)
        if old.is_folder and not new.is_folder if new else is_known(name):
            store.remove(old)
    for name, new in came.items():
        if name not in sent.entries or _differs(sent.entries[name], new):
            store.put(name, new, sent)
    store.finish()


def _differs(old: Entry, new: Collected) -> bool:
    if old.is_folder or new.is_folder or old.link or new.link or not old.seen:
        return (old.is_folder, old.link) != (new.is_folder, new.link)
    # A time loses its last digits as a JSON number.
    is_touched = new.mtime is not None and abs(new.mtime - old.seen.st_mtime) > 1e-5
    was_executable = bool(old.seen.st_mode & stat.S_IXUSR)
    return (
        is_touched
        or new.executable != was_executable
        or hashlib.sha256(new.data).digest() != old.digest
    )


@contextmanager
def _opened(folder: int, part: str) -> Iterator[int]:
    inner = os.open(part, OPEN_FOLDER | os.O_NOFOLLOW, dir_fd=folder)
    try:
        yield inner
    finally:
        os.close(inner)


def _lstat(folder: int, part: str) -> os.stat_result | None:
    try:
        return os.stat(part, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


def _version(found: os.stat_result | None) -> tuple[int, int, int] | None:
    return (found.st_mode, found.st_size, found.st_mtime_ns) if found else None


def _replace(folder: int, part: str, new: Collected, old: os.stat_result | None) -> None:
    """A rename leaves the old contents whole on a failure, and other hard links to them alone."""
    draft = f".jaild-{os.urandom(8).hex()}"
    try:
        if new.link is not None:
            os.symlink(new.link, draft, dir_fd=folder)
        else:
            _write(folder, draft, new, old if old and stat.S_ISREG(old.st_mode) else None)
        os.rename(draft, part, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        if _lstat(folder, draft):
            os.unlink(draft, dir_fd=folder)


def _write(folder: int, part: str, new: Collected, old: os.stat_result | None) -> None:
    mode = 0o777 if new.executable else 0o666
    if old:
        mode = old.st_mode & 0o777
        if new.executable != bool(mode & stat.S_IXUSR):
            mode = mode | stat.S_IXUSR | (mode & 0o044) >> 2 if new.executable else mode & 0o666
    with open(
        os.open(part, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder), "wb"
    ) as file:
        file.write(new.data)
        file.flush()
        if old:
            # Only root can keep any owner, and others only a group of their own.
            with suppress(PermissionError):
                os.fchown(file.fileno(), old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
            os.fchmod(file.fileno(), mode)
        if new.mtime is not None:
            os.utime(file.fileno(), (new.mtime, new.mtime))
