"""Fuzzes our parsers with coverage guidance, under AddressSanitizer and UBSan.

Without a TARGET it runs them all, one after another. It needs clang, and sets up the rest in
build/fuzz. A sanitizer's report, a hang, an undocumented exception or a disagreement is a finding.
"""

import pickle
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from random import Random
from secrets import randbelow

import click

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tools import sanitize

HERE, HOME = Path(__file__).resolve().parent, sanitize.ROOT / "build" / "fuzz"
SOURCE, ATHERIS = HOME / "source", HOME / "atheris"
RUNTIME = ATHERIS / "asan_with_fuzzer.so"
REQUIREMENT = "atheris==3.0.0"

TARGETS = sorted(path.stem for path in (HERE / "targets").glob("[a-z]*.py"))
HANG_SECONDS = 30
MEMORY_MB_MAX = 3072

_PROGRESS = re.compile(r"^#(\d+)\s+(\w+)\s+cov: (\d+)", re.MULTILINE)
_EXECUTIONS = re.compile(r"stat::number_of_executed_units: (\d+)")


def set_up() -> None:
    sanitize.build(SOURCE, FUZZING="1")
    if not RUNTIME.exists():
        pip = sys.executable, "-m", "pip", "install", "--quiet"
        sanitize.run("installing atheris", *pip, "--target", ATHERIS, REQUIREMENT)


def prepare(target: str, seed: int) -> Path:
    """Makes the seeds here, with the ordinary build, since that signs many times faster."""
    folder = Path(tempfile.mkdtemp(prefix=f"{target}-{seed}-", dir=HOME))
    fixture, seeds = import_module(f"targets.{target}").prepare(Random(seed))
    (folder / "fixture").write_bytes(pickle.dumps((target, fixture)))
    (folder / "corpus").mkdir()
    for number, data in enumerate(seeds):
        (folder / "corpus" / f"seed-{number}").write_bytes(data)
    return folder


def work(folder: Path, *arguments: str | Path, **streams: object) -> int:
    options = (
        f"-timeout={HANG_SECONDS}",
        f"-rss_limit_mb={MEMORY_MB_MAX}",
        "-detect_leaks=0",
        "-print_funcs=0",
    )
    command = sys.executable, HERE / "worker.py", folder / "fixture", *options, *arguments
    environment = sanitize.environment(RUNTIME, SOURCE, ATHERIS, HERE, sanitize.ROOT)
    return subprocess.run(command, cwd=folder, env=environment, **streams).returncode


def fuzz(target: str, seed: int, minutes: float) -> bool:
    """Returns whether it found nothing."""
    folder = prepare(target, seed)
    seeds = len(list((folder / "corpus").iterdir()))
    options = f"-seed={seed + 1}", f"-max_total_time={max(1, round(60 * minutes))}"
    with (folder / "log").open("w") as log:
        code = work(folder, *options, "-print_final_stats=1", "corpus", stdout=log, stderr=log)
    printed = (folder / "log").read_text(errors="replace")
    progress = _PROGRESS.findall(printed)
    if from_seeds := next((edges for _, stage, edges in progress if stage == "INITED"), None):
        counts = _EXECUTIONS.findall(printed) or [progress[-1][0]]
        executions, edges = counts[-1], progress[-1][2]
        click.echo(
            f"{target}: {int(executions):,} executions, {int(edges):,} edges covered "
            f"({int(from_seeds):,} by its {seeds} seeds)"
        )
    if code == 0:
        shutil.rmtree(folder)
        return True
    click.echo(f"FINDING in {target}: see the end of {folder / 'log'}")
    for found in (*folder.glob("crash-*"), *folder.glob("timeout-*"), *folder.glob("oom-*")):
        click.echo(f"  python tools/fuzz --replay {shlex.quote(str(found))}")
    return False


@click.command(help=__doc__, epilog=f"Targets: {', '.join(TARGETS)}.")
@click.argument("targets", nargs=-1, type=click.Choice(TARGETS), metavar="[TARGET]...")
@click.option("--seed", type=click.IntRange(0, 2**31), help="[default: a new one]")
@click.option(
    "--minutes",
    type=click.FloatRange(0, 24 * 60, min_open=True),
    default=10,
    show_default=True,
    help="For each target.",
)
@click.option(
    "--replay",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="Run one finding again, from the folder that it was left in.",
)
def main(targets: tuple[str, ...], seed: int | None, minutes: float, replay: Path | None) -> None:
    if replay and not replay.with_name("fixture").exists():
        raise click.UsageError(f"{replay} needs the file `fixture` of its run beside it")
    set_up()
    if replay:
        sys.exit(bool(work(replay.parent, replay)))
    seed = randbelow(1_000_000) if seed is None else seed
    findings = sum(not fuzz(target, seed, minutes) for target in targets or TARGETS)
    click.echo(f"seed {seed}: {findings or 'no'} findings")
    sys.exit(bool(findings))


main()
