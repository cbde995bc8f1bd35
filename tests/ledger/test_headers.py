from functools import cache

import pytest
from msgspec.structs import replace

from sion.crypto.verifier import BatchVerifier
from sion.ledger.headers import HEADER_BYTES, BadProof, Certificate, Header
from sion.ledger.transactions import ChainDomains
from sion.ledger.validators import Validator
from tests.ledger.harness import genesis_of, keys

GENESIS = genesis_of({"alice": 1}, validators=4)
OTHER = genesis_of({"alice": 2}, validators=4)
DOMAINS = ChainDomains(GENESIS.chain_id)
HEADER = Header(1, GENESIS.chain_id, 0, 7, 0, 0, 0, 0, *[bytes(32)] * 6)


@cache
def signature(position, header=HEADER, context=DOMAINS.header):
    return keys(f"dual validator {position}").sign(header.digest, context)


def signed_by(*positions):
    return {position: signature(position) for position in positions}


def check(signatures, header=HEADER, genesis=GENESIS):
    return Certificate(header, signatures).check(
        genesis.chain_id, genesis.first_validators, BatchVerifier(threads=1)
    )


def test_three_of_four_validators_certify_and_two_do_not():
    assert GENESIS.first_validators.quorum == 266_667
    assert check(signed_by(0, 2, 3)) == 300_000
    with pytest.raises(BadProof, match="a stake of 200000, and needs 266667"):
        check(signed_by(0, 2))


def test_exactly_two_thirds_of_the_stake_is_too_little():
    first, second = (each.keys for each in GENESIS.validators[:2])

    def certify(stake):
        genesis = replace(GENESIS, validators=(Validator(first, stake), Validator(second, 100)))
        header = replace(HEADER, chain_id=genesis.chain_id)
        context = ChainDomains(genesis.chain_id).header
        return check({0: signature(0, header, context)}, header, genesis)

    assert certify(201) == 201
    with pytest.raises(BadProof, match="needs 201"):
        certify(200)


def test_the_same_validators_certify_nothing_for_another_chain():
    with pytest.raises(BadProof, match="another chain"):
        check(signed_by(0, 1, 2), genesis=OTHER)
    with pytest.raises(BadProof, match="does not verify"):
        check(signed_by(0, 1, 2), replace(HEADER, chain_id=OTHER.chain_id), OTHER)


def test_one_bad_signature_spoils_a_certificate():
    good = signature(2)
    for bad in (
        bytes([good[0] ^ 1]) + good[1:],  # the lattice half
        good[:-1] + bytes([good[-1] ^ 1]),  # the hash-based half
        good[:2420],
        b"",
        signature(1),
        signature(2, replace(HEADER, height=8)),
        signature(2, context=DOMAINS.single),
    ):
        with pytest.raises(BadProof, match="does not verify"):
            check(signed_by(0, 1) | {2: bad})


@pytest.mark.parametrize("position", [-4, 4])
def test_a_validator_cannot_count_twice_under_another_position(position):
    with pytest.raises(BadProof, match="does not have"):
        check(signed_by(0, 1) | {position: signature(0)})


def test_a_header_has_one_length_and_one_version():
    encoded = HEADER.encode()
    assert Header.decode(encoded) == HEADER
    for bad in (encoded[:-1], encoded + b"\0"):
        with pytest.raises(BadProof, match=f"a header is {HEADER_BYTES} bytes"):
            Header.decode(bad)
    with pytest.raises(BadProof, match="version 2; upgrade sion"):
        Header.decode(b"\2" + encoded[1:])
