"""Proofs of Merkle logs and of the state, headers, and what certifies them.

An input is a kind and its bytes. Validators' signatures are taken as good.
"""

import struct
from contextlib import suppress

import msgspec

from sion import api
from sion.crypto import merkle
from sion.ledger.headers import BadProof, Certificate, Handover, Header
from sion.ledger.proofs import ObjectProof, is_in_history
from sion.ledger.snapshots import Manifest
from targets import Credulous, decoded, number
from targets._moments import Saved
from tests.ledger.harness import genesis_of
from tests.ledger.model.ids import extends, root_above

INCLUSION, CONSISTENCY, OBJECT, HEADER, MANIFEST, HANDOVER, EVIDENCE = range(7)
SIZES = struct.Struct("<QQ32s32s")
CHAIN = genesis_of({"alice": 1})
CHAIN_ID, VALIDATORS = CHAIN.chain_id, CHAIN.first_validators


def prepare(random):
    seeds, leaves = [], [random.randbytes(32) for _ in range(40)]
    for size in (1, 2, 7, 8, 33, 40):
        tree = merkle.Tree(leaves[:size])
        for at in {0, size // 2, size - 1}:
            proof, old_root = tree.inclusion_proof(at), merkle.root(leaves[:at])
            seeds.append((INCLUSION, SIZES.pack(at, size, leaves[at], tree.root) + b"".join(proof)))
            proof = tree.consistency_proof(at)
            seeds.append((CONSISTENCY, SIZES.pack(at, size, old_root, tree.root) + b"".join(proof)))

    objects = {b"\1" + leaf: leaf[:8] for leaf in leaves}
    saved = Saved().holding(objects)
    for key in (*list(objects)[:2], b"\1" * 33, b"\2" * 33):
        seeds.append((OBJECT, key + msgspec.msgpack.encode(ObjectProof(*saved.open().prove(key)))))

    successors = VALIDATORS.followed_by(VALIDATORS.members)
    first = Header(1, CHAIN_ID, 0, 0, 0, 0, 0, 0, *leaves[:4], successors.digest, leaves[4])
    second = msgspec.structs.replace(first, height=1, history_root=merkle.root([first.digest]))
    certificate, keys = Certificate(second, {0: b"signed"}), VALIDATORS.members[0].keys
    headers = first.encode(), msgspec.structs.replace(first, pulse=1).encode()
    messages = {
        MANIFEST: Manifest(1, first, [], certificate, first, []),
        HANDOVER: api.HandoverView.of(Handover(certificate, successors)),
        EVIDENCE: api.EvidenceView(VALIDATORS.members[0].id.hex(), 0, keys, headers, (b"a", b"b")),
    }
    seeds += (HEADER, first.encode()), *((x, msgspec.msgpack.encode(messages[x])) for x in messages)
    return (saved.root, objects), [bytes([kind]) + content for kind, content in seeds]


def check(fixture, data):
    (state_root, objects), kind, content = fixture, number(data[:1]) % 7, data[1:]
    with suppress(BadProof):
        if kind in (INCLUSION, CONSISTENCY):
            check_log(kind, content.ljust(SIZES.size))
        elif kind == OBJECT:
            key, proof = content[:33], decoded(content[33:], ObjectProof)
            assert proof.value(key, state_root) == objects.get(key, b"")
        elif kind == HEADER:
            assert Header.decode(content).encode() == content
        elif kind == MANIFEST:
            manifest = decoded(content, Manifest)
            manifest.certificate.check(CHAIN_ID, VALIDATORS, Credulous())
            is_in_history(manifest.header, manifest.certificate.header, manifest.proof)
            is_in_history(manifest.known, manifest.header, manifest.known_proof)
        elif kind == HANDOVER:
            decoded(content, api.HandoverView).read().check(CHAIN_ID, VALIDATORS, Credulous())
        else:
            decoded(content, api.EvidenceView).read().check(Credulous())


def check_log(kind, content):
    at, size, given, root = SIZES.unpack_from(content)
    proof = tuple(content[start : start + 32] for start in range(SIZES.size, len(content), 32))
    whole = all(len(each) == 32 for each in proof)
    if kind == INCLUSION:
        # With the root that the proof leads to, since no mutation would hit upon it.
        reached = whole and at < size and root_above(given, at, size, proof)
        assert merkle.verify_inclusion(given, at, size, proof, reached or root) == bool(reached)
        assert merkle.verify_inclusion(given, at, size, proof, root) == (reached == root)
    else:
        fits = whole and at <= size and (at > 0 or given == merkle.EMPTY_ROOT)
        expected = fits and extends(at, given, size, root, proof)
        assert merkle.verify_consistency(at, given, size, root, proof) == expected
