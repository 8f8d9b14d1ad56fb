"""The pytest plugin that loads the files of tests, whatever the student's code lacks or raises."""

from __future__ import annotations

from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType, ModuleType
from typing import Any

import pytest
from _pytest.assertion.rewrite import AssertionRewritingHook
from jaild_explain import cut, end_of, explain, place, summary
from jaild_failure import Failure, Missing
from jaild_session import Session
from jaild_standins import is_standin

# What these do as they load concerns every file of tests.
COMMON = ("/conftest.py", "/__init__.py")


class Collection:
    def __init__(self, session: Session) -> None:
        self.session, self.plan = session, session.plan
        self.is_loading = False
        # The files that use the student's code as they load, and why any could not be collected.
        self.users: set[str] = set()
        self.failures: dict[str, Failure] = {}
        # The file whose loading ended the student's process.
        self.fatal_file: str | None = None
        self.notes: list[str] = []
        self.is_listing = self.plan["run"] is None
        Missing.may_be_empty = not self.is_listing
        # A package's `__init__.py` loads before its files of tests, and without pytest's loader.
        for loader in (AssertionRewritingHook, SourceFileLoader):
            self.hook(loader)

    def hook(self, loader: Any) -> None:
        real = loader.exec_module
        loader.exec_module = lambda own, module: self.load(module, lambda: real(own, module))

    def load(self, module: ModuleType, execute: Callable[[], None]) -> None:
        """Runs a file as it is. If that fails, runs it again with placeholders for what fails."""
        file = str(getattr(module, "__file__", "")).removeprefix("/work/")
        if self.is_loading or not Missing.is_loading or not file.startswith("tests/"):
            return execute()
        session, start = self.session, dict(vars(module))
        self.is_loading, trial = True, session.begin()
        # With nothing to import, `hasattr(module, ...)` must not decide which tests there are.
        session.is_lenient = self.is_listing and not self.plan["has_reference"]
        try:
            try:
                execute()
            except BaseException:
                if not trial.is_used or self.is_listing:
                    raise
                vars(module).clear()
                vars(module).update(start)
                session.is_lenient, trial.failure = True, None
                execute()
        except BaseException as error:
            if trial.is_used:
                self.fail(file, error)
            raise
        finally:
            self.is_loading = session.is_lenient = False
            self.users.update([file] * trial.is_used)
            self.notes += trial.notes
            if session.link and session.link.lost and not self.fatal_file:
                self.fatal_file = file

    def fail(self, file: str, error: BaseException) -> None:
        if isinstance(error, pytest.skip.Exception) and self.is_listing:
            return
        self.session.is_lenient = False
        failure = self.failures[file] = explain(error, self.session.link)
        if self.is_listing:
            subject = (
                "the reference solution"
                if self.plan["has_reference"]
                else "no reference solution: add one"
            )
            why = failure.message or failure.kind if isinstance(error, Failure) else summary(error)
            reason = f"{place(error) or file} fails with {subject}. {cut(why)}"
            self.session.give_up("broken", reason=reason, is_late=failure.kind == "wall_time")
        if not isinstance(error, Exception) or file.endswith(COMMON):
            raise ImportError(failure.message) from None

    def uses_submission(self, file: str) -> bool:
        return file in self.users or any(it.endswith(COMMON) for it in self.users)

    def why_absent(self, file: str) -> Failure | None:
        """Why a listed test was not collected, if the student's code can be the cause."""
        # Any file can get the student's objects from a module that another has loaded.
        if not self.users:
            return None
        lost = self.session.link and self.session.link.lost
        default = Failure(
            "wrong_answer", "The test could not be set up from what the program defines."
        )
        return self.failures.get(file) or lost or next(iter(self.failures.values()), default)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: object) -> list[Any] | None:
        """The student's own tests and classes are not the instructor's."""
        if type(obj) is Missing:
            return []
        if not is_standin(obj):
            return None
        if not collector.funcnamefilter(name):
            return []
        try:
            # A test of the instructor's, under one of the student's decorators.
            is_test = type(getattr(obj, "__wrapped__", None)) is FunctionType
        except BaseException:
            is_test = False
        return None if is_test and not isinstance(obj, type) else []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.passed or not self.is_listing and self.users:
            return
        hint = ""
        if "ModuleNotFoundError" in str(report.longrepr):
            hint = "\nInstall that module. If students write it, add its file to `required`."
        reason = f"{report.nodeid} can't be collected: {end_of(str(report.longrepr))}{hint}"
        self.session.give_up("broken", reason=reason)


def lacking(item: pytest.Item) -> Failure | None:
    """The failure of a placeholder that the test names, even if it only asks `is not None`."""
    function = getattr(item, "function", None)
    while hasattr(function, "__wrapped__") and not is_standin(function):
        function = getattr(function, "__wrapped__", None)
    if function is None or is_standin(function) or not hasattr(function, "__code__"):
        return None
    values = list(getattr(getattr(item, "callspec", None), "params", {}).values())
    codes = [function.__code__]
    for code in codes:
        codes += [it for it in code.co_consts if isinstance(it, CodeType)]
        values += [
            function.__globals__.get(name) for name in _global_names(code, function.__globals__)
        ]
    return next((it.failure for it in values if type(it) is Missing), None)


def _global_names(code: CodeType, names: dict[str, Any]) -> list[str]:
    if not any(type(names.get(name)) is Missing for name in code.co_names):
        return []
    import dis

    return [it.argval for it in dis.get_instructions(code) if it.opname == "LOAD_GLOBAL"]
