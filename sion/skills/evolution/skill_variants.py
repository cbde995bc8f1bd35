"""A skill as the search's subject: what a variant may change, and what it may not."""

import json
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sion.agent.tools import Tool, object_schema
from sion.crypto.bundle import BundleError
from sion.errors import SionError
from sion.skills.bundles import Bundle
from sion.skills.evaluation.evaluator import Evaluator
from sion.skills.evaluation.reports import Report
from sion.skills.evaluation.sets import EvalSet
from sion.skills.evolution.subjects import Dropped, proposing_tool
from sion.skills.front_matter import FrontMatter
from sion.skills.skill import is_script, skill_file_among
from sion.text import decoded_text

SKILL_BYTES_DEFAULT = 15_000
CHANGED_FILES_MAX = 8
FILE_BYTES_MAX = 32 << 10
FILES_SHOWN_BYTES_MAX = 96 << 10

_TEXT = {"type": "string"}
_FILE = object_schema(path=_TEXT, content=_TEXT)


@dataclass(frozen=True)
class SkillSubject:
    original: Bundle
    evaluator: Evaluator
    bytes_max: int = SKILL_BYTES_DEFAULT
    """Of its SKILL.md."""

    @property
    def tool(self) -> Tool:
        instructions = (
            f"All that follows the front matter in SKILL.md, which may be {self.bytes_max} bytes."
        )
        files = (
            f"Other files to add or replace, whole: at most {CHANGED_FILES_MAX}, of "
            f"{FILE_BYTES_MAX} bytes each, and no script."
        )
        return proposing_tool(
            "propose_variant",
            "Propose a new version of the skill. What you leave out stays as it is.",
            {
                "instructions": _TEXT | {"description": instructions},
                "files": {"type": "array", "items": _FILE, "description": files},
            },
        )

    def shown(self, version: Bundle) -> str:
        skill = version.skill
        return "\n\n".join((f"=== SKILL.md\n{skill.head}{skill.body}", *_shown_files(version)))

    def varied(self, parent: Bundle, proposal: Mapping[str, Any]) -> Bundle:
        given = [(each["path"], each["content"]) for each in proposal.get("files", ())]
        if (instructions := proposal.get("instructions")) is not None:
            given.append((parent.skill_file, instructions))
        texts = {parent.skill_file if skill_file_among([p]) else p: text for p, text in given}
        if len(texts) < len(given):
            raise Dropped("paths", "it gives one file twice")
        instructions = texts.pop(parent.skill_file, None)
        changed = _changed_files(parent, texts)
        if instructions is not None:
            changed[parent.skill_file] = _with_instructions(parent, instructions)
        files = {**parent.files, **changed}
        if (size := len(files[parent.skill_file])) > self.bytes_max:
            raise Dropped("size", f"its SKILL.md is {size} bytes, and may be {self.bytes_max}")
        try:
            return Bundle.of(files)
        except SionError as error:
            raise Dropped(
                "paths" if isinstance(error, BundleError) else "text", str(error)
            ) from None

    def identity(self, version: Bundle) -> Hashable:
        others = (each for each in version.files.items() if each[0] != version.skill_file)
        return version.skill.body.strip(), frozenset(others)

    def size(self, version: Bundle) -> int:
        return sum(map(len, version.files.values()))

    async def evaluate(self, version: Bundle, evals: EvalSet) -> Report:
        return await self.evaluator.evaluate_bundle(version, evals)

    def keep(self, version: Bundle, folder: Path) -> Path:
        version.unpack(folder / ".partial")
        return (folder / ".partial").rename(folder / version.skill.name)


def check_held_out(held_out: EvalSet, skill: Bundle) -> None:
    held_out.check_is_for(skill.skill.name)
    if path := held_out.path_among(skill.files):
        raise SionError(
            f"the held-out set is the skill's file {path}, which the mutator sees; move it out"
        )


def _shown_files(version: Bundle) -> Iterator[str]:
    room = FILES_SHOWN_BYTES_MAX
    for path, content in sorted(version.files.items()):
        if path == version.skill_file:
            continue
        text = None
        if len(content) <= min(room, FILE_BYTES_MAX):
            with suppress(SionError):
                text = decoded_text(content, path)
        title = f"=== {path}" + " (a script, which cannot change)" * is_script(path, content)
        shown = f"{title} ({len(content)} bytes, not shown)" if text is None else f"{title}\n{text}"
        if (room := room - len(shown)) < -FILE_BYTES_MAX:
            return
        yield shown


def _changed_files(parent: Bundle, texts: Mapping[str, str]) -> dict[str, bytes]:
    files = {path: text.encode() for path, text in texts.items()}
    changed = {path: each for path, each in files.items() if each != parent.files.get(path)}
    if len(changed) > CHANGED_FILES_MAX:
        raise Dropped("files", f"it changes {len(changed)}, and may change {CHANGED_FILES_MAX}")
    for path, content in changed.items():
        if is_script(path, content) or is_script(path, parent.files.get(path, b"")):
            raise Dropped("scripts", f"{path[:80]!r} is a script, and none may be added or changed")
        if len(content) > FILE_BYTES_MAX:
            raise Dropped(
                "size", f"{path[:80]!r} is {len(content)} bytes, and may be {FILE_BYTES_MAX}"
            )
    return changed


def _with_instructions(parent: Bundle, text: str) -> bytes:
    """In the file's own encoding and line ending, or it could be smaller by those alone."""
    skill, saved = parent.skill, parent.files[parent.skill_file]
    body = _body_of(parent, text.removeprefix("\ufeff").replace("\r\n", "\n")).strip()
    if not body:
        raise Dropped("text", "its instructions are empty")
    if body == skill.body.strip():
        return saved
    gap = "\n" * (not skill.head.endswith("\n") or skill.body.startswith("\n"))
    encoding = json.detect_encoding(saved)
    ending = "\r\n" if "\r\n" in saved.decode(encoding) else "\n"
    return f"{skill.head}{gap}{body}\n".replace("\n", ending).encode(encoding)


def _body_of(parent: Bundle, text: str) -> str:
    """Models often send the whole file."""
    try:
        matter = FrontMatter(parent.skill_file, text)
    except SionError:
        return text
    if matter.fields and matter.head.strip() != parent.skill.head.strip():
        raise Dropped("front matter", "the name, the description and all else in it must stay")
    return matter.body if matter.fields else text
