"""Lists what Python sources import, without running them. It loads little, to start quickly.

The input is NAME, NUL, SIZE, NUL and the text, for each file. Each line of output has a file's
number, a notebook's cell or 0, a line number, a kind and a name or a reason, separated by tabs.
"""

from __future__ import annotations

import _ast
import _imp
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jaild_notebook import Notebook

PRELOADED = {*sys.modules, *sys.builtin_module_names}
IMPORTERS = {"__import__", "import_module"}


def nodes(tree: _ast.AST) -> list[_ast.AST]:
    found = [tree]
    for node in found:
        for value in vars(node).values():
            if isinstance(value, list):
                found += [item for item in value if isinstance(item, _ast.AST)]
            elif isinstance(value, _ast.AST) and value._fields:
                found.append(value)
    return found


def last_name(node: _ast.AST | None) -> str | None:
    if isinstance(node, _ast.Attribute):
        return node.attr
    return node.id if isinstance(node, _ast.Name) else None


def importers(found: list[_ast.AST]) -> set[str]:
    """The names under which a file knows `__import__` and `import_module`."""
    copies: dict[str | None, list[str | None]] = {}
    for node in found:
        if isinstance(node, _ast.alias):
            copies.setdefault(node.name, []).append(node.asname)
        elif isinstance(node, (_ast.Assign, _ast.AnnAssign, _ast.NamedExpr)):
            targets = node.targets if isinstance(node, _ast.Assign) else [node.target]
            copies.setdefault(last_name(node.value), []).extend(map(last_name, targets))
    names = list(IMPORTERS)
    for name in names:
        names += filter(None, copies.pop(name, []))
    return set(names)


def text(node: _ast.AST | None) -> str:
    return node.value if isinstance(node, _ast.Constant) and isinstance(node.value, str) else ""


def called(call: _ast.Call) -> list[str]:
    given: dict[object, _ast.expr] = dict(enumerate(call.args))
    given.update((keyword.arg, keyword.value) for keyword in call.keywords)
    name = text(given.get(0) or given.get("name"))
    if name.startswith("."):
        package, rest = text(given.get(1) or given.get("package")), name.lstrip(".")
        base = package.rsplit(".", len(name) - len(rest) - 1)[0]
        name = base and f"{base}.{rest}".rstrip(".")
    members = getattr(given.get(3) or given.get("fromlist"), "elts", [])
    return [f"{name}.{text(member)}".rstrip(".") for member in members] or [name] if name else []


def imports(tree: _ast.AST) -> dict[str, int]:
    """The first line on which each module is imported. `from x import y` gives `x.y`."""
    found = nodes(tree)
    functions, lines = importers(found), dict[str, int]()
    for node in found:
        if isinstance(node, _ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, _ast.ImportFrom) and not node.level:
            names = [f"{node.module}.{alias.name}".removesuffix(".*") for alias in node.names]
        elif isinstance(node, _ast.Call) and last_name(node.func) in functions:
            names = called(node)
        else:
            continue
        for name in names:
            lines[name] = min(node.lineno, lines.get(name, node.lineno))
    return lines


def cells(tree: _ast.AST) -> dict[int, str]:
    """The cells of a notebook's script, by their numbers."""
    return {
        number.value: text(cell)
        for node in nodes(tree)
        if isinstance(node, _ast.keyword) and node.arg == "jaild_cells"
        if isinstance(node.value, _ast.Dict)
        for number, cell in zip(node.value.keys, node.value.values)
        if isinstance(number, _ast.Constant) and isinstance(number.value, int)
    }


def cell_imports(cell: str, notebook: Notebook) -> dict[str, int]:
    """Like `imports`, with the code that is given to magics. Raises ImportError without IPython."""
    from jaild_notebook import CODE_MAGICS, parse, take_colab_imports

    def transform(text: str) -> str:
        try:
            shell = notebook.ipython()
        except Exception as error:
            raise ImportError(repr(error)) from error
        return str(shell.transform_cell(text))

    if "get_ipython" in cell or "import IPython" in cell or "from IPython" in cell:
        transform("")
    try:
        tree = parse(cell, "cell", transform)
    except ImportError:
        raise
    except Exception:
        return {}  # This cell won't run.
    take_colab_imports(tree)
    lines = imports(tree)
    for node in nodes(tree):
        if isinstance(node, _ast.Call) and node.args and text(node.args[0]) in CODE_MAGICS:
            start = {"run_line_magic": -1, "run_cell_magic": 0}.get(last_name(node.func) or "")
            if start is not None:
                for module, line in cell_imports(text(node.args[-1]), notebook).items():
                    lines.setdefault(module, node.lineno + start + line)
    return lines


def is_built_in(top: str) -> bool:
    return top in PRELOADED or _imp.is_frozen(top)


def is_own(top: str, files: set[str], parts: set[str], folder: str) -> bool:
    if top not in parts or is_built_in(top):
        return False
    if f"{folder}{top}.py" in files or f"{folder}{top}/__init__.py" in files:
        return True
    # In any other folder, an installed module of the same name takes precedence.
    from importlib.machinery import PathFinder

    return PathFinder.find_spec(top, sys.path[1:]) is None


def main() -> None:
    data, at, sources = sys.stdin.buffer.read(), 0, {}
    while at < len(data):
        middle = data.index(0, at)
        start = data.index(0, middle + 1) + 1
        name, at = data[at:middle].decode(), start + int(data[middle + 1 : start - 1])
        sources[name] = data[start:at]
    files, folder = set(sources), "".join(next(iter(sources), "").rpartition("/")[:2])
    parts = {part for name in files for part in name.removesuffix(".py").split("/")}
    are_helpers, rows = "helpers" in sys.argv, list[tuple[int, int, int, str, str]]()
    for number, (name, source) in enumerate(sources.items()):
        if are_helpers and is_built_in(name.removesuffix(".py")):
            rows.append((number, 0, 0, "built-in", ""))
        try:
            if are_helpers:
                compile(source, name, "exec", dont_inherit=True)
            tree = compile(source, name, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            line = getattr(error, "lineno", None) or 0
            rows.append((number, 0, max(line, 0), "syntax", getattr(error, "msg", str(error))))
            continue
        found = {0: imports(tree)}
        try:
            if b"jaild_cells" in source:
                from jaild_notebook import Notebook

                notebook = Notebook({"__file__": __file__}, name)
                for cell, code in cells(tree).items():
                    found[cell] = cell_imports(code, notebook)
        except ImportError as error:
            rows.append((number, 0, 0, "no-ipython", str(error)))
        for cell, modules in found.items():
            for module, line in sorted(modules.items(), key=lambda pair: pair[1]):
                if not is_own(module.partition(".")[0], files, parts, folder):
                    rows.append((number, cell, line, "import", module))
    lines = ["\t".join([*map(str, row[:4]), " ".join(row[4][:200].split())]) + "\n" for row in rows]
    sys.stdout.buffer.write("".join(lines).encode(errors="replace"))


if __name__ == "__main__":
    main()
