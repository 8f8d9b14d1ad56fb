"""The first process in the tests' jail. It runs pytest, and reports in JSON lines on stderr."""

from __future__ import annotations

import json
import os
import random
import sys
import traceback
from json import dumps
from typing import Any

import jaild_gradescope
from jaild_channel import Channel
from jaild_forwarding import Forwarder
from jaild_importer import Importer, is_on_host
from jaild_session import Session
from jaild_sources import mention
from jaild_survey import complete

ARGUMENTS = ["-c", os.devnull, "--rootdir=/work", "--capture=no", "--tb=short", "--color=no"]
UNUSED_PLUGINS = ["cacheprovider", "doctest", "faulthandler", "junitxml", "pastebin", "stepwise"]
# The host's plugins are loaded only for tests that have these words.
PLUGINS = {"pytest_mock": r"\bmocker\b", "pytest_asyncio.plugin": r"mark\.asyncio|pytest_asyncio"}


def reach_the_student(session: Session) -> None:
    plan = session.plan
    if plan["run"] is None:
        complete(plan["modules"], plan["has_reference"])
    session.needs_given = mention(r"\.given\b")
    session.needs_logs = mention(r"caplog|assert(No)?Logs|logging")
    session.needs_descriptors = mention(r"capfd")
    forwarder = Forwarder(session, plan["modules"]["names"])

    def on_test_import(names: dict[str, Any]) -> None:
        forwarder.equip(names)
        session.surroundings.hook_loaded()

    forwarder.hook_loaded()
    Importer(session, plan["modules"]["names"], on_test_import).install()
    session.surroundings.install()
    jaild_gradescope.install()


def main() -> None:
    with open(os.path.join(os.path.dirname(__file__), "plan.json"), encoding="utf-8") as file:
        plan = json.load(file)
    channel, records = Channel.from_stdio(), open(os.dup(2), "w", errors="replace")  # noqa: SIM115
    os.dup2(1, 2)

    def report(event: str, **details: Any) -> None:
        records.write(dumps({event: details}, ensure_ascii=False) + "\n")
        records.flush()

    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    try:
        import pytest
    except ImportError:
        hint = "install it with `sudo apt-get install python3-pytest`"
        return report("broken", reason=f"function tests need pytest, which jails can't see: {hint}")
    from jaild_plugin import Grader

    session = Session(channel, plan, report)
    # Parameters that are drawn at random must be the same in every run.
    random.seed(0)
    arguments = ARGUMENTS + [f"-pno:{name}" for name in UNUSED_PLUGINS] + plan["files"]
    wanted = (it for it, words in PLUGINS.items() if mention(words))
    arguments += [f"-p{it}" for it in wanted if is_on_host(it.partition(".")[0])]
    grader = Grader(session)
    reach_the_student(session)
    sys.stderr = grader.errors
    try:
        pytest.main(
            [*arguments, "--continue-on-collection-errors"], plugins=[grader, grader.collection]
        )
    except BaseException:
        traceback.print_exc()
    if plan["run"] is not None and grader.collection.failures:
        return grader.run_tests([])
    report("broken", reason=f"pytest stopped early: {grader.errors.getvalue()[-2000:]}")


if __name__ == "__main__":
    main()
