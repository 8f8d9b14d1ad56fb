"""The files that a job starts with. Those on disk are listed first, and read as they are sent."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ._errors import Refusal
from ._frames import CHUNK
from ._result import Executable

MAX_ENTRIES = 10_000
OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY


def is_plain_name(name: str) -> bool:
    """Whether the protocol accepts the name. Such a name can't escape its folder."""
    try:
        parts = name.encode().split(b"/")
    except UnicodeEncodeError:
        return False
    is_plain = all(part not in (b"", b".", b"..") and b"\0" not in part for part in parts)
    return is_plain and len(parts) <= 32 and len(name.encode()) <= 1024


def ancestors(name: str) -> list[str]:
    """`a`, `a/b` and `a/b/c` for `a/b/c`."""
    parts = name.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]


def read_range(descriptor: int, start: int, size: int, what: str) -> Iterator[bytes]:
    end = start + size
    while start < end:
        data = os.pread(descriptor, min(CHUNK, end - start), start)
        if not data:
            raise Refusal("request", f"{what} shrank while it was sent: run the job again")
        start += len(data)
        yield data


@dataclass
class Entry:
    """A file, folder or link: bytes in memory, or what was `seen` at `path`."""

    name: str
    data: bytes = b""
    path: str = ""
    seen: os.stat_result | None = None
    link: str | None = None
    # The SHA-256 of the bytes that were sent from disk.
    digest: bytes = b""

    @property
    def is_folder(self) -> bool:
        return self.seen is not None and stat.S_ISDIR(self.seen.st_mode)

    @property
    def size(self) -> int:
        return (
            self.seen.st_size if self.seen and stat.S_ISREG(self.seen.st_mode) else len(self.data)
        )

    def spec(self, into: str | None) -> dict[str, Any]:
        spec: dict[str, Any] = {"name": self.name}
        if into:
            spec["into"] = into
        if self.link is not None:
            return spec | {"link": self.link}
        if self.seen:
            spec["mtime"] = self.seen.st_mtime
        if self.is_folder:
            return spec | {"folder": True}
        if isinstance(self.data, Executable) or (self.seen and self.seen.st_mode & stat.S_IXUSR):
            spec["executable"] = True
        return spec | {"size": self.size}

    def contents(self) -> Iterator[bytes]:
        if not self.seen:
            yield self.data
        elif stat.S_ISREG(self.seen.st_mode):
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            try:
                if not os.path.samestat(self.seen, os.fstat(descriptor)):
                    raise Refusal(
                        "request",
                        f"{self.path!r} was replaced while it was sent: run the job again",
                    )
                digest = hashlib.sha256()
                for data in read_range(descriptor, 0, self.size, repr(self.path)):
                    digest.update(data)
                    yield data
                self.digest = digest.digest()
            finally:
                os.close(descriptor)


class Tree:
    """What goes into one folder of the jail, a folder before its contents."""

    def __init__(self, into: str | None = None) -> None:
        """`into` names a copied folder, which takes links too. None is /work."""
        self.into = into
        self.entries: dict[str, Entry] = {}
        # The reason why each name was left out.
        self.skipped: dict[str, str] = {}

    def add(self, entry: Entry) -> None:
        self.entries[entry.name] = entry
        if len(self.entries) > MAX_ENTRIES:
            raise Refusal(
                "request", f"more than {MAX_ENTRIES} files and folders can't be copied: send fewer"
            )

    def add_path(self, name: str, path: str) -> None:
        """`path` itself may be a link. Links inside a folder are never followed."""
        path = os.path.realpath(path)
        seen = os.stat(path)
        if not stat.S_ISDIR(seen.st_mode) and not stat.S_ISREG(seen.st_mode):
            raise Refusal(
                "request", f"{path!r} is not a file or folder: read it, and give its bytes"
            )
        if name != "." or not stat.S_ISDIR(seen.st_mode):
            self.add(Entry(name, path=path, seen=seen))
        if stat.S_ISDIR(seen.st_mode):
            self._add_contents(os.open(path, OPEN_FOLDER), "" if name == "." else f"{name}/", path)

    def _add_contents(self, folder: int, prefix: str, path: str) -> None:
        try:
            for part in sorted(os.listdir(folder)):
                self._add_part(folder, part, Entry(prefix + part, path=os.path.join(path, part)))
        finally:
            os.close(folder)

    def _add_part(self, folder: int, part: str, entry: Entry) -> None:
        entry.seen = os.stat(part, dir_fd=folder, follow_symlinks=False)
        mode = entry.seen.st_mode
        if stat.S_ISLNK(mode):
            entry.link = os.readlink(part, dir_fd=folder)
        needed = os.R_OK | os.X_OK if entry.is_folder else os.R_OK
        if not is_plain_name(entry.name):
            self.skipped[entry.name] = "its name is too long, too deep or not UTF-8"
        elif entry.link is not None and not self.into:
            self.skipped[entry.name] = "it is a link"
        elif entry.link is not None:
            if entry.link.encode(errors="replace") == os.fsencode(entry.link):
                self.add(entry)
            else:
                self.skipped[entry.name] = "its target is not UTF-8"
        elif not entry.is_folder and not stat.S_ISREG(mode):
            self.skipped[entry.name] = "it is not a regular file"
        elif self.into and not os.access(part, needed, dir_fd=folder, effective_ids=True):
            self.skipped[entry.name] = "you can't read it"
        else:
            self.add(entry)
            if entry.is_folder:
                inner = os.open(part, OPEN_FOLDER | os.O_NOFOLLOW, dir_fd=folder)
                self._add_contents(inner, f"{entry.name}/", entry.path)
