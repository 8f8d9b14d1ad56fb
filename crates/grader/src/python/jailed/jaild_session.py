"""The student's jail, as the tests see it: one process for them all, or a fresh one for each."""

from __future__ import annotations

import builtins
import contextlib
import os
import signal
from collections.abc import Callable
from select import select
from time import monotonic
from typing import Any, NoReturn

from jaild_channel import ORIGINAL_BUILTINS, Channel, Garbled
from jaild_client import Client
from jaild_copies import COPIER, copy_of
from jaild_failure import Failure
from jaild_heap import Copy
from jaild_surroundings import Surroundings
from jaild_trial import Trial

__builtins__ = ORIGINAL_BUILTINS

# The timeout for the driver's own work: starting, and resetting the jail after a test.
DRIVER_TIMEOUT = 10.0
# What a test may take for its own work, beyond the time that the student's code has.
OWN_SECONDS = 20


class StudentError(Exception):
    """What the student's code raised. It is also of that exception's built-in classes."""

    name = text = traceback = ""

    def __str__(self) -> str:
        return self.text


def _rebuild(
    name: str, bases: list[str], text: str, arguments: Any, traceback: str
) -> StudentError:
    name = name[:100] if name.isidentifier() else "Exception"
    error: StudentError = type(name, (StudentError,), {})()
    for base in bases[:20]:
        known = vars(builtins).get(base)
        # Any other, such as KeyboardInterrupt, could stop pytest.
        if isinstance(known, type) and issubclass(known, (Exception, SystemExit)):
            # Some classes don't combine, and a group needs its members.
            with contextlib.suppress(TypeError):
                kind: Any = type(name, (type(error), known), {})
                error = kind.__base__.__new__(kind)
    error.args, error.name, error.text, error.traceback = arguments, name, "" + text, "" + traceback
    if isinstance(error, SystemExit) and arguments:
        error.code = arguments[0]
    return error


