"""Runs a notebook's cells in a module's namespace, one after another, whichever of them fail.

IPython takes a third of a second to load, so it starts at the first cell that is not plain Python.
"""

from __future__ import annotations

import _ast
import builtins
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

NOTES = "__jaild_notes__"
LAST_VALUE = "__jaild_value__"
MAX_NOTE = 300
COROUTINE, FUTURE_ANNOTATIONS = 0x80, 0x1000000
# Comments before a cell magic, and a magic that only measures its cell.
CELL_HEAD = r"\A(\s*#.*\n)*\s*?((?=%%)(%%(time|timeit|prun)\b.*)?)"
# The lines that would be most notebooks' only need for IPython.
IDLE_LINE = r"(?m)^(%matplotlib\b|[%!]?(pip3?|conda) install )(.*\\\n)*.*"
# Without an escape, a pasted prompt, a margin or a lone command, a syntax error is only that.
MAYBE_IPYTHON = r"[%!?]|>>>|In \[|\A\s*[ \t]\S|\A\s*\w+ +[^=\s].*\s*\Z"
# The magics that are often written without their `%`, and would then pass for Python.
LONE_COMMAND = r"\s*(cd|ls|pwd|cat|mkdir|who|whos)( +[^=\s].*)?\s*"
# These would wait for a person, wipe the assignment's variables, or need a screen or a network.
IDLE_MAGICS = (
    "conda debug edit gui mamba matplotlib pdb pdef pdoc pfile pinfo pinfo2 pip psearch psource "
    "reset reset_selective uv"
)
# What these print is the student's code's own output, and their errors are its errors.
CODE_MAGICS = ("capture", "run", "time")
# A download that fails may empty the file that the assignment supplies in its place.
IDLE_COMMAND = (
    r"(?m)(^|[;&|(]|\bsudo|\s-m)\s*(\S*/)?(pip[\d.]*|conda|mamba|uv|apt|apt-get|npm|wget|curl|gdown"
    r"|kaggle|jupyter|nbconvert|git\s+(clone|pull|fetch))(\s|$)"
)


def parse(source: str, name: str, transform: Callable[[str], str]) -> _ast.Module:
    """A cell as Python, with its lines' numbers. `transform` is IPython's."""

    def tree(text: str) -> _ast.Module:
        module = compile(text, name, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
        assert isinstance(module, _ast.Module)
        return module

    def blank(found: Any) -> str:
        return "\n" * int(found[0].count("\n"))

    try:
        return tree(source)
    except SyntaxError:
        import re

        source = re.sub(IDLE_LINE, blank, re.sub(CELL_HEAD, blank, source))
    try:
        return tree(source)
    except SyntaxError:
        if not re.search(MAYBE_IPYTHON, source):
            raise
    lines = source.split("\n")
    start = next(at for at, line in enumerate(lines) if line.strip())
    return tree("\n" * start + transform("\n".join(lines[start:])))


class OwnImports:
    """Hides the student's files, since one named `code.py` or `random.py` would break IPython."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def shadowed(self) -> list[str]:
        own = {name.removesuffix(".py") for name in os.listdir(self.folder) if name.endswith(".py")}
        return [name for name in sys.modules if name.partition(".")[0] in own - {"__main__"}]

    def __enter__(self) -> None:
        self.path = sys.path[:]
        sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != self.folder]
        self.modules = {name: sys.modules.pop(name) for name in self.shadowed()}

    def __exit__(self, *_: object) -> None:
        sys.path[:] = self.path
        for name in self.shadowed():
            del sys.modules[name]
        sys.modules.update(self.modules)


class Namesake:
    """Finds the library that a notebook such as `random.ipynb` is named like, as Jupyter would."""

    def __init__(self, script: str) -> None:
        self.folder, file = os.path.split(os.path.abspath(script))
        self.name = os.path.splitext(file)[0]

    def find_spec(self, name: str, *_: object, **__: object) -> Any:
        if name != self.name:
            return None
        others = [entry for entry in sys.path if os.path.abspath(entry) != self.folder]
        return sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, others)

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)
        self.own = sys.modules.pop(self.name, None) if self.find_spec(self.name) else None

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)
        if self.own:
            sys.modules[self.name] = self.own


class Absent:
    """Stands for Colab's tools, such as `drive` and `files`, and for whatever they return."""

    def __getattr__(self, name: str) -> Absent:
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, *_: object, **__: object) -> Absent:
        return self

    def __iter__(self) -> Any:
        return iter(())


def take_colab_imports(tree: _ast.Module) -> list[str]:
    """Removes them, and returns their names. One under `try` stays, as it asks if this is Colab."""
    names = []
    for node in tree.body[:]:
        if isinstance(node, (_ast.Import, _ast.ImportFrom)):
            package = f"{node.module}." if isinstance(node, _ast.ImportFrom) else ""
            if all(f"{package}{it.name}.".startswith("google.colab.") for it in node.names):
                names += [it.asname or it.name.partition(".")[0] for it in node.names]
                tree.body.remove(node)
    return names


