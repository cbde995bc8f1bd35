"""A SKILL.md's front matter as people write it, which is often not quite YAML."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

from sion.errors import SionError

FRONT_MATTER_BYTES_MAX = 64 << 10
NESTING_MAX = 32

# It makes no objects, and keeps `1.10` and `no` as they were written.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*(?:\n|\Z)", re.MULTILINE)
_ENTRY = re.compile(r"""["']?([\w.-]+)["']?[ \t]*:(.*)""", re.DOTALL)
_ENTRY_START = re.compile(r"^(?=[^\s#-])", re.MULTILINE)


class SkillError(SionError):
    def __init__(self, file: str, line: int, problem: str) -> None:
        super().__init__(f"{file}:{line}: {problem}")


@dataclass(frozen=True)
class Field:
    key: str
    """In lower case, with hyphens for underscores."""
    line: int
    value: "str | list[str] | list[Field] | None"
    """None for what no field of a skill holds, such as a list of lists."""
    written: str
    """All that follows the colon, on one line."""


@dataclass
class FrontMatter:
    file: str
    """What errors call it."""
    text: str
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not (opening := _OPENING.match(self.text)):
            raise self.error(1, "it has no front matter; start it with a line of ---")
        self.first_line = opening[0].count("\n") + 1
        if not (closing := _CLOSING.search(self.text, opening.end())):
            raise self.error(self.first_line - 1, "the front matter never ends; add a line of ---")
        self.head, self.body = self.text[: closing.end()], self.text[closing.end() :]
        source = self.text[opening.end() : closing.start()]
        if len(source.encode()) > FRONT_MATTER_BYTES_MAX:
            problem = f"the front matter is over {FRONT_MATTER_BYTES_MAX} bytes; shorten it"
            raise self.error(self.first_line, problem)
        self.fields = self._fields(source, self.first_line, nested=False)

    def error(self, line: int, problem: str) -> SkillError:
        return SkillError(self.file, line, problem)

    def warn(self, line: int, departure: str) -> None:
        self.warnings.append(f"{self.file}:{line}: {departure}")

    def _fields(self, source: str, line: int, *, nested: bool) -> list[Field]:
        if (whole := self._as_yaml(source, line, nested)) is not None:
            return whole
        return [
            each
            for entry, at in _entries(textwrap.dedent(source.expandtabs(2)), line)
            for each in self._mended(entry, at, nested)
        ]

    def _mended(self, entry: str, line: int, nested: bool) -> list[Field]:
        if (alone := self._as_yaml(entry, line, nested)) is not None:
            return alone
        if not (found := _ENTRY.fullmatch(entry)):
            raise self.error(line, "this is not valid YAML; write each field as `key: value`")
        key, (same_line, _, below) = _key(found[1]), found[2].partition("\n")
        if key == "metadata" and not nested and not same_line.strip():
            return [Field(key, line, self._fields(below, line + 1, nested=True), "")]
        self.warn(line, f"{key} is not valid YAML, and was read as plain text; put it in quotes")
        written = " ".join(found[2].split())
        return [Field(key, line, written, written)]

    def _as_yaml(self, source: str, line: int, nested: bool) -> list[Field] | None:
        """None unless it is a valid mapping."""
        try:
            self._check_nesting(source, line)
            top = yaml.compose(source, _LOADER)
        except yaml.YAMLError:
            return None
        if isinstance(top, yaml.MappingNode):
            return _mapping(top, source.split("\n"), line, nested)
        return [] if top is None else None

    def _check_nesting(self, source: str, line: int) -> None:
        """Parsing does not recurse, and composing does, in C."""
        depth = 0
        for event in yaml.parse(source, _LOADER):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > NESTING_MAX:
                raise self.error(
                    line, f"the front matter is nested over {NESTING_MAX} deep; flatten it"
                )


def _key(text: str) -> str:
    return text.strip().lower().replace("_", "-")[:80]


def _entries(source: str, line: int) -> Iterator[tuple[str, int]]:
    for entry in _ENTRY_START.split(source):
        if entry.strip():
            yield entry, line
        line += entry.count("\n")


def _mapping(node: yaml.MappingNode, lines: list[str], line: int, nested: bool) -> list[Field]:
    """It goes two levels down and no further, so aliases cannot multiply the work."""
    fields: list[Field] = []
    for key, value in node.value:
        name = _key(key.value) if isinstance(key, yaml.ScalarNode) else "?"
        read: str | list[str] | list[Field] | None = None
        if isinstance(value, yaml.ScalarNode):
            read = value.value
        elif isinstance(value, yaml.MappingNode):
            if name == "metadata" and not nested and all(each.key != name for each in fields):
                read = _mapping(value, lines, line, nested=True)
        elif all(isinstance(item, yaml.ScalarNode) for item in value.value):
            read = [item.value for item in value.value]
        at = key.start_mark.line
        written = lines[at].partition(":")[2].strip() if at < len(lines) else ""
        fields.append(Field(name, line + at, read, written))
    return fields
