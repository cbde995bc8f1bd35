"""Which agent each profile's name belongs to, kept across restarts. Everything here blocks."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from sion.server.gateway.protocol import Hex, ProfileName
from sion.server.refusals import Refused
from sion.store.documents import read_document, write_document

NAMES_VERSION = 1
NAMES_MAX = 256
AGENT_NAMES_MAX = 16


class _Kept(Struct):
    agents: dict[ProfileName, Hex]


class Names:
    """A name stays with the first agent that proves for it, or any other could take its callers.

    `pins` override that, and with `pinned_only` no other name is given out.
    """

    def __init__(self, path: Path, pins: Mapping[str, str], *, pinned_only: bool) -> None:
        self._path, self._pins, self._pinned_only = path, pins, pinned_only
        kept = read_document(path, _Kept, NAMES_VERSION) or _Kept({})
        self._keep({**kept.agents, **pins})

    def agents(self) -> Mapping[str, str]:
        return self._pins if self._pinned_only else self._agents

    def claim(self, profile: str, agent: str) -> None:
        holder = self.agents().get(profile)
        if holder == agent:
            return
        if holder:
            cause = f"the name {profile} is another agent's here"
        elif self._pinned_only:
            cause = f"the name {profile} is not one that this gateway serves"
        elif len(self._agents) >= NAMES_MAX:
            cause = f"this gateway has given out its {NAMES_MAX} names"
        elif Counter(self._agents.values())[agent] >= AGENT_NAMES_MAX:
            cause = f"an agent has at most {AGENT_NAMES_MAX} names here"
        else:
            self._keep(self._agents | {profile: agent})
            return
        raise Refused(409, f"{cause}; its operator can add `--pin {profile}={agent}`")

    def _keep(self, agents: dict[str, str]) -> None:
        write_document(self._path, _Kept(agents), NAMES_VERSION)
        self._agents = agents
