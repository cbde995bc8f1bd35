"""Proposing a decision, signing it as one validator, and putting the signatures together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sion.crypto.keys import SigningKeys
from sion.crypto.verifier import BatchVerifier
from sion.errors import SionError
from sion.ledger.fields import short
from sion.ledger.governance import SKIPPED_MAX, Decision, Restart, SignedDecision
from sion.ledger.headers import BadProof, Header
from sion.ledger.transactions import ChainDomains
from sion.ledger.validators import Validator, ValidatorSet
from sion.node.cluster.folder import NodeFolder
from sion.node.cluster.guard import last_signed
from sion.node.cluster.identity import identities
from sion.node.cluster.seals import Seals
from sion.ops.operators.heads import Head, known_validators
from sion.ops.operators.members import check_members, position_named
from sion.ops.operators.records import Proposal


class InForce(SionError):
    pass


@dataclass(frozen=True)
class Changes:
    """Validators are named by the start of their ids. A replacement keeps the old one's stake."""

    add: Sequence[Validator] = ()
    remove: Sequence[str] = ()
    replace: Sequence[tuple[str, Validator]] = ()
    stakes: Sequence[tuple[str, int]] = ()

    def applied_to(self, current: ValidatorSet) -> ValidatorSet:
        if not all(member.peer for member in current.members):
            raise SionError(
                "this chain's validators cannot change, since one process holds all their keys; "
                "those of `sion devnet --processes` can"
            )
        changed: dict[int, Validator | None] = {}
        for name, successor in (*((name, None) for name in self.remove), *self.replace):
            if (position := position_named(current.members, name)) in changed:
                raise SionError(f"validator {name} is removed or replaced twice; name it once")
            stake = current.members[position].stake
            changed[position] = successor and replace(successor, stake=stake)
        kept = (changed.get(position, member) for position, member in enumerate(current.members))
        members = [*filter(None, kept), *self.add]
        check_members(members)
        stakes = {position_named(members, name): stake for name, stake in self.stakes}
        if len(stakes) < len(self.stakes):
            raise SionError("a validator is given a stake twice; name it once")
        return current.followed_by(
            replace(member, stake=stakes.get(position, member.stake))
            for position, member in enumerate(members)
        )


def propose(chain_id: bytes, current: ValidatorSet, changes: Changes) -> Proposal:
    successors = changes.applied_to(current)
    if successors.members == current.members:
        raise SionError("that would change nothing; the validators are like that already")
    return Proposal(SignedDecision(Decision(chain_id, successors), {}))


def propose_restart(head: Head, skipped: int, changes: Changes) -> Proposal:
    successors, restart = changes.applied_to(head.validators), Restart(head.header, skipped)
    decision = Decision(head.header.chain_id, successors, restart)
    return Proposal(SignedDecision(decision, {}), head.certificate)


def own_deciders(folder: NodeFolder, decision: Decision) -> ValidatorSet:
    """The validators in force by the operator's own folder, who must be the ones to decide."""
    deciders = known_validators(folder)[-1]
    _check_chain(decision, folder.genesis().chain_id, str(folder.path))
    _check_epoch(decision, deciders, str(folder.path))
    return deciders


def check_deciders(decision: Decision, chain_id: bytes, deciders: ValidatorSet) -> None:
    """For the validators that a node has proven."""
    _check_chain(decision, chain_id, "the node")
    _check_epoch(decision, deciders, "the node")


def _check_chain(decision: Decision, chain_id: bytes, where: str) -> None:
    if decision.chain_id != chain_id:
        raise SionError(
            f"the decision is about chain {decision.chain_id.hex()}, and {where} has chain "
            f"{chain_id.hex()}; check --data-dir or --node"
        )


def _check_epoch(decision: Decision, deciders: ValidatorSet, where: str) -> None:
    if decision.validators == deciders:
        raise InForce(f"its validators are in force already: {where} is in epoch {deciders.epoch}")
    if (ended := decision.validators.epoch - 1) != deciders.epoch:
        advice = "propose it again" if ended < deciders.epoch else "let that node catch up"
        raise SionError(
            f"the decision ends epoch {ended}, and {where} is in epoch {deciders.epoch}; {advice}"
        )


