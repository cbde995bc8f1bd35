"""Transactions that belong together, sent for a command that says what it signs."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from sion.client import Client, Result, Signed, Wallet
from sion.client.sentences.phrases import usd
from sion.errors import SionError
from sion.ledger.operations import Operation


@dataclass(frozen=True)
class Sender:
    """A wallet, the way that its transactions go out, and where remarks go."""

    client: Client
    wallet: Wallet
    submit: Callable[[Wallet, Signed], Awaitable[list[Result]]]
    note: Callable[[str], None]

    async def send(self, *operations: Operation, valid_until: int | None = None) -> list[Result]:
        """Under one signature, so that no crash comes between them. Raises unless all succeed."""
        signer, senders = await self.client.signer(self.wallet), [self.wallet.account]
        signed = await asyncio.to_thread(
            signer.sign, operations, senders=senders * len(operations), valid_until=valid_until
        )
        if (balance := (await self.client.account(self.wallet.account)).balance) < signed.fee:
            raise SionError(
                f"{self.wallet.name} has {usd(balance)}, and the fee is {usd(signed.fee)}; give it "
                f"fee money first, on a devnet with `sion faucet {self.wallet.name} 1`"
            )
        results = await self.submit(self.wallet, signed)
        if failed := next((each for each in results if not each.ok), None):
            raise SionError(f"the ledger refused: {failed.outcome.reason}")
        return results
