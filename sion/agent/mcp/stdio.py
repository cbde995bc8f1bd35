"""A server as a child process.

The SDK's own transport takes lines of any length, and leaves a server's children running.
"""

import asyncio
import json
import os
import signal
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCMessage, jsonrpc_message_adapter

from sion.agent.mcp.log import Log
from sion.agent.mcp.servers import Server
from sion.agent.mcp.transport import MESSAGE_BYTES_MAX, TOO_LARGE, Unavailable

INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER")
GRACE_SECONDS = 1.0

_CHUNK_BYTES = 1 << 16


class _Child(asyncio.subprocess.SubprocessStreamProtocol):
    """The leader of a process group, which ends with it."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader

    def __init__(self) -> None:
        super().__init__(MESSAGE_BYTES_MAX, asyncio.get_running_loop())
        self.exited = asyncio.Event()
        self.exit_code: int | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._process: asyncio.SubprocessTransport = transport

    def process_exited(self) -> None:
        # Now or never: the number of a group that is empty may soon be another's.
        self.signal(signal.SIGKILL)
        self.exit_code = self._process.get_returncode()
        self.exited.set()
        super().process_exited()

    def signal(self, number: int) -> None:
        if not self.exited.is_set():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.get_pid(), number)

    async def stop(self) -> None:
        self.stdin.close()
        for number in (signal.SIGTERM, signal.SIGKILL, 0):
            with anyio.move_on_after(GRACE_SECONDS, shield=True):
                await self.exited.wait()
            self.signal(number)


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
        process, child = await self._start()
        logging = asyncio.create_task(self._keep_log(child.stderr))
        try:
            received, incoming = anyio.create_memory_object_stream[SessionMessage]()
            outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
            with received, incoming, outgoing, to_send:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._receive, child, received, logging)
                    tasks.start_soon(_send, child, to_send)
                    try:
                        yield incoming, outgoing
                    finally:
                        tasks.cancel_scope.cancel()
        finally:
            try:
                await child.stop()
                with anyio.CancelScope(shield=True):
                    await asyncio.wait([logging], timeout=GRACE_SECONDS)
            finally:
                child.signal(signal.SIGKILL)
                logging.cancel()
                process.close()

    def explain(self, cause: str) -> str:
        if not self._log.last_line:
            return self._ending or cause
        last_line = self._log.last_line[:300]
        return f'{self._ending or cause}, and its log {self._log.path} ends "{last_line}"'

    async def _start(self) -> tuple[asyncio.SubprocessTransport, _Child]:
        server = self._server
        self._ending = self._log.last_line = ""
        try:
            with anyio.CancelScope(shield=True):
                started = await asyncio.get_running_loop().subprocess_exec(
                    _Child,
                    *server.command,
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=PIPE,
                    cwd=server.folder,
                    env=self._environment,
                    start_new_session=True,
                )
        except OSError as error:
            raise Unavailable(
                f"cannot run {server.command[0]} in {server.folder}: {error.strerror}; restore "
                f"them, or run {server.command_line('remove')} and add it again"
            ) from None
        return started

    async def _receive(
        self,
        child: _Child,
        received: MemoryObjectSendStream[SessionMessage],
        logging: asyncio.Task[None],
    ) -> None:
        with received, suppress(anyio.BrokenResourceError):
            try:
                while line := await child.stdout.readline():
                    if message := _parse(line):
                        await received.send(SessionMessage(message))
                    else:
                        await self._log.write(line)
            except ValueError:
                self._ending = TOO_LARGE
                return
            # So that the calls which fail next can say why.
            with anyio.move_on_after(GRACE_SECONDS):
                await child.exited.wait()
                self._ending = f"it exited with code {child.exit_code}"
                await asyncio.wait([logging])

    async def _keep_log(self, stderr: asyncio.StreamReader) -> None:
        """In whole lines where it can, since a secret in two parts would not be recognised."""
        waiting = b""
        while chunk := await stderr.read(_CHUNK_BYTES):
            lines, _, waiting = (waiting + chunk).rpartition(b"\n")
            waiting = waiting[:_CHUNK_BYTES]
            await self._log.write(lines)
        await self._log.write(waiting)


async def _send(child: _Child, to_send: MemoryObjectReceiveStream[SessionMessage]) -> None:
    async for each in to_send:
        line = each.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
        # The reader is the one to notice that the server is gone.
        if not child.stdin.is_closing():
            with suppress(ConnectionError):
                child.stdin.write(line.encode())
                await child.stdin.drain()


def _parse(line: bytes) -> JSONRPCMessage | None:
    with suppress(ValueError):
        return jsonrpc_message_adapter.validate_json(line, by_name=False)
    # A bad byte or half a surrogate pair in a result must not lose all of it.
    with suppress(ValueError, RecursionError):
        value = json.loads(line.decode("utf-8-sig", "replace"))
        mended = json.dumps(value, ensure_ascii=False).encode(errors="replace")
        return jsonrpc_message_adapter.validate_json(mended, by_name=False)
    return None
