"""The types that cross by copy. The receiver rebuilds each from plain parts, with this code."""

from __future__ import annotations

import array
import collections
import sys
import types
from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain
from operator import attrgetter, is_
from typing import Any, NamedTuple

from jaild_channel import ORIGINAL_BUILTINS

__builtins__ = ORIGINAL_BUILTINS


def library(name: str) -> Any:
    __import__(name)
    return sys.modules[name]


def is_in_work(module: object) -> bool:
    """Whether a module is the tests' or the student's, and not the host's."""
    if not issubclass(type(module), types.ModuleType):
        return module is not None
    names = vars(module)
    place = names.get("__file__") or next(iter(names.get("__path__", ())), None)
    return isinstance(place, str) and (place[:1] != "/" or place.startswith(("/work/", "/tmp/")))


def name_of(it: Any) -> str | None:
    """`module:name`, if that finds this class, function or module of the host's in both jails."""
    kind = type(it)
    if issubclass(kind, type):
        module, name = (type.__getattribute__(it, key) for key in ("__module__", "__qualname__"))
    elif issubclass(kind, types.ModuleType):
        module, name = it.__name__, ""
    elif kind in _METHODS and type(it.__self__).__module__ == "random":
        module, name = "random", it.__name__
    elif kind in _FUNCTIONS:
        module, name = getattr(it, "__objclass__", it).__module__, it.__qualname__
    else:
        return None
    if type(module) is not str or module.startswith(("jaild_", "__main__")):
        return None
    full = _TYPE_NAMES.get(id(it)) or f"{module}:{name}"
    return full if find(full) is it and not is_in_work(sys.modules.get(module)) else None


def find(full: str) -> Any:
    """What `name_of` named, if its module is loaded."""
    path, _, member = full.partition("#")
    module, _, name = path.partition(":")
    found: Any = sys.modules.get(module)
    if not issubclass(type(found), types.ModuleType):
        return None
    for part in filter(None, name.split(".")):
        found = _own_names(found).get(part)
    return _own_names(found).get("_member_map_", {}).get(member) if member else found


def _own_names(it: Any) -> Any:
    """Runs no code of `it`, which could be a stand-in."""
    if issubclass(type(it), type):
        return vars(type)["__dict__"].__get__(it)
    return vars(it) if issubclass(type(it), types.ModuleType) else {}


_METHODS = (types.MethodType, types.BuiltinMethodType)
_FUNCTIONS = (
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
)
_TYPE_NAMES = {
    id(kind): f"types:{name}"
    for name, kind in vars(types).items()
    if isinstance(kind, type) and ORIGINAL_BUILTINS.get(kind.__name__) is not kind
}


class Value(NamedTuple):
    """An immutable type. Without `build`, the type itself is called with the parts."""

    parts: Callable[[Any], tuple[Any, ...]]
    build: Callable[..., Any] | None = None


def _fields(*names: str) -> Value:
    return Value(attrgetter(*names) if len(names) > 1 else lambda it: (getattr(it, names[0]),))


def _clock(name: str, *fields: str) -> Value:
    def build(fold: int, *parts: Any) -> Any:
        return getattr(library("datetime"), name)(*parts, fold=fold)

    return Value(
        attrgetter("fold", *fields, "hour", "minute", "second", "microsecond", "tzinfo"), build
    )


def _traceback() -> types.TracebackType | None:
    try:
        raise ValueError
    except ValueError as error:
        return error.__traceback__


def _path(it: Any) -> tuple[str]:
    return (str(it),)


VALUES: dict[str, Value] = {
    "builtins:complex": _fields("real", "imag"),
    "builtins:range": _fields("start", "stop", "step"),
    "builtins:slice": _fields("start", "stop", "step"),
    "builtins:frozenset": Value(lambda it: (tuple(it),), lambda items: frozenset(tuple(items))),
    "builtins:memoryview": Value(lambda it: (it.tobytes(),)),
    "builtins:property": _fields("fget", "fset", "fdel", "__doc__"),
    "builtins:classmethod": _fields("__func__"),
    "builtins:staticmethod": _fields("__func__"),
    "types:EllipsisType": Value(lambda _: (), lambda: ...),
    "types:NotImplementedType": Value(lambda _: (), lambda: NotImplemented),
    # A traceback leads to frames, so the receiver gets one of its own.
    "types:TracebackType": Value(lambda _: (), _traceback),
    "datetime:date": _fields("year", "month", "day"),
    "datetime:time": _clock("time"),
    "datetime:datetime": _clock("datetime", "year", "month", "day"),
    "datetime:timedelta": _fields("days", "seconds", "microseconds"),
    "datetime:timezone": Value(lambda it: it.__getinitargs__()),
    "zoneinfo:ZoneInfo": _fields("key"),
    "decimal:Decimal": Value(_path),
    "fractions:Fraction": _fields("numerator", "denominator"),
    "logging:Logger": Value(lambda it: (it.name,), lambda it: library("logging").getLogger(it)),
    "logging:RootLogger": Value(lambda _: (), lambda: library("logging").getLogger()),
    "uuid:UUID": _fields("hex"),
    "re:Pattern": Value(attrgetter("pattern", "flags"), lambda *it: library("re").compile(*it)),
    "pathlib:PosixPath": Value(_path),
    "pathlib:PurePosixPath": Value(_path),
    "pathlib:PureWindowsPath": Value(_path),
    "_pytest._py.path:LocalPath": Value(_path),
    "py._path.local:LocalPath": Value(_path),
    **{
        f"ipaddress:IPv{version}{kind}": Value(_path)
        for version in "46"
        for kind in ("Address", "Network", "Interface")
    },
}


