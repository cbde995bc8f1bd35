from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from sion.agent.messages import Call
from sion.agent.tools import CallFailed
from sion.agent.tools.web import web_tools
from sion.agent.vault import Vault
from sion.agent.web.search import configured_engine
from sion.errors import SionError
from tests.agent.web.services import KEY, Brave, Searxng, Tavily
from tests.storage.rigs import site

PREFIXES = {Brave: "BRAVE_SEARCH", Tavily: "TAVILY"}
every_service = pytest.mark.parametrize("kind", [Brave, Tavily, Searxng])
keyed_services = pytest.mark.parametrize("kind", [Brave, Tavily])


@pytest.fixture(autouse=True)
def _unconfigured(monkeypatch):
    for name in ("SION_SEARCH", "BRAVE_SEARCH_API_KEY", "TAVILY_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
async def start(monkeypatch):
    """Starts a stand-in, whose `search` then calls the tool."""

    async def start(kind, key=KEY, handle=None):
        service = kind()
        url = await stack.enter_async_context(site(handle or service.handle))
        if kind is Searxng:
            monkeypatch.setenv("SION_SEARCH", url + "/")
        else:
            monkeypatch.setenv(f"{PREFIXES[kind]}_API_BASE", url)
            monkeypatch.setenv(f"{PREFIXES[kind]}_API_KEY", key)
        service.pauses = []

        async def sleep(seconds):
            service.pauses.append(seconds)

        _, tool = web_tools([], None, sleep=sleep)
        service.search = lambda query="né & co", **more: tool.run(
            Call("1", "web_search", {"query": query, **more})
        )
        return service

    async with AsyncExitStack() as stack:
        yield start


async def failure(search):
    with pytest.raises(CallFailed) as failed:
        await search
    return failed.value.output


@every_service
async def test_hits_are_listed_as_outside_content(kind, start):
    service = await start(kind)
    output = await service.search(count=2, within="week")
    assert output.text == (
        "1. Q&A 0\nhttps://hit.example/0\nabout 0\n\n2. Q&A 1\nhttps://hit.example/1\nabout 1"
    )
    assert output.outside
    assert (await service.search()).text.count("https://") == 8
    assert service.periods == ["week", None]
    service.hits = []
    assert (await service.search()).text == "no results; try other words"


@keyed_services
async def test_a_wrong_key_names_its_variable(kind, start):
    output = await failure((await start(kind, "a-wrong-key")).search())
    assert f"it rejects the key; correct {PREFIXES[kind]}_API_KEY" in output.text
    assert output.outside is None


@keyed_services
async def test_a_spent_quota_is_not_tried_again(kind, start):
    service = await start(kind)
    service.quota = 0
    assert "quota is spent" in (await failure(service.search())).text
    assert service.pauses == []


@every_service
async def test_a_limit_on_the_rate_is_waited_out_twice(kind, start):
    service = await start(kind)
    service.too_fast = 2
    assert "hit.example" in (await service.search()).text
    service.too_fast = 3
    assert "wait" in (await failure(service.search())).text
    assert service.pauses == [1, 2, 1, 2]


async def test_searxng_s_own_troubles_are_named(start):
    service = await start(Searxng)
    service.hits, service.unresponsive = [], [["google", "CAPTCHA"]]
    output = await failure(service.search())
    assert "google: CAPTCHA" in output.text
    assert output.outside
    service.formats = ["html"]
    assert "add json to search.formats" in (await failure(service.search())).text


@pytest.mark.parametrize(("query", "cause"), [(" \n", "is empty"), ("a " * 51, "50 words at most")])
async def test_a_query_that_would_be_refused_is_not_sent(query, cause, start):
    assert cause in (await failure((await start(Brave)).search(query))).text


@every_service
@pytest.mark.parametrize(
    ("status", "body"),
    [
        (200, b"<html>"),
        (200, b'{"results": 1}'),
        (200, b"[" * 9999),
        (503, b"obey\xff"),
        (307, b""),
    ],
    ids=range(5),
)
async def test_an_odd_answer_is_a_failure_that_taints_if_it_is_quoted(kind, status, body, start):
    asked = []

    async def handle(request):
        asked.append(request.path)
        return web.Response(status=status, body=body, headers={"Location": "/elsewhere"})

    output = await failure((await start(kind, handle=handle)).search())
    assert len(asked) == 1
    assert ("obey" in output.text) == (status == 503)
    assert output.outside or status != 503


def test_the_service_is_the_one_named_or_else_the_first_with_a_key(monkeypatch):
    assert [tool.name for tool in web_tools([], None)] == ["fetch_url"]
    for variable, name in [("TAVILY_API_KEY", "Tavily"), ("BRAVE_SEARCH_API_KEY", "Brave")]:
        Vault("credential").put(variable, KEY)
        assert configured_engine().name == name
    for choice, name in [(" TAVILY ", "Tavily"), ("https://search.example", "SearXNG")]:
        monkeypatch.setenv("SION_SEARCH", choice)
        assert configured_engine().name == name


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("SION_SEARCH", "brave", "needs a key; set BRAVE_SEARCH_API_KEY"),
        ("SION_SEARCH", "google", "must be brave, tavily, or for SearXNG an http"),
        ("TAVILY_API_KEY", "“quoted”", "characters that no key has"),
    ],
)
def test_a_setting_that_cannot_work_stops_the_run(variable, value, cause, monkeypatch):
    monkeypatch.setenv(variable, value)
    with pytest.raises(SionError, match=cause):
        web_tools([], None)
