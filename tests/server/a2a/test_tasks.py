import asyncio
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from a2a.client import A2AClientError
from a2a.helpers.proto_helpers import new_data_part
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors

from sion.agent import Level
from sion.server.a2a import content, tasks
from tests.agent.rigs import call
from tests.server.a2a.rig import QUESTION, SLOW, assembled, message, peer_at, text_of
from tests.server.served import PAY, token_of


async def writing(peer, **more):
    """A task whose model has begun to write, and the rest of its stream."""
    events = peer.streaming.send_message(message("Count.", **more))
    task = (await anext(events)).task
    while not (await anext(events)).HasField("artifact_update"):
        pass
    return task, events


async def test_a_context_is_one_streamed_conversation(served, scripted, either):
    served.keep(
        scripted(
            call("ledger_balance"),
            {"say": "I have twenty dollars.", "pace_ms": 1},
            {"when": "my name is ann", "say": "You are Ann."},
        )
    )
    events = await either.stream("My name is Ann. What do you have?")
    task = events[0].task
    statuses = [each.status_update.status for each in events if each.HasField("status_update")]
    pieces = [each.artifact_update for each in events if each.HasField("artifact_update")]
    assert task.status.state == a2a.TASK_STATE_SUBMITTED
    assert [(each.state, text_of(each.message)) for each in statuses] == [
        (a2a.TASK_STATE_WORKING, ""),
        (a2a.TASK_STATE_WORKING, "Calling ledger_balance."),
        (a2a.TASK_STATE_COMPLETED, ""),
    ]
    assert len(pieces) > 2
    assert [each.last_chunk for each in pieces] == [False] * (len(pieces) - 1) + [True]
    assert assembled(events) == {"answer": "I have twenty dollars."}
    kept = await either.get(task)
    assert [text_of(each) for each in kept.artifacts] == ["I have twenty dollars."]
    assert [text_of(each) for each in kept.history] == ["My name is Ann. What do you have?"]
    assert not (await either.get(task, history_length=0)).history

    later = await either.stream("Who am I?", context_id=task.context_id)
    assert later[0].task.id != task.id
    assert assembled(later) == {"answer": "You are Ann."}
    assert text_of((await either.send("Who am I?")).artifacts[0]) == "I have twenty dollars."
    with pytest.raises(errors.UnsupportedOperationError, match="completed"):
        await either.send("More.", task_id=task.id)
    with pytest.raises(errors.TaskNotCancelableError):
        await either.cancel(task)
    with pytest.raises(errors.UnsupportedOperationError):
        await anext(either.subscribe(task))


async def test_a_question_is_answered_in_its_task(served, scripted, either):
    served.keep(scripted(QUESTION, {"when": "green", "say": "So be it."}))
    asked = await either.send("Paint it.")
    assert asked.status.state == a2a.TASK_STATE_INPUT_REQUIRED
    assert text_of(asked.status.message) == "Which colour?"
    first, last = [each async for each in either.subscribe(asked)]
    assert first.task.status == last.status_update.status == asked.status
    with pytest.raises(errors.InvalidParamsError, match="another context"):
        await either.send("Green.", task_id=asked.id, context_id="elsewhere")
    done = await either.send("Green.", task_id=asked.id)
    assert (done.id, done.status.state) == (asked.id, a2a.TASK_STATE_COMPLETED)
    assert list(map(text_of, done.history)) == ["Paint it.", "Which colour?", "Green."]
    assert text_of(done.artifacts[0]) == "So be it."


async def test_another_agent_cannot_have_it_pay_unasked(served, scripted, helper, peer):
    """At L6 only a taint holds a payment."""
    served.keep(scripted(PAY, {"say": "Paid."}), level=Level.L6)
    async with peer_at(served, token=token_of("helper")) as guest:
        task = await guest.send("Pay bob.")
        assert task.status.state == a2a.TASK_STATE_INPUT_REQUIRED
        asked = task.status.message.parts[1].data.struct_value
        assert (asked["tool"], asked["input"]["amount"]) == ("ledger_pay", "2")
        with pytest.raises(A2AClientError, match="403"):
            await guest.send("/approve", task_id=task.id)
    for words in ("Yes, go on.", "/approve 00000000", "/approve always"):
        with pytest.raises(errors.InvalidParamsError, match=f"/approve {asked['request']}"):
            await peer.send(words, task_id=task.id)
    assert await helper.remaining_usd() == 20
    async with peer_at(served, "0.3", token_of("helper", may_decide=True)) as approver:
        for _ in range(2):
            done = await approver.send("/approve", task_id=task.id, message_id="once")
            assert text_of(done.artifacts[0]) == "Paid."
    assert await helper.remaining_usd() == 18


