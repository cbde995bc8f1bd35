import pytest

from sion.agent import Level, Say
from sion.agent.asking import KillSwitch
from sion.agent.policy import Effect
from sion.agent.sessions import SessionError, SessionStore, agents_folder
from sion.agent.tools import Tool, object_schema
from sion.errors import SionError
from sion.skills.sources import own_skills
from sion.work import waiting, wording
from tests.agent.rigs import call, pay
from tests.skills.folders import write_skill
from tests.skills.use.rigs import read, write
from tests.work.rigs import ask, report


async def answers(item):
    async with SessionStore.open() as store:
        return [result.text for _, result in (await store.read(item.session)).answered()]


async def test_last_words_are_the_result_cut_to_length(desk):
    await desk.hire(report("progress"), {"say": "word " * 150})
    desk.chat.says("dana", "@bot Count the words")
    await desk.once()
    assert desk.chat.sent == [
        "On it: Count the words. I'll write here when it's ready, or if I need a decision.",
        " ".join(["word"] * 100) + "…",
    ]


async def test_the_answer_to_the_offer_of_a_skill_is_not_the_result(desk, helper):
    steps = [report("progress"), *(read("notes" + " " * spaces) for spaces in range(4))]
    write_skill(own_skills(helper.agent.hex()), "notes")
    await desk.hire(*steps, {"say": "Seven words."}, write(), {"say": "I kept a skill."})
    desk.chat.says("dana", "@bot Count the words")
    await desk.once()
    assert desk.chat.sent[1:] == ["Seven words."]
    assert (own_skills(helper.agent.hex()) / "refunds").is_dir()


async def test_the_limits_on_what_is_said(desk, helper):
    long = report("ready", "word " * 101)
    await desk.hire(long, ask(), ask("And?"), report("ready"), report("ready", "Again."), pay())
    desk.chat.says("dana", "Go.")
    await desk.once()
    told = await answers(desk.items[0])
    causes = ("say it shorter", "asked", "already waits", "recorded", "is completed", "not sent")
    assert all(cause in text for cause, text in zip(causes, told, strict=True))
    assert (desk.chat.sent[1:], await helper.remaining_usd()) == (
        ["Which one?", "So it stands."],
        20,
    )


@pytest.mark.parametrize(("addressed", "messages"), [(True, 2), (False, 1)])
async def test_dropping_is_announced_only_for_what_was_asked_for(desk, addressed, messages):
    await desk.hire(report("dropped"))
    desk.chat.says("dana", "Go.", addressed=addressed)
    await desk.once()
    assert (desk.states, len(desk.chat.sent)) == (["dropped"], messages)


async def test_that_it_cannot_go_on_is_said_once_until_someone_writes(desk):
    await desk.hire(*[report("blocked", "No key."), report("failed"), {"say": "."}] * 3)
    desk.chat.says("dana", "Go.")
    await desk.once()
    await desk.order("retry")
    await desk.once()
    assert (desk.states, desk.chat.sent[1:]) == (["failed"], ["No key."])
    desk.chat.says("dana", "Here it is.")
    await desk.once()
    assert desk.chat.sent[1:] == ["No key."] * 2


async def test_a_run_that_circles_fails_and_keeps_its_cause_from_the_thread(desk):
    await desk.hire(*[call("ledger_balance")] * 5, {"when": "try again", "say": "Better."})
    desk.chat.says("dana", "Go.")
    await desk.once()
    assert desk.chat.sent[1:] == [wording.FAILED]
    assert "stuck" in waiting.needs_person()[0][1]
    await desk.order("retry")
    await desk.once()
    assert (desk.states, desk.chat.sent[-1]) == (["completed"], "Better.")


@pytest.mark.parametrize(
    ("kind", "delay", "remaining", "state"),
    [
        ("approve", 900, 18, "completed"),
        ("approve", 901, 20, "waiting for approval"),
        ("decline", 0, 20, "completed"),
    ],
)
async def test_an_approval(desk, helper, kind, delay, remaining, state):
    await desk.hire(pay(), level=Level.L5)
    desk.chat.says("dana", "Go.")
    await desk.once()
    desk.chat.says("dana", "Yes, approved.")
    assert len(await desk.once()) == 1
    (item,) = desk.items
    with pytest.raises(SessionError, match="serves work helper/w1"):
        await helper.resume(item.session, Say("Go on."))
    with pytest.raises(SionError, match="waits on request"):
        await desk.order(kind, request="0" * 8)
    await desk.order(kind, request=item.approval.request, text="too dear")
    desk.now += delay
    await desk.once()
    assert (desk.states, await helper.remaining_usd()) == ([state], remaining)


async def test_a_confidential_session_posts_nothing_unread(desk):
    await desk.hire({"say": "The merger is on."}, confidential=True)
    desk.chat.says("dana", "Any news?")
    await desk.once()
    assert len(desk.chat.sent) == 1
    assert "confidential" in waiting.needs_person()[0][1]
    await desk.order("retry")
    await desk.once()
    assert desk.chat.sent[1:] == ["The merger is on."]


async def test_the_kill_switch_holds_runs_and_weighing_and_loses_nothing(desk):
    await desk.hire({"say": "Done."})
    (switch := KillSwitch(agents_folder())).set(True)
    desk.chat.says("dana", "Go.")
    desk.chat.says("dana", "It broke.", thread=2, addressed=False)
    await desk.once()
    assert (desk.states, desk.chat.sent, desk.items[0].claim) == (["queued"], [], None)
    switch.set(False)
    desk.chat.events.clear()
    await desk.once()
    assert desk.states == ["completed"] * 2


async def test_a_session_that_cannot_start_fails_its_item_alone(desk):
    await desk.hire(mcp=("missing",))
    desk.chat.says("dana", "Go.")
    await desk.once()
    assert "missing" in desk.items[0].failed


async def test_an_unexpected_error_fails_its_item_alone(desk):
    async def equip(conversation, equipment, stack):
        if conversation.record.duty.name == "w1":
            raise KeyError("choices")

    await desk.hire({"say": "Done."})
    for thread in (1, 2):
        desk.chat.says("dana", "Go.", thread=thread)
    async with desk.runner(equip=equip) as runner:
        await runner.once()
    assert desk.states == ["failed", "completed"]
    assert desk.items[0].failed == "an unexpected KeyError: 'choices'"


async def test_a_run_with_nothing_to_say_has_failed(desk):
    await desk.hire({"say": " "})
    desk.chat.says("dana", "Go.")
    await desk.once()
    assert desk.chat.sent[1:] == [wording.FAILED]


async def test_nothing_leaves_once_the_work_has_ended(desk):
    async def mail(_):
        return "mailed"

    async def equip(conversation, equipment, stack):
        equipment.tools.append(Tool("mail", "Mail.", object_schema(), Effect.EXTERNAL, mail))

    await desk.hire(report("ready"), call("mail"))
    desk.chat.says("dana", "Go.")
    async with desk.runner(equip=equip) as runner:
        await runner.once()
    assert (await answers(desk.items[0]))[1] == "not sent: this work is completed"
