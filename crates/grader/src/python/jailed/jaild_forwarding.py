"""Library calls that run in the student's jail when a test aims them at the student's code."""

from __future__ import annotations

import ast
import functools
import gc
import marshal
import os
import re
import sys
from collections.abc import Callable
from os import lstat
from os.path import abspath
from types import CodeType, FrameType, MethodType
from typing import Any

from jaild_channel import ORIGINAL_BUILTINS
from jaild_failure import Failure
from jaild_importer import is_free, is_test_frame
from jaild_session import Session
from jaild_sources import syntax_tree
from jaild_standins import call, is_standin, origin
from jaild_values import name_of

__builtins__ = ORIGINAL_BUILTINS

# These go when their first argument is the student's object.
_BY_OBJECT = {
    "inspect": "signature getsource getsourcelines getsourcefile getfile getfullargspec getdoc"
    " getmodule getattr_static getgeneratorstate iscoroutinefunction isgeneratorfunction"
    " isasyncgenfunction get_annotations",
    "dataclasses": "fields asdict astuple replace is_dataclass",
    "typing": "get_type_hints get_args get_origin",
    "importlib": "reload",
    "importlib.util": "module_from_spec",
    "doctest": "testmod run_docstring_examples",
    "sys": "getsizeof",
}
# These go when the argument at this position is a file that the student handed in.
_BY_FILE = {
    "builtins": {"open": 0},
    "io": {"open": 0},
    "os": {"stat": 0},
    "runpy": {"run_path": 0},
    "importlib.util": {"spec_from_file_location": 1},
    "py_compile": {"compile": 0},
}
_BY_MODULE = {"runpy": "run_module", "importlib.util": "find_spec"}
_GRADESCOPE = re.compile(r"/autograder/(submission|source)\b")


