"""Sets up atheris, and a copy of the package that is built for it, in build/fuzz."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click

ROOT = Path(__file__).resolve().parents[2]
HOME = ROOT / "build" / "fuzz"
SOURCE, ATHERIS = HOME / "source", HOME / "atheris"
RUNTIME = ATHERIS / "asan_with_fuzzer.so"

ATHERIS_VERSION = "3.0.0"


def set_up() -> None:
    """Compiles only what has changed."""
    if not shutil.which("clang"):
        raise click.ClickException("fuzzing needs clang: apt-get install clang libclang-rt-dev")
    if not RUNTIME.exists():
        pip = sys.executable, "-m", "pip", "install", "--quiet"
        _run("installing atheris", *pip, "--target", ATHERIS, f"atheris=={ATHERIS_VERSION}")

    left_out = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "sion", SOURCE / "sion", ignore=left_out, dirs_exist_ok=True)
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy2(ROOT / name, SOURCE)
    _run(
        "building the native core with the sanitizers",
        *(sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"),
        cwd=SOURCE,
        CC=shlex.quote(str(Path(__file__).resolve().with_name("cc"))),
        LDSHARED="clang -shared",
        CFLAGS="",
    )


def environment() -> dict[str, str]:
    """Of a process that runs that copy."""
    return os.environ | {
        "LD_PRELOAD": str(RUNTIME),
        "PYTHONPATH": os.pathsep.join(map(str, (SOURCE, ATHERIS, ROOT))),
        # Python's own allocator cuts small objects from one block, which hides their ends.
        "PYTHONMALLOC": "malloc",
        "PYTHONHASHSEED": "0",
        # Python frees little at its exit. A leak in a target runs into libFuzzer's memory limit.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2",
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }


def _run(what: str, *command: str | Path, cwd: Path = ROOT, **variables: str) -> None:
    click.echo(what)
    finished = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    if finished.returncode:
        raise click.ClickException(f"{what} failed:\n{finished.stderr[-3000:]}")
