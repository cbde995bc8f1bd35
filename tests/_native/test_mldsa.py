"""Validators that disagree on one signature fork the chain, so every judge gets the same cases."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from hashlib import shake_128, shake_256

import pqcrypto
import pytest
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey, MLDSA44PublicKey

from sion._native import mldsa, simd
from sion.crypto import liboqs
from tests.vectors import load_vectors

Q, N, OMEGA = 8380417, 256, 80
GAMMA1, GAMMA2, BETA = 1 << 17, (Q - 1) // 88, 78
Z_MAX = GAMMA1 - BETA - 1


def by_cryptography(public_key, message, context, signature):
    try:
        MLDSA44PublicKey.from_public_bytes(public_key).verify(signature, message, context)
    except (InvalidSignature, ValueError):
        return False
    return True


def by_pqcrypto(public_key, message, context, signature):
    if len(context) in (254, 255):  # which FIPS 204 allows, and pqcrypto 1.0.0 does not
        return by_cryptography(public_key, message, context, signature)
    try:
        pqcrypto.ml_dsa_44.verify(public_key, message, signature, context)
    except (pqcrypto.InvalidSignatureError, ValueError):
        return False
    return True


@pytest.fixture(params=[*simd.supported(), "cryptography", "pqcrypto", "liboqs"])
def judge(request):
    """Each of our paths, and each library that they must agree with."""
    if peer := {"cryptography": by_cryptography, "pqcrypto": by_pqcrypto}.get(request.param):
        return lambda items: [peer(*item) for item in items]
    if request.param != "liboqs":
        return mldsa.Verifier(request.param).verify_many
    if not liboqs.is_installed():
        pytest.skip("liboqs is not installed")
    return liboqs.Verifier("ML-DSA-44").verify_many


def check(judge, cases):
    """`cases` maps a name to an item and its verdict."""
    verdicts = judge([item for item, _ in cases.values()])
    assert dict(zip(cases, verdicts, strict=True)) == {name: cases[name][1] for name in cases}


@cache
def signed(key_number, message=b"pay", context=b"sion"):
    key = MLDSA44PrivateKey.from_seed_bytes(key_number.to_bytes(32))
    return key.public_key().public_bytes_raw(), message, context, key.sign(message, context)


# Forgery. Under a key whose t1 is zero the challenge drops out of A z - c t1, so any z and hints
# can be given a matching commitment. That makes signatures which break one rule and no other.


def pack(values, bits):
    return sum(value << i * bits for i, value in enumerate(values)).to_bytes(
        N * bits // 8, "little"
    )


def uniform_stream(rho, row, column):
    stream = shake_128(rho + bytes([column, row])).digest(3 * 300)
    return [int.from_bytes(stream[i : i + 3], "little") % 2**23 for i in range(0, len(stream), 3)]


def ntt(values, node=1, inverse=False):
    if len(values) == 1:
        return values
    half, zeta = len(values) // 2, pow(1753, int(f"{node:08b}"[::-1], 2), Q)
    low, high = values[:half], values[half:]
    if not inverse:
        pairs = list(zip(low, high, strict=True))
        low, high = ([(a + sign * zeta * b) % Q for a, b in pairs] for sign in (1, -1))
        return ntt(low, 2 * node) + ntt(high, 2 * node + 1)
    pairs = list(zip(ntt(low, 2 * node, True), ntt(high, 2 * node + 1, True), strict=True))
    halve, untwist = pow(2, -1, Q), pow(2 * zeta, -1, Q)
    return [(a + b) * halve % Q for a, b in pairs] + [(a - b) * untwist % Q for a, b in pairs]


@cache
def matrix(rho):
    return [
        [[value for value in uniform_stream(rho, row, column) if value < Q] for column in range(4)]
        for row in range(4)
    ]


def times_matrix(z, rho=bytes(32)):
    """Vectors of four polynomials are flat lists of 1,024 coefficients."""
    z_hat = [ntt(z[start : start + N]) for start in range(0, 4 * N, N)]
    rows = ([sum(a[j][i] * z_hat[j][i] for j in range(4)) for i in range(N)] for a in matrix(rho))
    return [value for row in rows for value in ntt(row, inverse=True)]


def use_hint(hinted, r):
    low = (r + GAMMA2 - 1) % (2 * GAMMA2) - GAMMA2 + 1
    high, low = (0, low - 1) if r - low == Q - 1 else ((r - low) // (2 * GAMMA2), low)
    return (high + (1 if low > 0 else -1)) % 44 if hinted else high


def hint_bytes(positions, ends):
    return bytes(positions).ljust(OMEGA, b"\0") + bytes(ends)


def forge(z, hints=(), *, encoded=None, w=None, rho=bytes(32), t1=0, context=b""):
    """An item whose commitment matches `z` and `hints`, with the hints written as `encoded`."""
    public_key, message = rho + 4 * pack([t1] * N, 10), b"forged"
    w1 = [use_hint(i in hints, r) for i, r in enumerate(w or times_matrix(z, rho))]
    prefix = shake_256(public_key).digest(64) + bytes([0, len(context) % 256])
    transcript = shake_256(prefix + context + message).digest(64)
    packed_z = b""
    for start in range(0, 4 * N, N):
        transcript += pack(w1[start : start + N], 6)
        packed_z += pack([GAMMA1 - value for value in z[start : start + N]], 18)
    ends = [sum(i < end for i in hints) for end in range(N, 5 * N, N)]
    encoded = encoded or hint_bytes([i % N for i in sorted(hints)], ends)
    return public_key, message, context, shake_256(transcript).digest(32) + packed_z + encoded


def random_z(seed):
    return random.Random(seed).choices(range(-Z_MAX, Z_MAX + 1), k=4 * N)


@cache
def hint_cases():
    z, full = random_z(0), range(OMEGA)
    w = times_matrix(z)
    valid = {
        "none": [],
        "first and last places": [0, 255, 768, 1023],
        "place zero just before the padding": [768],
        "the same place in each row": [7, 263, 519, 775],
        "falling from row to row": [200, 356, 562, 769],
        "one short of full": range(OMEGA - 1),
        "full, spread out": range(3, 963, 12),
        **{f"full in row {row}": range(row * N, row * N + OMEGA) for row in range(4)},
    }
    # The hints that a lax decoder would read, then the positions and the ends of the rows.
    invalid = {
        "out of order": ([3, 9], [9, 3], [2, 2, 2, 2]),
        "out of order in the last row": ([1, 771, 777], [1, 9, 3], [1, 1, 1, 3]),
        "last two of a full list swapped": (full, [*range(78), 79, 78], [80] * 4),
        "repeated, counting once": ([3], [3, 3], [2, 2, 2, 2]),
        "repeated, cancelling": ([], [3, 3], [2, 2, 2, 2]),
        "padding counted as a second zero": ([0], [0, 0], [2, 2, 2, 2]),
        "first byte of padding": ([3], [3, 9], [1, 1, 1, 1]),
        "last byte of padding": ([3], [3, *[0] * 78, 1], [1, 1, 1, 1]),
        "padding with no hints": ([], [1], [0, 0, 0, 0]),
        "an end goes back": ([3, 9], [3, 9], [2, 1, 2, 2]),
        "an end goes back and is reread": ([3, 9, 521], [3, 9], [2, 1, 2, 2]),
        "the last end goes back": ([0], [0], [1, 1, 1, 0]),
        "an end past omega": ([*full, 768 + 80], full, [80, 80, 80, 81]),
        "an end past omega, clamped": (full, full, [80, 80, 80, 81]),
        "ends far past omega": (full, full, [255] * 4),
    }
    return {name: (forge(z, hints, w=w), True) for name, hints in valid.items()} | {
        name: (forge(z, hints, encoded=hint_bytes(positions, ends), w=w), False)
        for name, (hints, positions, ends) in invalid.items()
    }


@cache
def norm_cases():
    cases = {}
    places = [*range(16), 255, 256, 600, 1023]
    for place in places:
        unit = times_matrix([int(i == place) for i in range(4 * N)])
        for value in (Z_MAX, -Z_MAX, Z_MAX + 1, -Z_MAX - 1, GAMMA1, 1 - GAMMA1):
            z = [value * (i == place) for i in range(4 * N)]
            cases[place, value] = forge(z, w=[value * r % Q for r in unit]), abs(value) <= Z_MAX
    for bit in range(9):
        z = [-Z_MAX if i >> bit & 1 else Z_MAX for i in range(4 * N)]
        cases["all at the limit", bit] = forge(z), True
    return cases


@cache
def rounding_cases():
    """A coefficient of A z on and beside each multiple of GAMMA2, with a hint and without."""
    first, second = (times_matrix([int(i == place) for i in range(4 * N)]) for place in (0, N))
    targets = {(step * GAMMA2 + offset) % Q for step in range(89) for offset in (-1, 0, 1)}
    cases = {}
    for number, target in enumerate(sorted(targets)):
        place = number * 37 % (4 * N)
        for x in itertools.count():
            y = ((target - x * first[place]) * pow(second[place], -1, Q) + Z_MAX) % Q - Z_MAX
            if y <= Z_MAX:
                break
        z = [{0: x, N: y}.get(i, 0) for i in range(4 * N)]
        w = [(x * a + y * b) % Q for a, b in zip(first, second, strict=True)]
        assert w[place] == target
        for hints in ([], [place]):
            cases[target, bool(hints)] = forge(z, hints, w=w), True
    return cases


@cache
def key_cases():
    cases = {}
    # Seeds whose sampling of A meets the largest value that it keeps, and the least that it drops.
    # The first shares a block of SHAKE128 with a dropped value, and the second with no other.
    for value, seed, row, place in ((Q - 1, 446454, 1, 119), (Q, 69, 2, 24)):
        rho = seed.to_bytes(32)
        assert uniform_stream(rho, row, 0)[place] == value
        cases["sampled", value] = forge(random_z(1), rho=rho), True
    # The largest t1 times 2^13 is -1, so the challenge moves a coefficient by 39 at most.
    z = next(
        z
        for z in map(random_z, itertools.count())
        if all(40 < (r + GAMMA2) % (2 * GAMMA2) < 2 * GAMMA2 - 40 for r in times_matrix(z))
    )
    return cases | {"largest t1": (forge(z, t1=1023), True)}


@cache
def length_cases():
    z = random_z(2)
    key, message, context, signature = forge(z, context=b"ctx")
    long_key, _, long_context, long_signature = forge(z, context=bytes(256))
    # The key and the signature both end in zeros, which a verifier that pads would restore.
    return {
        "whole": ((key, message, context, signature), True),
        "short key": ((key[:-1], message, context, signature), False),
        "long key": ((key + b"\0", message, context, signature), False),
        "short signature": ((key, message, context, signature[:-1]), False),
        "long signature": ((key, message, context, signature + b"\0"), False),
        "all empty": ((b"", b"", b"", b""), False),
        "context moved to the message": ((key, context + message, b"", signature), False),
        "message moved to the context": ((key, b"", context + message, signature), False),
        "255 bytes of context": (forge(z, context=bytes(255)), True),
        "a context length that wraps to 0": (
            (long_key, message, long_context, long_signature),
            False,
        ),
        "the same bytes as a message": (
            (long_key, long_context + message, b"", long_signature),
            True,
        ),
        "a context length that wraps to 3": (forge(z, context=bytes(259)), False),
    }


@cache
def altered_cases():
    rng, cases = random.Random(3), {}
    for number in range(4000):
        item = [*signed(number % 40, b"message %d" % (number % 200), b"context")]
        part = rng.choice([None, 0, 1, 2, 3, 3, 3])
        if part is not None:
            altered = bytearray(item[part])
            in_hints = part == 3 and rng.random() < 0.4
            altered[-rng.randint(1, 84 if in_hints else len(altered))] ^= 1 << rng.randrange(8)
            item[part] = bytes(altered)
        cases[number] = tuple(item), part is None
    return cases


@cache
def padding_cases():
    """Every place where a message or a context can end in SHAKE256's block, mixed in a batch."""
    lengths = [(length, 0) for length in range(420)] + [(5, length) for length in range(256)]
    rng = random.Random(4)
    lengths += [(100_000, 255), (30_000, 70)]
    rng.shuffle(lengths)
    return {pair: (signed(0, *map(rng.randbytes, pair)), True) for pair in lengths}


