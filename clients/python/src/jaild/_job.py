"""A call's arguments, turned into what is sent, and what is written afterwards."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import Any

from ._errors import Refusal, some_of, warn
from ._files import OPEN_FOLDER, Entry, Tree, read_range
from ._folders import Folders, open_descriptor
from ._frames import MAX_PAYLOAD, encode, split
from ._input import Input, as_bytes
from ._limits import wire_limits
from ._options import Options
from ._reply import WORKSPACE, Reply
from ._result import Executable, Result
from ._store import FolderWriter

_AS_GIVEN = (
    "on_output_limit",
    "stdin_end",
    "profile",
    "boundary",
    "image",
    "network",
    "queue_key",
    "priority",
    "tty",
)


@contextmanager
def callers_files() -> Iterator[None]:
    """Turns an OSError on one of the caller's files into a refusal."""
    try:
        yield
    except OSError as error:
        what = "a file of the job" if error.filename is None else repr(os.fsdecode(error.filename))
        raise Refusal("request", f"can't use {what}: {error.strerror or error}") from error


class Job:
    def __init__(self, argv: Sequence[Any], options: Options) -> None:
        given: dict[str, Any] = {
            name: value for name, value in options.items() if value is not None
        }
        for name in options.keys() - Options.__annotations__.keys():
            raise TypeError(
                f"unknown option {name!r}: the options are {', '.join(Options.__annotations__)}"
            )
        for name in ("env", "mounts"):
            if not isinstance(given.get(name, {}), Mapping):
                raise Refusal(
                    "request", f"{name} takes a dict, whose keys are the names in the jail"
                )
        self._given = given
        self._work = Tree()
        self._collect = [
            str(PurePosixPath(name)) for name in _listed("collect", given.get("collect", ()))
        ]
        self._keys = {name: given[name] for name in _AS_GIVEN if name in given} | {
            "v": 1,
            "argv": _listed("the command", argv),
            "limits": wire_limits(given),
            "env": dict(given.get("env", {})),
            "deny": _listed("deny", given.get("deny", ())),
            "allow": _listed("allow", given.get("allow", ())),
            "announce_start": True,
        }

    @property
    def uses_disk(self) -> bool:
        return not self._given.keys().isdisjoint(("files", "workspace", "mounts", "collect_to"))

    def open(self, stdin: Input, cleanup: ExitStack) -> None:
        given = self._given
        self._stdin = stdin
        may_seek = given.get("stdin_end") != "stop" and not given.get("tty")
        stdin.attach(given.get("stdin"), may_seek, cleanup)
        self.folders = Folders(given.get("workspace"), given.get("mounts", {}), cleanup)
        files = given.get("files", {})
        if not isinstance(files, Mapping):
            for path in _listed("files", files):
                self._work.add_path(os.path.basename(os.path.abspath(path)), path)
            files = {}
        for name, source in files.items():
            if isinstance(source, os.PathLike):
                self._work.add_path(os.fspath(name), os.fspath(source))
            else:
                self._work.add(
                    Entry(
                        os.fspath(name),
                        source if isinstance(source, Executable) else as_bytes(source),
                    )
                )
        if "collect_to" in given:
            os.makedirs(given["collect_to"], exist_ok=True)
            self._destination = open_descriptor(given["collect_to"], OPEN_FOLDER, cleanup)

    def warn_of_skipped(self, tree: Tree | None = None) -> None:
        tree = tree or self._work
        if tree.skipped:
            skipped = some_of([f"{name!r}: {why}" for name, why in tree.skipped.items()])
            warn(f"not copied to {tree.into or '/work'}: {skipped}")

    @property
    def wanted(self) -> list[str]:
        is_copied = self.folders.keys().get("workspace") == "copied"
        return [*self._collect, WORKSPACE] if is_copied else self._collect

    def header(self) -> bytes:
        """The J frame."""
        job = self._keys | self.folders.keys()
        job["files"] = [entry.spec(into) for into, entry in self._entries()]
        job["collect"] = self.wanted
        job["stdin"] = self._stdin.is_streamed
        if self._stdin.seekable:
            job["stdin_size"] = self._stdin.seekable[2]
        try:
            payload = json.dumps(job, ensure_ascii=False, separators=(",", ":")).encode()
        except (TypeError, ValueError) as error:
            raise Refusal(
                "request", f"the job's arguments and names must be UTF-8 text: {error}"
            ) from None
        if len(payload) > MAX_PAYLOAD:
            raise Refusal(
                "request",
                "the job's arguments, environment and file names take more than 1 MB: "
                "send long data as input or a file, and pack many files into an archive",
            )
        return encode(b"J", payload)

    def upload(self) -> Iterator[bytes]:
        """The F frames."""
        with callers_files():
            sources = [entry.contents() for _, entry in self._entries()]
            if self._stdin.seekable:
                sources.append(read_range(*self._stdin.seekable, "the input"))
            for source in sources:
                for data in source:
                    yield from split(b"F", data)

    def _entries(self) -> list[tuple[str | None, Entry]]:
        return [
            (tree.into, it)
            for tree in [self._work, *self.folders.copies()]
            for it in tree.entries.values()
        ]

    def store(self, reply: Reply, result: Result) -> None:
        self.folders.bring_back(reply.workspace, result)
        if "collect_to" in self._given:
            store = FolderWriter(self._destination, os.fspath(self._given["collect_to"]))
            for name, collected in reply.work.items():
                store.put(name, collected)
            store.finish()


def _listed(what: str, items: Iterable[Any]) -> list[str]:
    if isinstance(items, (str, bytes, os.PathLike)):
        raise Refusal("request", f"{what} must be a list, such as [{items!r}]")
    try:
        return [os.fsdecode(item) for item in items]
    except TypeError as error:
        raise Refusal("request", f"{what} must be a list of strings: {error}") from None
