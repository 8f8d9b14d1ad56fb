import asyncio
import collections.abc
import copy
import dataclasses
import enum
import gc
import inspect
import io
import json
import pickle
import types
from unittest.mock import ANY, AsyncMock, Mock

import pytest
import zoo
from zoo import Animal, Cage, Colour, Full, Money, Pair, Point, Stack, ZooError

FIVE = Money(5)


@pytest.mark.parametrize("money, cents", [(FIVE, 5), (FIVE + 2, 7), (sum([FIVE, FIVE]), 10)])
def test_operators(money, cents):
    assert money == cents == money and money == Money(cents) and money != cents + 1
    assert money < cents + 1 and Money(0) <= money and money == ANY
    assert {money: 1}[cents] == 1 and [money] == [cents] and f"{money}" == f"Money({cents})"
    assert sorted([money, Money(1)]) == [1, cents] and eval(repr(money)) == money


@pytest.mark.parametrize("colour", Colour)
def test_enums(colour):
    assert Colour[colour.name] is colour is Colour(colour.value) and isinstance(colour, enum.Enum)
    assert zoo.Level.LOW + 1 == 2 and len(Colour) == 2 and colour != 1


def test_classes():
    money = Money.zero()
    assert type(money) is Money is money.__class__ and isinstance(money, Money)
    assert not isinstance(money, Cage) and not callable(money) and not hasattr(money, "__len__")
    assert money.euros == 0 and isinstance(Money.euros, property) and vars(money) == {"cents": 0}
    assert issubclass(Full, ZooError) and Full.__bases__ == (ZooError, ValueError)
    with pytest.raises(AttributeError):
        money.euros = 1
    money.cents = 300
    del Money(1).cents
    assert money.euros == 3


def test_subclasses_of_plain_types():
    stack, pair = Stack([1]), Pair(1, [2])
    stack.push(2)
    assert stack == [1, 2] and isinstance(stack, list) and json.dumps(stack) == "[1, 2]"
    assert pair == (1, [2]) and pair.right == [2] and pair._replace(left=3) == Pair(3, [2])
    table = zoo.Table(a=1)
    assert isinstance(table, collections.abc.Mapping) and dict(table) == {**table} == {"a": 1}


def test_dataclasses_copies_and_introspection():
    point = Point(1)
    assert dataclasses.asdict(point) == {"x": 1, "y": 0} and point < Point(2)
    with pytest.raises(dataclasses.FrozenInstanceError):
        point.x = 2
    for twin in copy.copy(point), copy.deepcopy(point), pickle.loads(pickle.dumps(point)):
        assert twin == point and twin is not point
    assert list(inspect.signature(zoo.rate).parameters) == ["name", "default"]
    assert inspect.isfunction(zoo.rate) and "RATES.get" in inspect.getsource(zoo.rate)
    assert inspect.isclass(Point) and inspect.ismodule(zoo) and inspect.isabstract(Animal)


def test_exceptions():
    with pytest.raises(ZooError, match="only 0 fit") as caught:
        Cage(size=0).add("ant")
    assert caught.type is Full and caught.value.size == 0 and isinstance(caught.value, ValueError)
    with pytest.raises(FileNotFoundError) as caught:
        zoo.total("absent.csv")
    assert caught.value.errno == 2 and "absent.csv" in str(caught.value)
    with pytest.raises(json.JSONDecodeError) as caught:
        zoo.evaluate("json.loads('[1,')")
    assert caught.value.pos == 3
    with pytest.raises(SystemExit) as caught:
        zoo.evaluate("sys.exit(3)")
    assert caught.value.code == 3


def test_exceptions_pass_through_callbacks():
    error = KeyError("mine")
    with pytest.raises(KeyError) as caught:
        zoo.apply(Mock(side_effect=error))
    assert caught.value is error
    assert zoo.attempt(Mock(side_effect=Full(1))) == "caught only 1 fit"


