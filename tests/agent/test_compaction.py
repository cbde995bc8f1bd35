import pytest

from sion.agent import Say, ScriptedModel, Status
from sion.agent.compaction import MESSAGES_DEFAULT, Limit
from sion.agent.messages import Call, CallResult, Note, PersonMessage, Reply, size_of
from sion.agent.models import Fault, ModelFailure
from sion.agent.policy import Effect
from sion.agent.trace import trace
from tests.agent.rigs import Replies, call, results


class Watched(ScriptedModel):
    def __init__(self, script):
        super().__init__(script)
        self.prompts = []

    async def reply(self, prompt, on_text=None):
        self.prompts.append(prompt)
        return await super().reply(prompt, on_text)


def check_pairs(messages):
    assert isinstance(messages[0], PersonMessage)
    waiting = []
    for message in messages:
        if isinstance(message, CallResult):
            assert message.call_id == waiting.pop(0)
        else:
            assert waiting == []
            waiting = [each.id for each in getattr(message, "calls", ())]
    assert waiting == []


def reading(number):
    return Reply(calls=(Call(f"c{number}", "page", {"n": number}),))


@pytest.mark.parametrize(
    ("at", "window", "limit"),
    [
        (None, None, Limit(120_000, 36)),
        (None, 100_000, Limit(180_000, None)),
        (None, 1_000_000, Limit(600_000, None)),
        (1000, 1_000_000, Limit(3000, None)),
    ],
)
def test_the_limit(at, window, limit):
    assert Limit.of(at, window) == limit


@pytest.mark.parametrize("calls_a_turn", [1, 2, 5, 20])
async def test_calls_and_results_stay_together_and_the_disk_has_them_all(rig, calls_a_turn):
    turns = 100 // calls_a_turn
    script = [
        {"calls": [call("read", n=n, m=m) for m in range(calls_a_turn)]} for n in range(turns)
    ]
    model = Watched(script)
    session = await rig.start(model, turns_max=1000)
    for prompt in model.prompts:
        check_pairs(prompt.messages)
        assert len(prompt.messages) <= MESSAGES_DEFAULT + 1
    assert len({prompt.system for prompt in model.prompts}) == 1
    assert (session.record.status, len(rig.ran)) == (Status.DONE, 100)
    roles = [each["role"] for each in trace(await rig.store.read("5e"))["messages"]]
    assert roles.count("tool") == 100


async def test_what_a_summary_always_keeps(rig):
    script = [{"say": "Ready."}] * 26 + [call("write", path=f"f{n}.md") for n in range(60)]
    model = Watched(script)
    await rig.start(model, turns_max=1000)
    for number in range(26):
        session = await rig.resume(answer=Say(f"Wish {number}:\n  keep this" + "!" * 5000))
    task, summary, *_ = model.prompts[-1].messages
    assert task == PersonMessage("Work.")
    told, calls, files, said = summary.text.split("\n\n")[1:]
    last = max(n for n in range(60) if f"f{n}.md" in calls)
    assert last >= 40
    assert calls.count("\n- write") == 40
    assert files.split("\n- ")[1:] == [f"f{n}.md" for n in range(last, last - 32, -1)]
    assert said.split("\n- ")[1:] == [
        (f"Wish {number}:\n  keep this" + "!" * 5000)[:4000] for number in range(2, 26)
    ]
    assert f'agent: → write {{"path":"f{last}.md"}}' in told
    assert session.record.status is Status.DONE


async def test_old_results_become_stubs_first_and_the_view_then_only_grows(rig):
    async def page(asked):
        return "x" * (3000 if asked.input["n"] < 4 else 300)

    rig.add("page", Effect.READ, page)
    model = Watched([call("page", n=n) for n in range(16)])
    session = await rig.start(model, compact_at_tokens=4800)
    shown = model.prompts[-1].messages
    assert len(shown) == len(session.messages) - 1
    assert "an old result of 3000 characters" in shown[2].text
    assert results(session)[0] == ("ok", "x" * 3000)
    pairs = zip(model.prompts, model.prompts[1:], strict=False)
    assert sum(new.messages[: len(old.messages)] != old.messages for old, new in pairs) == 1


@pytest.mark.parametrize("narration", [Reply("word " * 700), ModelFailure("no", Fault.REJECTED)])
async def test_a_model_tells_the_story_or_lines_stand_for_it(rig, narration):
    rig.add("page", Effect.READ)
    model = Replies(*map(reading, range(18)), narration, Reply("Over."))
    session = await rig.start(model)
    assert (model.prompts[-2].purpose, model.prompts[-2].tools) == ("compaction", ())
    summary = model.prompts[-1].messages[1]
    assert isinstance(summary, Note)
    assert summary.text.count("word") == (600 if isinstance(narration, Reply) else 0)
    assert ("result, ok: fine" in summary.text) == isinstance(narration, ModelFailure)
    assert session.record.status is Status.DONE


async def test_a_prompt_that_is_too_long_is_compacted_until_it_fits(rig):
    async def answer(prompt):
        if prompt.purpose == "compaction":
            return Reply("It read.")
        if sum(map(size_of, prompt.messages)) > 5000:
            raise ModelFailure("too long", Fault.TOO_LONG)
        return Reply("Over.")

    rig.add("page", Effect.READ, "x" * 9000)
    model = Replies(reading(1), reading(2), *[answer] * 9)
    assert (await rig.start(model)).record.status is Status.DONE
    check_pairs(model.prompts[-1].messages)


async def test_a_prompt_that_can_never_fit_is_a_model_failure(rig):
    session = await rig.start(Replies(*[ModelFailure("too long", Fault.TOO_LONG)] * 3))
    assert (session.record.status, session.record.why) == (Status.MODEL_FAILURE, "too long")


async def test_an_answer_to_a_question_is_kept_word_for_word(rig):
    answer = "Use the second account. " * 30 + "Never the first."
    model = Watched(
        [call("ask_person", question="Which?"), *(call("read", n=n) for n in range(20))]
    )
    await rig.start(model, may_ask=True)
    session = await rig.resume(answer=Say(answer))
    assert session.record.compaction.kept_from > 3
    assert any(answer in message.text for message in model.prompts[-1].messages)
