import collections
import datetime
import decimal
import fractions
import http
import pathlib
import re
import uuid
import zoneinfo

import numpy
import pandas
import pytest
import zoo

FRAME = pandas.DataFrame({
    "number": [1.5, None],
    "text": ["a", None],
    "kind": pandas.Categorical(["x", "y"], ordered=True),
    "when": pandas.date_range("2020-01-01", periods=2, tz="Europe/Paris"),
    "maybe": pandas.array([1, None], dtype="Int64"),
    "bin": pandas.cut([1, 5], 2),
})


@pytest.mark.parametrize("value", [
    10**5000, 1j, "\ud800é", b"\xff", bytearray(b"a"), range(1, 9, 2), slice(1, None), ..., frozenset({1}),
    datetime.datetime(2020, 1, 2, tzinfo=zoneinfo.ZoneInfo("Asia/Tokyo")), datetime.time(1, 2),
    datetime.timedelta(3), decimal.Decimal("1.10"), fractions.Fraction(1, 3), pathlib.PurePosixPath("a/b"),
    uuid.UUID(int=5), re.compile("a+", re.IGNORECASE), collections.OrderedDict(b=1, a=2),
    collections.Counter("aab"), collections.deque([1], 3), collections.defaultdict(list, a=[1]),
    http.HTTPStatus.OK, numpy.float32(1.5), pandas.Timestamp("2020-01-01 00:00:00.000000001"),
], ids=lambda value: type(value).__name__)
def test_values(value):
    (back,) = zoo.evaluate("__import__('copy').deepcopy([value])", value=value)
    assert back == value and type(back) is type(value)


def test_sets_have_one_order():
    words = [str(number) for number in range(50)]
    assert zoo.evaluate("list(set(words))", words=words) == list(set(words))


def test_arrays():
    array = numpy.arange(6.0).reshape(2, 3)
    numpy.testing.assert_allclose(zoo.evaluate("it.T @ it", it=array), array.T @ array)
    zoo.evaluate("it.fill(7)", it=array)
    assert (array == 7).all() and zoo.same(array) is array


@pytest.mark.parametrize("code", ["it.copy()", "it.set_index(['kind', 'text'])", "it.describe()", "it.T"])
def test_frames(code):
    pandas.testing.assert_frame_equal(zoo.evaluate(code, it=FRAME), expected(code))


def expected(code):
    return {
        "it.copy()": FRAME,
        "it.set_index(['kind', 'text'])": FRAME.set_index(["kind", "text"]),
        "it.describe()": FRAME.describe(),
        "it.T": FRAME.T,
    }[code]


def test_frames_change_in_place():
    frame = FRAME.copy()
    counts = zoo.evaluate("it.dropna(inplace=True); it['new'] = 1; it.text.value_counts()", it=frame)
    assert frame.shape == (1, 7)
    pandas.testing.assert_series_equal(counts, frame.text.value_counts())
