"""Starting a session and going on with one: where the loop's parts are put together."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sion.agent.approval import PolicyToolset, decide
from sion.agent.events import Answered, Called, Listener, Started
from sion.agent.guards import FailureBlockingToolset, InputCheckedToolset
from sion.agent.journal import Journal, RecordingToolset, ReplayingToolset
from sion.agent.loop import TURNS_MAX_DEFAULT, Loop
from sion.agent.messages import CallResult, PersonMessage
from sion.agent.models import Model, open_model
from sion.agent.policy import LEVEL_DEFAULT, Level
from sion.agent.sessions import (
    SESSION_ID_BYTES,
    Session,
    SessionError,
    SessionRecord,
    SessionStore,
    Status,
)
from sion.agent.text import checked_text
from sion.agent.tools import Toolset
from sion.agent.tools.ledger import LedgerTools
from sion.client import Client, Wallet, Wallets
from sion.ledger.fields import short

# Scripts' conditions search this too, so it avoids the words that results are told apart by.
_SYSTEM = (
    "You are agent {agent} on a sion ledger, which enforces your charter. Do the task with your "
    "tools, then say what you did and what you could not do. A call that has an effect runs once "
    "in a session: to repeat it on purpose, change its input."
)


@dataclass(frozen=True)
class Approve:
    by: str
    request: str | None = None


@dataclass(frozen=True)
class Decline:
    by: str
    why: str
    request: str | None = None


@dataclass(frozen=True)
class Say:
    text: str


Answer = Approve | Decline | Say


@dataclass(frozen=True)
class Runtime:
    """Runs sessions against one node. Each run returns its session's record as it left it."""

    client: Client
    wallets: Wallets
    store: SessionStore
    clock: Callable[[], float] = time.time
    random_bytes: Callable[[int], bytes] = os.urandom

    async def start(
        self,
        wallet: Wallet,
        agent: bytes,
        task: str,
        model: Model,
        on_event: Listener,
        *,
        level: Level = LEVEL_DEFAULT,
        turns_max: int = TURNS_MAX_DEFAULT,
        instructions: str | None = None,
    ) -> SessionRecord:
        """`instructions` follow the runtime's own in the system prompt."""
        task, system = checked_text(task, "the task"), _SYSTEM.format(agent=short(agent))
        if instructions is not None:
            system += "\n\n" + checked_text(instructions, "the system prompt")
        await self._check_wallet(wallet, agent)
        record = SessionRecord(
            id=self.random_bytes(SESSION_ID_BYTES).hex(),
            chain=(await self.client.status()).chain,
            agent=agent.hex(),
            wallet=wallet.name,
            model=model.spec,
            level=level,
            turns_max=turns_max,
            system=system,
            task=task,
            started_seconds=self.clock(),
        )
        async with self.store.create(record, PersonMessage(task)) as session:
            on_event(Started(record))
            return await self._run(session, wallet, model, on_event)

    async def resume(
        self,
        session_id: str,
        on_event: Listener,
        answer: Answer | None = None,
        *,
        model: Model | None = None,
    ) -> SessionRecord:
        """Goes on from the last stored step, by default with the model that the session names."""
        async with self.store.take(session_id) as session:
            record = session.record
            if (chain := (await self.client.status()).chain) != record.chain:
                raise SessionError(
                    f"session {record.id} belongs to chain {record.chain[:8]}, and the node at "
                    f"{self.client.url} serves chain {chain[:8]}; name its own node with --node"
                )
            wallet = await asyncio.to_thread(self.wallets.load, record.wallet)
            await self._check_wallet(wallet, bytes.fromhex(record.agent))
            if model is None:
                if record.model is None:
                    raise SessionError(
                        f"session {record.id} got its model from a program, so only that program "
                        "can go on with it"
                    )
                model = await asyncio.to_thread(open_model, record.model)
            await self._reopen(session, answer, on_event)
            return await self._run(session, wallet, model, on_event)

    async def _reopen(self, session: Session, answer: Answer | None, emit: Listener) -> None:
        """Stores the person's answer, with a result for each call that it keeps from running."""
        record, calls = session.record, session.unanswered
        results: list[CallResult] = []
        said: list[PersonMessage] = []
        decisions = record.decisions
        match answer:
            case Approve(by, request) | Decline(by, _, request):
                approved, now = isinstance(answer, Approve), self.clock()
                decisions += (decide(session, request, approved=approved, by=by, at_seconds=now),)
                if isinstance(answer, Decline):
                    why = checked_text(answer.why, "the reason")
                    results = [CallResult(calls[0].id, "failed", f"declined by {by}: {why}")]
            case Say(text):
                said = [PersonMessage(checked_text(text, "the message"))]
                journal, reason = Journal(self.store, record.id), "a person wrote first"
                results = [await journal.result_without_running(call, reason) for call in calls]
            case None if record.status is Status.DONE:
                raise SessionError(f"session {record.id} is done; give it more to do with --say")
        record = replace(record, status=Status.RUNNING, decisions=decisions)
        await session.save(*results, *said, record=record)
        emit(Started(record))
        for call, result in zip(calls, results, strict=False):
            emit(Called(call))
            emit(Answered(result))

    async def _run(
        self, session: Session, wallet: Wallet, model: Model, emit: Listener
    ) -> SessionRecord:
        journal, agent = Journal(self.store, session.record.id), bytes.fromhex(session.record.agent)
        tools = LedgerTools(self.client, self.wallets, wallet, agent, journal).tools()
        await Loop(session, model, guarded(Toolset(tools), session, self.clock), emit).run()
        return session.record

    async def _check_wallet(self, wallet: Wallet, agent: bytes) -> None:
        account = (await self.client.agent(agent)).agent.charter.account
        if account != wallet.account:
            owner = await asyncio.to_thread(self.wallets.name_of, account)
            raise SessionError(
                f"wallet {wallet.name} is not agent {short(agent)}'s; "
                f"run the agent with its own wallet, {owner}"
            )


def guarded(toolset: Toolset, session: Session, clock: Callable[[], float]) -> Toolset:
    """A call meets these from the last to the first."""
    journal = Journal(session.store, session.record.id)
    toolset = RecordingToolset(toolset, journal)
    toolset = PolicyToolset(toolset, session, clock)
    toolset = ReplayingToolset(toolset, journal)
    toolset = FailureBlockingToolset(toolset, session)
    return InputCheckedToolset(toolset)


@asynccontextmanager
async def open_runtime(
    client: Client, wallets: Wallets, folder: Path | None = None
) -> AsyncIterator[Runtime]:
    """A runtime that keeps its sessions in `folder`, by default `$SION_HOME/agents`."""
    async with SessionStore.open(folder) as store:
        yield Runtime(client, wallets, store)
