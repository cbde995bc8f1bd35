"""`skill_read` and `skill_file`, which need no node."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

import msgspec

from sion.agent.equipment import Equipment
from sion.agent.messages import Call, PersonMessage
from sion.agent.policy import Effect
from sion.agent.sessions import Session
from sion.agent.tools import CallFailed, Output, SkillUse, Tool, object_schema
from sion.agent.workspace.documents import Document, NotText
from sion.agent.workspace.tree import Tree, cleaned, failing_to, is_file, is_folder, name_of
from sion.skills.bundles import BUNDLE_BYTES_MAX, is_left_out
from sion.skills.use.catalogue import TOPIC, best_matches, catalogue
from sion.skills.use.folders import Found, load
from sion.text import printable

PAGE_CHARACTERS = 60_000
FILES_LISTED_MAX = 100

STRING = {"type": "string"}


@dataclass(frozen=True)
class Reader:
    skills: Callable[[], Mapping[str, Found]]
    """Those in use now."""
    redact: Callable[[str], str] = str

    def equip(self, equipment: Equipment, session: Session) -> None:
        async def recollect() -> Mapping[str, Output]:
            if not (skills := self.skills()):
                return {TOPIC: Output("")}
            said = (x.text for x in reversed(session.messages) if isinstance(x, PersonMessage))
            topics = await asyncio.to_thread(catalogue, skills, session.record.task, next(said, ""))
            return {topic: Output(text) for topic, text in topics.items()}

        equipment.recollect.append(recollect)
        equipment.tools += [
            Tool(
                "skill_read",
                "A skill's instructions and files. Read one that fits the task before you start. "
                "Other words than a name find skills.",
                object_schema(name=STRING),
                Effect.READ,
                lambda call: asyncio.to_thread(self._read, call),
            ),
            Tool(
                "skill_file",
                "One of a skill's files, or what a folder of it holds.",
                object_schema(
                    {"from": {"type": "integer", "minimum": 0}}, name=STRING, path=STRING
                ),
                Effect.READ,
                lambda call: asyncio.to_thread(self._file, call),
            ),
        ]

    def find(self, call: Call) -> Found:
        """It blocks."""
        skills, name = self.skills(), name_in(call)[:1000]
        if name in skills:
            return skills[name]
        matches = best_matches(skills, name) or get_close_matches(name, skills)
        advice = "\n".join(["; these match best:", *matches]) if matches else ""
        raise CallFailed(f"there is no skill named {name[:80]!a}{advice}")

    def _read(self, call: Call) -> Output:
        found = self.find(call)
        parts = [f"# {found.skill.name}", self.redact(found.skill.body).strip()]
        if len(parts[1]) > PAGE_CHARACTERS:
            parts[1] = self._page(found.skill.head + found.skill.body, 0, found.file.name)
        with failing_to("list its files"):
            if files := _listing(found, ""):
                parts.append(f"For skill_file:\n{files}")
        return output_of(found, "\n\n".join(parts), is_read=True)

    def _file(self, call: Call) -> Output:
        found, given = self.find(call), call.input["path"]
        path, tree = locate(found, given), _tree(found)
        with failing_to("read", given):
            if (status := tree.status(path)) and is_folder(status):
                return output_of(found, _listing(found, path))
            content = read_bytes(found, path)
        try:
            text = Document.decode(content).shown
        except NotText:
            return output_of(found, f"(a binary file of {len(content)} bytes, not shown)")
        return output_of(found, self._page(text, int(call.input.get("from", 0)), path))

    def _page(self, text: str, start: int, path: str) -> str:
        """Secrets go first, so that no cut leaves half of one."""
        text, end = self.redact(text), start + PAGE_CHARACTERS
        if start and start >= len(text):
            raise CallFailed(f"it has only {len(text)} characters; start earlier")
        more = f"\n(cut at {end} of {len(text)}: skill_file {printable(path)} with from={end})"
        return text[start:end] + more * (end < len(text))


def add_reading(equipment: Equipment, session: Session, folders: Sequence[Path]) -> None:
    """The catalogue and both tools over these folders as they are now, with no check of releases.
    It blocks."""
    skills = load(folders).skills
    Reader(lambda: skills).equip(equipment, session)


def output_of(found: Found, text: str, *, is_read: bool = False) -> Output:
    """With the marks of the session that wrote the skill."""
    name, source = found.skill.name, found.source
    release = msgspec.json.encode(source.installed).decode() if source.installed else None
    return Output(
        text,
        source.outside and f"skill {name}",
        source.confidential and f"skill {name}",
        skill=SkillUse(name, release, is_read) if is_read or release else None,
    )


def name_in(call: Call) -> str:
    return str(call.input["name"]).strip().lower()


def spelled(given: str) -> str:
    """A path as a model wrote it, in the one spelling that rules are held to."""
    return cleaned(given.strip().removeprefix("/skill/").replace("\\", "/"))


def locate(found: Found, given: str) -> str:
    """From the skill's top, with links resolved. It blocks."""
    try:
        named = spelled(given)
        path = _tree(found).follow(named)
    except CallFailed:
        path = None
    if path is None or any(map(is_left_out, f"{named}/{path}".split("/"))):
        raise CallFailed(f"{given[:80]!a} is not among the skill's files, which skill_read lists")
    return path


def read_bytes(found: Found, path: str) -> bytes:
    try:
        return _tree(found).read(path, BUNDLE_BYTES_MAX)[0]
    except FileNotFoundError:
        raise OSError("the skill has no such file; skill_read lists them") from None


def _tree(found: Found) -> Tree:
    return Tree(Path(found.real_paths[0]))


def _listing(found: Found, top: str) -> str:
    """A long one has only the folder's own entries, so that a crowded folder hides no other."""
    tree = _tree(found)

    def is_shown(path: str) -> bool:
        return not is_left_out(name_of(path)) and path != found.file.name

    def is_readable(path: str, status: os.stat_result) -> bool:
        return is_file(status) or not (is_folder(status) or tree.follow(path) is None)

    walked = tree.walk(top, is_shown)
    files = (path for path, status in walked if is_shown(path) and is_readable(path, status))
    paths = list(islice(files, FILES_LISTED_MAX + 1))
    if len(paths) > FILES_LISTED_MAX:
        entries = tree.entries(top)
        paths = [path + "/" * is_folder(status) for path, status in entries if is_shown(path)]
    over = len(paths) - FILES_LISTED_MAX
    lines = [f"- {printable(path)}" for path in paths[:FILES_LISTED_MAX]]
    return "\n".join(lines + [f"(and {over} more)"] * (over > 0))
