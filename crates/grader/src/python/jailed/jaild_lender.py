"""Serves the student's requests on the test's objects, within the rules of `jaild_lending`."""

from __future__ import annotations

import inspect
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

import jaild_errors
import jaild_lending as lending
from jaild_channel import ORIGINAL_BUILTINS, Channel, Uncarriable
from jaild_copies import COPIER, classify
from jaild_link import Link
from jaild_shapes import SPECIALS
from jaild_signatures import signature_of
from jaild_standins import is_standin
from jaild_trial import Trial
from jaild_values import library

__builtins__ = ORIGINAL_BUILTINS


class Lender(Link):
    errors = jaild_errors.PUBLIC

    def __init__(self, channel: Channel, trial: Trial) -> None:
        super().__init__(channel, 1)
        self.trial, self.serving = trial, 0
        # Private attributes that the student's code added, with their objects, so that no id is reused.
        self.students_names: dict[tuple[int, str], Any] = {}
        self.verdicts: dict[int, tuple[BaseException, BaseException]] = {}
        self.pickles: dict[int, bytes] = {}

    def serve(self, operation: str, values: list[Any], new: list[int]) -> tuple[str, tuple[Any]]:
        self.serving += 1
        try:
            kind, (answer,) = super().serve(operation, values, new)
        finally:
            self.serving -= 1
        if kind == "raise" and jaild_errors.is_verdict(answer):
            # Its text holds the expected value, so a blank one goes in its place.
            blank = AssertionError()
            self.verdicts[id(blank)] = blank, answer
            return kind, (blank,)
        return kind, (answer,)

    def check(self, kind: str, values: list[Any]) -> None:
        if kind == "uncarriable":
            raise Uncarriable(str(values[0])[:300])
        if kind == "argument" and values[0] < 0:
            raise ValueError("it is no answer")
        if kind == "raise" and id(values[0]) in self.verdicts:
            values[0] = self.verdicts.pop(id(values[0]))[1]
        # A stand-in for a string could pass a check as one name, and then be used as another.
        if kind in ("get", "set", "delete", "special") and type(values[1]) is not str:
            raise ValueError("it has a name that is no string")
        if kind == "call" and values[1] is not None and not are(values[1], str):
            raise ValueError("it has a keyword that is no string")
        super().check(kind, values)

    def describe(self, value: Any) -> int:
        data = None if is_standin(value) else lending.pickled(value)
        if data is None:
            return super().describe(value)
        number = self.add(value)
        self.pickles[number] = data
        self.definitions.append([number, "pickle", COPIER.encode(data)])
        return number

    def lends_class(self, kind: type) -> bool:
        return lending.lends_class(kind)

    def unbinds(self, method: types.MethodType) -> bool:
        is_own = lending.is_tests_function(method.__func__)
        return is_own and (is_standin(method.__self__) or lending.is_open(method.__self__))

    def allow(self, it: Any, what: str, rule: Callable[[], bool]) -> None:
        """Only the test's own handles may be used: never a value, nor one of the host's names."""
        number = self.number_of(it)
        is_copy = number in self.pickles or classify(type(it))[3] is not None
        if number <= 0 or is_copy or not rule():
            if not what.startswith("__"):
                self.trial.refused = f"{type(it).__name__}.{what}"[:100]
            raise AttributeError(f"'{type(it).__name__}' object of the test does not lend '{what}'")

    def allow_name(self, it: Any, name: str) -> None:
        self.allow(
            it, name, lambda: lending.may_name(it, name, (id(it), name) in self.students_names)
        )

    def do_get(self, it: Any, name: str) -> Any:
        if name in _VIEWS:
            self.allow(it, name, lambda: not lending.is_sealed(it))
            return _VIEWS[name](self, it)
        if name in SPECIALS:
            self.allow(it, name, lambda: lending.may_use(it, name))
        else:
            self.allow_name(it, name)
        value = getattr(it, name)
        self.allow(it, name, lambda: not lending.is_sealed(value))
        return value

    def public_names(self, it: Any) -> Any:
        names = vars(it)
        public = {
            name: value
            for name, value in names.items()
            if lending.may_name(it, name, (id(it), name) in self.students_names)
        }
        # A mirror would let the student's code add any name, so only a plain instance gets one.
        is_plain = type(names) is dict and lending.is_open(it) and lending.is_tests_own(type(it))
        return names if is_plain and len(public) == len(names) else public

    def do_set(self, it: Any, name: str, value: Any) -> None:
        if name.startswith("_") and not is_standin(it) and lending.may_add(it, name):
            self.students_names[id(it), name] = it
        self.allow_name(it, name)
        self.allow(it, name, lambda: lending.is_open(it) or bool(lending.mock_class(it)))
        self.allow(it, name, lambda: name not in ("__bases__", "__module__", "__init__"))
        setattr(it, name, value)

    def do_delete(self, it: Any, name: str) -> None:
        self.allow_name(it, name)
        self.allow(it, name, lambda: lending.is_open(it))
        delattr(it, name)

    def do_call(self, it: Any, keywords: tuple[str, ...] | None, *values: Any) -> Any:
        self.allow(it, "__call__", lambda: lending.may_use(it, "__call__"))
        return super().do_call(it, keywords, *values)

    def do_echo(self, it: Any) -> Any:
        self.allow(it, "__eq__", lambda: True)
        return it

    def do_special(self, it: Any, name: str, *arguments: Any) -> Any:
        try:
            self.allow(it, name, lambda: lending.may_use(it, name))
        except AttributeError:
            if name in ("__repr__", "__str__", "__format__"):
                return f"<{type(it).__name__}>"
            raise
        return super().do_special(it, name, *arguments)

    def do_copy(self, it: Any, is_deep: bool) -> Any:
        self.allow(it, "__copy__", lambda: lending.may_use(it, "__copy__"))
        return super().do_copy(it, is_deep)

    def do_step(self, it: Any, is_cancelled: bool) -> tuple[bool, Any]:
        self.allow(it, "__await__", lambda: lending.may_use(it, "__await__"))
        return super().do_step(it, is_cancelled)

    def do_spec(self, it: Any) -> Any:
        """The class that a mock claims to have."""
        self.allow(it, "__class__", lambda: bool(lending.mock_class(it)))
        return None if it.__class__ is type(it) else it.__class__

    def do_kind(self, it: Any) -> str:
        self.allow(it, "__code__", lambda: lending.may_use(it, "__call__"))
        is_async = inspect.iscoroutinefunction(it) or inspect.isasyncgenfunction(it)
        is_generator = inspect.isgeneratorfunction(it) or inspect.isasyncgenfunction(it)
        return "async " * is_async + "generator" * is_generator

    def do_warn(self, message: Any, filename: str | None, line: int) -> None:
        """Without a file, the warning is aimed at the caller, which is the test."""
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith("/program/"):
            frame = frame.f_back
        place = (
            (str(filename), int(line)) if filename else (frame.f_code.co_filename, frame.f_lineno)
        )
        if issubclass(type(message), Warning):
            warnings.warn_explicit(message, type(message), *place)

    def do_log(
        self, name: str, level: int, path: str, line: int, text: str, error: Any, function: str
    ) -> None:
        logger = library("logging").getLogger(str(name))
        raised = (type(error), error, None) if isinstance(error, BaseException) else None
        parts = int(level), str(path), int(line), str(text), (), raised, str(function)
        logger.handle(logger.makeRecord(logger.name, *parts))


_VIEWS: dict[str, Callable[[Lender, Any], Any]] = {
    "__dict__": Lender.public_names,
    "__signature__": lambda _, it: signature_of(it),
    "__annotations__": lambda _, it: dict(it.__annotations__),
}


def are(values: Any, *kinds: type) -> bool:
    return type(values) is tuple and all(any(type(it) is kind for kind in kinds) for it in values)
