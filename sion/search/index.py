"""An index of documents that come and go.

New documents wait as text until a search or a commit needs them, and then become a segment.
"""

import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import msgspec

from sion._native.bm25 import QUERY_TERMS_MAX, top
from sion._native.bm25_segment import Segment
from sion._native.bm25_words import terms
from sion.errors import SionError
from sion.search.folder import Folder
from sion.search.segments import for_saving, from_texts, tidied

ID_CHARACTERS_MAX = 1024
DOCUMENT_CHARACTERS_MAX = 1 << 20
QUERY_CHARACTERS_MAX = 1 << 14
# These bound the memory that making one segment takes.
WAITING_CHARACTERS_MAX = 1 << 23
WAITING_DOCUMENTS_MAX = 1 << 18


class SearchError(SionError):
    """A document is past a limit, or the index is closed."""


class Hit(msgspec.Struct, frozen=True, gc=False):
    id: str
    score: float
    fit: float  # the score over the query's summed idf, at most 1


class Index:
    """Kept in `folder`, or else in memory. Threads may share it, and take turns."""

    def __init__(self, folder: Path | None = None) -> None:
        self._lock = threading.Lock()
        self._folder = None if folder is None else Folder(Path(folder))
        self._segments: tuple[Segment, ...] = self._folder.segments if self._folder else ()
        self._waiting: dict[bytes, str] = {}
        self._waiting_characters = 0
        self._settled = self._committed = True
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __len__(self) -> int:
        with self._lock:
            self._check_open()
            return len(self._waiting) + sum(map(len, self._segments))

    def __contains__(self, id: str) -> bool:
        key = _key(id)
        with self._lock:
            self._check_open()
            return key in self._waiting or any(key in segment for segment in self._segments)

    def add(self, id: str, text: str) -> None:
        """Replaces an earlier document with that id."""
        key = _key(id)
        _check_document(id, text)
        with self._lock:
            self._check_open()
            if (
                self._waiting_characters >= WAITING_CHARACTERS_MAX
                or len(self._waiting) >= WAITING_DOCUMENTS_MAX
            ):
                self._settle()
            self._remove(key)
            self._waiting[key] = text
            self._waiting_characters += len(key) + len(text)
            self._settled = self._committed = False

    def add_many(self, documents: Iterable[tuple[str, str]]) -> None:
        """If one is refused, those before it stay added."""
        for id, text in documents:
            self.add(id, text)

    def remove(self, id: str) -> bool:
        """Returns whether there was such a document."""
        key = _key(id)
        with self._lock:
            self._check_open()
            return self._remove(key)

    def search(self, query: str, k: int | None = 10) -> list[Hit]:
        """The best `k` documents with any of the query's words, or all of them. Ties go by id."""
        words = tuple(dict.fromkeys(terms(query[:QUERY_CHARACTERS_MAX], is_query=True)))
        count = sys.maxsize if k is None else min(max(k, 0), sys.maxsize)
        with self._lock:
            self._check_open()
            if not self._settled:
                self._settle()
            return top(self._segments, words[:QUERY_TERMS_MAX], count, Hit)

    def commit(self) -> None:
        """Makes the changes so far durable, all or none. After a failure it can be tried again."""
        with self._lock:
            self._check_open()
            if not self._settled:
                self._settle()
            if self._folder and not self._committed:
                self._folder.save(for_saving(self._segments))
                self._segments = self._folder.segments
            self._committed = True

    def close(self) -> None:
        """Frees the folder, and drops the changes since the last commit."""
        with self._lock:
            if self._folder:
                self._folder.close()
            self._folder, self._segments, self._waiting, self._closed = None, (), {}, True

    def _check_open(self) -> None:
        if self._closed:
            raise SearchError("the index is closed; open it again to use it")

    def _remove(self, key: bytes) -> bool:
        if key in self._waiting:
            self._waiting_characters -= len(key) + len(self._waiting.pop(key))
            return True
        for segment in self._segments:
            if segment.remove(key):
                self._settled = self._committed = False
                return True
        return False

    def _settle(self) -> None:
        added = [from_texts(self._waiting)] if self._waiting else []
        self._segments = tidied([*self._segments, *added])
        self._waiting, self._waiting_characters, self._settled = {}, 0, True


def _key(id: str) -> bytes:
    # UTF-8 sorts as Python's strings do, and a file's name can hold lone surrogates.
    return str.encode(id, "utf-8", "surrogatepass")


def _check_document(id: str, text: str) -> None:
    if not isinstance(text, str):
        raise TypeError(f"a document's text is a str, not {type(text).__name__}")
    if not 0 < len(id) <= ID_CHARACTERS_MAX:
        raise SearchError(
            f"a document's id has 1 to {ID_CHARACTERS_MAX:,} characters, and this has {len(id):,}"
        )
    if len(text) > DOCUMENT_CHARACTERS_MAX:
        raise SearchError(
            f"document {id!r} has {len(text):,} characters, and the most is "
            f"{DOCUMENT_CHARACTERS_MAX:,}; add it in parts"
        )
