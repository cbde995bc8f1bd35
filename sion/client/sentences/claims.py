"""Bonds, claims, reservations and challenges, in words."""

from sion.client.sentences.phrases import Names, counted, usd
from sion.crypto.hashing import NO_DIGEST
from sion.ledger import bonds, challenges, claims, reservations
from sion.ledger.assurance.formulas import atoms_in, references_in
from sion.ledger.events import Event
from sion.ledger.fields import short
from sion.ledger.operations import Operation
from sion.ledger.refusals import Refused
from sion.text import printable


def describe_operation(operation: Operation, name: Names) -> str | None:
    match operation:
        case bonds.PostBond(label, amount, atom_class):
            return f"Stake {usd(amount)} on its {atom_class.name.lower()} bond {label}"
        case bonds.WithdrawBond(label, amount):
            return f"Withdraw {usd(amount)} from its bond {label}"
        case claims.IssueClaim(body):
            return _describe_claim(body)
        case claims.IndexClaim(key, claim):
            return f"Point its key {key} at claim {short(claim)}"
        case reservations.Accept(claim, value, until, policy):
            return (
                f"Rely on claim {short(claim)} for {usd(value)}, reserving "
                f"{usd(policy.required(value))} of its backing until Pulse {until}"
            )
        case reservations.Release(reservation):
            return f"Release reservation {short(reservation)}"
        case challenges.OpenChallenge(claim, atom, evidence, deposit):
            return (
                f"Challenge bond {short(atom)} behind claim {short(claim)} with the evidence "
                f"{short(evidence)}, on a deposit of {usd(deposit)}"
            )
        case challenges.Rule(challenge, upheld):
            return f"{'Uphold' if upheld else 'Reject'} challenge {short(challenge)}, for good"
    return None


def _describe_claim(body: bytes) -> str:
    try:
        claim = claims.Claim.decode(NO_DIGEST, body)
    except Refused:
        return "Publish a claim that cannot be read"
    return (
        f'Publish the claim "{printable(claim.subject)}" ({printable(claim.schema)}), '
        f"valid for {counted(claim.valid_for, 'Pulse')}, "
        f"resting on {counted(len(atoms_in(claim.formula)), 'assumption')} "
        f"and {counted(len(references_in(claim.formula)), 'other claim')}"
    )


def describe_event(event: Event, name: Names) -> str | None:
    match event:
        case bonds.BondPosted(atom, owner, label, amount, total):
            return (
                f"{name(owner)} staked {usd(amount)} on the bond {label} (atom {short(atom)}), "
                f"which holds {usd(total)}"
            )
        case bonds.BondWithdrawn(_, owner, label, amount, total):
            return (
                f"{name(owner)} withdrew {usd(amount)} from the bond {label}, "
                f"which holds {usd(total)}"
            )
        case bonds.NoticeGiven(_, owner, label, amount, ends):
            return (
                f"{name(owner)} gave notice on the bond {label}, "
                f"and may withdraw {usd(amount)} from Pulse {ends}"
            )
        case bonds.BondSlashed(_, owner, label, amount):
            return f"{name(owner)}'s bond {label} broken, and its {usd(amount)} slashed"
        case bonds.PoolPaidOut(atom, challenger, reward, to_treasury):
            shares = f"{usd(reward)} to {name(challenger)} and " if challenger else ""
            return f"bond {short(atom)} paid {shares}{usd(to_treasury)} to the treasury"
        case claims.ClaimIssued(claim):
            return f"claim {short(claim)} submitted"
        case claims.ClaimIndexed(claim, issuer, key):
            return f"{name(issuer)}'s key {key} points at claim {short(claim)}"
        case claims.ClaimFalsified(claim):
            return f"claim {short(claim)} falsified"
        case reservations.Reserved(reservation, claim, _, value, reserved, until):
            return (
                f"claim {short(claim)} accepted for {usd(value)}, with {usd(reserved)} of its "
                f"backing reserved until Pulse {until} (reservation {short(reservation)})"
            )
        case reservations.Released(reservation):
            return f"reservation {short(reservation)} released"
        case reservations.Degraded(reservation):
            return f"reservation {short(reservation)} degraded"
        case reservations.Compensated(reservation, to=to, amount=amount):
            return f"{name(to)} compensated with {usd(amount)} (reservation {short(reservation)})"
        case challenges.ChallengeOpened(challenge, claim, adjudicator=adjudicator):
            return (
                f"challenge {short(challenge)} opened against claim {short(claim)}, "
                f"for {name(adjudicator)} to rule on"
            )
        case challenges.ChallengeClosed(challenge, _, _, challenger, owner, deposit, status):
            where = (
                f"paid to {name(owner)}" if status == "Rejected" else f"back to {name(challenger)}"
            )
            return (
                f"challenge {short(challenge)} {status.lower()}, its {usd(deposit)} deposit {where}"
            )
    return None
