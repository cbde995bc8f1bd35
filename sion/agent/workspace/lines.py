"""Recognises the lines of marked files within other text. It blocks."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from sion.agent.workspace.documents import Document, NotText
from sion.agent.workspace.finding import has_settled
from sion.agent.workspace.tree import Status, Tree, is_file, name_of, stamp

LINE_CHARACTERS_MIN = 16
TEXT_BYTES_MAX = 32 << 20
LINES_MAX = 250_000

# A longer line is known by its start.
_KEPT_CHARACTERS = 80
_SAMPLE_BYTES = 8192


class TooMuchText(Exception):
    pass


class LineIndex:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._files: dict[str, tuple[tuple[int, ...], int, frozenset[str]]] = {}
        self._names: frozenset[str] = frozenset()
        self._sources: dict[str, str] = {}
        # For each line's first characters, the lengths of the lines that start so.
        self._lengths: dict[str, tuple[int, ...]] = {}
        self._too_much: list[tuple[str, tuple[int, ...]]] | None = None

    def source(
        self, text: str, entries: Mapping[str, Status], named: Iterable[str] = ()
    ) -> str | None:
        """One of `entries` with a line in the text, or one of `named` whose name is in it."""
        lines = [line for line in text.splitlines() if len(line) >= LINE_CHARACTERS_MIN]
        if not lines:
            return None
        self._refresh(entries, frozenset(named))
        for line in lines if self._sources else ():
            for start in range(len(line) - LINE_CHARACTERS_MIN + 1):
                for length in self._lengths.get(line[start : start + LINE_CHARACTERS_MIN], ()):
                    if source := self._sources.get(line[start : start + length]):
                        return source
        return None

    def _refresh(self, entries: Mapping[str, Status], named: frozenset[str]) -> None:
        stamps = [(path, stamp(status)) for path, status in entries.items() if is_file(status)]
        if stamps == self._too_much:
            raise TooMuchText
        files, text_bytes, line_count = {}, 0, 0
        for path, current in stamps:
            known = self._files.get(path)
            if not known or known[0] != current:
                trusted = current if has_settled(entries[path]) else ()
                known = (trusted, *self._read(path, TEXT_BYTES_MAX - text_bytes))
            files[path] = known
            text_bytes += known[1]
            line_count += len(known[2])
            if text_bytes > TEXT_BYTES_MAX or line_count > LINES_MAX:
                self._too_much = stamps
                raise TooMuchText
        if files != self._files or named != self._names:
            self._files, self._names = files, named
            sources = {name: path for path in named for name in _lines(name_of(path))}
            sources |= {line: path for path, (*_, lines) in files.items() for line in lines}
            lengths: dict[str, tuple[int, ...]] = {}
            for line in sources:
                if len(line) not in (found := lengths.get(start := line[:LINE_CHARACTERS_MIN], ())):
                    lengths[start] = (*found, len(line))
            self._sources, self._lengths = sources, lengths

    def _read(self, path: str, bytes_max: int) -> tuple[int, frozenset[str]]:
        """A file's size, if it is text, and its lines, if it also fits."""
        with suppress(OSError, NotText), self._tree.file(path) as (file, status):
            Document.check(sample := file.read(_SAMPLE_BYTES))
            if status.st_size > bytes_max:
                return status.st_size, frozenset()
            return status.st_size, _lines(Document.decode(sample + file.read(bytes_max)).shown)
        return 0, frozenset()


def _lines(text: str) -> frozenset[str]:
    starts = (line.strip()[:_KEPT_CHARACTERS] for line in text.splitlines())
    # A rule of dashes says nothing, and every test runner prints one.
    return frozenset(
        line for line in starts if len(line) >= LINE_CHARACTERS_MIN and any(map(str.isalnum, line))
    )
