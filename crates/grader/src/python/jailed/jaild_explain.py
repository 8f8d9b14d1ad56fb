"""From the error that ended a test to words for the student."""

from __future__ import annotations

import ast
import re
import traceback

import pytest
from jaild_client import Client
from jaild_failure import Failure
from jaild_session import StudentError
from jaild_sources import TEXTS, syntax_tree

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


def failing_line(error: BaseException) -> str:
    """The statement of the tests at which the error arose. Of a block, only its first line."""
    frames = [(it.f_code.co_filename, at) for it, at in traceback.walk_tb(error.__traceback__)]
    file, line = next((it for it in reversed(frames) if it[0] in TEXTS), ("", 0))
    statements = [it for it in ast.walk(syntax_tree(file)) if isinstance(it, ast.stmt)]
    around = [it for it in statements if it.lineno <= line <= (it.end_lineno or 0)]
    if not around:
        return ""
    statement = max(around, key=lambda it: (it.lineno, it.col_offset))
    text = ast.unparse(statement)
    return cut(text.partition("\n")[0] if hasattr(statement, "body") else text)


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
