import json

from sion.skills.sources import Source, own_skills, write_source
from tests.commands import invoke
from tests.skills.folders import write_skill
from tests.skills.use.rigs import read


def test_a_folder_is_listed_without_a_node_and_a_mark_is_cleared(tmp_path):
    top = tmp_path / "skills"
    marked = write_skill(top, "refunds", description='"Clears \\e[2J."', extra="version: 1")
    write_source(marked, Source(outside="a page"))
    write_skill(top, "broken", description="")
    write_skill(top, "old.falsified-0123abcd")
    assert invoke("skill list --skills", top).lines == [
        r"refunds: Clears \u001b[2J.",
        f"  in {marked}",
        "  marked: a tainted session wrote it (a page); see `sion skill unmark`",
        f"  warning: {marked}/SKILL.md:4: 'version' is not in the specification, and is ignored",
        f"not loaded: {top}/broken/SKILL.md:3: the description is empty; say what it does and when",
        f"set aside: {top}/old.falsified-0123abcd",
    ]
    assert invoke("skill unmark", marked).out == f"{marked} is no longer marked\n"
    assert invoke("skill unmark", marked).out == f"{marked} was not marked\n"
    assert json.loads(invoke("skill list --json --skills", top).out)["skills"][0]["source"] == {}
    assert "Give an AGENT" in invoke("skill list", code=2).err


async def test_a_profile_has_its_folders_and_its_agents_own(sion, helper, scripted, tmp_path):
    write_skill(own_skills(helper.agent.hex()), "own")
    given = write_skill(tmp_path / "skills", "refunds")
    flags = f"--model {scripted(read())} --skills {given} --no-reflect --no-skill-approvals"
    assert "Look the order up." in (await sion(f"agent run helper helper --task Go {flags}")).out
    await sion(f"agent profile add desk helper helper {flags}")
    for name, skills in (("desk", ["own", "refunds"]), ("helper", ["own"])):
        listed = json.loads((await sion(f"skill list {name} --json")).out)
        assert [each["name"] for each in listed["skills"]] == skills
