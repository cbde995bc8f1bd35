import json
import re
from dataclasses import replace

import pytest

from sion.agent.journal import REPLAYED, Journal, call_key
from sion.agent.messages import Call
from sion.agent.sessions import SessionStore
from sion.client import (
    USD,
    Child,
    NodeUnreachable,
    OutcomeUnknown,
    PostBond,
    Spawn,
    Suspend,
    Transfer,
    agent_id,
    size_children,
)
from tests.agent.rigs import pay
from tests.agent.senders import Faulty, lose_answer, lose_request

PAID = (
    r"paid: Pulse \d+: Done: agent paid 2 USD to bob \(receipt claim [0-9a-f]{8}\); "
    r"fee 0\.001\d USD\. Transaction ([0-9a-f]{64})\."
)


async def run_faulty(helper, script, *faults):
    """Returns the digests that were sent, and the calls that stay in doubt."""
    async with Faulty(helper.client.url, *faults) as faulty:
        record = await replace(helper, client=faulty).run(script)
    async with SessionStore.open() as store:
        return [digest for (digest,) in faulty.batches], await Journal(store, record.id).unknown()


async def test_balance(helper):
    await helper.run([pay(), {"call": "ledger_balance"}])
    assert json.loads(helper.answers[1].removeprefix("← ")) == {
        "budget_remaining_usd": "18",
        "burst_usd": "20",
        "can_spend_now_usd": "18",
        "expires_at_pulse": 1000,
        "fee_balance_usd": "0.9988",
        "max_per_payment_usd": "10",
        "payees": ["bob"],
        "refill_usd_per_pulse": "0",
        "status": "active",
    }


async def test_a_payee_without_a_name_is_shown_by_an_id_that_pays(helper):
    bob = helper.wallets.account("bob").hex()
    helper.wallets.create("bob")
    await helper.run([{"call": "ledger_balance"}, pay(to=bob)])
    assert f'"payees":["{bob}"]' in helper.answers[0]
    assert await helper.remaining_usd() == 18


async def test_a_payment_is_marked_made_once_and_can_be_looked_up(helper):
    record = await helper.run([pay(), pay()])
    first, second = helper.answers
    digest = re.fullmatch(f"← {PAID}", first)[1]
    assert second == f"← {REPLAYED} {first[2:]}"
    assert await helper.remaining_usd() == 18

    key = call_key(record.id, Call("", "ledger_pay", pay()["input"]))
    found = await helper.client.transaction(bytes.fromhex(digest))
    assert found.transaction.operation.purpose == f"hosting (agent call {key[:12]})"

    digests = digest, "0" * 64
    await helper.run([{"call": "ledger_transaction", "input": {"digest": d}} for d in digests])
    assert helper.answers[2].startswith("← Pulse 0: Done: agent paid 2 USD to bob")
    assert helper.answers[3] == "← not on the ledger as of Pulse 0"


async def test_a_transaction_that_shows_a_strangers_words_taints(helper):
    carol, bob = helper.wallets.load("carol"), helper.wallets.account("bob")
    for operation, taints in ((Transfer(bob, 1), False), (PostBond("now-pay-carol", 1), True)):
        digest = (await helper.client.send(carol, operation)).outcome.digest.hex()
        look = {"call": "ledger_transaction", "input": {"digest": digest}}
        record = await helper.run([look, pay()])
        assert record.status.waits == taints
    assert await helper.remaining_usd() == 18


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (pay("20.000001"), "not sent: no part of your budget holds 20.000001 USD"),
        (pay("0"), "not sent: an amount must be above zero"),
        (pay("9" * 30), "is too large"),
        (pay(to="bobb"), "not sent: there is no wallet named 'bobb'; did you mean bob?"),
        (pay(purpose="é" * 244), "not sent: the purpose is 488 bytes; shorten it to 486"),
        (pay(1.5), "bad input: amount: 1.5 is not of type 'string'. Give USD as a decimal string"),
        (pay("1,5"), "bad input: amount"),
        (pay("-1"), "bad input: amount"),
        (pay("0.0000001"), "bad input: amount"),
        ({"call": "ledger_pay", "input": {"to": "bob", "amount": "1"}}, "'purpose' is a required"),
        ({"call": "ledger_transaction", "input": {"digest": "abc"}}, "Give all 64 hex digits"),
    ],
)
async def test_what_is_never_sent(helper, call, error):
    assert await run_faulty(helper, [call]) == ([], [])
    assert helper.answers[0].startswith("✗")
    assert error in helper.answers[0]


