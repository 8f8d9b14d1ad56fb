"""The student's end of the link. It shares a process with the student's code, so nothing trusts it."""

from __future__ import annotations

import builtins
import copyreg
import os
import sys
import types
import warnings
from collections.abc import Iterator, MutableMapping
from os import _exit, times
from signal import ITIMER_PROF, setitimer
from typing import Any, NoReturn

from jaild_calls import Calls, traceback_of
from jaild_channel import ORIGINAL_BUILTINS, Channel, Uncarriable
from jaild_copies import COPIER
from jaild_files import Files
from jaild_heap import Copy
from jaild_link import Link
from jaild_shapes import Shape
from jaild_standins import StandInType, is_standin
from jaild_streams import Output
from jaild_submission import Submission
from jaild_values import find, library

__builtins__ = ORIGINAL_BUILTINS

_ABSENT = object()
_pickled: list[Any] = []


def _unpickle(place: int) -> Any:
    it = _pickled[place]
    return it if callable(it) else library("copy").deepcopy(it)


class Namespace(MutableMapping[str, Any]):
    """A module's `__dict__`, which is too large to mirror."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names

    def __getitem__(self, name: str) -> Any:
        return self.names[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.names[name] = value

    def __delitem__(self, name: str) -> None:
        del self.names[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.names))

    def __len__(self) -> int:
        return len(self.names)


class Server(Link):
    def __init__(self, channel: Channel, submission: Submission, files: Files) -> None:
        super().__init__(channel, -1)
        self.submission, self.calls, self.files = submission, Calls(submission), files
        self.output = Output(submission.plan["output"])
        copyreg.pickle(StandInType, self.reduce)
        self.is_open = self.has_replaced_streams = False
        self.cpu_before = 0.0
        self.originals: dict[tuple[int, str], Any] = {}
        # Attributes that the tests' side has cached: the object, the name and the value.
        self.pins: list[tuple[Any, str, Any]] = []

    def run(self) -> None:
        """Returns when the tests' side is done with this process."""
        self.lock.acquire()
        self.on_begin()
        while True:
            operation, values, new = self.receive()
            if operation == "end":
                return
            # The student's threads may call back while the main one works.
            self.lock.release()
            answer = self.serve(operation, values, new)
            if self.output.is_forked:
                _exit(0)
            self.lock.acquire()
            self.send(*answer)
            del answer

    def request(self, operation: str, *arguments: Any) -> Any:
        if self.output.is_forked:
            raise RuntimeError("an object of the test can't be used in another process")
        return super().request(operation, *arguments)

    def lose(self, error: BaseException) -> NoReturn:
        if not isinstance(error, EOFError):
            what = str(error) if isinstance(error, Uncarriable) else f"a value ({error!r})"
            self.channel.send(["uncarriable", [what[:300]], 0])
        _exit(0)

    def twin(self, name: str) -> Any:
        try:
            library(name.partition(":")[0])
        except ImportError:
            return None
        return find(name)

    def class_of(self, it: Any, shape: Shape) -> Any:
        if shape.module.endswith("mock"):
            return self.request("spec", it) or type(it)
        if shape.twin in ("types:MethodType", "types:BuiltinMethodType"):
            return types.FunctionType
        return (self.twin(shape.twin) if shape.twin else None) or type(it)

    def get(self, it: Any, name: str) -> Any:
        if name in ("__code__", "__defaults__", "__kwdefaults__"):
            return getattr(self.function_like(it), name)
        return self.request("get", it, name)

    def function_like(self, it: Any) -> Any:
        """An empty function with the parameters of the test's, whose code is never shown."""
        signature = it.__signature__
        names: dict[str, Any] = {"D": {}}
        parameters = []
        for each in signature.parameters.values():
            names["D"][each.name] = each.default
            default = each.empty if each.default is each.empty else _Text(f"D['{each.name}']")
            parameters.append(each.replace(default=default, annotation=each.empty))
        plain = signature.replace(parameters=parameters, return_annotation=signature.empty)
        kind = self.request("kind", it)
        body = "yield" if "generator" in kind else "pass"
        exec(f"{'async ' * ('async' in kind)}def function{plain}: {body}", names)
        function: Any = names["function"]
        function.__code__ = function.__code__.replace(co_name=getattr(it, "__name__", "function"))
        return function

    def subclass(self, name: str, bases: tuple[Any, ...], names: Any, options: Any) -> Any:
        raise TypeError(f"{name} can't inherit from a class of the test, which is in another jail")

    def reduce(self, it: Any) -> Any:
        """A pickle of the test's object holds only its place here, and so is for this process."""
        _pickled.append(it if callable(it) else self.request("copy", it, True))
        return _unpickle, (len(_pickled) - 1,)

    def encode_other(self, value: Any) -> Any:
        if type(value) is dict and "__spec__" in value and "__name__" in value:
            value = Namespace(value)
        elif value is self.output.streams[0] or value is self.output.streams[1]:
            return ["stream", self.output.streams.index(value) + 1]
        return super().encode_other(value)

    def decode_other(self, wire: list[Any]) -> Any:
        if wire[0] == "stream":
            return self.output.streams[wire[1] - 1]
        return super().decode_other(wire)

    def define(self, number: int, tag: str, details: list[Any]) -> Any:
        if tag != "pickle":
            return super().define(number, tag, details)
        self.adopt(number, library("pickle").loads(COPIER.decode(details[0])))
        return None

    # What goes along with each message.

    def notices(self) -> list[tuple[Any, ...]]:
        notices = self.output.notices()
        if self.submission.notes:
            notes, self.submission.notes = self.submission.notes, []
            notices += [("note", note) for note in notes]
        if self.is_open:
            notices += self.files.changes()
            for it, name, value in self.pins:
                now = getattr(it, name, None)
                if now is not value and not (type(now) is types.MethodType and now == value):
                    self.pins = []
                    return [*notices, ("unpin",)]
        return notices

    def notice(self, kind: str, *details: Any) -> None:
        getattr(self, f"on_{kind}")(*details)

    def on_begin(self) -> None:
        """A test starts."""
        self.cpu_before, self.pins = sum(times()[:4]), []
        self.renew_credit()
        self.output.restart()
        self.files.restart()
        setitimer(ITIMER_PROF, self.submission.plan["cpu"])

    def on_open(self, forwards_logs: bool, sees_descriptors: bool) -> None:
        """The tests import the student's code, and so share their surroundings with it."""
        self.is_open = True
        self.output.sends_descriptors = sees_descriptors
        self.files.watch()
        warnings.resetwarnings()
        warnings.simplefilter("always")
        vars(warnings)["showwarning"] = self.forward_warning
        if forwards_logs:
            logging = library("logging")
            logging.getLogger().addHandler(logging.NullHandler())
            own = logging.Logger.callHandlers

            def call_handlers(logger: Any, record: Any) -> None:
                own(logger, record)
                self.forward_record(record)

            logging.Logger.callHandlers = call_handlers

    def forward_warning(
        self, message: Any, _: Any, filename: str, lineno: int, *__: Any, **___: Any
    ) -> None:
        if (
            not self.output.is_forked
            and isinstance(message, Warning)
            and not isinstance(message, ResourceWarning)
        ):
            self.request(
                "warn", message, None if filename.startswith("/program/") else filename, lineno
            )

    def forward_record(self, it: Any) -> None:
        if not self.output.is_forked:
            error = it.exc_info[1] if it.exc_info else None
            self.request(
                "log",
                it.name,
                it.levelno,
                it.pathname,
                it.lineno,
                it.getMessage(),
                error,
                it.funcName,
            )

    def on_file(self, *details: Any) -> None:
        self.files.apply(*details)

    def on_patch(self, target: Any, name: str, *value: Any) -> None:
        """Without a value, the patch is undone."""
        if is_standin(target):
            return
        key = id(target), name
        if not value and key not in self.originals:
            return
        if value:
            self.originals.setdefault(key, vars(target).get(name, _ABSENT))
            setattr(target, name, *value)
        elif (original := self.originals.pop(key, _ABSENT)) is not _ABSENT:
            setattr(target, name, original)
        elif name in vars(target):
            delattr(target, name)

    def on_module(self, name: str, *value: Any) -> None:
        """The test has changed `sys.modules`. Without a value, it has taken its entry out."""
        key = id(sys.modules), name
        if value and not isinstance(value[0], types.ModuleType):
            self.originals.setdefault(key, sys.modules.get(name, _ABSENT))
        sys.modules[name] = value[0] if value else self.originals.pop(key, _ABSENT)
        if sys.modules[name] is _ABSENT:
            del sys.modules[name]

    def on_decimal(self, precision: int, rounding: str) -> None:
        context = library("decimal").getcontext()
        context.prec, context.rounding = precision, rounding

    def on_environ(self, name: str, value: str | None) -> None:
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value

    def on_argv(self, *argv: str) -> None:
        sys.argv = list(argv) or [self.submission.entry]

    def on_path(self, *folders: str) -> None:
        sys.path[:0] = [it for it in folders if it not in sys.path]

    def on_run(self, path: str, *arguments: Any) -> None:
        try:
            self.do_library(path, None, *arguments)
        except OSError:
            return

    # The tests' requests.

    def do_end(self) -> None:
        """`run` returns before it would serve this."""

    def do_finish(self) -> float:
        setitimer(ITIMER_PROF, 0)
        return float(sum(times()[:4]) - self.cpu_before)

    def do_fixture(self, action: str, typed: str | None, details: tuple[Any, ...]) -> Copy:
        return Copy(self.calls.answer(action, typed, *details))

    def do_import(self, name: str, names: tuple[str, ...], is_lenient: bool) -> Any:
        self.submission.is_lenient = is_lenient
        try:
            builtins.__import__(name, fromlist=names)
        finally:
            self.submission.is_lenient = False
        return sys.modules[name]

    def do_exported(self, module: Any) -> tuple[tuple[str, Any], ...]:
        """What `from module import *` gives."""
        names = getattr(module, "__all__", None) or [it for it in vars(module) if it[0] != "_"]
        return tuple((name, getattr(module, name)) for name in names if hasattr(module, name))

    def do_library(self, path: str, keywords: Any, *values: Any) -> Any:
        module, _, names = path.partition(":")
        function = library(module)
        for name in names.split("."):
            function = getattr(function, name)
        return self.do_call(
            function, keywords, *(it.names if type(it) is Namespace else it for it in values)
        )

    def do_evaluate(self, how: str, source: Any, names: Any, own: Any, is_marshalled: bool) -> Any:
        code = library("marshal").loads(source) if is_marshalled else source
        names = names.names if type(names) is Namespace else names
        names.setdefault("__builtins__", vars(builtins))
        return ORIGINAL_BUILTINS[how](code, names, own)

    def do_subclass(self, name: str, bases: tuple[Any, ...], items: Any, options: Any) -> Any:
        def fill(names: Any) -> None:
            for key, value in items:
                names[key] = value

        made = types.new_class(name, bases, dict(options), fill)
        # So that pickle finds the class by the name that the test gave it.
        module = str(getattr(made, "__module__", "builtins"))
        if module not in sys.modules:
            for home in (module.partition(".")[0], module):
                sys.modules.setdefault(home, types.ModuleType(home))
        if not hasattr(sys.modules[module], "__file__") and module not in sys.builtin_module_names:
            setattr(sys.modules[module], name, made)
        return made

    def do_pin(self, it: Any, name: str) -> tuple[Any, bool]:
        """An attribute, and whether the tests' side may cache it until told otherwise."""
        value = getattr(it, name)
        kind: Any = type(it)
        if kind is types.ModuleType or kind is type:
            is_stable = callable(value) and vars(it).get(name) is value
        else:
            is_plain = kind.__getattribute__ in (
                object.__getattribute__,
                list.__getattribute__,
                dict.__getattribute__,
            )
            is_stable = (
                is_plain
                and type(value) is types.MethodType
                and getattr(kind, name, None) is value.__func__
            )
        if is_stable:
            self.pins.append((it, name, value))
        return value, is_stable

    def do_compare(self, it: Any, name: str, *others: Any) -> tuple[tuple[bool, Any], ...]:
        """For each of the others: whether comparing with it raised, and the result or the error."""
        results: list[tuple[bool, Any]] = []
        for other in others:
            try:
                results.append((False, self.do_special(it, name, other)))
            except Exception as error:
                results.append((True, error))
        return tuple(results)

    def do_collect(self, unused: tuple[int, ...]) -> tuple[int, ...]:
        self.pins = []
        library("gc").collect()
        self.collect(unused)
        return self.unused()

    def do_traceback(self, error: BaseException) -> str:
        return traceback_of(error)


class _Text(str):
    __slots__ = ()
    __repr__ = str.__str__
