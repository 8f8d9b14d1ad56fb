"""The blocking form: it drives a session with poll."""

from __future__ import annotations

import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from ._connection import Wait
from ._errors import Refusal
from ._options import Options, shell_job
from ._result import Chunk, Result
from ._session import DiskWork, Session, ask_status, is_ready, refuse_pipe

if TYPE_CHECKING:
    from typing import Self

    from typing_extensions import Unpack

    from ._options import Path


class Stream:
    """A job whose output is read as it comes. Leaving its `with` block kills it.

    One thread reads. Any thread may call `write`, `close_input`, `resize` and `cancel`, which never
    block.
    """

    def __init__(self, argv: Sequence[Path], options: Options) -> None:
        self._session = Session(argv, options, self._wake)
        self._steps = self._session.steps()
        self._wait: Wait | None = Wait(0)
        self._chunks: deque[Chunk] = deque()
        self._error: BaseException | None = None
        self._driving = threading.Lock()
        self._wake_reader, self._wake_writer = socket.socketpair(
            type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK
        )

    def __enter__(self) -> Self:
        """Waits until the job has started, so most refusals are raised here."""
        self._drive(lambda: self._session.has_started)
        return self

    def __exit__(self, *_: object) -> None:
        with self._driving:
            self._close()

    def __iter__(self) -> Iterator[Chunk]:
        return self

    def __next__(self) -> Chunk:
        if not self._chunks:
            self._drive(lambda: bool(self._chunks))
        if not self._chunks:
            raise StopIteration
        return self._chunks.popleft()

    def write(self, data: bytes | str) -> None:
        """Queues input, under `stdin=PIPE`. What can't be sent at once goes while you read."""
        self._session.piped_input().write(data)
        self._flush()

    def close_input(self) -> None:
        self._session.piped_input().end()
        self._flush()

    def resize(self, rows: int, columns: int) -> None:
        """Changes the size of the job's terminal, under `tty=True`."""
        self._session.resize(rows, columns)
        self._flush()

    def cancel(self) -> None:
        """Stops the job. Its verdict is "cancelled", unless it has already ended."""
        self._session.cancel()
        self._flush()

    def wait(self) -> Result:
        """The result, with all the output. It drops the chunks that have not been read."""
        deque(self, maxlen=0)
        return self._session.finished()

    def _wake(self) -> None:
        # A full socket already has a wake-up pending, and a closed one has no job left to wake.
        with suppress(OSError):
            self._wake_writer.send(b"!", socket.MSG_NOSIGNAL)

    def _flush(self) -> None:
        """Sends what is queued now, unless a reading thread is there to do it."""
        if self._session.has_started and self._driving.acquire(blocking=False):
            try:
                self._guarded(self._advance)
            finally:
                self._driving.release()

    def _drive(self, is_enough: Callable[[], bool]) -> None:
        with self._driving:
            if self._error:
                raise self._error
            while self._wait and not is_enough():
                self._guarded(self._sleep)
                self._guarded(self._advance)

    def _sleep(self) -> None:
        assert self._wait
        is_ready(self._wait._replace(readable=[*self._wait.readable, self._wake_reader.fileno()]))
        with suppress(BlockingIOError):
            self._wake_reader.recv(4096)

    def _advance(self) -> None:
        for step in self._steps:
            if isinstance(step, Wait):
                self._wait = step
                return
            if isinstance(step, DiskWork):
                step.run()
            else:
                self._chunks.append(step)
        self._close()

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            action()
        except BaseException as error:
            self._error = error
            self._close()
            raise

    def _close(self) -> None:
        self._wait = None
        self._steps.close()
        self._wake_writer.close()
        self._wake_reader.close()


def stream(argv: Sequence[Path], **options: Unpack[Options]) -> Stream:
    """Like `run`, but for a `with` block that reads the output as it comes."""
    if hasattr(options.get("stdin"), "__aiter__"):
        raise Refusal("request", "an asynchronous stdin needs the functions of jaild.aio")
    return Stream(argv, options)


def run(argv: Sequence[Path], **options: Unpack[Options]) -> Result:
    """Runs a command in a fresh jail. It raises `Refusal` only where there is no verdict."""
    refuse_pipe(options)
    with stream(argv, **options) as job:
        return job.wait()


def status(socket: Path | None = None) -> dict[str, Any]:
    """The daemon's version, profiles, ceilings and load, as `jailctl status --json` gives them."""
    answer: dict[str, Any] = {}
    with closing(ask_status(socket, answer)) as waits:
        for wait in waits:
            is_ready(wait)
    return answer


def sandbox_run(
    command: str,
    workspace: Path | None = None,
    image: str | None = None,
    timeout: str | float = 60,
    network: str | None = None,
    memory: str | int = "2g",
    pids: int = 512,
    cpus: float = 2.0,
    *,
    socket: Path | None = None,
) -> str:
    """Runs `sh -c command` with no input, and returns the transcript that `jailctl sh` prints.

    The command can change and delete the files of `workspace`. None is the current folder.
    """
    argv, options = shell_job(
        command, workspace, image, timeout, network, memory, pids, cpus, socket
    )
    return run(argv, **options).transcript
