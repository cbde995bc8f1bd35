"""The docs' commands run, and their tables say what the code does."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import sion.client
import sion.crypto
from sion.channels import MESSENGERS, messenger
from sion.ledger.refusals import Refusal
from sion.node.routes import ROUTES
from sion.ops.local_etcd import LocalEtcd
from tests.commands import devnet_process
from tests.node.cluster.etcd_rig import QUICK_START
from tests.warm import warm_sion

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PROGRAMS = {"curl": "curl", "bwrap": "--shell|--verify|task verify", "etcd": "ETCD|--processes"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def refusals_table():
    blanks = {"{usd}": "*amount*", "{n}": "*n*", "{id}": "*id*"}
    rows = ["| Code | Name | Sentence |", "|---|---|---|"]
    for refusal in Refusal:
        sentence = re.sub("{.*?}", lambda figure: blanks[figure[0]], refusal.sentence)
        rows.append(f"| {refusal.value} | `{refusal.label}` | {sentence} |")
    return "\n".join(rows)


def routes_table():
    rows = (f"| `{route.method} {route.path}` | {route.summary} |" for route in ROUTES)
    return "\n".join(["| Route | For |", "|---|---|", *rows])


@contextmanager
def surroundings(script, folder):
    """The variables that a page takes for given: a devnet, or an etcd and a machine's address."""
    if "$ETCD" in script:
        with LocalEtcd(folder / "etcd", 1, QUICK_START) as etcd:
            # Loopback, and one at which the page's fixed ports are free.
            yield {"ETCD": etcd.urls[0], "HOST": "127.{}.{}.2".format(*os.urandom(2))}
    else:
        with devnet_process(folder / "shared", "--manual-clock") as node:
            yield {"SION_NODE": node.url}


@pytest.fixture(scope="session")
def warm_folder(tmp_path_factory):
    with warm_sion(folder := tmp_path_factory.mktemp("warm")):
        yield folder


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "sh") or blocks(page, "python")],
    ids=lambda page: page.name,
)
def test_what_a_page_shows_runs(page, tmp_path, warm_folder):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    lines = "".join(blocks(page, "sh")).splitlines()
    for program, sign in PROGRAMS.items():
        if re.search(sign, "".join(lines)) and not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    script = []
    for line in lines:
        if line.startswith("sion devnet"):
            with devnet_process(tmp_path / "own", *shlex.split(line)[2:], cwd=tmp_path) as node:
                assert node.stop() == (0, "")
        elif line.startswith("make "):  # these would run the tests again, or for many minutes
            script.append(line.replace("make", f"make --dry-run -C {shlex.quote(str(ROOT))}", 1))
        elif line != "pip install .":  # test_packaging.py builds and installs
            script.append(line)

    with surroundings("".join(script), tmp_path) as variables:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        if page.name != "README.md":  # which runs the installed command itself
            path = f"{warm_folder}{os.pathsep}{path}"
        environment = os.environ | variables | {"PATH": path}
        programs = [[sys.executable, "-c", code] for code in blocks(page, "python")]
        end_jobs = "trap 'kill $(jobs -p) 2>/dev/null || true' EXIT"
        shell = ["bash", "-eo", "pipefail", "-c", "\n".join([end_jobs, *script])]
        for command in (shell, *programs):
            finished = subprocess.run(
                command, cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert finished.returncode == 0, finished.stdout + finished.stderr


@pytest.mark.parametrize(("page", "table"), [("refusals", refusals_table), ("node", routes_table)])
def test_a_table_is_the_codes_own(page, table):
    assert table() + "\n" in (ROOT / "docs" / f"{page}.md").read_text(), f"put in:\n{table()}"


@pytest.mark.parametrize("package", [sion.client, sion.crypto], ids=lambda each: each.__name__)
def test_every_public_name_is_listed(package):
    listed = set(re.findall(r"`(\w+)[`(]", (ROOT / "docs" / "python.md").read_text()))
    assert set(package.__all__) - listed == set()
    assert all(getattr(package, name) for name in package.__all__)


@pytest.mark.parametrize("name", MESSENGERS)
def test_a_messengers_page_names_its_variables_and_is_linked(name):
    page = (ROOT / "docs" / "messengers" / f"{name}.md").read_text()
    assert [each.name for each in messenger(name).variables if each.name not in page] == []
    assert f"(messengers/{name}.md)" in (ROOT / "docs" / "chats.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for target, heading in re.findall(r"\]\(([\w/.-]+\.md)(?:#([\w-]+))?\)", prose):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
        assert not heading or heading in anchors
