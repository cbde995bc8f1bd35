import asyncio
import itertools
from dataclasses import replace

import msgspec
import pytest

from sion.agent import batching
from sion.agent.batching import Batcher
from sion.agent.messages import Call
from sion.agent.tools import CallFailed, CallInDoubt
from sion.agent.transactions import note_of
from sion.client import USD, Client, NodeUnreachable, Pay
from sion.crypto.keys import KeyPolicy
from sion.ledger.operations import Suspend
from sion.store.files import StoreError
from tests.actors import BOB, proxy
from tests.agent import senders
from tests.agent.senders import lose_answer, lose_request, remaining_usd
from tests.client.doors import Door, saying

CALL = Call("", "ledger_pay", {})
FEES = USD // 20

agents = senders.agents


@pytest.fixture
async def lead(agents):
    return await agents.register("lead")


@pytest.fixture
async def children(agents, lead):
    return await agents.spawn(lead, FEES, FEES, FEES)


def payment(sender, usd=1):
    return Pay(sender.agent, BOB.account, usd * USD)


def paying(sender):
    return asyncio.create_task(sender.send(CALL, payment(sender)))


async def all_pay(group):
    return await asyncio.gather(*map(paying, group), return_exceptions=True)


async def evidence(sender, call=CALL):
    return (await sender.journal.entry(call)).evidence


async def remaining(group):
    return [await remaining_usd(each) for each in group]


def sizes(agents):
    return [len(batch) for batch in agents.faulty.batches]


async def test_a_keyed_wallet_waits_for_nothing(agents, lead):
    async def never(_):
        raise AssertionError("it waited")

    alone = replace(lead, batcher=Batcher(agents.faulty, agents.store, never))
    (result,) = await alone.send(CALL, payment(lead))
    assert result.ok
    assert result.outcome.fee == result.transaction.max_fee == 1200


async def test_one_write_and_one_signature_serve_all_who_are_ready(agents, children, monkeypatch):
    writes, write = [], agents.store.write
    monkeypatch.setattr(agents.store, "write", lambda writer: writes.append(1) or write(writer))
    first, second, third = children
    several, (single,), (unjournaled,) = await asyncio.gather(
        first.send(CALL, payment(first, 2), payment(first, 3)),
        second.send(CALL, payment(second)),
        second.send_unjournaled(third.wallet, payment(third, 4)),
    )
    results = [*several, single, unjournaled]
    assert agents.faulty.batches == [[each.outcome.digest for each in results]]
    assert {each.outcome.fee for each in results} == {1100 - 800 + 200}
    assert (len(writes), await remaining(children)) == (1, [5, 9, 6])
    assert await third.journal.unknown() == []
    assert len(await second.journal.unknown()) == 1


async def test_each_signing_wallet_has_its_own_batch(agents, children):
    others = await agents.spawn(await agents.register("other"), FEES, FEES)
    await all_pay([*children, *others])
    assert sorted(sizes(agents)) == [2, 3]
    assert await remaining([*children, *others]) == [9] * 5


async def test_the_window_stays_open_while_others_keep_arriving(agents, lead):
    group, tasks = await agents.spawn(lead, *[FEES] * 4), []

    async def sleep(_):
        if len(tasks) < len(group):
            tasks.append(paying(replace(group[len(tasks)], batcher=batcher)))
        await asyncio.sleep(0)

    batcher = Batcher(agents.faulty, agents.store, sleep)
    await sleep(0)
    await tasks[0]
    await asyncio.gather(*tasks)
    assert sizes(agents) == [4]


@pytest.mark.parametrize(("late_ticks", "batches"), [(5, [2]), (7, [1, 1])])
async def test_a_running_session_is_waited_for_but_not_for_long(
    agents, children, late_ticks, batches
):
    ticks, tasks = itertools.count(1), []

    async def sleep(_):
        if next(ticks) == late_ticks:
            tasks.append(paying(second))
        await asyncio.sleep(0)

    batcher = Batcher(agents.faulty, agents.store, sleep)
    first, second = (replace(each, batcher=batcher) for each in children[:2])
    with batcher.expecting(first.wallet), batcher.expecting(second.wallet):
        await paying(first)
        await tasks[0]
    assert sizes(agents) == batches


