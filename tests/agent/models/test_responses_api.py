import pytest

from tests.agent.models.remotes import RESPONSES, prompt, reloaded, results, served
from tests.model_servers import Answer, Stream

COMPLETED = {"type": "response.completed", "response": {}}


def message(index, text, phase):
    content = [{"type": "output_text", "text": text}]
    item = {"type": "message", "id": f"msg_{index}", "phase": phase, "content": content}
    return {"type": "response.output_item.done", "output_index": index, "item": item}


async def test_nothing_is_stored_and_items_go_back_with_their_ids():
    async with served(RESPONSES, Answer("So.", [("balance", {})], thinking="Hm.")) as (
        model,
        server,
    ):
        reply = reloaded(await model.reply(prompt()))
        await model.reply(prompt(reply, *results(reply)))
    body = server.requests[1]
    assert (body["store"], body["instructions"]) == (False, "Be exact.")
    assert [item["id"].split("_")[0] for item in body["input"][1:4]] == ["rs", "msg", "fc"]
    assert all(tool["strict"] is False for tool in body["tools"])


async def test_each_message_keeps_its_phase():
    events = [message(0, "Looking.", "commentary"), message(1, "Found.", "final_answer"), COMPLETED]
    async with served(RESPONSES, Stream(events)) as (model, server):
        reply = await model.reply(prompt())
        await model.reply(prompt(reply, prompt().messages[0]))
    assert reply.text == "Looking.\n\nFound."
    phases = [item.get("phase") for item in server.requests[1]["input"]]
    assert phases == [None, "commentary", "final_answer", None]


async def test_the_models_own_refusal_is_shown():
    refusal = {"type": "response.refusal.delta", "output_index": 0, "delta": "I cannot."}
    async with served(RESPONSES, Stream([refusal, COMPLETED])) as (model, _):
        text = (await model.reply(prompt())).text
    assert text.startswith("I cannot.")
    assert "refused to answer" in text


@pytest.mark.parametrize(("effort", "word"), [("xhigh", "xhigh"), ("0", "none"), ("2000", "low")])
async def test_effort(effort, word):
    async with served(f"{RESPONSES}#{effort}", Answer("Hi.")) as (model, server):
        await model.reply(prompt())
    assert server.requests[0]["reasoning"] == {"effort": word}
