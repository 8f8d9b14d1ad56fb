"""The pytest plugin that lists the tests, or runs those that it is asked for."""

from __future__ import annotations

import difflib
import io
import json
import math
import os
import random
from typing import Any, NoReturn

import pytest
from _pytest import runner
from _pytest.skipping import evaluate_xfail_marks
from jaild_collection import COMMON, Collection, lacking
from jaild_explain import SKIPPED, cut, end_of, explain, failing_line, place, summary
from jaild_failure import Failure, Missing
from jaild_session import Session, StudentError
from jaild_student import Student

MAX_POINTS = 1_000_000
MARKERS = {
    "points": "points(n): what the test is worth",
    "hidden": "hidden: students see no details",
}


def setting(item: pytest.Item, name: str) -> Any:
    """What a decorator of `gradescope_utils` set."""
    return getattr(getattr(item, "function", None), "__dict__", {}).get(f"__{name}__")


def first(*errors: BaseException | None) -> BaseException | None:
    """Not `or`: the student's exception decides for itself whether it is true."""
    return next((error for error in errors if error is not None), None)


def file_of(name: str) -> str:
    return name.partition("::")[0]


class Grader:
    def __init__(self, session: Session) -> None:
        self.session, self.plan, self.report = session, session.plan, session.report
        self.collection = Collection(session)
        self.errors = io.StringIO()
        self.error: BaseException | None = None

    def abort(self, reason: str) -> NoReturn:
        self.session.give_up("broken", reason=reason)

    @pytest.fixture
    def student(self) -> Student:
        return Student(self.session)

    @pytest.fixture(scope="module")
    def params(self) -> Any:
        if self.plan["params"] is None:
            self.abort("a test asks for the fixture `params`: give --params FILE")
        return json.loads(self.plan["params"])

    def pytest_configure(self, config: pytest.Config) -> None:
        for line in MARKERS.values():
            config.addinivalue_line("markers", line)

    def pytest_internalerror(self, excrepr: object) -> None:
        self.errors.write(str(excrepr))

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        """Takes the error away, since pytest's own account of it is slow and shows source."""
        if call.excinfo and self.error is None:
            self.error = call.excinfo.value
        if call.when == "setup" and call.excinfo:
            call.excinfo = pytest.ExceptionInfo.from_exc_info(
                (Exception, Exception(), call.excinfo.tb)
            )
            call.excinfo.traceback = call.excinfo.traceback[:1]
        else:
            call.excinfo = None

    def pytest_runtestloop(self, session: pytest.Session) -> None:
        Missing.is_loading = False
        # PYTEST_CURRENT_TEST would show the student's code the test's parameters.
        runner._update_current_test_var = lambda item, when: None
        random.setstate(random.Random().getstate())
        self.session.surroundings.pending.pop("random:setstate", None)
        if self.plan["run"] is None:
            self.list_tests(session.items)
        else:
            self.run_tests(session.items)
        os._exit(0)

    def run_item(
        self, name: str, item: pytest.Item, following: pytest.Item | None, is_dry: bool
    ) -> None:
        trial, self.error = self.session.begin(is_dry), None
        self.report("started", id=name)
        try:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        except BaseException as error:
            if not trial.is_used:
                raise
            # pytest let it through, and may now be in any state.
            self.error, self.session.is_usable = first(self.error, error), False

    def list_tests(self, items: list[pytest.Item]) -> None:
        """Dry-runs each test up to its first request, to find faults in the test itself."""
        self.check_setup()
        tests, skipped = [], []
        is_weighted = any(setting(item, "weight") is not None for item in items)
        with_fixture = {file_of(it.nodeid) for it in items if self.has_fixture(it)}
        for item, following, (_, index) in zip(items, [*items[1:], None], families(items)):
            self.check_markers(item)
            self.run_item(item.nodeid, item, following, True)
            is_used = self.session.trial.is_used or isinstance(self.error, Failure) or lacking(item)
            error = None if is_used else self.error
            is_skipped = isinstance(error, SKIPPED) and "could not import" not in str(error)
            if is_skipped or self.is_expected_to_fail(item):
                skipped.append(item.nodeid)
                continue
            if isinstance(error, pytest.FixtureLookupError):
                self.abort(f"{item.nodeid} asks for the unknown fixture {error.argname}")
            file = file_of(item.nodeid)
            # A test may need what an earlier one did, and that was stopped at its first request.
            if (
                error is not None
                and not isinstance(error, AssertionError)
                and not self.collection.uses_submission(file)
            ):
                why = f"{cut(summary(error))} ({place(error)})"
                self.abort(f"{item.nodeid} fails before it uses the submission: {why}")
            is_visible = setting(item, "visibility") in (None, "visible")
            tests.append(
                {
                    "id": item.nodeid,
                    "index": index,
                    "points": self.points(item, 0 if is_weighted else 1),
                    "hidden": item.get_closest_marker("hidden") is not None or not is_visible,
                    "has_fixture": self.has_fixture(item),
                    "is_shared": file not in with_fixture or self.collection.uses_submission(file),
                }
            )
        self.report("listed", tests=tests, skipped=skipped, modules=self.plan["modules"])

    def check_setup(self) -> None:
        trial = self.session.begin()
        try:
            self.session.connect()
        except Failure as failure:
            self.report("unprepared", kind=failure.kind, traceback=end_of(failure.traceback))
        trial.failure = None

    def has_fixture(self, item: Any) -> bool:
        definitions = getattr(
            item, "_fixtureinfo", None
        ) and item._fixtureinfo.name2fixturedefs.get("student")
        return definitions is not None and definitions[-1].func.__module__ == __name__

    def is_expected_to_fail(self, item: pytest.Item) -> bool:
        owners = (getattr(item, name, None) for name in ("function", "cls"))
        is_marked = any(
            getattr(it, "__unittest_expecting_failure__", False) is True for it in owners
        )
        return is_marked or evaluate_xfail_marks(item) is not None

    def check_markers(self, item: pytest.Item) -> None:
        """A mistyped `hidden` would show the test to everybody."""
        for marker in item.iter_markers():
            close = difflib.get_close_matches(marker.name.lower(), [*MARKERS, "hide"], 1, 0.75)
            if close and marker.name not in MARKERS:
                self.abort(
                    f"{item.nodeid} has the unknown marker {marker.name}: write points or hidden"
                )

    def mistake(self, error: BaseException) -> str:
        if isinstance(error, Failure) and error.kind == "unsendable":
            return f"{error.message} ({place(error)})"
        kinds = (NameError, ImportError, AttributeError)
        if isinstance(error, StudentError) or not isinstance(error, kinds):
            return ""
        from jaild_mistakes import is_tests_own

        return (
            f"{cut(summary(error))} ({place(error)})"
            if is_tests_own(error, self.plan["modules"]["names"])
            else ""
        )

    def points(self, item: pytest.Item, default: float) -> float:
        marker, weight = item.get_closest_marker("points"), setting(item, "weight")
        given = (
            (*marker.args, *marker.kwargs.values())
            if marker
            else (default if weight is None else weight,)
        )
        if len(given) != 1 or type(given[0]) not in (int, float) or not 0 <= given[0] <= MAX_POINTS:
            self.abort(
                f"{item.nodeid}: give `points` or `weight` one number from 0 to {MAX_POINTS}"
            )
        return float(given[0])

    def run_tests(self, items: list[pytest.Item]) -> None:
        by_name = {item.nodeid: item for item in items}
        # The student's own values may be part of a test's name.
        by_place = dict(zip(families(items), items))
        fatal, chosen = self.collection.fatal_file, []
        for name, index in self.plan["run"]:
            file = file_of(name)
            if fatal and fatal != file and not fatal.endswith(COMMON):
                continue
            absence = self.collection.why_absent(file)
            item = by_place.get((family_of(name), index)) if absence else by_name.get(name)
            if item:
                chosen.append((name, item))
            elif absence:
                self.session.begin()
                self.finish(name, None, absence, absence)
            else:
                self.abort(f"{name} is not collected every time: give its parameters fixed ids")
        for (name, item), following in zip(chosen, [*(it for _, it in chosen[1:]), None]):
            self.run_item(name, item, following, False)
            trial = self.session.trial
            error = first(trial.failure, lacking(item), self.error)
            self.session.set_alarm()
            failure = None if error is None else explain(error, self.session.link)
            mistake = "" if error is None else self.mistake(error)
            self.session.end(keeps_process=self.plan["is_shared"])
            self.finish(name, item, first(error, trial.failure), failure or trial.failure, mistake)
            if not self.session.is_usable and not fatal:
                return

    def finish(
        self,
        name: str,
        item: pytest.Item | None,
        error: BaseException | None,
        failure: Failure | None,
        mistake: str = "",
    ) -> None:
        trial, failure = self.session.trial, failure or Failure("accepted")
        kind, message, has_failed = failure.kind, failure.message, error is not None
        if kind == "wrong_answer" and trial.cut and self.plan["is_shared"]:
            kind = "output"
        notes = [*self.collection.notes, *trial.notes]
        if trial.refused and has_failed:
            message += f"\nThe test's {trial.refused} can't be carried between the jails."
        printed = end_of(trial.text(1) + trial.text(2)).rstrip()
        output = "\n".join(
            filter(None, [printed, *dict.fromkeys(notes), end_of(failure.traceback)])
        )
        last_call = trial.last_call() if has_failed else ""
        line = "" if error is None or item and setting(item, "hide_errors") else failing_line(error)
        if item and (cover := setting(item, "hide_errors")) and kind == "wrong_answer":
            message, output, last_call = str(cover), "", ""
        self.report(
            "finished",
            id=name,
            kind=kind,
            share=share(item) if item and not trial.failure else None,
            message=cut(message),
            line=line,
            last_call=cut(last_call),
            output=output if has_failed else "",
            place="" if error is None else place(error),
            mistake=mistake,
            wall_ms=(trial.wall if kind == "wall_time" else trial.waited) * 1000,
            cpu_ms=trial.cpu * 1000,
        )


def share(item: pytest.Item) -> float | None:
    """The part of its points that a test gave by `set_score`."""
    scores, weight = setting(item, "scores"), setting(item, "weight")
    if not scores or not weight:
        return None
    is_number = type(scores[-1]).__module__ in ("builtins", "numpy", "fractions", "decimal")
    try:
        part = float(scores[-1]) / weight if is_number else 0.0
    except (TypeError, ValueError, OverflowError):
        return 0.0
    return 0.0 if math.isnan(part) else min(max(part, 0.0), 1.0)


def family_of(name: str) -> str:
    file, _, own = name.partition("::")
    return f"{file}::{own.partition('[')[0]}"


def families(items: list[pytest.Item]) -> list[tuple[str, int]]:
    """Each test's function, and its place among that function's sets of parameters."""
    counts: dict[str, int] = {}
    found = []
    for item in items:
        family = family_of(item.nodeid)
        counts[family] = counts.get(family, -1) + 1
        found.append((family, counts[family]))
    return found
