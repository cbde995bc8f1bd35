"""`sion agent secret` and `sion agent credential`. No value is ever an argument, or shown."""

import codecs
import os
import sys
from contextlib import suppress

import click

from sion.agent.redaction import CREDENTIAL_CHARACTERS_MIN, SECRET_CHARACTERS_MIN
from sion.agent.vault import VALUE_BYTES_MAX, Kind, Vault
from sion.cli.common import json_option, note, print_json
from sion.errors import SionError


def _commands(kind: Kind, hidden_from_characters: int, summary: str) -> click.Group:
    group = click.Group(kind, help=summary)

    # Left to itself, click would repeat a stray argument, which is probably the value.
    @group.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
    @click.argument("name")
    @click.option("--from-env", is_flag=True, help="Take it from the variable of that name.")
    def add(name: str, from_env: bool) -> None:
        """Store or replace one. Its value comes from a hidden prompt, or from standard input."""
        if click.get_current_context().args or "=" in name:
            raise click.UsageError(
                "give only a name, since other programs and the shell's history see arguments; "
                "type the value when asked, pipe it in, or use --from-env"
            )
        vault = Vault(kind)
        vault.check_name(name)
        value = (_from_environment(name) if from_env else _from_input(name)).strip()
        replaced = name in vault.names()
        vault.put(name, value)
        click.echo(f"{'replaced' if replaced else 'stored'} the {kind} {name}")
        if len(value) < hidden_from_characters:
            note("a value this short is not cut out of tools' output")
        if kind == "credential" and os.environ.get(name, "").strip() not in ("", value):
            note(f"{name} in the environment differs, and comes first")

    @group.command("list")
    @json_option
    def list_(as_json: bool) -> None:
        """List the names, and say which cannot be opened."""
        vault = Vault(kind)
        names = vault.names()
        for name in names:
            try:
                vault.get(name)
            except SionError as error:
                note(f"runs can neither use {name} nor cut it out of tools' output: {error}")
        if as_json:
            print_json([{"name": name} for name in names])
        elif names:
            click.echo("\n".join(names))
        else:
            click.echo(f"no {kind}s yet; `sion agent {kind} add NAME` stores one", err=True)

    @group.command()
    @click.argument("name")
    def remove(name: str) -> None:
        """Delete one."""
        if not Vault(kind).remove(name):
            raise SionError(f"no {kind} has that name; `sion agent {kind} list` shows the names")
        click.echo(f"removed the {kind} {name}")

    return group


def _from_environment(name: str) -> str:
    if name not in os.environ:
        raise SionError(f"the environment has no {name}; export it, or leave out --from-env")
    return os.environ[name]


def _from_input(name: str) -> str:
    if sys.stdin is None:
        return ""
    if sys.stdin.isatty():
        return str(click.prompt(name, hide_input=True, err=True))
    content = sys.stdin.buffer.read(VALUE_BYTES_MAX + 1)
    if len(content) > VALUE_BYTES_MAX:
        raise SionError(f"standard input is too long; the most is {VALUE_BYTES_MAX} bytes")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        with suppress(UnicodeError):
            return content.decode("utf-16").replace("\r\n", "\n")
    return content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


secret = _commands(
    "secret",
    SECRET_CHARACTERS_MIN,
    "Keep values that sandboxed commands and MCP servers get as environment variables.",
)
credential = _commands(
    "credential",
    CREDENTIAL_CHARACTERS_MIN,
    "Keep sion's own keys, such as ANTHROPIC_API_KEY. No command ever gets them.",
)
