"""The tests' end of the link. All that arrives is hostile input."""

from __future__ import annotations

import inspect
import sys
import types
import warnings
from collections.abc import Callable
from time import monotonic
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import jaild_errors
import jaild_lending as lending
from jaild_channel import ORIGINAL_BUILTINS, Channel, Garbled, Uncarriable
from jaild_copies import COPIER, MAX_INTERNED, classify
from jaild_equality import detached, family, says_equal
from jaild_failure import Failure, Missing
from jaild_heap import Copy
from jaild_link import Link
from jaild_shapes import SPECIALS, Shape
from jaild_signatures import signature_of
from jaild_standins import is_standin
from jaild_surroundings import Surroundings
from jaild_trial import Trial
from jaild_values import library

__builtins__ = ORIGINAL_BUILTINS

# The link's own cost for a request is not the student's time.
_FREE_SECONDS = 100e-6
# An attribute that is read this often is cached, which halves the cost of calling a method.
_PIN_AFTER = 8
_MAX_PINS = 16
# Only a mock of the test's may answer to these, and never an object that is put in its place.
_MOCKS_OWN = frozenset(
    "assert_called assert_called_once assert_called_with assert_called_once_with assert_any_call"
    " assert_has_calls assert_not_called assert_awaited_with assert_awaited_once_with"
    " assert_awaited assert_awaited_once call_args call_args_list mock_calls method_calls".split()
)
_KINDS: dict[type, str] = {TimeoutError: "wall_time", EOFError: "ended", Garbled: "garbled"}
_links: WeakValueDictionary[int, Client] = WeakValueDictionary()


