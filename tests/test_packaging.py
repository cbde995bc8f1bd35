import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_built_from_the_sdist_runs_the_demo_outside_the_checkout(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(ROOT / "sion", source / "sion", ignore=shutil.ignore_patterns("*.so", "*.pyc"))
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md"):
        shutil.copy(ROOT / name, source)

    def run(*command, **environment):
        finished = subprocess.run(
            command, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
        )
        assert finished.returncode == 0, finished.stdout[-2000:] + finished.stderr[-2000:]
        return finished.stdout

    # With no other option, this makes an sdist and builds the wheel from that.
    # Optimising would add a minute, and every other test runs the optimised code.
    run(sys.executable, "-m", "build", "--no-isolation", source, CFLAGS="-O0")
    (wheel,) = (source / "dist").glob("*.whl")
    assert {"sion/py.typed", "sion/_native/state.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", installed, wheel)

    only_the_wheel = {"PYTHONPATH": str(installed)}
    where = "import sion._native.validator as module; print(module.__file__)"
    assert run(sys.executable, "-c", where, **only_the_wheel).startswith(str(installed))
    printed = run(installed / "bin" / "sion", "demo", "--payments", "1000", **only_the_wheel)
    assert "Receipt verified" in printed
