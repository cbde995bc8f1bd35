"""Skills as their operator sees them. It blocks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import asdict

from sion.errors import SionError
from sion.skills.bundles import SOURCE
from sion.skills.permissions import permission_fields
from sion.skills.sources import Source, read_source
from sion.skills.use.folders import Found, Shelf
from sion.skills.use.releases import Withheld, checked_bundle
from sion.text import clipped
from sion.trust.releases import Permissions

_DESCRIPTION_LENGTH_MAX = 200


class Listed(Struct):
    name: str
    description: str
    folder: str
    source: Source
    permissions: dict[str, Any]
    warnings: tuple[str, ...]

    def lines(self) -> Iterator[str]:
        yield f"{self.name}: {clipped(self.description, _DESCRIPTION_LENGTH_MAX)}"
        yield f"  in {self.folder}"
        if installed := self.source.installed:
            yield (
                f"  installed: version {installed.version}, release {installed.release[:16]}, "
                f"reserved until Pulse {installed.until}"
            )
        for kind, read in (
            ("tainted", self.source.outside),
            ("confidential", self.source.confidential),
        ):
            if read:
                yield f"  marked: a {kind} session wrote it ({read}); see `sion skill unmark`"
        if (permissions := Permissions(**self.permissions)) != Permissions():
            yield from (f"  {label}: {value}" for label, value in permission_fields(permissions))
        yield from (f"  warning: {each}" for each in self.warnings)


class Overview(Struct):
    skills: list[Listed]
    not_loaded: list[str]
    set_aside: list[str]

    @classmethod
    def of(cls, shelf: Shelf) -> Self:
        skills = [_listed(shelf.skills[name]) for name in sorted(shelf.skills)]
        return cls(skills, [*shelf.faults, *shelf.clashes], list(map(str, shelf.set_aside)))

    def lines(self) -> Iterator[str]:
        for skill in self.skills:
            yield from skill.lines()
        if not self.skills:
            yield "no skills"
        yield from (f"not loaded: {each}" for each in self.not_loaded)
        yield from (f"set aside: {each}" for each in self.set_aside)


def clear_mark(folder: Path) -> bool:
    """Whether there was one."""
    if (source := read_source(folder)).installed:
        raise SionError(f"{folder} is an installed release, which has no mark")
    (folder / SOURCE).unlink(missing_ok=True)
    return source != Source()


def _listed(found: Found) -> Listed:
    skill, warnings = found.skill, found.skill.warnings
    if found.source.installed:
        try:
            checked_bundle(found, found.source.installed)
        except Withheld as withheld:
            warnings = (str(withheld), *warnings)
    about = skill.name, skill.description, str(found.folder), found.source
    return Listed(*about, asdict(skill.permissions), warnings)