class Session:
    def __init__(self, channel: Channel, plan: dict[str, Any], report: Callable[..., None]) -> None:
        self.channel, self.plan, self.report = channel, plan, report
        self.surroundings = Surroundings()
        self.surroundings.is_serving = lambda: bool(self.link and self.link.serving)
        self.link: Client | None = None
        self.trial = self.new_trial()
        self.is_started = self.is_loaded = self._is_lenient = False
        self.is_usable = True
        # What the tests' text shows that they need.
        self.needs_given = self.needs_logs = self.needs_descriptors = False
        self.seed = int.from_bytes(os.urandom(4), "little")
        self.given: dict[str, Any] | None = None
        self.on_new_process: Callable[[], None] = lambda: None
        self.process = os.getpid()
        # A forked child must come to `before_use`, since it would garble the parent's messages.
        os.register_at_fork(after_in_child=lambda: setattr(self.trial, "is_used", False))
        self.heard = os.pipe()
        signal.signal(signal.SIGUSR2, self.refuse_child)

    def refuse_child(self, *_: object) -> None:
        os.write(self.heard[1], b".")
        self.trial.fail(Failure("unsendable", "A test's child process can't use the program."))

    def tell_parent(self) -> NoReturn:
        """Repeats the signal, since Python misses one that comes just before it waits for a lock."""
        for _ in range(OWN_SECONDS):
            os.kill(self.process, signal.SIGUSR2)
            if select(self.heard[:1], [], [], 1)[0]:
                os.read(self.heard[0], 1)
                break
        os._exit(1)

    @property
    def is_lenient(self) -> bool:
        return self._is_lenient

    @is_lenient.setter
    def is_lenient(self, value: bool) -> None:
        self._is_lenient = value
        if self.link:
            self.link.is_lenient = value

    def new_trial(self, is_dry: bool = False) -> Trial:
        return Trial(self.plan["wall"] + self.plan["slack"], is_dry)

    def begin(self, is_dry: bool = False) -> Trial:
        self.trial = self.new_trial(is_dry)
        self.surroundings.begin()
        self.set_alarm()
        if self.link:
            self.link.begin(self.trial)
        return self.trial

    def set_alarm(self) -> None:
        """The signal's default action also ends work on an answer that is stuck in C code."""
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, self.trial.wall + OWN_SECONDS)

    def before_use(self, link: Client | None = None) -> None:
        trial = self.trial
        if os.getpid() != self.process:
            self.tell_parent()
        if link and link is not self.link:
            trial.fail(Failure("uncarriable", "The test uses an object from an earlier test."))
        if trial.is_dry:
            trial.is_used = True
            trial.fail(Failure("dry_run"))
        if not trial.is_used:
            self.start()
            trial.is_used = True
            self.report("used")
        if failure := trial.failure or (link and link.lost):
            trial.fail(failure)

    def start(self) -> None:
        """No student code runs before the driver answers, so a wait is the host's fault."""
        if self.is_started:
            return
        self.is_started = True
        deadline = monotonic() + DRIVER_TIMEOUT
        try:
            # A large submission can end its jail here. The first request then reports that.
            with contextlib.suppress(EOFError):
                modules = self.plan["modules"]
                self.channel.send([modules["names"], modules["is_package"]], deadline)
                self.channel.receive(deadline)
        except (TimeoutError, Garbled):
            self.give_up("unready")

    def give_up(self, event: str, **details: Any) -> NoReturn:
        self.report(event, **details)
        os._exit(0)

    def connect(self) -> Client:
        """The link to a process in which the setup code has run."""
        if self.link:
            return self.link
        self.before_use()
        link: Client = Client(self.channel, self.trial, lambda: self.before_use(link))
        self.link, self.is_loaded = link, False
        given = self.load("prepare", None, self.seed if self.needs_given else None)
        # Only the first process has run none of the student's code, so only it is believed.
        if self.given is not None and copy_of(given) != copy_of(self.given):
            self.give_up("again")
        self.given, link.is_lenient = given, self.is_lenient
        return link

    def open(self) -> Client:
        """Like `connect`, for tests that import the student's code."""
        link = self.connect()
        if not link.surroundings:
            self.surroundings.restart()
            link.surroundings = self.surroundings
            link.waiting.append(("open", self.needs_logs, self.needs_descriptors))
        return link

    def load(self, action: str, typed: str | None, *details: Any) -> Any:
        try:
            return self.ask(action, typed, Copy(copy_of(details)))
        except StudentError as error:
            self.trial.fail(Failure.while_loading(error, error.traceback))

    def ask(self, action: str, typed: str | None, details: Copy) -> Any:
        """A request of the `student` fixture. Only copies cross, in both directions."""
        link = self.connect()
        try:
            answer = link.request("fixture", action, typed, details)
        except BaseException as raised:
            # Anything but a failure, or the test's own interruption, came from the other side.
            if link.lost or isinstance(raised, Failure):
                raise
            answer = None
        try:
            if type(answer) is not Copy:
                raise TypeError("it is no copy")
            kind, value = COPIER.decode(answer.wire)
            if kind == "value":
                return value
            error = _rebuild(*value) if kind == "raised" else Failure("wrong_answer", "" + value)
        except Exception as garbled:
            link.lose(Garbled(str(garbled)))
        raise error

    def end(self, keeps_process: bool) -> None:
        """Ends a test, and takes its CPU time."""
        link, trial = self.link, self.trial
        if not link:
            return
        try:
            if link.lost or keeps_process and (trial.is_dry or not trial.is_used):
                return
            link.deadline, cpu = monotonic() + DRIVER_TIMEOUT, None
            try:
                if keeps_process:
                    cpu = link.converse("finish", ())
                else:
                    self.channel.send(["end", [], 0], link.deadline)
                    self.is_usable, cpu = COPIER.decode_all(self.channel.receive(link.deadline))
            except Failure:
                raise
            except BaseException as error:
                link.lose(error if isinstance(error, (TimeoutError, EOFError)) else Garbled())
            trial.cpu = cpu if type(cpu) is float and 0 <= cpu < 1e6 else 0.0
        except Failure as failure:
            trial.failure = trial.failure or failure
        finally:
            self.is_usable = self.is_usable is True and not link.lost
            if not keeps_process:
                self.link = None
                self.on_new_process()
