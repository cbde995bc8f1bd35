"""Commands for a storage deal's client. Those of its provider are in `providing`."""

from pathlib import Path

import click

from sion.addresses import http_url
from sion.cli import providing
from sion.cli.common import (
    Connected,
    connected,
    exit_unless_ok,
    json_option,
    print_fields,
    print_json,
    trust_json,
)
from sion.client import CloseDeal, DealTerms, PostDeal, deal_id, parse_usd
from sion.client.names import find_claim
from sion.client.sentences import trust_lines
from sion.client.sentences.phrases import counted, usd
from sion.client.units import parse_pulses
from sion.crypto.bundle import LEAF_BYTES
from sion.errors import SionError
from sion.ledger.deals import ROUND_STEP
from sion.ledger.fields import readable
from sion.storage import retrieval
from sion.storage.content import describe
from sion.storage.locators import local_locator
from sion.storage.offers import ACCEPT_WITHIN_PULSES, deal_status, missed_rounds, usual_collateral
from sion.storage.posted import drop_copy, note_posted
from sion.text import printable

file_argument = click.argument("file", type=click.Path(path_type=Path))


@click.group(commands=[providing.accept, providing.prove, providing.settle, providing.serve])
def storage() -> None:
    """Pay a provider for each round in which it proves that it has your data.

    A DEAL is an id, or the start of one.
    """


@storage.command()
@file_argument
@json_option
def prepare(file: Path, as_json: bool) -> None:
    """Print the root and leaf count that a deal for FILE would have. It needs no node."""
    content = describe(file)
    fields = {"root": content.root.hex(), "leaves": content.leaves, "bytes": content.size}
    if as_json:
        print_json(fields)
    else:
        print_fields(fields.items())