async def test_those_who_come_during_a_batch_share_the_next(agents, children):
    later = []

    async def arrive(_):
        later.extend(map(paying, children[1:]))

    agents.faulty.faults = [arrive]
    await paying(children[0])
    await asyncio.gather(*later)
    assert sizes(agents) == [1, 2]


async def test_a_calls_operations_are_never_parted(agents, children, monkeypatch):
    def cents(sender, count):
        return sender.send(CALL, *[Pay(sender.agent, BOB.account, 1)] * count)

    await agents.client.faucet(children[0].wallet.account, USD)
    sent = await asyncio.gather(*map(cents, children, (200, 56, 1)), return_exceptions=True)
    assert (sizes(agents), [len(each) for each in sent]) == ([256, 1], [200, 56, 1])
    monkeypatch.setattr(batching, "OPERATIONS_BYTES_MAX", 150)
    await all_pay(children)
    assert sizes(agents)[2:] == [2, 1]


async def test_identical_operations_of_two_sessions_both_run(agents, children):
    sent = await all_pay([children[0], agents.new_session(children[0])])
    assert len({result.outcome.digest for (result,) in sent}) == 2
    assert await remaining_usd(children[0]) == 8


async def test_a_members_failure_is_its_own(agents, lead):
    good, broke, greedy, unreadable, many = await agents.spawn(lead, FEES, 0, FEES, FEES, FEES)
    sent = await asyncio.gather(
        unreadable.send(CALL, Suspend(b"short")),
        many.send(CALL, *[payment(many)] * 257),
        paying(broke),
        greedy.send(CALL, payment(greedy, 11)),
        paying(good),
        return_exceptions=True,
    )
    assert [type(each) for each in sent[:2]] == [CallFailed] * 2
    assert "not sent: a batch holds 1 to 256 operations" in str(sent[1])
    assert [result.outcome.status for (result,) in sent[2:]] == ["rejected", "failed", "success"]


@pytest.mark.parametrize(("moment", "left"), [("waiting", 10), ("storing", 10), ("sending", 9)])
async def test_a_cancelled_member_goes_no_further_and_harms_nobody(
    agents, children, monkeypatch, moment, left
):
    async def cancel(*_):
        tasks[0].cancel()

    async def write(writer, write=agents.store.write):
        await write(writer)
        await cancel()

    tasks = list(map(paying, children))
    if moment == "waiting":
        await asyncio.sleep(0)
        await cancel()
    elif moment == "storing":
        monkeypatch.setattr(agents.store, "write", write)
    else:
        agents.faulty.faults = [cancel]
    await asyncio.wait(tasks)
    assert await remaining(children) == [left, 9, 9]
    if moment != "waiting":
        await children[0].recover(await evidence(children[0]))
        assert await remaining_usd(children[0]) == 9


async def test_nothing_goes_on_once_nobody_waits(agents, children):
    task = paying(children[0])
    await asyncio.sleep(0)
    (serving,) = [each for each in asyncio.all_tasks() if "Batcher" in repr(each.get_coro())]
    task.cancel()
    await asyncio.wait([task, serving])
    assert serving.cancelled()
    await paying(children[1])
    assert await remaining(children) == [10, 9, 10]


async def test_nothing_leaves_unless_its_evidence_is_stored(agents, children, monkeypatch):
    async def full(_):
        raise StoreError("the disk is full")

    monkeypatch.setattr(agents.store, "write", full)
    sent = await all_pay(children)
    assert [repr(each) for each in sent] == [repr(CallFailed("not sent: the disk is full"))] * 3
    assert sizes(agents) == []


async def test_a_node_that_was_never_reached_fails_every_member(agents, children):
    async def unreachable(_):
        raise NodeUnreachable("cannot reach a node")

    agents.faulty.faults = [unreachable]
    assert [type(each) for each in await all_pay(children)] == [CallFailed] * 3


