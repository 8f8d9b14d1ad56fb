"""Works out from their imports which modules the tests expect of the student."""

from __future__ import annotations

import ast
from typing import Any

from jaild_importer import is_on_host
from jaild_sources import TEXTS, mention, syntax_tree


def complete(modules: dict[str, Any], has_reference: bool) -> None:
    """Settles which modules the tests get from the student's jail."""
    nodes = [node for file in TEXTS for node in ast.walk(syntax_tree(file))]
    own = {part.removesuffix(".py") for file in TEXTS for part in file.split("/")[2:]}
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    has_fixture = (
        any(isinstance(it, ast.arg) and it.arg == "student" for it in nodes)
        and "student" not in defined
    )
    has_fixture = has_fixture and mention(r"\bstudent\.(call|get|has|std|arguments_after|given)")
    # Tests with the fixture may well import the host's `statistics` to check the student's.
    names = [
        it for it in modules["names"] if it not in own and not (has_fixture and is_on_host(it))
    ]
    optional = {id(it) for node in nodes if isinstance(node, ast.Try) for it in ast.walk(node)}
    imports = [(name, id(node) in optional) for node in nodes for name in _imported(node)]
    known = {*names, *own, "gradescope_utils"}
    unknown = [it for it in imports if it[0] not in known and not is_on_host(it[0])]
    wanted = {name for name, is_optional in unknown if not is_optional} or {
        name for name, _ in unknown
    }
    solution = names[:1] if has_reference and not modules["is_package"] else []
    is_solution_imported = any(name in solution for name, _ in imports)
    if modules["is_unnamed"] and len(wanted) == 1 and not has_fixture and not is_solution_imported:
        names = [*wanted, *names[len(solution) :]]
    else:
        names += sorted({name for name, _ in unknown} & set(modules["inner"]))
    modules["names"] = names
    modules["is_package"] |= bool(names) and mention(rf"(from|import)\s+{names[0]}\.")


def _imported(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    if isinstance(node, ast.ImportFrom) and node.module and not node.level:
        return [node.module.partition(".")[0]]
    return []
