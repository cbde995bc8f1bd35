import functools
import random

import pytest

from sion.crypto import merkle
from sion.crypto.hashing import Domain
from sion.crypto.merkle import EMPTY_ROOT, Frontier, Tree, verify_consistency, verify_inclusion

LEAF, NODE = Domain("merkle leaf"), Domain("merkle node")
LEAVES = tuple(b"leaf %d" % i * (i % 23) + bytes([i]) for i in range(70))
OTHER = bytes(range(32))


# The recursive definitions of RFC 9162, section 2.1.


def split(leaves):
    k = 1
    while 2 * k < len(leaves):
        k *= 2
    return leaves[:k], leaves[k:]


@functools.cache
def model_root(leaves):
    if not leaves:
        return Domain("merkle empty").digest(b"")
    if len(leaves) == 1:
        return LEAF.digest(leaves[0])
    left, right = split(leaves)
    return NODE.digest(model_root(left) + model_root(right))


def model_inclusion(index, leaves):
    if len(leaves) == 1:
        return []
    left, right = split(leaves)
    if index < len(left):
        return [*model_inclusion(index, left), model_root(right)]
    return [*model_inclusion(index - len(left), right), model_root(left)]


def model_consistency(old_size, leaves, whole=True):
    if old_size in (0, len(leaves)):
        return [] if whole else [model_root(leaves)]
    left, right = split(leaves)
    if old_size <= len(left):
        return [*model_consistency(old_size, left, whole), model_root(right)]
    return [*model_consistency(old_size - len(left), right, False), model_root(left)]


def alterations(proof):
    for i in range(len(proof) + 1):
        yield [*proof[:i], OTHER, *proof[i:]]
    for i, item in enumerate(proof):
        before, after = proof[:i], proof[i + 1 :]
        yield [*before, *after]
        yield [*before, item, item, *after]
        yield [*before, bytes([item[0] ^ 1]) + item[1:], *after]
        if after:
            yield [*before, after[0], item, *after[1:]]


def stored_log(leaves):
    """The subtrees that appending hands out, as a store would keep them."""
    frontier, stored = Frontier(), {}
    for index, leaf in enumerate(leaves):
        for level, node in enumerate(frontier.append(leaf)):
            stored[level, index >> level] = node
    return stored


@pytest.mark.parametrize("size", range(len(LEAVES)))
def test_roots_and_proofs_match_the_model(size):
    leaves, root = LEAVES[:size], model_root(LEAVES[:size])
    tree, stored = Tree(leaves), stored_log(LEAVES)

    def subtrees(level, index):
        assert (index + 1) << level <= size
        return stored[level, index]

    assert merkle.root(leaves) == tree.root == Frontier.load(size, subtrees).root == root
    assert tree.size == size
    for index, leaf in enumerate(leaves):
        proof = model_inclusion(index, leaves)
        assert tree.inclusion_proof(index) == merkle.inclusion_proof(subtrees, index, size) == proof
        assert verify_inclusion(leaf, index, size, proof, root)
    for old_size in range(size + 1):
        proof = model_consistency(old_size, leaves)
        assert tree.consistency_proof(old_size) == proof
        assert merkle.consistency_proof(subtrees, old_size, size) == proof
        assert verify_consistency(old_size, model_root(leaves[:old_size]), size, root, proof)


@pytest.mark.parametrize("size", range(1, 20))
def test_altered_inclusion_proofs_fail(size):
    tree = Tree(LEAVES[:size])
    for index, leaf in enumerate(LEAVES[:size]):
        proof = tree.inclusion_proof(index)
        for altered in alterations(proof):
            assert not verify_inclusion(leaf, index, size, altered, tree.root)
        for other in set(range(-1, 2 * size + 1)) - {index}:
            assert not verify_inclusion(leaf, other, size, proof, tree.root)
        assert not verify_inclusion(leaf + b"!", index, size, proof, tree.root)
        assert not verify_inclusion(leaf, index, size, proof, OTHER)
        assert not verify_inclusion(leaf, index, 2 * size, proof, tree.root)
        assert not verify_inclusion(leaf, index, index, proof, tree.root)


