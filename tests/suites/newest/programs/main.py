"""Uses the system as coursework does, and names each part that worked."""

import asyncio
import concurrent.futures
import datetime
import getpass
import importlib
import multiprocessing
import os
import shutil
import signal
import sqlite3
import ssl
import subprocess
import tempfile
import threading
import uuid
import zoneinfo
from pathlib import Path


def square(number: int) -> int:
    return number * number


async def echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.write(await reader.readline())
    writer.close()


async def talk() -> None:
    async with await asyncio.start_server(echo, "localhost", 8000):
        reader, writer = await asyncio.open_connection("localhost", 8000)
        writer.write(b"hi\n")
        assert await reader.read() == b"hi\n"
        writer.close()
    child = await asyncio.create_subprocess_exec("echo", "hi", stdout=subprocess.PIPE)
    assert await child.communicate() == (b"hi\n", None)


def main() -> None:
    assert list(concurrent.futures.ThreadPoolExecutor().map(square, [2, 3])) == [4, 9]
    print("threads")

    with concurrent.futures.ProcessPoolExecutor() as pool, multiprocessing.Manager() as manager:
        assert list(manager.list([*pool.map(square, [2, 3])])) == [4, 9]
    assert subprocess.check_output(["cat"], input=b"hi", timeout=60) == b"hi"
    assert os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)[1] == 0
    print("processes")

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a").write_text("hi")
        os.chmod(Path(folder, "a"), 0o600, follow_symlinks=False)
        shutil.copytree(folder, "copy")
        shutil.move(shutil.make_archive("copy", "gztar", "copy"), folder)
    assert Path("copy/a").read_text() == "hi"
    print("files")

    rang = threading.Semaphore(0)
    signal.signal(signal.SIGALRM, lambda *_: rang.release())
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    threading.Timer(0.01, rang.release).start()
    assert rang.acquire(timeout=60) and rang.acquire(timeout=60)
    print("timers")

    asyncio.run(talk())
    print("async")

    assert importlib.import_module("concurrent.interpreters").create().call(abs, -1) == 1
    print("interpreters")

    assert sqlite3.connect("a.db").execute("pragma journal_mode = wal").fetchone() == ("wal",)
    assert datetime.datetime(2024, 1, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")).tzname() == "CET"
    assert ssl.create_default_context().check_hostname and uuid.uuid1() != uuid.uuid1() and getpass.getuser()
    print("libraries")


if __name__ == "__main__":
    main()
