"""jaild's functions for asyncio. Cancelling a task kills its job."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from ._connection import Wait
from ._options import Options, shell_job
from ._result import Chunk, Result
from ._session import DiskWork, Session, ask_status, refuse_pipe

if TYPE_CHECKING:
    from typing import Self

    from typing_extensions import Unpack

    from ._options import Path

__all__ = ["Stream", "run", "sandbox_run", "status", "stream"]


class Stream:
    """A job whose output is read as it comes. Leaving its `async with` block kills it."""

    def __init__(self, argv: Sequence[Path], options: Options) -> None:
        self._loop = asyncio.get_running_loop()
        self._session = Session(argv, options, self._wake)
        self._wakeup, self._started, self._drained = (
            asyncio.Event(),
            asyncio.Event(),
            asyncio.Event(),
        )
        # The job's output cap bounds this queue. None marks the end.
        self._chunks: asyncio.Queue[Chunk | None] = asyncio.Queue()
        self._driver: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        """Waits until the job has started, so most refusals are raised here."""
        driver = self._start()
        try:
            await self._started.wait()
            if not self._session.has_started:
                await driver
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        driver = self._start()
        driver.cancel()
        await asyncio.wait([driver])

    def __aiter__(self) -> AsyncIterator[Chunk]:
        return self

    async def __anext__(self) -> Chunk:
        self._start()
        chunk = await self._chunks.get()
        if chunk is None:
            self._chunks.put_nowait(None)
            await self.wait()
            raise StopAsyncIteration
        return chunk

    def write(self, data: bytes | str) -> None:
        """Queues input, under `stdin=PIPE`."""
        self._session.piped_input().write(data)

    def close_input(self) -> None:
        self._session.piped_input().end()

    def resize(self, rows: int, columns: int) -> None:
        """Changes the size of the job's terminal, under `tty=True`."""
        self._session.resize(rows, columns)

    def cancel(self) -> None:
        """Stops the job. Its verdict is "cancelled", unless it has already ended."""
        self._session.cancel()

    async def wait(self) -> Result:
        """The result, with all the output."""
        driver = self._start()
        await asyncio.wait([driver])
        if not driver.cancelled():
            driver.result()
        return self._session.finished()

    def _wake(self) -> None:
        self._loop.call_soon_threadsafe(self._wakeup.set)

    def _start(self) -> asyncio.Task[None]:
        if not self._driver:
            self._driver = self._loop.create_task(self._drive())
            self._driver.add_done_callback(self._on_end)
        return self._driver

    def _on_end(self, driver: asyncio.Task[None]) -> None:
        self._started.set()
        self._chunks.put_nowait(None)

    async def _drive(self) -> None:
        session, pump = self._session, None
        try:
            with closing(session.steps()) as steps:
                for step in steps:
                    if isinstance(step, Chunk):
                        self._chunks.put_nowait(step)
                    elif isinstance(step, DiskWork):
                        await _in_thread(step)
                    else:
                        if session.has_started and not self._started.is_set():
                            self._started.set()
                            if session.input.async_source is not None:
                                pump = self._loop.create_task(
                                    self._pump(session.input.async_source)
                                )
                        if session.input.is_drained:
                            self._drained.set()
                        await _sleep(step, self._wakeup)
        finally:
            if pump:
                pump.cancel()

    async def _pump(self, source: AsyncIterable[Any]) -> None:
        try:
            async for data in source:
                self._drained.clear()
                self._session.input.write(data)
                await self._drained.wait()
            self._session.input.end()
        except Exception as error:  # noqa: BLE001 - raised again in the caller's task
            self._session.input.fail(error)


async def _in_thread(step: DiskWork) -> None:
    work = asyncio.get_running_loop().run_in_executor(None, step.run)
    try:
        await asyncio.shield(work)
    finally:
        # Wait for the thread even when cancelled: it uses descriptors that are closed next.
        while not work.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([work])


async def _sleep(wait: Wait, wakeup: asyncio.Event) -> None:
    loop = asyncio.get_running_loop()
    timer = loop.call_later(wait.seconds, wakeup.set)
    try:
        for descriptor in wait.readable:
            try:
                loop.add_reader(descriptor, wakeup.set)
            except PermissionError:
                # epoll refuses what is always ready, such as /dev/null.
                loop.call_soon(wakeup.set)
        for descriptor in wait.writable:
            loop.add_writer(descriptor, wakeup.set)
        await wakeup.wait()
    finally:
        wakeup.clear()
        timer.cancel()
        for descriptor in wait.readable:
            loop.remove_reader(descriptor)
        for descriptor in wait.writable:
            loop.remove_writer(descriptor)


def stream(argv: Sequence[Path], **options: Unpack[Options]) -> Stream:
    """Like `jaild.stream`, for `async with` and `async for`."""
    return Stream(argv, options)


async def run(argv: Sequence[Path], **options: Unpack[Options]) -> Result:
    """Like `jaild.run`. `stdin` may also be an asynchronous iterable."""
    refuse_pipe(options)
    async with stream(argv, **options) as job:
        return await job.wait()


async def status(socket: Path | None = None) -> dict[str, Any]:
    """Like `jaild.status`."""
    answer: dict[str, Any] = {}
    with closing(ask_status(socket, answer)) as waits:
        for wait in waits:
            await _sleep(wait, asyncio.Event())
    return answer


async def sandbox_run(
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
    """Like `jaild.sandbox_run`. A `workspace` of None is the current folder."""
    argv, options = shell_job(
        command, workspace, image, timeout, network, memory, pids, cpus, socket
    )
    return (await run(argv, **options)).transcript
