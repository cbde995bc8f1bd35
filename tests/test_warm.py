import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.warm import warm_sion

UNTIL_IT_LISTENS = "until grep -qs ^listening out; do kill -0 $!; sleep 0.05; done"


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("sion no-such-command", 2),
        ("echo value | sion agent secret add NAME && sion agent secret list | cat", 0),
        ("mkdir in; cd in; export SION_HOME=here; sion agent kill-switch on; test -d here", 0),
        ("sion agent secret remove ABSENT", 1),
        (f"sion devnet --api 127.0.0.1:0 >out & {UNTIL_IT_LISTENS}; kill $!; wait $!", 0),
    ],
)
def test_a_script_cannot_tell_it_from_the_real_command(script, code, tmp_path_factory):
    def ending(programs):
        folder = tmp_path_factory.mktemp("script")
        path = f"{programs}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "SION_HOME": "home"}
        finished = subprocess.run(
            ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, timeout=60
        )
        return finished.returncode, finished.stdout, finished.stderr

    with warm_sion(programs := tmp_path_factory.mktemp("warm")):
        warm = ending(programs)
    assert warm == ending(Path(sys.executable).parent)
    assert warm[0] == code
