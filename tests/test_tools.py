"""The long runs are made by hand, so this keeps them from falling behind what they import."""

import subprocess
import sys
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[1] / "tools"


@pytest.mark.parametrize("tool", ["api_check", "fuzz", "kills.py", "overload.py", "soak.py"])
def test_a_tool_starts(tool):
    printed = subprocess.check_output([sys.executable, TOOLS / tool, "--help"], text=True)
    assert "--seed" in printed


def test_each_target_of_the_fuzzer_loads():
    names = [path.stem for path in (TOOLS / "fuzz" / "targets").glob("[a-z]*.py")]
    code = "; ".join(f"from targets.{name} import check, prepare" for name in names)
    assert "envelopes" in names
    script = f"import sys; sys.path.append({str(TOOLS / 'fuzz')!r}); {code}"
    subprocess.run([sys.executable, "-c", script], cwd=TOOLS.parent, check=True)
