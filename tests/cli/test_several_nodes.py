import pytest

from sion.profiles.store import Profiles
from tests.actors import proxy
from tests.client.doors import Door, saying


@pytest.mark.parametrize(
    "words",
    [
        "status --node {dead} --node {live}",
        "status --node {live} --node {dead}",
        "--node {dead},{live} status",
        "--node {dead} status --node {live}",
    ],
)
async def test_status_names_the_node_that_answered(sion, node, dead_url, words, monkeypatch):
    monkeypatch.setenv("SION_NODE", dead_url)
    printed = await sion(words.format(dead=dead_url, live=node.url))
    assert printed.lines[0].startswith(f"node        {node.url}, sion ")
    labels = [line.split()[0] for line in printed.lines]
    assert labels == ["node", "chain", "height", "pulse", "validators", "verifier"]


async def test_a_profile_keeps_them_all(sion, node, dead_url, helper, scripted, monkeypatch):
    monkeypatch.setenv("SION_NODE", f"{dead_url}, {node.url}")
    await sion("agent profile add ada helper helper --model", scripted())
    assert Profiles().load("ada").node == f"{dead_url},{node.url}"


async def test_tx_says_unknown_where_the_history_is_missing(sion, node):
    door = Door()
    door.fail(saying(status="unknown", history_from_pulse=7))
    async with proxy(node.url, door.interfere) as url:
        assert "is unknown" in (await sion("tx --node", url, "ab" * 32, code=1)).err
        printed = await sion(f"tx --node {url},{node.url}", "ab" * 32, code=1)
    assert "has not run, as of Pulse 0" in printed.err
