import asyncio
import json
import os

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from sion.errors import SionError
from sion.work.delivery import Courier, Delivery, parse_target
from tests.github_server import github_server
from tests.telegram_server import Refusal, telegram_server

RESULT = Delivery(1_800_000_000.5, "daily", "clerk", "Paid.\nÜber 2 USD.", "5e55")
FIELDS = {
    "at": "2027-01-15T08:00:00Z",
    "job": "daily",
    "profile": "clerk",
    "said": "Paid.\nÜber 2 USD.",
    "session": "5e55",
}


@pytest.fixture
async def courier():
    async with Courier() as opened:
        yield opened


def test_targets_have_one_spelling_and_errors_repeat_no_secret(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert parse_target(" File: out.jsonl ") == f"file:{tmp_path}/out.jsonl"
    assert parse_target("GitHub:acme/app#07") == "github:acme/app#7"
    for text, cause in {
        "file:.": "is a folder",
        "file:/dev/null": "not an ordinary file",
        "file:": "no place",
        "file:a\0b": "cannot be printed",
        "http://127.0.0.1/hunter2": "webhook:URL",
        "webhook:ftp://127.0.0.1/hunter2": "http or https",
        "webhook:http://a:hunter2@127.0.0.1/": "password",
        "github:acme/app": "#7",
    }.items():
        with pytest.raises(SionError, match=cause) as refused:
            parse_target(text)
        assert "hunter2" not in str(refused.value)


async def test_a_file_gets_whole_lines_and_a_repeat_only_once(courier, tmp_path):
    path = tmp_path / "new" / "out.jsonl"
    await courier.deliver(f"file:{path}", RESULT, again=True)
    await courier.deliver(f"file:{path}", RESULT, again=True)
    assert list(json.loads(path.read_text()).items()) == list(FIELDS.items())
    assert path.stat().st_mode & 0o777 == 0o600

    path.write_text("unfinished")
    await asyncio.gather(*(courier.deliver(f"file:{path}", RESULT) for _ in range(8)))
    first, *lines = path.read_text().splitlines()
    assert (first, list(map(json.loads, lines))) == ("unfinished", [FIELDS] * 8)

    os.mkfifo(tmp_path / "pipe")
    for target, cause in {tmp_path / "pipe": "ordinary file", path / "below": "exists"}.items():
        with pytest.raises(SionError, match=cause):
            await courier.deliver(f"file:{target}", RESULT)


async def test_a_webhook_gets_the_same_and_its_secret_reaches_no_error(courier):
    statuses, got = [204, 307, 500, None], []

    async def hook(request):
        got.append((request.path_qs, await request.json()))
        if (status := statuses.pop(0)) is None:
            request.transport.write(b"no HTTP\r\n\r\n")
        return web.Response(status=status or 200, headers={"Location": "/elsewhere"})

    async def fails(cause):
        with pytest.raises(SionError, match=cause) as failed:
            await courier.deliver(target, RESULT)
        assert "hunter" not in str(failed.value)

    app = web.Application()
    app.router.add_post("/{path}", hook)
    async with TestServer(app) as server:
        target = parse_target(f"webhook:{server.make_url('/hunter2?key=hunter3')}")
        await courier.deliver(target, RESULT)
        for cause in ("redirects are not followed", "HTTP 500", "request failed"):
            await fails(cause)
        with pytest.raises(SionError, match="TLS failed"):
            await courier.deliver(target.replace("http:", "https:"), RESULT)
    await fails("no connection")
    assert got == [("/hunter2?key=hunter3", FIELDS)] * 4


async def test_a_thread_gets_the_text_once_though_an_answer_is_lost(monkeypatch):
    async with github_server(lambda: RESULT.at_seconds) as hub:
        for name, value in hub.environment.items():
            monkeypatch.setenv(name, value)
        (repo := hub.repo("acme/app")).open_issue("dana", "Reports", "Here, please.")
        hub.lose_next_answer()
        async with Courier(clock=lambda: RESULT.at_seconds) as courier:
            with pytest.raises(SionError, match="cannot deliver to github:acme/app#1: "):
                await courier.deliver("github:acme/app#1", RESULT)
            await courier.deliver("github:acme/app#1", RESULT, again=True)
    assert [each["body"] for each in repo.comments.values()] == [RESULT.said]


async def test_a_chat_gets_the_text_and_a_repeat_when_an_answer_is_lost(monkeypatch):
    times = [RESULT.at_seconds]
    async with (
        telegram_server(lambda: times[-1], monkeypatch) as telegram,
        Courier(clock=lambda: times[-1]) as courier,
    ):
        telegram.faults = [b""]
        with pytest.raises(SionError, match=r"cannot deliver to telegram:-100: .* broke off"):
            await courier.deliver(parse_target("Telegram: -100"), RESULT)
        times.append(RESULT.at_seconds + 60)
        await courier.deliver("telegram:-100", RESULT, again=True)
        with pytest.raises(SionError, match="chat not found"):
            await courier.deliver("telegram:-5", RESULT)
    assert telegram.texts == [RESULT.said] * 2


async def test_a_chats_short_pause_is_waited_out_and_a_long_one_is_passed_on(monkeypatch):
    times = [RESULT.at_seconds]

    async def sleep(seconds):
        times.append(times[-1] + seconds)

    async with (
        telegram_server(lambda: times[-1], monkeypatch) as telegram,
        Courier(clock=lambda: times[-1], sleep=sleep) as courier,
    ):
        telegram.faults = [Refusal(429, "Too Many Requests", retry_after=19)]
        await asyncio.gather(*(courier.deliver("telegram:-100", RESULT) for _ in range(25)))
        telegram.faults = [Refusal(429, "Too Many Requests", retry_after=900)]
        with pytest.raises(SionError, match="900 s") as failed:
            await courier.deliver("telegram:7", RESULT)
    assert (len(telegram.sent), failed.value.wait_seconds) == (25, 900)