def check_signatures(signed: SignedDecision, deciders: ValidatorSet, path: Path) -> None:
    decision, verifier = signed.decision, BatchVerifier()
    context = ChainDomains(decision.chain_id).decision
    for position, signature in signed.signatures.items():
        if not deciders.signed({position: signature}, decision.digest, context, verifier):
            raise BadProof(
                f"signature {position} in {path} is not that validator's, on this decision; "
                "get the file again from whoever signed it"
            )


def merged(copies: Mapping[Path, Proposal]) -> Proposal:
    (first_path, whole), *others = copies.items()
    for path, copy in others:
        if copy.signed.decision != whole.signed.decision:
            raise SionError(f"{first_path} and {path} are different decisions; give copies of one")
        whole = whole.with_signatures(copy.signed.signatures)
    return whole


def check_quorum(signed: SignedDecision, deciders: ValidatorSet) -> None:
    if (stake := deciders.stake_of(signed.signatures)) < deciders.quorum:
        members = enumerate(deciders.members)
        missing = [short(member.id) for at, member in members if at not in signed.signatures]
        raise SionError(
            f"a stake of {stake} has signed, and {deciders.quorum} is needed; "
            f"`sion node sign` is still to be run by some of {', '.join(missing)}"
        )


class Signer:
    """One operator's part in a decision. Making it refuses whatever they should not sign."""

    def __init__(self, folder: NodeFolder, proposal: Proposal, path: Path) -> None:
        self._folder, self._proposal = folder, proposal
        self.deciders = own_deciders(folder, proposal.signed.decision)
        self.keys: dict[int, SigningKeys] = {
            position: identity.keys
            for identity in identities(folder)
            if (position := self.deciders.position_of(identity.keys.public)) is not None
        }
        if not self.keys:
            raise SionError(
                f"{folder.path} has the keys of no validator of epoch {self.deciders.epoch}, and "
                "only those decide; check --data-dir"
            )
        check_members(proposal.signed.decision.validators.members)
        check_signatures(proposal.signed, self.deciders, path)
        self._check_restart()

    def sign(self) -> Proposal:
        self._check_restart()  # again, as the node may have gone on while a person was reading
        decision = self._proposal.signed.decision
        return self._proposal.with_signatures(
            {position: decision.sign(keys) for position, keys in self.keys.items()}
        )

    def _check_restart(self) -> None:
        if not (restart := self._proposal.signed.decision.restart):
            return
        header = restart.header
        self._check_certified(header)
        seal = Seals(self._folder.chain).latest()
        own = seal.certificate.header if seal else None
        if own and own.height > header.height:
            raise SionError(
                f"the restart is from block {header.height}, and would undo this node's certified "
                f"blocks up to {own.height}; propose it again, with --data-dir {self._folder.path}"
            )
        if own and own.height == header.height and own != header:
            raise SionError(
                f"this node has another certified block {header.height} than the restart's, so "
                "over a third of the stake signed both; no restart mends that"
            )
        if (last := last_signed(self._folder)) and last.height >= restart.height:
            raise SionError(
                f"this validator has signed a header at height {last.height}, and never signs "
                f"another at the restart's {restart.height}; propose it again with --skip "
                f"{min(last.height - header.height, SKIPPED_MAX)}"
            )

    def _check_certified(self, header: Header) -> None:
        known, certificate = known_validators(self._folder), self._proposal.certificate
        try:
            in_force = header.next_validators == self.deciders.digest and header.epoch < len(known)
            if not (in_force and certificate and certificate.header == header):
                raise BadProof("it does not lead to the validators in force")
            certificate.check(self._folder.genesis().chain_id, known[header.epoch], BatchVerifier())
        except BadProof as error:
            raise BadProof(
                f"the restart's header is not proven to be this chain's: {error}; propose it again"
            ) from None
