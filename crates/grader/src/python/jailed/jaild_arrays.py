"""numpy's and pandas's values as plain parts. Loaded when the first one crosses."""

from __future__ import annotations

import math
import re
from operator import attrgetter
from typing import Any

from jaild_channel import MAX_BYTES, ORIGINAL_BUILTINS
from jaild_values import CONTAINERS, VALUES, Container, Value, library

__builtins__ = ORIGINAL_BUILTINS

numpy = library("numpy")
_DTYPE = re.compile(r"[<>|][biufcSUVmM]\d{1,8}(\[\w{1,12}\])?")
_EXTENSION = re.compile(
    r"U?Int\d+|Float\d+|boolean|str(ing)?|(period|interval)\[[\w\[\], -]{1,40}\]"
)
_PANDAS_TYPES = ("DataFrame", "Series", "Index", "Categorical", "Timestamp", "Timedelta", "Period")
# Taking a column apart costs about as much as comparing this many items of a list.
_COLUMN_COST = 4000


def kind_name(kind: type) -> str:
    if kind is numpy.ndarray:
        return "numpy:ndarray"
    if issubclass(kind, (numpy.generic, numpy.dtype)):
        return "numpy:generic" if issubclass(kind, numpy.generic) else "numpy:dtype"
    if not kind.__module__.startswith("pandas"):
        return ""
    pandas = library("pandas")
    if kind in (type(pandas.NA), type(pandas.NaT)):
        return "pandas:missing"
    names = (
        name for name in (*_PANDAS_TYPES, "Interval") if issubclass(kind, getattr(pandas, name))
    )
    return next((f"pandas:{name}" for name in names), "")


def _describe(dtype: Any) -> Any:
    if dtype.names:
        return tuple((name, _describe(dtype[name].base), dtype[name].shape) for name in dtype.names)
    return "O" if dtype.hasobject else dtype.str


def _dtype(described: Any) -> Any:
    if type(described) is tuple:
        return numpy.dtype([(name, _dtype(inner), shape) for name, inner, shape in described])
    if described != "O" and not _DTYPE.fullmatch(described):
        raise ValueError("it has an unknown dtype")
    return numpy.dtype(described)


def _empty(described: Any, shape: Any) -> Any:
    dtype = _dtype(described)
    # An array of no bytes could still claim any number of rows.
    if math.prod(max(int(length), 1) for length in shape) * max(dtype.itemsize, 1) > MAX_BYTES:
        raise ValueError("it has an impossible shape")
    return numpy.zeros(tuple(map(int, shape)), dtype)


def _contents(array: Any) -> list[Any]:
    if array.dtype.hasobject:
        return [array.shape, tuple(array.ravel().tolist())]
    packed = numpy.dtype(_dtype(_describe(array.dtype))) if array.dtype.names else array.dtype
    return [array.shape, array.astype(packed, copy=False).tobytes()]


def _fill(array: Any, parts: list[Any]) -> None:
    shape, data = parts
    new = _empty(_describe(array.dtype), shape)
    if array.dtype.hasobject:
        flat = new.reshape(-1)
        for at in range(new.size):
            flat[at] = data[at]
    elif type(data) is not bytes or len(data) != new.nbytes:
        raise ValueError("it has an array of the wrong size")
    elif data:
        new = numpy.ndarray(new.shape, new.dtype, data)
    array.shape = new.shape
    array[...] = new


def _whole(array: Any) -> tuple[Any, ...]:
    return (_describe(array.dtype), *_contents(array))


def _array(described: Any, shape: Any, data: Any) -> Any:
    array = _empty(described, shape)
    _fill(array, [shape, data])
    return array


