"""Accounts, agents and their payments, in words."""

from collections.abc import Sequence

from sion.client.sentences.phrases import Names, listed, usd
from sion.ledger import events, operations
from sion.ledger.fields import short


def describe_operation(operation: operations.Operation, name: Names) -> str | None:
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
    return None


def describe_caveats(caveats: operations.Caveats, name: Names) -> str:
    threshold = caveats.evidence_above
    return ", ".join(
        (
            describe_payees(caveats.payees, name),
            f"at most {usd(caveats.max_per_payment)} per payment",
            f"{usd(caveats.burst)} at once",
            f"refilled by {usd(caveats.rate)} a Pulse",
            f"until Pulse {caveats.expires_at}",
            "a receipt claim for every payment" if caveats.receipts else "no receipt claims",
            "may delegate narrower limits" if caveats.may_delegate else "may not delegate",
            *([f"evidence above {usd(threshold)}"] if threshold is not None else []),
        )
    )


def describe_payees(payees: Sequence[bytes] | None, name: Names) -> str:
    if payees is None:
        return "to anyone"
    return f"only to {listed(sorted(map(name, payees)), ', ')}" if payees else "to nobody"


def describe_event(event: events.Event, name: Names) -> str | None:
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
    return None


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
