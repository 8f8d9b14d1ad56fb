"""The steps of one job or status query, shared by the blocking and asyncio forms.

It never waits itself. It yields what it needs: a `Wait`, `DiskWork` to be run, or a `Chunk` of
output to be handed on.
"""

from __future__ import annotations

import select
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from time import monotonic
from typing import Any, NamedTuple, Union

from ._address import socket_path
from ._connection import SILENCE_TIMEOUT, Connection, Wait
from ._errors import Refusal, warn
from ._folders import Folder
from ._frames import encode, window_size
from ._input import PIPE, Input
from ._job import Job, callers_files
from ._options import Options
from ._reply import WORKSPACE, Reply
from ._result import Chunk, Result

# Seconds that a K frame may go unanswered before we hang up; less where it may be stuck behind input.
CANCEL_GRACE = 5.0
GRACE_BEHIND_INPUT = 1.0


class DiskWork(NamedTuple):
    work: Callable[[], None]

    def run(self) -> None:
        with callers_files():
            self.work()


Step = Union[Wait, DiskWork, Chunk]


def ask_status(socket: Any, answer: dict[str, Any]) -> Generator[Wait, None, None]:
    connection = Connection(socket_path(socket))
    while True:
        with closing(connection):
            yield from connection.connect()
            connection.outbox += encode(b"Q", b"{}")
            reply, deadline = Reply(), monotonic() + SILENCE_TIMEOUT
            try:
                while reply.status is None:
                    if monotonic() > deadline:
                        raise Refusal(
                            "host", f"jaild gave no status in {SILENCE_TIMEOUT:g}s: see its log"
                        )
                    connection.send()
                    yield connection.wait(seconds=deadline - monotonic())
                    list(reply.feed(connection.receive()))
                answer.update(reply.status)
                return
            except Refusal as refusal:
                connection.raise_unless_retryable(refusal)


def refuse_pipe(options: Options) -> None:
    if options.get("stdin") is PIPE:
        raise Refusal(
            "request",
            "nobody could write to stdin=PIPE here: use stream(), or give the input itself",
        )


class Session:
    def __init__(self, argv: Sequence[Any], options: Options, wake: Callable[[], None]) -> None:
        """`wake` ends the driver's current wait, from any thread."""
        self.input = Input(wake)
        self._result: Result | None = None
        self.has_started = False
        self._job = Job(argv, options)
        self._connection = Connection(socket_path(options.get("socket")))
        self._is_piped = options.get("stdin") is PIPE
        self._has_tty = bool(options.get("tty"))
        size = options.get("window_size")
        # The T frame of the latest size, and the last one that was sent.
        self._size = b"" if size is None else window_size(size)
        self._sent_size = b""
        self._is_cancelled = False
        self._wake = wake

    def piped_input(self) -> Input:
        if not self._is_piped:
            raise ValueError(
                "the job's input is not yours to write: start it with stdin=jaild.PIPE"
            )
        return self.input

    def finished(self) -> Result:
        if not self._result:
            raise ValueError(
                "the job was killed when its `with` block ended: call wait() inside it"
            )
        return self._result

    def resize(self, rows: int, columns: int) -> None:
        if not self._has_tty:
            raise ValueError("the job has no terminal: start it with tty=True")
        self._size = window_size((rows, columns))
        self._wake()

    def cancel(self) -> None:
        self._is_cancelled = True
        self._wake()

    def steps(self) -> Generator[Step, None, None]:
        """Runs the job. Closing the generator kills it."""
        job = self._job
        with ExitStack() as cleanup:
            cleanup.callback(self.input.abandon)
            yield from self._on_disk(partial(job.open, self.input, cleanup))
            job.warn_of_skipped()
            while True:
                reply = Reply(job.wanted)
                result = yield from self._submit(reply)
                if result:
                    break
            yield from self._on_disk(partial(job.store, reply, result))
            job.folders.warn_of_losses(result)
            self._result = result

    def _on_disk(self, work: Callable[[], None]) -> Generator[Step, None, None]:
        if self._job.uses_disk:
            yield DiskWork(work)
        else:
            DiskWork(work).run()

    def _submit(self, reply: Reply) -> Generator[Step, None, Result | None]:
        """Gives None if the job must be submitted again."""
        connection, header = self._connection, self._job.header()
        with closing(connection):
            for wait in connection.connect():
                if self._is_cancelled:
                    break
                yield wait
            if self._is_cancelled:
                return reply.abandon()
            self._sent_size = self._size
            connection.outbox += self._sent_size + header
            connection.descriptors = self._job.folders.descriptors()
            try:
                return (yield from self._exchange(reply))
            except Refusal as refusal:
                if reply.has_started:
                    raise
                unmappable = self._job.folders.passed_among(reply.unmappable)
                if not unmappable:
                    connection.raise_unless_retryable(refusal)
        for folder in unmappable:
            yield from self._copy(folder)
        return None

    def _copy(self, folder: Folder) -> Generator[Step, None, None]:
        yield DiskWork(partial(self._job.folders.copy, folder))
        back = (
            ", and its changes are copied back when the job ends"
            if folder.place == WORKSPACE
            else ""
        )
        warn(f"{folder.path!r} can't be id-mapped here, so it is copied to {folder.place}{back}")
        self._job.warn_of_skipped(folder.copy)

    def _exchange(self, reply: Reply) -> Generator[Step, None, Result]:
        connection, upload = self._connection, self._job.upload()
        hang_up_at: float | None = None
        while True:
            while connection.has_room and (frame := next(upload, b"")):
                connection.outbox += frame
            is_uploading = not self.has_started and bool(connection.outbox)
            self.input.check()
            if self._is_cancelled and hang_up_at is None:
                if is_uploading:
                    return reply.abandon()
                connection.outbox += encode(b"K")
                hang_up_at = monotonic() + (
                    GRACE_BEHIND_INPUT if self.input.is_streamed else CANCEL_GRACE
                )
            may_feed = self.has_started and hang_up_at is None
            if may_feed:
                self._feed()
            # Progress of an upload shows that the daemon is alive. Input may only fill the buffer.
            if connection.send() and is_uploading:
                connection.last_heard_at = monotonic()
            source = self.input.descriptor if may_feed and connection.has_room else None
            yield connection.wait(
                also=[] if source is None else [source],
                seconds=SILENCE_TIMEOUT if hang_up_at is None else hang_up_at - monotonic(),
                has_more=is_uploading or (may_feed and self._has_unsent),
            )
            data = connection.receive()
            yield from reply.feed(data)
            if reply.has_started and not self.has_started:
                self.has_started = True
                self.input.start()
            if reply.result:
                return reply.result
            if hang_up_at is not None and not data and monotonic() >= hang_up_at:
                return reply.abandon()

    @property
    def _has_unsent(self) -> bool:
        return not self.input.is_drained or self._size != self._sent_size

    def _feed(self) -> None:
        connection, source = self._connection, self.input.descriptor
        if self._size != self._sent_size and connection.has_room:
            self._sent_size = self._size
            connection.outbox += self._sent_size
        with callers_files():
            if (
                source is not None
                and connection.has_room
                and self.input.is_drained
                and is_ready(Wait(0, [source]))
            ):
                self.input.read_descriptor(source)
            while connection.has_room and (frame := self.input.next_frame()):
                connection.outbox += frame


def is_ready(wait: Wait) -> bool:
    """Blocks for at most `wait.seconds`."""
    poll = select.poll()
    for descriptor in wait.readable:
        poll.register(
            descriptor, select.POLLIN | (select.POLLOUT if descriptor in wait.writable else 0)
        )
    return bool(poll.poll(wait.seconds * 1000))
