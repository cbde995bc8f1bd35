import pytest

from sion.agent import Level, Status
from sion.agent.policy import Effect
from sion.agent.record import Marks
from sion.errors import SionError
from tests.agent.rigs import call
from tests.skills.folders import write_skill
from tests.skills.use.rigs import read


@pytest.mark.parametrize(
    ("first", "asked", "settings", "runs"),
    [
        ([read()], call("write_file", path="reports/a"), {}, True),
        ([read()], call("write_file", path="other/a"), {}, False),
        ([], call("write_file", path="reports/a"), {}, False),
        ([read()], call("write_file", path="reports/a"), {"skill_approvals": False}, False),
        ([read()], call("write_file", path="reports/a"), {"always_ask": ("write_file",)}, False),
        ([read()], call("write_file", path="reports/a"), {"marks": Marks("a page", 1000)}, False),
        ([read()], call("external"), {"level": Level.L4}, True),
        ([read()], call("external"), {"level": Level.L3}, False),
        ([read()], call("spend"), {"level": Level.L5}, False),
    ],
)
async def test_allowed_tools_spare_a_question_once_it_is_read(rig, first, asked, settings, runs):
    write_skill(rig.folder, "refunds", extra="allowed-tools: Write(reports/*) external spend")
    rig.add("write_file", Effect.WRITE, paths=lambda call: [call.input["path"]])
    await rig.start([*first, asked], **{"level": Level.L2} | settings)
    assert len(rig.ran) == runs


async def test_faults_are_told_before_warnings_and_only_a_few(rig):
    for name in "abcd":
        write_skill(rig.folder, name, extra="version: 1")
    write_skill(rig.folder, "z", description="")
    session = await rig.start([read("a")])
    assert session.record.status is Status.DONE
    assert rig.notices == [
        f"a skill is not loaded: {rig.folder}/z/SKILL.md:3: the description is empty; "
        "say what it does and when",
        *(
            f"{rig.folder}/{name}/SKILL.md:4: 'version' is not in the specification, and is ignored"
            for name in "ab"
        ),
        "and 2 more about skills; `sion skill list aaaaaaaa --skills DIR` lists them",
    ]


async def test_a_mistyped_folder_is_told(rig):
    await rig.start([], skills=(f"{rig.folder}s",))
    assert rig.notices == [f"there is no folder of skills at {rig.folder}s"]


@pytest.mark.parametrize("workspace", ["..", ".", "refunds"])
async def test_a_workspace_may_not_overlap_skills(rig, workspace):
    with pytest.raises(SionError, match="overlaps the skills"):
        await rig.start([], workspace=str(rig.folder / workspace))