@pytest.mark.parametrize(
    "cases",
    [hint_cases, norm_cases, rounding_cases, key_cases, length_cases, altered_cases, padding_cases],
)
def test_verdicts(judge, cases):
    check(judge, cases())


@pytest.mark.parametrize(("name", "count"), [("sigVer", 15), ("sigGen", 30)])
def test_acvp_vectors(judge, name, count):
    groups = load_vectors(f"acvp/ML-DSA-44-{name}.json")["testGroups"]
    tests = [test for group in groups for test in group["tests"]]
    fields = ("pk", "message", "context", "signature")
    items = [tuple(bytes.fromhex(test[field]) for field in fields) for test in tests]
    assert len(items) == count
    assert judge(items) == [test.get("testPassed", True) for test in tests]


def test_acvp_keys_verify_what_their_seeds_sign(simd_path):
    (group,) = load_vectors("acvp/ML-DSA-44-keyGen.json")["testGroups"]
    items = []
    for test in group["tests"]:
        key = MLDSA44PrivateKey.from_seed_bytes(bytes.fromhex(test["seed"]))
        items.append((bytes.fromhex(test["pk"]), b"pay", b"", key.sign(b"pay")))
    assert mldsa.Verifier(simd_path).verify_many(items) == [True] * 25


def test_a_verdict_does_not_depend_on_its_neighbours(simd_path):
    pool = [*hint_cases().values(), *norm_cases().values(), *length_cases().values()]
    pool += itertools.islice(altered_cases().values(), 150)
    verifier, rng = mldsa.Verifier(simd_path), random.Random(5)
    for size in [*range(20)] * 10:
        check(verifier.verify_many, dict(enumerate(rng.choices(pool, k=size))))


