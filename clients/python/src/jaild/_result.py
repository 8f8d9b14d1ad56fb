"""What a job gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

TRANSCRIPT_LIMIT = 50_000
_CUT = b"... [truncated]"
_STOPPED = ("memory", "output", "input", "denied", "cancelled")
_REFUSED_STATUS = 71


class Executable(bytes):
    """The contents of a file whose run bit is set."""


class Chunk(NamedTuple):
    """A piece of output, cut anywhere, even inside a character."""

    channel: Literal["stdout", "stderr"]
    data: bytes


class Denial(NamedTuple):
    """A syscall that the jail refused, and the capability that would allow it, if any."""

    syscall: str
    capability: str | None
    times: int


@dataclass(frozen=True)
class Output:
    """One stream: `data` is what was kept, and `size` counts all that the job wrote."""

    data: bytes
    size: int
    truncated: bool

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


@dataclass(frozen=True)
class Result:
    """How a job ended. Marks should rest on `verdict`; `message` gives it in plain words."""

    verdict: str
    message: str
    exit_code: int | None
    signal: str | None
    signal_number: int | None
    wall_ms: float
    starved_ms: float
    cpu_ms: float
    queue_ms: float
    memory_peak: int
    limits: dict[str, float]
    limits_hit: list[str]
    denied: list[Denial]
    stdout: Output
    stderr: Output
    not_collected: list[str]
    boundary: str | None
    files: dict[str, bytes] = field(repr=False)
    raw: dict[str, Any] = field(repr=False)

    @property
    def ok(self) -> bool:
        return self.verdict == "ok"

    @property
    def exit_status(self) -> int:
        """The status that `jailctl run` would exit with."""
        if self.verdict in ("wall_time", "cpu_time"):
            return 124
        if self.verdict in _STOPPED:
            return 137
        if self.exit_code is None:
            return 128 + self.signal_number if self.signal_number else 1
        return 1 if self.exit_code == _REFUSED_STATUS else self.exit_code

    @property
    def transcript(self) -> str:
        """The text that `jailctl sh` would print."""
        return transcript(self.exit_status, self.stdout.text, self.stderr.text)


def transcript(status: int, stdout: str, stderr: str) -> str:
    body = stdout and stdout.rstrip("\n") + "\n"
    whole = f"exit={status}\n--- stdout ---\n{body}--- stderr ---\n{stderr}".encode()
    if len(whole) > TRANSCRIPT_LIMIT:
        whole = whole[: TRANSCRIPT_LIMIT - len(_CUT)] + _CUT
    # The only bytes that can be invalid are those of a character that the cut has split.
    return whole.decode(errors="ignore")


def read_result(
    raw: dict[str, Any], stdout: bytes, stderr: bytes, files: dict[str, bytes]
) -> Result:
    """A job that was cancelled by hanging up has only a verdict and a message."""

    def output(name: str, data: bytes) -> Output:
        counts = raw.get(name, {})
        return Output(data, counts.get("bytes", len(data)), counts.get("truncated", False))

    return Result(
        verdict=raw["verdict"],
        message=raw["message"],
        exit_code=raw.get("exit_code"),
        signal=raw.get("signal"),
        signal_number=raw.get("signal_number"),
        wall_ms=raw.get("wall_ms", 0.0),
        starved_ms=raw.get("starved_ms", 0.0),
        boundary=raw.get("boundary"),
        cpu_ms=raw.get("cpu_ms", 0.0),
        queue_ms=raw.get("queue_ms", 0.0),
        memory_peak=raw.get("memory_peak", 0),
        limits=raw.get("limits", {}),
        limits_hit=raw.get("limits_hit", []),
        denied=[
            Denial(it["syscall"], it["capability"], it["count"]) for it in raw.get("denied", [])
        ],
        stdout=output("stdout", stdout),
        stderr=output("stderr", stderr),
        not_collected=raw.get("not_collected", []),
        files=files,
        raw=raw,
    )
