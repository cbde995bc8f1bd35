import asyncio

from msgspec.structs import replace

from sion.client import Revoke, Suspend
from sion.memory.entries import Journal, Objective, Todo
from sion.memory.owners import own_log
from sion.profiles.store import Profiles
from tests.memory.rigs import bytes_under
from tests.server.rigs import add, reverie


async def as_alice(helper, operation):
    assert (await helper.client.send(helper.wallets.load("alice"), operation)).ok


async def test_only_a_write_opens_a_log_and_changes_reach_the_ledger(dana, helper):
    assert await dana.texts("reveries") == []
    await dana("GET todos/0", status=404)
    await dana("DELETE todos/0", status=404)
    assert own_log(dana.profile.agent) is None

    await asyncio.gather(*(dana("POST objectives", {"text": text}, 201) for text in "abcde"))
    assert sorted(await dana.texts("objectives")) == list("abcde")
    await dana.agents.close()
    head = (await helper.client.log(own_log(dana.profile.agent))).value
    assert (head.size, dana.warnings) == (5, [])


async def test_a_change_stands_though_its_commit_fails(dana, memory, helper, dead_url):
    await as_alice(helper, Suspend(helper.agent))
    await dana("POST objectives", {"text": "a"}, 201)
    await dana.agents.close()
    Profiles().save(replace(dana.profile, node=dead_url), overwrite=True)
    await dana("POST objectives", {"text": "b"}, 201)
    await dana.agents.close()
    assert await dana.texts("objectives") == ["b", "a"]
    refused, away = dana.warnings
    assert "suspended" in refused
    assert dead_url in away


async def test_an_offboarded_agent_keeps_it_all_read_only(dana, memory, helper, dead_url):
    names = await add(memory, reverie("a"), Journal(text="a"), Todo(text="a"), Objective(text="a"))
    await as_alice(helper, Revoke(helper.agent))
    for kind, name in zip(("reveries", "journals", "todos", "objectives"), names, strict=True):
        assert "offboarded" in await dana(f"PATCH {kind}/{name}", {"text": "b"}, 409)
        await dana(f"DELETE {kind}/{name}", status=409)
        assert await dana.texts(kind) == ["a"]
    assert (await dana(f"GET /v1/accounts/{dana.account}/agents/helper"))["offboarded"]
    Profiles().save(replace(dana.profile, node=dead_url), overwrite=True)
    await dana("POST objectives", {"text": "b"}, 409)


async def test_a_secret_is_not_stored(dana, memory, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2hunter2")
    await add(memory, Journal(text="a"))
    await dana("PATCH journals/0", {"text": "Use hunter2hunter2", "tags": ["hunter2hunter2"]})
    assert await dana.texts("journals") == ["Use [secret SHOP_TOKEN]"]
    assert b"hunter2" not in bytes_under(memory.log.folder)