def test_a_key_is_expanded_once():
    verifier, items = mldsa.Verifier(), [signed(number % 20) for number in range(200)]
    assert verifier.cached_keys == 0
    assert verifier.verify_many(items) == verifier.verify_many(items) == [True] * 200
    assert (verifier.cached_keys, verifier.expansions) == (20, 20)


def test_a_batch_is_grouped_by_key():
    verifier, items = mldsa.Verifier(cached_keys_max=0), [signed(n % 16) for n in range(4096)]
    assert all(verifier.verify_many(items))
    assert verifier.cached_keys == 0
    assert verifier.expansions < 4096 // 2  # in the order given, every item would need one


def test_the_cache_tells_keys_apart_by_any_byte():
    key, *rest = signed(0)
    altered = [key[:i] + bytes([key[i] ^ 1]) + key[i + 1 :] for i in range(len(key))]
    verifier = mldsa.Verifier()
    assert verifier.verify_many([signed(0)]) == [True]
    assert not any(verifier.verify_many([(each, *rest) for each in altered]))
    assert verifier.cached_keys == 1 + len(key)


def test_a_flood_of_new_keys_neither_grows_the_cache_nor_displaces_the_regulars():
    verifier, regulars = mldsa.Verifier(cached_keys_max=64), [signed(n) for n in range(40)]
    assert all(verifier.verify_many(regulars) + verifier.verify_many(regulars))
    key, *rest = signed(0)
    assert not any(verifier.verify_many([(key[:-4] + n.to_bytes(4), *rest) for n in range(3000)]))
    assert all(verifier.verify_many(regulars))
    assert (verifier.cached_keys, verifier.expansions) == (64, 40 + 3000)