class Forwarder:
    def __init__(self, session: Session, modules: list[str]) -> None:
        self.session, self.modules = session, modules
        self.files = {*session.plan["students_files"], *(f"{name}.py" for name in modules[:1])}
        self.file_names = {it.rpartition("/")[2] for it in self.files}
        self.waiting = {
            *_BY_OBJECT,
            *_BY_FILE,
            *_BY_MODULE,
            "subprocess",
            "gc",
            "multiprocessing",
            "pickle",
            "unittest.case",
        }

    def run(self, path: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return call(self.session.open(), "library", path, args, kwargs)

    def hook_loaded(self) -> None:
        for name in [it for it in self.waiting if it in sys.modules]:
            self.waiting.remove(name)
            module: Any = sys.modules[name]
            for function in _BY_OBJECT.get(name, "").split():
                self.wrap(
                    module, function, lambda args: args if args and _is_students(args[0]) else None
                )
            for function, at in _BY_FILE.get(name, {}).items():
                self.wrap(module, function, functools.partial(self.with_students_file, at))
            for function in _BY_MODULE.get(name, "").split():
                self.wrap(module, function, self.with_students_module)
            if name == "os":
                self.wrap(module, "system", self.with_students_command)
            elif name == "subprocess":
                module.Popen = self.popen_class(module.Popen)
            elif name == "pickle":
                self.wrap(module, "load", self.with_students_output)
            elif name == "gc":
                module.collect = functools.partial(self.collect, gc.collect)
            elif name == "multiprocessing":
                # From Python 3.14, a child would import the tests anew, and find no student's module.
                module.context._default_context._default_context = module.get_context("fork")
            elif name == "unittest.case":
                module.isinstance, module.issubclass = instance_check, subclass_check
            elif name == "doctest":
                self.refuse(module.DocTestFinder, "find")

    def wrap(self, module: Any, name: str, moved: Callable[[tuple[Any, ...]], Any]) -> None:
        """`moved` gives the arguments for the student's jail, or None to stay here."""
        real: Any = getattr(module, name, None)
        path = f"{module.__name__}:{name}"

        def forwarding(*args: Any, **kwargs: Any) -> Any:
            there = moved(args)
            return real(*args, **kwargs) if there is None else self.run(path, there, kwargs)

        if real is not None:
            setattr(module, name, _in_place_of(real, forwarding))
            for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                supported.update([getattr(module, name)] * (real in supported))

    def refuse(self, owner: Any, name: str) -> None:
        real = getattr(owner, name)

        def refusing(own: Any, it: Any, *args: Any, **kwargs: Any) -> Any:
            if is_standin(it):
                message = (
                    "The student's examples can't run in the tests' jail: use doctest.testmod."
                )
                self.session.trial.fail(Failure("uncarriable", message))
            return real(own, it, *args, **kwargs)

        setattr(owner, name, refusing)

    def students_path(self, path: Any) -> str | None:
        if type(path) is not str and not type(path).__module__.startswith("pathlib"):
            return None
        if str(path).rpartition("/")[2] not in self.file_names:
            return None
        path = _GRADESCOPE.sub("/work", abspath(path))
        try:
            lstat(path)
        except OSError:
            # Tests also look for the student's file beside their own.
            inside = path.removeprefix("/work/")
            found = [it for it in (inside, inside.removeprefix("tests/")) if it in self.files]
            return f"/work/{found[0]}" if found else None
        return None

    def with_students_file(self, at: int, args: tuple[Any, ...]) -> Any:
        path = self.students_path(args[at]) if len(args) > at else None
        frame = sys._getframe(2)
        # Python's own look-ups, as for a traceback's lines, have no business there.
        while path and frame.f_back and _package_of(frame) in _PASSING_ON:
            frame = frame.f_back
        return (*args[:at], path, *args[at + 1 :]) if path and is_test_frame(frame) else None

    def with_students_output(self, args: tuple[Any, ...]) -> Any:
        name = getattr(args[0], "name", None) if args and not is_standin(args[0]) else None
        if type(name) is str and os.path.realpath(name) in self.session.surroundings.students_files:
            return args
        return args if args and is_standin(args[0]) else None

    def with_students_module(self, args: tuple[Any, ...]) -> Any:
        is_named = args and type(args[0]) is str and args[0].partition(".")[0] in self.modules
        return args if is_named and is_test_frame(sys._getframe(2)) else None

    def with_students_command(self, args: tuple[Any, ...]) -> Any:
        if not args:
            return None
        is_line = isinstance(args[0], (str, bytes, os.PathLike))
        words = [
            _GRADESCOPE.sub("/work", os.fsdecode(it)) for it in ([args[0]] if is_line else args[0])
        ]
        names = self.file_names.union(self.modules)
        if not names & set(re.findall(r"[\w.-]+", " ".join(words))):
            return None
        return (words[0] if is_line else [self.students_path(it) or it for it in words], *args[1:])

    def popen_class(self, real: Any) -> type:
        forwarder = self

        class Popen(real):  # type: ignore[misc]
            def __new__(cls, *args: Any, **kwargs: Any) -> Any:
                there = forwarder.with_students_command(args or (kwargs["args"],))
                if there is None:
                    return super().__new__(cls)
                kwargs.pop("args", None)
                for key in ("stdin", "stdout", "stderr"):
                    if (
                        type(name := getattr(kwargs.get(key), "name", None)) is str
                        and name[0] != "<"
                    ):
                        kwargs[key] = forwarder.run(
                            "io:open", (name, "rb" if key == "stdin" else "ab"), {}
                        )
                if kwargs.get("env") is not None:
                    kwargs["env"] = dict(kwargs["env"])
                return forwarder.run("subprocess:Popen", there, kwargs)

        Popen.__module__, Popen.__qualname__ = "subprocess", "Popen"
        return Popen

    def collect(self, real: Callable[..., int], *args: Any) -> int:
        link = self.session.link
        if link and link.surroundings and is_test_frame(sys._getframe(1)):
            link.pins.clear()
            link.trial.call = None
            real()
            # Each round frees one more link of a chain that runs between the jails.
            for _ in range(3):
                link.collect(link.request("collect", link.unused()))
                link.request("echo", None)
        return real(*args)

    def equip(self, names: dict[str, Any]) -> None:
        """Gives a file of tests the built-ins that know of the student's jail."""
        self.hook_loaded()
        if "isinstance" not in names:
            names.update(isinstance=instance_check, issubclass=subclass_check)
            names.update({how: functools.partial(self.evaluate, how) for how in ("eval", "exec")})

    def evaluate(self, how: str, source: Any, names: Any = None, own: Any = None, /) -> Any:
        """Code that is not written out in the test could be the student's, so it runs in that jail."""
        frame, link = sys._getframe(1), self.session.link
        if not (link and link.surroundings) or _is_literal(source, frame):
            scopes = (
                (frame.f_globals, frame.f_locals if own is None else own)
                if names is None
                else (names, own)
            )
            return ORIGINAL_BUILTINS[how](source, *scopes)
        is_code = type(source) is CodeType
        target = frame.f_globals if names is None else names
        if type(target) is dict and "__spec__" in target:
            visible = {**target, **(frame.f_locals if names is None else own or {})}
            used = source.co_names if is_code else re.findall(r"\w+", str(source))
            names = {
                it: visible[it]
                for it in used
                if it in visible and (is_standin(visible[it]) or name_of(visible[it]))
            }
            names = {"__name__": target["__name__"], **names}
        result = link.request(
            "evaluate", how, marshal.dumps(source) if is_code else source, names, own, is_code
        )
        if names is not target:
            target.update(
                {key: it for key, it in names.items() if type(key) is str and is_free(key, target)}
            )
        return result


_PASSING_ON = (
    "pathlib",
    "genericpath",
    "jaild_gradescope",
    "jaild_forwarding",
    "tokenize",
    "codecs",
)


def _package_of(frame: FrameType) -> str:
    """From Python 3.13, pathlib's code is in submodules."""
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _in_place_of(real: Any, function: Callable[..., Any]) -> Any:
    """A built-in function does not become a method when a class holds it, and nor does a partial."""
    is_builtin = type(real) is type(len)
    return functools.update_wrapper(functools.partial(function) if is_builtin else function, real)


@functools.cache
def _literals(file: str) -> frozenset[str]:
    nodes = ast.walk(syntax_tree(file))
    texts = (
        node.value
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    return frozenset("".join(text.split()) for text in texts)


def _is_students(it: Any) -> bool:
    return is_standin(it.__func__ if type(it) is MethodType else it)


def _is_literal(source: Any, frame: FrameType) -> bool:
    return type(source) is str and "".join(source.split()) in _literals(frame.f_code.co_filename)


def _inherits(kind: Any, classes: Any) -> bool:
    """Whether the student's class has the host's among its bases, which the stand-in does not."""
    if type(classes) is tuple:
        return any(_inherits(kind, each) for each in classes)
    name = name_of(classes)
    return bool(name) and any(
        is_standin(it) and origin(it).shape.twin == name for it in type.mro(kind)
    )


def instance_check(it: Any, classes: Any, /) -> bool:
    return isinstance(it, classes) or is_standin(type(it)) and _inherits(type(it), classes)


def subclass_check(it: Any, classes: Any, /) -> bool:
    return (
        issubclass(it, classes)
        or is_standin(it)
        and isinstance(it, type)
        and _inherits(it, classes)
    )
