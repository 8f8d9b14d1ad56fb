"""Gives the student's code the test's surroundings: patches, seeds, the environment and files."""

from __future__ import annotations

import builtins
import functools
import os
import random
import stat
import sys
import time
from collections.abc import Callable
from operator import is_
from os import getcwd, write
from os.path import abspath, realpath
from typing import Any

from jaild_channel import ORIGINAL_BUILTINS
from jaild_files import EVENTS, ROOTS, Files, is_private, scan
from jaild_lending import is_fake
from jaild_sources import TESTS
from jaild_standins import is_standin
from jaild_values import name_of

__builtins__ = ORIGINAL_BUILTINS

_ABSENT = object()
_CODE = (".py", ".pyc", ".pyo", ".so", ".pth", ".zip", ".egg")
_ANSWERS = (".out", ".ans")
_USUAL_PRECISION = (28, "ROUND_HALF_EVEN")
_STREAMS = ("stdout", "stderr", "__stdout__", "__stderr__")
# Tests also replace these by plain assignment.
_OFTEN_ASSIGNED = [
    *((builtins, name) for name in ("input", "print", "open")),
    *((random, name) for name in ("random", "randint", "choice")),
    *((sys, name) for name in ("stdin", *_STREAMS)),
    (time, "sleep"),
    (time, "time"),
]
_READS = frozenset({"open", "os.listdir", "os.scandir", "sqlite3.connect"})
_RUNS = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "os.exec"})


