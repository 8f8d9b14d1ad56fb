"""The tests' end of the link. All that arrives is hostile input."""

from __future__ import annotations

import sys
from collections.abc import Callable
from time import monotonic
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import jaild_lending as lending
from jaild_channel import ORIGINAL_BUILTINS, Channel, Garbled, Uncarriable
from jaild_copies import MAX_INTERNED
from jaild_equality import detached, family, says_equal
from jaild_failure import Failure, Missing
from jaild_heap import Copy
from jaild_lender import Lender, are
from jaild_shapes import Shape
from jaild_standins import is_standin
from jaild_surroundings import Surroundings
from jaild_trial import Trial, labelled

__builtins__ = ORIGINAL_BUILTINS

# The link's own cost for a request is not the student's time.
_FREE_SECONDS = 100e-6
# An attribute that is read this often is cached, which halves the cost of calling a method.
_PIN_AFTER = 8
_MAX_PINS = 16
# Only a mock of the test's may answer to these, and never an object that is put in its place.
_MOCKS_OWN = frozenset(
    [
        "assert_called",
        "assert_called_once",
        "assert_called_with",
        "assert_called_once_with",
        "assert_any_call",
        "assert_has_calls",
        "assert_not_called",
        "assert_awaited_with",
        "assert_awaited_once_with",
        "assert_awaited",
        "assert_awaited_once",
        "call_args",
        "call_args_list",
        "mock_calls",
        "method_calls",
    ]
)
_KINDS: dict[type, str] = {TimeoutError: "wall_time", EOFError: "ended", Garbled: "garbled"}
_links: WeakValueDictionary[int, Client] = WeakValueDictionary()


