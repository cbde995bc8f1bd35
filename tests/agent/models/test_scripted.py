import pytest

from sion.agent import ScriptedModel, open_model
from sion.agent.messages import Call, CallResult, PersonMessage, Reply
from sion.agent.models import Prompt
from sion.errors import SionError


async def says(model, count, *messages, system=""):
    messages = list(messages)
    for _ in range(count):
        messages.append(await model.reply(Prompt(system, messages, ())))
    return [reply.text for reply in messages[-count:]]


async def test_the_cursor_only_advances_and_belongs_to_the_session():
    model = ScriptedModel([{"when": "one", "say": "early"}, {"say": "one"}, {"say": "two"}])
    assert await says(model, 4) == ["one", "two", "(end of script)", "(end of script)"]
    assert await says(model, 1) == ["one"]


@pytest.mark.parametrize("text", ["SYSTEM", "strasse", "said", 'pay {"to":"bob"}', "result"])
async def test_conditions_search_everything_in_any_case(text):
    history = (
        PersonMessage("Straße"),
        Reply("Said", (Call("c", "pay", {"to": "bob"}),), model_state="0"),
        CallResult("c", "failed", "Result"),
    )
    script = [
        {"unless": text, "say": "no"},
        {"when": text, "unless": text, "say": "no"},
        {"when": text, "unless": "absent", "say": "yes"},
    ]
    assert await says(ScriptedModel(script), 1, *history, system="system") == ["yes"]


async def test_pace_is_for_each_word():
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    await says(ScriptedModel([{"say": "one two three", "pace_ms": 500}], sleep=sleep), 1)
    assert waits == [0.5] * 3


def test_a_spec_opens_the_same_file_from_any_folder(tmp_path, monkeypatch):
    (tmp_path / "a:b.json").write_text("[]")
    monkeypatch.chdir(tmp_path)
    assert open_model("script:a:b.json").spec == f"script:{tmp_path}/a:b.json"


@pytest.mark.parametrize("spec", ["", "script", "script:", "pay.json", "other:model"])
def test_a_bad_spec(spec):
    with pytest.raises(SionError, match="script:FILE"):
        open_model(spec)
