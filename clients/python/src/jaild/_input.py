"""A job's standard input, from whatever the caller has."""

from __future__ import annotations

import enum
import io
import os
import stat
import threading
from collections import deque
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, Final

from ._errors import Refusal
from ._frames import CHUNK, encode, split


class Pipe(enum.Enum):
    PIPE = "PIPE"


PIPE: Final = Pipe.PIPE
"""As the `stdin` of `stream`: the input comes from `write` and `close_input`."""


def as_bytes(data: object) -> bytes:
    if isinstance(data, str):
        try:
            return data.encode(errors="surrogateescape")
        except UnicodeEncodeError as error:
            raise Refusal(
                "request", f"the text is not valid Unicode ({error}): give bytes"
            ) from None
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    raise Refusal("request", f"input and contents are bytes or str, not {type(data).__name__}")


class Input:
    """Frames that wait to be sent. Any thread may add to them.

    A source that can be read only once is left alone until the job has started, so a
    resubmission loses none of it.
    """

    def __init__(self, wake: Callable[[], None]) -> None:
        self.is_streamed = False
        # A regular file: its descriptor, where the input starts, and its size.
        self.seekable: tuple[int, int, int] | None = None
        # A pipe or terminal, to be read when it is ready.
        self.descriptor: int | None = None
        self.async_source: AsyncIterable[Any] | None = None
        self._source: Iterable[Any] | None = None
        self._wake = wake
        self._frames: deque[Iterator[bytes]] = deque()
        self._changed = threading.Condition()
        self._is_ended = False
        self._is_abandoned = False
        self._error: BaseException | None = None

    def attach(self, source: Any, may_seek: bool, cleanup: ExitStack) -> None:
        self.is_streamed = source is not None
        if isinstance(source, os.PathLike):
            # Without O_NONBLOCK, opening a FIFO waits for a writer.
            descriptor = os.open(source, os.O_RDONLY | os.O_NONBLOCK)
            cleanup.callback(os.close, descriptor)
            self._attach_descriptor(descriptor, lambda: 0, may_seek)
        elif isinstance(source, (bytes, bytearray, memoryview, str)):
            self.write(source)
            self.end()
        elif _is_plain_file(source):
            self._attach_descriptor(source.fileno(), source.tell, may_seek)
        elif isinstance(source, AsyncIterable):
            self.async_source = source
        elif hasattr(source, "read"):
            self._source = iter(lambda: source.read(CHUNK) or None, None)
        elif isinstance(source, Iterable):
            self._source = source
        elif source is not None and source is not PIPE:
            raise Refusal(
                "request", f"stdin can't be {source!r}: give bytes, str, a file or an iterable"
            )

    def _attach_descriptor(self, descriptor: int, tell: Callable[[], int], may_seek: bool) -> None:
        found = os.fstat(descriptor)
        # The files of /proc claim to be empty.
        if not stat.S_ISREG(found.st_mode) or (found.st_size == 0 and os.pread(descriptor, 1, 0)):
            self.descriptor = descriptor
            return
        start = min(tell(), found.st_size)
        if may_seek:
            self.seekable, self.is_streamed = (descriptor, start, found.st_size - start), False
        else:
            offsets = range(start, found.st_size, CHUNK)
            pieces = (os.pread(descriptor, CHUNK, offset) for offset in offsets)
            self._frames.append(frame for piece in pieces for frame in split(b"I", piece))
            self.end()

    def write(self, data: object) -> None:
        self._add(split(b"I", as_bytes(data)), is_last=False)

    def end(self) -> None:
        if not self._is_ended:
            self._add(iter([encode(b"I")]), is_last=True)

    def _add(self, frames: Iterator[bytes], is_last: bool) -> None:
        with self._changed:
            if self._is_ended:
                raise ValueError("the job's input is closed")
            self._is_ended = is_last
            if not self._is_abandoned:
                self._frames.append(frames)
                self._wake()

    def fail(self, error: BaseException) -> None:
        """Ends the job with the error of its source: a truncated input must not get a verdict."""
        with self._changed:
            self._error = error
            if not self._is_abandoned:
                self._wake()

    def check(self) -> None:
        if self._error:
            raise self._error

    @property
    def is_drained(self) -> bool:
        return not self._frames

    def next_frame(self) -> bytes:
        """The next frame to send, or no bytes if none is ready."""
        with self._changed:
            while self._frames:
                frame = next(self._frames[0], b"")
                if frame:
                    return frame
                self._frames.popleft()
            self._changed.notify()
            return b""

    def read_descriptor(self, descriptor: int) -> None:
        data = os.read(descriptor, CHUNK)
        self.write(data)
        if not data:
            self.descriptor = None
            self.end()

    def start(self) -> None:
        # An iterator may block for as long as it likes, so it gets a thread.
        if self._source is not None:
            threading.Thread(target=self._pump, args=[self._source], daemon=True).start()

    def _pump(self, source: Iterable[Any]) -> None:
        try:
            for data in source:
                with self._changed:
                    self.write(data)
                    self._changed.wait_for(lambda: self.is_drained)
                    if self._is_abandoned:
                        return
            self.end()
        except BaseException as error:  # noqa: BLE001 - raised again in the caller's thread
            self.fail(error)

    def abandon(self) -> None:
        with self._changed:
            self._is_abandoned = True
            self._frames.clear()
            self._changed.notify()


def _is_plain_file(source: object) -> bool:
    """A gzip file has a descriptor too, but not that of its contents."""
    binary = source.buffer if isinstance(source, io.TextIOWrapper) else source
    return isinstance(getattr(binary, "raw", binary), io.FileIO)