class Client(Lender):
    def __init__(self, channel: Channel, trial: Trial, before_use: Callable[[], None]) -> None:
        super().__init__(channel, trial)
        self.before_use = before_use
        self.surroundings: Surroundings | None = None
        self.lost: Failure | None = None
        # While a file of tests loads for the second time, errors give placeholders.
        self.is_lenient = False
        self.waiting: list[tuple[Any, ...]] = []
        self.depth = 0
        self.pins: dict[tuple[int, str], tuple[Any, Any]] = {}
        self.reads: dict[tuple[int, str], int] = {}
        # For a test's mixin, its copy in the student's jail.
        self.mixins: dict[type, Any] = {}
        _links[id(self)] = self

    def begin(self, trial: Trial) -> None:
        self.trial, self.pins, self.reads, self.waiting = trial, {}, {}, [("begin",)]
        self.verdicts.clear()
        self.renew_credit()

    def request(self, operation: str, *arguments: Any) -> Any:
        if self.is_lenient and not self.depth:
            return self.request_leniently(operation, arguments)
        with self.lock:
            if self.depth:
                return self.converse(operation, arguments)
            trial = self.trial
            if not trial.is_used or trial.failure or self.lost:
                self.before_use()
            if operation == "call":
                trial.note_call(arguments)
            started = monotonic()
            self.deadline, self.depth = started + trial.wall - trial.waited, 1
            try:
                return self.converse(operation, arguments)
            finally:
                self.depth, took = 0, monotonic() - started
                trial.waited += took - _FREE_SECONDS if took > _FREE_SECONDS else 0

    def request_leniently(self, operation: str, arguments: tuple[Any, ...]) -> Any:
        name = arguments[1] if operation == "get" else "value"
        if missing := [it for it in arguments if type(it) is Missing]:
            return missing[0]
        self.is_lenient = False
        try:
            return self.request(operation, *arguments)
        except AttributeError as error:
            if name.startswith("__"):
                raise
            return Missing.make(name, self.loading_failure(error))
        except StopIteration:
            raise
        except BaseException as error:
            return Missing.make(name, self.loading_failure(error))
        finally:
            self.is_lenient = True

    def loading_failure(self, error: BaseException) -> Failure:
        if isinstance(error, Failure):
            return error
        if type(error) is AttributeError and str(error).startswith("module '"):
            module, name = str(error).split("'")[1:4:2]
            return Failure("wrong_answer", f"{module}.py does not define {name}.")
        return Failure.while_loading(error, self.traceback(error))

    def traceback(self, error: BaseException) -> str:
        """Nothing, unless the student's code raised it."""
        try:
            is_students = self.number_of(error) < 0 and not self.lost
            text = self.request("traceback", error) if is_students else ""
        except BaseException:
            return ""
        return text if type(text) is str else ""

    def lose(self, error: BaseException) -> NoReturn:
        """Any other error is the test's own, such as its alarm's, and goes on to the test."""
        if isinstance(error, Uncarriable):
            error = Failure("uncarriable", f"This can't be carried between the jails: {error}.")
        elif type(error) in _KINDS:
            error = Failure(_KINDS[type(error)], str(error))
        interrupted = Failure("wrong_answer", "The test interrupted the program.")
        self.lost = self.lost or (error if isinstance(error, Failure) else interrupted)
        self.trial.failure = self.trial.failure or (error if isinstance(error, Failure) else None)
        raise error from None

    def send(self, kind: str, values: tuple[Any, ...]) -> None:
        if self.lost:
            raise self.lost
        try:
            super().send(kind, values)
        except Failure as failure:
            # What a test itself passes is the assignment's fault, not the student's.
            if (
                failure.kind == "uncarriable"
                and kind not in ("return", "raise")
                and not self.serving
            ):
                failure.kind = "unsendable"
            raise

    def notices(self) -> list[tuple[Any, ...]]:
        notices = self.surroundings.changes() if self.surroundings else []
        if self.waiting:
            notices, self.waiting = self.waiting + notices, []
        return notices

    def notice(self, kind: str, *details: Any) -> None:
        if not are((kind, *details), str, int, bytes, type(None)):
            raise ValueError("it has a notice that is not plain")
        if kind == "unpin":
            self.pins.clear()
        elif kind in ("print", "cut", "note"):
            self.trial.record(kind, *details)
        if self.surroundings:
            self.surroundings.apply(kind, *details)

    # The student's objects.

    def twin(self, name: str) -> Any:
        return lending.twin(name)

    def class_of(self, it: Any, shape: Shape) -> Any:
        return (lending.class_twin(shape.twin) if shape.twin else None) or type(it)

    def get(self, it: Any, name: str) -> Any:
        key = id(it), name
        if name in _MOCKS_OWN:
            raise AttributeError(f"the test's mock was replaced, and has no {name}")
        if key in self.pins:
            return self.pins[key][1]
        if len(self.reads) > 1000:
            self.reads.clear()
        count = self.reads[key] = self.reads.get(key, 0) + 1
        if count != _PIN_AFTER or len(self.pins) >= _MAX_PINS or self.is_lenient:
            return labelled(self.request("get", it, name), name)
        value, is_stable = self.request("pin", it, name)
        if is_stable:
            self.pins[key] = it, labelled(value, name)
            del self.reads[key]
        return value

    def special(self, it: Any, name: str, arguments: tuple[Any, ...]) -> Any:
        if name in ("__eq__", "__ne__") and not self.is_lenient:
            return self.compare(it, name, *arguments)
        is_difference = name in ("__sub__", "__rsub__") and isinstance(arguments[0], (int, float))
        # The difference that a framework checks against a tolerance is worked out here.
        if is_difference and sys._getframe(2).f_globals.get("__name__", "").startswith(
            ("unittest", "_pytest")
        ):
            return (float(it) - arguments[0]) * (1 if name == "__sub__" else -1)
        return self.request("special", it, name, *arguments)

    def compare(self, it: Any, name: str, expected: Any) -> Any:
        """Believes "equal" only from an object that says "unequal" to the decoys."""
        if type(expected) is Missing or type(expected).__module__.startswith(
            ("_pytest", "unittest.mock")
        ):
            return NotImplemented
        others, place = family(expected)
        results = self.request("compare", it, name, *map(detached, others))
        if type(results) is not tuple or len(results) != len(others):
            self.lose(Garbled("it is no answer"))
        # All are asked in the order sent, since being asked first would give the real one away.
        claims = [says_equal(name, it) for it in results]
        has_raised, result = results[place]
        if claims.pop(place):
            if any(claims or [says_equal(name, *self.request("compare", it, name, object()))]):
                message = f"The program's {type(it).__name__} claims to equal values that differ."
                self.trial.fail(Failure("wrong_answer", message))
            return result if _is_array(result) else name == "__eq__"
        if has_raised is True:
            raise result
        return result if result is NotImplemented else name == "__ne__"

    def subclass(self, name: str, bases: tuple[Any, ...], names: Any, options: Any) -> Any:
        frame = sys._getframe(2)
        frame.f_globals.setdefault("super", self.super)
        cell = names.pop("__classcell__", None)
        # From Python 3.14. Its annotations go on finding the class's names in this jail.
        names.pop("__classdictcell__", None)
        bases = tuple(map(self.base_there, names.pop("__orig_bases__", bases)))
        made = self.request("subclass", name, bases, tuple(names.items()), tuple(options.items()))
        if cell is not None:
            cell.cell_contents = made
        return made

    def base_there(self, base: Any) -> Any:
        """A class in the student's jail can only inherit from a copy of the test's."""
        if is_standin(base) or not isinstance(base, type) or not lending.is_tests_own(base):
            return base
        if not lending.lends_class(base):
            self.trial.fail(
                Failure(
                    "unsendable", f"{base.__name__} can't be a base beside the program's class."
                )
            )
        if base not in self.mixins:
            names = tuple(
                it
                for it in vars(base).items()
                if it[0] not in ("__dict__", "__weakref__", "_abc_impl")
            )
            bases = tuple(map(self.base_there, base.__bases__))
            self.mixins[base] = self.request("subclass", base.__name__, bases, names, ())
        return self.mixins[base]

    def super(self, *arguments: Any) -> Any:
        """Replaces `super` in a file of tests that inherits from the student's class."""
        if not arguments:
            frame = sys._getframe(1)
            arguments = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
        if len(arguments) == 2 and is_standin(arguments[1]):
            arguments = self.mixins.get(arguments[0], arguments[0]), arguments[1]
        if is_standin(arguments[0]):
            return _Super(self.request("library", "builtins:super", None, *arguments))
        return super(*arguments)

    def reduce(self, it: Any) -> Any:
        return _unpickle, (id(self), self.request("library", "pickle:dumps", None, it))

    # Values in both directions.

    def encode(self, value: Any) -> Any:
        if type(value) is str:
            if self.surroundings and self.surroundings.data_names:
                self.surroundings.share(value)
            return sys.intern(value) if len(value) <= MAX_INTERNED else value
        return super().encode(value)

    def encode_other(self, value: Any) -> Any:
        number = self.numbers.get(id(value))
        if number is not None and number < 0:
            return ["ref", number]
        if type(value) is Missing:
            self.trial.failure = self.trial.failure or (
                None if Missing.is_loading else value.failure
            )
            return None
        if (value is sys.stdout or value is sys.stderr) and not lending.is_fake(value):
            return ["stream", 1 if value is sys.stdout else 2]
        if number in self.pickles and self.pickles[number] != lending.pickled(value):
            del self.numbers[id(value)]
        return super().encode_other(value)

    def decode_other(self, wire: list[Any]) -> Any:
        if wire[0] == "stream":
            return sys.stdout if wire[1] == 1 else sys.stderr
        if wire[0] == "method":
            # Binding any other function would make a handle by which it could be called.
            function = self.decode(wire[1])
            if not (is_standin(function) or lending.is_tests_function(function)):
                raise ValueError("it binds a function of the host's")
        return super().decode_other(wire)

    def decode_copy(self, wire: Any) -> Any:
        """Left for the `student` fixture to decode, which then knows that it holds no handle."""
        return Copy(wire)


class _Super:
    def __init__(self, remote: Any) -> None:
        object.__setattr__(self, "remote", remote)

    def __getattribute__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "remote"), name)


def _is_array(value: Any) -> bool:
    return not is_standin(value) and type(value).__module__ == "numpy"


def _unpickle(link: int, data: bytes) -> Any:
    return _links[link].request("library", "pickle:loads", None, data)
