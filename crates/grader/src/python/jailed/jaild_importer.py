"""Makes `import account` in a test reach the student's module, in the student's jail."""

from __future__ import annotations

import builtins
import importlib
import importlib.util
import sys
from collections.abc import Callable
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

from jaild_channel import ORIGINAL_BUILTINS
from jaild_failure import Failure, Missing
from jaild_session import Session
from jaild_sources import TESTS
from jaild_standins import is_standin, origin
from jaild_trial import labelled

__builtins__ = ORIGINAL_BUILTINS

# These import what a test names in a string, such as `patch("account.time")`.
_ON_BEHALF = ("unittest.mock", "mock.mock", "pkgutil", "_pytest.monkeypatch", "_pytest.outcomes")
# Names to which pytest or unittest gives a meaning in a file of tests.
_HOOKS = ("test", "pytest", "setup", "teardown", "load_tests")


def is_test_frame(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(f"{TESTS}/")


def is_on_host(name: str) -> bool:
    return name in sys.modules or importlib.util.find_spec(name) is not None


class Importer:
    def __init__(
        self, session: Session, modules: list[str], on_test_import: Callable[[Any], None]
    ) -> None:
        self.session, self.on_test_import = session, on_test_import
        self.modules = set(modules)
        # pytest must go on getting the host's module, so these never enter `sys.modules`.
        self.shadowed = set(filter(is_on_host, modules))
        self.imported: dict[str, Any] = {}
        # For each module, the names that `import *` takes from the reference solution.
        self.stars: dict[str, list[str]] = session.plan["modules"]["stars"]
        self.real_import, self.real_import_module = builtins.__import__, importlib.import_module
        session.on_new_process = self.forget

    def install(self) -> None:
        builtins.__import__, importlib.import_module = self.import_, self.import_module

    def forget(self) -> None:
        for name, module in self.imported.items():
            if sys.modules.get(name) is module:
                del sys.modules[name]
        self.imported.clear()

    def is_students(self, name: str, frame: FrameType) -> bool:
        top = name.partition(".")[0]
        if top not in self.modules:
            return False
        is_for_test = is_test_frame(frame) or frame.f_globals.get("__name__") in _ON_BEHALF
        return is_for_test or top not in self.shadowed

    def import_(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        frame = sys._getframe(1)
        if level and is_test_frame(frame) and name.partition(".")[0] in self.modules:
            level = 0
        if level or not self.is_students(name, frame):
            found = self.real_import(name, globals, locals, fromlist, level)
        elif fromlist and fromlist[0] == "*":
            found = self.star(name, frame.f_globals)
        else:
            found = self.load(name, tuple(fromlist or ()))
            found = found if fromlist else self.imported.get(name.partition(".")[0], found)
        if is_test_frame(frame):
            self.on_test_import(frame.f_globals)
        return found

    def import_module(self, name: str, package: str | None = None) -> Any:
        name = importlib.util.resolve_name(name, package)
        if self.is_students(name, sys._getframe(1)):
            return self.load(name, ())
        return self.real_import_module(name)

    def load(self, name: str, names: tuple[str, ...]) -> Any:
        session, is_shadowed = self.session, name.partition(".")[0] in self.shadowed
        link = session.open()
        parts, module = name.split("."), None
        is_lenient = not session.surroundings.is_scripted()
        for each in (".".join(parts[: at + 1]) for at in range(len(parts))):
            module = (self.imported if is_shadowed else sys.modules).get(each)
            if module is None or each == name and names and is_standin(module):
                module = link.request("import", each, names * (each == name), is_lenient)
                if type(module) is not Missing and not is_shadowed:
                    sys.modules[each] = module
                    session.surroundings.watch_module(each, module)
            if type(module) is Missing:
                break
            self.imported[each] = module
        return module

    def star(self, name: str, names: dict[str, Any]) -> Any:
        """The student must not choose which names are replaced: one could be `len` or `pytest`."""
        module, plan = self.load(name, ("*",)), self.session.plan
        exported = (
            module if type(module) is Missing else self.session.open().request("exported", module)
        )
        found = (
            {}
            if type(exported) is Missing
            else {key: labelled(value, key) for key, value in exported if type(key) is str}
        )
        if plan["run"] is None and plan["has_reference"]:
            own = (key for key, value in found.items() if key not in names or not _is_hosts(value))
            self.stars[name] = [key for key in own if not key.lower().startswith(_HOOKS)]
        taken = {key: found[key] for key in found if is_free(key, names)}
        for key in self.stars.get(name, ()):
            lacking = Failure("wrong_answer", f"{name}.py does not define {key}.")
            failure = exported.failure if type(exported) is Missing else lacking
            taken[key] = found[key] if key in found else _lacking(key, failure)
        return SimpleNamespace(__all__=list(taken), **taken)


def is_free(name: str, names: dict[str, Any]) -> bool:
    """Whether the student's code may define this name in a file of tests."""
    is_reserved = name.lower().startswith((*_HOOKS, "_")) or not name.isidentifier()
    return not is_reserved and name not in names and name not in ORIGINAL_BUILTINS


def _is_hosts(value: Any) -> bool:
    """Whether the solution merely imported it."""
    if not is_standin(value):
        return isinstance(value, (type, ModuleType)) or callable(value)
    return (
        origin(type(value)).shape.twin == "types:ModuleType"
        if not isinstance(value, type)
        else False
    )


def _lacking(name: str, failure: Failure) -> Any:
    """A test may rely on the solution's `import math`, which a student need not have."""
    is_standard = name in getattr(sys, "stdlib_module_names", ()) and name in sys.modules
    return sys.modules[name] if is_standard else Missing.make(name, failure)
