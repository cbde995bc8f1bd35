"""A SKILL.md. What departs from the Agent Skills specification loads, with a warning."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sion.errors import SionError
from sion.skills.front_matter import Field, FrontMatter, SkillError
from sion.skills.permissions import NETWORK, SECRETS, TIMEOUT, TOOLS, read_permissions
from sion.text import decoded_text, read_text
from sion.trust.releases import NAME_LENGTH_MAX, Permissions, is_name

SKILL_FILE = "SKILL.md"
SKILL_BYTES_MAX = 1 << 20
DESCRIPTION_LENGTH_MAX = 1024
COMPATIBILITY_LENGTH_MAX = 500

INTERPRETERS = {
    ".sh": "bash",
    ".bash": "bash",
    ".py": "python3",
    ".js": "node",
    ".mjs": "node",
    ".cjs": "node",
    ".rb": "ruby",
    ".pl": "perl",
}
"""For a script whose first line names none."""

_SPECIFIED = ("name", "description", "license", "compatibility", "metadata", TOOLS)
_IN_METADATA = (NETWORK, SECRETS, TIMEOUT)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    permissions: Permissions
    head: str
    """The front matter with its two rules. With `body` it is the whole text."""
    body: str
    warnings: tuple[str, ...]
    """Each starts with a file and a line."""


def skill_file_among(names: Iterable[str]) -> str | None:
    """SKILL.md, in whatever case it was saved."""
    return min((name for name in names if name.lower() == SKILL_FILE.lower()), default=None)


def is_script(path: str, content: bytes) -> bool:
    """Published skills keep scripts in other folders too."""
    lower = PurePosixPath(path.lower())
    return lower.parts[:1] == ("scripts",) or lower.suffix in INTERPRETERS or content[:2] == b"#!"


def read_skill(file: Path) -> Skill:
    try:
        text = read_text(file, "the file", SKILL_BYTES_MAX)
    except SionError as error:
        raise SkillError(str(file), 1, str(error).replace(f" {file}", "", 1)) from None
    return parse_skill(text, str(file), file.absolute().parent.name)


def decode_skill(content: bytes, file: str, folder: str | None = None) -> Skill:
    if len(content) > SKILL_BYTES_MAX:
        raise SkillError(file, 1, f"the file is too large; the most is {SKILL_BYTES_MAX} bytes")
    return parse_skill(decoded_text(content, f"{file}:1: the file"), file, folder)


def parse_skill(text: str, file: str = SKILL_FILE, folder: str | None = None) -> Skill:
    """`folder` is the name of the one that holds it, if any does."""
    matter = FrontMatter(file, text)
    fields = _by_key(matter, matter.fields)
    for key, given in fields.items():
        if key in _IN_METADATA:
            matter.warn(given.line, f"{key} grants nothing here; put it under metadata")
        elif key not in _SPECIFIED:
            matter.warn(given.line, f"{key!a} is not in the specification, and is ignored")
        elif key == "compatibility" and len(given.value or "") > COMPATIBILITY_LENGTH_MAX:
            matter.warn(given.line, f"{key} is over {COMPATIBILITY_LENGTH_MAX} characters")
    name, description = _name(matter, fields.get("name"), folder), _description(matter, fields)
    declared = _metadata(matter, fields.get("metadata"))
    declared |= {TOOLS: fields[TOOLS]} if TOOLS in fields else {}
    permissions = read_permissions(matter, declared)
    return Skill(name, description, permissions, matter.head, matter.body, tuple(matter.warnings))


def _by_key(matter: FrontMatter, fields: Iterable[Field]) -> dict[str, Field]:
    found: dict[str, Field] = {}
    for each in fields:
        # An auditor might read the one, and a parser the other.
        if each.key in found and each.key in ("metadata", TOOLS, *_IN_METADATA):
            raise matter.error(each.line, f"{each.key} is given twice; keep one")
        if each.key in found:
            matter.warn(each.line, f"{each.key!a} is given twice, and the last counts")
        found[each.key] = each
    return found


def _name(matter: FrontMatter, given: Field | None, folder: str | None) -> str:
    line = given.line if given else matter.first_line
    written = given.value.strip() if given and isinstance(given.value, str) else ""
    name = _slug(written) or _slug(folder or "")
    if not name:
        raise matter.error(line, "it has no usable name; give one such as `name: pdf-forms`")
    if not is_name(written):
        rule = f"1 to {NAME_LENGTH_MAX} lower-case letters, digits and single hyphens"
        matter.warn(line, f"the name must be {rule}; it loads as {name}")
    elif folder is not None and folder != name:
        matter.warn(line, f"the name {name} is not its folder's, {folder[:80]!a}")
    return name


def _slug(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text[:1000]).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", plain.lower()))[:NAME_LENGTH_MAX].rstrip("-")


def _description(matter: FrontMatter, fields: dict[str, Field]) -> str:
    if (given := fields.get("description")) is None:
        raise matter.error(matter.first_line, "it has no description; say what it does and when")
    text = given.value
    if not isinstance(text, str):
        listed = [item for item in text or () if isinstance(item, str)]
        text = given.written or " ".join(listed)
        matter.warn(given.line, "the description is not a string, and was read as plain text")
    elif text and given.written.removeprefix(text).lstrip()[:1] == "#":
        text = given.written
        matter.warn(given.line, "YAML ends the description at its #, which was kept; quote it")
    if not (text := text.strip()):
        raise matter.error(given.line, "the description is empty; say what it does and when")
    if len(text) > DESCRIPTION_LENGTH_MAX:
        matter.warn(given.line, f"the description is over {DESCRIPTION_LENGTH_MAX} characters")
    return text


def _metadata(matter: FrontMatter, given: Field | None) -> dict[str, Field]:
    if given is None or given.value == "":
        return {}
    entries = [each for each in given.value or () if isinstance(each, Field)]
    if not entries and given.value != []:
        matter.warn(given.line, "metadata is not a map, and is ignored")
    fields = _by_key(matter, entries)
    for key, each in fields.items():
        if key.startswith("sion-") and key not in _IN_METADATA:
            matter.warn(each.line, f"{key!a} is none of {', '.join(_IN_METADATA)}, and is ignored")
        elif key not in _IN_METADATA and not isinstance(each.value, str):
            matter.warn(each.line, f"{key!a} in metadata is not a string, and is ignored")
    return {key: fields[key] for key in _IN_METADATA if key in fields}
