"""Documents and queries whose words follow Zipf's law, and BM25 over them by brute force."""

import random
from functools import cached_property

import numpy as np

VOCABULARY = 50_000
QUERY_WORDS = 5


def made_up_words(count):
    """Commoner ones are shorter. None has an English ending, so no stemmer joins two."""
    rng, words = random.Random(0), {}
    while len(words) < count:
        syllables = 1 if len(words) < 100 else rng.randint(2, 3 if len(words) < 5000 else 4)
        start = "".join(rng.choice("bdfglmnprstv") + rng.choice("aeiou") for _ in range(syllables))
        words[start + rng.choice("kmpxz")] = None
    return list(words)


class Corpus:
    """A word is known by its rank, and a document by its number. Documents average 100 words."""

    def __init__(self, count):
        rng = np.random.default_rng(0)
        self.words = made_up_words(VOCABULARY)
        self.lengths = rng.integers(20, 181, count)
        self._ranks = rng.choice(VOCABULARY, self.lengths.sum(), p=zipf(0))
        self.texts = [
            self.text(ranks.tolist()) for ranks in np.split(self._ranks, self.lengths.cumsum()[:-1])
        ]

    def text(self, ranks):
        return " ".join([self.words[rank] for rank in ranks])

    def queries(self, count, without_commonest):
        rng, shares = np.random.default_rng(1), zipf(without_commonest)
        return [rng.choice(VOCABULARY, QUERY_WORDS, False, shares).tolist() for _ in range(count)]

    def scores(self, query, lengths=None):
        """Of every document. `lengths` stand in for the true ones, but not for their average."""
        count = len(self.texts)
        relative = (self.lengths if lengths is None else lengths) / self.lengths.mean()
        scores = np.zeros(count)
        for rank in query:
            documents, frequencies = self._occurrences[rank]
            idf = np.log(1 + (count - len(documents) + 0.5) / (len(documents) + 0.5))
            damping = 1.2 * (0.25 + 0.75 * relative[documents])
            scores[documents] += idf * 2.2 * frequencies / (frequencies + damping)
        return scores

    @cached_property
    def _occurrences(self):
        count = len(self.texts)
        pairs = self._ranks * count + np.repeat(np.arange(count), self.lengths)
        pairs, frequencies = np.unique(pairs, return_counts=True)
        cuts = np.searchsorted(pairs, np.arange(1, VOCABULARY) * count)
        return list(zip(np.split(pairs % count, cuts), np.split(frequencies, cuts), strict=True))


def zipf(without_commonest):
    shares = 1 / np.arange(1, VOCABULARY + 1)
    shares[:without_commonest] = 0
    return shares / shares.sum()