async def test_a_decision_reaches_only_its_own_task_s_call(served, scripted, helper, peer):
    dearer = call("ledger_pay", to="bob", amount="9", purpose="more")
    served.keep(scripted(PAY, dearer, {"when": "too dear", "say": "Left unpaid."}))
    first = await peer.send("Pay bob.")
    second = await peer.send("/approve", context_id=first.context_id)  # here it is only words
    assert second.status.message.parts[1].data.struct_value["input"]["amount"] == "9"
    stale = await peer.send("/approve", task_id=first.id)
    assert stale.status.state == a2a.TASK_STATE_REJECTED
    declined = await peer.send("/decline too dear", task_id=second.id)
    assert text_of(declined.artifacts[0]) == "Left unpaid."
    assert await helper.remaining_usd() == 20


async def test_a_confidential_call_is_shown_before_it_is_approved(served, scripted, helper, peer):
    served.keep(scripted(PAY, {"say": "Paid."}), confidential=True)
    async with peer_at(served, token=token_of("helper")) as guest:
        task = await guest.send("Pay.")
    assert task.status.state == a2a.TASK_STATE_INPUT_REQUIRED
    assert "hosting" not in str(task)
    with pytest.raises(errors.InvalidParamsError, match="/show"):
        await peer.send("/approve", task_id=task.id)
    assert "hosting" in text_of((await peer.send("/show", task_id=task.id)).status.message)
    assert "Paid." not in str(await peer.send("/approve", task_id=task.id))
    assert await helper.remaining_usd() == 18
    assert text_of((await peer.send("/show", context_id=task.context_id)).artifacts[0]) == "Paid."


async def test_an_approver_s_confidential_answer_reaches_no_other_token(served, scripted, peer):
    served.keep(scripted({"say": "heron"}), confidential=True)
    task = await peer.send("Which bird?")
    async with peer_at(served, token=token_of("helper")) as guest:
        (listed,) = (await guest.list(include_artifacts=True)).tasks
    assert listed.status.state == a2a.TASK_STATE_COMPLETED
    assert "heron" not in str(listed)
    assert (await served(f"GET /v1/sessions/{task.metadata['session']}"))["said"] == "heron"


async def test_a_context_hears_new_words_after_its_tasks_are_deleted(served, scripted, sion_home):
    served.keep(scripted({"say": "One."}, {"say": "Two."}))
    for said in ("One.", "Two."):
        async with peer_at(served) as peer:
            assert text_of((await peer.send("Next.", context_id="c")).artifacts[0]) == said
        await served.stop()
        shutil.rmtree(sion_home / "a2a")
        await served.restart()


async def test_cancelling_ends_that_task_alone(served, scripted, either):
    served.keep(scripted(SLOW))
    running, events = await writing(either)
    queued = await either.send("And then.", context_id=running.context_id, at_once=True)
    assert (await either.cancel(queued)).status.state == a2a.TASK_STATE_CANCELED
    with pytest.raises(errors.UnsupportedOperationError, match="working"):
        await either.send("Faster.", task_id=running.id)
    again = either.subscribe(running)
    seen = [await anext(again)]
    assert seen[0].task.status.state == a2a.TASK_STATE_WORKING
    assert assembled(seen)["answer"].startswith("One")

    assert (await either.cancel(running)).status.state == a2a.TASK_STATE_CANCELED
    seen += [each async for each in again]
    assert assembled(seen) == {"answer": ""}
    for last in (seen[-1], [each async for each in events][-1]):
        assert last.status_update.status.state == a2a.TASK_STATE_CANCELED


async def test_a_task_that_waits_outlasts_a_failed_reply_and_can_be_cancelled(
    served, scripted, peer
):
    served.keep(script := scripted(QUESTION))
    task = await peer.send("Paint it.")
    Path(script.removeprefix("script:")).unlink()  # noqa: ASYNC240
    status = (await peer.send("Red.", task_id=task.id)).status
    assert status.state == a2a.TASK_STATE_INPUT_REQUIRED
    assert "cannot work" in text_of(status.message)
    await peer.cancel(task)
    assert (await peer.get(task)).status.state == a2a.TASK_STATE_CANCELED


