"""A conversation as it stands when someone writes to it."""

from dataclasses import dataclass

from sion.agent import Runtime, SessionRecord
from sion.agent.sessions import SESSIONS
from sion.chat.exchange import Speaker
from sion.chat.store import Chat
from sion.profiles.store import Profile


@dataclass(frozen=True)
class Seat:
    runtime: Runtime
    profile: Profile
    """As the operator has it, whatever model the conversation chose."""
    chat: Chat
    record: SessionRecord | None
    """None until its session has a message."""
    speaker: Speaker
    prefix: str = "/"
    """What commands start with here."""

    @property
    def session(self) -> str | None:
        return self.record.id if self.record else None


async def record_of(
    runtime: Runtime, profile: Profile, session: str | None
) -> SessionRecord | None:
    """None also if it is gone, or the profile has since become another agent's."""
    found = await runtime.store.scan(SESSIONS, session, SessionRecord) if session else []
    own = (each for each in found if (each.agent, each.chain) == (profile.agent, profile.chain))
    return next(map(runtime.store.as_it_stands, own), None)
