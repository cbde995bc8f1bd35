"""`sion agent profile token`."""

import time

import click

from sion.cli.base import node_options
from sion.cli.common import json_option, note, print_json
from sion.profiles.store import Profiles
from sion.profiles.tokens import Token, add_token, remove_token, tokens_of
from sion.text import utc_time


@click.group()
def token() -> None:
    """Let a program talk to one profile over HTTP."""


@token.command()
@click.argument("profile")
@click.option("--approve", is_flag=True, help="It may also approve and decline calls.")
@json_option
@node_options
def add(profile: str, approve: bool, as_json: bool) -> None:
    """Make a token for PROFILE, and print it this once."""
    made, secret = add_token(profile, approve, time.time())
    if as_json:
        print_json(_json(made) | {"token": secret})
        return
    click.echo(secret)
    note(f"token {made.id} of {made.profile} {_rights(made)}; it cannot be shown again")


@token.command("list")
@click.argument("profile", required=False)
@json_option
@node_options
def list_(profile: str | None, as_json: bool) -> None:
    """List the tokens of PROFILE, or of all profiles."""
    names = Profiles().names() if profile is None else [Profiles().load(profile).name]
    found = [each for name in names for each in tokens_of(name)]
    if as_json:
        print_json(list(map(_json, found)))
        return
    for each in found:
        click.echo(f"{each.profile}  {each.id}  {utc_time(each.made_seconds)}  {_rights(each)}")
    if not found:
        click.echo("no tokens yet; `sion agent profile token add PROFILE` makes one", err=True)


@token.command()
@click.argument("profile")
@click.argument("identifier", metavar="ID")
@node_options
def remove(profile: str, identifier: str) -> None:
    """Withdraw a token. A running server refuses its next request."""
    remove_token(profile, identifier)
    click.echo(f"removed the token {identifier.strip().lower()}")


def _rights(of: Token) -> str:
    return "talks and approves" if of.may_decide else "talks only"


def _json(of: Token) -> dict[str, object]:
    return {
        "profile": of.profile,
        "id": of.id,
        "approve": of.may_decide,
        "made_seconds": of.made_seconds,
    }