def test_arguments_change_in_place_and_stay_shared():
    animals, grid = [], [[0], [0]]
    cage = Cage(animals)
    cage.add("ant")
    assert animals == ["ant"] and cage.animals is animals
    animals.clear()
    assert len(cage) == 0
    zoo.evaluate("grid[1].append(grid)", grid=grid)
    assert grid[1][1] is grid and zoo.same(grid) is grid
    Cage.shared = cage.animals
    Cage.shared.append("bee")
    assert list(cage) == ["bee"]
    zoo.RATES["b"] = 7
    assert zoo.rate("b") == 7


def test_deep_structures():
    chain = None
    for link in range(5000):
        chain = {"value": link, "next": chain}
    assert zoo.evaluate("chain['next']['next']['value']", chain=chain) == 4997


def test_a_fixture_lives_on(cage):
    cage.add("ant")


def test_a_fixture_lives_on_still(cage):
    assert cage[:] == ["ant"] and "ant" in cage


def test_generators():
    totals = zoo.running_total()
    assert isinstance(totals, types.GeneratorType) and inspect.isgeneratorfunction(zoo.running_total)
    assert (next(totals), totals.send(2), totals.throw(KeyError)) == (0, 2, "thrown")
    assert list(totals) == []
    source = iter(range(10**9))
    assert zoo.evaluate("[next(it), next(it)]", it=source) == [0, 1] and next(source) == 2


def test_context_managers():
    events = []
    with pytest.raises(OSError), zoo.tagged(events) as tag:
        events.append(tag)
        raise OSError
    with Cage() as cage:
        raise KeyError
    assert events == ["in", "tag", "out"] and cage.closed_by is KeyError


def test_callbacks_and_fakes():
    class Fake:
        def __init__(self):
            self.seen = []

        def send(self, text):
            self.seen.append(text)

    fake, mock, text = Fake(), Mock(), io.StringIO()
    zoo.evaluate("fake.send(1), mock.db.save(2, key=3), print(4, file=text)", fake=fake, mock=mock, text=text)
    assert fake.seen == [1] and text.getvalue() == "4\n"
    mock.db.save.assert_called_once_with(2, key=3)
    assert zoo.apply(lambda it: zoo.apply(len, it), "abc") == 3 and zoo.in_thread(lambda: 5) == [5]


def test_decorators_and_descriptors():
    @zoo.counted
    def factorial(n):
        """Multiplies."""
        return n * factorial(n - 1) if n else 1

    class Box:
        width = zoo.Positive()

        @zoo.counted
        def area(self):
            return self.width**2

    assert factorial(5) == 120 and factorial.calls == 6 and factorial.__doc__ == "Multiplies."
    box = Box()
    box.width = 3
    with pytest.raises(ValueError, match="_width"):
        box.width = 0
    assert box.area() == 9


def test_a_test_may_inherit():
    class Named:
        def __init__(self):
            super().__init__("Rex")

    class Dog(Named, Animal):
        legs: int

        def __init__(self):
            super().__init__()
            self.legs = 4

        def sound(self):
            return f"{self._name} barks"

    assert Dog().speak() == "Rex: Rex barks" and isinstance(Dog(), Animal)
    with pytest.raises(TypeError, match="abstract"):
        Animal("none")


def test_a_method_that_is_called_often_can_still_change():
    switch = zoo.Switch()
    assert {switch.flip() for _ in range(50)} == {"first"}
    switch.rewire()
    assert switch.flip() == "second"


def test_objects_are_freed():
    cage = Cage(size=77)
    del cage
    gc.collect()
    assert 77 in zoo.freed


def test_weak_references_last_as_long_as_their_object():
    class Listener:
        pass

    listener = Listener()
    listeners = zoo.evaluate("__import__('weakref').WeakSet([it])", it=listener)
    gc.collect()
    assert len(listeners) == 1
    del listener
    gc.collect()
    assert len(listeners) == 0


def test_coroutines():
    async def main():
        fetched = await asyncio.gather(zoo.fetch(AsyncMock(return_value=1)), zoo.fetch(AsyncMock(return_value=2)))
        return fetched, [tick async for tick in zoo.ticks(2)]

    assert asyncio.run(main()) == ([2, 3], [0, 1])
    assert asyncio.run(zoo.fetch(AsyncMock(return_value=4))) == 5


def test_many_calls():
    cage = Cage(size=10**6)
    for animal in range(20_000):
        cage.add(animal)
    assert cage.animals == list(range(20_000))
