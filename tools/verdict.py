"""How a seeded run ends."""

import sys
from typing import NoReturn

import click


def end_with(seed: int, violations: list[str]) -> NoReturn:
    for each in violations:
        click.echo(f"VIOLATION: {each}")
    click.echo(f"seed {seed}: {len(violations) or 'no'} violations")
    sys.exit(bool(violations))
