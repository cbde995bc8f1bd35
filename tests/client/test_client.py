import socket

import pytest
from aiohttp import web

from sion.client import (
    USD,
    Child,
    Client,
    KeyPolicy,
    NodeError,
    NodeUnreachable,
    OutcomeUnknown,
    Pay,
    Refusal,
    SionError,
    Spawn,
    Transfer,
    Unseen,
    WalletError,
    Wallets,
    agent_id,
    size_children,
)
from tests.actors import ALICE, BOB, chartered, proxy


def losing_answers(count):
    """Passes a submission on, then hangs up before its answer."""
    losses = iter(range(count))

    async def interfere(request, forward):
        response = await forward()
        if request.method == "POST" and next(losses, None) is not None:
            request.transport.close()
        return response

    return interfere


async def test_a_lost_answer_does_not_pay_twice(node):
    async with proxy(node.url, losing_answers(3)) as url, Client(url) as client:
        assert (await client.send(ALICE, Transfer(BOB.account, USD))).ok
        assert (await client.account(BOB.account)).balance == 100_001 * USD


async def test_an_answer_that_never_comes_names_the_digest(node):
    async with (
        proxy(node.url, losing_answers(99)) as url,
        Client(url, patience_seconds=0.2) as client,
    ):
        signed = await client.sign(ALICE, Transfer(BOB.account, USD))
        with pytest.raises(OutcomeUnknown, match=f"{signed.digests[0].hex()} was sent"):
            await client.submit(signed)
        assert (await client.transaction(signed.digests[0])).ok


async def test_a_digest_keeps_its_first_outcome_and_an_unsent_one_expires(node, client):
    sent, unsent = [await client.sign(ALICE, Transfer(BOB.account, USD)) for _ in range(2)]
    first = await client.submit(sent)
    node.engine.clock.time_ms += 21 * 10_000
    assert await client.transaction(unsent.digests[0]) == Unseen(21)
    assert await client.submit(sent) == first
    assert (await client.submit(unsent))[0].outcome.refusal is Refusal.EXPIRED


async def test_an_unreachable_node_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        async with Client(address) as client:
            with pytest.raises(NodeUnreachable, match=rf"http://{address} \(connection refused\)"):
                await client.status()


@pytest.mark.parametrize("status", [200, 404, 502])
async def test_another_kind_of_server_is_named(node, status):
    async def page(request, forward):
        return web.Response(text="<html>", status=status)

    async with proxy(node.url, page) as url, Client(url) as client:
        with pytest.raises(NodeError, match="as a sion node; check --node"):
            await client.status()


@pytest.mark.parametrize(
    "url", ["ftp://127.0.0.1", "http://", "http://127.0.0.1:port", "http://[::"]
)
def test_a_bad_url_is_refused(url):
    with pytest.raises(NodeError, match="is not a node's URL"):
        Client(url)


def test_a_password_in_the_url_is_not_repeated():
    with pytest.raises(NodeError) as refusal:
        Client("http://me:hunter2@127.0.0.1:1")
    assert "hunter2" not in str(refusal.value)


async def test_keys_rotate_through_policies_and_seeds(client):
    wallets = Wallets()
    first = wallet = wallets.create("dana")
    await client.faucet(wallet.account, USD)
    stale = await client.sign(wallet, Transfer(BOB.account, 1))
    for policy in (None, KeyPolicy.LATTICE, None, KeyPolicy.DUAL):
        expected = policy or (await client.signer(wallet)).keys.public.policy
        assert (await client.send(wallet, await client.rotation(wallet, policy))).ok
        assert (await client.signer(wallet)).keys.public.policy is expected
    assert (await client.submit(stale))[0].outcome.refusal is Refusal.WRONG_KEYS

    wallet = wallets.add_seed(wallet)
    assert (await client.send(wallet, await client.rotation(wallet, newest_seed=True))).ok
    assert (await client.send(wallets.load("dana"), Transfer(BOB.account, 1))).ok
    with pytest.raises(WalletError, match="does not hold its account's current keys"):
        await client.signer(first)


async def test_a_keyless_grandchild_is_signed_for_by_the_nearest_keys(client):
    parent = await chartered(client)
    wallet, agent = parent.wallet, parent.id
    for budget, fee_money in ((8 * USD, 50_000), (4 * USD, 10_000)):
        (caveats,) = size_children(
            (await client.agent(agent)).agent, 0, [budget], may_delegate=True
        )
        result = await client.send(wallet, Spawn(agent, (Child(budget, caveats, None, fee_money),)))
        agent = agent_id(result.outcome.digest)
        wallet = wallet.keyless_child("child", agent)
    assert wallet.signer == parent.wallet
    assert (await client.send(wallet, Pay(agent, BOB.account, USD))).ok
    assert (await client.account(wallet.account)).balance == 10_000 - 1100


async def test_limits_are_refused_before_anything_is_sent(client):
    with pytest.raises(SionError, match="1 to 256 operations, not 257"):
        await client.sign(ALICE, *[Transfer(BOB.account, 1)] * 257)
    agent = await chartered(client)
    (caveats,) = size_children((await client.agent(agent.id)).agent, 0, [1])
    with pytest.raises(SionError, match="the most is 524288"):
        await client.sign(
            agent.wallet, Spawn(agent.id, (Child(1, caveats, card="x" * 2048),) * 256)
        )
