"""A class's shape: what the other jail needs in order to build a stand-in for it."""

from __future__ import annotations

import sys
from functools import cache
from typing import Any, NamedTuple

from jaild_channel import ORIGINAL_BUILTINS
from jaild_values import BASES, find, kind_name, name_of

__builtins__ = ORIGINAL_BUILTINS


def _dunders(names: str) -> frozenset[str]:
    return frozenset(f"__{name}__" for name in names.split())


_BINARY = [
    "add",
    "sub",
    "mul",
    "matmul",
    "truediv",
    "floordiv",
    "mod",
    "divmod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "xor",
    "or",
]
COMPARISONS = _dunders("eq ne lt le gt ge")
# The methods that Python looks up on the type, and so a stand-in's class must have.
SPECIALS = COMPARISONS | _dunders(
    " ".join(f"{name} r{name} i{name}" for name in _BINARY)
    + " neg pos abs invert round trunc floor ceil int float complex index bool bytes hash fspath"
    + " len length_hint getitem setitem delitem missing contains iter next reversed call"
    + " enter exit aenter aexit aiter anext await get set delete set_name repr str format dir"
    + " array"
)
# Abstract classes that a class can only join by inheriting or registering.
ABSTRACT = [
    *(
        f"collections.abc:{it}{name}"
        for name in ("Mapping", "Sequence", "Set")
        for it in ("", "Mutable")
    ),
    *(f"collections.abc:{name}View" for name in ("Keys", "Values", "Items")),
    *(f"numbers:{name}" for name in ("Number", "Complex", "Real", "Rational", "Integral")),
    *(f"io:{name}IOBase" for name in ("", "Text", "Buffered", "Raw")),
]


class Shape(NamedTuple):
    name: str
    qualname: str
    module: str
    # The name of the same class in both jails, if it is the host's.
    twin: str | None
    bases: list[int]
    # Each special method: True to forward it, False for the built-in base's own, None if disabled.
    specials: dict[str, bool | None]
    abstract: list[str]
    has_own_checks: bool


@cache
def base_name(kind: type) -> str | None:
    """The nearest base of which a stand-in can be a real instance."""
    return next((name for name in map(kind_name, kind.__mro__) if name in BASES), None)


def shape_of(kind: type, bases: list[int]) -> Shape:
    specials: dict[str, bool | None] = {}
    for owner in reversed(kind.__mro__):
        is_builtin = owner is object or kind_name(owner) in BASES
        for name, method in vars(owner).items():
            if name in SPECIALS:
                is_local = is_builtin and (name in COMPARISONS or name == "__hash__")
                specials[name] = None if method is None else not is_local
    loaded = (name for name in ABSTRACT if name.partition(":")[0] in sys.modules)
    abstract = [
        name for name in loaded if isinstance(it := find(name), type) and issubclass(kind, it)
    ]
    metaclass: Any = type(kind)
    has_own_checks = any(
        getattr(metaclass, name) is not getattr(type, name)
        for name in ("__instancecheck__", "__subclasscheck__", "__eq__")
    )
    names = kind.__name__, kind.__qualname__, str(kind.__module__)
    return Shape(*names, name_of(kind), bases, specials, abstract, has_own_checks)


def special_method(it: Any, name: str) -> Any:
    """Finds a special method as Python does: on the type alone."""
    kind = type(it)
    for owner in kind.__mro__:
        if name in vars(owner):
            method = vars(owner)[name]
            bind = getattr(type(method), "__get__", None)
            return bind(method, it, kind) if bind else method
    if name == "__getitem__" and isinstance(it, type):
        generic: Any = it
        return lambda key: generic[key]
    if name in ("__or__", "__ror__"):
        return lambda *_: NotImplemented
    raise TypeError(f"'{kind.__name__}' object does not support {name}")
