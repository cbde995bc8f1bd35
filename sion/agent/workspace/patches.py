"""Reads a patch as models write it: counts wrong or missing, fenced, or in `*** Begin Patch`."""

import codecs
import re
from dataclasses import dataclass, field

from sion.agent.workspace.documents import unix_lines
from sion.errors import SionError
from sion.text import printable

FILES_MAX = 200
HUNKS_MAX = 1000

_FORM = "write `--- a/PATH`, `+++ b/PATH`, `@@`, and then lines that start with space, - or +"
_RANGE = re.compile(r"@@+ *-(\d{1,9})(?:,(\d{1,9}))? +\+\d+(?:,\d+)? *(?:@@|$)")
_ENVELOPE = re.compile(r"\*\*\* (Add|Update|Delete) File: *(.*)")
_GIT_PATHS = re.compile(r'diff --git ("[^"]*"|a/.*?|\S+) ("[^"]*"|b/.*|\S+)$')


@dataclass
class Hunk:
    start: int | None = None
    """The line at which it claims to start, from 1."""
    old_count: int | None = None
    anchor: str = ""
    """A line that comes before it, such as its function's first."""
    lines: list[tuple[str, str]] = field(default_factory=list)
    """Each a sign (space, - or +, or none for an empty line) and a text."""
    ends_file: bool = False
    final_newline: bool | None = None
    """Whether the file is to end in a line break, if the hunk says."""

    @property
    def old(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "+"]


@dataclass
class FilePatch:
    old: str | None
    """None for a new file."""
    new: str | None
    """None for one to delete."""
    hunks: list[Hunk] = field(default_factory=list)
    renames: bool = False
    executable: bool | None = None


def parse_patch(text: str) -> list[FilePatch]:
    patches = _Parser(_unfenced(unix_lines(text).removeprefix("\ufeff").split("\n"))).parse()
    if not patches:
        raise SionError(f"it names no file; {_FORM}")
    if len(patches) > FILES_MAX or sum(len(patch.hunks) for patch in patches) > HUNKS_MAX:
        raise SionError(f"it has over {FILES_MAX} files or {HUNKS_MAX} hunks; send it in parts")
    for patch in patches:
        if not (path := patch.new or patch.old):
            raise SionError(f"a header names no file; {_FORM}")
        for hunk in patch.hunks:
            while hunk.lines and not hunk.lines[-1][0]:
                hunk.lines.pop()
        edits = any(sign in ("+", "-") for hunk in patch.hunks for sign, _ in hunk.lines)
        if patch.old == patch.new and not edits and patch.executable is None:
            raise SionError(f"it changes nothing in {printable(path)}; {_FORM}")
    return patches


def _unfenced(lines: list[str]) -> list[str]:
    """What is within Markdown's fences, if one opens before the patch does."""
    starts = ("```", "--- ", "diff ", "*** ")
    if not next((line for line in lines if line.startswith(starts)), "").startswith("```"):
        return lines
    kept, within = [], False
    for line in lines:
        if line.startswith("```"):
            within = not within
        elif within:
            kept.append(line)
    return kept


