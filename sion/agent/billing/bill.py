"""The bill that all runs on a machine share, and the reservations that keep them within budget."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from sion.agent.billing.books import BILL_VERSION, TABLES, Books, Charge
from sion.agent.billing.budgets import Period, utc_day
from sion.agent.billing.entries import Payer, Standing, Tally
from sion.agent.billing.refusals import Crowded, Shortfall, over_budget, unknown_price
from sion.agent.billing.tokens import Counted
from sion.store.files import InUse, StoreError, locked, sion_home
from sion.store.records import Records

__all__ = ["Bill", "Payer", "Reservation"]

WAIT_SECONDS_MAX = 600
POLL_SECONDS = 0.1

T = TypeVar("T")


@dataclass
class Reservation:
    """What `tally` is when the reservation ends goes on the bill."""

    tally: Tally = field(default_factory=Tally)
    counted: dict[str, Counted] = field(default_factory=dict)
    """Counts of prompts to keep with it, by their subject."""


class Bill:
    """Amounts are micro-USD, and agents are ids in hex. A process opens a folder once."""

    def __init__(
        self, folder: Path, clock: Callable[[], float], sleep: Callable[[float], Awaitable[None]]
    ) -> None:
        self.clock = clock
        self._folder = folder
        self._sleep = sleep
        self._records = Records(folder, BILL_VERSION, TABLES)
        # One thread keeps the steps in order, also those of a caller that was cancelled.
        self._thread = ThreadPoolExecutor(1, "bill")
        self._locks: dict[str, ExitStack] = {}

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        folder: Path | None = None,
        clock: Callable[[], float] = time.time,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> AsyncIterator[Self]:
        """By default in `$SION_HOME/agents/bill`."""
        bill = await asyncio.to_thread(cls, folder or sion_home() / "agents" / "bill", clock, sleep)
        try:
            yield bill
        finally:
            await bill._in_order(bill._records.close)
            bill._thread.shutdown(wait=False)

    @property
    def today(self) -> date:
        return utc_day(self.clock())

    async def read(self, reader: Callable[[Books], T]) -> T:
        return await self._in_order(lambda: self._records.read(lambda each: reader(Books(each))))

    async def set_budgets(
        self, agent: str, budgets: Mapping[Period, int | None], wallet: str | None = None
    ) -> bool:
        """Changes those of a day and a month that are named. Returns whether that is a change."""

        def change(books: Books) -> bool:
            return books.note_agent(agent, wallet, self.clock(), budgets)

        return await self._in_order(lambda: self._write(change))

    async def budgets(self, agent: str) -> dict[Period, int]:
        return await self.read(lambda books: books.account(agent).budgets)

    async def standings(self, payer: Payer) -> list[Standing]:
        return await self.read(lambda books: books.standings(payer, self.today))

    async def session_cost(self, session: str) -> int:
        return await self.read(lambda books: books.session_cost(session))

    @asynccontextmanager
    async def reserve(
        self, payer: Payer, model: str, purpose: str, worst: Tally
    ) -> AsyncIterator[Reservation]:
        """Puts a call's worst case on the bill, durably, or raises OverBudget.

        It waits where calls under way hold what it lacks, since they mostly cost far less.
        """
        identifier, reservation = os.urandom(8).hex(), Reservation()

        def hold() -> None:
            self._write(
                lambda books: self._hold(
                    books, identifier, Charge(payer, self.today, model, purpose, worst)
                )
            )

        try:
            for polls_left in reversed(range(round(WAIT_SECONDS_MAX / POLL_SECONDS) + 1)):
                try:
                    await self._in_order(hold)
                    break
                except Crowded:
                    if not polls_left:
                        raise
                await self._sleep(POLL_SECONDS)
            reservation.tally = worst
            yield reservation
        finally:
            await self._in_order(lambda: self._settle(identifier, reservation))

    def _hold(self, books: Books, identifier: str, charge: Charge) -> None:
        payer = charge.payer
        standings = books.standings(payer, charge.day)
        if standings and charge.tally.unpriced_calls:
            raise unknown_price(charge.model)
        self._settle_abandoned(books)
        if too_small := [each for each in standings if charge.tally.cost > each.left]:
            under_way = books.held().values()
            lacking = [
                Shortfall(standing, sum(each.share_of(standing, charge) for each in under_way))
                for standing in too_small
            ]
            raise over_budget(books, charge, lacking)
        if identifier not in self._locks:
            lock = ExitStack()
            lock.enter_context(locked(self._lock_path(identifier)))
            self._locks[identifier] = lock
        books.hold(identifier, charge)
        books.note_agent(payer.agents[0], payer.wallet, self.clock())

    def _settle_abandoned(self, books: Books) -> None:
        """A reservation's lock ends with its process, and its worst case then stays for good."""
        for identifier, charge in books.held(but=self._locks).items():
            path = self._lock_path(identifier)
            with suppress(InUse), locked(path, wait=False):
                books.settle(identifier, charge.tally)
                path.unlink(missing_ok=True)

    def _settle(self, identifier: str, reservation: Reservation) -> None:
        def settle(books: Books) -> None:
            books.settle(identifier, reservation.tally)
            for subject, counted in reservation.counted.items():
                books.keep_counted(subject, counted)

        if lock := self._locks.pop(identifier, None):
            with lock:
                self._write(settle)
                self._lock_path(identifier).unlink(missing_ok=True)

    def _lock_path(self, identifier: str) -> Path:
        return self._folder / "calls" / identifier

    def _write(self, writer: Callable[[Books], T]) -> T:
        return self._records.write(lambda tables: writer(Books(tables)))

    async def _in_order(self, step: Callable[[], T]) -> T:
        try:
            return await asyncio.shield(asyncio.wrap_future(self._thread.submit(step)))
        except msgspec.DecodeError as error:
            raise StoreError(
                f"a record in {self._folder} is damaged ({error}); restore a backup"
            ) from None
