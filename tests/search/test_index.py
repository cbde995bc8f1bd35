import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sion.search import Index, SearchError
from sion.search.index import DOCUMENT_CHARACTERS_MAX, QUERY_CHARACTERS_MAX
from tests.search.plain import assert_ranks_alike, zipf_text


def index_of(documents):
    index = Index()
    index.add_many(documents.items())
    return index


def found(index, query, k=10):
    return [hit.id for hit in index.search(query, k)]


def test_fit_is_the_score_over_the_querys_idf():
    index = index_of({"a": "summarizes reports", "b": "translates reports", "c": "writes code"})
    hits = index.search("summarize reports")
    assert [(hit.id, round(hit.fit, 6)) for hit in hits] == [("a", 1), ("b", 0.323954)]
    assert hits[0].fit == 1
    assert index.search("reports Summarize report") == index.search("summarize reports")


@pytest.mark.parametrize("seed", range(6))
def test_rankings_equal_brute_force_through_changes_commits_and_reopenings(seed, tmp_path):
    rng = random.Random(seed)
    index, documents, committed = Index(tmp_path), {}, {}
    for _ in range(120):
        step = rng.choice(["add"] * 4 + ["remove"] * 2 + ["commit"] * 2 + ["reopen"])
        # Batches differ in length, so a segment's average is far from the index's.
        longest = rng.choice([2, 8, 60])
        for id in (f"d{rng.randrange(400)}" for _ in range(rng.choice([1, 1, 5, 150]))):
            if step == "add":
                documents[id] = zipf_text(rng, rng.randint(0, longest))
                index.add(id, documents[id])
            elif step == "remove":
                assert index.remove(id) == (documents.pop(id, None) is not None)
        if step == "commit":
            index.commit()
            committed = dict(documents)
        elif step == "reopen":
            index.close()
            index, documents = Index(tmp_path), dict(committed)
        assert len(index) == len(documents)
        assert (id in index) == (id in documents)
        if rng.random() < 0.7:
            assert_ranks_alike(index, documents, zipf_text(rng, rng.randint(1, 6), 400))
    index.close()


def test_pruning_loses_nothing_across_many_windows_and_segments():
    rng, index, documents = random.Random(1), Index(), {}
    for count, longest in [(12_000, 12), (1500, 90), (300, 2)]:
        for id in (f"d{rng.randrange(30_000)}" for _ in range(count)):
            documents[id] = zipf_text(rng, rng.randint(1, longest), 3000)
            index.add(id, documents[id])
        for words in (1, 2, 3, 5, 5, 30):
            assert_ranks_alike(index, documents, zipf_text(rng, words, 3000))


def test_removed_documents_do_not_crowd_out_worse_ones():
    documents = {f"d{n}": "w1 " * (5 if n < 400 else 1) + "w2 " * (n % 7) for n in range(1000)}
    index = index_of(documents)
    index.commit()
    for id in list(documents)[:400]:
        index.remove(id)
        del documents[id]
    assert_ranks_alike(index, documents, "w1")


def test_large_frequencies_stay_exact_through_a_merge():
    index, documents = Index(), {}
    for count in (1, 254, 255, 256, 3000, 70_000, 300, 301, 302):
        documents[str(count)] = "w2 " * (count // 2) + "w1 " * count
        index.add(str(count), documents[str(count)])
        assert_ranks_alike(index, documents, "w1 w2")


def test_ties_go_by_id_wherever_the_documents_lie():
    ids = ["a", "a\0", "ab", "é", "\udc80", "\uffff", "😀", *(f"n{n}" for n in range(500))]
    index = Index()
    for id in random.Random(0).sample(ids, len(ids)):
        index.add(id, "the same words")
        index.commit()
    assert found(index, "same words", None) == sorted(ids)
    assert found(index, "same words", 3) == sorted(ids)[:3]


def test_nothing_to_find():
    assert Index().search("word") == []
    index = index_of({"empty": "", "marks": "?!"})
    assert (len(index), index.search("word"), "" in index) == (2, [], False)
    index.add("a", "word")
    assert index.search("") == index.search("word", 0) == index.search("word", -1) == []
    assert found(index, "word", 10**30) == ["a"]


@pytest.mark.parametrize(
    "query", ["-cat", '"cat', "NOT cat", "title:cat^2", "(cat*", "\0cat\ud800"]
)
def test_a_query_has_no_operators(query):
    assert found(index_of({"a": "cat", "b": "dog"}), query) == ["a"]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.text(st.characters(), max_size=40))
def test_any_text_is_a_document_and_a_query_that_finds_it(text):
    index = index_of({"a": f"x {text}"})
    assert [hit.fit for hit in index.search(f"x {text}")] == [1]


def test_a_long_query_is_cut_short():
    index = index_of({"first": "w0", "last": "w1023", "past": "w1024"})
    assert found(index, " ".join(f"w{n}" for n in range(100_000))) == ["first", "last"]
    assert found(index, "w0".ljust(QUERY_CHARACTERS_MAX) + "w1023") == ["first"]


def test_a_refused_document_leaves_the_earlier_one():
    index = index_of({"a": "kept"})
    with pytest.raises(SearchError, match="add it in parts"):
        index.add("a", "x" * (DOCUMENT_CHARACTERS_MAX + 1))
    with pytest.raises(TypeError):
        index.add("a", b"bytes")
    for id in ("", "x" * 1025):
        with pytest.raises(SearchError, match="1 to 1,024 characters"):
            index.add(id, "text")
    assert (len(index), found(index, "kept")) == (1, ["a"])


def test_a_bulk_load_makes_segments_as_it_goes(monkeypatch):
    monkeypatch.setattr("sion.search.index.WAITING_CHARACTERS_MAX", 200)
    rng = random.Random(0)
    pairs = [(f"d{rng.randrange(200)}", zipf_text(rng, 9)) for _ in range(600)]
    index = Index()
    index.add_many(iter(pairs))
    assert_ranks_alike(index, dict(pairs), "w1 w5 w40")


def test_a_closed_index_says_so():
    with Index() as index:
        index.add("a", "word")
    index.close()
    for use in (lambda: index.search("word"), lambda: index.add("b", ""), index.commit):
        with pytest.raises(SearchError, match="closed"):
            use()


def test_threads_share_an_index(tmp_path):
    def work(thread):
        rng, documents = random.Random(thread), {}
        for step in range(200):
            id = f"t{thread}n{rng.randrange(30)}"
            documents[id] = f"{id} {zipf_text(rng, 20)}"
            index.add(id, documents[id])
            assert found(index, id) == [id]
            if step % 40 == 0:
                index.commit()
            if step % 3 == 0:
                assert index.remove(id)
                del documents[id]
        return documents.items()

    with Index(tmp_path) as index, ThreadPoolExecutor(4) as pool:
        documents = dict(pair for pairs in pool.map(work, range(4)) for pair in pairs)
        assert_ranks_alike(index, documents, "w1 w7 w30")
