"""A development chain: an open faucet, and accounts whose keys everyone knows."""

from collections.abc import Sequence

from sion.crypto.hashing import Domain
from sion.crypto.keys import KeyPolicy, SigningKeys
from sion.ledger.genesis import FundedAccount, Genesis
from sion.ledger.money import USD
from sion.ledger.transactions import PROTOCOL_VERSION
from sion.ledger.validators import Validator

FAUCET = "faucet"
PEOPLE = ("alice", "bob", "carol")
PERSON_BALANCE = 100_000 * USD
FAUCET_BALANCE = 900_000_000_000 * USD
VALIDATOR_STAKE = 100_000


def well_known_seed(name: str) -> bytes:
    return Domain("devnet seed").digest(name.encode())


def well_known_policy(name: str) -> KeyPolicy:
    return KeyPolicy.LATTICE if name == FAUCET else KeyPolicy.DUAL


def well_known_keys(name: str) -> SigningKeys:
    return SigningKeys(well_known_seed(name), well_known_policy(name))


def devnet_genesis(
    validators: Sequence[Validator], time_ms: int, pulse_ms: int, manual_clock: bool = False
) -> Genesis:
    faucet = well_known_keys(FAUCET).public
    people = (
        FundedAccount(well_known_keys(name).public.encoded, PERSON_BALANCE) for name in PEOPLE
    )
    return Genesis(
        PROTOCOL_VERSION,
        time_ms,
        pulse_ms,
        validators=tuple(validators),
        accounts=(FundedAccount(faucet.encoded, FAUCET_BALANCE), *people),
        faucet=faucet.digest,
        manual_clock=manual_clock,
    )
