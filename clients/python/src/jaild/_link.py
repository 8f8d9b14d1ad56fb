"""The connection to the daemon, across its restarts.

Nothing here blocks. A generator yields a `Wait`, and the blocking or asyncio driver does the
waiting. It may be resumed early.
"""

from __future__ import annotations

import array
import socket
from collections.abc import Generator, Sequence
from time import monotonic
from typing import NamedTuple

from ._dial import unreachable
from ._errors import Refusal, Unreachable
from ._frames import CHUNK

# In seconds: how long the daemon may be silent, say that it is draining, and be absent.
PATIENCE = 30.0
DRAIN_LIMIT = 15 * 60.0
ABSENCE_LIMIT = 5.0
# A job that costs the daemon its life must not do so for ever.
MAX_LOSSES = 5


class Wait(NamedTuple):
    seconds: float
    readable: Sequence[int] = ()
    writable: Sequence[int] = ()


class Link:
    def __init__(self, path: str) -> None:
        self._path = path
        self._socket: socket.socket | None = None
        # What the caller is told if no daemon takes the job: the first cause, not its consequences.
        self._cause: Refusal | None = None
        self._first_setback = 0.0
        self._losses = 0
        self._pause = 0.0

    def connect(self) -> Generator[Wait, None, None]:
        """Only a first connection that finds nothing listening fails at once."""
        began = monotonic()
        while True:
            if self._pause:
                yield Wait(self._pause)
            try:
                self._dial()
                return
            except OSError as error:
                self.close()
                is_crowded = isinstance(error, BlockingIOError)
                limit = PATIENCE if is_crowded else ABSENCE_LIMIT if self._cause else 0
                if monotonic() - began >= limit:
                    raise self._cause or unreachable(self._path, error) from None
            self._back_off()

    def _dial(self) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        self._socket.connect(self._path)
        self.outbox = bytearray()
        self.descriptors: list[int] = []
        self._is_broken = self._is_lost = False
        self.heard = monotonic()

    def _back_off(self) -> None:
        self._pause = min(max(self._pause * 2, 0.005), 0.5)

    def forgive(self, refusal: Refusal) -> None:
        """Raises, unless a job that has not started may be submitted again after this."""
        if not refusal.restarting and not self._is_lost:
            raise refusal
        if not self._cause:
            self._cause, self._first_setback = refusal, monotonic()
        self._losses += self._is_lost
        if self._losses > MAX_LOSSES or monotonic() - self._first_setback > DRAIN_LIMIT:
            raise self._cause
        self._back_off()

    @property
    def has_room(self) -> bool:
        return len(self.outbox) < CHUNK and not self._is_broken

    def send(self) -> bool:
        """Whether any of the outbox was taken."""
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
        """Empty where nothing has come."""
        assert self._socket
        try:
            data = self._socket.recv(4 * CHUNK)
        except BlockingIOError:
            if monotonic() - self.heard > PATIENCE:
                raise Refusal(
                    "host",
                    f"jaild was silent for {PATIENCE:g}s: see its log, and restart it",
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
        self.heard = monotonic()
        return data

    def wait(
        self, also: Sequence[int] = (), seconds: float = PATIENCE, has_more: bool = False
    ) -> Wait:
        assert self._socket
        own = [self._socket.fileno()]
        seconds = max(min(seconds, self.heard + PATIENCE - monotonic()), 0)
        return Wait(
            seconds, [*own, *also], own if (self.outbox or has_more) and not self._is_broken else []
        )

    def close(self) -> None:
        """Hanging up kills the job."""
        if self._socket:
            self._socket.close()
            self._socket = None
