import asyncio
import math

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from sion.channels import SendFailed
from sion.channels.adapters import Fatal
from sion.channels.rest import Answer, Rest, base_url, open_session

FAILURES = Rest(None, "Chat", "CHAT_URL", "get a new token", ["hunter2"])


@pytest.mark.parametrize("url", ["http://example.com", "https://a:hunter2@example.com", "chat"])
def test_a_token_travels_only_encrypted_or_on_this_machine(url):
    assert base_url({"CHAT_URL": "http://127.0.0.1:80/a"}, "CHAT_URL").path == "/a"
    with pytest.raises(Fatal, match="CHAT_URL must be") as refused:
        base_url({"CHAT_URL": url}, "CHAT_URL")
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(
    ("header", "in_body", "seconds"),
    [("7", None, 7), ("7", 0.5, 0.5), ("soon", None, 5), ("", math.nan, 5), ("1e99", None, 86400)],
)
def test_a_pause_is_within_reason(header, in_body, seconds):
    answer = Answer(429, {"Retry-After": header}, b"")
    assert FAILURES.failure(answer, wait_seconds=in_body).wait_seconds == seconds


def test_a_status_says_whether_to_try_again():
    failures = [FAILURES.failure(Answer(status, {}, b"")) for status in (400, 408, 503)]
    assert [(each.final, each.in_doubt) for each in failures] == [(1, 0), (0, 0), (0, 1)]
    refused = FAILURES.failure(Answer(401, {}, b""), "no hunter2\x1b")
    assert (type(refused), str(refused)) == (
        Fatal,
        "Chat answered 401 (no …\\u001b); get a new token",
    )


async def test_an_answer_is_bounded_and_leads_nowhere_else():
    async def handle(request):
        if request.path == "/slow":
            await ended.wait()
        return web.Response(status=307, headers={"Location": "/slow"}, body=bytes(11))

    app, ended = web.Application(), asyncio.Event()
    app.router.add_get("/{name}", handle)
    async with TestServer(app) as server, open_session() as session:
        rest, url = Rest(session, "Chat", "CHAT_URL", "", []), server.make_url("/a")
        assert (await rest.exchange("GET", url)).status == 307
        with pytest.raises(SendFailed, match="307 and opened no WebSocket"):
            await rest.socket(str(url)).__aenter__()
        with pytest.raises(SendFailed, match="larger than 10"):
            await rest.exchange("GET", url, bytes_max=10)
        with pytest.raises(SendFailed, match="no answer") as failed:
            await rest.exchange("GET", server.make_url("/slow"), seconds=0.01)
        ended.set()
    assert failed.value.in_doubt
