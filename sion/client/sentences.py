"""What a wallet is about to sign and what came of it, in words."""

from collections.abc import Callable, Sequence

from sion.client.light import Proven, Receipt, Trust
from sion.client.signing import Signed
from sion.ledger import events, operations
from sion.ledger.fields import short
from sion.ledger.money import format_usd
from sion.ledger.outcomes import Result

Names = Callable[[bytes], str]

_LISTED_MAX = 8


def usd(amount: int) -> str:
    return f"{format_usd(amount)} USD"


def signing_line(signer: str, signed: Signed, name: Names) -> str:
    what = describe_operation(signed.transactions[0].operation, name)
    if (count := len(signed.transactions)) > 1:
        what = f"A batch of {count}, starting with: {what}"
    return f"{signer} signs: {what}. Fee {usd(signed.fee)}; valid until Pulse {signed.valid_until}."


def outcome_line(result: Result, name: Names) -> str:
    outcome = result.outcome
    if outcome.status == "rejected":
        return f"Rejected ({outcome.reason}); nothing happened, and no fee was paid."
    if outcome.status == "failed":
        return (
            f"Pulse {outcome.pulse}: Failed ({outcome.reason}); "
            f"nothing happened except the fee of {usd(outcome.fee)}."
        )
    what = _listed([describe_event(event, name) for event in result.events], "; ")
    return f"Pulse {outcome.pulse}: Done: {what}; fee {usd(outcome.fee)}."


def describe_operation(operation: operations.Operation, name: Names) -> str:
    match operation:
        case operations.Transfer(to, amount):
            return f"Send {usd(amount)} to {name(to)}"
        case operations.Pay(agent, payee, amount, purpose, evidence):
            text = f"Pay {usd(amount)} to {name(payee)} from the budget of agent {short(agent)}"
            text += f", for {purpose!r}" if purpose else ""
            return text + (f", naming claim {short(evidence)} as evidence" if evidence else "")
        case operations.RotateKeys():
            return "Replace its account's keys"
        case operations.Register(account, caveats, funding, bond):
            funds = usd(funding) + (f" and a bond of {usd(bond)}" if bond else "")
            limits = describe_caveats(caveats, name)
            return f"Register {name(account)} as an agent, funded with {funds}: {limits}"
        case operations.Spawn(agent, children):
            budgets = usd(sum(child.budget for child in children))
            who = "a subagent" if len(children) == 1 else f"{len(children)} subagents"
            text = f"Spawn {who} of agent {short(agent)} with {budgets} of its budget"
            if len({child.caveats for child in children}) == 1:
                text += f": {describe_caveats(children[0].caveats, name)}"
            return text
        case operations.Suspend(agent):
            return f"Suspend agent {short(agent)} and all below it"
        case operations.Resume(agent):
            return f"Resume agent {short(agent)}"
        case operations.Revoke(agent):
            return f"Revoke agent {short(agent)} and all below it, for good"
        case operations.Narrow():
            return _describe_narrowing(operation, name)
        case operations.Reclaim(agent):
            return f"Reclaim what agent {short(agent)} has left"
        case operations.SetCard(agent):
            return f"Change the card of agent {short(agent)}"
    return type(operation).__name__


def describe_caveats(caveats: operations.Caveats, name: Names) -> str:
    return ", ".join(
        (
            describe_payees(caveats.payees, name),
            f"at most {usd(caveats.max_per_payment)} per payment",
            f"{usd(caveats.burst)} at once",
            f"refilled by {usd(caveats.rate)} a Pulse",
            f"until Pulse {caveats.expires_at}",
            "a receipt claim for every payment" if caveats.receipts else "no receipt claims",
            "may delegate narrower limits" if caveats.may_delegate else "may not delegate",
        )
    )


def describe_payees(payees: Sequence[bytes] | None, name: Names) -> str:
    if payees is None:
        return "to anyone"
    return f"only to {_listed(sorted(map(name, payees)), ', ')}" if payees else "to nobody"


def describe_event(event: events.Event, name: Names) -> str:
    match event:
        case events.Transferred(sender, to, amount):
            return f"{name(sender)} sent {usd(amount)} to {name(to)}"
        case events.Paid(payee=payee, amount=amount, receipt_claim=claim):
            receipt = f" (receipt claim {short(claim)})" if claim else ""
            return f"agent paid {usd(amount)} to {name(payee)}{receipt}"
        case events.KeysRotated(account, keys):
            return f"{name(account)} now signs with the keys {short(keys)}"
        case events.Registered(agent, account):
            return f"agent {short(agent)} registered, signing as {name(account)}"
        case events.Spawned(agent, account, budget=budget):
            return f"agent {short(agent)} spawned as {name(account)} with {usd(budget)}"
        case events.Suspended(agent):
            return f"agent {short(agent)} suspended"
        case events.Resumed(agent):
            return f"agent {short(agent)} resumed"
        case events.Revoked(agent):
            return f"agent {short(agent)} revoked"
        case events.Narrowed(agent, lifted=lifted):
            return f"agent {short(agent)} {'is no longer narrowed' if lifted else 'narrowed'}"
        case events.CardChanged(agent):
            return f"agent {short(agent)} has a new card"
        case events.Reclaimed(agent, amount=amount, to=to, parent=parent):
            heir = f"the budget of agent {short(parent)}" if parent else name(to)
            return f"agent {short(agent)} reclaimed: {usd(amount)} returned to {heir}"
    return event.kind


def _describe_narrowing(narrow: operations.Narrow, name: Names) -> str:
    limits = []
    if narrow.payees is not None:
        limits.append(describe_payees(narrow.payees, name))
    if narrow.max_per_payment is not None:
        limits.append(f"at most {usd(narrow.max_per_payment)} per payment")
    if narrow.expires_at is not None:
        limits.append(f"until Pulse {narrow.expires_at}")
    if narrow.no_spawn:
        limits.append("no new subagents")
    agent = f"agent {short(narrow.agent)}"
    if not limits and narrow.lift:
        return f"Lift the narrowing of {agent}"
    verb = "Replace the narrowing of" if narrow.lift else "Narrow"
    return f"{verb} {agent} and all below it: {', '.join(limits)}"


def _listed(items: list[str], separator: str) -> str:
    rest = len(items) - _LISTED_MAX
    return separator.join(items[:_LISTED_MAX]) + (f" and {rest} more" if rest > 0 else "")


def trust_lines(trust: Trust) -> list[str]:
    """What a light client's answer rests on."""
    newest, chain = trust.newest, trust.newest.chain_id
    lines = [
        f"Block {newest.height} (Pulse {newest.pulse}, {trust.age_seconds:.0f} s old) of "
        f"chain {short(chain)} is certified by {trust.stake} of {trust.total_stake} stake."
    ]
    if not trust.pinned:
        lines.append(
            "The chain is not pinned, so its validators are the node's word. "
            f"Pin it with --chain or SION_CHAIN={chain.hex()}"
        )
    return lines


def receipt_lines(proven: Proven[Receipt], name: Names) -> list[str]:
    result, claim = proven.value.result, proven.value.claim
    outcome = result.outcome
    lines = [
        outcome_line(result, name),
        f"Receipt verified: transaction {short(outcome.digest)} is in block {outcome.height}.",
    ]
    if claim:
        lines.append(f"Receipt claim {short(claim.id)} ({claim.schema}) is among its claims.")
    return lines + trust_lines(proven.trust)
