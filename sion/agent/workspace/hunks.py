"""Applies a patch by finding each hunk's lines, wherever its numbers say that they are."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from sion.agent.redaction import PLACEHOLDER
from sion.agent.workspace.changes import Changes
from sion.agent.workspace.documents import Document
from sion.agent.workspace.marks import marked_as
from sion.agent.workspace.patches import FilePatch, Hunk
from sion.agent.workspace.tree import failing_to
from sion.errors import SionError
from sion.text import printable


def apply_patch(changes: Changes, patch: FilePatch) -> str:
    """Returns a line that says what it did."""
    old, new = patch.old, patch.new
    if old and new and not patch.renames and changes.exists(new):
        old = new  # as in `diff notes.orig notes`
    name = new or old or ""
    with failing_to("patch", old or name):
        source = changes.file(old or name)
        if old is None and source.content:
            raise SionError("it exists already; give its present lines, or use write_file")
        document = patched(source.document() if old else Document(), patch.hunks)
        if new is None:
            if patch.hunks and document.text.strip():
                raise SionError("it has lines that the patch does not remove; read it again")
            changes.remove(source, name)
            return f"deleted {printable(name)}"
        target, done = changes.file(new), "changed" if old else "created"
        if old and target is not source:
            if target.content is not None:
                raise SionError(f"{printable(new)} exists already; delete that first")
            changes.remove(source, old)
            target.mode, target.marks = source.mode, marked_as("", source.marks, target.marks)
            done = f"moved {printable(old)} to"
        target.content = document.encode()
        if patch.executable is not None and (patch.executable or target.mode):
            mode = target.mode or 0o644
            target.mode = mode | (mode & 0o444) >> 2 if patch.executable else mode & ~0o111
        return f"{done} {printable(new)}"


def patched(document: Document, hunks: Sequence[Hunk]) -> Document:
    """Lines that no hunk removes keep their bytes."""
    newline = document.newline
    ends_line = document.text.endswith("\n") or not document.text
    whole = document.text if ends_line else document.text + newline
    lines = [f"{line}\n" for line in whole.split("\n")[:-1]]
    finder = _Finder(lines)
    removed: set[int] = set()
    added: dict[int, list[str]] = {}
    for number, hunk in enumerate(hunks, 1):
        if not lines:  # in a new file, an empty line has lost its +
            hunk = replace(hunk, lines=[(sign or "+", text) for sign, text in hunk.lines])
        position = finder.place(hunk, number)
        for sign, text in hunk.lines:
            if sign == "+":
                added.setdefault(position, []).append(text + newline)
                continue
            if sign == "-":
                if position in removed:
                    raise SionError(f"hunk {number} overlaps another; join them")
                removed.add(position)
            position += 1
        if hunk.final_newline is not None and position == len(lines):
            ends_line = hunk.final_newline
    result = []
    for position, line in enumerate([*lines, ""]):
        result += [*added.get(position, ()), "" if position in removed else line]
    text = "".join(result)
    return replace(document, text=text if ends_line else text.removesuffix("\n").removesuffix("\r"))


class _Finder:
    """Space at a line's end does not count. Indentation does, since added lines depend on it."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = [line.rstrip() for line in lines]
        self._text = "".join(f"\n{line}" for line in self._lines) + "\n"
        self._offsets = [0]
        for line in self._lines:
            self._offsets.append(self._offsets[-1] + len(line) + 1)
        self._after = 0
        self._drift = 0

    def place(self, hunk: Hunk, number: int) -> int:
        """The index of the hunk's first line."""
        old = [line.rstrip() for line in hunk.old]
        if hunk.anchor:
            anchors = (
                index
                for index in range(self._after, len(self._lines))
                if self._lines[index].lstrip().startswith(hunk.anchor)
            )
            anchor = next(anchors, None)
        else:
            anchor = None
        if not old:
            if hunk.anchor and anchor is None and self._lines:
                raise SionError(
                    f"hunk {number} does not fit: no further line starts with "
                    f"`{printable(hunk.anchor[:200])}`; give the lines around the new ones"
                )
            after_anchor = len(self._lines) if anchor is None else anchor + 1
            position = min(after_anchor if hunk.start is None else hunk.start, len(self._lines))
            self._after = self._after if anchor is None else after_anchor
            return position
        position = self._choose(hunk, old, anchor, number)
        self._after = position + len(old)
        if hunk.start is not None:
            self._drift = position - (hunk.start - 1)
        return position

    def _choose(self, hunk: Hunk, old: list[str], anchor: int | None, number: int) -> int:
        wanted = "".join(f"\n{line}" for line in old) + "\n"
        if hunk.ends_file and self._text.endswith(wanted):
            return len(self._lines) - len(old)
        first = self._next(wanted, 0)
        if first is None:
            raise SionError(f"hunk {number} does not fit: {self._misfit(old)}")
        if hunk.start is not None:
            expected = min(max(hunk.start - 1 + self._drift, 0), len(self._lines))
            earlier = self._text.rfind(wanted, 0, self._offsets[expected] + len(wanted))
            near = [self._next(wanted, expected), self._index(earlier)]
            return min(
                (index for index in near if index is not None),
                key=lambda index: abs(index - expected),
            )
        following = self._next(wanted, self._after if anchor is None else anchor)
        if anchor is not None and following is not None:
            return following
        position = first if following is None else following
        if (other := self._next(wanted, position + 1)) is not None:
            raise SionError(
                f"hunk {number} fits at lines {position + 1} and {other + 1}; "
                "give more context or line numbers"
            )
        return position

    def _next(self, wanted: str, start: int) -> int | None:
        return self._index(self._text.find(wanted, self._offsets[start]))

    def _index(self, offset: int) -> int | None:
        return None if offset < 0 else bisect_left(self._offsets, offset)

    def _misfit(self, old: list[str]) -> str:
        present = set(self._lines)
        missing = next((line for line in old if line not in present), None)
        if missing is None:
            return "the file has its lines, but not together in this order; read it again"
        if placeholder := PLACEHOLDER.search(missing):
            return f"{printable(placeholder[0])} only stands for a value; leave that line out"
        if missing.strip() in {line.strip() for line in present}:
            return f"the file indents `{printable(missing.strip()[:200])}` otherwise; read it again"
        return f"the file has no line `{printable(missing[:200])}`; read it again"