def test_new_regulars_replace_old_ones():
    verifier = mldsa.Verifier(cached_keys_max=64)
    for regulars in (range(64), range(100, 140)):
        for _ in range(20):
            before = verifier.expansions
            assert all(verifier.verify_many([signed(number) for number in regulars]))
        assert verifier.expansions == before


@pytest.mark.parametrize("cached_keys_max", [1, 12, 2048])
def test_threads_share_a_cache(cached_keys_max):
    verifier = mldsa.Verifier(cached_keys_max=cached_keys_max)
    pool = list(altered_cases().values())[:400]

    def verify_some(seed):
        check(verifier.verify_many, dict(enumerate(random.Random(seed).choices(pool, k=60))))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(verify_some, range(100)))
    assert 0 < verifier.cached_keys <= min(cached_keys_max, len({item[0] for item, _ in pool}))


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="must be bytes, not str"):
        mldsa.Verifier().verify_many([(b"", "text", b"", b"")])
    with pytest.raises(ValueError, match="public_key, message, context, signature"):
        mldsa.Verifier().verify_many([(b"", b"", b"")])
    for cached_keys_max in (-1, mldsa.CACHED_KEYS_LIMIT + 1):
        with pytest.raises(ValueError, match="cached_keys_max"):
            mldsa.Verifier(cached_keys_max=cached_keys_max)
