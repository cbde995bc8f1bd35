"""Holding a session's payments to its project."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

from sion.agent import Conversation
from sion.agent.journal import Journal
from sion.agent.messages import Call
from sion.agent.tools import CallInDoubt, Output, Tool, as_output, failing_as
from sion.agent.tools.ledger import ledger_tools
from sion.agent.transactions import Sender
from sion.client import Client, Result, Signed, parse_usd
from sion.client.sentences.phrases import usd
from sion.errors import SionError
from sion.profiles.runtimes import Runtimes
from sion.profiles.store import Profiles
from sion.work.projects.accounts import Account
from sion.work.projects.project import Hold
from sion.work.projects.store import Book
from sion.work.projects.wording import entry_by

_ATTEMPT_BYTES = 8


@dataclass(frozen=True)
class Payments:
    account: Account
    conversation: Conversation

    def tool(self) -> Tool:
        return replace(
            _pay_tool(self.conversation.sender), run=self._pay, reconcile=self._reconcile
        )

    async def _pay(self, call: Call) -> str | Output:
        with failing_as("not sent"):
            await self._hold(call)
        return await _pay_tool(self.conversation.sender).run(call)

    async def _reconcile(self, evidence: bytes) -> str | Output | None:
        """A payment can always be looked up, and is sent again only if a new one could be."""
        sender = self.conversation.sender

        async def before_resending() -> None:
            try:
                unknown = await sender.journal.unknown()
                await self._hold(next(each.call for each in unknown if each.evidence == evidence))
            except SionError as error:
                raise CallInDoubt(f"it has not run, and is not sent again: {error}") from None

        return await _find_out(sender, evidence, before_resending)

    async def _hold(self, call: Call) -> None:
        conversation, amount = self.conversation, parse_usd(call.input["amount"])
        what = f"{usd(amount)} to {call.input['to']}: {call.input['purpose']}"
        hold = Hold(
            conversation.record.id,
            conversation.sender.journal.key(call),
            conversation.runtime.random_bytes(_ATTEMPT_BYTES).hex(),
            entry_by(conversation, self.account.clock(), "payment", what, amount),
        )

        def count(book: Book) -> None:
            project, same_call = book.project, (hold.session, hold.call_key)
            project.holds = [h for h in project.holds if (h.session, h.call_key) != same_call]
            if why := project.why_closed(self.account.clock()):
                raise SionError(why)
            project.check_room(amount)
            if not project.budget:  # even a payment of nothing has a fee
                raise SionError(f"project {project.key} has no budget")
            project.holds.append(hold)

        await self.account.change(count)


async def look_up_doubts(account: Account, runtimes: Runtimes) -> None:
    """Asks the ledger about the payments that ended sessions left in doubt. It sends nothing."""
    project = await account.project()
    for hold in project.holds:
        # Its session is running, or the ledger cannot tell yet: it stays counted.
        with suppress(SionError, CallInDoubt):
            profile = await asyncio.to_thread(Profiles().load, project.profile)
            async with account.sessions.take(hold.session) as session:
                if (record := session.record).chain != profile.chain:
                    continue
                runtime, journal = await runtimes.of(profile), Journal(session.store, record.id)
                wallet = await asyncio.to_thread(runtime.wallets.load, record.wallet)
                way = runtime.client, runtime.wallets, wallet, bytes.fromhex(record.agent)
                await _look_up(Sender(*way, journal, runtime.batcher), hold.call_key)


async def _look_up(sender: Sender, call_key: str) -> None:
    async def never() -> None:
        raise CallInDoubt("it has not run, and still can")

    for entry in await sender.journal.unknown():
        if entry.key == call_key and entry.evidence is not None:
            if (found := await _find_out(sender, entry.evidence, never)) is None:
                await sender.journal.clear(entry.call)
            else:
                await sender.journal.finish(entry.call, as_output(found))


async def _find_out(
    sender: Sender, evidence: bytes, before_resending: Callable[[], Awaitable[None]]
) -> str | Output | None:
    gated = cast("Client", _GatedClient(sender.client, before_resending))
    reconcile = _pay_tool(replace(sender, client=gated)).reconcile
    assert reconcile
    return await reconcile(evidence)


def _pay_tool(sender: Sender) -> Tool:
    return next(tool for tool in ledger_tools(sender) if tool.name == "ledger_pay")


@dataclass(frozen=True)
class _GatedClient:
    """Reads as its client does, and submits only once `admit` has returned."""

    client: Client
    admit: Callable[[], Awaitable[None]]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.client, name)

    async def submit(self, signed: Signed) -> list[Result]:
        await self.admit()
        return await self.client.submit(signed)