class Surroundings:
    """One for the tests' process. `restart` prepares it for a new process of the student's."""

    def __init__(self) -> None:
        self.initial = scan()
        self.files = Files(self.initial)
        self.is_serving: Callable[[], bool] = lambda: False
        self.students_files: set[str] = set()
        self.has_opened_students = False
        self.environ = dict(os.environ)
        self.environ.pop("PYTEST_DISABLE_PLUGIN_AUTOLOAD", None)
        self.own_argv = list(sys.argv)
        # What is watched for patches, the original of each, and what the student's jail has.
        self.targets: list[Any] = []
        self.names: list[str] = []
        self.originals: list[Any] = []
        self.sent: list[Any] = []
        # Likewise for the entries of `sys.modules`.
        self.modules: dict[str, Any] = {}
        self.modules_sent: dict[str, Any] = {}
        # Calls to repeat in the student's jail, and how to get their arguments.
        self.repeated: dict[Any, Callable[[], tuple[Any, ...]]] = {}
        self.pending: dict[Any, Callable[[], tuple[Any, ...]]] = {}
        self.hooks: dict[str, Callable[[Any], None]] = {
            "unittest.mock": self.hook_mock,
            "mock.mock": self.hook_mock,
            "_pytest.monkeypatch": self.hook_monkeypatch,
            "random": lambda it: self.hook_seed(it, "random:setstate", it.getstate),
            "numpy.random": lambda it: self.hook_seed(it, "numpy.random:set_state", it.get_state),
            "logging": self.hook_logging,
        }
        self.restart()

    def restart(self) -> None:
        self.files.known, self.files.needs_scan = dict(self.initial), True
        self.files.has_new_settings = True
        self.sent_environ, self.cwd = dict(self.environ), "/work"
        # What a new Python starts with, in the order of `read_settings`.
        self.settings: tuple[Any, ...] = self.own_argv, 1000, _USUAL_PRECISION, 0
        self.sent, self.pending, self.modules_sent = list(self.originals), dict(self.repeated), {}
        own = (it for it in self.initial if it.startswith(f"{TESTS}/") and not it.endswith(_CODE))
        self.data = set(own)
        self.data_names = {it.rpartition("/")[2] for it in self.data}

    def begin(self) -> None:
        """A test starts."""
        self.files.restart()
        self.has_opened_students = False

    def install(self) -> None:
        for target, name in _OFTEN_ASSIGNED:
            self.watch(target, name)
        sys.addaudithook(
            lambda event, details: self.audit(event, details) if event in _AUDITED else None
        )
        self.hook_loaded()

    def audit(self, event: str, details: tuple[Any, ...]) -> None:
        """A mock that wraps the real `open` must not let the student's code read the tests."""
        if event in EVENTS:
            self.files.note(event, details)
        if event == "open" and self.students_files and isinstance(details[0], (str, os.PathLike)):
            self.has_opened_students |= realpath(details[0]) in self.students_files
        if event == "pickle.find_class" and self.has_opened_students:
            raise PermissionError(
                "a test can't unpickle what the program wrote, except by pickle.load"
            )
        if not self.is_serving() or _is_importing():
            return
        if event in _RUNS:
            raise PermissionError("a test's callback can't start a process")
        if event in _READS and isinstance(details[0], (str, bytes, os.PathLike)):
            path = realpath(os.fsdecode(details[0]))
            is_writing = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
            is_tests = path in self.data or path.endswith(_CODE) and path.startswith(ROOTS)
            if (
                is_tests
                or path.startswith(("/program", "/proc", "/dev/fd"))
                or is_writing
                and not self.accepts(path)
            ):
                raise PermissionError(13, "a test's callback can't open the tests' files", path)

    # Patches.

    def hook_loaded(self) -> None:
        for name in [it for it in self.hooks if it in sys.modules]:
            if not getattr(sys.modules[name].__spec__, "_initializing", False):
                self.hooks.pop(name)(sys.modules[name])

    def hook_mock(self, mock: Any) -> None:
        _before(mock._patch, "get_original", lambda it: self.watch(it.getter(), it.attribute))
        _before(
            mock._patch_dict,
            "_patch_dict",
            lambda it: self.watch_items(it.in_dict, dict(it.values)),
        )

    def hook_monkeypatch(self, module: Any) -> None:
        def watch(_: Any, target: Any, name: Any = None, *__: Any, **options: Any) -> None:
            if isinstance(target, str):
                name, target = module.derive_importpath(target, False)
            # pytest patches its own classes too, which would make the student's jail import it.
            if not (name_of(target) or "").startswith("_pytest."):
                self.watch(target, name)

        _before(module.MonkeyPatch, "setattr", watch)
        _before(
            module.MonkeyPatch,
            "setitem",
            lambda _, it, name, *__, **___: self.watch_items(it, [name]),
        )

    def hook_seed(self, module: Any, setter: str, state: Callable[[], Any]) -> None:
        """The state goes at the next call, so the student's code draws on where the test stopped."""
        for name in ("seed", setter.partition(":")[2]):
            _before(
                module,
                name,
                lambda *_, **__: self.pending.update({setter: lambda: (setter, state())}),
            )

    def hook_logging(self, logging: Any) -> None:
        def note(logger: Any, *_: Any, **__: Any) -> None:
            call = {logger: lambda: ("logging:Logger.setLevel", logger, logger.level)}
            self.repeated.update(call)
            self.pending.update(call)

        _before(logging.Logger, "setLevel", note)

    def watch(self, target: Any, name: Any) -> None:
        if is_standin(target) or type(name) is not str or target is sys and name == "argv":
            return
        is_known = any(it is target and own == name for it, own in zip(self.targets, self.names))
        if not is_known and (name_of(target) or type(target).__module__ == "logging"):
            self.targets.append(target)
            self.names.append(name)
            self.originals.append(_attribute(target, name))
            self.sent.append(self.originals[-1])

    def watch_items(self, mapping: Any, names: Any) -> None:
        if mapping is sys.modules or type(mapping) is str and mapping == "sys.modules":
            self.modules.update(
                {name: self.modules.get(name, sys.modules.get(name, _ABSENT)) for name in names}
            )

    def watch_module(self, name: str, module: Any) -> None:
        """One of the student's, which a test may remove so as to import it afresh."""
        self.modules[name], self.modules_sent[name] = _ABSENT, module

    def is_scripted(self) -> bool:
        """Whether the test supplies input or arguments, and so means top-level code to run."""
        watched = zip(self.targets, self.names, self.originals)
        is_fed = any(
            name in ("input", "stdin") and _attribute(it, name) is not old
            for it, name, old in watched
        )
        return is_fed or sys.argv != self.own_argv

    # What goes to the student's jail.

    def read_settings(self) -> tuple[Any, ...]:
        context = sys.modules["decimal"].getcontext() if "decimal" in sys.modules else None
        precision = (context.prec, context.rounding) if context else _USUAL_PRECISION
        return sys.argv, sys.getrecursionlimit(), precision, len(sys.path)

    def changes(self) -> list[tuple[Any, ...]]:
        notices = self.files.changes()
        if self.files.has_new_settings:
            notices += self.process_changes()
        if self.read_settings() != self.settings:
            notices += self.setting_changes()
        now = list(map(_attribute, self.targets, self.names))
        if not all(map(is_, now, self.sent)):
            for target, name, value, sent, original in zip(
                self.targets, self.names, now, self.sent, self.originals
            ):
                if value is not sent:
                    is_undone = value is original or value is _ABSENT
                    # What is printed comes here anyway, so only a mock or a fake need be lent.
                    if target is sys and name in _STREAMS:
                        is_undone = not is_fake(value)
                    notices.append(("patch", target, name, *([] if is_undone else [value])))
            self.sent = now
        for name, original in self.modules.items():
            value = sys.modules.get(name, _ABSENT)
            if value is not self.modules_sent.get(name, original):
                self.modules_sent[name] = value
                notices.append(
                    ("module", name, *([] if value is original or value is _ABSENT else [value]))
                )
        if self.pending:
            pending, self.pending = self.pending, {}
            notices += [("run", *call()) for call in pending.values()]
        return notices

    def process_changes(self) -> list[tuple[Any, ...]]:
        self.files.has_new_settings = False
        old, now = self.sent_environ, {**os.environ}
        notices: list[tuple[Any, ...]] = [
            ("environ", name, now.get(name))
            for name in {*old, *now}
            if old.get(name) != now.get(name)
        ]
        if old.get("TZ") != now.get("TZ"):
            notices.append(("run", "time:tzset"))
        self.sent_environ = now
        try:
            cwd = getcwd()
        except OSError:
            return notices
        if cwd != self.cwd:
            self.cwd = cwd
            notices += [("file", cwd, stat.S_IFDIR | 0o755, 0, None)] * cwd.startswith(TESTS)
            notices.append(("run", "os:chdir", cwd))
        return notices

    def setting_changes(self) -> list[tuple[Any, ...]]:
        old, (argv, limit, precision, paths) = self.settings, self.read_settings()
        self.settings = list(argv), limit, precision, paths
        notices: list[tuple[Any, ...]] = [
            ("path", *(it for it in map(str, sys.path) if it.startswith("/tmp/")))
        ]
        if argv != old[0]:
            notices.append(("argv", *([] if argv == self.own_argv else argv)))
        if limit != old[1]:
            notices.append(("run", "sys:setrecursionlimit", limit))
        if precision != old[2]:
            notices.append(("decimal", *precision))
        return notices

    def share(self, text: str) -> None:
        """A file or folder in tests/ crosses once the test names it in an argument."""
        if (
            len(text) > 4096
            or text.rstrip("/").rpartition("/")[2] not in self.data_names
            or "\0" in text
        ):
            return
        named = abspath(text)
        inside = (
            it for it in self.data if it.startswith(f"{named}/") and not it.endswith(_ANSWERS)
        )
        for path in {named, *inside} & self.data if named in self.data else ():
            self.data.remove(path)
            self.files.known.pop(path, None)
            self.files.needs_scan = True

    # What comes from it.

    def accepts(self, path: str) -> bool:
        """Whether the student's code may write here: never code that the tests could import."""
        is_inside = path.startswith(ROOTS) and not is_private(path) and path != TESTS
        is_tests = path.startswith(TESTS) and path in self.initial
        importable = ("/work/", *(f"{it}/" for it in sys.path))
        is_code = (
            path.endswith(_CODE)
            and not path.endswith(".zip")
            or ".dist-info/" in path
            or ".egg-info/" in path
        )
        return is_inside and not is_tests and not (is_code and path.startswith(importable))

    def apply(self, kind: str, *details: Any) -> None:
        if kind == "print":
            stream, text = sys.stdout if details[0] == 1 else sys.stderr, details[1]
            try:
                stream.write(text)
            except UnicodeEncodeError:
                stream.buffer.write(text.encode("utf-8", "surrogateescape"))
            except (ValueError, OSError):
                return
        elif kind == "write":
            write(1 if details[0] == 1 else 2, details[1])
        elif kind == "file":
            path, mode, _, data = details
            folder, _, name = path.rpartition("/")
            path = f"{realpath(folder)}/{name}"
            if stat.S_ISLNK(mode):
                # Otherwise the test could be led to read its own answers.
                is_near = data.startswith("/tmp/") or not data.startswith("/")
                if not (path.startswith("/tmp/") and is_near and ".." not in data):
                    return
            if name not in ("", ".", "..") and self.accepts(path):
                self.students_files.add(path)
                self.files.apply(path, *details[1:])


_AUDITED = EVENTS | _READS | _RUNS | {"pickle.find_class"}


def _attribute(target: Any, name: str) -> Any:
    return target.__dict__.get(name, _ABSENT)


def _is_importing() -> bool:
    return sys._getframe(3).f_code.co_filename.startswith("<frozen importlib")


def _before(owner: Any, name: str, note: Callable[..., object]) -> None:
    real = getattr(owner, name)

    @functools.wraps(real)
    def noting(*args: Any, **kwargs: Any) -> Any:
        note(*args, **kwargs)
        return real(*args, **kwargs)

    setattr(owner, name, noting)
