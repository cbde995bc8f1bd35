import asyncio

from sion.cli import common
from sion.client import Client


async def test_a_long_wait_for_an_outcome_is_explained(sion, node, monkeypatch):
    submit, status, asked = Client.submit, Client.status, []

    async def counted(self):
        asked.append(await status(self))
        return asked[-1]

    async def slow(self, signed):
        asked.clear()
        while not asked:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return await submit(self, signed)

    monkeypatch.setattr(common, "EXPLAIN_SECONDS", 0.01)
    monkeypatch.setattr(node.engine, "trouble", lambda: "no quorum")
    monkeypatch.setattr(Client, "status", counted)
    monkeypatch.setattr(Client, "submit", slow)
    printed = await sion("send alice bob 1")
    assert printed.err == "note: still waiting; the node says: no quorum\n"
