import json

import pytest

from sion.agent.vault import Vault
from sion.skills.bundles import Bundle
from tests.commands import invoke
from tests.skills.folders import write_skill
from tests.skills.supply.rigs import DECLARED


def test_a_folder_and_its_bundle_print_the_same_without_a_node(tmp_path, dead_url, monkeypatch):
    monkeypatch.setenv("SION_NODE", dead_url)
    forging = '"Reports.\\nnetwork        none\\e[2J"'
    folder = write_skill(tmp_path, "reports", {"a.sh": "true"}, description=forging, extra=DECLARED)
    lines = invoke("skill pack", folder, "--output", tmp_path / "out").lines
    assert lines[:-2] == [
        "name           reports",
        "description    Reports. network none\\u001b[2J",
        "allowed tools  write_file(reports/*)",
        "network        api.example.com",
        "secrets        REPORT_TOKEN",
        "time limit     the sandbox's",
        "scripts        a.sh",
        f"root           {Bundle.read(folder).root.hex()}",
    ]
    assert invoke("skill pack", tmp_path / "out").lines == lines[:-1]
    packed = json.loads(invoke("skill pack --json", folder, "-o", tmp_path / "out").out)
    assert (packed["files"], packed["bytes"]) == (2, (tmp_path / "out").stat().st_size)
    assert packed["permissions"]["hosts"] == ["api.example.com"]


@pytest.mark.parametrize(
    ("output", "words"), [("reports/out", "part of the skill"), ("notes", "is no bundle")]
)
def test_the_output_spoils_nothing(tmp_path, output, words):
    (tmp_path / "notes").write_text("mine")
    folder = write_skill(tmp_path, "reports")
    assert words in invoke("skill pack", folder, "-o", tmp_path / output, code=1).err
    assert ((tmp_path / "notes").read_text(), len(list(folder.iterdir()))) == ("mine", 1)


def test_a_skill_that_is_named_only_by_its_folder_is_not_sent_off(tmp_path):
    (write_skill(tmp_path, "reports") / "SKILL.md").write_text("---\ndescription: Sums.\n---\n")
    printed = invoke("skill pack", tmp_path / "reports", "-o", tmp_path / "out", code=1)
    assert ("no usable name" in printed.err, (tmp_path / "out").exists()) == (True, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_stored_secret_is_warned_of_and_not_shown(tmp_path, encoding):
    Vault("secret").put("REPORT_TOKEN", "hunter2-hunter2")
    folder = write_skill(tmp_path, "reports", description="Uses hunter2-hunter2.")
    (folder / ".env").write_text("TOKEN=hunter2-hunter2", encoding)
    printed = invoke("skill pack", folder)
    assert "warning: .env holds the value of REPORT_TOKEN" in printed.err
    assert "hunter2" not in printed.out + printed.err
