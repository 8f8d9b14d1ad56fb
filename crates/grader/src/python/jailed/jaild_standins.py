"""Stand-ins for the other jail's objects and classes. Each use of one is a request."""

from __future__ import annotations

import sys
from abc import ABCMeta
from collections.abc import Callable, Generator
from types import MethodType
from typing import Any, NamedTuple, Protocol

from jaild_channel import ORIGINAL_BUILTINS
from jaild_shapes import ABSTRACT, COMPARISONS, SPECIALS, Shape
from jaild_values import library, real_type

__builtins__ = ORIGINAL_BUILTINS

# C code takes these for addresses in its own memory, and `inspect` evaluates the last as code.
_NEVER = frozenset(
    {
        "__array_interface__",
        "__array_struct__",
        "__cuda_array_interface__",
        "__dlpack__",
        "_as_parameter_",
        "__text_signature__",
    }
)
# pytest would obey these, on whatever a file of tests has imported.
_NEVER |= {"pytestmark", "_pytestfixturefunction"}
_OWN = frozenset({"__reduce_ex__", "__deepcopy__"})
_OWN_OF_ERROR = _OWN | {
    "__traceback__",
    "__cause__",
    "__context__",
    "__suppress_context__",
    "with_traceback",
}
_OWN_OF_CLASS = _OWN | {
    "__name__",
    "__qualname__",
    "__module__",
    "__class__",
    "__copy__",
    "__prepare__",
}
_NAMED = ("__name__", "__qualname__", "__module__")
_CLASS_SPECIALS = [
    "iter",
    "len",
    "contains",
    "getitem",
    "setitem",
    "reversed",
    "repr",
    "str",
    "dir",
    "or",
    "ror",
]


class Remote(Protocol):
    """The link, as a stand-in sees it."""

    def request(self, operation: str, *arguments: Any) -> Any: ...
    def get(self, it: Any, name: str) -> Any: ...
    def special(self, it: Any, name: str, arguments: tuple[Any, ...]) -> Any: ...
    def subclass(self, name: str, bases: tuple[Any, ...], names: Any, options: Any) -> Any: ...
    def class_of(self, it: Any, shape: Shape) -> Any: ...
    def reduce(self, it: Any) -> Any: ...
    def knows(self, it: Any) -> bool: ...


class Origin(NamedTuple):
    link: Remote
    shape: Shape


def origin(kind: type) -> Origin:
    found: Origin = type.__getattribute__(kind, "_jaild_origin")
    return found


def is_standin(it: Any) -> bool:
    return type(it) is StandInType or type(type(it)) is StandInType


