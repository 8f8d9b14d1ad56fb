"""The `student` fixture: the test's side of the channel. All that arrives is hostile input."""

from __future__ import annotations

import builtins
import contextlib
import reprlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from jaild_channel import Channel
from jaild_plain import DecodeError, NotPlain, decode, encode

# The timeout for the driver's own work: starting, and resetting the jail after a test.
DRIVER_TIMEOUT = 10.0


class StudentError(Exception):
    """What the student's code raised. It is also of that exception's built-in classes."""

    name = text = traceback = ""

    def __str__(self) -> str:
        return self.text


class Failure(BaseException):
    """The test can't go on. No `pytest.raises(Exception)` takes it for the student's exception."""

    def __init__(self, kind: str, message: str = "", traceback: str = "") -> None:
        super().__init__(message)
        self.kind, self.message, self.traceback = kind, message, traceback


def _expect(value: Any, *kinds: type) -> Any:
    if type(value) is not tuple or len(value) != len(kinds):
        raise DecodeError("it has the wrong form")
    if not all(isinstance(part, kind) for part, kind in zip(value, kinds)):
        raise DecodeError("it has a part of the wrong type")
    return value


def _rebuild(described: Any) -> StudentError:
    name, bases, text, arguments, traceback = _expect(described, str, list, str, tuple, str)
    name = name[:100] if name.isidentifier() else "Exception"
    error: StudentError = type(name, (StudentError,), {})()
    for base in bases[:20]:
        known = vars(builtins).get(base) if type(base) is str else None
        # Any other, such as KeyboardInterrupt, could stop pytest.
        if isinstance(known, type) and issubclass(known, (Exception, SystemExit)):
            # Some classes don't combine, and a group needs its members.
            with contextlib.suppress(TypeError):
                kind: Any = type(name, (type(error), known), {})
                error = kind.__base__.__new__(kind)
    error.args, error.name, error.text, error.traceback = arguments, name, text, traceback
    if isinstance(error, SystemExit) and arguments:
        error.code = arguments[0]
    return error


class Peer:
    """The connection to the student's jail, which serves one test after another."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.channel, self.plan = Channel(), plan
        self.is_started = False
        self.is_usable = True

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except (TimeoutError, EOFError, DecodeError) as error:
            self.is_usable = False
            kinds = {TimeoutError: "wall_time", EOFError: "ended", DecodeError: "garbled"}
            raise Failure(kinds[type(error)]) from None

    def start(self) -> None:
        if not self.is_started:
            self.is_started = True
            deadline = time.monotonic() + DRIVER_TIMEOUT
            # A large submission can end its jail here. The first request then reports that.
            with contextlib.suppress(EOFError):
                self.channel.send(self.plan, deadline)
                self.channel.receive(deadline)


class Session:
    """One test's use of the submission. Without a peer, its first request stops the test."""

    def __init__(self, peer: Peer | None, wall: float, on_use: Callable[[], None]) -> None:
        self.peer, self.wall, self.on_use = peer, wall, on_use
        self.is_used = False
        self.waited = self.cpu = 0.0
        self.typed: str | None = None
        self.printed = [bytearray(), bytearray()]
        self.is_cut = [False, False]
        self.last_call = ""
        # This failure counts even if the test catches the exception.
        self.failure: Failure | None = None

    def request(self, action: str, *details: object) -> Any:
        try:
            request = encode((action, self.typed if self.is_used else None, *details))
        except NotPlain as error:
            raise TypeError(f"an argument for {details[0]} is {error}") from None
        if not self.is_used:
            self.begin("load")
        self.typed = None
        return self.exchange(request)

    def begin(self, action: str) -> None:
        self.is_used = True
        self.on_use()
        try:
            self.exchange(encode((action, self.typed)))
        except StudentError as error:
            kind = "compile" if isinstance(error, SyntaxError) else "wrong_answer"
            message = f"The program raised {error.name} while it was being loaded: {error}"
            self.failure = Failure(kind, message, error.traceback)
            raise self.failure from None

    def exchange(self, request: bytes) -> Any:
        if self.failure or not self.peer:
            raise self.failure or Failure("dry_run")
        try:
            with self.peer.guarded():
                started = time.monotonic()
                deadline = started + self.wall - self.waited
                try:
                    self.peer.channel.send_encoded(request, deadline)
                    reply = self.peer.channel.receive_encoded(deadline)
                finally:
                    self.waited += time.monotonic() - started
                kind, value = self.read(decode(reply))
        except Failure as failure:
            self.failure = failure
            raise
        if kind == "value":
            return value
        raise value

    def read(self, reply: Any) -> tuple[str, Any]:
        kind, value, printed = _expect(reply, str, object, list)
        for at, stream in enumerate(_expect(tuple(printed), tuple, tuple)):
            data, self.is_cut[at] = _expect(stream, bytes, bool)
            self.printed[at] += data
        if kind == "raised":
            return kind, _rebuild(value)
        if kind == "refused" and type(value) is str:
            return kind, Failure("wrong_answer", value)
        if kind != "value":
            raise DecodeError("it is no answer")
        return kind, value

    def end(self) -> None:
        """Ends the forked process that served this test."""
        if not (self.is_used and self.peer and self.peer.is_usable):
            return
        try:
            with self.peer.guarded():
                deadline = time.monotonic() + DRIVER_TIMEOUT
                self.peer.channel.send("end", deadline)
                reply = self.peer.channel.receive(deadline)
                self.peer.is_usable, cpu = _expect(reply, bool, float)
                self.cpu = cpu if 0 <= cpu < 1e6 else 0.0
        except Failure as failure:
            self.failure = self.failure or failure

    def text(self, stream: int) -> str:
        return self.printed[stream].decode(errors="replace")


class Student:
    """The submission, in its own jail. Its module is loaded at a test's first request."""

    Error = StudentError

    def __init__(self, session: Session) -> None:
        self._session = session

    def __repr__(self) -> str:
        return "student"

    def call(self, name: str, /, *args: object, **kwargs: object) -> Any:
        """The value that the function returns."""
        return self._call("call", name, args, kwargs)

    def arguments_after(self, name: str, /, *args: object, **kwargs: object) -> Any:
        """The positional arguments, as a call of the function leaves them."""
        return self._call("arguments_after", name, args, kwargs)

    def get(self, name: str) -> Any:
        """The value of a variable."""
        return self._session.request("get", name)

    def has(self, name: str) -> bool:
        return self._session.request("has", name) is True

    def feed(self, text: str) -> None:
        """Sets what `input` reads from now on."""
        self._session.typed = text

    @property
    def stdout(self) -> str:
        """All that the student's code has printed in this test."""
        return self._whole(0)

    @property
    def stderr(self) -> str:
        return self._whole(1)

    def _whole(self, stream: int) -> str:
        if not self._session.is_used:
            self._session.begin("load")
        if self._session.is_cut[stream]:
            raise Failure("output")
        return self._session.text(stream)

    def _call(self, action: str, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        shown = [_brief(value) for value in args]
        shown += [f"{key}={_brief(value)}" for key, value in kwargs.items()]
        self._session.last_call = f"{name}({', '.join(shown)})"
        return self._session.request(action, name, args, kwargs)


def _brief(value: object) -> str:
    try:
        return reprlib.repr(value)
    except ValueError:  # An int with too many digits.
        return "..."