@pytest.mark.parametrize("size", range(20))
def test_altered_consistency_proofs_fail(size):
    tree = Tree(LEAVES[:size])
    for old_size in range(size + 1):
        old_root, proof = model_root(LEAVES[:old_size]), tree.consistency_proof(old_size)
        for altered in alterations(proof):
            assert not verify_consistency(old_size, old_root, size, tree.root, altered)
        for other in set(range(-1, size + 3)) - {old_size}:
            assert not verify_consistency(other, old_root, size, tree.root, proof)
        assert not verify_consistency(old_size, OTHER, size, tree.root, proof)
        # Every log with leaves extends the empty one.
        extends_anything = old_size == 0 < size
        assert verify_consistency(old_size, old_root, size, OTHER, proof) == extends_anything


def test_a_node_cannot_pass_for_a_leaf():
    children = merkle.leaf_hash(b"a") + merkle.leaf_hash(b"b")
    assert not verify_inclusion(children, 0, 1, [], merkle.root([b"a", b"b"]))
    assert merkle.root([]) == EMPTY_ROOT != merkle.root([b""])


@pytest.mark.parametrize(
    "junk",
    [None, -1, 1.0, True, 2**64, 1 << 10**6, "1", b"", bytes(33), [None], [b""], [OTHER] * 10**6],
    ids=lambda junk: type(junk).__name__,
)
def test_checkers_answer_false_to_junk_in_any_argument(junk):
    tree = Tree(LEAVES[:2])
    calls = {
        verify_inclusion: [LEAVES[1], 1, 2, tree.inclusion_proof(1), tree.root],
        verify_consistency: [1, model_root(LEAVES[:1]), 2, tree.root, tree.consistency_proof(1)],
    }
    for verify, arguments in calls.items():
        assert verify(*arguments) is True
        for i in range(len(arguments)):
            assert verify(*arguments[:i], junk, *arguments[i + 1 :]) is False


def test_proofs_in_the_largest_log():
    by_level = [merkle.leaf_hash(b"same")]
    for _ in range(63):
        by_level.append(NODE.digest(by_level[-1] * 2))

    def subtrees(level, index):
        return by_level[level]

    size, old_size = merkle.LEAVES_MAX, 12_345_678_901
    root, old_root = Frontier.load(size, subtrees).root, Frontier.load(old_size, subtrees).root
    assert verify_inclusion(b"same", 5, size, merkle.inclusion_proof(subtrees, 5, size), root)
    proof = merkle.consistency_proof(subtrees, old_size, size)
    assert verify_consistency(old_size, old_root, size, root, proof)


def test_appending_hands_out_exactly_the_complete_subtrees():
    assert stored_log(LEAVES) == {
        (level, index): model_root(LEAVES[index << level : (index + 1) << level])
        for level in range(len(LEAVES).bit_length())
        for index in range(len(LEAVES) >> level)
    }


def test_a_loaded_frontier_carries_on():
    stored = stored_log(LEAVES)
    for start in range(len(LEAVES)):
        frontier = Frontier.load(start, lambda level, index: stored[level, index])
        for size, leaf in enumerate(LEAVES[start:], start + 1):
            frontier.append(leaf)
            assert (frontier.size, frontier.root) == (size, model_root(LEAVES[:size]))


@pytest.mark.parametrize("leaf_bytes", [1, 32, 100, 4096])
@pytest.mark.parametrize("data_bytes", [0, 1, 99, 100, 101, 4096, 9000])
def test_packed_leaves_match_separate_ones(leaf_bytes, data_bytes):
    data = random.Random(data_bytes).randbytes(data_bytes)
    leaves = tuple(data[start : start + leaf_bytes] for start in range(0, data_bytes, leaf_bytes))
    tree = Tree.packed(data, leaf_bytes)
    assert merkle.packed_root(data, leaf_bytes) == tree.root == model_root(leaves)
    assert tree.size == len(leaves)
    assert tree.consistency_proof(tree.size // 3) == model_consistency(tree.size // 3, leaves)


def test_proofs_outside_the_log_are_refused():
    tree = Tree(LEAVES[:3])
    for index in (-1, 3):
        with pytest.raises(ValueError, match=f"no leaf {index}"):
            tree.inclusion_proof(index)
    for old_size in (-1, 4):
        with pytest.raises(ValueError, match=f"never had {old_size}"):
            tree.consistency_proof(old_size)
    with pytest.raises(ValueError, match="cannot have -1"):
        Frontier.load(-1, lambda level, index: OTHER)
