"""A validator's duty in one epoch: it orders, signs what it ran, and gathers certificates."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import aiohttp

from sion import api
from sion._native.envelope import Envelope
from sion.cancelling import first_of, to_the_end
from sion.errors import SionError
from sion.ledger.governance import Decision, Restart, SignedDecision
from sion.ledger.headers import Header, beacon_after
from sion.node.cluster.catching_up import CatchUp, Offer, Standings
from sion.node.cluster.evidence import keep_evidence
from sion.node.cluster.following import public_offers
from sion.node.cluster.guard import Guard
from sion.node.cluster.identity import Identity
from sion.node.cluster.lag import LAG_SECONDS, Lag
from sion.node.cluster.log import OrderedLog
from sion.node.cluster.ordering import Ordering
from sion.node.cluster.peers import Peers
from sion.node.cluster.replica import Replica
from sion.node.cluster.rounds import SKEW_MS
from sion.node.cluster.settings import Settings
from sion.node.cluster.votes import Tally, Vote
from sion.node.logs import note

_ROUND_CHECK_SECONDS = 0.25


class Validating:
    role: api.Role = "validator"

    def __init__(
        self,
        replica: Replica,
        identity: Identity,
        log: OrderedLog,
        session: aiohttp.ClientSession,
        standings: Standings,
        settings: Settings,
        url: str,
    ) -> None:
        self._replica, self._copy, self._keys = replica, replica.copy, identity.keys
        copy, domains = replica.copy, replica.chain.domains
        self._validators, self._digest = copy.validators, copy.validators.digest
        self._restart = self._due_restart(settings.restart)
        self._guard = Guard(replica.folder, domains)
        on_evidence = partial(keep_evidence, replica.folder.evidence)
        self._tally = Tally(copy.validators, domains, replica.verifier, on_evidence)
        self._tally.compare(copy.seal.certificate)
        self.peers = Peers(
            copy, identity, self._tally, session, settings.peers, replica.clock, url, self._on_vote
        )
        self._signer = ThreadPoolExecutor(2, "sion-sign")
        self._ordering = Ordering(replica, log, identity.keys, self.peers.position, self._signer)
        self._catch_up = CatchUp(copy, standings, settings.snapshot_after, self._tally.compare)
        self._public = public_offers(copy.validators, self.peers.position, session, settings.follow)
        self._lag = Lag(copy, self.peers)
        self._briefed = self._ended = False
        self._voted: Header | None = None
        self._started = time.monotonic()

    async def run(self) -> None:
        try:
            await first_of(
                self.peers.run(),
                self._catch_up.run(self._offers),
                self._gather(),
                self._take_part(),
            )
        finally:
            self._ended = True
            self._ordering.abandon()
            self._signer.shutdown(cancel_futures=True)

    @property
    def clock_error_ms(self) -> int:
        """Within the skew, the others' readings are no better than its own."""
        error = self.peers.clock_error_ms
        return error if abs(error) > SKEW_MS // 5 else 0

    def trouble(self) -> str | None:
        validators, peers, copy = self._validators, self.peers, self._copy
        if not peers.has_quorum:
            present = [peers.position, *peers.present]
            return (
                f"no quorum: only {len(present)} of {len(validators.members)} validators can be "
                f"reached, with a stake of {validators.stake_of(present)} where "
                f"{validators.quorum} is needed, so nothing can be certified"
            )
        if not self._briefed and self._guard.was_lost:
            return "the validator has no record of what it signed, and is asking all the others"
        ended = self._ended or copy.head.next_validators != self._digest
        if ended or not self._briefed or self._restart:
            return "the validator is starting an epoch"
        if abs(error := peers.clock_error_ms) > SKEW_MS:
            return (
                f"this validator's clock is {abs(error) / 1000:.0f} s "
                f"{'ahead of' if error > 0 else 'behind'} the others', so its entries are skipped"
            )
        if conflict := self._conflict():
            return f"the log now gives another block {conflict.height} than this validator signed"
        if not copy.seal.certificate.signatures:
            return self._ordering.trouble or "the first block is not certified yet"
        return self._ordering.trouble

    def roster(self, own_url: str) -> list[api.ValidatorView]:
        return self.peers.roster()

    async def order(
        self, requests: list[list[Envelope]], decision: SignedDecision | None = None
    ) -> list[bytes] | None:
        if requests or decision:
            return await self._ordering.order(requests, decision)
        height = self._ordering.ask()
        await self._copy.changes.until(lambda: self._copy.final.height >= height or self._ended)
        return []

    # Signing

    async def _take_part(self) -> None:
        if self._restart and self._restart.restart:
            await first_of(self._vote(), self._start_again(self._restart, self._restart.restart))
        else:
            ordering = self._ordering.run(lambda: self.peers.height_of_quorum)
            await first_of(self._vote(), ordering, self._open_storage_rounds())

    def _knows_its_past(self) -> bool:
        """Whether it has a quorum's certified blocks, and the newest of its votes that they hold.

        One that lost its record cannot vouch for itself, so it does not count in that quorum.
        """
        validators, final, own = self._validators, self._copy.final.height, self.peers.position
        heights = {at: peer.first_height for at, peer in self.peers.others.items()}
        level = [at for at, height in heights.items() if height is not None and height <= final]
        if self._guard.was_lost:
            return validators.stake_of(level) >= validators.quorum or len(level) == len(heights)
        return validators.stake_of([own, *level]) >= validators.quorum

    async def _vote(self) -> None:
        """For the newest block only, since its certificate also proves those before it."""
        copy = self._copy
        await copy.changes.until(self._knows_its_past)
        if self._guard.was_lost:
            self._guard.remember(copy.final)
        self._briefed = True
        copy.changes.tell()
        while True:
            await copy.changes.until(lambda: copy.head != self._voted and self._may_sign())
            self._voted = header = copy.head
            signing = self._signer.submit(self._guard.sign, header, self._keys)
            if signature := await to_the_end(asyncio.wrap_future(signing)):
                vote = Vote(self.peers.position, header, signature)
                self._tally.add_verified(vote)
                self.peers.tell(vote)
            for stray in self._tally.against(header):
                self.peers.tell(stray)

    def _may_sign(self) -> bool:
        head, restart = self._copy.head, self._restart and self._restart.restart
        if head.height <= self._copy.final.height:
            return False
        return head.height == restart.height if restart else not self._conflict()

    def _conflict(self) -> Header | None:
        """A signed header that is not in this chain, and that no certificate has overruled."""
        last, copy = self._guard.last, self._copy
        if last and copy.final.height < last.height <= copy.head.height:
            return last if copy.header_at(last.height) != last else None
        return None

    def _on_vote(self, vote: Vote) -> None:
        header, copy = vote.header, self._copy
        if vote.signer == self.peers.position:  # from before its disk was set back
            self._guard.remember(header)
        # Another validator may hold the same signer's vote for this node's header.
        if 0 < header.height <= copy.head.height and copy.header_at(header.height) != header:
            self.peers.tell(vote)

    async def _gather(self) -> None:
        copy, certificates = self._copy, self._tally.certificates

        def runnable() -> list[int]:
            stored = copy.stored_height
            return [at for at, each in enumerate(certificates) if each.header.height <= stored]

        while True:
            await copy.changes.until(runnable)
            ready = [certificates.pop(at) for at in reversed(runnable())]
            for certificate in sorted(ready, key=lambda each: -each.header.height):
                await copy.certify(certificate)

    async def _open_storage_rounds(self) -> None:
        """An idle chain seals no block, and a storage round needs one."""
        replica = self._replica
        while True:
            await self._copy.changes.until(lambda: replica.chain.next_round is not None)
            await asyncio.sleep(_ROUND_CHECK_SECONDS)
            due = replica.chain.next_round
            if due is not None and replica.pulse >= due and not self.trouble():
                self._ordering.ask()

    # Staying level with the others

    def _offers(self) -> list[Offer]:
        copy, peers = self._copy, self.peers
        placed = self._briefed and bool(copy.cursor or copy.starts_epoch) and not self._ordering.gap
        offers = [Offer(peers.others[at].source, at) for at in self._lag.ahead(patient=placed)]
        # The others may have gone on to an epoch in which this validator has no place.
        alone = not peers.has_quorum and time.monotonic() > self._started + LAG_SECONDS
        return offers + self._public * alone

    # After a split

    def _due_restart(self, signed: SignedDecision | None) -> Decision | None:
        if signed is None or signed.decision.validators.epoch <= self._validators.epoch:
            return None
        if signed.decision.validators.epoch > self._validators.epoch + 1:
            return None  # until it has caught up with that epoch
        signed.check(self._replica.chain.domains.chain_id, self._validators, self._replica.verifier)
        return signed.decision

    async def _start_again(self, decision: Decision, restart: Restart) -> None:
        copy, base = self._copy, restart.header
        await copy.changes.until(lambda: self._briefed and copy.final.height >= base.height)
        async with copy.advancing:
            beacon = beacon_after(base.digest, decision.digest)
            beyond = copy.head.height > base.height
            if not (
                copy.header_at(base.height + 1).beacon == beacon if beyond else copy.head == base
            ):
                raise SionError(
                    f"the decision restarts the chain from block {base.height}, and would drop "
                    f"this node's certified block {copy.head.height}; propose to restart from that"
                )
            note("restart", f"restarting the chain after block {base.height}", height=base.height)
            while (height := copy.head.height + 1) <= restart.height:
                successors = decision.validators if height == restart.height else None
                await copy.execute([], base.time_ms, decision.digest, successors)
        await asyncio.Event().wait()
