"""Commands that check a node's answers as a light client."""

import click
import msgspec

from sion import api
from sion.cli.common import Connected, connected, json_option, parse_id, print_json, trust_json
from sion.client.sentences import receipt_lines, trust_lines
from sion.client.sentences.phrases import usd


@click.command()
@click.argument("digest")
@json_option
@connected
async def receipt(on: Connected, digest: str, as_json: bool) -> None:
    """Check a transaction's outcome against the validators' certificate."""
    proven = await on.client.light.receipt(parse_id(digest, "a transaction's digest"))
    if as_json:
        claim = proven.value.claim
        view = msgspec.to_builtins(api.TransactionView.of(proven.value.result))
        print_json(view | {"claim": claim and claim.id.hex(), "proof": trust_json(proven.trust)})
    else:
        click.echo("\n".join(receipt_lines(proven, on.wallets.name_of)))


@click.command()
@click.option("--account", help="Also prove this account's balance.")
@click.option(
    "--forget",
    is_flag=True,
    help="First drop the newest header seen, after a chain was restored from a backup.",
)
@json_option
@connected
async def verify(on: Connected, account: str | None, forget: bool, as_json: bool) -> None:
    """Check the newest header's certificate, and that it extends the last one seen here."""
    light = on.client.light
    if forget:
        await light.forget()
    proven = None if account is None else await light.account(await on.account(account))
    trust = proven.trust if proven else await light.header()
    if as_json:
        view = {"account": api.AccountView.of(proven.value)} if proven else {}
        print_json(trust_json(trust) | view)
        return
    if proven:
        name, balance = on.wallets.name_of(proven.value.id), usd(proven.value.balance)
        click.echo(f"Balance verified: {name} has {balance} as of block {trust.header.height}.")
    click.echo(f"Header verified: {trust.newest.digest.hex()}, of epoch {trust.newest.epoch}")
    click.echo("\n".join(trust_lines(trust)))
