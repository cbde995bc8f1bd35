"""`skill_write`: a skill's description and instructions, and nothing else of it."""

import asyncio
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

from sion.agent import Conversation
from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.tools import Tool, failing_as, object_schema
from sion.cancelling import to_the_end
from sion.errors import SionError
from sion.skills.bundles import HISTORY, SOURCE, skills_home
from sion.skills.front_matter import FrontMatter
from sion.skills.skill import (
    DESCRIPTION_LENGTH_MAX,
    SKILL_FILE,
    Skill,
    decode_skill,
    read_skill,
    skill_file_among,
)
from sion.skills.sources import Source, read_source, write_source
from sion.skills.use.library import Library
from sion.skills.use.reading import STRING, name_in
from sion.store.files import locked, write_file
from sion.trust.releases import NAME_LENGTH_MAX, Permissions, is_name

TOOL = "skill_write"
VERSIONS_MAX = 100


@dataclass(frozen=True)
class Writer:
    conversation: Conversation
    library: Library

    def tool(self) -> Tool:
        return Tool(
            TOOL,
            "Keep a procedure for later sessions as a skill, or replace one's text. The name is "
            "like pdf-forms; the description says what it does and when to use it.",
            object_schema(name=STRING, description=STRING, instructions=STRING),
            Effect.WRITE,
            self._write,
            journaled=False,
            paths=lambda call: [name_in(call)],
            why_held=self._why_held,
        )

    def _source(self) -> Source:
        marks = self.conversation.record.marks
        return Source(outside=marks.ever_outside, confidential=marks.confidential)

    async def _why_held(self, call: Call) -> str | None:
        if self._source() == Source():
            return None
        await self.library.reload()
        found = self.library.shelf.skills.get(name_in(call))
        if found and found.source == Source():
            kind = "confidential" if self._source().confidential else "tainted"
            return f"a {kind} session would replace the skill {found.skill.name}"
        return None

    async def _write(self, call: Call) -> str:
        name, redact = name_in(call), self.conversation.redact
        # A marked session goes by what `_why_held` saw, so it replaces nothing that came since.
        if (source := self._source()) == Source():
            await self.library.reload()
        found = self.library.shelf.skills.get(name)
        texts = redact(call.input["description"]), redact(call.input["instructions"])

        def write() -> None:
            home = next((x for x in self.library.given if not _skill_file(x)), self.library.own)
            folder = found.folder if found else home / name
            places = (*self.library.given[:1], home, self.library.own)
            if not any(map(folder.is_relative_to, places)):
                raise SionError("it lies in a folder that is only read; choose another name")
            with locked(skills_home() / "writing.lock"):
                write_skill(folder, name, *texts, source, replacing=found is not None)

        with failing_as("not written"):
            if not is_name(name):
                raise SionError(
                    f"a name is 1 to {NAME_LENGTH_MAX} lower-case letters, digits and single "
                    "hyphens, as in pdf-forms"
                )
            await to_the_end(asyncio.to_thread(write))
        await self.library.reload()
        said = f"replaced skill {name}, and kept its old text" if found else f"wrote skill {name}"
        return said + "; it bears this session's mark" * (source != Source())


def write_skill(
    folder: Path, name: str, description: str, instructions: str, source: Source, *, replacing: bool
) -> None:
    """Whenever it stops, the folder holds the old text or the new, and no text lacks its mark."""
    if read_source(folder).installed:
        raise SionError(f"{name} is an installed release; choose another name")
    existing = _skill_file(folder)
    if not replacing and folder.exists() and any(x[0] != "." for x in os.listdir(folder)):
        raise SionError(f"a folder named {name} holds something else; choose another name")
    old = read_skill(existing) if existing else None
    content = _content(old, name, description.strip(), instructions)
    if source != Source():
        write_source(folder, source)
    if existing:
        _keep_version(existing)
    write_file(existing or folder / SKILL_FILE, content)
    if source == Source():
        (folder / SOURCE).unlink(missing_ok=True)


def _skill_file(folder: Path) -> Path | None:
    name = skill_file_among(os.listdir(folder)) if folder.is_dir() else None
    return folder / name if name else None


def _keep_version(file: Path) -> None:
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    when = time.strftime("%Y-%m-%dT%H%M%S", time.gmtime(seconds))
    kept = file.parent / HISTORY / f"{when}.{nanoseconds:09}.md"
    write_file(kept, file.read_bytes())
    # The first is often a person's own.
    for path in sorted(kept.parent.glob("*T*.*.md"))[1 : 1 - VERSIONS_MAX]:
        path.unlink()


def _content(old: Skill | None, name: str, description: str, instructions: str) -> bytes:
    if not (0 < len(description) <= DESCRIPTION_LENGTH_MAX and instructions.strip()):
        raise SionError(
            f"give instructions, and a description of 1 to {DESCRIPTION_LENGTH_MAX} characters"
        )
    if re.search("[\0\ud800-\udfff]", description + instructions):
        raise SionError("the text has a NUL or half a surrogate pair; leave it out")
    head = old.head if old else f"---\nname: {_quoted(name)}\ndescription:\n---\n"
    text = _described(head, description) + instructions.removesuffix("\n") + "\n"
    new = decode_skill(content := text.encode(), SKILL_FILE, name)
    wanted = name, description, old.permissions if old else Permissions()
    if (new.name, new.description, new.permissions) != wanted:
        raise SionError("its front matter cannot be edited line by line; choose another name")
    return content


def _described(head: str, description: str) -> str:
    """Every other line stays as it was written."""
    fields, lines = FrontMatter(SKILL_FILE, head).fields, head.rstrip("\n").split("\n")
    starts = sorted({each.line - 1 for each in fields} | {len(lines) - 1})
    for start in sorted({x.line - 1 for x in fields if x.key == "description"}, reverse=True):
        end = next((each for each in starts if each > start), start)
        while end - 1 > start and lines[end - 1][:1] in ("", "#"):
            end -= 1
        indent = " " * (len(lines[start]) - len(lines[start].lstrip())) if end > start else ""
        lines[start:end] = [f"{indent}description: {_quoted(description)}"]
    return "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=1 << 20).strip()
