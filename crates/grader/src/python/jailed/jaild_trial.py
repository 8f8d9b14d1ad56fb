"""What is known of the student's code during one test, or while one file of tests loads."""

from __future__ import annotations

import reprlib
from typing import Any, NoReturn

from jaild_channel import ORIGINAL_BUILTINS
from jaild_failure import Failure
from jaild_standins import StandInType, is_standin

__builtins__ = ORIGINAL_BUILTINS

MAX_PRINTED = 8 << 20
MAX_NOTES = 10


_LABEL = "_jaild_label"


def _own_names(standin: Any) -> Any:
    return object.__getattribute__(standin, "__dict__")


def labelled(value: Any, name: str) -> Any:
    """Notes the name by which a test got a function, since a hung jail can't be asked for it."""
    if type(type(value)) is StandInType and callable(value):
        _own_names(value).setdefault(_LABEL, name)
    return value


class _Brief(reprlib.Repr):
    def repr1(self, value: Any, level: int) -> str:
        if is_standin(value):
            return value.__name__ if type(value) is StandInType else f"<{type(value).__name__}>"
        try:
            return super().repr1(value, level)
        except ValueError:  # An int with too many digits.
            return "..."


class Trial:
    """A dry trial stops its test at the first request."""

    def __init__(self, wall: float, is_dry: bool = False) -> None:
        self.wall, self.is_dry = wall, is_dry
        self.is_used = False
        self.waited = self.cpu = 0.0
        self.printed: dict[int, list[str]] = {1: [], 2: []}
        self.size = 0
        self.cut: set[int] = set()
        self.notes: list[str] = []
        self.call: tuple[str, tuple[str, ...] | None, tuple[Any, ...]] | None = None
        # The last attribute of the test's objects that the student's code was refused.
        self.refused = ""
        # This failure counts even if the test catches the exception.
        self.failure: Failure | None = None

    def fail(self, failure: Failure) -> NoReturn:
        self.failure = self.failure or failure
        raise failure

    def record(self, kind: str, *details: Any) -> None:
        if kind == "note":
            self.notes = [*self.notes, str(details[0])[:300]][:MAX_NOTES]
        elif kind == "cut" or self.size > MAX_PRINTED:
            self.cut.add(details[0])
        else:
            self.printed[details[0]].append("" + details[1])
            self.size += len(details[1])

    def text(self, stream: int) -> str:
        return "".join(self.printed[stream]).encode("utf-8", "replace").decode()

    def note_call(self, arguments: tuple[Any, ...]) -> None:
        """Keeps no stand-in, since a test may wait for that object to be freed."""
        function, keywords, values = arguments[0], arguments[1], arguments[2:]
        for value in values:
            if type(type(value)) is StandInType:
                values = tuple(type(it) if type(type(it)) is StandInType else it for it in values)
                break
        if type(function) is StandInType:
            self.call = function.__name__, keywords, values
        else:
            self.call = _own_names(function).get(_LABEL, "function"), keywords, values

    def last_call(self) -> str:
        if self.call is None:
            return ""
        name, keywords, values = self.call
        labels = [""] * (len(values) - len(keywords or ())) + [f"{it}=" for it in keywords or ()]
        return (
            f"{name}({', '.join(label + _Brief().repr(it) for label, it in zip(labels, values))})"
        )
