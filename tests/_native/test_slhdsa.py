import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from pqcrypto import InvalidSignatureError
from pqcrypto.sign import slh_dsa_sha2_128f as peer

from sion._native import simd, slhdsa
from sion.errors import SionError
from tests.vectors import load_vectors

NODE_BYTES = 16
KEY, MESSAGE, CONTEXT, SIGNATURE = range(4)


def vectors(mode, *fields):
    """Each case, with the named hex fields decoded, or None where it lacks one."""
    groups = load_vectors(f"acvp/SLH-DSA-SHA2-128f-{mode}.json")["testGroups"]
    cases = [case for group in groups for case in group["tests"]]
    assert cases
    return [
        case | {field: bytes.fromhex(case[field]) if field in case else None for field in fields}
        for case in cases
    ]


def peer_accepts(item):
    public_key, message, context, signature = item
    try:
        peer.verify(public_key, message, signature, context)
    except (InvalidSignatureError, ValueError):
        return False
    return True


def key_pair(rng):
    seed = rng.randbytes(slhdsa.SEED_BYTES)
    public_key = slhdsa.public_key(seed)
    return public_key, seed[:32] + public_key


def replaced(item, field, value):
    return (*item[:field], value, *item[field + 1 :])


def flipped(item, field, bit):
    value = bytearray(item[field])
    value[bit // 8] ^= 1 << bit % 8
    return replaced(item, field, bytes(value))


@pytest.fixture(scope="module")
def genuine():
    """Signatures by the peer and by us, each under its own key."""
    rng = random.Random(205)
    items = []
    # Our messages end at every place in a SHA-256 block, and so meet every case of its padding.
    for length in range(130):
        public_key, secret_key = key_pair(rng)
        message, context = rng.randbytes(length), rng.randbytes(rng.choice([0, 64, 128]))
        signature = slhdsa.sign(secret_key, message, context, rng.randbytes(16))
        items.append((public_key, message, context, signature))
    for length in [0, 1, 5, 6, 13, 14, 64, 1000, 100_000]:
        for context_length in [0, 17, 254]:
            public_key, secret_key = key_pair(rng)
            message, context = rng.randbytes(length), rng.randbytes(context_length)
            items.append((public_key, message, context, peer.sign(secret_key, message, context)))
    return items


def alterations(genuine, rng):
    for node in range(slhdsa.SIGNATURE_BYTES // NODE_BYTES):
        bit = node * NODE_BYTES * 8 + rng.randrange(NODE_BYTES * 8)
        yield flipped(rng.choice(genuine), SIGNATURE, bit)
    for bit in range(slhdsa.PUBLIC_KEY_BYTES * 8):
        yield flipped(rng.choice(genuine), KEY, bit)
    for item in genuine:
        public_key, message, context, signature = item
        for field in (MESSAGE, CONTEXT):
            yield replaced(item, field, item[field] + b"\0")
            if item[field]:
                yield flipped(item, field, rng.randrange(len(item[field]) * 8))
        yield public_key, message[1:], context + message[:1], signature
        field = rng.choice([KEY, SIGNATURE])
        yield replaced(item, field, rng.choice(genuine)[field])
        yield replaced(item, field, rng.choice([b"", item[field][:-1], item[field] + b"\0"]))
    for filler in (b"\x00", b"\xff"):
        yield replaced(genuine[0], SIGNATURE, filler * slhdsa.SIGNATURE_BYTES)
        yield replaced(genuine[0], KEY, filler * slhdsa.PUBLIC_KEY_BYTES)


@pytest.fixture(scope="module")
def judged(genuine):
    """Genuine and altered items in a random order, and the peer's verdict on each."""
    rng = random.Random(128)
    items = [*genuine * 5, *alterations(genuine, rng)]
    rng.shuffle(items)
    verdicts = {item: peer_accepts(item) for item in set(items)}
    assert all(verdicts[item] for item in genuine)
    assert list(verdicts.values()).count(False) > 2000
    return items, [verdicts[item] for item in items]


def test_key_generation_vectors(simd_path):
    for case in vectors("keyGen", "skSeed", "skPrf", "pkSeed", "pk", "sk"):
        seed = case["skSeed"] + case["skPrf"] + case["pkSeed"]
        public_key = slhdsa.public_key(seed, simd_path)
        assert (public_key, seed[:32] + public_key) == (case["pk"], case["sk"])


def test_signing_vectors(simd_path):
    fields = "sk", "pk", "message", "context", "additionalRandomness", "signature"
    for case in vectors("sigGen", *fields):
        secret_key, public_key, message, context, randomness, signature = map(case.get, fields)
        assert slhdsa.sign(secret_key, message, context, randomness, simd_path) == signature
        assert slhdsa.verify_many([(public_key, message, context, signature)], simd_path) == [True]


def test_internal_verification_vectors(simd_path):
    cases = vectors("sigVer-internal", "pk", "message", "signature")
    items = [(case["pk"], case["message"], case["signature"]) for case in cases]
    assert slhdsa.verify_many_internal(items, simd_path) == [case["testPassed"] for case in cases]
    as_external = [(key, message, b"", signature) for key, message, signature in items]
    assert not any(slhdsa.verify_many(as_external, simd_path))


def test_verdicts_match_the_peer_in_batches_of_many_sizes(simd_path, judged):
    items, expected = judged
    verdicts = []
    for size in [*range(67), 127, 257, len(items)]:
        verdicts += slhdsa.verify_many(items[len(verdicts) : len(verdicts) + size], simd_path)
    assert verdicts == expected
    assert {type(verdict) for verdict in verdicts} == {bool}


def test_every_lane_accepts_at_every_batch_size(simd_path, genuine):
    for size in range(1, 35):
        assert slhdsa.verify_many(genuine[-size:], simd_path) == [True] * size


def test_the_peer_accepts_our_signatures_and_every_path_makes_the_same(simd_path):
    rng = random.Random(17088)
    for length in [0, 37, 38, 45, 46, 64, 5000]:
        public_key, secret_key = key_pair(rng)
        message = rng.randbytes(length)
        for context, randomness in [(b"", None), (rng.randbytes(64), rng.randbytes(16))]:
            signature = slhdsa.sign(secret_key, message, context, randomness, simd_path)
            assert peer_accepts((public_key, message, context, signature))
            assert signature == slhdsa.sign(secret_key, message, context, randomness, "portable")


def test_keys_match_the_peer(simd_path):
    for _ in range(8):
        public_key, secret_key = peer.keygen()
        assert slhdsa.public_key(secret_key[:48], simd_path) == public_key, secret_key.hex()


def test_a_context_is_at_most_255_bytes():
    public_key, secret_key = key_pair(random.Random(255))
    longest = bytes(255)
    signature = slhdsa.sign(secret_key, b"", longest, None)
    assert slhdsa.verify_many([(public_key, b"", longest, signature)]) == [True]
    assert slhdsa.verify_many_internal([(public_key, b"\0\xff" + longest, signature)]) == [True]

    # With its length cut to one byte, a context of 256 would pass for none, and part of a message.
    too_long = bytes(256)
    for message in (b"", too_long):
        signature = slhdsa.sign(secret_key, message, b"", None)
        assert slhdsa.verify_many([(public_key, b"", too_long, signature)]) == [False]
    with pytest.raises(ValueError, match="at most 255 bytes, not 256"):
        slhdsa.sign(secret_key, b"", too_long, None)


@pytest.mark.parametrize("excess", [-1, 1])
def test_keys_and_randomness_of_the_wrong_length_are_refused(excess):
    with pytest.raises(ValueError, match="seed must be 48 bytes"):
        slhdsa.public_key(bytes(48 + excess))
    with pytest.raises(ValueError, match="secret key must be 64 bytes"):
        slhdsa.sign(bytes(64 + excess), b"", b"", None)
    with pytest.raises(ValueError, match="randomness must be 16 bytes"):
        slhdsa.sign(bytes(64), b"", b"", bytes(16 + excess))


@pytest.mark.parametrize("offset", [0, 32, 63], ids=["SK.seed", "PK.seed", "PK.root"])
def test_a_damaged_secret_key_does_not_sign(offset):
    _, damaged = flipped(key_pair(random.Random(64)), 1, offset * 8)
    with pytest.raises(SionError, match="damaged"):
        slhdsa.sign(damaged, b"message", b"", None)


@pytest.mark.parametrize("field", [KEY, MESSAGE, CONTEXT, SIGNATURE])
@pytest.mark.parametrize("value", [None, "text", bytearray(32)])
def test_items_hold_only_bytes(genuine, field, value):
    with pytest.raises(TypeError):
        slhdsa.verify_many([replaced(genuine[0], field, value)])


def test_an_unknown_path_is_refused():
    with pytest.raises(SionError, match="does not exist"):
        slhdsa.verify_many([], "mmx")


def test_threads_do_not_disturb_each_other(judged):
    items, expected = (column[:70] for column in judged)
    _, secret_key = key_pair(random.Random(4))
    signature = slhdsa.sign(secret_key, b"message", b"", None)

    def work(path):
        return slhdsa.verify_many(items, path), slhdsa.sign(secret_key, b"message", b"", None, path)

    paths = simd.supported() * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, paths)) == [(expected, signature)] * len(paths)