def display(*values: object, **_: object) -> None:
    print(*values)


def start_shell(notebook: Notebook) -> Any:
    """An IPython with no profile, history or thread, whose own messages go to stderr."""
    import contextlib
    import io
    import re
    import shlex
    import subprocess
    from types import SimpleNamespace

    load = __import__("importlib").import_module
    core, text = load("IPython.core.interactiveshell"), load("IPython.utils.text")
    vars(core)["PickleShareDB"] = lambda _: {}
    vars(load("IPython.core.magics.execution"))["print"] = say

    @contextlib.contextmanager
    def aside(magic: str) -> Any:
        streams = sys.stdin, sys.stdout
        if magic not in CODE_MAGICS:
            sys.stdin, sys.stdout = io.StringIO(), sys.stderr
        try:
            yield
        finally:
            sys.stdin, sys.stdout = streams

    class Shell(core.InteractiveShell):  # type: ignore[misc,name-defined]
        def skip(self, *_: object, **__: object) -> None:
            pass

        init_sys_modules = init_user_ns = init_prompts = init_virtualenv = skip
        init_ipython_dir = atexit_operations = enable_gui = show_usage = skip

        def init_profile_dir(self, _: object) -> None:
            self.profile_dir = core.ProfileDir()

        def enable_matplotlib(self, *_: object) -> tuple[None, str]:
            return None, "agg"

        def showtraceback(self, *_: object, **__: object) -> None:
            raise  # noqa: PLE0704

        def run_cell(self, source: str, *_: object, **__: object) -> Any:
            """For the body of a cell magic, which is the end of its cell."""
            before = notebook.source.rstrip().removesuffix(source.rstrip())
            notebook.execute("\n" * before.count("\n") + source)
            return SimpleNamespace(success=True, result=None, raise_error=self.skip)

        def run_line_magic(self, name: str, line: str, _stack_depth: int = 1) -> Any:
            if name == "timeit":
                # It runs once, and only if its result is used.
                if not re.match(r"(-\w+\s+(\d+\s+)?)*-q?o", line):
                    return None
                line = "-n1 -r1 " + re.sub(r"(?<!\S)-[nr] ?\d+\s", "", line)
            elif name == "run" and ".ipynb" in line:
                line = "-i " + line.replace(".ipynb", ".py")
            elif name in IDLE_MAGICS.split():
                return None
            try:
                with aside(name):
                    return super().run_line_magic(name, line, _stack_depth + 1)
            except Exception as error:
                if name == "time":
                    raise
                # Mostly an extension or a file that this host lacks, so the cell goes on.
                if name == "run":
                    notebook.note(error, f"%run in cell {notebook.number}")
                else:
                    say(f"%{name} was skipped: {error}")
                return None

        def run_cell_magic(self, name: str, line: str, cell: str) -> Any:
            if name in ("bash", "sh") and not line.strip():
                return say(self.command(cell), end="")
            with aside(name):
                return super().run_cell_magic(name, line, cell)

        def command(self, command: str) -> str:
            if re.search(IDLE_COMMAND, command):
                return ""
            python = f'python() {{ {shlex.quote(sys.executable)} "$@"; }}\n'
            argv = ["bash" if os.path.exists("/bin/bash") else "sh", "-c", python + command]
            try:
                run = subprocess.run(
                    argv, input=b"", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
                )
            except OSError as error:
                say(f"The command can't run here: {error}")
                return ""
            return run.stdout.decode(errors="replace")

        def system(self, command: str) -> None:
            say(self.command(self.var_expand(command, depth=1)), end="")

        def getoutput(self, command: str, split: bool = True, depth: int = 0) -> Any:
            output = self.command(self.var_expand(command, depth=depth + 1))
            return text.SList(output.splitlines()) if split else text.LSString(output)

    config = load("traitlets.config").Config()
    config.HistoryManager.update(enabled=False, hist_file=":memory:")
    before = dict(notebook.namespace)
    shell = Shell(config=config, user_ns=notebook.namespace)
    # IPython has set names such as `_`, and `%cd` needs `_dh`.
    for name in notebook.namespace.keys() - before.keys():
        del notebook.namespace[name]
    notebook.namespace.update(before, _dh=[])
    # Libraries such as pandas would print differently than in a notebook with no magic.
    vars(builtins).pop("__IPYTHON__", None)
    vars(builtins).update(display=display, get_ipython=lambda: shell)
    vars(load("IPython"))["get_ipython"] = lambda: shell
    vars(load("IPython.display"))["clear_output"] = shell.skip
    shell.builtin_trap.auto_builtins.clear()
    return shell


def say(*values: Any, **options: Any) -> None:
    print(*values, **{**options, "file": sys.stderr})


