"""Loads the student's module for one test, and answers that test's requests."""

from __future__ import annotations

import io
import os
import signal
import sys
import traceback
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from jaild_channel import Channel
from jaild_plain import NotPlain, encode

MAX_TEXT = 4000
SETUP = "<setup>"


class Refused(BaseException):
    """A request has no answer. The text is for the student."""


class Printed(io.RawIOBase):
    """Keeps what is printed, up to a cap."""

    def __init__(self, descriptor: int, cap: int) -> None:
        self.descriptor, self.left = descriptor, cap
        self.kept = bytearray()

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.descriptor

    def write(self, data: Any) -> int:
        size = len(data)
        if self.left > 0:
            self.kept += data[: self.left]
        self.left -= size
        return size

    def take(self) -> tuple[bytes, bool]:
        """What is new, and whether anything was dropped."""
        kept, self.kept = self.kept, bytearray()
        return bytes(kept), self.left < 0


def describe(error: BaseException) -> tuple[Any, ...]:
    """The error's name, built-in base classes, text, arguments and traceback."""
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link:
        hidden = (os.path.dirname(__file__), "<frozen importlib")
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(hidden)]
        link = link.__cause__ or link.__context__
    try:
        arguments = error.args if len(encode(error.args)) <= MAX_TEXT else None
    except NotPlain:
        arguments = None
    text, kind = str(report)[:MAX_TEXT], type(error)
    bases = [base.__name__ for base in kind.__mro__ if base.__module__ == "builtins"]
    trace = "".join(report.format())[-MAX_TEXT:]
    return kind.__name__, bases, text, (text,) if arguments is None else arguments, trace


class Submission:
    def __init__(self, channel: Channel, plan: dict[str, Any], preloaded: set[str]) -> None:
        self.channel, self.plan, self.preloaded = channel, plan, preloaded
        self.path = os.path.join("/work", plan["entry"])
        self.file = os.path.basename(self.path)
        self.printed = [Printed(descriptor, plan["output"]) for descriptor in (1, 2)]
        self.module = ModuleType("submission")

    def serve(self) -> None:
        """Returns when the test is over."""
        own = os.getpid()
        signal.setitimer(signal.ITIMER_PROF, self.plan["cpu"])
        streams: list[Any] = list(self.printed)
        streams = [io.TextIOWrapper(raw, "utf-8", write_through=True) for raw in streams]
        streams[1].reconfigure(errors="backslashreplace")
        sys.stdout, sys.stderr = streams
        while (request := self.channel.receive()) != "end":
            action, typed, *details = request
            if typed is not None:
                sys.stdin = io.TextIOWrapper(io.BytesIO(typed.encode()), "utf-8")
            try:
                kind, value = "value", getattr(self, action)(*details)
            except Refused as refusal:
                kind, value = "refused", str(refusal)
            except BaseException as error:
                kind, value = "raised", describe(error)
            if os.getpid() != own:
                os._exit(0)
            printed = [stream.take() for stream in self.printed]
            try:
                self.channel.send((kind, value, printed))
            except NotPlain as error:
                why = f"The test can't be given the value of {details[0]}: it is {error}."
                self.channel.send(("refused", why, printed))

    def prepare(self) -> None:
        """Makes imports work as under `python3 FILE`, and runs the setup code."""
        folder = os.path.dirname(self.path)
        sys.path[0], sys.argv = folder, [self.path]
        for name in set(sys.modules) - self.preloaded:
            top = os.path.join(folder, name.partition(".")[0])
            if os.path.isfile(top + ".py") or os.path.isfile(top + "/__init__.py"):
                del sys.modules[name]
        name = os.path.splitext(self.file)[0]
        if name.isidentifier() and name not in sys.modules:
            self.module = ModuleType(name)
        self.module.__file__ = self.path
        sys.modules[self.module.__name__] = self.module
        exec(compile(self.plan["setup"], SETUP, "exec", dont_inherit=True), vars(self.module))

    def load(self) -> None:
        self.prepare()
        source = SourceFileLoader(self.module.__name__, self.path).get_data(self.path)
        try:
            code = compile(source, self.path, "exec", dont_inherit=True)
        except ValueError as error:  # A NUL byte, before Python 3.12.
            raise SyntaxError(str(error)) from None
        exec(code, vars(self.module))

    def get(self, name: str) -> Any:
        found: Any = self.module
        for part in name.split("."):
            try:
                found = getattr(found, part)
            except AttributeError:
                raise Refused(f"{self.file} does not define {name}.") from None
            if helper := self.helper_of(found):
                raise Refused(f"{name} belongs to the helper {helper}: define it in {self.file}.")
        return found

    def helper_of(self, found: Any) -> str | None:
        helpers: list[str] = self.plan["helpers"]
        if isinstance(found, ModuleType):
            return found.__name__ if found.__name__ in helpers else None
        home = getattr(found, "__module__", None)
        if not callable(found) or home not in helpers:
            return None
        # What a helper's decorator made of the student's function is the student's.
        is_made = "<locals>" in getattr(found, "__qualname__", "<locals>")
        is_exported = any(found is value for value in vars(sys.modules[home]).values())
        return str(home) if is_exported or not is_made else None

    def has(self, name: str) -> bool:
        try:
            self.get(name)
        except Refused:
            return False
        return True

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function = self.get(name)
        if not callable(function):
            raise Refused(f"{name} in {self.file} is not a function.")
        return function(*args, **kwargs)

    def arguments_after(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.call(name, args, kwargs)
        return args
