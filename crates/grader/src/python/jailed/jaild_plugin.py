"""The pytest plugin that lists the tests, or runs those that it is asked for."""

from __future__ import annotations

import io
import os
import random
import re
import signal
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

import pytest
from _pytest.skipping import evaluate_xfail_marks
from jaild_plain import DecodeError
from jaild_student import Failure, Peer, Session, Student, StudentError

MAX_TEXT = 2000
MAX_POINTS = 1_000_000
# What a test may take for its own work, beyond the time that the student's code has.
OWN_SECONDS = 20
FAILED = (AssertionError, pytest.fail.Exception)


def cut(text: str) -> str:
    return text if len(text) <= MAX_TEXT else text[:MAX_TEXT] + "..."


def end_of(text: str) -> str:
    return text if len(text) <= MAX_TEXT else "..." + text[-MAX_TEXT:]


def summary(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except ValueError:  # It holds an int with too many digits.
        return type(error).__name__


def place(error: BaseException) -> str:
    """The last line of the tests that the error passed through."""
    frames = [
        (frame.f_code.co_filename, at) for frame, at in traceback.walk_tb(error.__traceback__)
    ]
    own = [f"{name[6:]}, line {at}" for name, at in frames if name.startswith("/work/")]
    return own[-1] if own else ""


def explain(error: BaseException) -> Failure:
    """For the student: values, and no line of the test file."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, StudentError):
        message = f"The program raised {error.name}: {error}".removesuffix(": ")
        return Failure("wrong_answer", message, error.traceback)
    if isinstance(error, FAILED):
        # Keep only pytest's "where" lines about calls: the others print the test's own objects.
        text = re.sub(r"\n *\+ +(where|and) .*\.\w+$", "", summary(error), flags=re.MULTILINE)
        text = re.sub(r"<bound method Student\.(\w+) of student>", r"student.\1", text)
        text = re.sub(r"\n *(Use -v to get|Full diff:).*", "", text.partition(": ")[2])
        return Failure("wrong_answer", f"The test failed: {text}".removesuffix(": "))
    return Failure("wrong_answer", f"The test could not use the program's answer: {summary(error)}")


class Grader:
    def __init__(self, plan: dict[str, Any], peer: Peer, report: Callable[..., None]) -> None:
        self.plan, self.peer, self.report = plan, peer, report
        self.errors = io.StringIO()
        self.session = Session(None, 0, lambda: None)
        self.error: BaseException | None = None

    def abort(self, reason: str) -> NoReturn:
        self.report("broken", reason=reason)
        os._exit(0)

    def start(self, peer: Peer | None) -> None:
        """No student code runs before the driver answers, so a wait is the host's fault."""
        try:
            if peer:
                peer.start()
        except (TimeoutError, DecodeError):
            self.report("unready")
            os._exit(0)
        self.report("used")

    @pytest.fixture
    def student(self) -> Student:
        return Student(self.session)

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "points(n): what the test is worth")
        config.addinivalue_line("markers", "hidden: students see no details of the test")
        # An unknown marker is an error, or a mistyped `hidden` would show the test to everybody.
        config.addinivalue_line("filterwarnings", "error::pytest.PytestUnknownMarkWarning")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.abort(f"{report.nodeid} can't be collected: {end_of(str(report.longrepr))}")

    def pytest_internalerror(self, excrepr: object) -> None:
        self.errors.write(str(excrepr))

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        """Takes the error away, since pytest's own account of it is slow and shows source."""
        if call.excinfo:
            self.error = self.error or call.excinfo.value
        call.excinfo = None if call.when != "setup" else call.excinfo

    def pytest_runtestloop(self, session: pytest.Session) -> None:
        random.seed()
        if self.plan["run"] is None:
            self.list_tests(session.items)
        else:
            self.run_tests({item.nodeid: item for item in session.items})
        os._exit(0)

    def run_item(self, item: pytest.Item, following: pytest.Item | None, peer: Peer | None) -> None:
        wall = self.plan["wall"] + self.plan["slack"]
        self.session, self.error = Session(peer, wall, lambda: self.start(peer)), None
        self.report("started", id=item.nodeid)
        # The signal's default action also ends a comparison that is stuck in C code.
        signal.setitimer(signal.ITIMER_REAL, wall + OWN_SECONDS)
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        signal.setitimer(signal.ITIMER_REAL, 0)
        self.session.end()

    def list_tests(self, items: list[pytest.Item]) -> None:
        """Dry-runs each test up to its first request, to find faults in the test itself."""
        tests, skipped = [], []
        for item, following in zip(items, [*items[1:], None]):
            self.run_item(item, following, None)
            error = None if self.session.is_used else self.error
            is_skipped = isinstance(error, (pytest.skip.Exception, pytest.xfail.Exception))
            if is_skipped and "could not import" not in str(error) or evaluate_xfail_marks(item):
                skipped.append(item.nodeid)
                continue
            if isinstance(error, pytest.FixtureLookupError):
                self.abort(f"{item.nodeid} asks for the unknown fixture {error.argname}")
            if error and not isinstance(error, AssertionError):
                why = f"{cut(summary(error))} ({place(error)})"
                self.abort(f"{item.nodeid} fails before it uses the submission: {why}")
            is_hidden = item.get_closest_marker("hidden") is not None
            tests.append({"id": item.nodeid, "points": self.points(item), "hidden": is_hidden})
        wall = self.plan["wall"] + self.plan["slack"]
        trial = Session(self.peer, wall, lambda: self.start(self.peer))
        try:
            trial.begin("prepare")
        except Failure as failure:
            self.report("unprepared", kind=failure.kind, traceback=end_of(failure.traceback))
        self.report("listed", tests=tests, skipped=skipped)

    def mistake(self, error: BaseException) -> str:
        kinds = (NameError, ImportError, AttributeError)
        if isinstance(error, StudentError) or not isinstance(error, kinds):
            return ""
        from jaild_mistakes import is_tests_own

        return f"{cut(summary(error))} ({place(error)})" if is_tests_own(error) else ""

    def points(self, item: pytest.Item) -> float:
        marker = item.get_closest_marker("points")
        given = (*marker.args, *marker.kwargs.values()) if marker else (1,)
        if len(given) != 1 or type(given[0]) not in (int, float) or not 0 <= given[0] <= MAX_POINTS:
            self.abort(f"{item.nodeid}: give `points` one number from 0 to {MAX_POINTS}")
        return float(given[0])

    def run_tests(self, known: dict[str, pytest.Item]) -> None:
        for name in self.plan["run"]:
            if name not in known:
                self.abort(f"{name} is not collected every time: give its parameters fixed ids")
        items = [known[name] for name in self.plan["run"]]
        for item, following in zip(items, [*items[1:], None]):
            self.run_item(item, following, self.peer)
            session, error = self.session, self.session.failure or self.error
            failure = explain(error) if error else Failure("accepted")
            printed = end_of(session.text(0) + session.text(1)) if error else ""
            self.report(
                "finished",
                kind=failure.kind,
                message=cut(failure.message),
                last_call=cut(session.last_call),
                output="\n".join(filter(None, [printed.rstrip(), end_of(failure.traceback)])),
                place=place(error) if error else "",
                mistake=self.mistake(error) if error else "",
                wall_ms=session.waited * 1000,
                cpu_ms=session.cpu * 1000,
            )
            if not self.peer.is_usable:
                return
