import asyncio
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

import sion
from sion import listening

HOST = "Host: a\r\n"


@pytest.mark.parametrize(
    "rest",
    [
        b"X: \0\r\n\r\n",
        b"X: " + b"x" * 8191 + b"\r\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\nno size\r\n",
        b"Content-Encoding: gzip\r\nContent-Length: 7\r\n\r\nno gzip",
    ],
    ids=["zero byte", "long header", "bad chunk", "bad gzip"],
)
async def test_broken_http_gets_400_and_is_not_logged(node, caplog, rest):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(node.url.rpartition(":")[2]))
    head = b"POST /v1/transactions HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
    writer.write(head + rest)
    assert b" 400 " in await reader.readline()
    writer.close()
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("limit", "head"),
    [
        (listening.TARGET_BYTES_MAX, lambda n: ("/".ljust(n, "x"), HOST)),
        (listening.HEADER_BYTES_MAX, lambda n: ("/", f"X: {'x' * (n - 1)}\r\n{HOST}")),
        (listening.HEADER_BYTES_MAX, lambda n: ("/", f"{HOST}X: {'x' * n}\r\n")),
        (listening.HEADERS_MAX, lambda n: ("/", HOST + "X: x\r\n" * (n - 1))),
    ],
    ids=["target", "first header", "header", "headers"],
)
async def test_a_requests_head_has_limits(limit, head):
    async with listening.served(listening.runner_of(web.Application(), 0.1), "127.0.0.1", 0) as url:
        for size, status in ((limit, b" 404 "), (limit + 1, b" 400 ")):
            reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
            writer.write("GET {} HTTP/1.1\r\n{}\r\n".format(*head(size)).encode())
            assert status in await reader.readline()
            writer.close()


async def test_a_405_names_the_methods_that_the_route_takes(node):
    async with aiohttp.request("GET", f"{node.url}/v1/transactions") as response:
        assert (response.status, response.headers["Allow"]) == (405, "POST")


def test_every_server_has_that_runner():
    sources = Path(sion.__file__).parent.rglob("*.py")
    assert [each.name for each in sources if "AppRunner(" in each.read_text()] == ["listening.py"]
