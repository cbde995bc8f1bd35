"""A server as a child process.

The SDK's own transport takes lines of any length, and leaves a server's children running.
"""

import asyncio
import json
import os
import signal
import subprocess
import threading
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from subprocess import PIPE
from typing import IO, Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCMessage, jsonrpc_message_adapter

from sion.agent.mcp.log import Log
from sion.agent.mcp.servers import Server
from sion.agent.mcp.transport import MESSAGE_BYTES_MAX, TOO_LARGE, Unavailable
from sion.agent.sandbox.processes import to_the_end

INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER")
GRACE_SECONDS = 1.0

_CHUNK_BYTES = 1 << 16


class _Child:
    """The leader of a process group, which ends with it."""

    def __init__(self, server: Server, environment: Mapping[str, str]) -> None:
        try:
            # uvloop's own children inherit descriptors, such as that of the sessions' database.
            self.process = subprocess.Popen(
                server.command,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=server.folder,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise Unavailable(
                f"cannot run {server.command[0]} in {server.folder}: {error.strerror}; restore "
                f"them, or run {server.command_line('remove')} and add it again"
            ) from None
        self._waited: Future[int] = Future()
        self.exit_code = asyncio.wrap_future(self._waited)
        threading.Thread(target=self._wait, daemon=True).start()

    async def stop(self) -> None:
        """Once its input is closed."""
        for number in (signal.SIGTERM, signal.SIGKILL, None):
            await asyncio.wait([self.exit_code], timeout=GRACE_SECONDS)
            if number and not self._waited.done():
                self._signal(number)

    def _wait(self) -> None:
        code = self.process.wait()
        # Now or never: the number of a group that is empty may soon be another's.
        self._signal(signal.SIGKILL)
        self._waited.set_result(code)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)


class Stdio:
    def __init__(self, server: Server, secrets: Mapping[str, str], log: Log) -> None:
        self._server = server
        self._log = log
        self._environment = (
            {name: os.environ[name] for name in INHERITED if name in os.environ}
            | server.environment
            | {variable: secrets[name] for variable, name in server.secrets.items()}
        )
        self._ending = ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        self._ending = self._log.last_line = ""
        loop = asyncio.get_running_loop()
        async with AsyncExitStack() as stack:
            child = _Child(self._server, self._environment)
            readers = stack.enter_context(ExitStack())
            logging: set[asyncio.Task[None]] = set()
            stack.push_async_callback(_finish, child, logging)
            stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, child.process.stdin)
            stack.callback(stdin.close)
            stdout = await _reader(child.process.stdout, readers)
            stderr = await _reader(child.process.stderr, readers)
            logging.add(asyncio.create_task(self._keep_log(stderr)))
            received, incoming = anyio.create_memory_object_stream[SessionMessage]()
            outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
            with received, incoming, outgoing, to_send:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._receive, stdout, received, child, logging)
                    tasks.start_soon(_send, stdin, to_send)
                    try:
                        yield incoming, outgoing
                    finally:
                        tasks.cancel_scope.cancel()

    def explain(self, cause: str) -> str:
        if not self._log.last_line:
            return self._ending or cause
        last_line = self._log.last_line[:300]
        return f'{self._ending or cause}, and its log {self._log.path} ends "{last_line}"'

    async def _receive(
        self,
        stdout: asyncio.StreamReader,
        received: MemoryObjectSendStream[SessionMessage],
        child: _Child,
        logging: set[asyncio.Task[None]],
    ) -> None:
        with received, suppress(anyio.BrokenResourceError):
            try:
                while line := await stdout.readline():
                    if message := _parse(line):
                        await received.send(SessionMessage(message))
                    else:
                        await self._log.write(line)
            except ValueError:
                self._ending = TOO_LARGE
                return
            # So that the calls which fail next can say why.
            endings: list[asyncio.Future[Any]] = [child.exit_code, *logging]
            await asyncio.wait(endings, timeout=GRACE_SECONDS)
            if child.exit_code.done():
                self._ending = f"it exited with code {child.exit_code.result()}"

    async def _keep_log(self, stderr: asyncio.StreamReader) -> None:
        """In whole lines where it can, since a secret in two parts would not be recognised."""
        waiting = b""
        while chunk := await stderr.read(_CHUNK_BYTES):
            lines, _, waiting = (waiting + chunk).rpartition(b"\n")
            waiting = waiting[:_CHUNK_BYTES]
            await self._log.write(lines)
        await self._log.write(waiting)


async def _reader(pipe: IO[bytes] | None, stack: ExitStack) -> asyncio.StreamReader:
    reader = asyncio.StreamReader(MESSAGE_BYTES_MAX)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    stack.callback(transport.close)
    return reader


async def _finish(child: _Child, logging: set[asyncio.Task[None]]) -> None:
    with anyio.CancelScope(shield=True):
        await to_the_end(child.stop())
        if logging:
            await asyncio.wait(logging, timeout=GRACE_SECONDS)


async def _send(
    stdin: asyncio.WriteTransport, to_send: MemoryObjectReceiveStream[SessionMessage]
) -> None:
    async for each in to_send:
        line = each.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
        if not stdin.is_closing():  # The reader is the one to notice that the server is gone.
            stdin.write(line.encode())


def _parse(line: bytes) -> JSONRPCMessage | None:
    with suppress(ValueError):
        return jsonrpc_message_adapter.validate_json(line, by_name=False)
    # A bad byte or half a surrogate pair in a result must not lose all of it.
    with suppress(ValueError, RecursionError):
        value = json.loads(line.decode("utf-8-sig", "replace"))
        mended = json.dumps(value, ensure_ascii=False).encode(errors="replace")
        return jsonrpc_message_adapter.validate_json(mended, by_name=False)
    return None