@pytest.mark.parametrize("history_from_pulse", [1, 2])
async def test_a_call_older_than_the_nodes_history_stays_in_doubt(
    node, agents, lead, history_from_pulse
):
    await agents.client.advance(981)  # so it is valid until Pulse 1001, and can run from Pulse 1
    agents.faulty.faults = [lose_request]
    await all_pay([lead])
    await agents.client.advance(21)
    door = Door()
    door.fail(saying(status="unknown", history_from_pulse=history_from_pulse))
    async with proxy(node.url, door.interfere) as url, Client(url) as joined_late:
        recovering = replace(lead, client=joined_late).recover(await evidence(lead))
        if history_from_pulse == 1:
            assert await recovering is None
        else:
            with pytest.raises(CallInDoubt, match="no node that answers has history old enough"):
                await recovering


async def test_recovering_a_member_sends_it_alone_under_its_digest(agents, children):
    agents.faulty.faults = [lose_request]
    doubts = await all_pay(children)
    (digests,) = agents.faulty.batches
    for doubt, digest in zip(doubts, digests, strict=True):
        assert isinstance(doubt, CallInDoubt)
        assert f"no answer came for transaction {digest.hex()}" in str(doubt)
    for _ in range(2):
        (result,) = await children[1].recover(await evidence(children[1]))
        assert (result.ok, result.outcome.fee) == (True, 1100)
    assert agents.faulty.batches[1:] == [digests[1:2]]
    assert await remaining(children) == [10, 9, 10]


async def test_a_lost_batch_that_turns_up_late_repeats_nothing(agents, children):
    late = []

    async def delay(deliver):
        late.append(deliver)
        await lose_request(deliver)

    agents.faulty.faults = [delay]
    await all_pay(children)
    await children[0].recover(await evidence(children[0]))
    await late[0]()
    assert await remaining(children) == [9, 9, 9]


@pytest.mark.parametrize(("fault", "left"), [(lose_answer, 9), (lose_request, 10)])
async def test_past_its_last_pulse_a_member_is_only_looked_up(agents, children, fault, left):
    agents.faulty.faults = [fault]
    await all_pay(children)
    await agents.client.advance(21)
    recovered = await children[0].recover(await evidence(children[0]))
    assert (recovered is None) == (fault is lose_request)
    assert (sizes(agents), await remaining(children)) == ([3], [left] * 3)


async def test_a_call_that_ran_in_part_is_in_doubt_until_the_rest_lapses(agents, lead):
    (child,) = await agents.spawn(lead, 1000)
    agents.faulty.faults = [lose_answer]
    with pytest.raises(CallInDoubt, match="and the 1 after it"):
        await child.send(CALL, payment(child), payment(child))
    with pytest.raises(CallInDoubt, match=r"has not run \(the fee is"):
        await child.recover(await evidence(child))
    await agents.client.advance(21)
    results = await child.recover(await evidence(child))
    assert [each.outcome.status for each in results] == ["success", "rejected"]
    assert await remaining_usd(child) == 9


async def test_recovery_signs_with_the_keys_of_now(agents, lead, children):
    agents.faulty.faults = [lose_request]
    await all_pay(children)
    rotation = await agents.client.rotation(lead.wallet, KeyPolicy.LATTICE)
    assert (await agents.client.send(lead.wallet, rotation)).ok
    (result,) = await children[0].recover(await evidence(children[0]))
    assert (result.ok, result.outcome.digest) == (True, agents.faulty.batches[0][0])


async def test_calls_that_share_a_transaction_each_keep_their_note(agents, lead):
    calls = [Call("", "agent_spawn", {"name": name}) for name in "ab"]
    agents.faulty.faults = [lose_request]
    with pytest.raises(CallInDoubt):
        await lead.send_for(
            calls, [payment(lead)], lambda call, digests: call.input["name"].encode() + digests[0]
        )
    for call, name in zip(calls, (b"a", b"b"), strict=True):
        (result,) = await lead.recover(kept := await evidence(lead, call))
        assert note_of(kept) == name + result.outcome.digest
    assert await remaining_usd(lead) == 99


async def test_evidence_of_another_version_is_held(lead):
    await paying(lead)
    newer = msgspec.msgpack.decode(await evidence(lead)) | {"version": 2}
    for kept in (msgspec.msgpack.encode(newer), b"\xc1"):
        with pytest.raises(CallInDoubt, match="another version of sion"):
            await lead.recover(kept)
