"""The journal, which keeps a call that has an effect from having it twice.

It wraps a toolset on both sides of the policy. Outside, it answers for a call that it knows, so
nobody is asked to approve what is already done. Inside, it records a call that is about to run.
"""

import msgspec
from msgspec import Struct

from sion.agent.messages import Call, CallResult
from sion.agent.policy import Effect
from sion.agent.sessions import JOURNAL, Session, SessionError, SessionStore
from sion.agent.text import checked_text
from sion.agent.tools import CallFailed, CallInDoubt, Toolset, WrappedToolset
from sion.crypto.hashing import Domain

KEY_DIGITS = 32
REPLAYED = "[replayed: this call ran once and was not repeated]"

_CALL = Domain("agent call")


def call_key(session_id: str, call: Call) -> str:
    return _CALL.digest(f"{session_id} {call.text}".encode()).hex()[:KEY_DIGITS]


class Entry(Struct, frozen=True):
    """A call that is done, or without an outcome, one that may have been."""

    key: str
    call: Call
    outcome: str | None = None
    evidence: bytes | None = None
    """What its tool needs to reconcile it."""
    lead: str | None = None
    """Where a person can look to find out."""


class Journal:
    """One session's calls. Only the session's holder changes it."""

    def __init__(self, store: SessionStore, session_id: str) -> None:
        self._store = store
        self.session_id = session_id

    def key(self, call: Call) -> str:
        return call_key(self.session_id, call)

    async def entry(self, call: Call) -> Entry | None:
        found = await self._store.scan(JOURNAL, self.session_id + self.key(call), Entry)
        return found[0] if found else None

    async def unknown(self) -> list[Entry]:
        entries = await self._store.scan(JOURNAL, self.session_id, Entry)
        return [entry for entry in entries if entry.outcome is None]

    async def begin(self, call: Call) -> None:
        await self._put(Entry(self.key(call), call))

    async def attach(self, call: Call, evidence: bytes, lead: str) -> None:
        await self._put(Entry(self.key(call), call, evidence=evidence, lead=lead))

    async def finish(self, call: Call, outcome: str) -> None:
        await self._put(Entry(self.key(call), call, outcome))

    async def clear(self, call: Call) -> None:
        key = (self.session_id + self.key(call)).encode()
        await self._store.write(lambda tables: tables.delete(JOURNAL, key))

    async def result_without_running(self, call: Call, reason: str) -> CallResult:
        """For a call that its run left unanswered, and that is not to be tried now."""
        entry = await self.entry(call)
        if entry is None:
            return CallResult(call.id, "not run", f"not run: {reason}")
        if entry.outcome is None:
            return CallResult(call.id, "unknown", "outcome unknown: its run was interrupted")
        return CallResult(call.id, "ok", entry.outcome)

    async def _put(self, entry: Entry) -> None:
        key, value = (self.session_id + entry.key).encode(), msgspec.json.encode(entry)
        await self._store.write(lambda tables: tables.put(JOURNAL, key, value))


async def settle(session: Session, key_prefix: str, happened: str | None, by: str) -> Entry:
    """Takes a person's word for what came of a call in doubt: `happened`, or with None, nothing."""
    journal, prefix = Journal(session.store, session.record.id), key_prefix.strip().lower()
    found = [entry for entry in await journal.unknown() if prefix and entry.key.startswith(prefix)]
    if len(found) != 1:
        raise SessionError(
            f"{len(found) or 'no'} calls of unknown outcome have a key that starts with "
            f"{key_prefix[:40]!r}; `sion agent settle {journal.session_id}` lists them"
        )
    (entry,) = found
    if happened is None:
        await journal.clear(entry.call)
    else:
        outcome = checked_text(happened, "the outcome")
        await journal.finish(entry.call, f"settled by {by}: {outcome}")
    return entry


class ReplayingToolset(WrappedToolset):
    """Replays a call that is done, and holds one that may be."""

    def __init__(self, inner: Toolset, journal: Journal) -> None:
        super().__init__(inner)
        self._journal = journal

    async def call(self, call: Call) -> str:
        if self.tools[call.tool].effect is not Effect.READ:
            entry = await self._journal.entry(call)
            if entry and (outcome := await self._outcome(entry)) is not None:
                return f"{REPLAYED} {outcome}"
        return await self.inner.call(call)

    async def _outcome(self, entry: Entry) -> str | None:
        if entry.outcome is not None:
            return entry.outcome
        reconcile = self.tools[entry.call.tool].reconcile
        if reconcile is None:
            raise CallInDoubt(
                "this call was started before and may have had its effect, so it is held until a "
                f"person runs `sion agent settle {self._journal.session_id} {entry.key[:8]}`"
            )
        outcome = None if entry.evidence is None else await reconcile(entry.evidence)
        if outcome is None:
            await self._journal.clear(entry.call)
        else:
            await self._journal.finish(entry.call, outcome)
        return outcome


class RecordingToolset(WrappedToolset):
    """Stores a call as unknown before it runs, where anything but a clear ending leaves it."""

    def __init__(self, inner: Toolset, journal: Journal) -> None:
        super().__init__(inner)
        self._journal = journal

    async def call(self, call: Call) -> str:
        if self.tools[call.tool].effect is Effect.READ:
            return await self.inner.call(call)
        await self._journal.begin(call)
        try:
            outcome = await self.inner.call(call)
        except CallFailed:
            await self._journal.clear(call)
            raise
        await self._journal.finish(call, outcome)
        return outcome
