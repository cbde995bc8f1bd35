import asyncio
import ssl

from aiohttp import web

from sion.node.serving import answering, listen
from tests.certificates import certified


async def test_a_connection_that_outlives_its_server_is_sent_away(tmp_path):
    async def stale(_):
        return web.Response(text="stale")

    application = web.Application()
    application.router.add_get("/", stale)
    server = certified("localhost", tmp_path / "localhost.pem")
    with listen("127.0.0.1", 0) as listener:
        async with answering(application, listener, server):
            reader, writer = await asyncio.open_connection(*listener.getsockname())
            await asyncio.sleep(0.05)  # accepted, and waiting for TLS
        client = ssl.create_default_context(cafile=tmp_path / "localhost.pem")
        async with asyncio.timeout(60):
            await writer.start_tls(client, server_hostname="localhost")
            writer.write(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            answer = await reader.read()
        writer.close()
    assert answer.startswith(b"HTTP/1.1 503")
