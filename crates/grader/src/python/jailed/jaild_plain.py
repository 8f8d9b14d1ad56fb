"""Plain data as bytes. Decoding runs no code that the bytes name, and takes them as hostile."""

from __future__ import annotations

import struct
import sys
from typing import Any

MAX_BYTES = 32 << 20
MAX_DEPTH = 100
MAX_VALUES = 2_000_000

_SIZE = struct.Struct("<I")
_CONSTANTS = {b"N": None, b"T": True, b"F": False}
_COLLECTIONS: dict[bytes, Any] = {b"[": list, b"(": tuple, b"<": set, b">": frozenset}
# A long list of numbers is packed in one step, or its transfer would eat a test's time.
_PACKED = {int: "q", float: "d"}
_DTYPE = r"[<>|][biufcSUVmM]\d{1,8}(\[\w{1,12}\])?"


class NotPlain(TypeError):
    """A value can't cross. The text completes "It is ..."."""


class DecodeError(Exception):
    """The bytes are no encoding of a value within the limits."""


class _Budget:
    def __init__(self) -> None:
        self.values = 0

    def spend(self, values: int, depth: int) -> None:
        self.values += values
        if depth > MAX_DEPTH:
            raise NotPlain(f"nested over {MAX_DEPTH} levels deep, or contains itself")
        if self.values > MAX_VALUES:
            raise NotPlain(f"made of over {MAX_VALUES:,} values")


class _Writer(_Budget):
    def __init__(self) -> None:
        super().__init__()
        self.out = bytearray()
        self.numpy = sys.modules.get("numpy")

    def need(self, size: int) -> None:
        if len(self.out) + size > MAX_BYTES:
            raise NotPlain(f"larger than {MAX_BYTES >> 20} MB")

    def sized(self, tag: bytes, data: bytes | bytearray) -> None:
        self.need(len(data) + 1 + _SIZE.size)
        self.out += tag + _SIZE.pack(len(data))
        self.out += data

    def value(self, value: Any, depth: int) -> None:
        self.spend(1, depth)
        if value is None or value is True or value is False:
            self.out += b"N" if value is None else b"T" if value else b"F"
        elif type(value).__module__.startswith("numpy") and self.is_numpy(value):
            self.array(value, depth)
        elif isinstance(value, int):
            self.sized(b"i", value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True))
        elif isinstance(value, float):
            self.sized(b"f", struct.pack("<d", value))
        elif isinstance(value, complex):
            self.sized(b"c", struct.pack("<dd", value.real, value.imag))
        elif isinstance(value, str):
            self.sized(b"s", value.encode("utf-8", "surrogatepass"))
        elif isinstance(value, (bytes, bytearray)):
            self.sized(b"b" if isinstance(value, bytes) else b"B", value)
        elif isinstance(value, dict):
            self.items(b"{", [part for pair in value.items() for part in pair], depth)
        elif not (type(value) is list and self.packed(value, depth)):
            for tag, kind in _COLLECTIONS.items():
                if isinstance(value, kind):
                    return self.items(tag, list(value), depth)
            raise NotPlain(f"or holds a value of type {type(value).__name__}, not plain data")

    def items(self, tag: bytes, items: list[Any], depth: int) -> None:
        self.out += tag + _SIZE.pack(len(items))
        for item in items:
            self.value(item, depth + 1)

    def packed(self, items: list[Any], depth: int) -> bool:
        kinds = set(map(type, items))
        code = _PACKED.get(kinds.pop()) if len(kinds) == 1 else None
        if code is None or len(items) > MAX_VALUES:
            return False
        try:
            data = struct.pack(f"<{len(items)}{code}", *items)
        except struct.error:
            return False
        self.spend(len(items), depth + 1)
        self.sized(code.encode(), data)
        return True

    def is_numpy(self, value: Any) -> bool:
        return self.numpy is not None and isinstance(
            value, (self.numpy.ndarray, self.numpy.generic)
        )

    def array(self, value: Any, depth: int) -> None:
        if value.dtype.hasobject or hasattr(value, "mask"):
            raise NotPlain("or holds a numpy array with objects or a mask, not plain data")
        array = _numpy().asarray(value)
        self.need(array.nbytes)
        dtype = array.dtype.descr if array.dtype.names else array.dtype.str
        is_scalar = isinstance(value, _numpy().generic)
        self.items(b"A", [dtype, array.shape, array.tobytes(), is_scalar], depth)


class _Reader(_Budget):
    def __init__(self, data: bytes) -> None:
        super().__init__()
        self.data = data
        self.at = 0

    def take(self, size: int) -> bytes:
        self.at += size
        if self.at > len(self.data):
            raise ValueError("it ends too soon")
        return self.data[self.at - size : self.at]

    def value(self, depth: int) -> Any:
        self.spend(1, depth)
        tag = self.take(1)
        if tag in _CONSTANTS:
            return _CONSTANTS[tag]
        (size,) = _SIZE.unpack(self.take(_SIZE.size))
        if tag in b"[(<>{A":
            items = [self.value(depth + 1) for _ in range(size)]
            if tag == b"{":
                return {items[at]: items[at + 1] for at in range(0, size, 2)}
            return _array(*items) if tag == b"A" else _COLLECTIONS[tag](items)
        data = self.take(size)
        if tag == b"i":
            return int.from_bytes(data, "little", signed=True)
        if tag == b"s":
            return data.decode("utf-8", "surrogatepass")
        if tag == b"f":
            return struct.unpack("<d", data)[0]
        if tag == b"c":
            return complex(*struct.unpack("<dd", data))
        if tag in b"bB":
            return data if tag == b"b" else bytearray(data)
        if tag in b"qd":
            self.spend(size // 8, depth + 1)
            return list(struct.unpack(f"<{size // 8}{tag.decode()}", data))
        raise ValueError("it has an unknown tag")


def _numpy() -> Any:
    return __import__("numpy")


def _check_dtype(dtype: Any) -> None:
    import re  # Slow to load, and numpy needs it anyway.

    if isinstance(dtype, list):
        for field in dtype:
            _check_dtype(field[1])
    elif not re.fullmatch(_DTYPE, dtype):
        raise ValueError("it has an unknown dtype")


def _array(described: Any, shape: Any, data: Any, is_scalar: Any) -> Any:
    _check_dtype(described)
    numpy = _numpy()
    dtype = numpy.lib.format.descr_to_dtype(described)
    # An array of no bytes could still claim any number of rows.
    count = rows = 1
    for length in shape:
        if type(length) is not int or not 0 <= length * rows <= MAX_BYTES:
            raise ValueError("it has an impossible shape")
        count, rows = count * length, rows * max(length, 1)
    if dtype.hasobject or type(data) is not bytes or count * dtype.itemsize != len(data):
        raise ValueError("it has an array of the wrong size")
    array = numpy.ndarray(shape, dtype, bytearray(data))
    return array[()] if is_scalar is True else array


def encode(value: object) -> bytes:
    """A subclass of a plain type crosses as that type."""
    writer = _Writer()
    writer.value(value, 0)
    writer.need(0)
    return bytes(writer.out)


def decode(data: bytes) -> Any:
    reader = _Reader(data)
    try:
        if len(data) > MAX_BYTES:
            raise ValueError("it is too large")
        value = reader.value(0)
    except Exception as error:
        raise DecodeError(str(error)) from None
    if reader.at != len(data):
        raise DecodeError("it has bytes after its end")
    return value
