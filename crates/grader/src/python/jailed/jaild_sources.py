"""The text of the tests, read once before any of them runs."""

from __future__ import annotations

import ast
import functools
import re
from pathlib import Path

TESTS = "/work/tests"
TEXTS = {str(path): path.read_bytes() for path in sorted(Path(TESTS).rglob("*.py"))}


def mention(pattern: str) -> bool:
    return any(re.search(pattern.encode(), text) for text in TEXTS.values())


@functools.cache
def syntax_tree(file: str) -> ast.Module:
    """Empty for any other file, and for one that does not parse, which pytest reports."""
    try:
        return ast.parse(TEXTS.get(file, b""))
    except (SyntaxError, ValueError):
        return ast.parse("")
