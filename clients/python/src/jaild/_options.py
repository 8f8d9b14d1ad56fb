"""The keyword arguments of `run` and `stream`."""

from __future__ import annotations

import os
from collections.abc import AsyncIterable, Iterable, Mapping
from typing import IO, TYPE_CHECKING, Any, Literal, TypedDict

from ._errors import Refusal
from ._input import Pipe

if TYPE_CHECKING:
    from typing import TypeAlias

    Path: TypeAlias = str | os.PathLike[str]
    Amount: TypeAlias = str | float | None
    Data: TypeAlias = bytes | str


class Options(TypedDict, total=False):
    """Named as on jailctl's command line. None means the default; bare numbers are seconds or bytes."""

    socket: Path | None
    wall: Amount
    timeout: Amount
    cpu: Amount
    memory: Amount
    pids: Amount
    cpus: Amount
    disk: Amount
    address_space: Amount
    stack: Amount
    output: Amount
    on_output_limit: Literal["discard", "kill"] | None
    stdin: Data | os.PathLike[str] | IO[Any] | Iterable[Data] | AsyncIterable[Data] | Pipe | None
    stdin_end: Literal["eof", "stop"] | None
    tty: bool | None
    window_size: tuple[int, int] | None
    files: Mapping[str, Data | os.PathLike[str]] | Iterable[Path] | None
    collect: Iterable[str] | None
    collect_to: Path | None
    env: Mapping[str, str] | None
    profile: str | None
    boundary: Literal["jail", "gvisor"] | None
    deny: Iterable[str] | None
    allow: Iterable[str] | None
    workspace: Path | None
    mounts: Mapping[str, Path] | None
    image: str | None
    network: str | None
    queue_key: str | None
    priority: int | None


def shell_job(
    command: str,
    workspace: Path | None,
    image: str | None,
    timeout: str | float,
    network: str | None,
    memory: str | int,
    pids: int,
    cpus: float,
    socket: Path | None,
) -> tuple[list[str], Options]:
    """The job that `jailctl sh` runs."""
    if not isinstance(command, str):
        raise Refusal("request", "the command is one string for sh: join a list with shlex.join")
    if None in (timeout, memory, pids, cpus):
        raise Refusal("request", "every job has limits, so None can't lift one: give an amount")
    return ["sh", "-c", command], Options(
        workspace="." if workspace is None else workspace,
        image=image,
        timeout=timeout,
        network=network,
        memory=memory,
        pids=pids,
        cpus=cpus,
        socket=socket,
    )
