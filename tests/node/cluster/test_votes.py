from functools import cache

import pytest
from msgspec.structs import replace

from sion.api import EvidenceView
from sion.crypto import BatchVerifier
from sion.ledger.headers import BadProof, Certificate, Header
from sion.ledger.transactions import ChainDomains
from sion.node.cluster.evidence import KEPT_PER_VALIDATOR, keep_evidence, kept_evidence
from sion.node.cluster.votes import HEIGHTS_KEPT, Tally, Vote
from tests.ledger.harness import genesis_of, keys

GENESIS = genesis_of({"alice": 1}, validators=4)
DOMAINS = ChainDomains(GENESIS.chain_id)
HEADER = Header(1, GENESIS.chain_id, 0, 7, 0, 0, 0, 0, *[bytes(32)] * 6)
OTHER = replace(HEADER, state_root=b"x" * 32)
VERIFIER = BatchVerifier()


@cache
def vote(signer, header=HEADER):
    signature = keys(f"dual validator {signer}").sign(header.digest, DOMAINS.header)
    return Vote(signer, header, signature)


@pytest.fixture
def found():
    return []


@pytest.fixture
def tally(found):
    return Tally(GENESIS.first_validators, DOMAINS, VERIFIER, found.append)


def test_a_quorum_for_one_header_makes_one_certificate(tally, found):
    for each in (vote(0), vote(0), vote(1, OTHER), vote(2)):
        tally.add(each)
    assert tally.certificates == []
    tally.add(vote(3))
    (certificate,) = tally.certificates
    assert certificate.check(GENESIS.chain_id, GENESIS.first_validators, VERIFIER) == 300_000
    assert tally.against(HEADER) == [vote(1, OTHER)]
    assert found == []


def test_a_vote_counts_only_from_its_signer_in_its_epoch(tally):
    forged = replace(vote(0), signer=1), replace(vote(0), signer=4), replace(vote(0), header=OTHER)
    assert not any(map(tally.add, [*forged, vote(0, replace(HEADER, epoch=1))]))
    assert tally.newest_of(0) is None


def test_a_validator_cannot_push_out_the_votes_of_others(tally):
    tally.add(vote(0))
    tally.add(vote(1))
    for height in range(100, 100 + 2 * HEIGHTS_KEPT):
        tally.add_verified(Vote(3, replace(HEADER, height=height), b""))
    assert not tally.add(vote(3))
    tally.add(vote(2))
    assert len(tally.certificates) == 1


def test_two_headers_for_a_height_are_evidence_that_checks_alone(tally, found, tmp_path):
    tally.add(vote(1, OTHER))
    tally.compare(Certificate(HEADER, {x: vote(x).signature for x in (0, 1, 2)}))
    (evidence,) = found
    keep_evidence(tmp_path, evidence)
    (view,) = kept_evidence(tmp_path)
    assert (view.validator, view.height) == (GENESIS.validators[1].id.hex(), 7)
    view.read().check(VERIFIER)

    later = replace(HEADER, height=8)
    for headers, signatures, reason in (
        ((HEADER, HEADER), (vote(1), vote(1)), "the same"),
        ((HEADER, later), (vote(1), vote(1, later)), "not for one height"),
        ((HEADER, OTHER), (vote(1), vote(2, OTHER)), "does not verify"),
    ):
        framed = replace(evidence, headers=headers, signatures=[x.signature for x in signatures])
        with pytest.raises(BadProof, match=reason):
            EvidenceView.of(framed).read().check(VERIFIER)
    with pytest.raises(BadProof, match="not about the validator"):
        replace(view, validator=GENESIS.validators[0].id.hex()).read()

    for height in range(20):
        keep_evidence(tmp_path, replace(evidence, headers=(replace(HEADER, height=height), OTHER)))
    assert len(kept_evidence(tmp_path)) == KEPT_PER_VALIDATOR
