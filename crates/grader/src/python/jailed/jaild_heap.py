"""What the two jails share by number: objects behind handles, and mirrors of containers.

An object stays in its own jail, and the other gets a stand-in. A container exists in both, and
each side sends its changes whenever it hands over control. A side forgets a stand-in or a mirror
once nothing else refers to it, and tells the other.
"""

from __future__ import annotations

from sys import getrefcount
from types import BuiltinMethodType, MethodType
from typing import Any
from weakref import getweakrefcount

from jaild_channel import ORIGINAL_BUILTINS
from jaild_copies import COPIER, Copier, classify, new_container
from jaild_values import Container

__builtins__ = ORIGINAL_BUILTINS

# Looking for changes has a budget, counted in items compared. A test that spends it, with many
# calls on much shared data, has only new and returned containers checked at every call.
_CREDIT_PER_TEST = 8_000_000
_CREDIT_PER_MESSAGE = 100
_MIRROR_COST = 16
_SEND_FACTOR = 8
# The references that the table and `getrefcount` hold.
_UNUSED = getrefcount({0: []}.pop(0)) + 1


class Copy:
    """Marks an argument that crosses as a copy, so that the other side can't change it."""

    def __init__(self, wire: Any) -> None:
        self.wire = wire


class Heap(Copier):
    """The tests' side counts up from 1, and the student's down from -1."""

    def __init__(self, step: int) -> None:
        super().__init__()
        self.step, self.last = step, 0
        self.numbers: dict[Any, int] = {}
        # For each mirror: its kind, and its parts when they were last sent or received.
        self.mirrors: dict[int, tuple[Container, list[Any]]] = {}
        # The mirrors and the stand-ins, and whether this side may forget each.
        self.watched: dict[int, bool] = {}
        self.recent: list[int] = []
        self.unused_there: set[int] = set()
        self.unfilled: list[tuple[int, Container]] = []
        self.definitions: list[Any] = []
        self.receiving = 0
        self.credit = self.scan_cost = 0
        self.renew_credit()

    def renew_credit(self) -> None:
        self.credit = _CREDIT_PER_TEST

    def describe(self, value: Any) -> int:
        """Defines something that is no value or container, and returns its number."""
        raise NotImplementedError

    def define(self, number: int, tag: str, details: list[Any]) -> Container | None:
        """The reverse of `describe`. Returns how the contents are filled in, if there are any."""
        raise NotImplementedError

    def add(self, value: Any, container: Container | None = None) -> int:
        self.last = number = self.last + self.step
        self.objects[number], self.numbers[_key(value)] = value, number
        if container:
            self.unfilled.append((number, container))
            if container.is_mirrored:
                self.watched[number] = False
        return number

    def number_of(self, value: Any) -> int:
        """Zero if it has none."""
        return self.numbers.get(_key(value), 0)

    def adopt(self, number: int, value: Any, is_kept: bool = False) -> None:
        self.objects[number], self.numbers[id(value)] = value, number
        if not is_kept:
            self.watched[number] = True

    def encode_other(self, value: Any) -> Any:
        number = self.numbers.get(id(value))
        if number is None:
            kind, name, immutable, container = classify(type(value))
            if immutable:
                return ["value", name, self.encode_all(immutable.parts(value))]
            if kind is Copy:
                return ["copied", value.wire]
            if container:
                number = self.add(value, container)
                self.watched[number] = True
                self.definitions.append(
                    [number, "container", name, COPIER.encode_all(container.head(value))]
                )
            else:
                number = self.number_of(value) or self.describe(value)
        return ["ref", number]

    def decode_other(self, wire: list[Any]) -> Any:
        return self.decode_copy(wire[1]) if wire[0] == "copied" else super().decode_other(wire)

    def decode_copy(self, wire: Any) -> Any:
        return COPIER.decode(wire)

    def outgoing(self) -> list[Any]:
        """What must go with the values that were just encoded: definitions, contents and drops."""
        self.credit += _CREDIT_PER_MESSAGE
        drops = self._scan() if self.watched else []
        if not (self.unfilled or self.definitions or drops):
            return []
        fills = []
        while self.unfilled:
            number, container = self.unfilled.pop()
            parts = container.parts(self.objects[number])
            fills.append([number, self.encode_all(parts)])
            if container.is_mirrored:
                self.mirrors[number] = (container, parts)
        definitions, self.definitions = self.definitions, []
        self.recent += [it[0] for it in definitions if it[1] == "container"]
        self.release(drops)
        return [definitions, fills, drops]

    def _scan(self) -> list[int]:
        """Queues the mirrors that changed, and returns the numbers that are no longer used."""
        is_full = self.credit >= self.scan_cost
        chosen, self.recent = list(self.watched if is_full else dict.fromkeys(self.recent)), []
        objects, mirrors, cost, drops = self.objects, self.mirrors, len(chosen), []
        for number in chosen:
            mirror, has_changed = mirrors.get(number), False
            if mirror:
                container = mirror[0]
                size = container.cost(mirror[1])
                has_changed = not container.same(container.parts(objects[number]), mirror[1])
                cost += _MIRROR_COST + size * (_SEND_FACTOR if has_changed else 1)
                if has_changed:
                    self.unfilled.append((number, container))
            elif number * self.step > 0:
                continue
            is_unused = self.watched.get(number) and getrefcount(objects[number]) <= _UNUSED
            # A weak reference must live for as long as the object does in its own jail.
            if is_unused and getweakrefcount(objects[number]) and number not in self.unused_there:
                continue
            if is_unused and not self.receiving:
                drops.append(number)
                if not has_changed:
                    # Forgetting it now lets this same scan find what only it referred to.
                    mirror = None
                    self.release([number])
        if is_full:
            self.credit -= cost
            self.scan_cost = cost if self.watched else 0
        return drops

    def unused(self) -> tuple[int, ...]:
        """This side's objects that only the other side keeps alive."""
        own = [number for number in self.objects if number * self.step > 0]
        return tuple(number for number in own if getrefcount(self.objects[number]) <= _UNUSED)

    def collect(self, unused_there: tuple[int, ...]) -> None:
        self.unused_there = set(unused_there)
        self.recent += self.unused_there & set(self.watched)

    def incoming(self, definitions: list[Any], fills: list[Any]) -> list[int]:
        """Applies what `outgoing` made. Returns the numbers of the new mirrors."""
        new: dict[int, Container] = {}
        for number, tag, *details in definitions:
            if type(number) is not int or number * self.step >= 0 or number in self.objects:
                raise ValueError("it defines a number that is not its own")
            container: Container | None
            if tag == "container":
                made, container = new_container(details[0], COPIER.decode_all(details[1]))
                self.adopt(number, made)
            else:
                container = self.define(number, tag, details)
            if container:
                new[number] = container
        # Filling a set or a dict may call across, so these must not look changed meanwhile.
        filled = [(it, new.get(it) or self.mirrors.pop(it)[0], parts) for it, parts in fills]
        for number, container, parts in reversed(filled):
            container.fill(self.objects[number], self.decode_all(parts))
        for number, container, _ in filled:
            if container.is_mirrored and number in self.objects:
                self.mirrors[number] = (container, container.parts(self.objects[number]))
        self.recent += new
        return list(new)

    def release(self, drops: list[int]) -> None:
        for number in drops:
            self.mirrors.pop(number, None)
            self.watched.pop(number, None)
            if number in self.objects:
                key = _key(self.objects.pop(number))
                if self.numbers.get(key) == number:
                    del self.numbers[key]


def _key(value: Any) -> Any:
    """Each use of `it.method` makes a new object, but all stand for one."""
    kind = type(value)
    if kind is MethodType:
        return id(value.__self__), id(value.__func__)
    if kind is BuiltinMethodType:
        return id(value.__self__), value.__name__
    return id(value)
