from blake3 import blake3

from sion.crypto.hashing import DIGEST_BYTES, NO_DIGEST, Domain


def test_a_digest_is_blake3_under_a_key_derived_from_purpose_and_scope():
    key = blake3(b"devnet", derive_key_context="sion 1 transaction").digest()
    assert Domain("transaction", b"devnet").digest(b"data") == blake3(b"data", key=key).digest()


def test_purposes_and_scopes_never_share_a_digest():
    domains = [Domain("ab"), Domain("a"), Domain("a", b"b"), Domain("a", b"c"), Domain("b", b"b")]
    digests = {domain.digest(data) for domain in domains for data in (b"", b"b")}
    assert len(digests) == 2 * len(domains)
    assert {len(digest) for digest in digests} == {DIGEST_BYTES, len(NO_DIGEST)} == {32}


def test_a_view_hashes_like_its_bytes():
    domain = Domain("test")
    assert domain.digest(memoryview(b"some data")[5:]) == domain.digest(b"data")