class Container(NamedTuple):
    """A mutable type. It starts empty, so that it can hold itself, and is filled on each change."""

    parts: Callable[[Any], list[Any]]
    fill: Callable[[Any, list[Any]], object]
    # What the constructor needs, and the constructor if it is not the type.
    head: Callable[[Any], tuple[Any, ...]] = lambda _: ()
    new: Callable[..., Any] | None = None
    same: Callable[[list[Any], list[Any]], bool] = lambda new, old: (
        len(new) == len(old) and all(map(is_, new, old))
    )
    # What one comparison costs, counted in items of a list.
    cost: Callable[[list[Any]], int] = len
    is_mirrored: bool = True


def _refill(kind: Any, add: Callable[[Any, Any], object]) -> Callable[[Any, list[Any]], None]:
    def fill(it: Any, parts: Iterable[Any]) -> None:
        kind.clear(it)
        add(it, parts)

    return fill


def _mapping(kind: Any) -> Container:
    def add(it: Any, parts: list[Any]) -> None:
        for at in range(0, len(parts), 2):
            kind.__setitem__(it, parts[at], parts[at + 1])

    return Container(lambda it: list(chain.from_iterable(kind.items(it))), _refill(kind, add))


def _fill_default(it: Any, parts: list[Any]) -> None:
    _FACTORY.__set__(it, parts[0])
    _DICT.fill(it, parts[1:])


def _buffer(kind: Any, head: Callable[[Any], tuple[Any, ...]]) -> Container:
    def fill(it: Any, parts: list[Any]) -> None:
        kind.__delitem__(it, slice(None))
        (array.array.frombytes if kind is array.array else kind.extend)(it, *parts)

    return Container(
        lambda it: [bytes(memoryview(it))],
        fill,
        head,
        None,
        list.__eq__,
        lambda it: len(it[0]) >> 7,
    )


_DICT = _mapping(dict)
_FACTORY: Any = vars(collections.defaultdict)["default_factory"]
_DEQUE = collections.deque
CONTAINERS: dict[str, Container] = {
    "builtins:list": Container(list.copy, _refill(list, list.extend)),
    "builtins:set": Container(lambda it: list(set.__iter__(it)), _refill(set, set.update)),
    "builtins:dict": _DICT,
    "builtins:bytearray": _buffer(bytearray, lambda _: ()),
    "array:array": _buffer(array.array, lambda it: (it.typecode,)),
    "collections:Counter": _DICT,
    "collections:OrderedDict": _mapping(collections.OrderedDict),
    "collections:defaultdict": Container(
        lambda it: [_FACTORY.__get__(it), *_DICT.parts(it)], _fill_default
    ),
    "collections:deque": Container(
        lambda it: list(_DEQUE.__iter__(it)),
        _refill(_DEQUE, _DEQUE.extend),
        lambda it: ((), it.maxlen),
    ),
}

# A subclass of one of these stays where it is, and its stand-in is a real instance with the same
# contents. Each function gives the arguments of `__new__`, whatever the subclass overrides.
BASES: dict[str, Callable[[Any], tuple[Any, ...]]] = {
    "builtins:int": lambda it: (int.__index__(it),),
    "builtins:float": lambda it: (float.__float__(it),),
    "builtins:complex": lambda it: vars(complex)["__getnewargs__"](it),
    "builtins:str": lambda it: (str.__str__(it),),
    "builtins:bytes": lambda it: (bytes(memoryview(it)),),
    "builtins:tuple": lambda it: (tuple(tuple.__iter__(it)),),
    "builtins:frozenset": lambda it: (tuple(frozenset.__iter__(it)),),
    "datetime:date": VALUES["datetime:date"].parts,
    "datetime:time": lambda it: VALUES["datetime:time"].parts(it)[1:],
    "datetime:datetime": lambda it: VALUES["datetime:datetime"].parts(it)[1:],
    "datetime:timedelta": VALUES["datetime:timedelta"].parts,
    "datetime:tzinfo": lambda _: (),
    "decimal:Decimal": lambda it: (library("decimal").Decimal.__str__(it),),
    **{name: kind.head for name, kind in CONTAINERS.items()},
}
_PLAIN_BASES: tuple[type, ...] = (int, float, complex, str, bytes, tuple, frozenset)


def as_base(value: Any) -> Any:
    """An instance of a subclass of a built-in type, as that type. Otherwise None."""
    for base in (*_PLAIN_BASES, list, set, bytearray):
        if isinstance(value, base):
            return base(*BASES[f"builtins:{base.__name__}"](value) or (value,))
    return dict(value.items()) if isinstance(value, dict) else None


@cache
def table_for(name: str) -> tuple[Value | None, Container | None]:
    if name.startswith(("numpy", "pandas")):
        library("jaild_arrays").register(name)
    return VALUES.get(name), CONTAINERS.get(name)


@cache
def real_type(name: str) -> Any:
    """The type of a name from one of the tables above."""
    library(name.partition(":")[0])
    return find(name)


def kind_name(kind: type) -> str:
    """The name under which the tables know a type, or nothing."""
    name = name_of(kind) or ""
    if name.startswith(("numpy", "pandas")):
        return str(library("jaild_arrays").kind_name(kind))
    # Python 3.13 has its paths in a private module.
    return name.replace("pathlib._local:", "pathlib:")
