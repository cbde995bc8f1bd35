"""The patterns with which an operator names outside and confidential files."""

import os
import re
import unicodedata
from collections.abc import Sequence
from glob import glob
from pathlib import Path

from sion.agent.workspace.tree import lineage, name_of
from sion.errors import SionError
from sion.text import printable


class Patterns:
    """As in .gitignore, but in any case, since some file systems know none."""

    def __init__(self, root: Path, given: Sequence[str]) -> None:
        from pathspec import GitIgnoreSpec

        lines = [_line(root, pattern) for pattern in given]
        for pattern, line in zip(given, lines, strict=True):
            try:
                usable = GitIgnoreSpec.from_lines([line], backend="simple").patterns[0].include
            except (ValueError, IndexError, re.error):
                usable = None
            if usable is None or ".." in line.split("/"):
                raise SionError(
                    f"'{printable(pattern)}' names no files of the workspace; write it as in "
                    ".gitignore, such as mail/, *.pem or /notes/plan.txt"
                )
        self._spec = GitIgnoreSpec.from_lines(lines, backend="simple")
        self._words = {part for line in lines for part in line.split("/")}
        # A pattern with no slash before its end matches at any depth.
        tops = [line.lstrip("/").split("/")[0] if "/" in line[:-1] else "*" for line in lines]
        self._tops = None if any(re.search(r"[*?\[\\!]", top) for top in tops) else set(tops)

    def match(self, path: str, *, folder: bool) -> bool:
        return self._spec.match_file(_folded(path) + ("/" if folder else ""))

    def cover(self, path: str, *, folder: bool) -> bool:
        """Whether it or a folder above it matches."""
        return any(self.match(each, folder=folder or each != path) for each in lineage(path))

    def reach(self, path: str) -> bool:
        """False if nothing at or beneath it can match."""
        return self._tops is None or _folded(path.partition("/")[0]) in self._tops

    def spell(self, path: str) -> bool:
        """Whether the operator wrote its name out, and so no stranger chose it."""
        return _folded(name_of(path)) in self._words


def check_start_at_top(root: Path, given: Sequence[str]) -> None:
    """Refuses a path as the shell completes it, which would silently leave its file unmarked."""
    for pattern in map(str.strip, given):
        if "\0" in pattern or glob(pattern, root_dir=root):
            continue
        for found in [pattern] if os.path.lexists(pattern) else glob(pattern):
            place = Path(os.path.realpath(found))
            if not place.is_relative_to(root) or (place == root and found != pattern):
                continue
            path = "/".join(place.relative_to(root).parts)
            if not Patterns(root, [pattern]).cover(path, folder=place.is_dir()):
                literal = re.sub(r"[][*?\\]", r"\\\g<0>", path)
                raise SionError(
                    f"'{printable(pattern)}' is a path from here, but as a pattern from the "
                    f"workspace's top it misses that file; write './{printable(literal)}'"
                )


def _line(root: Path, pattern: str) -> str:
    line = pattern.strip()
    if line.startswith(("/", "~/")) and (path := Path(os.path.expanduser(line))).is_absolute():
        for place in (path, path.parent.resolve() / path.name):
            if place.is_relative_to(root):
                line = f"./{'/'.join(place.relative_to(root).parts)}"
                break
        else:
            line = "" if line.startswith("~") else line
    if line in (".", "./", "/"):
        return "*"
    line = line[1:] if line.startswith("./") else line
    return _folded(f"\\{line}" if line.startswith("#") else line)


def _folded(text: str) -> str:
    # To the patterns' regular expressions, a line break would end the path.
    return unicodedata.normalize("NFC", text).lower().replace("\n", " ")
