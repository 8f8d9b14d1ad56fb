"""Frames: one letter, a big-endian length, and that many bytes."""

from __future__ import annotations

import json
import os
import struct
from collections.abc import Iterator
from typing import Any

from ._errors import Refusal, protocol_error

HEADER = struct.Struct(">cI")
MAX_PAYLOAD = 1 << 20
# How much is read or sent at a time.
CHUNK = 1 << 16


def encode(letter: bytes, payload: bytes = b"") -> bytes:
    return HEADER.pack(letter, len(payload)) + payload


def split(letter: bytes, data: bytes) -> Iterator[bytes]:
    """Frames for any amount of data. None is empty, since an empty one ends the input."""
    for start in range(0, len(data), CHUNK):
        yield encode(letter, data[start : start + CHUNK])


def window_size(size: Any) -> bytes:
    """The T frame for (rows, columns), or for an `os.terminal_size`, which has the other order."""
    if isinstance(size, os.terminal_size):
        size = (size.lines, size.columns)
    is_pair = isinstance(size, (tuple, list)) and len(size) == 2
    if not is_pair or not all(type(count) is int and 0 <= count <= 65535 for count in size):
        raise Refusal(
            "request", f"the window's size can't be {size!r}: give (rows, columns), up to 65535"
        )
    return encode(b"T", json.dumps({"rows": size[0], "columns": size[1]}).encode())


def parse(payload: bytes) -> dict[str, Any]:
    try:
        value = json.loads(payload)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise protocol_error("a frame that is not a JSON object")
    return value


def parse_refusal(payload: bytes) -> Refusal:
    error = parse(payload).get("error")
    if not isinstance(error, dict) or not {"kind", "message"} <= error.keys():
        return protocol_error("an unreadable refusal")
    restarting, code = bool(error.get("restarting")), str(error.get("code") or "")
    return Refusal(str(error["kind"]), str(error["message"]), restarting, code)


class Decoder:
    """Finds the frames in a stream that is split anywhere."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[bytes, bytes]]:
        self._buffer += data
        while len(self._buffer) >= HEADER.size:
            letter, length = HEADER.unpack_from(self._buffer)
            if not letter.isalpha() or length > MAX_PAYLOAD:
                raise protocol_error("something that is not a frame")
            end = HEADER.size + length
            if len(self._buffer) < end:
                return
            payload = bytes(self._buffer[HEADER.size : end])
            del self._buffer[:end]
            yield letter, payload