@storage.command(context_settings={"show_default": True})
@click.argument("wallet")
@file_argument
@click.option("--price", required=True, metavar="USD", help="For each round.")
@click.option("--rounds", required=True, type=int)
@click.option("--round-length", default="16", metavar="PULSES", help="A multiple of 8; or a time.")
@click.option("--challenges", default=4, help="How many leaves prove a round. They become public.")
@click.option(
    "--accept-within",
    default=str(ACCEPT_WITHIN_PULSES),
    metavar="PULSES",
    help="Or a time, such as 2h.",
)
@click.option("--provider", metavar="ACCOUNT", help="Else anyone may accept it.")
@click.option("--collateral", metavar="USD", help="[default: the escrow; 0 with --provider]")
@click.option("--locator", metavar="URL", help="Where the provider downloads FILE. It is public.")
@click.option("--local", is_flag=True, help="A provider on this machine reads FILE where it is.")
@click.option("--agent", help="Pay from the budget of WALLET's agent, within its charter.")
@click.option("--evidence", metavar="CLAIM", help="Checked above the charter's evidence threshold.")
@connected
async def post(
    on: Connected,
    wallet: str,
    file: Path,
    price: str,
    rounds: int,
    round_length: str,
    challenges: int,
    accept_within: str,
    provider: str | None,
    collateral: str | None,
    locator: str | None,
    local: bool,
    agent: str | None,
    evidence: str | None,
) -> None:
    """Put the price of every round in escrow for storing FILE.

    Proofs publish pieces of FILE on the ledger, so encrypt what is private first.
    """
    if local and locator is not None:
        raise click.UsageError("give --locator or --local, not both")
    if locator is not None:
        http_url(locator)
    client, each_round = on.wallets.load(wallet), parse_usd(price)
    named = None if provider is None else await on.account(provider)
    payer = None if agent is None else (await on.agent(agent)).agent.id
    claim = None if evidence is None else (await find_claim(on.client, on.wallets, evidence)).id
    content = describe(file, client.account if local else None)
    status = await on.client.status()
    length = parse_pulses(round_length, status.pulse_ms)
    if (window := parse_pulses(accept_within, status.pulse_ms)) == 0:
        raise SionError("--accept-within must be at least 1 Pulse")
    if not round_length.strip().isdecimal():
        length = -(-length // ROUND_STEP) * ROUND_STEP
    terms = DealTerms(
        content.root,
        content.leaves,
        each_round,
        rounds,
        status.pulse + window,
        length,
        challenges,
        usual_collateral(named, each_round * rounds)
        if collateral is None
        else parse_usd(collateral),
        local_locator(file, content.possession) if content.possession else (locator or "").strip(),
    )
    result = await on.send(client, PostDeal(terms, named, payer, claim))
    exit_unless_ok(result)
    click.echo(f"deal {deal_id(result.outcome.digest).hex()}")
    note_posted(deal_id(result.outcome.digest), file)
    if not terms.locator:
        click.echo("note: it has no locator, so its provider needs the file from you", err=True)


@storage.command()
@click.option("--open", "only_open", is_flag=True, help="Only those that can still be accepted.")
@click.option("--account", help="Only those that name it as client, backer or provider.")
@json_option
@connected
async def deals(on: Connected, only_open: bool, account: str | None, as_json: bool) -> None:
    """List the deals, on the node's word."""
    party = None if account is None else await on.account(account)
    listed = [found async for found in on.client.deals(party, only_open=only_open)]
    if as_json:
        print_json([{"id": found.id.hex(), **readable(found.value)} for found in listed])
        return
    for found in listed:
        deal, terms, name = found.value, found.value.terms, on.wallets.name_of
        click.echo(
            f"deal {found.id.hex()}  {deal_status(found)}; {name(deal.client)} to "
            f"{name(deal.provider) if deal.provider else 'anyone'}; {_size(terms)}; "
            f"{counted(terms.rounds, 'round')} at {usd(terms.price)}; "
            f"collateral {usd(terms.collateral)}"
        )
    if not listed:
        click.echo("no open deals" if only_open else "no deals")


@storage.command()
@click.argument("deal")
@json_option
@connected
async def show(on: Connected, deal: str, as_json: bool) -> None:
    """Show DEAL, proven as a light client."""
    found = await on.client.deal(deal, proven=True)
    value, terms, name = found.value, found.value.terms, on.wallets.name_of
    missed = missed_rounds(found)
    if as_json:
        derived = {"end": value.end, "missed": missed, "pulse": found.pulse}
        proof = found.trust and trust_json(found.trust)
        print_json({"id": found.id.hex(), **readable(value), **derived, "proof": proof})
        return
    accepted = value.start is not None
    record = f"{value.proven} proven, {missed} missed, {value.collected} paid"
    print_fields(
        (
            ("deal", found.id.hex()),
            ("status", deal_status(found)),
            ("client", name(value.client)),
            ("from agent", readable(value.agent)),
            ("refunds to", name(value.refund_to)),
            ("provider", name(value.provider) if value.provider else "anyone"),
            ("root", terms.root.hex()),
            ("size", _size(terms)),
            ("locator", printable(terms.locator) or None),
            ("price", f"{usd(terms.price)} a round, {usd(terms.escrow)} in all"),
            ("rounds", f"{terms.rounds} of {terms.round_length} Pulses"),
            ("challenges", f"{terms.challenges} a round"),
            ("collateral", usd(terms.collateral)),
            ("runs", f"from Pulse {value.start} to {value.end}" if accepted else None),
            ("record", record if accepted else None),
            ("forfeited", usd(value.forfeited) if value.forfeited else None),
        )
    )
    if found.trust:
        click.echo("\n".join(trust_lines(found.trust)))


@storage.command()
@click.argument("wallet")
@click.argument("deal")
@connected
async def close(on: Connected, wallet: str, deal: str) -> None:
    """Pay DEAL's proven rounds and refund the rest.

    Either side may once it has ended. Its client also may before it is accepted, or after three
    missed rounds in a row.
    """
    signing, found = on.wallets.load(wallet), await on.client.deal(deal)
    exit_unless_ok(await on.send(signing, CloseDeal(found.id)))
    drop_copy(found.id)
    if signing.account == found.value.provider:
        await (await providing.desk_of(on, wallet)).free_if_over(found.id)


@storage.command()
@click.argument("wallet")
@click.argument("deal")
@click.option("--from", "url", required=True, metavar="URL", help="Where its provider listens.")
@click.option("--output", "-o", required=True, type=click.Path(path_type=Path), metavar="FILE")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@connected
async def fetch(on: Connected, wallet: str, deal: str, url: str, output: Path, force: bool) -> None:
    """Get DEAL's data back. WALLET is its client, or the backer who paid."""
    asking, found = on.wallets.load(wallet), await on.client.deal(deal, proven=True)
    content = await retrieval.fetch(on.client, asking, found, url, output, overwrite=force)
    click.echo(f"wrote {counted(content.size, 'byte')} with the deal's root to {output}")


def _size(terms: DealTerms) -> str:
    leaves = "1 leaf" if terms.leaves == 1 else f"{terms.leaves} leaves"
    return f"{leaves}, at most {terms.leaves * LEAF_BYTES} bytes"
