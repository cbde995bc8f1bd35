"""Child processes that inherit no descriptor.

uvloop's own would get every inheritable one, such as LMDB's for the sessions.
"""

import asyncio
import os
import signal
import subprocess
import threading
from collections.abc import AsyncIterator, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from subprocess import PIPE
from typing import IO, Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Process:
    stdin: asyncio.WriteTransport
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader
    status: asyncio.Future[int]

    async def wait(self) -> int:
        return await asyncio.shield(self.status)


@asynccontextmanager
async def spawned(arguments: Sequence[str], **options: Any) -> AsyncIterator[Process]:
    """A process without a terminal, which has ended when the block has."""
    loop = asyncio.get_running_loop()
    # Not in a worker: a sandbox dies with the thread that started it.
    child = subprocess.Popen(  # noqa: ASYNC220
        arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True, **options
    )
    waited: Future[int] = Future()
    threading.Thread(target=lambda: waited.set_result(child.wait()), daemon=True).start()
    status = asyncio.wrap_future(waited)

    async def end() -> None:
        if not waited.done():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
        await status

    async def reader(pipe: IO[bytes] | None) -> asyncio.StreamReader:
        stream = asyncio.StreamReader()
        transport, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(stream), pipe
        )
        stack.callback(transport.close)
        return stream

    async with AsyncExitStack() as stack:
        stack.push_async_callback(lambda: to_the_end(end()))
        stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, child.stdin)
        stack.callback(lambda: None if stdin.is_closing() else stdin.abort())
        yield Process(stdin, await reader(child.stdout), await reader(child.stderr), status)


async def ask(*arguments: str, seconds: float = 30, **options: Any) -> tuple[bool, str]:
    """Runs a trusted program, and returns whether it succeeded and what it said, on one line."""
    try:
        async with asyncio.timeout(seconds), spawned(arguments, **options) as process:
            process.stdin.close()
            said = await asyncio.gather(process.stdout.read(), process.stderr.read())
            succeeded = await process.wait() == 0
    except TimeoutError:
        return False, f"no answer in {seconds:g} seconds"
    except OSError as error:
        return False, str(error)
    return succeeded, " ".join(b" ".join(said).decode(errors="replace").split())


async def to_the_end(step: Coroutine[Any, Any, T]) -> T:
    """Lets a step finish even if its caller is cancelled, and then passes the cancellation on."""
    task = asyncio.create_task(step)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        task.exception()
        raise cancelled
    return task.result()
