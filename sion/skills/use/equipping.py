"""Giving a session its agent's skills."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from sion.agent import Conversation
from sion.agent.equipment import Equipment
from sion.skills.use.library import Library
from sion.skills.use.offer import offer
from sion.skills.use.reading import Reader
from sion.skills.use.writing import Writer

if TYPE_CHECKING:
    from sion.agent.tools.shell import Shell


async def add_skills(
    conversation: Conversation, equipment: Equipment, shell: "Shell | None"
) -> None:
    settings, library = conversation.settings, Library(conversation)
    if settings.skills and settings.workspace is not None:
        await asyncio.to_thread(library.check_apart, settings.workspace)
    reader = Reader(lambda: library.skills, conversation.redact)
    reader.equip(equipment, conversation.session)
    equipment.tools.append(Writer(conversation, library).tool())
    if shell:
        from sion.skills.use.running import Runner

        equipment.tools.append(Runner(conversation, library, reader, shell).tool())
    equipment.before_run.append(library.before_run)
    equipment.recollect.append(library.recollect_fallen)
    if settings.skill_approvals:
        equipment.allowances = library.allowances
    if settings.reflect:
        equipment.after_run.append(partial(offer, conversation))
