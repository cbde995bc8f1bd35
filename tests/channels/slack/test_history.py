from sion.channels.slack import reading
from tests.channels.hearing import texts
from tests.channels.slack.server import BOT, DANA, DIRECT, ERIN


async def test_a_gap_is_read_in_order_with_its_threads(agent, slack):
    old = (await slack.says(BOT, "Tag 1.4 or 1.5?"))["ts"]
    await slack.says(DANA, "heard", thread=old)
    await agent.heard()
    await agent.stop()
    slack.page_size = 2
    new = slack.keep(ERIN, "a")["ts"]
    for text, thread in zip("bcdef", (old, new, old, "", old), strict=True):
        slack.keep(DANA, text, thread=thread)
    slack.keep(DANA, "g", thread=new, subtype="thread_broadcast")
    slack.keep(BOT, "its own, with half a character: \ud83d")
    slack.keep(DANA, "h", DIRECT)
    slack.faults["conversations.history"] += [None, 429]
    missed = await agent.start()
    assert texts(missed) == list("abcdefgh")
    assert [each.context for each in missed[:3]] == ["", "Tag 1.4 or 1.5?", "a"]
    assert [each.text for each in missed if each.addressed] == list("bdfh")
    assert agent.troubles == []


async def test_only_so_many_threads_before_a_gap_are_looked_at(agent, slack, monkeypatch):
    monkeypatch.setattr(reading, "THREADS_BEHIND", 2)
    threads = [(await slack.says(DANA, text))["ts"] for text in ("far", "near", "nearest")]
    agent.rig.time.skip(3600)
    await agent.heard()
    await agent.stop()
    for thread, text in zip(threads, "abc", strict=True):
        slack.keep(DANA, text, thread=thread)
    assert texts(await agent.start()) == ["b", "c"]
