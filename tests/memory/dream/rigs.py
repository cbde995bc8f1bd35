"""Members who correct an agent, and its dream, on a clock that the test moves."""

import itertools
import json

from sion.agent.messages import Reply
from sion.memory import corrections, curation, record
from sion.memory.account import Member, change_account
from sion.memory.atoms import Origin
from sion.memory.dream.dreaming import Dreamer
from sion.memory.dream.window import QUIET_SECONDS
from sion.memory.entries import Reverie

HOUR, DAY = 3600, 86_400
ASKED = "never contradicts a page", "earns no claim alone"
"""Rules that only the prompt can carry."""


def claim(text="Be brief.", section="style", cites=("c1",)):
    return {"text": text, "section": section, "cites": cites}


def verdict(verdict, text=None, reverie="r1", cites=("c1",)):
    return {"reverie": reverie, "verdict": verdict, "text": text, "cites": cites}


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


class Sleeper(Colleagues):
    def __init__(self, memory):
        super().__init__(memory)
        memory.clock = lambda: self.now
        self.pages, self.redact, self.digests = [], str, {}

    async def dream(self, later=QUIET_SECONDS, *, meanwhile=None, reply=None, **answer):
        """`answer` is both passes'. `digests` then has what each pass that was made was shown."""

        async def ask(prompt):
            which = "first" if "the first pass" in prompt.system else "second"
            self.digests[which] = prompt.messages[0].text
            assert not prompt.tools
            assert all(rule in prompt.system for rule in ASKED)
            if which == "second" and meanwhile:
                await meanwhile()
            if which == "second" and reply:
                return reply
            findings = {} if which == "second" or answer.get("reviews") else {"findings": None}
            return Reply(json.dumps({"reviews": [], "reveries": []} | answer | findings))

        self.now, self.digests = self.now + later, {}
        return await Dreamer(self.memory, "m", ask, lambda: self.pages, self.redact).dream_if_due()

    async def learns(self, *texts):
        await self.says("Work like this.")
        await self.dream(reveries=[claim(text) for text in texts])

    async def reveries(self):
        return [each.entry for each in await self.memory.read(record.reveries)]

    async def texts(self):
        return [each.text for each in await self.reveries()]

    async def writes(self, entry, **marks):
        origin = Origin("agent", self.now, "first", **marks)
        await self.memory.change(lambda contents: record.add(contents, entry, origin))

    async def is_edited(self, identifier=1, **changes):
        def edit(contents):
            saved = record.get(contents, Reverie, identifier)
            curation.change(contents, saved, Origin("member:erin", self.now), changes)

        await self.memory.change(edit)