class _Parser:
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._patches: list[FilePatch] = []
        self._hunk: Hunk | None = None
        self._after_git_line = False

    def parse(self) -> list[FilePatch]:
        index = 0
        while index < len(self._lines):
            line = self._lines[index]
            if self._names_files(index):
                self._begin_unified(line[4:], self._lines[index + 1][4:])
                index += 1
            elif line.startswith("diff "):
                self._hunk = None
                if found := _GIT_PATHS.match(line):
                    self._begin(FilePatch(*_paths(found[1], found[2])), after_git_line=True)
            elif line.startswith("*** "):
                self._read_envelope(line.strip())
            elif line.startswith("@@"):
                self._begin_hunk(line)
            elif self._hunk:
                self._read_body(self._hunk, line)
            elif self._patches:
                self._read_header(self._patches[-1], line)
            index += 1
        return self._patches

    def _names_files(self, index: int) -> bool:
        first, second, third = [*self._lines[index : index + 3], "", ""][:3]
        if not (first.startswith("--- ") and second.startswith("+++ ")):
            return False
        if not self._hunk or "/dev/null" in first + second or first.startswith("--- a/"):
            return True
        # They may as well remove a line that starts with `-- `, and add one with `++ `.
        if first[4:] == second[4:]:
            return True
        return third.startswith("@@") and self._hunk.old_count != len(self._hunk.old) + 1

    def _begin(self, patch: FilePatch, *, after_git_line: bool = False) -> None:
        self._patches.append(patch)
        self._hunk, self._after_git_line = None, after_git_line

    def _begin_unified(self, old: str, new: str) -> None:
        patch = self._patches.pop() if self._after_git_line else FilePatch(None, None)
        patch.old, patch.new = _paths(old, new)
        self._begin(patch)

    def _begin_hunk(self, line: str) -> Hunk:
        if not self._patches:
            raise SionError(f"a hunk comes before any file is named; {_FORM}")
        if found := _RANGE.match(line):
            hunk = Hunk(int(found[1]), int(found[2] or 1))
        else:
            hunk = Hunk(anchor=line.strip("@ ") if re.search(r"[^\W\d]", line) else "")
        self._patches[-1].hunks.append(hunk)
        self._hunk, self._after_git_line = hunk, False
        return hunk

    def _read_envelope(self, line: str) -> None:
        if found := _ENVELOPE.match(line):
            verb, path = found.groups()
            self._begin(
                FilePatch(None if verb == "Add" else path, None if verb == "Delete" else path)
            )
        elif line.startswith("*** Move to:") and self._patches:
            self._patches[-1].new = line.partition(":")[2].strip()
            self._patches[-1].renames = True
        elif line == "*** End of File" and self._hunk:
            self._hunk.ends_file = True
        elif line in ("*** Begin Patch", "*** End Patch"):
            self._hunk = None
        elif self._hunk:
            self._read_body(self._hunk, line)

    def _read_header(self, patch: FilePatch, line: str) -> None:
        if line.startswith(("Binary files ", "GIT binary patch", "copy from ")):
            raise SionError("it copies a file or changes a binary one; do that another way")
        if line.startswith(("new file mode ", "new mode ")):
            if not line.split()[-1].startswith("100"):
                raise SionError("it makes a link or a submodule; do that another way")
            patch.executable = line.strip().endswith("755")
            patch.old = None if line.startswith("new file") else patch.old
        elif line.startswith("deleted file mode "):
            patch.new = None
        elif line.startswith("rename "):
            patch.renames = True
        elif line.startswith(("+", "-", " ")):
            self._read_body(self._begin_hunk("@@"), line)

    def _read_body(self, hunk: Hunk, line: str) -> None:
        if line.startswith("\\ "):
            hunk.final_newline = bool(hunk.lines) and hunk.lines[-1][0] == "-"
            hunk.ends_file = True
        elif line.startswith((" ", "-", "+")) or not line:
            hunk.lines.append((line[:1], line[1:]))
        else:  # context that has lost its space, or else the hunk will not fit
            hunk.lines.append((" ", line))


def _paths(old: str, new: str) -> tuple[str | None, str | None]:
    first, second = _path(old), _path(new)
    if (first or "a/").startswith("a/") and (second or "b/").startswith("b/"):
        return first and first[2:], second and second[2:]
    return first, second


def _path(header: str) -> str | None:
    path = header.partition("\t")[0].strip()
    if len(path) > 1 and path[0] == path[-1] == '"':  # git's quoting, with bytes in octal
        try:
            path = codecs.decode(path[1:-1].encode(), "unicode_escape").encode("latin-1").decode()
        except UnicodeError:
            raise SionError(
                f"cannot read the name {printable(path)}; leave out the quotes"
            ) from None
    return None if path in ("/dev/null", "dev/null", "a/dev/null", "b/dev/null") else path
