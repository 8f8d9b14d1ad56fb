"""Seeded properties of values that cross by copy. It runs in a jail, beside the codec."""

import json
import math
import random

import numpy
from jaild_channel import Uncarriable
from jaild_copies import COPIER, copy_of

dice = random.Random(1)
DTYPES = ["?", "i1", ">i4", "u8", "f2", "f8", "c16", "S3", "U2", "M8[s]", "m8[ms]", "i2,f4"]


def leaf():
    return dice.choice(
        [
            dice.choice([None, True, False, math.nan, math.inf, -math.inf, -0.0]),
            dice.choice([1, -1]) * dice.getrandbits(dice.choice([1, 7, 8, 63, 64, 500])),
            dice.uniform(-1e9, 1e9),
            complex(dice.random(), math.inf),
            "".join(dice.choices("a\0é😀\ud800", k=dice.randrange(4))),
            dice.randbytes(dice.randrange(4)),
        ]
    )


def key(depth):
    if depth and dice.random() < 0.3:
        return dice.choice([tuple, frozenset])(key(depth - 1) for _ in range(dice.randrange(2)))
    return leaf()


def array():
    shape = [dice.randrange(3) for _ in range(dice.randrange(3))]
    made = numpy.arange(math.prod(shape)).astype(dice.choice(DTYPES)).reshape(shape).T
    return made.flat[0] if made.size and dice.random() < 0.3 else made


def value(depth=3):
    count = range(dice.randrange(4) if depth else 0)
    makers = [
        leaf,
        array,
        lambda: dice.choice([list, tuple])(value(depth - 1) for _ in count),
        lambda: [dice.getrandbits(dice.choice([9, 64])) for _ in count] * 20,
        lambda: [dice.random() for _ in count] * 20,
        lambda: {key(2) for _ in count},
        lambda: {key(2): value(depth - 1) for _ in count},
    ]
    return dice.choice(makers)()


def spelt(it):
    if isinstance(it, (numpy.ndarray, numpy.generic)):
        return repr((type(it), it.dtype, it.shape, it.tobytes()))
    if isinstance(it, dict):
        return "dict" + spelt(list(it.items()))
    if isinstance(it, (set, frozenset)):
        return repr((type(it), sorted(set(map(spelt, it)))))
    return repr((type(it), list(map(spelt, it)) if isinstance(it, (list, tuple)) else it))


def refuses(function, argument, kind, words):
    try:
        function(argument)
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(words)


for _ in range(1000):
    sent = value()
    assert spelt(COPIER.decode(json.loads(json.dumps(copy_of(sent))))) == spelt(sent), sent

cycle = []
cycle.append(cycle)
refuses(copy_of, cycle, Uncarriable, "contains itself")
refuses(copy_of, [object()], Uncarriable, "type object")
refuses(COPIER.decode, ["ref", 1], KeyError, "1")
refuses(COPIER.decode, ["value", "os:system", ["true"]], ValueError, "unknown tag")
refuses(COPIER.decode, ["copy", "subprocess:Popen", ["true"], []], ValueError, "unknown container")
refuses(COPIER.decode, ["copy", "numpy:ndarray", ["|O8", ["tuple", [1]]], []], ValueError, "dtype")
refuses(COPIER.decode, ["copy", "numpy:ndarray", ["<i8", ["tuple", [1 << 40, 0]]], []], ValueError, "shape")
print("all hold")
