"""Runs schemathesis against a solo node, a validator and `sion agent serve`.

No answer may be a 500 or differ from the server's OpenAPI description, and no log may hold a
traceback. The first run installs schemathesis in .venv/schemathesis.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from secrets import randbelow

import click

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1]))

from tools.api_check import servers  # noqa: E402

REQUIREMENT = "schemathesis==4.32.5"
ENVIRONMENT = HERE.parents[1] / ".venv" / "schemathesis"
SERVERS = {"solo": servers.solo, "validator": servers.validator, "agent": servers.agent}
PASSES = ("--exclude-operation-id=advance", "--include-operation-id=advance")
"""Moving the clock goes last, since it ends the objects that the other routes are asked about."""


def install() -> None:
    if not (ENVIRONMENT / "bin" / "st").exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([ENVIRONMENT / "bin" / "pip", "install", "-q", REQUIREMENT], check=True)


async def check(name: str, folder: Path, seed: int, examples: int) -> list[str]:
    """Returns the violations."""
    violations = []
    async with SERVERS[name](folder) as server:
        (folder / "real.json").write_text(json.dumps(server.real))
        (folder / "schemathesis.toml").write_text(
            "".join(f'headers.{header} = "{value}"\n' for header, value in server.headers.items())
            + (HERE / "schemathesis.toml").read_text()
        )
        variables = {
            "SCHEMATHESIS_HOOKS": str(HERE / "hooks.py"),
            "API_CHECK_FOLDER": str(folder),
            "API_CHECK_SEED": str(seed),
            "NO_PROXY": "*",
        }
        command = [ENVIRONMENT / "bin" / "st", "run", f"{server.url}/v1/openapi.json"]
        command += [f"--seed={seed}", f"--max-examples={examples}"]
        with (folder / "report").open("w") as report:
            for chosen in PASSES[: 1 if name == "agent" else None]:
                process = await asyncio.create_subprocess_exec(
                    *command, chosen, cwd=folder, env=os.environ | variables, stdout=report
                )
                if await process.wait():
                    violations.append(f"schemathesis found faults; see {report.name}")
    return violations + tracebacks(folder)


def tracebacks(folder: Path) -> list[str]:
    logs = (log for log in folder.glob("*.log") if "Traceback" in log.read_text())
    return [f"{log} holds a traceback" for log in logs]


def summary(name: str, folder: Path) -> str:
    answers = [line.split() for line in (folder / "answers").read_text().splitlines()]
    operations, modes, statuses = (Counter(column) for column in zip(*answers, strict=True))
    unmet = set(operations) - {operation for operation, _, status in answers if status < "300"}
    return (
        f"{name}: {len(answers)} cases ({modes['negative']} negative) in {len(operations)} "
        f"operations\n  statuses: {', '.join(f'{k} × {n}' for k, n in sorted(statuses.items()))}"
        f"\n  never succeeded: {', '.join(sorted(unmet)) or 'none'}"
    )


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(SERVERS)))
@click.option("--seed", type=int, help="Decides the cases.  [default: a new one]")
@click.option(
    "--examples",
    type=click.IntRange(1),
    default=50,
    show_default=True,
    help="Random cases for each operation, besides those at its schema's edges.",
)
@click.option("--keep", is_flag=True, help="Keep the reports and logs even if all is well.")
def main(names: tuple[str, ...], seed: int | None, examples: int, keep: bool) -> None:
    install()
    seed = randbelow(1_000_000) if seed is None else seed
    root = Path(tempfile.mkdtemp(prefix=f"sion-api-{seed}-"))
    click.echo(f"seed {seed}, in {root}")
    for variable in [each for each in os.environ if each.startswith("SION_")]:
        del os.environ[variable]  # they could name a real node
    violations = []
    for name in dict.fromkeys(names or SERVERS):
        (folder := root / name).mkdir()
        violations += asyncio.run(check(name, folder, seed, examples))
        click.echo(summary(name, folder))
    click.echo("\n".join(violations) or "no violation")
    if violations:
        sys.exit(1)
    if not keep:
        shutil.rmtree(root)


main()
