"""The first process in the student's jail. It serves the tests itself, or forks a copy for each.

It shares the jail with the student's code, so the tests' jail trusts none of its messages.
"""

from __future__ import annotations

import sys

# Modules are listed as they finish loading, and `site` is the last of Python's start-up.
PRELOADED = set(list(sys.modules)[: list(sys.modules).index("site") + 1])
# A child that `multiprocessing` spawns runs this file with the student's folder first on the path.
STUDENTS_PATH, sys.path = sys.path, [__file__.rpartition("/")[0], *sys.path[1:]]

import contextlib
import json
import os
import shutil
import signal
import stat
from typing import Any, NoReturn

from jaild_channel import Channel
from jaild_files import ROOTS, Files, State, is_private, scan
from jaild_server import Server
from jaild_submission import Submission

WRITABLE = ("/work", "/tmp", "/dev/shm")
PLAN = os.path.join(os.path.dirname(__file__), "plan.json")
# Tells such a child which modules are the student's.
MODULES = "/tmp/cache/jaild-modules.json"


def reset(start: dict[str, State]) -> bool:
    """Kills and deletes what a test left. Returns whether the jail is back in its `start` state."""
    try:
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        for path, state in scan(WRITABLE, ()).items():
            if path not in start and os.path.lexists(path):
                (shutil.rmtree if stat.S_ISDIR(state[0]) else os.unlink)(path)
        return scan(WRITABLE, ()) == start
    except (OSError, RecursionError):
        return False


def end_like(status: int) -> NoReturn:
    """Exits as the forked process did, so that the jail's verdict explains it."""
    if os.WIFSIGNALED(status):
        if os.WTERMSIG(status) != signal.SIGKILL:
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        os.kill(os.getpid(), os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))


def read(path: str) -> Any:
    with open(path, encoding="utf-8") as file:
        return json.load(file)


def main() -> None:
    channel, plan = Channel.from_stdio(), read(PLAN)
    for name in plan["preload"]:
        with contextlib.suppress(ImportError):
            __import__(name)
    modules, is_package = channel.receive()
    os.makedirs(os.path.dirname(MODULES), exist_ok=True)
    with open(MODULES, "w", encoding="utf-8") as file:
        json.dump([modules, is_package], file)
    submission = Submission(plan, modules, is_package)
    if plan["is_shared"]:
        submission.rename_entry()
    start = scan(WRITABLE, ())
    shared = {
        path: it for path, it in start.items() if path.startswith(ROOTS) and not is_private(path)
    }

    def serve() -> None:
        submission.install(PRELOADED)
        Server(channel, submission, Files(shared)).run()

    channel.send(["ready"])
    if not plan["forks"]:
        serve()
        channel.send([False, sum(os.times()[:4])])
        os._exit(0)
    while True:
        done_read, done_write = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
        copy = os.fork()
        if copy == 0:
            serve()
            os.write(done_write, b".")
            os._exit(0)
        os.close(done_write)
        _, status, usage = os.wait4(copy, 0)
        try:
            has_finished = bool(os.read(done_read, 1))
        except BlockingIOError:
            has_finished = False
        if not has_finished:
            end_like(status)
        os.close(done_read)
        channel.send([reset(start), usage.ru_utime + usage.ru_stime])


if __name__ == "__main__":
    with contextlib.suppress(EOFError):
        main()
else:
    sys.path = STUDENTS_PATH
    Submission(read(PLAN), *read(MODULES)).install(PRELOADED)
