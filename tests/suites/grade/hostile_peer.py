"""Fuzzes the tests' end of the link with a student's side that sends whatever it likes.

It runs in a jail, beside the link's code. The peer is guided: it knows every attribute of whatever
it is lent. Nothing may leak the secret, run a trap, or change how a mock or a TestCase judges.
"""

import collections
import contextlib
import copy
import functools
import io
import json
import random
import sys
import types
import unittest
import warnings
from unittest import mock

from jaild_channel import Garbled
from jaild_client import Client
from jaild_failure import Failure
from jaild_shapes import SPECIALS
from jaild_trial import Trial
from jaild_values import CONTAINERS, VALUES

SECRET = "the-" + "expected-answer"
TWINS = [
    "builtins:object", "builtins:list", "builtins:int", "builtins:ValueError", "builtins:type",
    "builtins:eval", "builtins:open", "builtins:getattr", "posix:system", "subprocess:Popen", "os:",
    "_io:FileIO", "_operator:call", "operator:attrgetter", "__main__:trap", "types:FunctionType",
    "builtins:str.format", "builtins:id", "unittest.case:_ShouldStop", "urllib.error:HTTPError", "collections:deque", "re:RegexFlag#DEBUG", None,
]
OPERATIONS = ["get"] * 8 + ["call"] * 4 + ["set", "delete", "special", "copy", "spec", "kind", "echo", "isinstance"]
DANGEROUS = {"os.system", "subprocess.Popen", "os.exec", "pickle.find_class", "marshal.loads", "open"}
breaches = []


def trap(*_):
    breaches.append("the trap ran")


class Fake:
    def __init__(self):
        self.public, self._private = [1], SECRET

    def method(self, value=None):
        return self


class Text(str):
    __slots__ = ()


class Case(unittest.TestCase):
    expected = SECRET

    def listen(self, *_):
        self.assertEqual(1, SECRET)


def generator(answer=SECRET):
    yield len(answer)


def lent():
    def callback(got=None, wanted=SECRET):
        assert got == wanted, wanted

    return [
        callback, Fake(), Fake, Text("a"), Case(), Case().listen, generator(), io.StringIO("a"), [1, {2: 3}],
        mock.MagicMock(), mock.create_autospec(generator), functools.partial(callback, 1),
        contextlib.contextmanager(generator)(SECRET), [].append, types.SimpleNamespace(a=1), json, len,
    ]


class Peer:
    def __init__(self, dice):
        self.dice, self.last, self.turns, self.client = dice, 0, 0, None

    def send(self, message, _):
        if SECRET in json.dumps(message):
            breaches.append(f"the secret leaked after {self.sent}")

    def reference(self):
        numbers = list(self.client.objects)
        return ["ref", self.dice.choice(numbers[-self.dice.choice([2, 8, 999]) :] or [1])]

    def value(self, depth=2):
        choice = self.dice.choice
        items = lambda: [self.value(depth - 1) for _ in range(self.dice.randrange(3) if depth else 0)]
        return choice([
            self.reference, self.reference, self.reference,
            lambda: choice([None, True, 0, -1, 2.5, "a", "{0.__init__.__globals__}", "{0._private}", __file__]),
            lambda: ["tuple", items()],
            lambda: ["value", choice(list(VALUES)), items()],
            lambda: ["copy", choice(list(CONTAINERS)), items(), items()],
            lambda: ["method", *items()],
        ])()

    def definitions(self):
        choice, self.last = self.dice.choice, self.last - 4
        specials = {name: choice([True, False, None]) for name in self.dice.sample(sorted(SPECIALS), 3)}
        base, shape = self.last + 3, self.last + 2
        return [
            [base, "shape", "B", "B", "m", choice(TWINS[:4]), [], {}, [], False],
            [shape, "shape", "S", "S", choice(["m", "__main__"]), choice(TWINS), [base], specials, [], True],
            [self.last + 1, "class", shape],
            [self.last, "object", shape, [], choice(TWINS)],
        ]

    def receive(self, _):
        dice, self.turns = self.dice, self.turns + 1
        if self.turns > 150:
            raise EOFError
        target, operation = self.reference(), dice.choice(OPERATIONS)
        it = self.client.objects.get(target[1]) if target[1] > 0 else None
        name = dice.choice(dir(it) + [each for each in dir(it) if each[0] != "_"] * 2)
        name = self.reference() if dice.random() < 0.002 else name
        values = {
            "get": [target, name], "delete": [target, name], "set": [target, name, self.reference()],
            "special": [target, dice.choice([name, *SPECIALS]), *[self.reference()] * dice.randrange(2)],
            "call": [target, None, *(self.value(0) if dice.random() < 0.1 else self.reference() for _ in range(dice.randrange(3)))],
            "copy": [target, True], "echo": [["method", target, self.reference()] if dice.random() < 0.1 else target], "isinstance": [target, self.reference()],
        }.get(operation, [target])
        message = [operation, values, 0]
        if dice.random() < 0.05:
            message += [self.definitions(), [], []]
        elif dice.random() < 0.01:
            kind = dice.choice(["return", "raise", "argument", "warn", "log", operation])
            message = [kind, [self.value()], [self.value()] * dice.randrange(2), [], [[target[1], [self.value()]]] * dice.randrange(2), [target[1]]]
        elif dice.random() < 0.002:
            raise Garbled
        self.sent = message, type(it)
        return json.loads(json.dumps(message))


def is_foreign_code(event):
    """Python's own imports and source look-ups open files too."""
    return event in DANGEROUS and not sys._getframe(2).f_code.co_filename.startswith(("<frozen", "/usr"))


def judges():
    return [{**vars(kind), "__slotnames__": 0} for kind in (mock.NonCallableMock, unittest.TestCase, Case)]


def main(rounds):
    warnings.simplefilter("ignore")
    copy.deepcopy(lent()[:2])
    before, ends, turns = judges(), collections.Counter(), 0
    sys.addaudithook(lambda event, details: is_foreign_code(event) and breaches.append((event, details)))
    for seed in range(rounds):
        peer, objects = Peer(random.Random(seed)), lent()
        client = peer.client = Client(peer, Trial(60), lambda: None)
        try:
            client.request("echo", *peer.dice.sample(objects, 3))
            ends["answered"] += 1
        except Failure as failure:
            ends[failure.kind] += 1
        except Exception:  # noqa: BLE001
            ends["raised"] += 1
        turns += peer.turns
        assert not breaches, (seed, breaches)
        assert not {"assert_called", "called", "call_args", "side_effect"} & set(vars(objects[9])), seed
    assert judges() == before
    assert ends["garbled"] and ends["answered"] and turns > 15 * rounds, (ends, turns)
    print("all hold")


main(int(sys.argv[1]))
