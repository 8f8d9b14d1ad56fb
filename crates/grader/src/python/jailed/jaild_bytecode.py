"""Compiles the scripts in /program, into the folder that will be their `__pycache__`."""

from __future__ import annotations

import os
import py_compile
import sys

for name in os.listdir("/program"):
    stem, extension = os.path.splitext(name)
    if extension == ".py":
        # Unchecked, since each jail's copy of a script has a new mtime.
        py_compile.compile(
            f"/program/{name}",
            f"/work/__pycache__/{stem}.{sys.implementation.cache_tag}.pyc",
            invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
        )
