"""Compares a student's object with an expected value, without taking the object's word for it."""

from __future__ import annotations

import copy
import math
import string
import sys
from collections import deque
from random import SystemRandom
from typing import Any

from jaild_channel import ORIGINAL_BUILTINS
from jaild_copies import classify
from jaild_lending import is_tests_own
from jaild_standins import is_standin

__builtins__ = ORIGINAL_BUILTINS

# The expected value hides among its neighbours, at a random place in a row of this many.
FAMILY = 8
_ALPHABETS = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
_dice = SystemRandom()


def _shifted(value: Any, steps: int, depth: int = 0) -> Any:
    """A value of the same shape, with its first number or letter moved. None if there is none."""
    kind, module = type(value), type(value).__module__.partition(".")[0]
    if is_standin(value) or kind is bool or depth > 20:
        return None
    if kind in (str, bytes):
        text = value if kind is str else value.decode("latin-1")
        for at, letter in enumerate(text[:1000]):
            if alphabet := next((it for it in _ALPHABETS if letter in it), None):
                text = (
                    text[:at]
                    + alphabet[(alphabet.index(letter) + steps) % len(alphabet)]
                    + text[at + 1 :]
                )
                return text if kind is str else text.encode("latin-1")
        return None
    if isinstance(value, (float, complex)):
        # A power of two, so that the spacing does not tell the value.
        return (
            value + steps * 2.0 ** max(math.frexp(abs(value))[1] - 6, 0)
            if abs(value) < 1e300
            else None
        )
    if kind is int or module in ("decimal", "fractions", "numpy", "pandas", "datetime"):
        try:
            moved = value + (
                sys.modules["datetime"].timedelta(steps) if module == "datetime" else steps
            )
            return None if repr(moved) == repr(value) else moved
        except Exception:
            return None
    if isinstance(value, (list, tuple, set, frozenset, dict, deque)):
        items = list(value.items() if isinstance(value, dict) else value)
        for at, item in enumerate(items[:1000]):
            moved = _shifted(item[::-1] if isinstance(value, dict) else item, steps, depth + 1)
            if moved is not None:
                items[at] = moved[::-1] if isinstance(value, dict) else moved
                return _like(value, items)
    elif is_tests_own(kind) and (
        names := _shifted(getattr(value, "__dict__", None), steps, depth + 1)
    ):
        if (decoy := copy.copy(value)) is value:
            return None
        vars(decoy).update(names)
        return decoy
    return None


def _like(value: Any, items: list[Any]) -> Any:
    if isinstance(value, (tuple, frozenset)):
        base: Any = tuple if isinstance(value, tuple) else frozenset
        return base.__new__(type(value), items)
    made = copy.copy(value)
    made.clear()
    (made.extend if hasattr(made, "extend") else made.update)(
        dict(items) if isinstance(made, dict) else items
    )
    return made


def _unlike(value: Any) -> list[Any]:
    """Decoys for a value that has no neighbours."""
    if value is None or type(value) is bool:
        return [not value]
    others: dict[type, Any] = {
        str: "a",
        bytes: b"a",
        list: [0],
        tuple: (0,),
        set: {0},
        frozenset: frozenset({0}),
        dict: {0: 0},
    }
    if type(value) in others:
        return [type(value)() if value else others[type(value)]]
    is_table = type(value).__module__.startswith("pandas") and hasattr(value, "iloc") and len(value)
    return [value.iloc[1:]] if is_table else []


def family(expected: Any) -> tuple[list[Any], int]:
    """The expected value among decoys, in random order, and its place."""
    centre = _dice.randrange(FAMILY)
    decoys = [_shifted(expected, at - centre) for at in range(FAMILY) if at != centre]
    # Moving an item of a set can give the same set again.
    decoys = [
        it
        for it in decoys
        if it is not None and not (type(it) in (set, frozenset) and it == expected)
    ]
    decoys = decoys or _unlike(expected)
    _dice.shuffle(decoys)
    place = _dice.randrange(len(decoys) + 1)
    return [*decoys[:place], expected, *decoys[place:]], place


def detached(value: Any, depth: int = 0) -> Any:
    """A copy of every container in `value`, so that the student's code can't change it."""
    if is_standin(value) or depth > 20:
        return value
    if isinstance(value, dict):
        return _like(value, [(key, detached(it, depth + 1)) for key, it in value.items()])
    if isinstance(value, (list, tuple, set, deque)) and (
        classify(type(value))[3] or type(value) is tuple
    ):
        return _like(value, [detached(it, depth + 1) for it in value])
    return (
        copy.copy(value)
        if classify(type(value))[3] or is_tests_own(type(value)) and _is_by_value(value)
        else value
    )


def _is_by_value(value: Any) -> bool:
    kind: Any = type(value)
    return kind.__eq__ is not object.__eq__ and not callable(value)


def says_equal(name: str, result: tuple[bool, Any]) -> bool:
    try:
        has_raised, value = result
        if has_raised is not False or value is NotImplemented:
            return False
        if not is_standin(value) and type(value).__module__ == "numpy":
            return bool(value.all() if name == "__eq__" else not value.any())
        return bool(value) == (name == "__eq__")
    except Exception:
        return False
