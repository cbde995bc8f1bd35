"""What the ledger proves of an agent: whether it may act, and whose keys sign for it."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass

from sion.client import Client
from sion.errors import SionError
from sion.ledger.view import Standing
from sion.server.refusals import Refused

STANDING_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    standing: Standing
    is_over: bool
    keys: bytes
    """Their digest. A keyless agent's are its signer's."""

    def check(self) -> None:
        if self.standing != "active":
            raise Refused(403, f"the agent is {self.standing} on the ledger, so it gets no message")


class Watch:
    """One agent's. A verdict's age counts from when it was asked for."""

    def __init__(self, client: Client, agent: str, clock: Callable[[], float]) -> None:
        self._light, self._agent, self._clock = client.light, bytes.fromhex(agent), clock
        self._asking = asyncio.Lock()
        self._latest: tuple[float, Verdict] | None = None

    async def verdict(self) -> Verdict:
        try:
            async with asyncio.timeout(STANDING_SECONDS), self._asking:
                if not self._latest or self._clock() - self._latest[0] >= STANDING_SECONDS:
                    self._latest = self._clock(), await self._ask()
                return self._latest[1]
        except Refused:
            raise
        except (SionError, TimeoutError) as error:
            log.warning("cannot prove an agent's standing: %s", str(error) or "the node is slow")
            raise Refused(503, "the ledger cannot be asked about the agent; try again") from None

    async def _ask(self) -> Verdict:
        proven = await self._light.agent(self._agent)
        if proven.value is None:
            raise Refused(404, "there is no such agent on the gateway's chain")
        agent, pulse = proven.value.agent, proven.trust.header.pulse
        account = await self._light.account(agent.charter.account)
        return Verdict(agent.standing(pulse), agent.is_over(pulse), account.value.signing_keys)
