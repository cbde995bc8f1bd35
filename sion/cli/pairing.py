"""Commands that let a stranger's direct chat in to a bridge, and shut it out again."""

import time

import click

from sion.channels import messenger
from sion.chat.bridge import pairing as pairings
from sion.cli.common import json_option, print_ascii_json, print_line
from sion.text import utc_time


@click.group()
def pairing() -> None:
    """Let in people who wrote to a bridge that runs with --pairing. It need not be stopped."""


@pairing.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the chats that wait with a code, and those that are paired. No code is shown."""
    found = pairings.read(time.time())
    states = {"pending": list(found.pending.values()), "approved": found.approved}
    if as_json:
        print_ascii_json(states)
        return
    for state, each in ((state, each) for state, some in states.items() for each in some):
        print_line(
            f"{state:8}  {each.channel} {each.chat}  {each.person}  for {each.profile}, "
            f"since {utc_time(each.at_seconds)}"
        )
    if not any(states.values()):
        click.echo("no chat is paired, and none waits")


@pairing.command()
@click.argument("code")
def approve(code: str) -> None:
    """Answer the chat that was given CODE, for that messenger and profile alone."""
    paired = pairings.approve(code, time.time())
    print_line(f"{paired.profile} now answers {paired.person} in {paired.channel} {paired.chat}")


# A chat's id may start with a hyphen.
@pairing.command(context_settings={"ignore_unknown_options": True})
@click.argument("channel")
@click.argument("chat")
def revoke(channel: str, chat: str) -> None:
    """Answer CHAT on the messenger CHANNEL no more, for any profile."""
    declared = messenger(channel)
    gone = pairings.revoke(declared.name, declared.parse_chat(chat), time.time())
    for each in {each.profile: each for each in gone}.values():
        print_line(f"{each.profile} no longer answers {each.person} in {each.channel} {each.chat}")
