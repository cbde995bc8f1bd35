"""Holding a mandate to the rules as they now are, and keeping the ledger told of it."""

import asyncio
from dataclasses import dataclass, field

from sion.client import (
    Claim,
    Client,
    IssueClaim,
    PayloadKind,
    Wallet,
    signature_formula,
)
from sion.client.connection import if_found
from sion.errors import SionError
from sion.work.board import Board
from sion.work.faults import cause_of
from sion.work.gate import cell_of
from sion.work.items import End, Item, Mandate
from sion.work.rules import Admission, Mode, Rules

VALID_FOR_PULSES = 100_000
RETRY_SECONDS = 30
RETRY_SECONDS_AFTER_FEE = 3600
PUBLISHING_MAX = 4

_CLOSINGS = {End.STOPPED: "withdrawn", End.REVOKED: "revoked"}


class _Refused(SionError):
    """In a block, so each try may cost a fee."""


def why_lapsed(mandate: Mandate, rules: Rules, agent: str) -> str | None:
    request = mandate.request
    if mandate.agent != agent:
        return f"the profile is no longer agent {mandate.agent[:8]}'s"
    if (watch := rules.watches.get(request.watch)) is None:
        return f"{request.watch} is no longer watched"
    cell = cell_of(watch, request.author, request.addressed)
    if cell.admission.is_weaker_than(mandate.admission):
        if cell.standing is not mandate.standing:
            return f"{request.author.name} is no longer on the list of {request.watch}"
        return f"such messages on {request.watch} are no longer {mandate.admission} work"
    if mandate.admission is Admission.INFERRED and rules.mode is not Mode.AUTO:
        return f"work nobody asked for is no longer taken on (the mode is {rules.mode})"
    for name, text in mandate.rules.items():
        if name not in rules.rules:
            return f"the rule {name} was dropped"
        if rules.rules[name].text.casefold().split() != text.casefold().split():
            return f"the rule {name} was replaced"
    return None


@dataclass
class Publisher:
    """A claim's id follows from its content, so one that a crash left unrecorded is found again."""

    board: Board
    client: Client
    wallet: Wallet
    _retry_at: dict[int, float] = field(default_factory=dict)
    _turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(PUBLISHING_MAX))
    _busy: dict[int, asyncio.Event] = field(default_factory=dict)

    def due(self, now: float) -> list[Item]:
        owing = self.board.owing_claims
        return [item for number, item in owing.items() if self._retry_at.get(number, 0) <= now]

    async def publish(self, item: Item) -> None:
        """All that the item owes the ledger. What fails is noted on it, and tried again later."""
        while busy := self._busy.get(item.number):
            await busy.wait()
        self._busy[item.number] = asyncio.Event()
        try:
            while item.owes_claim and await self._publish_next(item):
                self._retry_at.pop(item.number, None)
        finally:
            self._busy.pop(item.number).set()

    async def _publish_next(self, item: Item) -> bool:
        board, mandate = self.board, item.mandate
        closing = _CLOSINGS[item.ending.how] if item.claim and item.ending else None
        about = f"agent {mandate.agent[:8]}"
        if closing:
            schema = f"work.mandate.{closing}/v1"
            subject = f"{about}'s mandate for work {item.id} is {closing} (claim {item.claim})"
        else:
            schema = "work.mandate/v1"
            terms = f"{mandate.admission}, under rules {mandate.rules_version}"
            subject = f"{about} took on work {item.id} ({terms})"
        # The mandate must be stored before the ledger commits to it.
        await board.commit()
        error = None
        try:
            async with self._turns:
                claim = await self._issue(schema, subject, mandate.digest)
        except Exception as failure:
            error = cause_of(failure)
            wait = RETRY_SECONDS_AFTER_FEE if isinstance(failure, _Refused) else RETRY_SECONDS
            self._retry_at[item.number] = board.clock() + wait
            if item.claim_error is None:
                board.tell(f"{item.id}: its mandate is not yet on the ledger: {error}")
        else:
            item.claim, item.closing_claim = (item.claim, claim) if closing else (claim, None)
            how = f"{closing} " if closing else ""
            board.tell(f"{item.id}: its mandate is {how}on the ledger (claim {claim[:8]})")
        item.claim_error = error
        board.save(item)
        await board.commit()
        return error is None

    async def _issue(self, schema: str, subject: str, digest: bytes) -> str:
        formula = signature_formula((await self.client.signer(self.wallet)).keys.public.policy)
        claim = Claim(
            *(self.wallet.account, schema, subject, digest, formula, VALID_FOR_PULSES),
            payload_kind=PayloadKind.COMMITMENT,
            detection_permille=0,
        )
        if await if_found(self.client.claim(claim.id)) is None:
            result = await self.client.send(self.wallet, IssueClaim.of(claim))
            if not result.ok:
                raise _Refused(f"the ledger refused it: {result.outcome.reason}")
        return claim.id.hex()
