"""Looks around its jail: jailctl run examples/hello.py"""

import os
import socket
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path


def attempt(what: str, action: Callable[[], object]) -> None:
    try:
        action()
        print(f"  {what:<24} allowed")
    except OSError as error:
        print(f"  {what:<24} refused: {error.strerror}")


print(f"Hello from Python {sys.version.split()[0]}, pid {os.getpid()} on '{socket.gethostname()}'.")
attempt("write in my own folder", lambda: Path("notes.txt").write_text("hi"))
attempt("write in /usr", lambda: os.rmdir(tempfile.mkdtemp(dir="/usr")))
attempt("look into /home", lambda: os.listdir("/home"))
attempt("use the network", lambda: socket.create_connection(("127.0.0.1", 9), timeout=1))
