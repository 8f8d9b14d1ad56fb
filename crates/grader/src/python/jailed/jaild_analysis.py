"""Reads a harness's Python files without running them, and tries the frameworks that they use."""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from typing import Any, cast

from jaild_names import undefined

TRIAL = """
import unittest
class Trial(unittest.TestCase):
    def test_fails(self): self.assertEqual([1], [2])
def test_fails(tmp_path, capsys): assert [1] == [2]
"""


class Recorder:
    """Notes each module that is looked for, since a student's file would be found in its place."""

    def __init__(self) -> None:
        self.modules = {name.partition(".")[0] for name in sys.modules}
        self.fixtures: set[str] = set()

    def find_spec(self, name: str, *_: object) -> None:
        self.modules.add(name.partition(".")[0])

    def pytest_collection_finish(self, session: Any) -> None:
        self.fixtures = {"self", "request", *session._fixturemanager._arg2fixturedefs}


def try_frameworks(names: list[str]) -> Recorder:
    recorder: Any = Recorder()
    sys.meta_path.insert(0, recorder)
    os.chdir(tempfile.mkdtemp())
    with open("test_jaild.py", "w") as file:
        file.write(TRIAL)
    for name in names:
        # A framework that the host lacks is reported by the run that needs it.
        with contextlib.suppress(Exception, SystemExit):
            module = importlib.import_module(name)
            if name == "pytest":
                module.main(["--junitxml=report.xml"], plugins=[recorder])
            elif name == "unittest":
                module.main(module=None, argv=["unittest", "discover"])
    sys.meta_path.remove(recorder)
    return cast(Recorder, recorder)


def unknown_fixtures(tree: ast.Module, known: set[str], texts: str) -> Iterator[ast.arg]:
    """Parameters of plain tests that no file defines, or has in a string as `parametrize` does."""
    for test in ast.walk(tree):
        if isinstance(test, ast.FunctionDef) and test.name.startswith("test"):
            is_plain = all(".mark." in ast.unparse(it) for it in test.decorator_list)
            for it in test.args.args[: len(test.args.args) - len(test.args.defaults)]:
                given = rf"(def|import.*) {it.arg}\b|\b{it.arg}\b( =|[\w, ]*['\"])"
                if is_plain and it.arg not in known and not re.search(given, texts):
                    yield it


def imports(tree: ast.Module) -> Iterator[tuple[str, int]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name.partition(".")[0], node.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0], node.lineno


def mistake(sign: str, file: str, line: int | None, module: str | None = None) -> dict[str, Any]:
    message = f"{file}, line {line}: {sign}"
    return {"signs": [sign], "file": file, "message": message, "module": module}


def main() -> None:
    plan = json.load(sys.stdin)
    answer = open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(1, 2)
    trial, imported, mistakes = try_frameworks(plan["frameworks"]), set(), []
    texts = "\n".join(plan["files"].values())
    if "pytest_plugins" in texts or "import *" in plan["files"].get("conftest.py", ""):
        trial.fixtures = set()
    own = {part.removesuffix(".py") for file in plan["files"] for part in file.split("/")}
    for file, text in plan["files"].items():
        try:
            tree = ast.parse(text)
        except SyntaxError as error:
            mistakes.append(mistake(f"{type(error).__name__}: {error.msg}", file, error.lineno))
            mistakes[-1]["signs"].append(file.rpartition("/")[2])
            continue
        for name in undefined(tree):
            mistakes.append(mistake(f"name '{name.id}' is not defined", file, name.lineno))
        for it in unknown_fixtures(tree, trial.fixtures, texts) if trial.fixtures else ():
            mistakes.append(mistake(f"fixture '{it.arg}' not found", file, it.lineno))
        optional = {
            line
            for node in ast.walk(tree)
            if isinstance(node, ast.Try)
            for line in range(node.lineno, (node.end_lineno or 0) + 1)
        }
        for module, line in imports(tree):
            if module in sys.modules or importlib.util.find_spec(module):
                imported.add(module)
            elif module not in own and line not in optional:
                mistakes.append(mistake(f"No module named '{module}'", file, line, module))
    loaded = sorted(trial.modules) if plan["frameworks"] else []
    found = {"frameworks_imports": loaded, "tests_imports": sorted(imported), "mistakes": mistakes}
    json.dump(found, answer)
    answer.flush()


if __name__ == "__main__":
    main()
