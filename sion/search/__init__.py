"""Full-text search, ranked by BM25."""

from sion._native.bm25_segment import DamagedIndex
from sion.search.index import Hit, Index, SearchError

__all__ = ["DamagedIndex", "Hit", "Index", "SearchError"]
