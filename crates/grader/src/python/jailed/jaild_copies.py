"""Values as JSON: an atom is itself, and anything else is a list that starts with a tag."""

from __future__ import annotations

from array import array
from binascii import a2b_base64, b2a_base64
from sys import intern
from typing import Any

from jaild_channel import ORIGINAL_BUILTINS, Uncarriable
from jaild_values import Container, Value, as_base, kind_name, library, real_type, table_for

__builtins__ = ORIGINAL_BUILTINS

ATOMS = frozenset({str, float, bool, type(None)})
# Short strings are interned, so that `is` holds for one that comes back.
MAX_INTERNED = 100
_BIG = 1 << 63
# A long run of numbers is packed in one step, or its transfer would eat a test's time.
_PACKED = {int: "q", float: "d"}
_LEAST_PACKED = 32
_kinds: dict[int, tuple[type, str, Value | None, Container | None]] = {}


def classify(kind: type) -> tuple[type, str, Value | None, Container | None]:
    """The type, its name, and how it is copied, if it is."""
    found = _kinds.get(id(kind))
    if found is None:
        name = kind_name(kind)
        found = _kinds[id(kind)] = (kind, name, *table_for(name))
    return found


def new_container(name: str, head: list[Any]) -> tuple[Any, Container]:
    container = table_for(name)[1]
    if container is None:
        raise ValueError("it has an unknown container")
    return (container.new or real_type(name))(*head), container


class Copier:
    """Copies whole values, and refuses all else. A subclass of a built-in crosses as that type."""

    # What a reference can stand for: here, nothing.
    objects: dict[int, Any]

    def __init__(self) -> None:
        self.objects = {}

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if kind is int:
            return value if -_BIG < value < _BIG else ["int", hex(value)]
        if kind in ATOMS:
            return value
        if kind is tuple:
            return ["tuple", self.encode_all(value)]
        if kind is bytes:
            return ["bytes", b2a_base64(value).decode()]
        return self.encode_other(value)

    def encode_all(self, items: Any) -> Any:
        if not items:
            return ()
        if len(items) >= _LEAST_PACKED:
            kinds = set(map(type, items))
            code = _PACKED.get(next(iter(kinds))) if len(kinds) == 1 else None
            try:
                if code:
                    return code + b2a_base64(array(code, items)).decode()
            except OverflowError:
                pass
        return list(map(self.encode, items))

    def encode_other(self, value: Any) -> Any:
        kind, name, immutable, container = classify(type(value))
        if immutable:
            return ["value", name, self.encode_all(immutable.parts(value))]
        if not name.startswith("builtins") and (plain := as_base(value)) is not None:
            return self.encode(plain)
        if container:
            head, parts = container.head(value), container.parts(value)
            return ["copy", name, self.encode_all(head), self.encode_all(parts)]
        if isinstance(value, library("datetime").tzinfo) and (zone := getattr(value, "zone", None)):
            return self.encode(library("zoneinfo").ZoneInfo(zone))
        raise Uncarriable(f"a value of type {kind.__name__}, not plain data")

    def decode(self, wire: Any) -> Any:
        if type(wire) is not list:
            if type(wire) is str:
                return intern(wire) if len(wire) <= MAX_INTERNED else wire
            if type(wire) is dict:
                raise ValueError("it has a JSON object")
            return wire
        tag = wire[0]
        if tag == "ref":
            return self.objects[wire[1]]
        if tag == "tuple":
            return tuple(self.decode_all(wire[1]))
        if tag == "bytes":
            return a2b_base64(wire[1])
        if tag == "int":
            return int(wire[1], 16)
        return self.decode_other(wire)

    def decode_all(self, wire: Any) -> list[Any]:
        if not wire:
            return []
        if type(wire) is str and wire[0] in "qd":
            return array(wire[0], a2b_base64(wire[1:])).tolist()
        return list(map(self.decode, wire))

    def decode_other(self, wire: list[Any]) -> Any:
        if wire[0] == "copy":
            made, container = new_container(wire[1], COPIER.decode_all(wire[2]))
            container.fill(made, self.decode_all(wire[3]))
            return made
        immutable = table_for(wire[1])[0] if wire[0] == "value" else None
        if immutable is None:
            raise ValueError("it has an unknown tag")
        return (immutable.build or real_type(wire[1]))(*self.decode_all(wire[2]))


COPIER = Copier()


def copy_of(value: Any) -> Any:
    """`value` in a form that crosses as a string or a number would, and shares nothing."""
    try:
        return COPIER.encode(value)
    except RecursionError:
        raise Uncarriable("a value that is nested too deeply, or contains itself") from None
