"""Answers the `student` fixture, whose arguments and results are all copies."""

from __future__ import annotations

import io
import os
import sys
from traceback import TracebackException
from types import ModuleType
from typing import Any

from jaild_channel import ORIGINAL_BUILTINS, Uncarriable
from jaild_copies import copy_of
from jaild_submission import Submission
from jaild_values import library

__builtins__ = ORIGINAL_BUILTINS

MAX_TEXT = 4000


class Refused(BaseException):
    """A request has no answer. The text is for the student."""


def traceback_of(error: BaseException) -> str:
    """With only the student's own frames."""
    report = TracebackException.from_exception(error)
    link: TracebackException | None = report
    while link:
        hidden = (os.path.dirname(__file__), "<frozen importlib")
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(hidden)]
        link = link.__cause__ or link.__context__
    return "".join(report.format())[-MAX_TEXT:]


def describe(error: BaseException) -> tuple[Any, ...]:
    """The error's name, built-in base classes, text, arguments and traceback."""
    try:
        arguments = error.args if len(str(copy_of(error.args))) <= MAX_TEXT else None
    except Uncarriable:
        arguments = None
    text, kind = str(TracebackException.from_exception(error))[:MAX_TEXT], type(error)
    bases = [base.__name__ for base in kind.__mro__ if base.__module__ == "builtins"]
    return (
        kind.__name__,
        bases,
        text,
        (text,) if arguments is None else arguments,
        traceback_of(error),
    )


class Calls:
    def __init__(self, submission: Submission) -> None:
        self.submission = submission
        self.file = os.path.basename(submission.entry)
        self.module = ModuleType("submission")

    def answer(self, action: str, typed: str | None, *details: Any) -> Any:
        if typed is not None:
            sys.stdin = io.TextIOWrapper(io.BytesIO(typed.encode()), "utf-8")
        try:
            answer = "value", getattr(self, action)(*details)
        except Refused as refusal:
            answer = "refused", str(refusal)
        except BaseException as error:
            answer = "raised", describe(error)
        try:
            return copy_of(answer)
        except Uncarriable as error:
            return copy_of(
                (
                    "refused",
                    f"The test can't be given the value of {details[0]}: it is or holds {error}.",
                )
            )

    def prepare(self, seed: int | None) -> dict[str, Any] | None:
        """Runs the setup code. With a seed, returns the variables that it made."""
        if seed is not None:
            for name in ("random", *["numpy.random"] * ("numpy" in sys.modules)):
                library(name).seed(seed)
        module = self.submission.prepared = self.submission.prepare()
        if seed is None:
            return None
        given = {}
        for name, value in vars(module).items():
            try:
                copy_of(value)
                given[name] = value
            except Uncarriable:
                continue
        return {name: value for name, value in given.items() if not name.startswith("__")}

    def load(self) -> None:
        self.module = library(self.submission.name)

    def get(self, name: str) -> Any:
        found: Any = self.module
        for part in name.split("."):
            try:
                found = getattr(found, part)
            except AttributeError:
                raise Refused(f"{self.file} does not define {name}.") from None
            if helper := self.helper_of(found):
                raise Refused(f"{name} belongs to the helper {helper}: define it in {self.file}.")
        return found

    def helper_of(self, found: Any) -> str | None:
        helpers: list[str] = self.submission.plan["helpers"]
        if isinstance(found, ModuleType):
            return found.__name__ if found.__name__ in helpers else None
        home = getattr(found, "__module__", None)
        if not callable(found) or home not in helpers:
            return None
        # What a helper's decorator made of the student's function is the student's.
        is_made = "<locals>" in getattr(found, "__qualname__", "<locals>")
        is_exported = any(found is value for value in vars(sys.modules[home]).values())
        return str(home) if is_exported or not is_made else None

    def has(self, name: str) -> bool:
        try:
            self.get(name)
        except Refused:
            return False
        return True

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function = self.get(name)
        if not callable(function):
            raise Refused(f"{name} in {self.file} is not a function.")
        return function(*args, **kwargs)

    def arguments_after(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.call(name, args, kwargs)
        return args
