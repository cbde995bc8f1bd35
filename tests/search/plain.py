"""BM25 by brute force, over texts whose words are already terms."""

import math
from collections import Counter

import pytest


def ranking(documents, query):
    """Every match as (id, score, fit), best first and ties by id."""
    bags = {id: Counter(text.split()) for id, text in documents.items()}
    average = sum(bag.total() for bag in bags.values()) / max(1, len(bags))
    idfs = {}
    for word in query.split():
        having = sum(word in bag for bag in bags.values())
        idfs[word] = math.log(1 + (len(bags) - having + 0.5) / (having + 0.5))
    hits = []
    for id, bag in bags.items():
        if shared := idfs.keys() & bag.keys():
            damping = 1.2 * (0.25 + 0.75 * bag.total() / average)
            score = math.fsum(
                idfs[word] * 2.2 * bag[word] / (bag[word] + damping) for word in shared
            )
            hits.append((id, score, min(1, score / sum(idfs.values()))))
    return sorted(hits, key=lambda hit: (-round(hit[1], 11), hit[0]))


def assert_ranks_alike(index, documents, query):
    expected = ranking(documents, query)
    for k in (1, 3, 10, 100, None):
        hits = index.search(query, k)
        assert [hit.id for hit in hits] == [id for id, _, _ in expected[:k]], (query, k)
    assert [hit.score for hit in hits] == pytest.approx([hit[1] for hit in expected], rel=1e-8)
    assert [hit.fit for hit in hits] == pytest.approx([hit[2] for hit in expected], rel=1e-8)


def zipf_text(rng, words, vocabulary=300):
    return " ".join(f"w{int(vocabulary ** rng.random())}" for _ in range(words))
