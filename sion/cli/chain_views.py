"""Commands that show the chain as the node tells it."""

from datetime import UTC, datetime

import click
import msgspec

from sion import api
from sion.cli.common import Connected, connected, json_option, parse_id, print_fields, print_json
from sion.client import Unseen
from sion.client.answers import event_of
from sion.client.sentences import describe_event, describe_operation, outcome_line
from sion.client.sentences.phrases import usd
from sion.errors import SionError
from sion.text import printable

_NUMBER = click.IntRange(0, 2**63 - 1)
_PAGE = click.IntRange(1, api.EVENTS_PAGE_MAX)


@click.command()
@json_option
@connected
async def status(on: Connected, as_json: bool) -> None:
    """Show the node's chain, height and Pulse, and in a cluster how each validator stands."""
    node = await on.client.status()
    if as_json:
        print_json(node)
        return
    stake = sum(validator.stake for validator in node.validators)
    clock = "by a manual clock" if node.manual_clock else "by the real clock"
    in_cluster = node.role != "solo"
    print_fields(
        (
            ("node", f"{on.client.current_url}, sion {node.version}"),
            ("role", node.role if in_cluster else None),
            ("trouble", printable(node.trouble) if in_cluster and node.trouble else None),
            ("chain", node.chain + (" (a devnet)" if node.devnet else "")),
            ("height", node.height),
            ("pulse", f"{node.pulse}, of {node.pulse_ms / 1000:g} s each {clock}"),
            ("epoch", node.epoch if in_cluster else None),
            ("validators", f"{len(node.validators)}; a quorum is {node.quorum} of {stake} stake"),
            *((f"  {each.id[:8]}", _standing(each)) for each in node.validators if in_cluster),
            ("verifier", f"{node.verifier}; SIMD path {node.simd}"),
        )
    )


@click.command()
@click.argument("account")
@json_option
@connected
async def balance(on: Connected, account: str, as_json: bool) -> None:
    """Show ACCOUNT's own balance. For an agent that is its fee money, not its budget."""
    info = await on.client.account(await on.account(account))
    if as_json:
        print_json(api.AccountView.of(info))
    else:
        click.echo(usd(info.balance))


@click.command()
@click.argument("height", type=_NUMBER)
@click.option("--from", "start", default=0, type=_NUMBER, help="The first transaction's index.")
@click.option("--limit", default=100, type=_PAGE, show_default=True, help="How many to list.")
@json_option
@connected
async def block(on: Connected, height: int, start: int, limit: int, as_json: bool) -> None:
    """Show the block at HEIGHT."""
    answer = await on.client.block(height, start, limit)
    if as_json:
        print_json(answer)
        return
    fields = msgspec.structs.asdict(answer.header)
    fields["time_ms"] = f"{answer.header.time_ms} ({_utc(answer.header.time_ms)})"
    print_fields((label.replace("_", " "), value) for label, value in fields.items())
    for transaction in answer.transactions:
        outcome, sender = transaction.outcome, on.wallets.name_of(bytes.fromhex(transaction.sender))
        ending = f"failed: {outcome.reason}" if outcome.reason else "done"
        click.echo(
            f"{outcome.index:6}  {outcome.digest}  {sender}: {transaction.operation}, {ending}"
        )
    if (listed := start + len(answer.transactions)) < answer.header.transactions:
        click.echo(f"more: --from {listed}", err=True)


@click.command()
@click.option("--from", "start", type=_NUMBER, help="The position to start at, as a page gave it.")
@click.option("--limit", default=100, type=_PAGE, show_default=True, help="How many to list.")
@click.option("--account", help="Only the events that name this account.")
@click.option("--follow", is_flag=True, help="Print events as they happen.")
@json_option
@connected
async def events(
    on: Connected, start: int | None, limit: int, account: str | None, follow: bool, as_json: bool
) -> None:
    """List what transactions did, oldest first."""
    subject = None if account is None else await on.account(account)

    def line(event: api.EventView) -> str:
        what = describe_event(event_of(event), on.wallets.name_of)
        return f"Pulse {event.pulse}, block {event.height}: {what}; transaction {event.transaction}"

    if follow:
        async for event in on.client.follow(start, subject):
            click.echo(msgspec.json.encode(event) if as_json else line(event))
        raise SionError("the node has stopped; start it again to go on following")
    page = await on.client.events(start, limit, subject)
    if as_json:
        print_json(page)
        return
    if start is None and page.history_from:
        click.echo(f"this node has events only from position {page.history_from} on", err=True)
    for event in page.events:
        click.echo(line(event))
    if page.more:
        click.echo(f"more: --from {page.next}", err=True)


@click.command()
@click.argument("digest")
@json_option
@connected
async def tx(on: Connected, digest: str, as_json: bool) -> None:
    """Show a transaction and its outcome, on the node's word. `sion receipt` proves them."""
    result = await on.client.transaction(parse_id(digest, "a transaction's digest"))
    if isinstance(result, Unseen):
        raise SionError(
            f"transaction {digest.strip()} has not run, as of Pulse {result.certified_pulse}; "
            "if its last valid Pulse is before that, it never will"
        )
    if as_json:
        print_json(api.TransactionView.of(result))
        return
    transaction, name = result.transaction, on.wallets.name_of
    click.echo(f"{name(transaction.sender)}: {describe_operation(transaction.operation, name)}.")
    click.echo(outcome_line(result, name))
    click.echo(f"block {result.outcome.height}, index {result.outcome.index}")


def _standing(validator: api.ValidatorView) -> str:
    """A follower knows nothing of them but their addresses."""
    facts = (
        printable(validator.url or "no URL"),
        validator.height is not None and f"height {validator.height}",
        validator.reachable is not None and ("reachable" if validator.reachable else "unreachable"),
        validator.pid is not None and f"pid {validator.pid}",
    )
    return ", ".join(fact for fact in facts if fact)


def _utc(time_ms: int) -> str:
    try:
        return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"
    except (ValueError, OverflowError, OSError):
        return "far in the future"  # a manual clock can get there
