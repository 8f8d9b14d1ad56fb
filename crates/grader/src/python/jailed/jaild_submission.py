"""Finds and loads the student's modules, as beginners write them."""

from __future__ import annotations

import builtins
import io
import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from types import CodeType, ModuleType, TracebackType
from typing import Any

from jaild_channel import ORIGINAL_BUILTINS
from jaild_streams import NoInput
from jaild_values import library

__builtins__ = ORIGINAL_BUILTINS

SETUP = "<setup>"


class Submission:
    """An import finder. A module that the tests expect of the student is never the host's."""

    def __init__(self, plan: dict[str, Any], modules: list[str], is_package: bool) -> None:
        self.plan, self.modules, self.is_package = plan, modules, is_package
        self.entry = os.path.join("/work", plan["files"][0])
        self.folder, file = os.path.split(self.entry)
        self.name = os.path.splitext(file)[0]
        if plan["is_shared"] and modules and os.path.isfile(f"{self.folder}/__init__.py"):
            # A package's own modules must not hide the host's, as they would from the path.
            while self.folder != "/work" and os.path.isfile(f"{self.folder}/__init__.py"):
                self.folder, self.name = os.path.dirname(self.folder), "submission"
            if is_package and os.path.isfile(f"{self.folder}/__init__.py"):
                self.folder, self.name = os.path.dirname(__file__), "submission"
        self.input = NoInput()
        self.stdin = io.TextIOWrapper(io.BufferedReader(self.input), "utf-8")
        self.prepared: ModuleType | None = None
        self.is_lenient = True
        self.notes: list[str] = []
        # The entry point stands in for the tests' main module, if the student named it otherwise.
        main = next(iter(modules), "")
        is_renamed = (
            main and self.name.lower() not in map(str.lower, modules) and not self.locate(main)
        )
        self.alias = main if is_renamed else None

    def rename_entry(self) -> None:
        """So that a test can also open or run the file by the name that it expects."""
        if self.alias:
            path = os.path.join(self.folder, f"{self.alias}.py")
            os.link(self.entry, path)
            self.entry, self.name, self.alias = path, self.alias, None

    def install(self, preloaded: set[str]) -> None:
        """Makes imports work as under `python3 FILE`."""
        ours = os.path.dirname(__file__)
        sys.path[:] = [self.folder, *(it for it in sys.path if it not in (ours, self.folder)), ours]
        sys.argv, sys.stdin = [self.entry], self.stdin
        names = os.listdir(self.folder) if self.folder != ours else []
        own = {it.removesuffix(".py") for it in names if self.is_module(it)}
        for name in set(sys.modules) - preloaded:
            if name.partition(".")[0] in own.union(self.modules):
                del sys.modules[name]
        if not self.name.isidentifier() or self.name in sys.modules:
            self.name = "submission"
        sys.meta_path.insert(0, self)

    def is_module(self, name: str) -> bool:
        return name.endswith(".py") or os.path.isfile(f"{self.folder}/{name}/__init__.py")

    def locate(self, name: str) -> ModuleSpec | None:
        """Looks beside the entry point, and then in every other folder."""
        folders = sorted(
            {os.path.dirname(f"/work/{it}") for it in self.plan["files"]} | {"/work"}, key=len
        )
        outside = [it for it in folders if not os.path.isfile(f"{it}/__init__.py")]
        is_main = name == self.modules[0] and "/work" not in outside
        spec = PathFinder.find_spec(
            name, [*(it for it in [self.folder] if it in outside), *outside]
        )
        spec = spec if spec and spec.origin else None if is_main else spec
        if spec is None and is_main and (self.is_package or os.path.getsize("/work/__init__.py")):
            # A lone folder was unwrapped when it was handed in, and it was the package.
            return spec_from_file_location(
                name, "/work/__init__.py", submodule_search_locations=["/work"]
            )
        return spec or PathFinder.find_spec(name, folders) or self.in_other_case(name)

    def in_other_case(self, name: str) -> ModuleSpec | None:
        """The student's laptop may not tell `Account.py` from `account.py`."""
        file = f"{name}.py".lower()
        found = [it for it in self.plan["files"] if os.path.basename(it).lower() == file]
        return spec_from_file_location(name, f"/work/{found[0]}") if found else None

    def find_spec(self, name: str, path: Any = None, _: Any = None) -> ModuleSpec | None:
        if name in self.modules and name != self.alias:
            spec = self.locate(name)
            if spec is None:
                raise ModuleNotFoundError(f"No module named '{name}'", name=name)
            home = os.path.dirname(spec.origin or "")
            if not spec.submodule_search_locations and home not in sys.path:
                sys.path.insert(1, home)
        elif name in (self.name, self.alias):
            spec = spec_from_file_location(
                name, self.entry, loader=SourceFileLoader(name, self.entry)
            )
        elif path is None and name in sys.builtin_module_names:
            return None
        else:
            spec = PathFinder.find_spec(name, [self.folder] if path is None else path)
        if not (spec and spec.origin and spec.origin.startswith("/work/")):
            return spec if name in self.modules else None
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = Loader(spec.name, spec.origin, self)
        return spec

    def prepare(self) -> ModuleType:
        """The entry point's module, with only the setup code run in it."""
        spec = spec_from_file_location(
            self.name, self.entry, loader=SourceFileLoader(self.name, self.entry)
        )
        assert spec
        module = module_from_spec(spec)
        vars(module)["__builtins__"] = vars(builtins)
        if self.plan["params"] is not None:
            vars(module)["params"] = json.loads(self.plan["params"])
        exec(compile(self.plan["setup"], SETUP, "exec", dont_inherit=True), vars(module))
        return module


class Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, submission: Submission) -> None:
        super().__init__(name, path)
        self.submission = submission

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        owner = self.submission
        if self.path != owner.entry:
            return None
        module, owner.prepared = owner.prepared or owner.prepare(), None
        module.__name__, module.__loader__, module.__package__ = spec.name, self, spec.parent
        return module

    def get_code(self, _: str | None) -> CodeType:
        try:
            return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)
        except ValueError as error:  # A NUL byte, before Python 3.12.
            raise SyntaxError(str(error)) from None

    def exec_module(self, module: ModuleType) -> None:
        """Top-level code that asks for input or exits costs no function its marks."""
        owner, code, names = self.submission, self.get_code(None), vars(module)
        names.setdefault("__builtins__", vars(builtins))
        was_loading, owner.input.is_loading = owner.input.is_loading, owner.is_lenient
        owner.input.reads *= was_loading
        try:
            exec(code, names)
        except BaseException as error:
            has_asked = bool(owner.input.reads) or isinstance(error, EOFError)
            if not (owner.is_lenient and (has_asked or isinstance(error, SystemExit))):
                raise
            line = _line_in(error.__traceback__, code)
            sys.settrace(None)
            self.define_the_rest(names, line, may_redefine=has_asked)
            what = "waits for input" if has_asked else "exits"
            file = os.path.basename(self.path)
            owner.notes.append(
                f"{file} {what} at line {line}, so only definitions were run after that."
            )
        finally:
            if owner.input.is_loading and owner.input.reads:
                sys.settrace(None)
            owner.input.is_loading = was_loading
        owner.notes += map(str, names.get("__jaild_notes__", ()))

    def define_the_rest(self, names: dict[str, Any], line: int, may_redefine: bool) -> None:
        """What follows an `exit` never ran for the student, so it must replace nothing."""
        ast = library("ast")
        kinds = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
        before = {} if may_redefine else dict(names)
        for statement in ast.parse(self.get_data(self.path)).body:
            if statement.lineno > line and isinstance(
                statement, (*kinds, ast.Assign, ast.AnnAssign)
            ):
                try:
                    exec(compile(ast.Module([statement], []), self.path, "exec"), names)
                except (Exception, SystemExit):
                    sys.settrace(None)
        names.update(before)


def _line_in(trace: TracebackType | None, code: CodeType) -> int:
    while trace and trace.tb_frame.f_code is not code:
        trace = trace.tb_next
    return trace.tb_lineno if trace else 0
