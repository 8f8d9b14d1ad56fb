"""The parameters of a test's function, as the student's code may see them."""

from __future__ import annotations

import ast
import inspect
from typing import Any

import jaild_lending as lending
from jaild_sources import syntax_tree


def _literal_defaults(function: Any) -> set[str]:
    """The parameters whose default is written out in the `def`."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    for node in ast.walk(syntax_tree(code.co_filename)) if code else ():
        if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            continue
        first = min(it.lineno for it in (node, *getattr(node, "decorator_list", ())))
        if (
            code
            and first == code.co_firstlineno
            and getattr(node, "name", "<lambda>") == code.co_name
        ):
            args = node.args
            pairs = [
                *zip([*args.posonlyargs, *args.args][::-1], args.defaults[::-1]),
                *zip(args.kwonlyargs, args.kw_defaults),
            ]
            return {
                it.arg
                for it, default in pairs
                if default and not any(isinstance(each, ast.Name) for each in ast.walk(default))
            }
    return set()


def signature_of(it: Any) -> inspect.Signature:
    """A default such as `wanted=answer` could be the expected value, so it shows as `...`."""
    if not callable(it) or lending.mock_class(it) and not inspect.isfunction(it):
        raise AttributeError("__signature__")
    signature, literals = (
        inspect.signature(it),
        _literal_defaults(vars(it).get("__init__") if isinstance(it, type) else it),
    )

    def shown(annotation: Any) -> Any:
        return annotation if lending.dumped(annotation) else signature.empty

    parameters = [
        each.replace(
            default=each.default
            if each.default is each.empty or each.default is None or each.name in literals
            else ...,
            annotation=shown(each.annotation),
        )
        for each in signature.parameters.values()
    ]
    return signature.replace(
        parameters=parameters, return_annotation=shown(signature.return_annotation)
    )
