"""Commands that show an agent."""

import click
import msgspec

from sion import api
from sion.cli.common import Connected, connected, json_option, print_fields, print_json, trust_json
from sion.client import BadProof
from sion.client.sentences import trust_lines
from sion.client.sentences.charters import describe_payees
from sion.ledger.fields import short


@click.command()
@click.argument("agent")
@json_option
@connected
async def show(on: Connected, agent: str, as_json: bool) -> None:
    """Show AGENT's charter and budget, with the limits that are in force now."""
    info = await on.agent(agent)
    view = api.AgentView.of(info, (await on.client.status()).pulse)
    if as_json:
        print_json(view)
        return
    charter, name = info.agent.charter, on.wallets.name_of
    print_fields(
        (
            ("agent", view.id),
            ("status", _standing(on, view)),
            ("account", name(charter.account) + (" (keyless)" if view.keyless else "")),
            ("backer", name(charter.backer)),
            ("parent", f"{view.parent} (depth {view.depth})" if view.parent else None),
            ("budget", f"{view.budget_remaining_usd} USD left"),
            ("can spend now", f"{view.can_spend_now_usd} USD"),
            ("bucket", f"{view.burst_usd} USD, refilled by {view.refill_usd_per_pulse} a Pulse"),
            ("per payment", f"at most {view.max_per_payment_usd} USD"),
            ("pays", describe_payees(info.agent.payees, name)),
            ("evidence", view.evidence_above_usd and f"above {view.evidence_above_usd} USD"),
            ("last Pulse", view.expires_at_pulse),
            ("subagents", "allowed" if view.may_delegate else "not allowed"),
            ("receipt claims", f"on a bond of {view.bond_usd} USD" if view.receipts else "none"),
            ("fee money", f"{view.fee_balance_usd} USD"),
            ("card", repr(view.card) if view.card else None),
        )
    )


@click.command()
@click.argument("agent")
@json_option
@connected
async def status(on: Connected, agent: str, as_json: bool) -> None:
    """Prove AGENT's standing and budget, with its whole lineage, against one certified header."""
    identifier = (await on.agent(agent)).agent.id
    proven = await on.client.light.agent(identifier)
    if proven.value is None:
        raise BadProof(f"the node named agent {short(identifier)}, then proved it does not exist")
    view = api.AgentView.of(proven.value, proven.trust.header.pulse)
    if as_json:
        print_json(msgspec.to_builtins(view) | {"proof": trust_json(proven.trust)})
        return
    click.echo(
        f"agent {short(identifier)}: {_standing(on, view)}; {view.budget_remaining_usd} USD left, "
        f"of which it can spend {view.can_spend_now_usd} now."
    )
    click.echo("\n".join(trust_lines(proven.trust)))


def _standing(on: Connected, view: api.AgentView) -> str:
    text: str = view.status
    if view.status == "suspended" and view.suspended_by:
        text += f" by {on.wallets.name_of(bytes.fromhex(view.suspended_by))}"
    return text + ", narrowed" * view.narrowed + ", reclaimed" * view.reclaimed
