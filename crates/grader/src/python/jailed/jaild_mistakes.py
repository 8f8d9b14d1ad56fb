"""Tells a mistake in a test from an error that the student's answer led it into."""

from __future__ import annotations

import ast
import traceback
import types

from jaild_names import reachable, undefined
from jaild_sources import syntax_tree
from jaild_student import Student


def is_tests_own(error: BaseException, students_modules: list[str]) -> bool:
    """Whether the line that raised `error` would fail whatever the student's code had answered."""
    frames = [(it.f_code.co_filename, line) for it, line in traceback.walk_tb(error.__traceback__)]
    file, line = frames[-1]
    if isinstance(error, ImportError):
        is_students = any(name.endswith("/jaild_link.py") for name, _ in frames)
        if (
            is_students
            or "cannot import name" in str(error)
            and (error.name or "").partition(".")[0] in students_modules
        ):
            return False
        file, line = [frame for frame in frames if frame[0].startswith("/work/")][-1]
    if not file.startswith("/work/"):
        return False
    tree = syntax_tree(file)
    if isinstance(error, NameError):
        return any(f"name '{name.id}' is not defined" in str(error) for name in undefined(tree))
    everything = {getattr(node, "name", "") for node in ast.walk(tree)}
    here = [it for it in reachable(tree, everything) if getattr(it, "end_lineno", None) == line]
    if isinstance(error, ImportError):
        return any(isinstance(node, (ast.Import, ast.ImportFrom)) for node in here)
    is_fixed = isinstance(getattr(error, "obj", None), (Student, types.ModuleType))
    return is_fixed and any(getattr(node, "attr", "") == getattr(error, "name", 0) for node in here)
