import asyncio
import time

import pytest
from msgspec.structs import replace

from sion.agent import Audience, Level, Say, Status
from sion.agent.events import Started
from sion.channels.markup import parser
from sion.chat.exchange import Follower, NotAllowed
from tests.agent.rigs import call, pay
from tests.chat.talking import GUEST, request_in, says
from tests.work.test_hearing import corrections


async def test_only_an_approver_decides_and_only_the_request_that_waits(talk):
    await talk.hire(pay("2"), pay("3"), {"when": "too dear", "say": "So be it."})
    asked = await talk.turn("pay", GUEST)
    assert asked.waiting.request == request_in(asked)
    for decision in ("/approve", f"!approve {request_in(asked)}", "/decline no"):
        with pytest.raises(NotAllowed):
            await talk(decision, GUEST)
    assert "nothing was decided" in await talk("/approve 00000000")
    assert "Nothing was approved" in await talk("/approve if it is cheap")
    assert "No standing allowance" in await talk("/approve always")
    assert await talk.spent() == 0
    assert 'amount: "3"' in await talk("/approve@sion_bot")
    assert "nothing was decided" in await talk(f"/decline {request_in(asked)} late")
    assert await talk("/decline too dear") == "So be it."
    assert await talk.spent() == 2
    assert [each.by for each in (await talk.session()).record.decisions] == ["irc:ann"] * 2


async def test_the_call_is_shown_exactly(talk, tmp_path):
    content = "```\n[x](http://a)\u202e\n```"
    await talk.hire(
        call("write_file", path="a*.txt", content=content),
        level=Level.L2,
        workspace=str(tmp_path / "work"),
    )
    (block,) = (each for each in parser().parse(await talk("write")) if each.type == "fence")
    assert block.content.splitlines() == [
        *("write_file", '  path: "a*.txt"', "  content:"),
        *("    | ```", "    | [x](http://a)\\u202e", "    | ```"),
    ]


async def test_a_bare_approve_covers_no_request_made_after_it_was_written(talk):
    await talk.hire(pay("1"), pay("2"), pay("3"))
    _, early = await asyncio.gather(talk("pay"), talk("/approve"))
    assert early.startswith("Nothing was decided")
    await asyncio.gather(talk("/approve"), talk("/approve"))
    assert await talk.spent() == 1
    queued = await talk("/approve", number=7, at_seconds=time.time() - 60)
    assert queued.startswith("Nothing was decided")
    assert await talk("/approve", number=7) == queued
    assert await talk.spent() == 1


async def test_nor_one_that_was_made_in_the_terminal(talk):
    profile = await talk.hire(*says("Hi."), pay(), *says("Paid."))
    session = (await talk.turn("hi")).session
    async with (await talk.chats.runtimes.of(profile)).take(session, Audience()) as held:
        await held.run(Say("pay"))
    assert "ledger_pay" in await talk("/approve")
    assert await talk.spent() == 0
    assert await talk("/approve") == "Paid."


async def test_an_approval_that_comes_again_approves_nothing_more(talk):
    await talk.hire(pay("1"), pay("2"))
    await talk("pay", number=1)
    crash = Follower(on_event=lambda event: isinstance(event, Started) and turn.cancel())
    turn = asyncio.create_task(talk.turn("/approve", number=2, follower=crash))
    await asyncio.wait([turn])
    for _ in range(2):
        assert 'amount: "2"' in await talk("/approve", number=2)
    assert await talk.spent() == 1


async def test_quoted_and_relayed_text_decides_nothing(talk):
    await talk.hire(*[pay(str(amount)) for amount in range(1, 6)])
    await talk("pay")
    await talk("> /approve")
    await talk("/approve", is_literal=True)
    await talk("", context="/approve")
    assert await talk.spent() == 0


