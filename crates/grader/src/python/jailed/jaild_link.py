"""Requests in both directions. While a side waits for its answer, it serves the other's."""

from __future__ import annotations

import os
import sys
from _thread import RLock
from collections import deque
from collections.abc import Callable
from types import MethodType
from typing import Any, NoReturn

import jaild_errors
from jaild_channel import ORIGINAL_BUILTINS, Channel, Garbled, Uncarriable
from jaild_copies import classify
from jaild_heap import Heap
from jaild_shapes import SPECIALS, Shape, base_name, shape_of, special_method
from jaild_standins import StandInType, build, is_standin, origin
from jaild_values import BASES, CONTAINERS, Container, find, kind_name, library, name_of

__builtins__ = ORIGINAL_BUILTINS


class LinkLost(BaseException):
    """No more can be sent. It passes through every callback, and is never sent as an answer."""


class Link(Heap):
    """A message is `[kind, values, notices, definitions, contents, drops]`, less an empty tail."""

    errors = jaild_errors.WHOLE

    def __init__(self, channel: Channel, step: int) -> None:
        super().__init__(step)
        self.channel = channel
        self.deadline: float | None = None
        # Only one thread at a time takes part in the conversation.
        self.lock = RLock()
        # Own classes by id, and the other side's by number. They are never forgotten.
        self.own_shapes: dict[int, tuple[int, type]] = {}
        self.shapes: dict[int, Shape] = {}
        self.standins: dict[int, type] = {}
        self.recipes: dict[int, tuple[type, Any, Container | None]] = {}
        self.dropped: list[int] = []
        self.tasks: dict[int, Any] = {}
        self.operations: dict[str, Callable[..., Any]] = {
            name[3:]: getattr(self, name) for name in dir(self) if name.startswith("do_")
        }

    # What each side decides for itself.

    def twin(self, name: str) -> Any:
        """This side's own object of that name, to use in place of a stand-in, or None."""
        raise NotImplementedError

    def lose(self, error: BaseException) -> NoReturn:
        """Ends the conversation, which `error` has left in an unknown state."""
        raise NotImplementedError

    def notices(self) -> list[tuple[Any, ...]]:
        """What the other side must learn before it goes on, such as what was printed."""
        raise NotImplementedError

    def notice(self, kind: str, *details: Any) -> None:
        raise NotImplementedError

    def lends_class(self, kind: type) -> bool:
        """Whether the other side may use the class of an object that it was given."""
        return True

    def unbinds(self, method: MethodType) -> bool:
        """Whether a bound method crosses as its function and its object."""
        return False

    def subclass(self, name: str, bases: tuple[Any, ...], names: Any, options: Any) -> Any:
        raise NotImplementedError

    def class_of(self, it: Any, shape: Shape) -> Any:
        raise NotImplementedError

    def reduce(self, it: Any) -> Any:
        raise NotImplementedError

    # The conversation.

    def request(self, operation: str, *arguments: Any) -> Any:
        with self.lock:
            return self.converse(operation, arguments)

    def converse(self, operation: str, arguments: tuple[Any, ...]) -> Any:
        self.send(operation, arguments)
        while True:
            kind, values, new = self.receive()
            if kind == "return":
                return values[0]
            if kind == "argument":
                return arguments[values[0]]
            if kind == "raise":
                raise values.pop()
            self.send(*self.serve(kind, values, new))

    def serve(self, operation: str, values: list[Any], new: list[int]) -> tuple[str, tuple[Any]]:
        try:
            result = self.operations[operation](*values)
            answer = "return", (result,)
            for at, value in enumerate(values):
                # A number, string or tuple that comes straight back is the same object.
                if value is result and id(value) not in self.numbers:
                    answer = "argument", (at,)
        except LinkLost:
            raise
        except BaseException as error:
            answer = "raise", (error,)
        self.recent += new
        self.recent.append(self.numbers.get(id(answer[1][0]), 0))
        # Otherwise the arguments would look used, and stay mirrored.
        values.clear()
        return answer

    def send(self, kind: str, values: tuple[Any, ...]) -> None:
        try:
            # Values first, since one that names a file makes that file a notice.
            wire, notices = self.encode_all(values), self.notices()
            message = [kind, wire, notices and self.encode_all(notices)]
            self.channel.send(message + self.outgoing(), self.deadline)
        except RecursionError:
            self.lose(Uncarriable("a value or a call that is nested too deeply"))
        except BaseException as error:
            self.lose(error)

    def receive(self) -> tuple[str, list[Any], list[int]]:
        try:
            message = self.channel.receive(self.deadline)
        except BaseException as error:
            self.lose(error)
        self.receiving += 1
        try:
            kind, wire, notices, *shared = message
            new = self.incoming(*shared[:2]) if shared else []
            values = self.decode_all(wire)
            notices = notices and self.decode_all(notices)
            if shared or self.dropped:
                self.dropped += shared[2] if shared else ()
                # An outer message that is still being read may refer to these.
                if self.receiving == 1:
                    self.release(self.dropped)
                    self.dropped = []
            self.check(kind, values)
        except Exception as error:
            self.lose(Garbled(f"{type(error).__name__}: {error}"))
        except BaseException as error:
            self.lose(error)
        finally:
            self.receiving -= 1
        for notice in notices or ():
            try:
                self.notice(*notice)
            except BaseException as error:
                self.lose(Garbled(str(error)) if isinstance(error, Exception) else error)
        return kind, values, new

    def check(self, kind: str, values: list[Any]) -> None:
        if kind not in self.operations:
            (value,) = values
            is_error = issubclass(type(value), BaseException)
            if not {"return": True, "argument": type(value) is int, "raise": is_error}[kind]:
                raise ValueError("it is no answer")

    def get(self, it: Any, name: str) -> Any:
        return self.request("get", it, name)

    def special(self, it: Any, name: str, arguments: tuple[Any, ...]) -> Any:
        return self.request("special", it, name, *arguments)

    def knows(self, it: Any) -> bool:
        return id(it) in self.numbers

    # This side's objects, for the other.

    def encode_other(self, value: Any) -> Any:
        if type(value) is MethodType and (is_standin(value.__func__) or self.unbinds(value)):
            return ["method", self.encode(value.__func__), self.encode(value.__self__)]
        return super().encode_other(value)

    def decode_other(self, wire: list[Any]) -> Any:
        if wire[0] == "method":
            return MethodType(self.decode(wire[1]), self.decode(wire[2]))
        return super().decode_other(wire)

    def describe(self, value: Any) -> int:
        kind: Any = type(value)
        if kind is StandInType and (twin := origin(value).shape.twin) and find(twin):
            value, kind = find(twin), type
        elif is_standin(value):
            raise Uncarriable("an object from an earlier test")
        if issubclass(kind, type):
            shape = self.shape_number(value)
            return self.numbers.get(id(value)) or self.add_class(value, shape)
        shape, base = self.shape_number(kind), base_name(kind)
        head, contents = (BASES[base](value), CONTAINERS.get(base)) if base else ((), None)
        if issubclass(kind, BaseException):
            head, contents = jaild_errors.head(value), self.errors
        # The head comes first, since what it refers to must be defined before this is.
        wire, number = self.encode_all(head), self.add(value, contents)
        self.definitions.append([number, "object", shape, wire, _twin_name(value)])
        return number

    def shape_number(self, kind: type) -> int:
        if id(kind) not in self.own_shapes:
            shape = shape_of(kind, [self.shape_number(base) for base in kind.__bases__])
            self.last = number = self.last + self.step
            self.own_shapes[id(kind)] = (number, kind)
            self.definitions.append([number, "shape", *shape])
            if self.lends_class(kind) and id(kind) not in self.numbers:
                self.add_class(kind, number)
        return self.own_shapes[id(kind)][0]

    def add_class(self, kind: type, shape: int) -> int:
        number = self.add(kind)
        self.definitions.append([number, "class", shape])
        return number

    # The other side's objects, for this one.

    def define(self, number: int, tag: str, details: list[Any]) -> Container | None:
        if tag == "shape":
            self.shapes[number] = Shape(*details)
            return None
        if tag == "class":
            name = self.shapes[details[0]].twin
            twin = self.twin(name) if name else None
            self.adopt(number, twin if isinstance(twin, type) else self.standin(details[0]), True)
            return None
        if details[2] and (same := self.twin(details[2])) is not None:
            self.adopt(number, same, True)
            return None
        kind, real, contents = self.recipes.get(details[0]) or self.recipe(details[0])
        head = self.decode_all(details[1])
        self.adopt(number, real.__new__(kind, *head))
        if real is deque:
            real.__init__(self.objects[number], *head)
        return contents

    def recipe(self, number: int) -> tuple[type, Any, Container | None]:
        """For objects of a shape: their class here, the base that makes them, and their contents."""
        twin = self.real_class(number)
        kind = twin if twin and jaild_errors.is_plain_error(twin) else self.standin(number)
        real = _real_base(kind)
        contents = jaild_errors.WHOLE if issubclass(real, BaseException) else classify(real)[3]
        return self.recipes.setdefault(number, (kind, real, contents))

    def standin(self, number: int) -> type:
        if number not in self.standins:
            shape = self.shapes[number]
            real = self.real_class(number)
            bases = (
                (real,)
                if real
                else tuple(self.real_class(it) or self.standin(it) for it in shape.bases)
            )
            self.standins[number] = build(self, shape, bases)
        return self.standins[number]

    def real_class(self, number: int) -> type | None:
        """The host's class that has this shape, if a stand-in can inherit from it."""
        name = self.shapes[number].twin
        twin = self.twin(name) if name else None
        is_base = isinstance(twin, type) and (twin is object or kind_name(twin) in BASES)
        return twin if is_base or jaild_errors.is_plain_error(twin) else None

    # Operations that both sides serve.

    def do_echo(self, it: Any) -> Any:
        return it

    def do_get(self, it: Any, name: str) -> Any:
        return getattr(it, name)

    def do_set(self, it: Any, name: str, value: Any) -> None:
        setattr(it, name, value)

    def do_delete(self, it: Any, name: str) -> None:
        delattr(it, name)

    def do_call(self, it: Any, keywords: tuple[str, ...] | None, *values: Any) -> Any:
        if keywords is None:
            return it(*values)
        return it(*values[: -len(keywords)], **dict(zip(keywords, values[-len(keywords) :])))

    def do_special(self, it: Any, name: str, *arguments: Any) -> Any:
        if name not in SPECIALS:
            raise TypeError(f"{name} is no special method")
        return special_method(it, name)(*arguments)

    def do_isinstance(self, it: Any, kind: Any) -> bool:
        return isinstance(it, kind)

    def do_issubclass(self, it: Any, kind: Any) -> bool:
        return issubclass(it, kind)

    def do_copy(self, it: Any, is_deep: bool) -> Any:
        copy = library("copy")
        return copy.deepcopy(it) if is_deep else copy.copy(it)

    def do_step(self, it: Any, is_cancelled: bool) -> tuple[bool, Any]:
        """Lets the task that awaits `it` run for a moment."""
        asyncio = library("asyncio")
        running = asyncio._get_running_loop()
        if id(it) not in self.tasks:
            if not running and 0 not in self.tasks:
                self.tasks[0] = asyncio.new_event_loop()
            self.tasks[id(it)] = asyncio.ensure_future(it, loop=running or self.tasks[0]), it
        task = self.tasks[id(it)][0]
        if is_cancelled:
            task.cancel()
        if not running:
            task.get_loop().run_until_complete(asyncio.wait([task], timeout=0.001))
        return (True, self.tasks.pop(id(it))[0].result()) if task.done() else (False, None)


def _twin_name(value: Any) -> str | None:
    if value is os.environ:
        return "os:environ"
    enum = sys.modules.get("enum")
    if enum and issubclass(type(value), enum.Enum) and (kind := name_of(type(value))):
        return f"{kind}#{value.name}"
    return name_of(value)


def _real_base(kind: type) -> Any:
    bases = [base for base in type.mro(kind) if type(base) is not StandInType]
    if BaseException not in bases:
        return bases[0]
    # The built-in class with the largest instances is the one whose `__new__` suits them all.
    builtin = (it for it in bases if ORIGINAL_BUILTINS.get(it.__name__) is it)
    return max(builtin, key=lambda it: it.__basicsize__)
