import asyncio
from pathlib import Path

import aiohttp
import pytest

import sion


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


async def test_a_405_names_the_methods_that_the_route_takes(node):
    async with aiohttp.request("GET", f"{node.url}/v1/transactions") as response:
        assert (response.status, response.headers["Allow"]) == (405, "POST")


def test_every_server_has_that_runner():
    sources = Path(sion.__file__).parent.rglob("*.py")
    assert [each.name for each in sources if "AppRunner(" in each.read_text()] == ["listening.py"]
