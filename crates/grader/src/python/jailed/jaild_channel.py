"""Messages between the two jails of a pair, on what were their standard input and output."""

from __future__ import annotations

import os
import select
import time
from typing import Any

from jaild_plain import MAX_BYTES, DecodeError, decode, encode

_MARK = b"\xffjld"
_CHUNK = 1 << 16


class Channel:
    """A deadline is a reading of `time.monotonic`. Past it, TimeoutError is raised."""

    def __init__(self) -> None:
        """Moves the pipes out of the way of `input` and `print`."""
        self._input, self._output = os.dup(0), os.dup(1)
        null = os.open(os.devnull, os.O_RDWR)
        os.dup2(null, 0)
        os.dup2(null, 1)
        os.close(null)
        os.set_blocking(self._output, False)

    def send(self, message: object, deadline: float | None = None) -> None:
        self.send_encoded(encode(message), deadline)

    def send_encoded(self, body: bytes, deadline: float | None = None) -> None:
        rest = memoryview(_MARK + len(body).to_bytes(4, "little") + body)
        while rest:
            _wait(self._output, select.POLLOUT, deadline)
            rest = rest[os.write(self._output, rest[:_CHUNK]) :]

    def receive(self, deadline: float | None = None) -> Any:
        return decode(self.receive_encoded(deadline))

    def receive_encoded(self, deadline: float | None = None) -> bytes:
        mark = self._read(len(_MARK), deadline)
        size = int.from_bytes(self._read(4, deadline), "little") if mark == _MARK else None
        if size is None or size > MAX_BYTES:
            raise DecodeError("it is no message")
        return self._read(size, deadline)

    def _read(self, size: int, deadline: float | None) -> bytes:
        data = bytearray()
        while len(data) < size:
            _wait(self._input, select.POLLIN, deadline)
            chunk = os.read(self._input, min(size - len(data), _CHUNK))
            if not chunk:
                raise EOFError
            data += chunk
        return bytes(data)


def _wait(descriptor: int, event: int, deadline: float | None) -> None:
    poll = select.poll()
    poll.register(descriptor, event)
    left = None if deadline is None else (deadline - time.monotonic()) * 1000
    if (left is not None and left <= 0) or not poll.poll(left):
        raise TimeoutError
