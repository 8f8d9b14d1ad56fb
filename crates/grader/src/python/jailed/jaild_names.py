"""Names that a file of tests uses, and that nothing can have defined, whatever is handed in."""

from __future__ import annotations

import ast
import builtins
import importlib
import sys
from collections.abc import Iterator

MODULE_NAMES = {"__file__", "__builtins__", "__annotations__", "__class__", "__path__"}
# A file that uses one of these can define any name at run time.
DYNAMIC = {"exec", "globals", "vars", "locals", "__dict__", "builtins"}
OFTEN_FORGOTTEN = {"np", "pd", "pytest", "mock"}


def bound_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif isinstance(node, ast.arg):
        yield node.arg
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    else:  # Functions, classes, `except ... as` and patterns.
        for field in ("name", "rest"):
            if isinstance(name := getattr(node, field, None), str):
                yield name


def is_failing(node: ast.AST) -> bool:
    """Whether the test has already decided to fail by the time that this runs."""
    called = getattr(node.func, "attr", "") if isinstance(node, ast.Call) else ""
    return isinstance(node, ast.Raise) or called == "fail"


def reachable(node: ast.AST, used: set[str]) -> Iterator[ast.AST]:
    """Every node, except code that only a failing test reaches and functions that nothing calls."""
    yield node
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef) and not child.decorator_list:
            is_hook = child.name.lower().startswith(("test", "setup", "teardown", "pytest_", "__"))
            if not is_hook and child.name not in used:
                continue
        if not is_failing(child) and not (isinstance(node, ast.Assert) and child is node.msg):
            yield from reachable(child, used)


def undefined(tree: ast.Module) -> Iterator[ast.Name]:
    nodes = list(ast.walk(tree))
    used = {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes}
    known = {name for node in nodes for name in bound_names(node)}
    known |= MODULE_NAMES | set(dir(builtins))
    is_open = bool(used & DYNAMIC)
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            if not node.level and node.module in {"math", "random", "unittest", "typing"}:
                known |= set(dir(importlib.import_module(str(node.module))))
            else:
                is_open = True
    # Where the student's module may supply any name, `math.pi` still needs the test's own import.
    modules = OFTEN_FORGOTTEN | set(getattr(sys, "stdlib_module_names", ()))
    for node in reachable(tree, used):
        if is_open and isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            if node.value.id in modules and node.value.id not in known:
                yield node.value
        elif not is_open and isinstance(node, ast.Name) and node.id not in known:
            yield node
