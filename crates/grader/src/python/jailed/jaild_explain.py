"""From the error that ended a test to words for the student, with values and no line of the test."""

from __future__ import annotations

import re
import traceback

import pytest
from jaild_client import Client
from jaild_failure import Failure
from jaild_session import StudentError

MAX_TEXT = 2000
FAILED = (AssertionError, pytest.fail.Exception)
SKIPPED = (pytest.skip.Exception, pytest.xfail.Exception)


def cut(text: str) -> str:
    return text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "..."


def end_of(text: str) -> str:
    return text if len(text) <= MAX_TEXT else "..." + text[-MAX_TEXT:]


def summary(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except BaseException:  # It holds an int with too many digits, or the student's `__str__` fails.
        return type(error).__name__


def place(error: BaseException) -> str:
    """The last line of the tests that the error passed through."""
    frames = [
        (frame.f_code.co_filename, at) for frame, at in traceback.walk_tb(error.__traceback__)
    ]
    own = [f"{name[6:]}, line {at}" for name, at in frames if name.startswith("/work/")]
    return own[-1] if own else ""


def explain(error: BaseException, link: Client | None) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, StudentError):
        message = f"The program raised {error.name}: {error}".removesuffix(": ")
        return Failure("wrong_answer", message, error.traceback)
    if link and link.number_of(error) < 0:
        kind = "compile" if isinstance(error, SyntaxError) and error.filename else "wrong_answer"
        return Failure(
            kind, f"The program raised {summary(error)}".removesuffix(": "), link.traceback(error)
        )
    if isinstance(error, SKIPPED):
        return Failure("skipped", f"The test was skipped: {error}".removesuffix(": "))
    if isinstance(error, FAILED):
        # Keep only pytest's "where" lines about calls: the others print the test's own objects.
        text = re.sub(r"\n *\+ +(where|and) .*\.\w+$", "", summary(error), flags=re.MULTILINE)
        text = re.sub(r"<bound method Student\.(\w+) of student>", r"student.\1", text)
        text = re.sub(r"<function ([\w.]+) at 0x\w+>", r"\1", text)
        text = re.sub(r"\n *(Use -v to get|Full diff:).*", "", text.partition(": ")[2])
        return Failure("wrong_answer", f"The test failed: {text}".removesuffix(": "))
    return Failure("wrong_answer", f"The test could not use the program's answer: {summary(error)}")
