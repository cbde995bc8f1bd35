"""The tools through which an agent reads its charter and pays from its budget."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from sion import api
from sion.agent.journal import Journal
from sion.agent.messages import Call, compact_json
from sion.agent.policy import Effect
from sion.agent.tools import CallFailed, CallInDoubt, Tool, object_schema
from sion.client import Client, NodeError, Pay, Result, Signed, Unseen, Wallet, Wallets, parse_usd
from sion.client.names import find_account
from sion.client.sentences import outcome_line
from sion.client.sentences.phrases import usd
from sion.errors import SionError
from sion.ledger.operations import PURPOSE_BYTES_MAX

KEY_DIGITS_IN_PURPOSE = 12

_BALANCE_FIELDS = (
    "budget_remaining_usd",
    "burst_usd",
    "can_spend_now_usd",
    "expires_at_pulse",
    "fee_balance_usd",
    "max_per_payment_usd",
    "refill_usd_per_pulse",
    "status",
)
_PAY_SCHEMA = object_schema(
    to={"type": "string", "description": "Give the payee's name or its id of 64 hex digits."},
    amount={
        "type": "string",
        "pattern": r"^[0-9]+(\.[0-9]{1,6})?$",
        "description": 'Give USD as a decimal string of at most six places, such as "1.5".',
    },
    purpose={"type": "string", "description": "Say briefly what it is for. Anyone can read this."},
)
_TRANSACTION_SCHEMA = object_schema(
    digest={
        "type": "string",
        "pattern": "^[0-9a-fA-F]{64}$",
        "description": "Give all 64 hex digits of the transaction's digest.",
    }
)
_ASK_AGAIN = "The identical call finds out without paying twice; a changed one may pay again"


class _SignedPayment(msgspec.Struct, frozen=True):
    """What the journal keeps of a payment before it is submitted."""

    digest: bytes
    valid_until: int
    envelope: bytes


@dataclass(frozen=True)
class LedgerTools:
    client: Client
    wallets: Wallets
    wallet: Wallet
    agent: bytes
    journal: Journal

    def tools(self) -> list[Tool]:
        return [
            Tool(
                "ledger_balance",
                "Your budget, your fee money and your charter's limits. Null payees means anyone.",
                object_schema(),
                Effect.READ,
                self._balance,
            ),
            Tool(
                "ledger_transaction",
                "Whether a transaction ran, and what came of it.",
                _TRANSACTION_SCHEMA,
                Effect.READ,
                self._transaction,
            ),
            Tool(
                "ledger_pay",
                "Pay from your budget. The ledger refuses a payment outside your charter, and "
                "still takes its fee.",
                _PAY_SCHEMA,
                Effect.SPEND,
                self._pay,
                self._reconcile,
            ),
        ]

    async def _balance(self, _: Call) -> str:
        with _failing_as("not read"):
            info = await self.client.agent(self.agent)
            view = api.AgentView.of(info, (await self.client.status()).pulse)
        payees = await asyncio.to_thread(self._payee_names, info.agent.payees)
        fields = {name: getattr(view, name) for name in _BALANCE_FIELDS}
        return compact_json(fields | {"payees": payees})

    def _payee_names(self, payees: tuple[bytes, ...] | None) -> list[str] | None:
        """Each as `ledger_pay` takes it: the start of an id would not do."""
        if payees is None:
            return None
        named = ((self.wallets.name_of(payee), payee) for payee in payees)
        return sorted(name if name in self.wallets else payee.hex() for name, payee in named)

    async def _transaction(self, call: Call) -> str:
        with _failing_as("not read"):
            found = await self.client.transaction(bytes.fromhex(call.input["digest"]))
        if isinstance(found, Unseen):
            return f"not on the ledger as of Pulse {found.certified_pulse}"
        return await self._outcome_line(found)

    async def _pay(self, call: Call) -> str:
        with _failing_as("not sent"):
            signed = await self._sign(call)
        payment = _SignedPayment(signed.digests[0], signed.valid_until, signed.envelope)
        lead = f"transaction {payment.digest.hex()}, which can run until Pulse {signed.valid_until}"
        await self.journal.attach(call, msgspec.msgpack.encode(payment), lead)
        try:
            ((outcome,),) = await self.client.submit_envelopes([signed.envelope])
        except NodeError as error:
            raise CallFailed(f"not sent: {error}") from None
        except SionError:
            raise CallInDoubt(f"no answer came for {lead}. {_ASK_AGAIN}") from None
        result = Result(signed.transactions[0], outcome)
        if not result.ok:
            raise CallFailed(f"refused by the ledger: {await self._outcome_line(result)}")
        return await self._paid(result)

    async def _sign(self, call: Call) -> Signed:
        """Only the budget is checked here. The charter is the ledger's to enforce."""
        amount = parse_usd(call.input["amount"])
        mark = f" (agent call {self.journal.key(call)[:KEY_DIGITS_IN_PURPOSE]})"
        purpose, room = call.input["purpose"].strip(), PURPOSE_BYTES_MAX - len(mark)
        if (size := len(purpose.encode())) > room:
            raise SionError(f"the purpose is {size} bytes; shorten it to {room}")
        payee = await find_account(self.client, self.wallets, call.input["to"])
        if amount > (await self.client.agent(self.agent)).agent.allotment.remaining:
            raise SionError(f"no part of your budget holds {usd(amount)}")
        payment = Pay(self.agent, payee, amount, (purpose + mark).lstrip())
        return await self.client.sign(self.wallet, payment)

    async def _reconcile(self, evidence: bytes) -> str | None:
        payment = msgspec.msgpack.decode(evidence, type=_SignedPayment)
        subject = f"transaction {payment.digest.hex()}"
        try:
            found = await self.client.transaction(payment.digest)
            if isinstance(found, Unseen) and found.certified_pulse <= payment.valid_until:
                # A digest runs once, so this settles the matter whether or not the first arrived.
                ((resent,),) = await self.client.submit_envelopes([payment.envelope])
                found = await self.client.transaction(payment.digest)
                # A rejection leaves no trace, so an earlier copy could still be taken.
                if isinstance(found, Unseen) and found.certified_pulse <= payment.valid_until:
                    raise CallInDoubt(
                        f"{subject} has not run ({resent.reason}), but can until Pulse "
                        f"{payment.valid_until}. {_ASK_AGAIN}"
                    )
        except SionError:
            raise CallInDoubt(f"the node does not answer about {subject}. {_ASK_AGAIN}") from None
        return await self._paid(found) if isinstance(found, Result) and found.ok else None

    async def _paid(self, result: Result) -> str:
        return (
            f"paid: {await self._outcome_line(result)} Transaction {result.outcome.digest.hex()}."
        )

    async def _outcome_line(self, result: Result) -> str:
        # Naming an account may read every wallet's file.
        return await asyncio.to_thread(outcome_line, result, self.wallets.name_of)


@contextmanager
def _failing_as(prefix: str) -> Iterator[None]:
    try:
        yield
    except SionError as error:
        raise CallFailed(f"{prefix}: {error}") from None
