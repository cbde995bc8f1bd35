"""Who holds each profile's route, and how a host proves its way to one."""

import asyncio
import ipaddress
import itertools
import secrets
from collections import defaultdict, deque
from collections.abc import Callable, Collection

from yarl import URL

from sion.client import Client
from sion.crypto.hashing import Domain
from sion.crypto.keys import PublicKeys, verify_all
from sion.crypto.verifier import BatchVerifier
from sion.server.gateway.challenges import Challenges
from sion.server.gateway.lines import Lease, Line, check_may_host
from sion.server.gateway.names import Names
from sion.server.gateway.protocol import Challenge, Grant, Proof, Wish, signing_context
from sion.server.gateway.standing import Watch
from sion.server.refusals import Refused

PROOFS_MAX = 16
"""Being checked at once. Anyone can send one, and each costs the node two answers."""
LEASES_KEPT = 16

_TOKEN = Domain("gateway lease")


class Gateway:
    """`urls` are those at which hosts reach it, if that is not its own address or name."""

    def __init__(
        self,
        name: str,
        client: Client,
        chain: str,
        names: Names,
        urls: Collection[str],
        clock: Callable[[], float],
    ) -> None:
        self.name, self.names, self.clock = name, names, clock
        self._client, self._chain, self._urls = client, chain, urls
        self.lines = {profile: self._line(agent) for profile, agent in names.agents().items()}
        # By chance, so that a late answer from before a restart fits no new message.
        self._first_number = secrets.randbits(52)
        self.numbers = itertools.count(self._first_number)
        self._challenges = Challenges(clock)
        self._verifier = BatchVerifier()
        self._proving = asyncio.Semaphore(PROOFS_MAX)
        self._claiming = asyncio.Lock()
        self._leases: dict[bytes, Lease] = {}
        self._granted = defaultdict[str, deque[bytes]](deque)

    def challenge(self, wish: Wish) -> Challenge:
        return Challenge(self.name, self._chain, self._challenges.issue(wish.agent, wish.profile))

    async def grant(self, proof: Proof, address: tuple[str, int]) -> Grant:
        """`address` is the gateway's own end of the connection."""
        said = proof.statement
        self._challenges.check(said.nonce, said.agent, said.profile)
        if said.gateway != self.name or not self._is_at(said.url, address):
            raise Refused(
                421,
                f"the proof is for a gateway at another address; if {said.url[:200]!r} does lead "
                "here, the gateway's operator can name it with --url",
            )
        if self._proving.locked():
            raise Refused(429, "too many proofs are being checked; try again in a moment")
        async with self._proving:
            keys = await asyncio.to_thread(self._signer_of, proof)
            self._challenges.use(said.nonce, said.agent, said.profile)
            watch = Watch(self._client, said.agent, self.clock)
            if (verdict := await watch.verdict()).keys != keys:
                raise Refused(401, "those keys do not sign for the agent, or no longer")
            check_may_host(verdict)
        async with self._claiming:
            await asyncio.to_thread(self.names.claim, said.profile, said.agent)
        line = self.lines.setdefault(said.profile, Line(watch, self.clock))
        line.give_to(lease := Lease(line, said.machine, keys), watch)
        return Grant(self._token_for(said.profile, lease), self._first_number)

    def lease_of(self, token: str) -> Lease:
        if lease := self._leases.get(_TOKEN.digest(token.encode(errors="replace"))):
            return lease
        raise Refused(401, "that token holds no route here; prove the agent's key again")

    def _line(self, agent: str) -> Line:
        return Line(Watch(self._client, agent, self.clock), self.clock)

    def _token_for(self, profile: str, lease: Lease) -> str:
        """Earlier ones are kept, so that their hosts can answer, and hear why they get no more."""
        token, granted = secrets.token_hex(32), self._granted[profile]
        granted.append(_TOKEN.digest(token.encode()))
        self._leases[granted[-1]] = lease
        if len(granted) > LEASES_KEPT:
            del self._leases[granted.popleft()]
        return token

    def _is_at(self, text: str, address: tuple[str, int]) -> bool:
        """The Host header is no witness: whoever passes a proof on writes it."""
        if self._urls:
            return text in self._urls
        host, port = address
        own = (host, "localhost") if ipaddress.ip_address(host).is_loopback else (host,)
        try:
            url = URL(text)
            return url.host == self.name or (url.host in own and url.port == port)
        except ValueError:
            return False

    def _signer_of(self, proof: Proof) -> bytes:
        """It blocks."""
        try:
            keys = PublicKeys(proof.keys)
        except ValueError:
            raise Refused(400, "the proof's keys are not those of any key policy") from None
        signed = keys, proof.statement.encode(), signing_context(self._chain), proof.signature
        if verify_all(self._verifier, [signed]) != [True]:
            raise Refused(401, "the proof's signature does not hold")
        return keys.digest
