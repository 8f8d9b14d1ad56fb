"""How an exception's contents cross. They are sent once, and set without running `__init__`."""

from __future__ import annotations

from functools import cache
from types import MemberDescriptorType
from typing import Any, cast

from jaild_channel import ORIGINAL_BUILTINS
from jaild_values import Container

__builtins__ = ORIGINAL_BUILTINS

GROUPS = ORIGINAL_BUILTINS.get("BaseExceptionGroup", ())
_SLOTS: dict[str, Any] = dict(vars(BaseException))
# Their exceptions steer a run: `unittest` takes one of them for a pass.
_FRAMEWORKS = ("_pytest", "pytest", "unittest", "doctest", "bdb", "hypothesis", "jaild_")
_LINKS = ("args", "__cause__", "__context__", "__suppress_context__")
# `AttributeError.obj` could be any object of the test's. A group gets its fields from `__new__`.
_UNSENT = ("obj", "message", "exceptions")


def is_plain_error(kind: object) -> bool:
    """Whether this is an exception class that does nothing by itself when it is made or freed."""
    return (
        type(kind) is type
        and issubclass(kind, BaseException)
        and all(issubclass(base, BaseException) for base in kind.__mro__[:-1])
        and not hasattr(kind, "__del__")
        and not any(base.__module__.startswith(_FRAMEWORKS) for base in kind.__mro__)
    )


@cache
def _fields(kind: Any) -> dict[str, Any]:
    """Such as `errno` and `code`."""
    bases = [it for it in type.mro(kind) if ORIGINAL_BUILTINS.get(it.__name__) is it]
    members = (item for base in bases for item in vars(base).items())
    return {
        name: member
        for name, member in members
        if type(member) is MemberDescriptorType and name[0] != "_" and name not in _UNSENT
    }


def head(error: BaseException) -> tuple[Any, ...]:
    group: Any = error
    return (group.message, tuple(group.exceptions)) if issubclass(type(error), GROUPS) else ()


def _parts(error: BaseException) -> list[Any]:
    named = {
        name: member.__get__(error) for name, member in _fields(cast(Any, type(error))).items()
    }
    named = {name: value for name, value in named.items() if value is not None}
    named.update(_SLOTS["__dict__"].__get__(error))
    return [*(_SLOTS[name].__get__(error) for name in _LINKS), *named.items()]


def _fill(error: BaseException, parts: list[Any]) -> None:
    for name, value in zip(_LINKS, parts):
        _SLOTS[name].__set__(error, value)
    fields = _fields(cast(Any, type(error)))
    for name, value in parts[len(_LINKS) :]:
        if name in ("start", "end") and name in fields and value < 0:
            raise ValueError("it has a negative position")
        if name in fields:
            fields[name].__set__(error, value)
        elif name == "__notes__" or not name.startswith("__"):
            _SLOTS["__dict__"].__get__(error)[name] = value


def is_verdict(error: BaseException) -> bool:
    """Whether an assertion or the framework raised it."""
    outcome = (it.__name__ == "OutcomeException" for it in type.mro(type(error)))
    return issubclass(type(error), AssertionError) or any(outcome)


def _public_parts(error: BaseException) -> list[Any]:
    """A failed assertion holds the expected value, and a chain leads to whatever came before."""
    args, _, _, _, *named = _parts(error)
    public = [it for it in named if not it[0].startswith("_")]
    return [(), None, None, False] if is_verdict(error) else [args, None, None, False, *public]


WHOLE = Container(_parts, _fill, is_mirrored=False)
PUBLIC = Container(_public_parts, _fill, is_mirrored=False)
