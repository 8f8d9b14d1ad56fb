"""A right submission for the tests beside it, which plain pytest passes too."""

import abc
import asyncio
import collections
import contextlib
import csv
import dataclasses
import datetime
import enum
import functools
import json
import logging
import os
import random
import subprocess
import sys
import threading
import time
import warnings

RATES = {"a": 1}
log = logging.getLogger("zoo")
freed = []


class ZooError(Exception):
    pass


class Full(ZooError, ValueError):
    def __init__(self, size):
        super().__init__(f"only {size} fit")
        self.size = size


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Level(enum.IntEnum):
    LOW = 1


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True, order=True)
class Point:
    x: int
    y: int = 0


@functools.total_ordering
class Money:
    made = 0

    def __init__(self, cents):
        self.cents = cents
        Money.made += 1

    def __eq__(self, other):
        return self.cents == getattr(other, "cents", other)

    def __lt__(self, other):
        return self.cents < getattr(other, "cents", other)

    def __hash__(self):
        return hash(self.cents)

    def __add__(self, other):
        return Money(self.cents + getattr(other, "cents", other))

    __radd__ = __add__

    def __float__(self):
        return float(self.cents)

    def __sub__(self, other):
        return self.cents - other

    def __repr__(self):
        return f"Money({self.cents})"

    @property
    def euros(self):
        return self.cents / 100

    @classmethod
    def zero(cls):
        return cls(0)


class Stack(list):
    def push(self, item):
        self.append(item)


class Cage:
    def __init__(self, animals=None, size=2):
        self.animals, self.size = [] if animals is None else animals, size

    def add(self, animal):
        if len(self.animals) >= self.size:
            raise Full(self.size)
        self.animals.append(animal)

    def __len__(self):
        return len(self.animals)

    def __getitem__(self, at):
        return self.animals[at]

    def __enter__(self):
        return self

    def __exit__(self, kind, error, trace):
        self.closed_by = kind
        return kind is KeyError

    def __del__(self):
        freed.append(self.size)


class Animal(abc.ABC):
    def __init__(self, name):
        self._name = name

    @abc.abstractmethod
    def sound(self): ...

    def speak(self):
        return f"{self._name}: {self.sound()}"


class Table(collections.abc.Mapping):
    def __init__(self, **items):
        self._items = items

    def __getitem__(self, key):
        return self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)


class Positive:
    def __set_name__(self, owner, name):
        self.name = f"_{name}"

    def __get__(self, it, owner=None):
        return self if it is None else getattr(it, self.name)

    def __set__(self, it, value):
        if value <= 0:
            raise ValueError(self.name)
        setattr(it, self.name, value)


class Switch:
    def flip(self):
        return "first"

    def rewire(self):
        self.flip = lambda: "second"


def counted(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        wrapper.calls += 1
        return function(*args, **kwargs)

    wrapper.calls = 0
    return wrapper


def running_total():
    total = 0
    try:
        while True:
            total += yield total
    except KeyError:
        yield "thrown"


@contextlib.contextmanager
def tagged(events):
    events.append("in")
    try:
        yield "tag"
    finally:
        events.append("out")


def apply(function, *args, **kwargs):
    return function(*args, **kwargs)


def attempt(function):
    try:
        function()
    except ZooError as error:
        return f"caught {error}"


def in_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results


def evaluate(code, **names):
    """Lets a test say what the student's code does."""
    scope = {**globals(), **names}
    *statements, last = code.split("; ")
    exec("\n".join(statements), scope)  # noqa: S102
    return eval(last, scope)


def same(value):
    return value


def rate(name: str, default: int = 0) -> int:
    """
    >>> rate("none")
    0
    """
    return RATES.get(name, default)


def greet():
    print("Hello", input("Name? "))
    print("done", file=sys.stderr)


def roll():
    return random.randint(1, 1000)


def nap():
    time.sleep(100)
    return datetime.date.today()


def total(path):
    with open(path, newline="") as file:
        return sum(int(row[1]) for row in csv.reader(file))


def save(path, data):
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    with open(path, "w") as file:
        json.dump(data, file)


def old():
    warnings.warn("use new", DeprecationWarning, stacklevel=2)
    log.info("old %s", "called")


def shout():
    subprocess.run(["echo", "from a child"], check=True)


async def fetch(source, delay=0.002):
    await asyncio.sleep(delay)
    return await source() + 1


async def ticks(count):
    for tick in range(count):
        yield tick


if __name__ == "__main__":
    print(2 * int(input()))
