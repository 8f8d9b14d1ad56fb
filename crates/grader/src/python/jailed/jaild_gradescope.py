"""Stands in for the `gradescope_utils` package, so that its tests run unchanged."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

Decorator = Callable[[Any], Any]
__path__: list[str] = []
SUBMISSION_BASE = "/autograder/submission"


def install() -> None:
    package = "gradescope_utils.autograder_utils"
    this = sys.modules[__name__]
    for name in ("decorators", "files", "json_test_runner"):
        sys.modules[f"{package}.{name}"] = vars(this)[name] = this
    sys.modules["gradescope_utils"] = sys.modules[package] = vars(this)["autograder_utils"] = this


def _setting(**attributes: Any) -> Decorator:
    def decorate(test: Any) -> Any:
        vars(test).update({f"__{name}__": value for name, value in attributes.items()})
        return test

    return decorate


def _supplying(keyword: str, attribute: str) -> Decorator:
    """Passes the test a function that records a value on it."""

    def decorate(test: Any) -> Any:
        @functools.wraps(test)
        def supplied(*args: Any, **kwargs: Any) -> Any:
            record.clear()
            return test(*args, **{**kwargs, keyword: record.append})

        record: list[Any] = []
        return _setting(**{attribute: record})(supplied)

    return decorate


def weight(val: float) -> Decorator:
    return _setting(weight=val)


def visibility(val: str) -> Decorator:
    return _setting(visibility=val)


def hide_errors(val: str = "Test failed") -> Decorator:
    return _setting(hide_errors=val)


def number(val: object) -> Decorator:
    return _setting()


def tags(*args: str) -> Decorator:
    return _setting()


def partial_credit(weight: float) -> Decorator:
    return lambda test: _setting(weight=weight)(_supplying("set_score", "scores")(test))


def leaderboard(column_name: str, sort_order: str = "desc") -> Decorator:
    return _supplying("set_leaderboard_value", "leaderboard_values")


def check_submitted_files(paths: list[str], base: str = SUBMISSION_BASE) -> list[str]:
    return [path for path in paths if not os.path.isfile(os.path.join(base, path))]


class JSONTestRunner:
    """Files of tests import it for their `__main__` block, which never runs here."""


__all__ = [
    "JSONTestRunner",
    "check_submitted_files",
    "hide_errors",
    "leaderboard",
    "number",
    "partial_credit",
    "tags",
    "visibility",
    "weight",
]
