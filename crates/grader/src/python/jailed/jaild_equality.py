"""Compares a student's object with an expected value, without taking the object's word for it."""

from __future__ import annotations

import string
import sys
from random import SystemRandom
from typing import Any

from jaild_channel import ORIGINAL_BUILTINS
from jaild_standins import is_standin

__builtins__ = ORIGINAL_BUILTINS

# The expected value hides among its neighbours, at a random place in a row of this many.
FAMILY = 8
_ALPHABETS = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
_dice = SystemRandom()


def _shifted(value: Any, steps: int, depth: int = 0) -> Any:
    """A value of the same shape, with its first number or letter moved. None if there is none."""
    kind = type(value)
    if is_standin(value) or kind is bool or depth > 20:
        return None
    name = kind.__name__
    if kind in (str, bytes):
        text = value if kind is str else value.decode("latin-1")
        for at, letter in enumerate(text[:1000]):
            if alphabet := next((it for it in _ALPHABETS if letter in it), None):
                text = text[:at] + alphabet[(alphabet.index(letter) + steps) % len(alphabet)] + text[at + 1 :]
                return text if kind is str else text.encode("latin-1")
    elif kind in (float, complex):
        return value + steps * max(1.0, abs(value) / 64) if abs(value) < 1e300 else None
    elif kind is int or kind.__module__ in ("decimal", "fractions") and name != "Context":
        return value + steps if value == value and abs(value) != float("inf") else None
    elif kind.__module__ == "numpy" and value.dtype.kind in "if" and value.size:
        return value + steps
    elif kind.__module__ == "datetime" and name in ("date", "datetime", "timedelta"):
        is_safe = name == "timedelta" or 1 < value.year < 9999
        return value + sys.modules["datetime"].timedelta(steps) if is_safe else None
    elif kind in (list, tuple, set, frozenset, dict):
        items = list(value.items() if kind is dict else value)
        for at, item in enumerate(items[:1000]):
            moved = _shifted(item[::-1] if kind is dict else item, steps, depth + 1)
            if moved is not None:
                items[at] = moved[::-1] if kind is dict else moved
                return kind(items)
    return None


def family(expected: Any) -> tuple[list[Any], int]:
    """The expected value among decoys, in random order, and its place."""
    centre = _dice.randrange(FAMILY)
    decoys = [_shifted(expected, at - centre) for at in range(FAMILY) if at != centre]
    # Moving an item of a set can give the same set again.
    decoys = [it for it in decoys if it is not None and not (type(it) in (set, frozenset) and it == expected)]
    _dice.shuffle(decoys)
    place = _dice.randrange(len(decoys) + 1)
    return [*decoys[:place], expected, *decoys[place:]], place


def says_equal(name: str, result: tuple[bool, Any]) -> bool:
    has_raised, value = result
    if has_raised or value is NotImplemented:
        return False
    try:
        truth = bool(value.all() if type(value).__module__ == "numpy" else value)
    except Exception:
        return False
    return truth == (name == "__eq__")
