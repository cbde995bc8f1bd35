"""Chains that are set up and payments that are signed, ready to be put on the clock."""

import os
import shutil
from collections import deque
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgspec

from bench.timing import Work
from sion.client import Signer
from sion.crypto import BatchVerifier
from sion.ledger.devnet import FAUCET, well_known_keys
from sion.ledger.objects import TREASURY
from sion.ledger.outcomes import Outcome
from sion.ledger.view import View
from sion.node.devnet import Settings, open_devnet
from sion.node.engine import Engine
from sion.node.sequencer import Busy
from sion.ops.load import Request
from sion.ops.workload import BUDGET, Shape, Workload
from tests.ledger.model import Model

AGENTS = 1024
PAYEES = 10_000
ROUNDS = 3
SECONDS_MIN = 5
REQUEST_BYTES = 1 << 20
MODEL_REQUESTS = 12

# A manual clock, so that payments signed minutes ahead are still valid.
SETTINGS = Settings(manual_clock=True)

_OUTCOMES = msgspec.msgpack.Decoder(list[Outcome])


def pump(engine: Engine, requests: list[list[bytes]]) -> list[bytes]:
    """Keeps the node's queue full, and returns every envelope's outcomes."""
    waiting, outcomes = deque(), []
    for envelopes in requests:
        while True:
            try:
                waiting.append(engine.submit(envelopes))
                break
            except Busy:
                outcomes += waiting.popleft().result()
    for future in waiting:
        outcomes += future.result()
    return outcomes


class Ledger:
    """A template chain. Each run pays the same signed payments on a fresh copy of it."""

    def __init__(self, folder: Path, shape: Shape) -> None:
        self.template, self.copy = folder / "template", folder / "copy"
        self.requests: list[Request] = []
        self.setup_requests: list[list[bytes]] = []
        with open_devnet(self.template, SETTINGS) as engine:
            self.genesis = engine.chain.genesis
            keys = well_known_keys(FAUCET)
            faucet = Signer(engine.chain.domains, keys.public.digest, keys, True, 0)
            self.workload = Workload(faucet, shape)
            for request in self.workload.set_up():
                self.setup_requests.append(request)
                for outcomes in pump(engine, [request]):
                    assert all(outcome.ok for outcome in _OUTCOMES.decode(outcomes))

    @property
    def payments(self) -> int:
        return sum(count for _, count in self.requests)

    def sign_request(self) -> Request:
        shape = self.workload.shape
        count = shape.batch * (REQUEST_BYTES // shape.signed_bytes(shape.batch))
        return self.workload.payments(count), count

    def sign_enough(self, payments: int) -> None:
        """Signs this many, and then more until a trial run lasts well over the minimum."""
        while True:
            while self.payments < payments:
                self.requests.append(self.sign_request())
            rate = self.work().rate()
            if self.payments / rate > 1.35 * SECONDS_MIN:
                return
            payments = int(1.5 * SECONDS_MIN * rate)

    def fresh_copy(self) -> Path:
        shutil.rmtree(self.copy, ignore_errors=True)
        shutil.copytree(self.template, self.copy)
        os.sync()
        return self.copy

    def work(self, settings: Settings = SETTINGS) -> Work:
        """From signed bytes to certified, durable answers, in a node that has just started."""
        stack, engines = ExitStack(), []

        def prepare():
            engines[:] = [stack.enter_context(open_devnet(self.fresh_copy(), settings))]
            self._fees_before = _read(engines[0], lambda view: view.account(TREASURY).balance)

        def check(answers):
            with stack:
                self._check(engines.pop(), answers)

        def run():
            return pump(engines[0], [envelopes for envelopes, _ in self.requests])

        return Work(run, self.payments, check, prepare)

    def liboqs_work(self) -> Work:
        return self.work(replace(SETTINGS, verifier="liboqs"))

    def model_work(self) -> Work:
        """The first few requests in the tests' plain Python model, which stores nothing."""
        requests, models = self.requests[:MODEL_REQUESTS], []

        def prepare():
            models[:] = [Model(self.genesis)]
            for envelopes in self.setup_requests:
                models[0].execute(envelopes, 0)

        def run():
            return [each for envelopes, _ in requests for each in models[0].execute(envelopes, 0)]

        def check(answers):
            outcomes = [outcome for each in answers for outcome in each]
            assert len(outcomes) == payments
            assert all(outcome.code == 0 and outcome.claim_id for outcome in outcomes)

        payments = sum(count for _, count in requests)
        return Work(run, payments, check, prepare)

    def _check(self, engine: Engine, answers: list[bytes]) -> None:
        paid = fees = 0
        for encoded in answers:
            for outcome in _OUTCOMES.decode(encoded):
                assert outcome.ok, outcome.reason
                assert len(outcome.detail) == 32, "no receipt claim"
                paid, fees = paid + 1, fees + outcome.fee
        assert paid == self.payments
        assert (
            _read(engine, lambda view: view.account(TREASURY).balance) - self._fees_before == fees
        )
        for payer in self.workload.payers:
            agent = _read(engine, lambda view, payer=payer: view.agent(payer.agent))
            assert BUDGET - agent.allotment.remaining == payer.signed_total
        head = engine.certificate.header
        assert head == engine.chain.head
        engine.certificate.check(self.genesis.chain_id, engine.chain.validators, BatchVerifier())
        assert engine.chain.history.find(outcome.digest, head).outcome == outcome


def _read(engine: Engine, reader):
    with engine.chain.reading() as (state, _):
        return reader(View(state.get))