class Client(Link):
    errors = jaild_errors.PUBLIC

    def __init__(self, channel: Channel, trial: Trial, before_use: Callable[[], None]) -> None:
        super().__init__(channel, 1)
        self.trial, self.before_use = trial, before_use
        self.surroundings: Surroundings | None = None
        self.lost: Failure | None = None
        # While a file of tests loads for the second time, errors give placeholders.
        self.is_lenient = False
        self.waiting: list[tuple[Any, ...]] = []
        self.depth = self.serving = 0
        self.pins: dict[tuple[int, str], tuple[Any, Any]] = {}
        self.reads: dict[tuple[int, str], int] = {}
        self.last_name = ""
        # Private attributes that the student's code added, with their objects, so that no id is reused.
        self.students_names: dict[tuple[int, str], Any] = {}
        # For a test's mixin, its copy in the student's jail.
        self.mixins: dict[type, Any] = {}
        self.verdicts: dict[int, tuple[BaseException, BaseException]] = {}
        self.pickles: dict[int, bytes] = {}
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
                trial.note_call(arguments, self.last_name)
            started = monotonic()
            self.deadline, self.depth = started + trial.wall - trial.waited, 1
            try:
                return self.converse(operation, arguments)
            finally:
                self.depth, took = 0, monotonic() - started
                trial.waited += took - _FREE_SECONDS if took > _FREE_SECONDS else 0

    def request_leniently(self, operation: str, arguments: tuple[Any, ...]) -> Any:
        name = arguments[1] if operation in ("get", "pin") else "value"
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
        kind = "compile" if isinstance(error, SyntaxError) else "wrong_answer"
        if type(error) is AttributeError and str(error).startswith("module '"):
            module, name = str(error).split("'")[1:4:2]
            return Failure(kind, f"{module}.py does not define {name}.")
        message = f"The program raised {type(error).__name__} while it was being loaded: {error}"
        return Failure(kind, message, self.traceback(error))

    def traceback(self, error: BaseException) -> str:
        """Nothing, unless the student's code raised it."""
        try:
            is_students = self.numbers.get(id(error), 0) < 0 and not self.lost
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
            if failure.kind == "uncarriable" and kind not in ("return", "raise") and not self.serving:
                failure.kind = "unsendable"
            raise

    def serve(self, operation: str, values: list[Any], new: list[int]) -> tuple[str, tuple[Any]]:
        self.serving += 1
        try:
            kind, (answer,) = super().serve(operation, values, new)
        finally:
            self.serving -= 1
        if kind == "raise" and jaild_errors.is_verdict(answer):
            # Its text holds the expected value, so a blank one goes in its place.
            blank = AssertionError()
            self.verdicts[id(blank)] = blank, answer
            return kind, (blank,)
        return kind, (answer,)

    def check(self, kind: str, values: list[Any]) -> None:
        if kind == "uncarriable":
            raise Uncarriable(str(values[0])[:300])
        if kind == "argument" and values[0] < 0:
            raise ValueError("it is no answer")
        if kind == "raise" and id(values[0]) in self.verdicts:
            values[0] = self.verdicts.pop(id(values[0]))[1]
        # A stand-in for a string could pass a check as one name, and then be used as another.
        if kind in ("get", "set", "delete", "special") and type(values[1]) is not str:
            raise ValueError("it has a name that is no string")
        if kind == "call" and values[1] is not None and not _are(values[1], str):
            raise ValueError("it has a keyword that is no string")
        super().check(kind, values)

    def notices(self) -> list[tuple[Any, ...]]:
        notices = self.surroundings.changes() if self.surroundings else []
        if self.waiting:
            notices, self.waiting = self.waiting + notices, []
        return notices

    def notice(self, kind: str, *details: Any) -> None:
        if not _are((kind, *details), str, int, bytes, type(None)):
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
        key, self.last_name = (id(it), name), name
        if name in _MOCKS_OWN:
            raise AttributeError(f"the test's mock was replaced, and has no {name}")
        if key in self.pins:
            return self.pins[key][1]
        if len(self.reads) > 1000:
            self.reads.clear()
        count = self.reads[key] = self.reads.get(key, 0) + 1
        if count != _PIN_AFTER or len(self.pins) >= _MAX_PINS or self.is_lenient:
            return self.request("get", it, name)
        value, is_stable = self.request("pin", it, name)
        if is_stable:
            self.pins[key] = it, value
            del self.reads[key]
        return value

    def special(self, it: Any, name: str, arguments: tuple[Any, ...]) -> Any:
        if name in ("__eq__", "__ne__") and not self.is_lenient:
            return self.compare(it, name, *arguments)
        if name in ("__sub__", "__rsub__") and isinstance(arguments[0], (int, float)):
            # The difference that a framework checks against a tolerance is worked out here.
            if sys._getframe(2).f_globals.get("__name__", "").startswith(("unittest", "_pytest")):
                return (float(it) - arguments[0]) * (1 if name == "__sub__" else -1)
        return self.request("special", it, name, *arguments)

    def compare(self, it: Any, name: str, expected: Any) -> Any:
        """Believes "equal" only from an object that says "unequal" to the decoys."""
        if type(expected) is Missing or type(expected).__module__.startswith(("_pytest", "unittest.mock")):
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
            self.trial.fail(Failure("unsendable", f"{base.__name__} can't be a base beside the program's class."))
        if base not in self.mixins:
            names = tuple(it for it in vars(base).items() if it[0] not in ("__dict__", "__weakref__", "_abc_impl"))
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

    # The test's objects.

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
            self.trial.failure = self.trial.failure or (None if Missing.is_loading else value.failure)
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
            if not (is_standin(function) or type(function) is types.FunctionType and lending.is_tests_own(function)):
                raise ValueError("it binds a function of the host's")
        return super().decode_other(wire)

    def decode_copy(self, wire: Any) -> Any:
        """Left for the `student` fixture to decode, which then knows that it holds no handle."""
        return Copy(wire)

    def describe(self, value: Any) -> int:
        data = None if is_standin(value) else lending.pickled(value)
        if data is None:
            return super().describe(value)
        number = self.add(value)
        self.pickles[number] = data
        self.definitions.append([number, "pickle", COPIER.encode(data)])
        return number

    def lends_class(self, kind: type) -> bool:
        return lending.lends_class(kind)

    def unbinds(self, method: types.MethodType) -> bool:
        is_own = type(method.__func__) is types.FunctionType and lending.is_tests_own(method.__func__)
        return is_own and (is_standin(method.__self__) or lending.is_open(method.__self__))

    def allow(self, it: Any, what: str, rule: Callable[[], bool]) -> None:
        """Only the test's own handles may be used: never a value, nor one of the host's names."""
        number = self.number_of(it)
        is_copy = number in self.pickles or classify(type(it))[3] is not None
        if number <= 0 or is_copy or not rule():
            if not what.startswith("__"):
                self.trial.refused = f"{type(it).__name__}.{what}"[:100]
            raise AttributeError(f"'{type(it).__name__}' object of the test does not lend '{what}'")

    def allow_name(self, it: Any, name: str) -> None:
        self.allow(it, name, lambda: lending.may_name(it, name, (id(it), name) in self.students_names))

    def do_get(self, it: Any, name: str) -> Any:
        if name in _VIEWS:
            self.allow(it, name, lambda: not lending.is_sealed(it))
            return _VIEWS[name](self, it)
        if name in SPECIALS:
            self.allow(it, name, lambda: lending.may_use(it, name))
        else:
            self.allow_name(it, name)
        value = getattr(it, name)
        self.allow(it, name, lambda: not lending.is_sealed(value))
        return value

    def public_names(self, it: Any) -> Any:
        names = vars(it)
        public = {
            name: value
            for name, value in names.items()
            if lending.may_name(it, name, (id(it), name) in self.students_names)
        }
        # A mirror would let the student's code add any name, so only a plain instance gets one.
        is_plain = type(names) is dict and lending.is_open(it) and lending.is_tests_own(type(it))
        return names if is_plain and len(public) == len(names) else public

    def do_set(self, it: Any, name: str, value: Any) -> None:
        if name.startswith("_") and not is_standin(it) and lending.may_add(it, name):
            self.students_names[id(it), name] = it
        self.allow_name(it, name)
        self.allow(it, name, lambda: lending.is_open(it) or bool(lending.mock_class(it)))
        self.allow(it, name, lambda: name not in ("__bases__", "__module__", "__init__"))
        setattr(it, name, value)

    def do_delete(self, it: Any, name: str) -> None:
        self.allow_name(it, name)
        self.allow(it, name, lambda: lending.is_open(it))
        delattr(it, name)

    def do_call(self, it: Any, keywords: tuple[str, ...] | None, *values: Any) -> Any:
        self.allow(it, "__call__", lambda: lending.may_use(it, "__call__"))
        return super().do_call(it, keywords, *values)

    def do_echo(self, it: Any) -> Any:
        self.allow(it, "__eq__", lambda: True)
        return it

    def do_special(self, it: Any, name: str, *arguments: Any) -> Any:
        try:
            self.allow(it, name, lambda: lending.may_use(it, name))
        except AttributeError:
            if name in ("__repr__", "__str__", "__format__"):
                return f"<{type(it).__name__}>"
            raise
        return super().do_special(it, name, *arguments)

    def do_copy(self, it: Any, is_deep: bool) -> Any:
        self.allow(it, "__copy__", lambda: lending.may_use(it, "__copy__"))
        return super().do_copy(it, is_deep)

    def do_step(self, it: Any, is_cancelled: bool) -> tuple[bool, Any]:
        self.allow(it, "__await__", lambda: lending.may_use(it, "__await__"))
        return super().do_step(it, is_cancelled)

    def do_spec(self, it: Any) -> Any:
        """The class that a mock claims to have."""
        self.allow(it, "__class__", lambda: bool(lending.mock_class(it)))
        return None if it.__class__ is type(it) else it.__class__

    def do_kind(self, it: Any) -> str:
        self.allow(it, "__code__", lambda: lending.may_use(it, "__call__"))
        is_async = inspect.iscoroutinefunction(it) or inspect.isasyncgenfunction(it)
        is_generator = inspect.isgeneratorfunction(it) or inspect.isasyncgenfunction(it)
        return "async " * is_async + "generator" * is_generator

    def do_warn(self, message: Any, filename: str | None, line: int) -> None:
        """Without a file, the warning is aimed at the caller, which is the test."""
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith("/program/"):
            frame = frame.f_back
        place = (str(filename), int(line)) if filename else (frame.f_code.co_filename, frame.f_lineno)
        if issubclass(type(message), Warning):
            warnings.warn_explicit(message, type(message), *place)

    def do_log(self, name: str, level: int, path: str, line: int, text: str, error: Any, function: str) -> None:
        logger = library("logging").getLogger(str(name))
        raised = (type(error), error, None) if isinstance(error, BaseException) else None
        parts = int(level), str(path), int(line), str(text), (), raised, str(function)
        logger.handle(logger.makeRecord(logger.name, *parts))


class _Super:
    def __init__(self, remote: Any) -> None:
        object.__setattr__(self, "remote", remote)

    def __getattribute__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "remote"), name)


_VIEWS: dict[str, Callable[[Client, Any], Any]] = {
    "__dict__": Client.public_names,
    "__signature__": lambda _, it: signature_of(it),
    "__annotations__": lambda _, it: dict(it.__annotations__),
}


def _are(values: Any, *kinds: type) -> bool:
    return type(values) is tuple and all(any(type(it) is kind for kind in kinds) for it in values)


def _is_array(value: Any) -> bool:
    return not is_standin(value) and type(value).__module__ == "numpy"


def _unpickle(link: int, data: bytes) -> Any:
    return _links[link].request("library", "pickle:loads", None, data)
