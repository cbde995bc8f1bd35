from collections.abc import Callable

from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey, MLDSA44PublicKey

from bench import openssl
from bench.peers import CONTEXT, mldsa_peer, numbered_message, raises_if_invalid
from bench.timing import Work
from sion._native import mldsa, simd
from sion.crypto import BatchVerifier, liboqs
from sion.crypto.verifier import ML_DSA, Item

ROUNDS = 7
NOTE_ROUNDS = 3
COLD_BATCH_ITEMS = 1024


def sign_under_new_keys(key_count: int, item_count: int) -> list[Item]:
    """Distinct signatures, with the keys taking turns and no bytes object shared."""
    keys = [MLDSA44PrivateKey.generate() for _ in range(key_count)]
    items = []
    for number in range(item_count):
        key, message = keys[number % key_count], numbered_message(number)
        public_key = key.public_key().public_bytes_raw()
        items.append((public_key, message, CONTEXT, key.sign(message, CONTEXT)))
    return items


def all_valid(run: Callable[[], list[bool]], count: int) -> Work:
    def check(verdicts):
        assert verdicts == [True] * count

    return Work(run, count, check)


def other_verifiers() -> dict[str, dict[str, str]]:
    """What is noted beside a row. ML-DSA has no use for SHA-NI, so that path is AVX2's."""
    chosen = simd.choose().replace("sha-ni", "avx2")
    paths = [path for path in ("avx512", "avx2", "portable") if path in simd.supported()]
    others = {f"{path} path": {"simd": path} for path in paths if path != chosen}
    return others | ({"liboqs": {"backend": "liboqs"}} if liboqs.is_installed() else {})


def note(report, name: str, label: str, work: Work, peer: Work) -> None:
    rates = [(work.rate(), peer.rate()) for _ in range(NOTE_ROUNDS)]
    rate, peer_rate = sorted(rates, key=lambda pair: pair[0] / pair[1])[NOTE_ROUNDS // 2]
    report.note(name, f"{label} {rate:,.0f}/s, ratio {rate / peer_rate:.2f}")


def test_mldsa_warm(compare, report):
    items, peer = sign_under_new_keys(512, 4096), mldsa_peer()

    def warmed(**options) -> BatchVerifier:
        verifier = BatchVerifier(**options)
        verifier.verify(ML_DSA, items[:512])
        return verifier

    def as_a_batch(verifier: BatchVerifier) -> Work:
        return all_valid(lambda: verifier.verify(ML_DSA, items), len(items))

    verifier = warmed()
    compare("mldsa_warm", as_a_batch(verifier), peer, ROUNDS)
    singly = all_valid(lambda: [verifier.verify(ML_DSA, [item])[0] for item in items], len(items))
    note(report, "mldsa_warm", "batches of one", singly, peer)
    note(report, "mldsa_warm", "two threads", as_a_batch(warmed(threads=2)), peer)
    for label, options in other_verifiers().items():
        note(report, "mldsa_warm", label, as_a_batch(warmed(**options)), peer)
    if openssl.is_installed():
        keys = openssl.Keys()
        keys.verify(ML_DSA, items[:512])
        note(report, "mldsa_warm", openssl.name(), as_a_batch(keys), peer)


def test_mldsa_cold(compare, report):
    """A running node's case: the cache is full, and each round brings keys it has never seen."""
    earlier = sign_under_new_keys(mldsa.CACHED_KEYS_DEFAULT, mldsa.CACHED_KEYS_DEFAULT)
    batches = [sign_under_new_keys(COLD_BATCH_ITEMS, COLD_BATCH_ITEMS) for _ in range(ROUNDS)]

    def load_and_verify():
        for public_key, message, context, signature in earlier:
            MLDSA44PublicKey.from_public_bytes(public_key).verify(signature, message, context)

    def on_new_keys(**options) -> Work:
        verifier, unseen = BatchVerifier(**options), iter(batches)
        verifier.verify(ML_DSA, earlier)
        return all_valid(lambda: verifier.verify(ML_DSA, next(unseen)), COLD_BATCH_ITEMS)

    peer = Work(load_and_verify, len(earlier), raises_if_invalid)
    compare("mldsa_cold", on_new_keys(), peer, ROUNDS)
    filling = all_valid(lambda: BatchVerifier().verify(ML_DSA, earlier), len(earlier))
    note(report, "mldsa_cold", "a new verifier, allocating its cache", filling, peer)
    for label, options in other_verifiers().items():
        note(report, "mldsa_cold", label, on_new_keys(**options), peer)
    if openssl.is_installed():
        anew = all_valid(lambda: openssl.Keys().verify(ML_DSA, batches[0]), COLD_BATCH_ITEMS)
        note(report, "mldsa_cold", openssl.name(), anew, peer)
