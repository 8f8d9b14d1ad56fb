"""The standard streams of the student's code."""

from __future__ import annotations

import io
import os
import sys
from os import lseek, pread, write
from types import FrameType
from typing import Any

from jaild_channel import ORIGINAL_BUILTINS

__builtins__ = ORIGINAL_BUILTINS

# Up to this many writes reach the test one by one, since a mock may count them.
_MAX_WRITES = 1000
_MAX_EMPTY_READS = 100


class Output:
    """Keeps what is printed until the next message, up to a cap for each test and stream."""

    def __init__(self, cap: int) -> None:
        self.cap = cap
        self.writes: list[tuple[int, bytearray]] = []
        self.left = {1: cap, 2: cap}
        self.is_forked = self.sends_descriptors = False
        # What child processes and C code write goes to a file without a name.
        self.read = {1: 0, 2: 0}
        self.files = {number: _unnamed_file() for number in self.read}
        for number, file in self.files.items():
            os.dup2(file, number)
        os.register_at_fork(after_in_child=lambda: setattr(self, "is_forked", True))
        self.streams = [_Stream(self, number).as_text() for number in (1, 2)]
        self.restart()

    def restart(self) -> None:
        self.left = dict.fromkeys(self.left, self.cap)
        if any(stream.closed for stream in self.streams):
            self.streams = [_Stream(self, number).as_text() for number in (1, 2)]
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__ = self.streams  # type: ignore[misc]

    def add(self, number: int, data: Any) -> None:
        if self.is_forked:
            write(number, data)
            return
        left, writes = self.left[number], self.writes
        self.left[number] = left - len(data)
        if left >= 0 and len(writes) >= _MAX_WRITES and writes[-1][0] == number:
            writes[-1][1].extend(data[:left])
        elif left >= 0:
            writes.append((number, bytearray(data[:left])))

    def notices(self) -> list[tuple[Any, ...]]:
        notices: list[tuple[Any, ...]] = []
        if self.writes:
            writes, self.writes = self.writes, []
            texts = ((number, data.decode("utf-8", "surrogateescape")) for number, data in writes)
            notices = [("print", *it) for it in texts]
            notices += [("cut", number) for number, left in self.left.items() if left < 0]
        for number, file in self.files.items() if self.sends_descriptors else ():
            start, self.read[number] = self.read[number], lseek(file, 0, os.SEEK_END)
            if self.read[number] > start:
                notices.append(("write", number, pread(file, self.cap, start)))
        return notices


def _unnamed_file() -> int:
    """gVisor has no O_TMPFILE, and importing tempfile would slow each start."""
    path = f"/tmp/{os.urandom(8).hex()}"
    file = os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR | os.O_APPEND, 0o600)
    os.unlink(path)
    return file


class _Stream(io.RawIOBase):
    def __init__(self, output: Output, number: int) -> None:
        self.output, self.number = output, number
        self.name = "<stdout>" if number == 1 else "<stderr>"

    def as_text(self) -> io.TextIOWrapper:
        errors = "strict" if self.number == 1 else "backslashreplace"
        return io.TextIOWrapper(self, "utf-8", errors, write_through=True)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.number

    def write(self, data: Any) -> int:
        self.output.add(self.number, data)
        return len(data)


class NoInput(io.RawIOBase):
    """An empty stdin, which `exit` can't close. It ends a top-level loop that keeps asking."""

    name = "<stdin>"

    def __init__(self) -> None:
        self.reads = 0
        self.is_loading = False

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def close(self) -> None:
        pass

    def readinto(self, _: Any) -> int:
        self.reads += 1
        if self.is_loading and self.reads > _MAX_EMPTY_READS:
            # A bare `except` would catch this, so raise it again from inside the handler.
            frame: FrameType | None = sys._getframe(1)
            while frame:
                frame.f_trace = _leave if frame.f_code.co_filename.startswith("/work/") else None
                frame = frame.f_back
            sys.settrace(lambda *_: None)
            raise SystemExit
        return 0


def _leave(_: FrameType, event: str, __: Any) -> Any:
    if event == "line":
        raise SystemExit
    return _leave
