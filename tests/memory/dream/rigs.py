"""Members who correct an agent, on a clock that the test moves."""

import itertools

from sion.memory import corrections
from sion.memory.account import Member, change_account
from sion.memory.atoms import Origin


class Colleagues:
    def __init__(self, memory):
        self.memory, self.now, self._numbers = memory, 1_000_000.0, itertools.count()
        for name in ("dana", "erin"):
            change_account(lambda account, name=name: account.with_member(Member(name)))

    async def says(self, *texts, name="dana", session="first", place=None, **marks):
        """Returns the last one's atom."""
        member = Member(name)
        origin = Origin(member.title, self.now, session, **marks)
        where = {"origin": origin, "place": place or session}

        def keep(contents):
            return [
                corrections.keep(contents, member, text, message=str(next(self._numbers)), **where)
                for text in texts
            ][-1]

        return await self.memory.change(keep)

    async def size(self):
        return await self.memory.read(lambda contents: contents.size)
