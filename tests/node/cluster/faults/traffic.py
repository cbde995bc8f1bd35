"""The clients of a run: agents that pay, a light client, and a collector of certificates."""

import asyncio
import itertools
import random
from collections import deque
from contextlib import asynccontextmanager, suppress

from sion import api
from sion.client import Client
from sion.client.errors import NodeError, NodeUnreachable, OutcomeUnknown
from sion.crypto.keys import KeyPolicy
from sion.crypto.verifier import BatchVerifier
from sion.errors import SionError
from sion.ledger.headers import BadProof, Certificate, Header
from sion.ledger.operations import Pay
from sion.ledger.transactions import BATCH_MAX, VALIDITY_PULSES_MAX
from sion.ops import load
from sion.ops.workload import PAYMENT_MAX, Shape
from tests.node.cluster.faults.cluster import PATIENCE_SECONDS, VALIDATORS, until
from tests.node.cluster.faults.record import Payment, Sighting, now_ms

SHAPE = Shape(agents=6, payees=8, policy=KeyPolicy.LATTICE)
REQUESTS_PER_SECOND_MAX = 8
"""A higher rate makes larger batches."""
OPEN_REQUESTS_MAX = 8
CLIENT_SECONDS = 10
# The impatient ones leave payments in doubt.
CLIENT_PATIENCE_SECONDS = (30, 3, 30, 8)
_READ_SECONDS = 1


class Traffic:
    def __init__(self, cluster, record, seed, rate):
        self._cluster, self._record, self._chance = cluster, record, random.Random(seed)
        self._batch = min(max(4, round(rate / REQUESTS_PER_SECOND_MAX)), BATCH_MAX // 2)
        self._pause_seconds = len(VALIDATORS) * self._batch / rate
        self._numbers, self._answered = itertools.count(), deque(maxlen=200)
        self._ended = asyncio.Event()
        self.answered_ms = self.answered_sent_ms = 0
        """When a new payment was last answered, and when the newest such one was sent."""

    def client(self, first, patience_seconds=PATIENCE_SECONDS):
        urls, chain = self._cluster.validators.urls, self._cluster.genesis.chain_id.hex()
        urls = urls[first:] + urls[:first]
        return Client(urls, chain=chain, patience_seconds=patience_seconds, remember=False)

    @asynccontextmanager
    async def flowing(self):
        """Leaving it waits for the requests that are under way."""
        self.payers = await until(self._set_up, "the agents' charters")
        with BatchVerifier(threads=1) as self._verifier:
            async with asyncio.TaskGroup() as group:
                for index in VALIDATORS:
                    group.create_task(self._keep_paying(index))
                    group.create_task(self._collect_certificates(index))
                group.create_task(self._read_along())
                yield
                self._ended.set()

    async def _set_up(self):
        """On a busy machine, the validators may miss each other even with no fault."""
        async with self.client(0) as client:
            with suppress(NodeUnreachable):
                return (await load.set_up(client, SHAPE)).payers

    async def _keep_paying(self, first):
        """A client stays where it has failed over to, so new ones spread the load again."""
        async with asyncio.TaskGroup() as group:
            while not self._ended.is_set():
                group.create_task(self._be_a_client(first))
                await self._pause(CLIENT_SECONDS)

    async def _be_a_client(self, first):
        client, chance = self.client(first, CLIENT_PATIENCE_SECONDS[first]), self._chance
        until_ms, open_requests = now_ms() + 1000 * CLIENT_SECONDS, set()
        async with client, asyncio.TaskGroup() as group:
            while now_ms() < until_ms and not self._ended.is_set():
                if len(open_requests) < OPEN_REQUESTS_MAX:
                    send = (
                        self._pay_again if self._answered and chance.random() < 0.1 else self._pay
                    )
                    open_requests.add(request := group.create_task(send(client)))
                    request.add_done_callback(open_requests.discard)
                await self._pause(self._pause_seconds * chance.uniform(0, 2))

    async def _pause(self, seconds):
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._ended.wait()

    async def _pay(self, client):
        signed = await asyncio.to_thread(self._sign, *self._draw())
        sent_ms = now_ms()
        payments = [Payment(sent_ms) for _ in signed.digests]
        self._record.payments.update(zip(signed.digests, payments, strict=True))
        try:
            results = await client.submit(signed)
        except OutcomeUnknown:
            return
        except NodeUnreachable:
            for payment in payments:
                payment.untaken = True
            return
        self.answered_ms, self.answered_sent_ms = now_ms(), max(self.answered_sent_ms, sent_ms)
        for payment, result in zip(payments, results, strict=True):
            payment.answers.append(result.outcome)
            payment.answered_ms = self.answered_ms
        self._answered.append(signed)

    async def _pay_again(self, client):
        signed = self._chance.choice(self._answered)
        with suppress(OutcomeUnknown, NodeUnreachable):
            for digest, result in zip(signed.digests, await client.submit(signed), strict=True):
                self._record.payments[digest].answers.append(result.outcome)

    def _draw(self):
        """About one payment in twenty is above the charter's limit, and fails."""
        chance = self._chance
        payer = chance.choice(self.payers)
        return payer.signer, [
            Pay(
                payer.agent,
                chance.choice(payer.payees),
                chance.randint(1, PAYMENT_MAX * 21 // 20),
                f"number {next(self._numbers)}",
            )
            for _ in range(chance.randint(1, 2 * self._batch - 1))
        ]

    def _sign(self, signer, operations):
        return signer.sign(operations, valid_until=signer.now + VALIDITY_PULSES_MAX)

    async def _collect_certificates(self, index):
        while not self._ended.is_set():
            if anchor := await self._cluster.ask(index, "/v1/head", api.Anchor):
                self._sight(f"validator {index}", anchor)
            await self._pause(_READ_SECONDS * self._chance.random())

    def _sight(self, by, anchor):
        cluster, header = self._cluster, Header.decode(anchor.certified_header)
        validators = cluster.epochs[min(header.epoch, len(cluster.epochs) - 1)]
        try:
            certificate = Certificate(header, anchor.signatures)
            certificate.check(cluster.genesis.chain_id, validators, self._verifier)
        except BadProof as error:
            self._record.violations.append(f"{by} showed block {header.height}, but {error}")
        else:
            self._record.sightings.append(Sighting(by, header, now_ms()))

    async def _read_along(self):
        async with self.client(self._chance.choice(VALIDATORS)) as client:
            while not self._ended.is_set():
                try:
                    await self._prove(client.light)
                except NodeUnreachable:
                    pass
                except SionError as error:
                    # Another client's payment may be in a block that this node is yet to seal.
                    if not (isinstance(error, NodeError) and error.status == 404):
                        self._record.violations.append(f"the light client failed: {error}")
                await self._pause(_READ_SECONDS)

    async def _prove(self, light):
        if self._answered and self._chance.random() < 0.5:
            digest = self._chance.choice(self._answered).digests[0]
            proven = await light.receipt(digest)
            self._record.payments[digest].answers.append(proven.value.result.outcome)
        else:
            proven = await light.agent(self._chance.choice(self.payers).agent)
        self._record.proven_reads += 1
        self._record.sightings.append(Sighting("the light client", proven.trust.header, now_ms()))