def call(
    link: Remote, operation: str, it: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Keywords travel as a tuple of names, and their values as the last arguments."""
    if kwargs:
        return link.request(operation, it, tuple(kwargs), *args, *kwargs.values())
    return link.request(operation, it, None, *args)


class StandInType(ABCMeta):
    """It derives from ABCMeta only so that a test's class may have an ABC as another base."""

    def __new__(cls, name: str, bases: tuple[Any, ...], names: Any, /, **options: Any) -> Any:
        """A `class` statement with a stand-in among its bases makes the class in that one's jail."""
        link = next(origin(base).link for base in bases if type(base) is StandInType)
        return link.subclass(name, bases, names, options)

    def __init__(cls, *_: Any, **__: Any) -> None:
        pass

    def __getattribute__(cls, name: str) -> Any:
        link = origin(cls).link
        if name in _NEVER:
            raise AttributeError(name)
        if name in _OWN_OF_CLASS or not link.knows(cls):
            return type.__getattribute__(cls, name)
        return link.get(cls, name)

    def __setattr__(cls, name: str, value: Any) -> None:
        link = origin(cls).link
        link.request("set", cls, name, value)
        if name in SPECIALS:
            type.__setattr__(cls, name, _forwarder(link, name))
        elif name in _NAMED:
            type.__setattr__(cls, name, value)

    def __delattr__(cls, name: str) -> None:
        origin(cls).link.request("delete", cls, name)

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        link = origin(cls).link
        if len(args) == 3 and type(args[2]) is dict and "__qualname__" in args[2]:
            # A `class` statement names this as its metaclass.
            return link.subclass(args[0], args[1], args[2], {"metaclass": cls, **kwargs})
        return call(link, "call", cls, args, kwargs)

    def __instancecheck__(cls, it: Any) -> bool:
        return type.__instancecheck__(cls, it) or _asks(cls, "isinstance", it)

    def __subclasscheck__(cls, it: Any) -> bool:
        is_derived = isinstance(it, type) and type.__subclasscheck__(cls, it)
        return is_derived or _asks(cls, "issubclass", it)

    def __eq__(cls, other: object) -> bool:
        """The student's metaclass never decides about one of this side's own classes."""
        link, shape = origin(cls)
        is_open = type(other) is StandInType and shape.has_own_checks and link.knows(cls)
        return cls is other or is_open and link.request("special", cls, "__eq__", other) is True

    __hash__ = type.__hash__

    def __bool__(cls) -> bool:
        return True


def _asks(kind: type, check: str, it: Any) -> bool:
    link, shape = origin(kind)
    # An abstract class asks this of every class that is registered with it, about anything.
    is_direct = sys._getframe(2).f_globals.get("__name__") != "abc"
    is_open = is_direct and (shape.has_own_checks or shape.twin is not None)
    return is_open and link.knows(kind) and link.request(check, it, kind) is True


def _class_forwarder(name: str) -> Callable[..., Any]:
    def forward(cls: type, /, *args: Any) -> Any:
        link = origin(cls).link
        return link.special(cls, name, args) if link.knows(cls) else getattr(type, name)(cls, *args)

    return forward


for _name in _CLASS_SPECIALS:
    setattr(StandInType, f"__{_name}__", _class_forwarder(f"__{_name}__"))


def _forwarder(link: Remote, name: str) -> Callable[..., Any]:
    def forward(self: Any, /, *args: Any) -> Any:
        return link.special(self, name, args)

    def forward_call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return call(link, "call", self, args, kwargs)

    return forward_call if name == "__call__" else forward


def _local_comparison(link: Remote, base: Any, name: str) -> Callable[..., Any]:
    """A subclass of a container compares as its contents, which are brought up to date first."""

    def compare(self: Any, other: Any) -> Any:
        link.request("echo", self)
        return getattr(base, name)(self, other)

    return compare


def _awaiting(link: Remote, it: Any) -> Generator[None, None, Any]:
    """Each jail has its own event loop, so the two take turns until the other's task is done."""
    is_cancelled = False
    while True:
        is_done, result = link.request("step", it, is_cancelled)
        if is_done:
            return result
        try:
            is_cancelled = False
            yield
        except library("asyncio").CancelledError:
            is_cancelled = True


def _coroutine_methods(link: Remote) -> dict[str, Any]:
    def steps(self: Any) -> Any:
        own = object.__getattribute__(self, "__dict__")
        return own.get("steps") or own.setdefault("steps", _awaiting(link, self))

    return {
        "send": lambda self, value: steps(self).send(value),
        "throw": lambda self, *error: steps(self).throw(*error),
    }


def build(link: Remote, shape: Shape, bases: tuple[type, ...]) -> type:
    """The class of the stand-ins for objects of this shape."""
    is_error = any(BaseException in type.mro(base) for base in bases)
    extra = _coroutine_methods(link) if shape.twin == "types:CoroutineType" else {}
    own = (_OWN_OF_ERROR if is_error else _OWN) | set(extra)

    def get(self: Any, name: str) -> Any:
        if name == "__class__":
            return link.class_of(self, shape)
        if name in own:
            return object.__getattribute__(self, name)
        if name in _NEVER:
            raise AttributeError(name)
        return link.get(self, name)

    def put(self: Any, name: str, value: Any) -> None:
        if name in own:
            object.__setattr__(self, name, value)
        else:
            link.request("set", self, name, value)

    names: dict[str, Any] = {
        "_jaild_origin": Origin(link, shape),
        "__module__": str(shape.module),
        "__qualname__": shape.qualname,
        "__getattribute__": get,
        "__setattr__": put,
        "__delattr__": lambda self, name: link.request("delete", self, name),
        "__copy__": lambda self: link.request("copy", self, False),
        "__deepcopy__": lambda self, _: link.request("copy", self, True),
        "__reduce_ex__": lambda self, _: link.reduce(self),
        **extra,
    }
    ancestors = [it for base in bases for it in type.mro(base) if type(it) is not StandInType]
    base: Any = min(ancestors, key=lambda it: -len(it.__mro__))
    for name in SPECIALS & set(shape.specials):
        if shape.specials[name] is None:
            names[name] = None
        elif shape.specials[name]:
            names[name] = _forwarder(link, name)
        elif base.__hash__ is None and name in COMPARISONS:
            names[name] = _local_comparison(link, base, name)
        else:
            names[name] = getattr(base, name)
    if names.get("__await__"):
        names["__await__"] = lambda self: _awaiting(link, self)
    if shape.twin == "types:FunctionType":
        names["__get__"] = lambda self, it, _=None: self if it is None else MethodType(self, it)
    kind = type.__new__(StandInType, shape.name, bases, names)
    for name in set(ABSTRACT) & set(shape.abstract):
        real_type(name).register(kind)
    return kind
