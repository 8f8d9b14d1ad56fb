"""The connection to the daemon, across its restarts.

Nothing here blocks. A generator yields a `Wait`, and the blocking or asyncio driver does the
waiting. The driver may resume it early.
"""

from __future__ import annotations

import array
import socket
from collections.abc import Generator, Sequence
from time import monotonic
from typing import NamedTuple

from ._address import unreachable
from ._errors import Refusal, Unreachable
from ._frames import CHUNK

# In seconds: how long the daemon may be silent, say that it is draining, and be absent.
SILENCE_TIMEOUT = 30.0
DRAIN_LIMIT = 15 * 60.0
ABSENCE_LIMIT = 5.0
# A job that crashes the daemon must not be resubmitted for ever.
MAX_LOSSES = 5


class Wait(NamedTuple):
    seconds: float
    readable: Sequence[int] = ()
    writable: Sequence[int] = ()


class Connection:
    def __init__(self, path: str) -> None:
        self._path = path
        self._socket: socket.socket | None = None
        # The first failure, which is the one raised if no daemon takes the job.
        self._cause: Refusal | None = None
        self._first_failed_at = 0.0
        self._losses = 0
        self._pause = 0.0

    def connect(self) -> Generator[Wait, None, None]:
        """Retries while the daemon restarts or its backlog is full, and otherwise fails at once."""
        began = monotonic()
        while True:
            if self._pause:
                yield Wait(self._pause)
            try:
                self._open()
                return
            except OSError as error:
                self.close()
                is_backlog_full = isinstance(error, BlockingIOError)
                limit = SILENCE_TIMEOUT if is_backlog_full else ABSENCE_LIMIT if self._cause else 0
                if monotonic() - began >= limit:
                    raise self._cause or unreachable(self._path, error) from None
            self._back_off()

    def _open(self) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._socket.connect(self._path)
        self.outbox = bytearray()
        self.descriptors: list[int] = []
        self._is_broken = self._is_lost = False
        self.last_heard_at = monotonic()

    def _back_off(self) -> None:
        self._pause = min(max(self._pause * 2, 0.005), 0.5)

    def raise_unless_retryable(self, refusal: Refusal) -> None:
        """Raises `refusal`, unless a job that has not started may be submitted again."""
        if not refusal.restarting and not self._is_lost:
            raise refusal
        if not self._cause:
            self._cause, self._first_failed_at = refusal, monotonic()
        self._losses += self._is_lost
        if self._losses > MAX_LOSSES or monotonic() - self._first_failed_at > DRAIN_LIMIT:
            raise self._cause
        self._back_off()

    @property
    def has_room(self) -> bool:
        return len(self.outbox) < CHUNK and not self._is_broken

    def send(self) -> bool:
        """Sends what the socket takes of the outbox, and tells whether it took any."""
        assert self._socket
        if not self.outbox or self._is_broken:
            return False
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", self.descriptors))]
        try:
            sent = self._socket.sendmsg(
                [self.outbox], rights if self.descriptors else [], socket.MSG_NOSIGNAL
            )
        except BlockingIOError:
            return False
        except ConnectionError:
            # A refusal may be waiting to be read.
            self._is_broken = True
            return False
        except OSError as error:
            message = f"can't write to jaild: {error.strerror}"
            raise Unreachable("host", message, code="unreachable") from error
        del self.outbox[:sent]
        self.descriptors = []
        return True

    def receive(self) -> bytes:
        """The bytes that have arrived, which may be none."""
        assert self._socket
        try:
            data = self._socket.recv(4 * CHUNK)
        except BlockingIOError:
            if monotonic() - self.last_heard_at > SILENCE_TIMEOUT:
                raise Refusal(
                    "host",
                    f"jaild was silent for {SILENCE_TIMEOUT:g}s: see its log, and restart it",
                    code="connection_lost",
                ) from None
            return b""
        except ConnectionError:
            data = b""
        if not data:
            self._is_lost = True
            raise Refusal(
                "host",
                "jaild closed the connection with no result: see its log, and run the job again",
                code="connection_lost",
            )
        self.last_heard_at = monotonic()
        return data

    def wait(
        self, also: Sequence[int] = (), seconds: float = SILENCE_TIMEOUT, has_more: bool = False
    ) -> Wait:
        assert self._socket
        own = [self._socket.fileno()]
        seconds = max(min(seconds, self.last_heard_at + SILENCE_TIMEOUT - monotonic()), 0)
        return Wait(
            seconds, [*own, *also], own if (self.outbox or has_more) and not self._is_broken else []
        )

    def close(self) -> None:
        """Hanging up kills the job."""
        if self._socket:
            self._socket.close()
            self._socket = None
