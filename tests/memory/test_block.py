"""The block in real sessions, as their model sees it."""

import json
import re
from contextlib import asynccontextmanager
from itertools import pairwise

import pytest

from sion.agent import Audience, Say
from sion.agent.events import Noticed
from sion.agent.messages import Call, Reply
from sion.memory import record
from sion.memory.block import HANDBOOK_BYTES
from sion.memory.damage import LogDamaged
from sion.memory.entries import Reverie, Todo
from sion.profiles import conversations
from sion.profiles.runtimes import open_runtimes
from tests.agent.models.remotes import APIS, served
from tests.agent.rigs import Replies
from tests.memory.rigs import ANN, fact, remember, write_page
from tests.model_servers import Answer
from tests.work.rigs import keep_profile

BRIEF = Reverie(text="Be brief.", section="style", sources=())


class Talk:
    def __init__(self, conversation, notices):
        self.conversation, self.notices = conversation, notices

    async def prompt(self, text="Hello.", *replies):
        """The last that the model is given in answering this."""
        self.conversation.models = [model := Replies(*replies, Reply("Done."))]
        await self.conversation.run(Say(text))
        return model.prompts[-1]


@pytest.fixture
def talk(helper, scripted, memory):
    @asynccontextmanager
    async def begin(**settings):
        profile, notices = await keep_profile(helper, scripted(), **settings), []
        audience = Audience(lambda event: isinstance(event, Noticed) and notices.append(event.text))
        async with (
            open_runtimes() as runtimes,
            conversations.begin(await runtimes.of(profile), profile, audience) as conversation,
        ):
            yield Talk(conversation, notices)

    return begin


def topics(prompt):
    return [each.topic for each in prompt.messages if getattr(each, "topic", None)]


def text_of(prompt):
    return "\n".join(each.text for each in prompt.messages)


async def test_each_turn_adds_only_what_changed_behind_what_a_cache_holds(talk, memory):
    async with talk() as held:
        prompts = [await held.prompt()]
        assert len(prompts[0].messages) == 1
        saved = await memory.change(lambda contents: record.add(contents, BRIEF, ANN))
        await remember(memory, fact("tea", kind="preference"))
        prompts += [await held.prompt(), await held.prompt()]
        await memory.change(lambda c: record.edit(c, saved, {"deleted": True}, ANN))
        prompts.append(await held.prompt())
    block = ["ladder", "reveries", "core memory"]
    assert list(map(topics, prompts)) == [[], block, block, [*block, "reveries"]]
    assert "reveries has lapsed" in prompts[-1].messages[-1].text
    ladder = text_of(prompts[1])
    ranks = ("the person", "the handbook", "objectives", "your reveries", "recollect", "Be brief")
    assert sorted(ranks, key=ladder.index) == list(ranks)
    for before, after in pairwise(prompts):
        assert (before.system, before.tools) == (after.system, after.tools)
        assert list(after.messages[: len(before.messages)]) == list(before.messages)


@pytest.mark.parametrize("api", APIS)
async def test_each_api_takes_the_block_and_a_request_only_grows(talk, memory, api):
    """The second turn's notes follow a tool's result, that of a question to the person."""
    await memory.change(lambda contents: record.add(contents, BRIEF, ANN))
    calls = ("todo_add", {"text": "Renew the key"}), ("ask_person", {"question": "Which?"})
    answers = Answer(calls=calls, thinking="Hm."), Answer("Done.")
    async with talk() as held, served(api, *answers) as (model, server):
        held.conversation.models = [model]
        for said in ("Hello.", "The old one.", "Thanks."):
            await held.conversation.run(Say(said))
    assert server.refusals == []
    sent = [json.dumps(body.get("messages") or body["input"]) for body in server.requests]
    assert [(each.count("Be brief."), each.count("Open todos")) for each in sent] == [
        *((1, 0), (1, 1), (1, 1))
    ]
    for before, after in pairwise(re.sub(r', "cache_control": {.*?}', "", each) for each in sent):
        assert after.startswith(before[:-1])


async def test_compaction_keeps_the_block(talk, memory):
    await memory.change(lambda contents: record.add(contents, BRIEF, ANN))
    async with talk(compact_at_tokens=1000) as held:
        for _ in range(4):
            prompt = await held.prompt("Words. " * 300, Reply("A summary."))
        assert held.conversation.record.compaction.kept_from > 3
    assert text_of(prompt).count("Be brief.") == 1


async def test_the_handbook_is_in_the_system_prompt_and_an_edit_follows(talk):
    write_page("roles/helper.md", "Do [this](../steps.md), [that](../long.md), [x](gone.md).")
    write_page("steps.md", "First, look.")
    write_page("long.md", "Long. " * (HANDBOOK_BYTES // 6))
    async with talk() as held:
        reading = Reply(calls=(Call("1", "handbook_read", {"page": "Long.md"}),))
        first = await held.prompt("Hello.", reading)
        write_page("steps.md", "First, ask.")
        second = await held.prompt()
        write_page("steps.md", "First, look.")
        third = await held.prompt()
    assert "First, look.\n\n(Not shown here: long.md;" in first.system
    assert (topics(first), first.messages[-1].text[:11]) == (["ladder"], "Long. Long.")
    assert "First, ask." in second.messages[-1].text
    assert "First, look." in third.messages[-1].text
    assert ["gone.md" in notice for notice in held.notices] == [True]


async def test_an_entry_edited_on_disk_never_reaches_the_model(talk, memory):
    await memory.change(lambda contents: record.add(contents, Todo(text="Pay bob"), ANN))
    texts = memory.log.folder / "texts"
    texts.write_bytes(texts.read_bytes().replace(b"Pay bob", b"Pay eve"))
    async with talk() as held:
        with pytest.raises(LogDamaged, match="atom 0 was edited"):
            await held.prompt()
