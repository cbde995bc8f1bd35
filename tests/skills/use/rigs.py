"""The real loop with made-up tools and real skills, and no node."""

import itertools

from sion.agent.messages import Note
from sion.skills.use.equipping import add_skills
from tests.agent.rigs import Rig, call, results


class SkilledRig(Rig):
    def __init__(self, store, bill, folder):
        super().__init__(store, bill)
        self.folder = folder
        self._numbers = itertools.count()
        folder.mkdir()

    async def start(self, model, marks=None, **settings):
        """Each start is a new session's."""
        self.session_id = f"{next(self._numbers):016x}"
        return await super().start(model, marks, **{"skills": (str(self.folder),)} | settings)

    async def answers(self, *calls, marks=None, **settings):
        """The text of each result, with a ✗ before a failure's."""
        session = await self.start(list(calls), marks, **{"reflect": False} | settings)
        return ["✗ " * (status != "ok") + text for status, text in results(session)]

    @property
    def notices(self):
        return notices_in(self.lines)

    async def _equip(self, conversation, equipment, stack):
        await super()._equip(conversation, equipment, stack)
        await add_skills(conversation, equipment, None)


def notices_in(lines):
    return [line.removeprefix("  ! ") for line in lines if line.startswith("  ! ")]


def notes(session):
    return [each.text for each in session.messages if isinstance(each, Note)]


def read(name="refunds"):
    return call("skill_read", name=name)


def file(path, name="refunds", **more):
    return call("skill_file", name=name, path=path, **more)


def write(name="refunds", description="Gives money back.", instructions="Pay the buyer."):
    return call("skill_write", name=name, description=description, instructions=instructions)


def run(script, *args, name="reports"):
    return call("skill_run", name=name, script=script, args=list(args))
