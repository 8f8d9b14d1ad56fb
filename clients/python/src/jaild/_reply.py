"""Parses the daemon's reply. It does no I/O."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ._errors import protocol_error
from ._files import ancestors, is_plain_name
from ._frames import Decoder, parse, parse_refusal
from ._result import Chunk, Executable, Result, read_result

WORKSPACE = "/workspace"


@dataclass
class Collected:
    """A file, folder or link that came back."""

    is_folder: bool = False
    link: str | None = None
    executable: bool = False
    mtime: float | None = None
    data: bytearray = field(default_factory=bytearray)


class Reply:
    """The answer to one submission."""

    def __init__(self, wanted: Iterable[str] = ()) -> None:
        self.has_started = False
        self.unmappable: list[str] = []
        self.work: dict[str, Collected] = {}
        self.workspace: dict[str, Collected] = {}
        self.result: Result | None = None
        self.status: dict[str, Any] | None = None
        self._wanted = set(wanted)
        self._decoder = Decoder()
        self._stdout, self._stderr = bytearray(), bytearray()
        # The file that is arriving, which is kept only once it is whole.
        self._name, self._file, self._remaining = "", Collected(), 0

    def feed(self, data: bytes) -> Iterator[Chunk]:
        for letter, payload in self._decoder.feed(data):
            self.has_started |= letter in b"SOEDNL"
            if letter == b"O":
                self._stdout += payload
                yield Chunk("stdout", payload)
            elif letter == b"E":
                self._stderr += payload
                yield Chunk("stderr", payload)
            else:
                try:
                    self._take(letter, payload)
                except (AttributeError, KeyError, TypeError, ValueError) as error:
                    raise protocol_error(f"an unreadable {letter.decode()} frame") from error

    def abandon(self) -> Result:
        """The result of a job that was cancelled by hanging up."""
        return self._finish({"verdict": "cancelled", "message": "The job was cancelled."})

    def _take(self, letter: bytes, payload: bytes) -> None:
        if letter == b"X":
            raise parse_refusal(payload)
        if letter == b"R":
            self.result = self._finish(parse(payload))
        elif letter == b"Q":
            self.status = parse(payload)
        elif letter == b"U":
            self.unmappable = list(parse(payload)["paths"])
        elif letter in b"DNL":
            self._begin(letter, parse(payload))
        elif letter == b"F" and payload:
            self._file.data += payload
            self._expect(self._remaining - len(payload))

    def _begin(self, letter: bytes, header: dict[str, Any]) -> None:
        if self._remaining:
            raise protocol_error("only part of a collected file")
        self._name = header["name"]
        link = header["target"] if letter == b"L" else None
        self._file = Collected(
            letter == b"D", link, header.get("executable", False), header.get("mtime")
        )
        if (letter, self._name) != (b"D", "."):
            self._expect(int(header["size"]) if letter == b"N" else 0)

    def _expect(self, remaining: int) -> None:
        self._remaining = remaining
        if remaining < 0:
            raise protocol_error("more of a file than it announced")
        if remaining:
            return
        name = self._name.removeprefix(f"{WORKSPACE}/")
        if name != self._name:
            place, is_wanted = self.workspace, WORKSPACE in self._wanted
        else:
            place = self.work
            is_wanted = self._file.link is None and not self._wanted.isdisjoint(
                [".", *ancestors(name)]
            )
        if not is_wanted or not is_plain_name(name):
            raise protocol_error(f"the file {self._name!r}, which was not asked for")
        place[name] = self._file

    def _finish(self, raw: dict[str, Any]) -> Result:
        if self._remaining and raw["verdict"] != "cancelled":
            raise protocol_error("only part of a collected file")
        files = {
            name: Executable(file.data) if file.executable else bytes(file.data)
            for name, file in self.work.items()
            if not file.is_folder
        }
        return read_result(raw, bytes(self._stdout), bytes(self._stderr), files)
