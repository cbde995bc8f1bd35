"""Sends a workload to a node over HTTP, and measures throughput and latency."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field

from sion.client import Client, Wallet
from sion.errors import SionError
from sion.ledger.devnet import FAUCET
from sion.ledger.fields import short
from sion.ops.workload import BUDGET, Shape, Workload

Request = tuple[list[bytes], int]
"""Envelopes, and how many payments they hold."""


@dataclass
class Measurement:
    """Grows while the load runs. A payment's latency is that of the request that held it."""

    paid: int = 0
    refused: Counter[str] = field(default_factory=Counter)
    seconds: float = 0
    latencies_seconds: list[float] = field(default_factory=list)

    @property
    def payments_per_second(self) -> float:
        return self.paid / self.seconds if self.seconds else 0

    def latency_ms(self, percentile: float) -> float:
        ordered = sorted(self.latencies_seconds) or [0]
        return 1000 * ordered[min(len(ordered) - 1, int(len(ordered) * percentile / 100))]


async def set_up(client: Client, shape: Shape) -> Workload:
    if not (await client.status()).devnet:
        raise SionError("this chain has no faucet to fund the load's agents; use a devnet")
    faucet = await client.signer(Wallet.well_known(FAUCET))
    workload = await asyncio.to_thread(Workload, faucet, shape)
    requests = workload.set_up()
    while request := await asyncio.to_thread(next, requests, None):
        for outcome in itertools.chain(*await client.submit_envelopes(request)):
            if not outcome.ok:
                raise SionError(f"the node refused the load's set-up: {outcome.reason}")
    return workload


async def sign_requests(
    workload: Workload, payments: int, pipeline: int, on_signed: Callable[[int], None]
) -> list[Request]:
    """Signs ahead of the clock, `pipeline` envelopes to a request."""
    requests = []
    per_request = workload.shape.batch * pipeline
    for start in range(0, payments, per_request):
        count = min(per_request, payments - start)
        requests.append((await asyncio.to_thread(workload.payments, count), count))
        on_signed(count)
    return requests


async def from_list(requests: Sequence[Request]) -> AsyncIterator[Request]:
    for request in requests:
        yield request


async def signed_as_sent(
    workload: Workload, pipeline: int, seconds: float
) -> AsyncIterator[Request]:
    count, end = workload.shape.batch * pipeline, time.perf_counter() + seconds
    while time.perf_counter() < end:
        yield await asyncio.to_thread(workload.payments, count), count


async def drive(
    client: Client,
    requests: AsyncIterator[Request],
    measurement: Measurement,
    clients: int,
    rate: float | None = None,
) -> None:
    """Keeps up to `clients` requests open, at no more than `rate` payments a second.

    With a rate, latency counts from when a request was due, so a node that falls behind cannot
    hide it by slowing the sender.
    """
    free = asyncio.Semaphore(clients)
    started, offered = time.perf_counter(), 0

    async def send(envelopes: list[bytes], since: float) -> None:
        answers = await client.submit_envelopes(envelopes)
        now = time.perf_counter()
        free.release()
        refused = [outcome for outcomes in answers for outcome in outcomes if outcome.code]
        measurement.refused.update(
            outcome.refusal.label if outcome.refusal else str(outcome.code) for outcome in refused
        )
        measurement.paid += sum(map(len, answers)) - len(refused)
        measurement.latencies_seconds.append(now - since)
        measurement.seconds = now - started

    try:
        async with asyncio.TaskGroup() as group:
            async for envelopes, count in requests:
                due = started + offered / rate if rate else 0
                await asyncio.sleep(due - time.perf_counter())
                await free.acquire()
                group.create_task(send(envelopes, due or time.perf_counter()))
                offered += count
    except* SionError as errors:
        raise errors.exceptions[0] from None


async def check_budgets(client: Client, workload: Workload) -> None:
    """After every signed payment succeeded: each budget must have fallen by just that much."""
    for payer in workload.payers:
        spent = BUDGET - (await client.agent(payer.agent)).agent.allotment.remaining
        if spent != payer.signed_total:
            raise SionError(
                f"agent {short(payer.agent)} paid {payer.signed_total} micro-USD by the node's "
                f"answers, but its budget fell by {spent}; please report this"
            )