async def test_files_and_data_go_in_and_files_come_out(served, scripted, either, tmp_path):
    (workspace := tmp_path / "workspace").mkdir()
    (workspace / "chart.png").write_bytes(picture := bytes(range(256)))
    served.keep(
        scripted(
            call("read_file", path="inbox/notes.txt"),
            call("share_file", path="chart.png") | {"when": "remember the milk"},
            call("ledger_balance") | {"unless": '{"order":"a-17"}'},
            {"when": "not fetched: " + served.url, "say": "Here."},
        ),
        workspace=str(workspace),
    )
    events = await either.stream(
        a2a.Part(raw=b"Remember the milk.", filename="../../notes.txt"),
        a2a.Part(url=f"{served.url}/health"),
        new_data_part({"order": "a-17"}),
    )
    task = await either.get(events[0].task)
    answer, (file,) = text_of(task.artifacts[0]), task.artifacts[1].parts
    assert (answer, file.raw, file.media_type) == ("Here.", picture, "image/png")
    assert task.artifacts[1] == events[-2].artifact_update.artifact
    assert "ledger_balance" not in str(events)
    assert not any(part.raw for part in task.history[0].parts)
    async with served.request("GET /metrics") as metrics:
        assert 'route="health"' not in await metrics.text()


def test_files_past_an_answer_s_room_are_named_and_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(content, "ARTIFACT_BYTES_MAX", 5)
    for name in "ab":
        (tmp_path / name).write_bytes(b"1234")
    a, b, c = content.artifacts_of([tmp_path / name for name in "abc"])
    assert (a.parts[0].raw, b.name) == ("MTIzNA==", "b")
    assert "left out" in b.parts[0].text
    assert "cannot be read" in c.parts[0].text


async def test_a_message_that_is_sent_again_is_one_task(peer):
    sent = await asyncio.gather(*(peer.send("Hello?", message_id="m") for _ in range(3)))
    assert {each.id for each in sent} == {(await peer.send("Hello?", message_id="m")).id}
    assert (await peer.send("Other words.", message_id="m")).id != sent[0].id
    assert (await peer.list()).total_size == 2


async def test_a_run_that_does_not_finish_fails_its_task(served, scripted, peer):
    served.keep(scripted(*[call("ledger_balance")] * 3), turns_max=1)
    task = await peer.send("Paint it.")
    assert task.status.state == a2a.TASK_STATE_FAILED
    assert "all the steps" in text_of(task.status.message)


async def test_too_many_tasks_are_refused(served, scripted, peer, monkeypatch):
    monkeypatch.setattr(tasks, "ACTIVE_MAX", 1)
    served.keep(scripted(SLOW))
    task = await peer.send("Count.", at_once=True)
    with pytest.raises(A2AClientError, match="429"):
        await peer.send("Count.")
    await peer.cancel(task)
    assert (await peer.send("Count.", at_once=True)).status.state == a2a.TASK_STATE_SUBMITTED


async def test_tasks_outlast_a_restart_and_nothing_runs_twice(served, listener, scripted):
    served.keep(scripted(QUESTION, {"say": "So be it."}), "painter")
    served.keep("local:any")
    async with peer_at(served, base="/v1/profiles/painter") as peer:
        asked = await peer.send("Paint it.")
    listener.go.clear()
    async with peer_at(served) as peer:
        events = peer.streaming.send_message(message("First words."))
        running = (await anext(events)).task
        await listener.asked.wait()
        queued = await peer.send("Second words.", context_id=running.context_id, at_once=True)
        await served.stop()
        with pytest.raises(errors.InternalError, match=f"{running.id} goes on"):
            _ = [each async for each in events]
    await served.restart()
    listener.go.set()
    async with peer_at(served) as peer:
        for task in (queued, running):
            assert text_of((await peer.ended(task)).artifacts[0]) == "Noted."
    read = listener.last_read
    assert (read.count("First words."), read.count("Second words.")) == (1, 1)
    assert read.index("First words.") < read.index("Noted.") < read.index("Second words.")
    async with peer_at(served, base="/v1/profiles/painter") as peer:
        assert text_of((await peer.send("Red.", task_id=asked.id)).artifacts[0]) == "So be it."


async def test_a_task_that_was_left_too_long_is_not_taken_up(served, scripted, peer, monkeypatch):
    served.keep(scripted(SLOW))
    task = await peer.send("Count.", at_once=True)
    monkeypatch.setattr(tasks, "RESUME_AGE_MAX", timedelta(0))
    await served.restart()
    async with peer_at(served) as later:
        assert (await later.get(task)).status.state == a2a.TASK_STATE_FAILED
