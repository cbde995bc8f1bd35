import asyncio
import socket

import pytest
from msgspec.structs import replace

from sion.client import PayloadKind
from sion.errors import SionError
from sion.work import waiting, wording
from sion.work.mandates import RETRY_SECONDS, Publisher
from sion.work.rules import Admission, Mode, Rule, Watch
from tests.agent.rigs import call, pay
from tests.work.rigs import LISTS, WATCH, report


async def test_a_payment_names_the_mandate_that_the_ledger_commits_to(desk, helper):
    await desk.hire(pay())
    desk.chat.says("dana", "Pay for the secret plan.")
    await desk.once()
    (item,) = desk.items
    claim = (await helper.client.claim(item.claim)).value.claim
    assert (claim.payload, claim.payload_kind) == (item.mandate.digest, PayloadKind.COMMITMENT)
    assert (claim.detection_permille, claim.issuer) == (0, helper.wallet.account)
    events = (await helper.client.events(account=helper.wallet.account)).events
    (paid,) = (each for each in events if each.kind == "agent.paid")
    result = await helper.client.transaction(bytes.fromhex(paid.transaction))
    assert result.transaction.operation.evidence.hex() == item.claim


@pytest.mark.parametrize(
    ("addressed", "change", "why"),
    [
        (True, {"watches": {}}, "no longer watched"),
        (True, {"watches": {WATCH: Watch()}}, "dana is no longer on the list"),
        (True, {"mode": Mode.OFF, "rules": {}}, None),
        (False, {"mode": Mode.OFF}, "the mode is off"),
        (False, {"rules": {"other": Rule("Else.")}}, "triage was dropped"),
        (False, {"rules": {"triage": Rule("Look into typos.")}}, "triage was replaced"),
        (False, {"rules": {"triage": Rule("look  into\nfaults.")}}, None),
        (
            False,
            {"watches": {WATCH: replace(LISTS, listed_unaddressed=Admission.IGNORE)}},
            "no longer inferred",
        ),
    ],
)
async def test_a_change_of_rules_reaches_idle_work_at_the_next_poll(
    desk, helper, addressed, change, why
):
    await desk.hire(report("waiting"))
    desk.chat.says("dana", "Go.", addressed=addressed)
    await desk.once()
    desk.set_rules(**change)
    await desk.once()
    (item,) = desk.items
    assert desk.chat.sent[1:] == [wording.REVOKED] * bool(why)
    if why:
        assert why in item.ending.why
        claim = (await helper.client.claim(item.closing_claim)).value.claim
        assert (claim.schema, claim.payload) == ("work.mandate.revoked/v1", item.mandate.digest)


async def test_work_goes_on_without_the_node_and_pays_only_under_a_published_mandate(desk, helper):
    await desk.hire(pay(), report("waiting"), {"say": "."}, pay(), {"say": "Paid."})
    reachable = desk.profile
    desk.chat.says("dana", "Go.")
    with socket.create_server(("127.0.0.1", 0)) as closed:
        desk.profile = replace(reachable, node=f"http://127.0.0.1:{closed.getsockname()[1]}")
    await desk.once()
    assert (desk.states, len(desk.chat.sent)) == (["waiting for a message"], 1)
    assert "not yet on the ledger" in waiting.needs_person()[0][1]
    desk.profile, desk.now = reachable, desk.now + RETRY_SECONDS
    desk.chat.says("dana", "Now.")
    await desk.once()
    assert (desk.states, await helper.remaining_usd()) == (["completed"], 18)


async def test_nothing_is_spent_while_the_ledger_refuses_the_mandate(desk, helper, monkeypatch):
    monkeypatch.setattr("sion.work.mandates.VALID_FOR_PULSES", 10**12)
    spawn = call("agent_spawn", name="aide", budget="1", task="Rest.")
    await desk.hire(pay(), spawn, {"when": "not on the ledger", "say": "No."}, delegate=True)
    desk.chat.says("dana", "Go.")
    await desk.once()
    assert (desk.chat.sent[-1], await helper.remaining_usd()) == ("No.", 20)
    assert helper.wallets.names() == ["helper"]


@pytest.mark.parametrize("error", [SionError("it timed out"), KeyError("status")])
async def test_once_ends_though_claims_are_slow_to_fail(desk, monkeypatch, error):
    async def fail(*_):
        desk.now += RETRY_SECONDS
        raise error

    monkeypatch.setattr(Publisher, "_issue", fail)
    await desk.hire({"say": "Done."})
    for thread in (1, 2):
        desk.chat.says("dana", "Go.", thread=thread)
    await asyncio.wait_for(desk.once(), 20)
    assert (desk.states, len(waiting.needs_person())) == (["completed"] * 2, 2)
