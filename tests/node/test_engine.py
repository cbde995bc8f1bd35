import asyncio
import threading

import pytest

from sion.client import USD, Client, OutcomeUnknown, Refusal, Suspend, Transfer
from sion.crypto import VerifierDisagreement, verifier
from sion.node.devnet import Settings, serve_devnet
from sion.node.sequencer import Busy, Limits, Stopped
from tests.actors import ALICE, BOB, chartered


async def test_an_idle_chain_seals_only_when_asked_and_once_a_pulse(node, client):
    node.engine.clock.time_ms += 30_000
    await client.account(BOB.account)
    assert ((await client.status()).height, (await client.status()).pulse) == (0, 3)
    headers = await asyncio.gather(*(client.light.header() for _ in range(5)))
    assert {(trust.header.height, trust.header.pulse) for trust in headers} == {(1, 3)}
    assert (await client.status()).height == 1


async def test_time_never_goes_back(node, client):
    await client.advance(7)
    node.engine.clock.time_ms -= 50_000
    assert (await client.send(ALICE, Transfer(BOB.account, USD))).outcome.pulse == 7


async def test_a_rejection_seals_no_block(client):
    ((outcome,),) = await client.submit_envelopes([b"\1 nonsense"])
    assert outcome.refusal is Refusal.MALFORMED
    assert (await client.status()).height == 0


async def test_nothing_shows_before_it_is_durable(node, client, monkeypatch):
    commit, executed, may_commit = node.engine.chain.commit, threading.Event(), threading.Event()

    def slow_commit(block):
        executed.set()
        may_commit.wait(10)
        return commit(block)

    signed = await client.sign(ALICE, Transfer(BOB.account, USD))
    monkeypatch.setattr(node.engine.chain, "commit", slow_commit)
    sending = asyncio.create_task(client.submit(signed))
    await asyncio.to_thread(executed.wait)
    reading = asyncio.create_task(client.account(BOB.account))
    assert (await client.transaction(signed.digests[0])).certified_pulse == 0
    assert (await client.events()).events == (await client.events(0, 9, BOB.account)).events == []
    assert (await client.status()).height == 0
    assert not sending.done()
    assert not reading.done()
    may_commit.set()
    assert (await sending)[0].ok
    assert (await reading).balance == 100_001 * USD


async def test_a_suspension_passes_a_full_queue_and_the_payments_in_it(tmp_path, monkeypatch):
    settings = Settings(manual_clock=True, queue_limits=Limits(queue_bytes=30_000))
    async with serve_devnet(tmp_path, settings) as node, Client(node.url) as client:
        agent = await chartered(client)
        assert (await client.send(agent.wallet, agent.pay())).ok
        signer = await client.signer(agent.wallet)
        payments = [signer.sign([agent.pay()]) for _ in range(20)]
        suspension = await client.sign(ALICE, Suspend(agent.id))

        admission, held, released = node.engine._admission, threading.Event(), threading.Event()
        admit = admission.admit
        monkeypatch.setattr(
            admission, "admit", lambda raw: (held.set(), released.wait(), admit(raw))[2]
        )
        node.engine.submit([b""])
        held.wait()
        queued = []
        with pytest.raises(Busy):  # noqa: PT012
            for payment in payments:
                queued.append((payment, node.engine.submit([payment.envelope])))
        node.engine.submit([suspension.envelope])
        released.set()

        assert len(queued) > 3
        for payment, answer in queued:
            await asyncio.wrap_future(answer)
            result = await client.transaction(payment.digests[0])
            assert result.outcome.refusal is Refusal.CHARTER_SUSPENDED


async def test_a_disagreement_between_verifiers_stops_the_node(tmp_path, monkeypatch):
    rejects_all = dict.fromkeys(
        (verifier.ML_DSA, verifier.SLH_DSA), lambda items: [False] * len(items)
    )
    monkeypatch.setattr(verifier, "_liboqs_backend", lambda: rejects_all)
    async with (
        serve_devnet(tmp_path, Settings(cross_check=True)) as node,
        Client(node.url, patience_seconds=0) as client,
    ):
        with pytest.raises(OutcomeUnknown, match="the node has stopped"):
            await client.send(ALICE, Transfer(BOB.account, USD))
        with pytest.raises(Stopped, match="sion accepts and liboqs rejects"):
            await node.run_until(asyncio.Event())
        assert isinstance(node.engine.failure.result(), VerifierDisagreement)
        assert (await client.status()).height == 0


async def test_closing_answers_what_is_queued(tmp_path):
    async with serve_devnet(tmp_path) as node, Client(node.url) as client:
        signer = await client.signer(ALICE)
        envelopes = [signer.sign([Transfer(BOB.account, USD)]).envelope for _ in range(5)]
        answers = [node.engine.submit([envelope]) for envelope in envelopes]
        node.engine.close()
        assert all(answer.done() and answer.result() for answer in answers)
        assert (await client.account(BOB.account)).balance == 100_005 * USD
        with pytest.raises(Stopped):
            node.engine.submit(envelopes)