class Notebook:
    def __init__(self, namespace: dict[str, Any], name: str) -> None:
        self.namespace, self.name = namespace, name
        folder = os.path.dirname(os.path.abspath(namespace.get("__file__") or name))
        self.own_imports = OwnImports(folder)
        with self.own_imports:
            self.re = __import__("re")
        self.notes: list[str] = []
        self.number, self.source, self.file, self.flags = 0, "", "", 0
        self.shell: Any = None
        self.loop: Any = None
        self.last_value: object = None

    def run(self, cells: dict[int, str]) -> None:
        with self.own_imports:
            import linecache

        is_program = self.namespace.get("__name__") in ("__main__", "__mp_main__")
        # Python's own `exit` closes stdin, which a later cell may need.
        vars(builtins).update(display=display, exit=sys.exit, quit=sys.exit)
        # A pool's thread pickles a cell's function, and would wait for this import to end.
        if spec := self.namespace.get("__spec__"):
            spec._initializing = False
        library = Namesake(self.namespace.get("__file__") or self.name)
        own_import = rf"(?m)^\s*(from|import)\s+(.*,\s*)?{self.re.escape(library.name)}\b"
        if is_program:
            sys.meta_path.insert(0, library)
        elif any(self.re.search(own_import, cell) for cell in cells.values()):
            with library:
                return self.run_cells(cells, is_program, linecache.cache)
        self.run_cells(cells, is_program, linecache.cache)

    def run_cells(self, cells: dict[int, str], is_program: bool, texts: dict[str, Any]) -> None:
        process = os.getpid()
        for self.number, self.source in cells.items():
            self.namespace[NOTES], self.file = self.notes, f"{self.name}, cell {self.number}"
            lines = [line + "\n" for line in self.source.split("\n")]
            texts[self.file] = (len(self.source), None, lines, self.file)
            try:
                self.execute(self.source)
            except SystemExit as error:
                if is_program or os.getpid() != process:
                    raise
                self.note(error, f"Cell {self.number}")
            except BaseException as error:
                self.note(error, f"Cell {self.number}")
        self.namespace[NOTES] = self.notes

    def ipython(self) -> Any:
        if not self.shell:
            with self.own_imports:
                self.shell = start_shell(self)
        return self.shell

    def execute(self, source: str) -> None:
        if "get_ipython" in source or "clear_output" in source:
            self.ipython()
        command = self.re.fullmatch(LONE_COMMAND, source)
        if command and command[1] not in self.namespace:
            source = "%" + source.strip()
        tree = parse(source, self.file, lambda cell: self.ipython().transform_cell(cell))
        self.namespace.update(dict.fromkeys(take_colab_imports(tree), Absent()))
        if tree.body and isinstance(last := tree.body[-1], _ast.Expr):
            place: Any = {"lineno": last.lineno, "col_offset": last.col_offset}
            target = _ast.Name(LAST_VALUE, _ast.Store(), **place)
            tree.body[-1] = _ast.Assign([target], last.value, **place)
        flags = self.flags | _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        code = compile(tree, self.file, "exec", flags, dont_inherit=True)
        self.flags |= code.co_flags & FUTURE_ANNOTATIONS

        async def in_loop() -> None:
            if awaited := eval(code, self.namespace):
                await awaited

        # Jupyter's loop always runs, but a script's `asyncio.run` needs it not to.
        starts_task = "create_task" in code.co_names and "run" not in code.co_names
        if code.co_flags & COROUTINE or starts_task:
            self.event_loop().run_until_complete(in_loop())
        else:
            exec(code, self.namespace)
        value = self.namespace.pop(LAST_VALUE, None)
        if value is not None and self.namespace.get("_") is self.last_value:
            self.namespace["_"] = self.last_value = value

    def event_loop(self) -> Any:
        with self.own_imports:
            import asyncio

        if not self.loop or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        return self.loop

    def note(self, error: BaseException, what: str) -> None:
        """Keeps one line for the tests, and shows the traceback of the student's own code."""
        with self.own_imports:
            import traceback

        report = traceback.TracebackException.from_exception(error)
        frames = [at for at, frame in enumerate(report.stack) if frame.filename == self.file]
        ours = (self.note.__code__.co_filename, "<decorator-gen")
        report.stack[:] = [
            frame
            for frame in report.stack[frames[0] if frames else len(report.stack) :]
            if not frame.filename.startswith(ours) and "/IPython/" not in frame.filename
        ]
        lines = [frame.lineno for frame in report.stack if frame.filename == self.file]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        cause = " ".join(str(report).split()).removesuffix(f" ({self.file}, line {line})")
        cause = f"{type(error).__name__}: {cause}".removesuffix(": ")[:MAX_NOTE]
        self.notes.append(f"{what} failed: {cause}" + (f" (line {line})" if line else ""))
        try:
            say(f"{what} failed:\n", *report.format(), sep="", end="")
        except (OSError, ValueError):
            pass  # The cell has closed stderr.
