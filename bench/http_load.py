"""An HTTP client light enough to keep a server busy. Run as a script, it is a constant server."""

import asyncio
import re
import socket
import sys
from urllib.parse import urlsplit

import uvloop
from aiohttp import web

CONNECTIONS = 32

_LENGTH = re.compile(rb"(?i)\r\ncontent-length: *(\d+)")


class _Asker(asyncio.Protocol):
    """Asks for one thing at a time, on a connection that stays open."""

    def __init__(self, requests, answers):
        self._requests, self._answers, self._received = requests, answers, b""
        self.finished = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self._transport = transport
        self._ask()

    def connection_lost(self, error):
        self.finished.set_result(None)

    def data_received(self, data):
        self._received += data
        head, ended, body = self._received.partition(b"\r\n\r\n")
        if ended and len(body) >= int(_LENGTH.search(head)[1]):
            self._answers[self._number], self._received = (int(head[9:12]), body), b""
            self._ask()

    def _ask(self):
        self._number, request = next(self._requests, (None, None))
        if request:
            self._transport.write(request)
        else:
            self._transport.close()


def get_all(url: str, paths: list[str]) -> list[tuple[int, bytes]]:
    """Each path's status and body."""
    address, answers = urlsplit(url), [None] * len(paths)
    requests = enumerate(f"GET {path} HTTP/1.1\r\nHost: node\r\n\r\n".encode() for path in paths)

    async def ask():
        _, asker = await asyncio.get_running_loop().create_connection(
            lambda: _Asker(requests, answers), address.hostname, address.port
        )
        await asker.finished

    async def ask_together():
        await asyncio.gather(*(ask() for _ in range(CONNECTIONS)))

    uvloop.run(ask_together())
    return answers


def serve_constant(route: str, body: bytes) -> None:
    """On the same event loop as a node, and like it without an access log. Prints its URL."""

    async def constant(_):
        return web.Response(body=body, content_type="application/json")

    application = web.Application()
    application.router.add_get(route, constant)
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    loop = uvloop.new_event_loop()
    web.run_app(application, sock=listener, access_log=None, print=None, loop=loop)


if __name__ == "__main__":
    serve_constant(sys.argv[1], sys.argv[2].encode())
