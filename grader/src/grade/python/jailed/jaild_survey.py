"""Reads a harness's Python files without running them, and tries the frameworks that they use."""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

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
        self.names = {name.partition(".")[0] for name in sys.modules}

    def find_spec(self, name: str, *_: object) -> None:
        self.names.add(name.partition(".")[0])


def try_framework(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Exception, SystemExit):
        with open(os.path.join(folder, "test_jaild.py"), "w") as file:
            file.write(TRIAL)
        os.chdir(folder)
        module = importlib.import_module(name)
        if name == "pytest":
            module.main(["--junitxml=report.xml"])
        elif name == "unittest":
            module.main(module=None, argv=["unittest", "discover"])
    os.chdir("/")


def frameworks_imports(frameworks: list[str]) -> set[str]:
    recorder: Any = Recorder()
    sys.meta_path.insert(0, recorder)
    for name in frameworks:
        try_framework(name)
    sys.meta_path.remove(recorder)
    return set(recorder.names) if frameworks else set()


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
    imported, mistakes = frameworks_imports(plan["frameworks"]), []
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
    json.dump({"imported": sorted(imported), "mistakes": mistakes}, answer)
    answer.flush()


if __name__ == "__main__":
    main()