def _size(parts: Any) -> int:
    if type(parts) in (list, tuple):
        return len(parts) + sum(map(_size, parts[:20])) * max(len(parts) // 20, 1)
    return len(parts) >> 7 if type(parts) is bytes else 0


def _same(new: Any, old: Any) -> bool:
    """Objects in an array are compared by identity, since their `__eq__` may be across the link."""
    if type(new) in (list, tuple) and type(old) is type(new):
        return len(new) == len(old) and all(a is b or _same(a, b) for a, b in zip(new, old))
    if type(new) in (bytes, str):
        return type(old) is type(new) and new == old
    is_value = type(new).__module__.startswith(("builtins", "pandas", "numpy", "datetime"))
    return is_value and type(new) is type(old) and repr(new) == repr(old)


def _column(column: Any) -> tuple[Any, ...]:
    """The values of a series or an index."""
    dtype = column.dtype
    if isinstance(dtype, numpy.dtype):
        return ("numpy", *_whole(numpy.asarray(column)))
    values = getattr(column, "array", column)
    if dtype.name == "category":
        return ("category", _whole(values.codes), _index(values.categories), bool(values.ordered))
    if getattr(dtype, "tz", None) is not None:
        return ("zoned", _whole(numpy.asarray(values.tz_convert(None))), _zone(dtype.tz))
    return ("extension", str(dtype), tuple(values))


def _build_column(kind: str, *parts: Any) -> Any:
    pandas = library("pandas")
    if kind == "numpy":
        return _array(*parts)
    if kind == "category":
        codes, categories, ordered = parts
        return pandas.Categorical.from_codes(
            _array(*codes), _build_index(*categories), ordered is True
        )
    if kind == "zoned":
        return (
            pandas.DatetimeIndex(_array(*parts[0]), tz="UTC").tz_convert(_checked(parts[1])).array
        )
    if not _EXTENSION.fullmatch(parts[0]):
        raise ValueError("it has an unknown dtype")
    return pandas.array(list(parts[1]), dtype=parts[0])


def _zone(zone: Any) -> Any:
    """A zone's name, or its fixed offset."""
    if zone is None or type(zone).__module__ in ("datetime", "zoneinfo"):
        return zone
    return getattr(zone, "zone", None) or library("datetime").timezone(zone.utcoffset(None))


def _checked(zone: Any) -> Any:
    """pandas would open any file that a name such as `dateutil//etc/x` points at."""
    if type(zone) is str and not re.fullmatch(r"[A-Z][\w/+-]{0,60}", zone):
        raise ValueError("it has an unknown time zone")
    return zone


def _index(index: Any) -> tuple[Any, ...]:
    pandas = library("pandas")
    if isinstance(index, pandas.RangeIndex):
        return ("range", index.name, index.start, index.stop, index.step)
    if isinstance(index, pandas.MultiIndex):
        codes = tuple(_whole(numpy.asarray(it)) for it in index.codes)
        return ("multi", tuple(index.names), tuple(map(_index, index.levels)), codes)
    is_timed = isinstance(index, (pandas.DatetimeIndex, pandas.TimedeltaIndex))
    return ("flat", index.name, _column(index), index.freqstr if is_timed else None)


def _build_index(kind: str, name: Any, *parts: Any) -> Any:
    pandas = library("pandas")
    if kind == "range":
        return pandas.RangeIndex(*parts, name=name)
    if kind == "multi":
        levels, codes = [_build_index(*it) for it in parts[0]], [_array(*it) for it in parts[1]]
        return pandas.MultiIndex(levels, codes, names=name)
    values = _build_column(*parts[0])
    index = pandas.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    return index if parts[1] is None else type(index)(index, freq=str(parts[1]))


def _series(parts: Any, index: Any = None) -> Any:
    values = _build_column(*parts)
    return library("pandas").Series(values, index, values.dtype)


def _fill_series(series: Any, parts: list[Any]) -> None:
    series._update_inplace(_series(parts[2], _build_index(*parts[1])))
    series.name = parts[0]


def _frame_parts(frame: Any) -> list[Any]:
    return [_index(frame.index), _index(frame.columns), *(_column(it) for _, it in frame.items())]


def _fill_frame(frame: Any, parts: list[Any]) -> None:
    index = _build_index(*parts[0])
    new = library("pandas").DataFrame(dict(enumerate(map(_series, parts[2:]))), range(len(index)))
    new.index, new.columns = index, _build_index(*parts[1])
    frame._update_inplace(new)


def _table_cost(parts: list[Any]) -> int:
    return _size(parts) + _COLUMN_COST * len(parts)


def _timestamp(moment: Any, zone: Any) -> Any:
    stamp = library("pandas").Timestamp(moment)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(_checked(zone))


def register(name: str) -> None:
    """Adds numpy's types to the tables, and pandas's too if `name` is one of them."""
    if "numpy:ndarray" not in CONTAINERS:
        VALUES["numpy:generic"] = Value(
            lambda it: _whole(numpy.asarray(it)), lambda *it: _array(*it)[()]
        )
        VALUES["numpy:dtype"] = Value(lambda it: (_describe(it),), _dtype)
        CONTAINERS["numpy:ndarray"] = Container(
            _contents, _fill, lambda it: (_describe(it.dtype), it.shape), _empty, _same, _size
        )
    if not name.startswith("pandas") or "pandas:Series" in CONTAINERS:
        return
    pandas = library("pandas")
    VALUES.update(
        {
            "pandas:missing": Value(
                lambda it: (it is pandas.NA,), lambda it: pandas.NA if it else pandas.NaT
            ),
            "pandas:Index": Value(_index, _build_index),
            "pandas:Categorical": Value(_column, _build_column),
            "pandas:Timestamp": Value(lambda it: (it.to_datetime64(), _zone(it.tz)), _timestamp),
            "pandas:Timedelta": Value(lambda it: (it.to_timedelta64(),), pandas.Timedelta),
            "pandas:Period": Value(
                attrgetter("ordinal", "freqstr"),
                lambda at, freq: pandas.Period(ordinal=at, freq=freq),
            ),
            "pandas:Interval": Value(attrgetter("left", "right", "closed"), pandas.Interval),
        }
    )
    CONTAINERS["pandas:DataFrame"] = Container(
        _frame_parts, _fill_frame, lambda _: (), lambda: pandas.DataFrame(), _same, _table_cost
    )
    CONTAINERS["pandas:Series"] = Container(
        lambda it: [it.name, _index(it.index), _column(it)],
        _fill_series,
        lambda _: (),
        lambda: pandas.Series(dtype=object),
        _same,
        _table_cost,
    )
