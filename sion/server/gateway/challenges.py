"""Nonces that expire and serve once. Strangers can ask for them, so none is kept until used."""

import hmac
import secrets
from collections.abc import Callable

from sion.server.refusals import Refused

CHALLENGE_SECONDS = 60


class Challenges:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._started = clock()
        self._secret = secrets.token_bytes(32)
        self._used: dict[str, int] = {}

    def issue(self, agent: str, profile: str) -> str:
        head = f"{int(self._now()) + CHALLENGE_SECONDS}.{secrets.token_hex(16)}"
        return f"{head}.{self._seal(head, agent, profile)}"

    def check(self, nonce: str, agent: str, profile: str) -> None:
        head, _, seal = nonce.rpartition(".")
        is_ours = hmac.compare_digest(seal.encode(), self._seal(head, agent, profile).encode())
        if not is_ours or nonce in self._used or _end_of(nonce) <= self._now():
            raise Refused(401, "that challenge is unknown, used or too old; ask for another")

    def use(self, nonce: str, agent: str, profile: str) -> None:
        self.check(nonce, agent, profile)
        now = self._now()
        while self._used and self._used[oldest := next(iter(self._used))] <= now:
            del self._used[oldest]
        self._used[nonce] = _end_of(nonce)

    def _now(self) -> float:
        return self._clock() - self._started

    def _seal(self, head: str, agent: str, profile: str) -> str:
        return hmac.digest(self._secret, f"{agent} {profile} {head}".encode(), "sha256").hex()


def _end_of(nonce: str) -> int:
    return int(nonce.partition(".")[0])
