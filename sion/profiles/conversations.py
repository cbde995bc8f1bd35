"""Beginning a profile's sessions, and finding again those that were held in a terminal."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from sion.agent import Audience, Conversation, Runtime, SessionRecord
from sion.agent.record import Duty
from sion.agent.runtime import Equip
from sion.agent.sessions import SESSIONS
from sion.agent.together import read_together
from sion.profiles.store import Profile, Profiles, checked_name
from sion.store.documents import read_document, write_document

_VERSION = 1


class _Bookmark(Struct):
    session: str


@asynccontextmanager
async def begin(
    runtime: Runtime,
    profile: Profile,
    audience: Audience,
    *,
    session: str | None = None,
    duty: Duty | None = None,
    equip: Equip | None = None,
) -> AsyncIterator[Conversation]:
    """A new session, by default with a new id. Entering proves the profile usable, and stores
    nothing."""
    wallet = await read_together(runtime.wallets.load, profile.wallet)
    agent = bytes.fromhex(profile.agent)
    record = await runtime.new_record(wallet, agent, profile.settings, profile.name)
    record = replace(record, id=session or record.id, duty=duty, lineage=profile.lineage)
    async with runtime.begin(record, audience, wallet=wallet, equip=equip) as conversation:
        yield conversation


@asynccontextmanager
async def take(
    runtime: Runtime,
    profile: Profile,
    session: str,
    audience: Audience,
    *,
    equip: Equip | None = None,
) -> AsyncIterator[Conversation]:
    """A stored session, under the settings that the profile has now."""
    taken = runtime.take(session, audience, revise=lambda _: profile.settings, equip=equip)
    async with taken as conversation:
        marks = conversation.record.marks
        if profile.settings.confidential and marks.confidential is None:
            await conversation.session.save(marks=replace(marks, confidential="--confidential"))
        yield conversation


class Bookmarks:
    """A profile's latest session in a terminal, and that of the conversation `name` if given."""

    def __init__(self, profile: Profile, name: str | None = None) -> None:
        folder = Profiles().folder_of(profile.name)
        self._profile = profile
        self._paths: list[Path] = [folder / "latest.json"]
        if name is not None:
            named = folder / "conversations" / f"{checked_name(name, 'conversation')}.json"
            self._paths.insert(0, named)

    async def find(self, runtime: Runtime) -> str | None:
        """None also if the session is gone, or the profile has since become another agent's."""
        if mark := await asyncio.to_thread(read_document, self._paths[0], _Bookmark, _VERSION):
            for record in await runtime.store.scan(SESSIONS, mark.session, SessionRecord):
                if (record.id, record.agent) == (mark.session, self._profile.agent):
                    return record.id
        return None

    async def keep(self, session: str) -> None:
        def write() -> None:
            for path in self._paths:
                if read_document(path, _Bookmark, _VERSION) != _Bookmark(session):
                    write_document(path, _Bookmark(session), _VERSION)

        await asyncio.to_thread(write)
