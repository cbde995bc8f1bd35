"""Limits on what tools and channels exchange with other services."""

import pytest
from aiohttp import web

from sion.agent.tools import CallFailed, storage
from sion.agent.tools.web import web_tools
from sion.agent.web import relay, search
from sion.channels import ChannelError, SendFailed
from sion.channels.github import api, sending
from tests.agent.test_egress import Resolver, get, serving
from tests.agent.tools.test_storage import DATA, KEEP, agents, call, keeper, workspace  # noqa: F401
from tests.agent.web.services import Searxng
from tests.agent.web.test_search import _unconfigured, start  # noqa: F401
from tests.channels.github.conftest import rig  # noqa: F401
from tests.limits.edges import check_schema_edge


async def test_githubs_answers_and_lists_are_read_only_so_far(rig, monkeypatch):  # noqa: F811
    github, path = rig.channel.api, "/repos/acme/app/issues/comments"

    async def one_more():
        rig.repo.comment(1, "dana", "Hi")
        return [comment async for comment in github.pages(path, {"per_page": 1})]

    monkeypatch.setattr(api, "PAGES_MAX", 2)
    assert [len(await one_more()) for _ in range(2)] == [1, 2]
    with pytest.raises(ChannelError, match="over 2 pages"):
        await one_more()

    size = len((await github.request(github.url(path))).body)
    monkeypatch.setattr(api, "ANSWER_BYTES_MAX", size)
    await github.get(path)
    monkeypatch.setattr(api, "ANSWER_BYTES_MAX", size - 1)
    with pytest.raises(ChannelError, match="answer is over"):
        await github.get(path)


async def test_a_comment_has_a_length(rig):  # noqa: F811
    most = "x" * sending.CHARACTERS_MAX
    await rig.channel.send("github:acme/app#1", most)
    with pytest.raises(SendFailed, match="a comment holds"):
        await rig.channel.send("github:acme/app#1", most + "x")


async def test_a_web_search_and_its_answer_have_sizes(start, monkeypatch):  # noqa: F811
    body = b'{"results": []}'

    async def handle(_):
        return web.Response(body=body)

    service = await start(Searxng, handle=handle)
    monkeypatch.setattr(search, "ANSWER_BYTES_MAX", len(body))
    assert "no results" in (await service.search()).text
    body = b" " + body
    with pytest.raises(CallFailed):
        await service.search()
    _, tool = web_tools([], None)
    check_schema_edge(tool, lambda n: {"query": "x" * n}, search.QUERY_CHARACTERS_MAX)


async def test_the_proxy_waits_for_only_so_much_of_a_head():
    async with serving([], resolver=Resolver()) as proxy:
        whole = get("http://a.example/", "X: " + "x" * (relay.HEAD_BYTES_MAX - 100) + "\r\n")
        assert (await proxy.ask(whole)).startswith("HTTP/1.1 403")
        unfinished = whole.rstrip().ljust(relay.HEAD_BYTES_MAX + 1, "x")
        assert (await proxy.ask(unfinished)).startswith("HTTP/1.1 431")


async def test_an_agent_stores_only_so_large_a_file(call, monkeypatch):  # noqa: F811
    monkeypatch.setattr(storage, "FILE_BYTES_MAX", len(DATA) - 1)
    with pytest.raises(CallFailed, match=f"the most is {len(DATA) - 1}"):
        await call("storage_keep", **KEEP)
    monkeypatch.setattr(storage, "FILE_BYTES_MAX", len(DATA))
    await call("storage_keep", **KEEP)