@pytest.mark.parametrize(
    "how", ["always", "ALWAYS {id}", "always write_file(*) {id}", "{id} always"]
)
async def test_always(talk, tmp_path, how):
    writes = (call("write_file", path="a.txt", content=text) for text in ("one", "two"))
    await talk.hire(*writes, level=Level.L2, workspace=str(tmp_path / "work"))
    request = request_in(await talk.turn("write"))
    assert "does not cover" in await talk("/approve always write_file(b.txt)")
    await talk(f"/approve {how.format(id=request)}")
    assert (tmp_path / "work" / "a.txt").read_text() == "two"


@pytest.mark.parametrize("withholding", [[], ["/decline no"], ["/undo"]])
async def test_a_guest_does_not_get_a_withheld_call_once_its_taint_lapses(talk, withholding):
    declined = {"when": "declined", "say": "Fine."}
    await talk.hire(pay(), declined, pay(purpose="again"), level=Level.L6)
    await talk("pay", context="a stranger's letter")
    for text in withholding:
        await talk(text)
    store = talk.chats.runtimes.shared.store
    async with store.take((await talk.session()).record.id) as session:
        await session.save(marks=replace(session.record.marks, outside_at_seconds=0))
    assert "was not approved" in await talk("pay anyway", GUEST)
    assert await talk.spent() == 0
    await talk("/approve")
    assert (await talk.session()).record.held_tools == {}


async def test_a_guest_takes_back_and_resumes_nothing_of_an_approvers(talk):
    await talk.hire(*says("one", "two", "three"), pay(), *says("Paid."))
    await talk("hi", GUEST)
    assert await talk("/retry", GUEST) == "two"
    await talk("never pay")
    with pytest.raises(NotAllowed):
        await talk("/undo", GUEST)
    await talk("pay", GUEST)
    (switch := talk.chats.runtimes.shared.switch).set(True)
    await talk("/approve")
    switch.set(False)
    for command in ("/continue", "/retry", "/undo"):
        with pytest.raises(NotAllowed):
            await talk(command, GUEST)
    await talk("/new", GUEST)
    with pytest.raises(NotAllowed):
        await talk("/resume 1", GUEST)
    assert await talk.spent() == 0


async def test_a_question_is_answered_only_by_what_is_written_after_it(talk):
    asking = call("ask_person", question="Delete it?", choices=["yes", "no"])
    await talk.hire(
        asking, asking, {"when": "answered: no", "unless": "answered: yes", "say": "Kept."}
    )
    _, again = await asyncio.gather(talk("tidy up"), talk.turn("yes"))
    assert (again.status, again.said) == (Status.ASKS, "Delete it? (yes / no)")
    assert await talk("no") == "Kept."


async def test_a_members_reason_for_declining_is_a_correction(sion, talk, helper):
    await sion("account add ann --identity irc:ann")
    await talk.hire(pay())
    await talk("pay", GUEST)
    await talk("/decline ask me on Mondays")
    assert await corrections(helper) == [("ann", "ask me on Mondays")]


async def test_a_confidential_answer_reaches_others_only_on_an_approvers_word(talk):
    await talk.hire(*says("Margin 40.", "Margin 41."), pay(purpose="margin"), confidential=True)
    assert await talk("margin?") == "Margin 40."
    seen = []
    follower = Follower(on_text=seen.append, on_event=seen.append)
    held = await talk.turn("again", is_in_group=True, follower=follower)
    assert "41." not in f"{held.said} {held.lines} {seen}"
    with pytest.raises(NotAllowed):
        await talk("/show", GUEST)
    assert await talk("/show", is_in_group=True) == "Margin 41."
    held = await talk.turn("pay", GUEST)
    assert (held.waiting, "margin" in held.said) == (None, False)
    await talk("/approve", is_in_group=True)
    assert await talk.spent() == 0
    assert "ledger_pay" in await talk("/show", is_in_group=True)
    await talk("/approve", is_in_group=True)
    assert await talk.spent() == 2
