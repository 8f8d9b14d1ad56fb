"""The first process in the student's jail. It forks a fresh copy for each test, and then resets.

It shares the jail with the student's code, so the tests' jail trusts none of its messages.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from typing import NoReturn

from jaild_channel import Channel
from jaild_submission import Submission

WRITABLE = ("/work", "/tmp", "/dev/shm")


def entries(folder: str) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(FileNotFoundError, PermissionError):
        yield from list(os.scandir(folder))


def state(entry: os.DirEntry[str]) -> tuple[int, ...]:
    stat = entry.stat(follow_symlinks=False)
    if entry.is_dir(follow_symlinks=False):
        return (stat.st_mode,)
    return (stat.st_mode, stat.st_size, stat.st_ino, stat.st_mtime_ns)


def snapshot(keep: dict[str, tuple[int, ...]] | None = None) -> dict[str, tuple[int, ...]]:
    """The state of every file that a test could change. Removes those not in `keep`."""
    found, folders = {}, list(WRITABLE)
    while folders:
        for entry in entries(folders.pop()):
            is_folder = entry.is_dir(follow_symlinks=False)
            if keep is None or entry.path in keep:
                found[entry.path] = state(entry)
                folders += [entry.path] * is_folder
            elif is_folder:
                shutil.rmtree(entry.path)
            else:
                os.unlink(entry.path)
    return found


def reset(start: dict[str, tuple[int, ...]]) -> bool:
    """Kills and deletes what a test left. Returns whether the jail is back in its `start` state."""
    try:
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        return snapshot(keep=start) == start
    except (OSError, RecursionError):
        return False


def end_like(status: int) -> NoReturn:
    """Exits as the forked process did, so that the jail's verdict explains it."""
    if os.WIFSIGNALED(status):
        if os.WTERMSIG(status) != signal.SIGKILL:
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        os.kill(os.getpid(), os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))


def main() -> None:
    # Modules are listed as they finish loading, and `site` is the last of Python's start-up.
    loaded = list(sys.modules)
    preloaded = set(loaded[: loaded.index("site") + 1])
    channel = Channel()
    plan = channel.receive()
    if plan["numpy"]:
        with contextlib.suppress(ImportError):
            __import__("numpy")
    submission, start = Submission(channel, plan, preloaded), snapshot()
    channel.send("ready")
    if not plan["forks"]:
        submission.serve()
        channel.send((False, sum(os.times()[:4])))
        os._exit(0)
    while True:
        done_read, done_write = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
        copy = os.fork()
        if copy == 0:
            submission.serve()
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
        channel.send((reset(start), usage.ru_utime + usage.ru_stime))


if __name__ == "__main__":
    try:
        main()
    except EOFError:
        sys.exit(0)
