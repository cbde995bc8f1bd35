import pytest

from sion.skills.bundles import Bundle
from sion.skills.evolution.skill_variants import SkillSubject
from sion.skills.evolution.subjects import Dropped
from tests.skills.cases import propose
from tests.skills.folders import skill_text

TEXT = skill_text("words", body="Old.", extra="allowed-tools: Read")
HEAD = TEXT.removesuffix("Old.\n")
FILES = {"SKILL.md": TEXT.encode(), "notes.md": b"Notes.", "run": b"#!/bin/sh\n"}
PARENT = Bundle.of(FILES)


def varied(*proposal, parent=PARENT):
    return SkillSubject(parent, None).varied(parent, propose(*proposal)["input"])


@pytest.mark.parametrize(
    ("gate", "instructions", "files"),
    [
        ("front matter", TEXT.replace("words", "other"), None),
        ("front matter", TEXT.replace("Refunds", "Keeps"), None),
        ("front matter", None, {"skill.md": TEXT.replace("Read", "Bash")}),
        ("size", "x" * (15_000 - len(HEAD)), None),
        ("size", None, {"notes.md": "é" * ((16 << 10) + 1)}),
        ("files", None, {f"{number}.md": "x" for number in range(9)}),
        ("scripts", None, {"Scripts/data.txt": "x"}),
        ("scripts", None, {"tool.PY": "x"}),
        ("scripts", None, {"notes.md": "#!/bin/sh"}),
        ("scripts", None, {"run": "no longer one"}),
        *(
            ("paths", None, {path: "x"})
            for path in ("../x", "/x", "./run", "NOTES.md", "notes.md/x", ".source", "é", "")
        ),
        ("paths", "New.", {"SKILL.md": "Newer."}),
        ("text", " \n", None),
        ("text", "a\0b", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_gate_drops(gate, instructions, files):
    with pytest.raises(Dropped) as drop:
        varied(instructions, files)
    assert drop.value.gate == gate


def test_a_variant_may_reach_each_limit():
    files = {f"{number}.md": "x" * (32 << 10) for number in range(8)}
    variant = varied("x" * (14_999 - len(HEAD)), files | {"run": "#!/bin/sh\n"})
    assert len(variant.files["SKILL.md"]) == 15_000
    assert set(variant.files) == {*FILES, *files}


@pytest.mark.parametrize("proposal", [("New.",), (f"{HEAD}New.",), (None, {"SKILL.md": "New."})])
def test_only_the_body_changes(proposal):
    assert varied(*proposal).files == FILES | {"SKILL.md": f"{HEAD}New.\n".encode()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_variant_is_saved_as_its_parent_was(encoding):
    def saved(text):
        return {"SKILL.md": text.replace("\n", "\r\n").encode(encoding)}

    parent = Bundle.of(saved(f"{HEAD}\nOld.\n\n"))
    assert varied("New.\r\nText.", parent=parent).files == saved(f"{HEAD}\nNew.\nText.\n")
    assert varied(" Old. ", parent=parent).root == parent.root
