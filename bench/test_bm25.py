"""BM25 against bm25s and tantivy, each on one core, with every answer checked by brute force.

We go from a query's text to ids and scores, a call for each query. The peers are spared some of
that: their queries are tokenised or parsed off the clock, bm25s takes them all in one call, and
tantivy neither counts its matches nor fetches their ids.
"""

import itertools
import os
import shutil
import statistics

import bm25s
import numpy as np
import pytest
import Stemmer
import tantivy

from bench.corpora import Corpus
from bench.timing import Work
from sion.search import Index

DOCUMENTS = 100_000
QUERIES = 1000
K = 10
# How many of the commonest words a set of queries leaves out.
QUERY_SETS = {"with the commonest words": 0, "without the 100 commonest": 100}


@pytest.fixture(scope="module")
def corpus():
    return Corpus(DOCUMENTS)


@pytest.fixture
def one_core():
    """tantivy indexes on threads of its own, which inherit this. Only Linux can hold them to it."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    if cores:
        os.sched_setaffinity(0, {max(cores)})
    yield
    if cores:
        os.sched_setaffinity(0, cores)


def our_index(corpus, folder):
    index = Index(folder)
    index.add_many((f"{number:06}", text) for number, text in enumerate(corpus.texts))
    index.commit()
    return index


def tantivy_index(corpus, folder):
    """Stemmed like ours, without positions or stored text, and with the heap for one segment."""
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("id", stored=True, tokenizer_name="raw", index_option="basic")
    schema.add_text_field("text", tokenizer_name="en_stem", index_option="freq")
    folder.mkdir()
    index = tantivy.Index(schema.build(), str(folder))
    writer = index.writer(heap_size=1 << 30, num_threads=1)
    for number, text in enumerate(corpus.texts):
        writer.add_document(tantivy.Document(id=f"{number:06}", text=text))
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    return index


def tantivy_lengths(lengths):
    """It keeps a length in one byte: past 24, only the four leading bits of the excess."""

    def rounded(excess):
        dropped = max(0, excess.bit_length() - 4)
        return excess >> dropped << dropped

    return np.array([min(each, 24) + rounded(max(0, each - 24)) for each in lengths.tolist()])


def best(corpus, query, lengths=None):
    """The best K as (number, score), ties by number."""
    scores = corpus.scores(query, lengths).round(10)
    numbers = np.flatnonzero(scores >= max(np.partition(scores, -K)[-K], 1e-10))
    ranked = sorted(zip(numbers.tolist(), scores[numbers], strict=True), key=lambda hit: -hit[1])
    return ranked[:K]


def check_scores(found, expected, tolerance):
    for scores, hits in zip(found, expected, strict=True):
        np.testing.assert_allclose(scores, [score for _, score in hits], rtol=tolerance)


def our_searches(index, corpus, queries):
    texts, expected = list(map(corpus.text, queries)), [best(corpus, query) for query in queries]

    def check(answers):
        ids = [[int(hit.id) for hit in hits] for hits in answers]
        assert ids == [[number for number, _ in hits] for hits in expected]
        check_scores([[hit.score for hit in hits] for hits in answers], expected, 1e-8)

    return Work(lambda: [index.search(text, K) for text in texts], len(texts), check)


def tantivy_searches(index, corpus, queries):
    search, lengths = index.searcher().search, tantivy_lengths(corpus.lengths)
    parsed = [index.parse_query(corpus.text(query), ["text"]) for query in queries]
    expected = [best(corpus, query, lengths) for query in queries]

    def check(answers):
        check_scores([[score for score, _ in each.hits] for each in answers], expected, 1e-4)

    return Work(lambda: [search(query, K, count=False) for query in parsed], len(parsed), check)


def bm25s_tokens(texts, **options):
    stemmer = Stemmer.Stemmer("english")
    return bm25s.tokenize(texts, stopwords=[], stemmer=stemmer, show_progress=False, **options)


def bm25s_searches(index, corpus, queries):
    tokens = bm25s_tokens(list(map(corpus.text, queries)), return_ids=False)
    token_ids = list(map(index.get_tokens_ids, tokens))
    expected = [best(corpus, query) for query in queries]
    return Work(
        lambda: index.retrieve(token_ids, k=K, n_threads=1, show_progress=False),
        len(queries),
        # Its scores lack the constant factor k1 + 1.
        lambda answer: check_scores(answer.scores * 2.2, expected, 1e-4),
    )


def test_bm25_query(compare, report, corpus, tmp_path):
    """Counts queries. The row is the set of queries, and the peer, that give the worst ratio."""
    tantivy_peer = tantivy_index(corpus, tmp_path / "tantivy")
    bm25s_peer = bm25s.BM25(k1=1.2, b=0.75, method="lucene", backend="numba")
    bm25s_peer.index(bm25s_tokens(corpus.texts), show_progress=False)
    pairs = []
    with our_index(corpus, tmp_path / "ours") as index:
        for label, without_commonest in QUERY_SETS.items():
            queries = corpus.queries(QUERIES, without_commonest)
            ours = our_searches(index, corpus, queries)
            peers = {
                "bm25s": bm25s_searches(bm25s_peer, corpus, queries),
                "tantivy": tantivy_searches(tantivy_peer, corpus, queries),
            }
            for name, peer in peers.items():
                peer.rate()  # numba compiles on its first call
                rates = [(ours.rate(), peer.rate()) for _ in range(5)]
                ratio = statistics.median(rate / peer_rate for rate, peer_rate in rates)
                rate, peer_rate = map(statistics.median, zip(*rates, strict=True))
                figures = f"{rate:,.0f}/s, {name} {peer_rate:,.0f}/s, ratio {ratio:.2f}"
                report.note("bm25_query", f"{label}: {figures}")
                pairs.append((ratio, ours, peer))
        _, ours, peer = min(pairs, key=lambda pair: pair[0])
        compare("bm25_query", ours, peer)


def test_bm25_index(compare, report, corpus, tmp_path, one_core):
    """Counts documents, from text to a durable commit."""
    queries = corpus.queries(50, 0)
    ours_at, peer_at = tmp_path / "ours", tmp_path / "tantivy"

    def check_ours(index):
        index.close()
        with Index(ours_at) as reopened:
            assert len(reopened) == DOCUMENTS
            our_searches(reopened, corpus, queries).rate()

    def check_peer(index):
        assert index.searcher().num_docs == DOCUMENTS
        tantivy_searches(index, corpus, queries).rate()

    def indexing(make, folder, check):
        return Work(
            lambda: make(corpus, folder),
            DOCUMENTS,
            check,
            prepare=lambda: shutil.rmtree(folder, ignore_errors=True),
        )

    ours = indexing(our_index, ours_at, check_ours)
    compare("bm25_index", ours, indexing(tantivy_index, peer_at, check_peer), rounds=3)
    our_mb, peer_mb = (
        sum(path.stat().st_size for path in folder.iterdir()) / 1e6 for folder in (ours_at, peer_at)
    )
    report.note("bm25_index", f"{our_mb:.0f} MB on disk, and tantivy {peer_mb:.0f} MB")


def test_bm25_scale(report, corpus, tmp_path):
    """What a search, a commit and an opening cost in 100,000 documents and in 10,000."""
    costs = []
    for each in (Corpus(DOCUMENTS // 10), corpus):
        folder, milliseconds = tmp_path / str(len(each.texts)), {}
        with our_index(each, folder) as index:
            for label, without_commonest in QUERY_SETS.items():
                searches = our_searches(index, each, each.queries(QUERIES, without_commonest))
                milliseconds[f"a search {label}"] = 1000 / searches.median_rate()
            milliseconds["a commit of one document"] = 1000 / commits(index, each).median_rate()
        milliseconds["opening"] = 1000 / openings(folder, len(each.texts)).median_rate()
        costs.append(milliseconds)
    for label, small in costs[0].items():
        large = costs[1][label]
        report.note(
            "bm25_scale",
            f"{label}: {small:.3f} ms at 10,000, {large:.3f} ms at 100,000, {large / small:.1f}×",
        )


def commits(index, corpus):
    numbers = itertools.count()

    def run():
        for number in itertools.islice(numbers, 40):
            index.add(f"{number:06}", f"{corpus.texts[number]} changed{number}")
            index.commit()
        return number

    def check(number):
        assert [int(hit.id) for hit in index.search(f"changed{number}")] == [number]

    return Work(run, 40, check)


def openings(folder, count):
    def check(index):
        with index:
            assert len(index) == count

    return Work(lambda: Index(folder), 1, check)
