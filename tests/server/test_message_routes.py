import asyncio
import base64

from sion.agent.policy import Level
from sion.chat.hearing import WORDS_BYTES_MAX
from sion.server import streams, turns
from sion.server.messages import MESSAGE_BYTES_MAX
from tests.server.served import PAY, events_of, token_of

SEND = "POST /v1/profiles/helper/messages"


async def test_a_conversation_is_one_session_also_after_a_restart(served, scripted):
    served.keep(scripted({"say": "One."}, {"say": "Two."}))
    first = await served(SEND, {"text": "Count."})
    other = await served(SEND, {"text": "Count."})
    await served.restart()
    second = await served.say("Go on.", first["conversation"], to="Helper")
    assert (first["said"], other["said"], second["said"]) == ("One.", "One.", "Two.")
    assert other["session"] != first["session"] == second["session"]
    assert "agent: Two." in second["lines"]
    shown = await served(f"GET /v1/sessions/{first['session']}")
    assert (shown["status"], shown["said"]) == ("done", "Two.")
    assert [each["content"] for each in shown["messages"]] == ["Count.", "One.", "Go on.", "Two."]


async def test_a_stream_tells_of_the_turn_as_it_goes(served, scripted):
    served.keep(scripted({"call": "ledger_balance"}, {"say": "All\n\ndata: well.", "pace_ms": 1}))
    async with served.stream("Look.") as response:
        events = await events_of(response)
    assert [name for name, _ in events] == ["session", "tool", "delta", "delta", "delta", "done"]
    begun, called, *pieces, done = (data for _, data in events)
    assert "".join(each["text"] for each in pieces) == done["said"] == "All\n\ndata: well."
    assert (begun["session"], called["tool"]) == (done["session"], "ledger_balance")


async def test_only_some_tokens_decide(served, scripted):
    served.keep(scripted(PAY, {"when": "paid:", "say": "Paid."}), level=Level.L5)
    talker, approver = token_of("helper"), token_of("helper", may_decide=True)
    asked = await served.say("Pay bob.", token=talker)
    assert (asked["status"], asked["waiting"]["tool"]) == ("needs approval", "ledger_pay")
    for text in ("/approve", "/approve always", "/decline no"):
        for stream in (False, True):
            await served.say(text, status=403, token=talker, stream=stream)
    assert (await served.say("/approve", token=approver))["said"] == "Paid."
    (decision,) = (await served(f"GET /v1/sessions/{asked['session']}"))["decisions"]
    assert decision["by"].startswith("token:")
    assert decision["approved"]


async def test_a_turn_outlasts_its_client(served, listener, monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.01)
    served.keep("local:any")
    listener.go.clear()
    async with served.stream("Think.") as response:
        await response.content.readuntil(b": keep-alive\n\n")
        await listener.asked.wait()
        response.close()
    listener.go.set()
    session = await served.chats.session_of("helper", "http:talk")

    await served.say("/title Queued behind it")
    assert (await served(f"GET /v1/sessions/{session}"))["said"] == "Noted."


async def test_too_many_turns_are_refused_but_stop_is_not(served, listener, scripted, monkeypatch):
    monkeypatch.setattr(turns, "PROFILE_TURNS_MAX", 1)
    served.keep("local:any")
    served.keep(scripted({"say": "Here."}), "other")
    listener.go.clear()
    running = asyncio.create_task(served.say("Think."))
    await listener.asked.wait()
    async with served.request(SEND, {"text": "Me too.", "stream": True}) as response:
        assert (response.status, response.headers["Retry-After"]) == (429, "1")
    assert (await served.say("There?", to="other"))["said"] == "Here."
    await served.say("/stop")
    assert (await running)["status"] == "stopped"
    listener.go.set()
    assert (await served.say("Me too.", "later"))["said"] == "Noted."


async def test_stopping_the_server_leaves_a_session_able_to_go_on(served, listener, monkeypatch):
    monkeypatch.setattr(turns, "GRACE_SECONDS", 0)
    served.keep("local:any")
    listener.go.clear()
    async with served.stream("Remember heron.") as response:
        await listener.asked.wait()
        await served.stop()
        name, data = (await events_of(response))[-1]
    assert (name, data["status"]) == ("error", 503)
    listener.go.set()
    await served.restart()
    assert (await served.say("Go on."))["said"] == "Noted."
    assert "heron" in listener.last_read


async def test_a_bad_message_is_refused(served):
    for body, cause in (
        (b'{"text": ', "one JSON object"),
        (b'{"text": 1}', "$.text"),
        (b'{"message": "Hi"}', "unknown field `message`"),
        (b'{"text": " "}', "empty"),
        (b'{"text": "Hi", "conversation": "a\\nb"}', "printable"),
        (b'{"files": [{"name": "a", "content": "!"}]}', "base64"),
    ):
        assert cause in await served(SEND, status=400, data=body)
    assert "at most" in await served.say("a" * (WORDS_BYTES_MAX + 1), status=413)

    async def pieces():
        yield bytes(MESSAGE_BYTES_MAX + 1)

    assert "at most" in await served(SEND, status=413, data=pieces())
    assert "no profile nobody" in await served.say("Hi", to="nobody", status=404)


async def test_files_go_in_and_out(served, scripted, tmp_path):
    (workspace := tmp_path / "work").mkdir()
    (workspace / "a b#.html").write_text("<script>")
    share = {"call": "share_file", "input": {"path": "a b#.html"}}
    served.keep(scripted(share, {"say": "Here."}), workspace=str(workspace))
    served.keep(scripted(), "other")
    sent = {"name": "../notes.txt", "content": base64.b64encode(b"Mine").decode()}
    answer = await served.say("Swap.", files=[sent], token=(token := token_of("helper")))
    assert [each.read_bytes() for each in workspace.rglob("*notes.txt")] == [b"Mine"]

    (file,) = answer["files"]
    assert (await served(f"GET /v1/sessions/{answer['session']}"))["files"] == [file]
    (workspace / "a b#.html").unlink()
    async with served.request(f"GET {file['url']}", token=token) as response:
        assert (await response.read(), file["size"]) == (b"<script>", 8)
        assert response.headers["Content-Disposition"].startswith("attachment")
        assert response.content_type == "application/octet-stream"
    await served(f"GET {file['url']}", status=401, token=token_of("other"))
    await served(f"GET {file['url']}x", status=404)