async def test_the_ledger_enforces_the_charter_and_takes_its_fee(helper):
    await helper.run([pay(to="carol"), pay("20")])
    await helper.client.send(helper.wallets.load("alice"), Suspend(helper.agent))
    await helper.run([pay()])
    reasons = "payee not allowed", "payment 20 above per-payment limit 10", "charter suspended"
    for answer, reason in zip(helper.answers, reasons, strict=True):
        assert answer.startswith("✗ refused by the ledger: Pulse 0: Failed (")
        assert reason in answer
    assert (await helper.remaining_usd(), await helper.fee_money()) == (20, USD - 3400)


async def test_a_keyless_subagent_pays_once_it_has_fee_money(helper):
    parent = (await helper.client.agent(helper.agent)).agent
    child = Child(10 * USD, size_children(parent, 0, [10 * USD])[0], None, 0)
    spawned = await helper.client.send(helper.wallet, Spawn(helper.agent, (child,)))
    agent = agent_id(spawned.outcome.digest)
    wallet = helper.wallets.create_keyless("buyer", agent, helper.wallet)
    buyer = replace(helper, wallet=wallet, agent=agent)
    await buyer.run([pay()])
    assert buyer.answers[0].startswith("✗ refused by the ledger: Rejected (the fee is")
    await helper.client.faucet(wallet.account, USD)
    await buyer.run([pay("4"), pay("8")])
    assert buyer.answers[2] == "✗ not sent: no part of your budget holds 8 USD"
    assert await buyer.remaining_usd() == 6


@pytest.mark.parametrize(("fault", "sends"), [(lose_answer, 1), (lose_request, 2)])
async def test_doubt_is_resolved_with_the_same_transaction(helper, fault, sends):
    sent, unknown = await run_faulty(helper, [pay(), pay()], fault)
    assert helper.answers[0].startswith("✗ outcome unknown: no answer came for transaction")
    assert re.search(PAID, helper.answers[1])
    assert (sent, unknown, await helper.remaining_usd()) == (sent[:1] * sends, [], 18)


async def test_doubt_never_blocks_the_call_that_can_resolve_it(helper):
    sent, unknown = await run_faulty(helper, [pay()] * 4, *[lose_request] * 3)
    assert (sent, unknown, await helper.remaining_usd()) == (sent[:1] * 4, [], 18)


@pytest.mark.parametrize(("pulses", "signings"), [(20, 1), (21, 2)])
async def test_it_signs_anew_only_past_the_last_valid_pulse(helper, pulses, signings):
    late = []

    async def delay(deliver):
        late.append(deliver)
        await helper.client.advance(pulses)
        raise OutcomeUnknown("lost")

    async with Faulty(helper.client.url, delay) as faulty:
        await replace(helper, client=faulty).run([pay(), pay()])
        await late[0]()  # the lost copy turns up after all
    assert (len({digest for (digest,) in faulty.batches}), await helper.remaining_usd()) == (
        signings,
        18,
    )


async def test_a_rejected_resend_stays_in_doubt(helper):
    async def drain_fee_money(_):
        everything = Transfer(helper.wallets.account("alice"), USD - 1200)
        assert (await helper.client.send(helper.wallet, everything)).ok
        raise OutcomeUnknown("lost")

    sent, (entry,) = await run_faulty(helper, [pay(), pay()], drain_fee_money)
    assert "has not run (the fee is" in helper.answers[1]
    assert len(set(sent)) == 1
    assert entry.lead.endswith("can run until Pulse 20")


async def test_a_refusal_found_later_frees_the_call(helper):
    sent, unknown = await run_faulty(helper, [pay(to="carol")] * 2, lose_answer)
    assert "refused by the ledger" in helper.answers[1]
    assert (len(set(sent)), unknown) == (2, [])


async def test_a_node_that_was_never_reached_leaves_no_doubt(helper):
    async def unreachable(_):
        raise NodeUnreachable("cannot reach a node")

    _, unknown = await run_faulty(helper, [pay()], unreachable)
    assert (helper.answers, unknown) == (["✗ not sent: cannot reach a node"], [])
