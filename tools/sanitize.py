"""Runs the native core's tests under AddressSanitizer and UBSan, or those that ARGUMENTS name.

It needs clang, and builds a copy of the package in build/sanitized.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click

ROOT = Path(__file__).resolve().parents[1]
NATIVE_TESTS = (
    *("tests/_native", "tests/crypto", "tests/search", "tests/store/test_index.py"),
    "tests/ledger/test_simulation.py::test_the_ledger_agrees_with_the_model[1]",
)


def build(source: Path, **variables: str) -> None:
    """Copies the package there, and compiles what has changed."""
    if not shutil.which("clang"):
        raise click.ClickException("this needs clang: apt-get install clang libclang-rt-dev")
    left_out = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "sion", source / "sion", ignore=left_out, dirs_exist_ok=True)
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy2(ROOT / name, source)
    run(
        "building the native core with the sanitizers",
        *(sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"),
        cwd=source,
        CC=shlex.quote(str(ROOT / "tools" / "sanitizing-cc")),
        LDSHARED="clang -shared",
        CFLAGS="",
        **variables,
    )


def environment(runtime: Path, *paths: Path) -> dict[str, str]:
    """Of a process that runs such a copy."""
    return os.environ | {
        "LD_PRELOAD": str(runtime),
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "PYTHONSAFEPATH": "1",
        # Python's own allocator cuts small objects from one block, which hides their ends.
        "PYTHONMALLOC": "malloc",
        "PYTHONHASHSEED": "0",
        # Python frees little at its exit. A leak in a fuzzed target meets libFuzzer's memory limit.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2",
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }


def run(what: str, *command: str | Path, cwd: Path = ROOT, **variables: str) -> None:
    click.echo(what)
    finished = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    if finished.returncode:
        raise click.ClickException(f"{what} failed:\n{finished.stderr[-3000:]}")


def clang_runtime() -> Path:
    for name in (f"libclang_rt.asan-{platform.machine()}.so", "libclang_rt.asan.so"):
        found = subprocess.check_output(["clang", f"-print-file-name={name}"], text=True).strip()
        if Path(found).is_absolute():
            return Path(found)
    raise click.ClickException("clang's sanitizers are missing: apt-get install libclang-rt-dev")


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1)
def main(arguments: tuple[str, ...]) -> None:
    build(source := ROOT / "build" / "sanitized")
    # A sanitizer reports on file descriptor 2 and ends the process, so pytest must not capture it.
    options = "-q", "--capture=sys", "--override-ini=pythonpath="
    chosen = arguments or ("--numprocesses=auto", "--dist=worksteal", *NATIVE_TESTS)
    command = sys.executable, "-m", "pytest", *options, *chosen
    sys.exit(subprocess.call(command, cwd=ROOT, env=environment(clang_runtime(), source, ROOT)))


if __name__ == "__main__":
    main()
