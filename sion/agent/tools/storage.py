"""The tools through which an agent pays a provider to store a workspace file."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sion.agent.messages import Call, compact_json
from sion.agent.policy import Effect
from sion.agent.tools import CallFailed, Tool, failing_as, object_schema
from sion.agent.tools.ledger import USD_SCHEMA
from sion.agent.transactions import Sender, note_of
from sion.agent.workspace import Workspace
from sion.client import CloseDeal, Deal, DealTerms, Found, PostDeal, Result, deal_id, parse_usd
from sion.client.names import find_account
from sion.errors import SionError
from sion.ledger.fields import readable
from sion.ledger.money import format_usd
from sion.storage.content import describe
from sion.storage.locators import local_locator
from sion.storage.offers import ACCEPT_WITHIN_PULSES, deal_status, missed_rounds, usual_collateral
from sion.storage.posted import copy_path, drop_copy, note_posted
from sion.store.files import write_file

FILE_BYTES_MAX = 256 << 20
DEALS_LISTED_MAX = 20

_TEXT = {"type": "string"}
_KEEP_SCHEMA = object_schema(
    {"provider": {"type": "string", "description": "A name or id. Else anyone may take it."}},
    path=_TEXT,
    price=USD_SCHEMA,
    rounds={"type": "integer"},
)


def storage_tools(sender: Sender, workspace: Workspace) -> list[Tool]:
    storage = _Storage(sender, workspace)
    return [
        Tool(
            "storage_keep",
            "Pay a price for each round of 16 Pulses in which a provider proves that it has a "
            "file. Pieces of the file become public.",
            _KEEP_SCHEMA,
            Effect.SPEND,
            storage.keep,
            storage.reconcile_keep,
            paths=storage.paths,
        ),
        Tool(
            "storage_deals",
            "Your storage deals, or one by its id.",
            object_schema({"deal": _TEXT}),
            Effect.READ,
            storage.deals,
        ),
        Tool(
            "storage_close",
            "Close a deal that is unaccepted, ended or abandoned. The rest goes to your backer.",
            object_schema(deal=_TEXT),
            Effect.WRITE,
            storage.close,
            storage.reconcile_close,
        ),
    ]


@dataclass(frozen=True)
class _Storage:
    sender: Sender
    workspace: Workspace

    def paths(self, call: Call) -> Sequence[str]:
        with suppress(CallFailed):
            return [self.workspace.tree.locate(call.input["path"])]
        return []

    async def keep(self, call: Call) -> str:
        # Named after the call, so that a second try replaces what a killed one left.
        copy = copy_path(self.sender.journal.key(call))
        try:
            with failing_as("not sent"):
                posting = await self._posting(call.input, copy)
            result = await self.sender.carry_out(call, posting, copy.name.encode())
        except CallFailed:
            await asyncio.to_thread(_remove, copy)
            raise
        return await self._kept(result, copy)

    async def _posting(self, given: dict[str, Any], copy: Path) -> PostDeal:
        sender, price, rounds = self.sender, parse_usd(given["price"]), int(given["rounds"])
        await sender.check_budget(price * rounds)
        provider = None
        if "provider" in given:
            provider = await find_account(sender.client, sender.wallets, given["provider"])
        data, marks = await self.workspace.read_bytes(given["path"], FILE_BYTES_MAX)
        if marks.confidential:
            raise SionError("the file is confidential, and proofs would publish pieces of it")
        if not data:
            raise SionError("the file is empty, and a deal is for at least one byte")
        try:
            await asyncio.to_thread(write_file, copy, data)
            content = await asyncio.to_thread(describe, copy, sender.wallet.account)
        except OSError as error:
            raise SionError(f"cannot keep a copy for the provider: {error.strerror}") from None
        terms = DealTerms(
            content.root,
            content.leaves,
            price,
            rounds,
            accept_by=(await sender.client.status()).pulse + ACCEPT_WITHIN_PULSES,
            collateral=usual_collateral(provider, price * rounds),
            locator=local_locator(copy, content.possession or b""),
        )
        return PostDeal(terms, provider, sender.agent)

    async def reconcile_keep(self, evidence: bytes) -> str | None:
        copy = copy_path(note_of(evidence).decode())
        if result := await self.sender.recover_success(evidence):
            return await self._kept(result, copy)
        await asyncio.to_thread(_remove, copy)
        return None

    async def _kept(self, result: Result, copy: Path) -> str:
        deal = deal_id(result.outcome.digest)
        # The deal stands without the note, and its locator names the copy too.
        with suppress(OSError):
            await asyncio.to_thread(note_posted, deal, copy)
        return (
            f"{await self.sender.outcome_line(result)} Deal {deal.hex()}; the file is not stored "
            f"until a provider accepts, within {ACCEPT_WITHIN_PULSES} Pulses. One on this machine "
            "reads a copy kept here; any other needs that copy from your operator."
        )

    async def deals(self, call: Call) -> str:
        client, account = self.sender.client, self.sender.wallet.account
        with failing_as("not read"):
            if "deal" in call.input:
                return compact_json(_shown(await client.deal(call.input["deal"])))
            # Anyone can post deals that name this account as their provider.
            own = [each async for each in client.deals(account) if each.value.client == account]
        own.sort(key=lambda each: (each.value.status == "Closed", -each.value.terms.accept_by))
        return compact_json({"count": len(own), "deals": [*map(_shown, own[:DEALS_LISTED_MAX])]})

    async def close(self, call: Call) -> str:
        with failing_as("not sent"):
            deal = (await self.sender.client.deal(call.input["deal"])).id
        return await self._closed(await self.sender.carry_out(call, CloseDeal(deal), deal), deal)

    async def reconcile_close(self, evidence: bytes) -> str | None:
        result = await self.sender.recover_success(evidence)
        return await self._closed(result, note_of(evidence)) if result else None

    async def _closed(self, result: Result, deal: bytes) -> str:
        with suppress(OSError):
            await asyncio.to_thread(drop_copy, deal)
        return await self.sender.outcome_line(result)


def _shown(found: Found[Deal]) -> dict[str, Any]:
    """Without the locator, whose words are its poster's."""
    deal, terms = found.value, found.value.terms
    return {
        "collateral_usd": format_usd(terms.collateral),
        "ends_at_pulse": deal.end,
        "id": found.id.hex(),
        "missed": missed_rounds(found),
        "price_usd": format_usd(terms.price),
        "proven": deal.proven,
        "provider": readable(deal.provider),
        "root": terms.root.hex(),
        "rounds": terms.rounds,
        "status": deal_status(found),
    }


def _remove(copy: Path) -> None:
    with suppress(OSError):
        copy.unlink()
