import random

from blake3 import blake3

from bench.timing import Work
from sion._native import simd
from sion._native.merkle import use_path
from sion.crypto import merkle
from sion.crypto.bundle import LEAF_BYTES, bundle_root
from sion.crypto.hashing import Domain

# BLAKE3 runs the AVX2 kernel on the SHA-NI path.
KERNEL_OF_PATH = {"portable": "portable", "avx2": "avx2", "sha-ni": "avx2", "avx512": "avx512"}


def python_root(leaves):
    leaf_key, node_key = Domain("merkle leaf").key, Domain("merkle node").key
    level = [blake3(leaf, key=leaf_key).digest() for leaf in leaves]
    while len(level) > 1:
        nodes = iter(level)
        level = [
            blake3(left + right, key=node_key).digest()
            for left, right in zip(nodes, nodes, strict=True)
        ]
    return level[0]


def cut(data, length):
    return [data[start : start + length] for start in range(0, len(data), length)]


def equals(expected):
    def check(answer):
        assert answer == expected

    return check


def note_other_paths(report, name, ours, peer_rate):
    kernels = {KERNEL_OF_PATH[path] for path in simd.supported() if path in KERNEL_OF_PATH}
    try:
        for path in sorted(kernels - {KERNEL_OF_PATH.get(simd.choose())}):
            use_path(path)
            rate = ours.median_rate(3)
            report.note(name, f"{path} path {rate:,.0f}/s, ratio {rate / peer_rate:.2f}")
    finally:
        use_path()


def test_merkle_small(compare, report):
    """Counts leaves."""
    data = random.Random(0).randbytes(32 << 20)
    leaves = cut(data, 32)
    check = equals(python_root(leaves))
    ours = Work(lambda: merkle.packed_root(data, 32), len(leaves), check)
    peer = Work(lambda: python_root(leaves), len(leaves), check)
    row = compare("merkle_small", ours, peer, rounds=5)

    rate = Work(lambda: merkle.root(leaves), len(leaves), check).median_rate()
    report.note(
        "merkle_small",
        f"the row's leaves lie in one buffer; from a list of bytes objects {rate:,.0f}/s, "
        f"ratio {rate / row.peer_rate:.2f}",
    )
    note_other_paths(report, "merkle_small", ours, row.peer_rate)


def test_merkle_bundle(compare, report):
    """Counts bytes."""
    rng = random.Random(0)
    data = b"".join(rng.randbytes(1 << 20) for _ in range(256))
    root = python_root(cut(memoryview(data), LEAF_BYTES))
    ours = Work(lambda: bundle_root(data), len(data), equals(root))
    peer = Work(lambda: blake3(data).digest(), len(data), equals(blake3(data).digest()))
    row = compare("merkle_bundle", ours, peer)
    note_other_paths(report, "merkle_bundle", ours, row.peer_rate)
