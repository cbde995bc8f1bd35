"""Operators' files in words."""

from collections.abc import Iterator

from sion.crypto.keys import PublicKeys
from sion.ledger.evidence import Evidence
from sion.ledger.genesis import Genesis
from sion.ledger.governance import Decision, SignedDecision
from sion.ledger.headers import Header
from sion.ledger.money import format_usd
from sion.ledger.validators import Validator, ValidatorSet
from sion.text import utc_time

_TIME_MS_MAX = 253_402_300_799_000  # the end of the year 9999


def validator_line(member: Validator, verb: str = "validator") -> str:
    addresses = f", API {member.url}, peer {member.peer}" if member.peer else ""
    return f"{verb} {member.id.hex()}: stake {member.stake}{addresses}"


def _quorum_line(validators: ValidatorSet) -> str:
    return f"quorum: a stake of {validators.quorum} out of {validators.total_stake}"


def _time(time_ms: int) -> str:
    return utc_time(time_ms / 1000) if time_ms <= _TIME_MS_MAX else f"{time_ms} ms after 1970"


def genesis_lines(genesis: Genesis) -> Iterator[str]:
    yield f"chain {genesis.chain_id.hex()}"
    clock = ", on a manual clock" if genesis.manual_clock else ""
    yield f"begins {_time(genesis.time_ms)}, with a Pulse of {genesis.pulse_ms / 1000:g} s{clock}"
    yield from map(validator_line, genesis.validators)
    yield _quorum_line(genesis.first_validators)
    for account in genesis.accounts:
        yield f"account {PublicKeys(account.keys).digest.hex()}: {format_usd(account.balance)} USD"
    if genesis.faucet:
        yield f"faucet {genesis.faucet.hex()}: this is a devnet, where anyone can take money"


def decision_lines(decision: Decision, deciders: ValidatorSet | None = None) -> Iterator[str]:
    """Given those who decide, it says how each validator differs from now."""
    successors = decision.validators
    yield f"decision {decision.digest.hex()}"
    yield f"chain {decision.chain_id.hex()}"
    if restart := decision.restart:
        yield f"restarts after {_header_words(restart.header)}"
        yield f"skips {restart.skipped} heights, and takes effect in block {restart.height}"
    yield f"begins epoch {successors.epoch}"
    if deciders is None:
        yield from map(validator_line, successors.members)
    else:
        yield from _change_lines(deciders, successors)
    yield _quorum_line(successors)


def _change_lines(old: ValidatorSet, new: ValidatorSet) -> Iterator[str]:
    before = {member.keys: member for member in old.members}
    staying = {member.keys for member in new.members}
    yield from (validator_line(each, "goes") for each in old.members if each.keys not in staying)
    for member in new.members:
        if (was := before.get(member.keys)) is None or was == member:
            yield validator_line(member, "stays" if was else "comes")
            continue
        differences = (
            (f"stake {was.stake}", was.stake != member.stake),
            (f"API {was.url}", was.url != member.url),
            (f"peer {was.peer}", was.peer != member.peer),
            ("another TLS certificate", was.certificate != member.certificate),
        )
        had = ", ".join(words for words, differs in differences if differs)
        yield f"{validator_line(member, 'changes')} (had {had})"


def signed_line(signed: SignedDecision, deciders: ValidatorSet) -> str:
    stake = deciders.stake_of(signed.signatures)
    return f"a stake of {stake} has signed, and {deciders.quorum} is needed"


def evidence_lines(evidence: Evidence) -> Iterator[str]:
    first = evidence.headers[0]
    yield f"validator {evidence.keys.digest.hex()} signed two headers at height {first.height}"
    yield f"chain {first.chain_id.hex()}"
    for header in evidence.headers:
        yield f"{_header_words(header)}, state root {header.state_root.hex()}"


def _header_words(header: Header) -> str:
    return f"block {header.height} of {_time(header.time_ms)}, header {header.digest.hex()}"
