"""The first process in the tests' jail. It runs pytest, and reports in JSON lines on stderr."""

from __future__ import annotations

import json
import os
import random
import sys
import traceback
from typing import Any

from jaild_student import Peer

ARGUMENTS = ["-c", os.devnull, "--rootdir=/work", "--capture=no", "--tb=short", "--color=no"]
UNUSED_PLUGINS = ["cacheprovider", "doctest", "faulthandler", "junitxml", "pastebin", "stepwise"]


def main() -> None:
    with open(os.path.join(os.path.dirname(__file__), "plan.json"), encoding="utf-8") as file:
        plan = json.load(file)
    peer, records = Peer(plan["student"]), open(os.dup(2), "w", errors="replace")  # noqa: SIM115
    os.dup2(1, 2)

    def report(event: str, **details: Any) -> None:
        print(json.dumps({event: details}, ensure_ascii=False), file=records, flush=True)

    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    try:
        import pytest
    except ImportError:
        hint = "install it with `sudo apt-get install python3-pytest`"
        return report("broken", reason=f"function tests need pytest, which jails can't see: {hint}")
    from jaild_plugin import Grader

    # Parameters that are drawn at random must be the same in every run.
    random.seed(0)
    arguments = ARGUMENTS + [f"-pno:{name}" for name in UNUSED_PLUGINS] + plan["files"]
    grader = Grader(plan, peer, report)
    sys.stderr = grader.errors
    try:
        pytest.main(arguments, plugins=[grader])
    except BaseException:
        traceback.print_exc()
    report("broken", reason=f"pytest stopped early: {grader.errors.getvalue()[-2000:]}")


if __name__ == "__main__":
    main()
