"""Messages between the two jails of a pair: JSON in frames, on what were stdin and stdout."""

from __future__ import annotations

import builtins
import json
import math
import os
import select
import struct
from os import read, write
from time import monotonic
from typing import Any

# Tests patch built-ins such as `len` and `open`. Each module that carries messages keeps these.
ORIGINAL_BUILTINS: Any = dict(vars(builtins))
__builtins__ = ORIGINAL_BUILTINS

MAX_BYTES = 64 << 20

_MARK = b"\xffjld"
_HEAD = struct.Struct("<4sI")
_CHUNK = 1 << 16
_CONSTANTS = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_parse = json.JSONDecoder(parse_constant=_CONSTANTS.__getitem__).raw_decode
_json: Any = json.encoder
# `JSONEncoder.encode` builds this anew for each message, which doubles the cost of a small one.
_format = _json.c_make_encoder(None, None, _json.encode_basestring, None, ":", ",", 0, 0, 1)


class Uncarriable(BaseException):
    """Something can't cross between the jails. The text says what."""


class Garbled(BaseException):
    """What arrived is not a message within the limits."""


class Channel:
    """The sides take turns. A deadline is a reading of `monotonic`, and raises TimeoutError."""

    def __init__(self, source: int, sink: int) -> None:
        self._source, self._sink = source, sink
        os.set_blocking(sink, False)
        self._readable, self._writable = select.poll(), select.poll()
        self._readable.register(source, select.POLLIN)
        self._writable.register(sink, select.POLLOUT)

    @classmethod
    def from_stdio(cls) -> Channel:
        """Moves the pipes out of the way of `input` and `print`."""
        channel, null = cls(os.dup(0), os.dup(1)), os.open(os.devnull, os.O_RDWR)
        os.dup2(null, 0)
        os.dup2(null, 1)
        os.close(null)
        return channel

    def send(self, message: list[Any], deadline: float | None = None) -> None:
        body = "".join(_format(message, 0)).encode("utf-8", "surrogatepass")
        if len(body) > MAX_BYTES:
            raise Uncarriable(f"over {MAX_BYTES >> 20} MB in one call")
        rest = memoryview(_HEAD.pack(_MARK, len(body)) + body)
        # gVisor ignores O_NONBLOCK here, so a deadline holds only for a write that is sure to fit.
        most = None if deadline is None else select.PIPE_BUF
        while rest:
            if deadline is not None:
                _wait(self._writable, deadline)
            try:
                rest = rest[write(self._sink, rest[:most]) :]
            except BlockingIOError:
                _wait(self._writable, deadline)
            except BrokenPipeError:
                raise EOFError from None

    def receive(self, deadline: float | None = None) -> list[Any]:
        data: Any = self._read(deadline)
        while len(data) < _HEAD.size and _MARK.startswith(data[:4]):
            data += self._read(deadline)
        size = _HEAD.unpack_from(data)[1] + _HEAD.size if data[:4] == _MARK else -1
        if len(data) < size <= MAX_BYTES + _HEAD.size:
            data = bytearray(data)
            while len(data) < size:
                data += self._read(deadline)
        if len(data) != size:
            raise Garbled("it is no frame")
        try:
            message = _parse(data[_HEAD.size :].decode("utf-8", "surrogatepass"))[0]
        except (ValueError, RecursionError) as error:
            raise Garbled(str(error)) from None
        if type(message) is not list:
            raise Garbled("it is no list")
        return message

    def _read(self, deadline: float | None) -> bytes:
        if deadline is not None:
            _wait(self._readable, deadline)
        chunk = read(self._source, _CHUNK)
        if not chunk:
            raise EOFError
        return chunk


def _wait(poll: select.poll, deadline: float | None) -> None:
    left = None if deadline is None else (deadline - monotonic()) * 1000
    if (left is not None and left <= 0) or not poll.poll(left):
        raise TimeoutError
