import asyncio
import sys
from contextlib import asynccontextmanager

import pytest

from sion.agent import Status
from sion.agent.messages import Call, CallResult, PersonMessage, Reply
from sion.agent.sessions import SESSIONS, STORE_VERSION, SessionError, SessionStore
from sion.store.files import InUse, StoreError
from sion.store.records import Records
from tests.agent.rigs import SESSION, session_record

TASK = PersonMessage("Work.")


@asynccontextmanager
async def created(store, record):
    async with store.new(record) as session:
        await session.save(TASK)
        yield session


async def test_results_keep_call_order_however_they_were_stored(store):
    reply = Reply(calls=tuple(Call(name, "read", {"big": 10**30}) for name in "abcd"))
    a, b, c, d = (CallResult(name, "ok", name) for name in "abcd")
    async with created(store, session_record()) as session:
        await session.save(reply, a, c, d)
        assert session.unanswered == [reply.calls[1]]
        await session.save(b, *[TASK] * 300, Reply("Over."))
    async with store.take(SESSION) as loaded:
        expected = [TASK, reply, a, b, c, d, *[TASK] * 300, Reply("Over.")]
        assert loaded.messages == session.messages == expected
        assert (loaded.turn, loaded.unanswered) == (2, [])


async def test_one_holder_at_a_time(store):
    async with created(store, session_record()):
        with pytest.raises(InUse, match=f"session {SESSION} is running"):
            async with store.take(SESSION):
                pass
        assert [each.status for each in await store.sessions()] == [Status.RUNNING]
    assert [each.status for each in await store.sessions()] == [Status.INTERRUPTED]


async def test_finding_and_listing(store):
    for started, identifier in enumerate(("ab1", "ff0", "ab2")):
        record = session_record(identifier.ljust(16, "0"), started_seconds=started)
        async with created(store, record):
            pass
    assert [each.id[:3] for each in await store.sessions()] == ["ab2", "ff0", "ab1"]
    assert (await store.find(" AB2 ")).started_seconds == 2
    with pytest.raises(SessionError, match="2 sessions start with ab"):
        await store.find("ab")
    for text in ("", "cc", "../ab1", "a" * 1000):
        with pytest.raises(SessionError, match="there is no session"):
            await store.find(text)


async def test_files_are_private(store, sion_home):
    async with created(store, session_record()):
        assert {path.stat().st_mode & 0o077 for path in sion_home.rglob("*")} == {0}


async def test_a_damaged_record_is_reported(store):
    await store.write(lambda tables: tables.put(SESSIONS, SESSION.encode(), b"{"))
    with pytest.raises(StoreError, match="is damaged"):
        await store.sessions()


async def test_a_newer_store_is_refused(tmp_path):
    Records(tmp_path / "sessions", STORE_VERSION + 1, ()).close()
    with pytest.raises(StoreError, match="upgrade sion"):
        async with SessionStore.open(tmp_path):
            pass


async def test_another_process_sees_the_holder_and_no_file_is_left(store):
    async def statuses():
        command = (sys.executable, "-m", "sion", "agent", "sessions")
        process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        return [line.split()[2] for line in (await process.communicate())[0].decode().splitlines()]

    before = set(store.folder.rglob("*"))
    async with created(store, session_record(started_seconds=1)):
        async with created(store, session_record("f" * 16)):
            await store.sessions()
        assert await statuses() == ["running", "interrupted"]
    assert set(store.folder.rglob("*")) == before
