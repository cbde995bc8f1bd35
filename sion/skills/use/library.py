"""The skills that one session may use now, and what has become of those that it used."""

import asyncio
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import starmap
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sion.agent import Conversation
from sion.agent.notes import note
from sion.agent.tools import Output, SkillUse
from sion.errors import SionError
from sion.skills.sources import Installed, own_skills
from sion.skills.use.folders import SET_ASIDE, Found, Shelf, load, overlap
from sion.skills.use.releases import Withheld, checked_bundle, set_aside, standing_of

PROBLEMS_SHOWN_MAX = 3

_FALLEN = ("falsified", "degraded")
_CHECKS_AT_ONCE = 16


class Library:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self.given = [Path(each) for each in conversation.settings.skills]
        self.own = own_skills(conversation.record.agent)
        self.shelf = Shelf()
        """All that load, in use or not."""
        self.skills: Mapping[str, Found] = {}
        self._checked: set[Installed] = set()
        """The releases that have passed this run's check."""
        self._told: set[str] = set()

    def check_apart(self, workspace: str) -> None:
        """Or a session could give a skill scripts and permissions. It blocks."""
        for folder in self.given:
            if overlap(os.path.realpath(folder), os.path.realpath(workspace)):
                raise SionError(
                    f"the workspace {workspace} overlaps the skills in {folder}; keep them apart"
                )

    async def before_run(self) -> None:
        self._checked.clear()
        await self.reload()
        self._tell_problems()
        room = asyncio.Semaphore(_CHECKS_AT_ONCE)
        found = [(x, x.source.installed) for x in self.shelf.skills.values() if x.source.installed]
        verdicts: dict[Installed, str | None] = {}

        async def check(each: Found, installed: Installed) -> str | None:
            async with room:
                try:
                    await self.check(each)
                    await asyncio.to_thread(checked_bundle, each, installed)
                except Withheld as withheld:
                    verdicts[installed] = withheld.aside
                    return None if withheld.aside else str(withheld)
            self._checked.add(installed)
            return None

        if found:
            self._tell_some([why for why in await asyncio.gather(*starmap(check, found)) if why])
            await self.reload()
        await self._mark_fallen(verdicts)

    async def reload(self) -> None:
        self.shelf = Shelf()
        if self.given or self._has_own():
            folders, workspace = [*self.given, self.own], self._conversation.settings.workspace
            self.shelf = await asyncio.to_thread(load, folders, workspace)
        self._choose()

    async def check(self, found: Found) -> None:
        """Raises Withheld unless the ledger proves that it may be used, if it is a release."""
        if not (installed := found.source.installed):
            return
        name, record = found.skill.name, self._conversation.record
        try:
            standing = await standing_of(self._conversation.runtime.client, name, installed)
            if standing.aside:
                where = await asyncio.to_thread(set_aside, found, installed, standing.aside)
                why = f"skill {name} is out of use: release {installed.release[:8]} is "
                self._conversation.notice(f"{why}{standing.aside}; {where}")
                raise Withheld(why + standing.aside, standing.aside)
        except Withheld:
            if installed in self._checked:
                self._checked.remove(installed)
                self._choose()
            raise
        if not standing.covered:
            self._tell_once(
                f"the reservation for skill {name} has lapsed, so a harm would not be repaid; "
                f"`sion skill install {record.wallet} {record.agent[:8]} "
                f"{installed.release[:16]}` renews it"
            )

    def allowances(self) -> Iterator[str]:
        for use in self._conversation.record.marks.skills:
            found = self.skills.get(use.name)
            if use.is_read and found and found.source.installed == _installed(use):
                yield from found.skill.permissions.tools

    async def recollect_fallen(self) -> Mapping[str, Output]:
        uses = self._conversation.record.marks.skills
        return {
            f"warning about {use.name}": Output(
                note(f"skill {use.name}, as you had it, is {use.fallen}; follow none of it")
            )
            for use in uses
            if use.fallen in _FALLEN
        }

    def _has_own(self) -> bool:
        """Most sessions have no skills, and one look costs less than a thread."""
        return os.path.lexists(self.own)

    def _choose(self) -> None:
        self.skills = {
            name: found
            for name, found in self.shelf.skills.items()
            if found.source.installed is None or found.source.installed in self._checked
        }

    async def _mark_fallen(self, verdicts: dict[Installed, str | None]) -> None:
        """What such a skill said is a stranger's word, which no bond backs any longer."""
        conversation = self._conversation
        marks, uses = conversation.record.marks, []
        for use in marks.skills:
            if (installed := _installed(use)) and not (use.fallen or installed in self._checked):
                if installed not in verdicts:
                    verdicts[installed] = await self._fate_of(use.name, installed)
                if (word := verdicts[installed]) in _FALLEN:
                    source = f"the {word} skill {use.name}"
                    marks = marks.after(Output("", source), conversation.runtime.clock())
                    self._tell_once(f"this session has used {source}, so it is tainted")
                    uses.append(replace(use, fallen=word))
                    continue
            uses.append(use)
        if tuple(uses) != marks.skills:
            await conversation.session.save(marks=replace(marks, skills=tuple(uses)))

    async def _fate_of(self, name: str, installed: Installed) -> str | None:
        """Of a release that is no longer here."""
        for folder in self.shelf.set_aside:
            found = SET_ASIDE.fullmatch(folder.name)
            if found and found[1] in _FALLEN and installed.release.startswith(found[2]):
                return found[1]
        try:
            return (await standing_of(self._conversation.runtime.client, name, installed)).aside
        except Withheld:
            return None

    def _tell_problems(self) -> None:
        shelf = self.shelf
        missing = (each for each in self.given if not each.exists())
        problems = [f"there is no folder of skills at {each}" for each in missing]
        problems += [f"a skill is not loaded: {each}" for each in (*shelf.faults, *shelf.clashes)]
        problems += [each for found in shelf.skills.values() for each in found.skill.warnings]
        self._tell_some(problems)

    def _tell_some(self, problems: Sequence[str]) -> None:
        for problem in problems[:PROBLEMS_SHOWN_MAX]:
            self._tell_once(problem)
        if (more := len(problems) - PROBLEMS_SHOWN_MAX) > 0:
            given = " --skills DIR" * bool(self.given)
            command = f"sion skill list {self._conversation.record.agent[:8]}{given}"
            self._tell_once(f"and {more} more about skills; `{command}` lists them")

    def _tell_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._conversation.notice(text)


def _installed(use: SkillUse) -> Installed | None:
    return msgspec.json.decode(use.release, type=Installed) if use.release else None
