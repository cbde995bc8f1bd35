from sion.agent.vault import Vault
from sion.skills.use.reading import FILES_LISTED_MAX, PAGE_CHARACTERS
from tests.skills.folders import write_skill
from tests.skills.use.rigs import file, read


async def test_instructions_come_on_demand_and_files_after_them(rig):
    files = {"forms/a.md": "Form A.", "logo.png": "\0\1", ".history/old.md": "Old."}
    write_skill(rig.folder, "refunds", files)
    assert await rig.answers(
        read(" Refunds"), file("/skill/forms/a.md"), file("forms/"), file("logo.png"), level="L1"
    ) == [
        "# refunds\n\nLook the order up.\n\nFor skill_file:\n- logo.png\n- forms/a.md",
        "Form A.",
        "- forms/a.md",
        "(a binary file of 2 bytes, not shown)",
    ]
    misspelt, absent = await rig.answers(read("refnuds"), file("b.md"))
    assert misspelt == "✗ there is no skill named 'refnuds'; these match best:\nrefunds"
    assert "the skill has no such file" in absent


async def test_nothing_but_the_skills_own_files_is_read(rig, tmp_path):
    folder = write_skill(rig.folder, "refunds", {".history/old.md": "Private."})
    (tmp_path / "private").write_text("Private.")
    (folder / "out").symlink_to(tmp_path / "private")
    (folder / "back").symlink_to(".history/old.md")
    paths = "../../private", str(tmp_path / "private"), "out", "back", ".history/old.md", "\0"
    for answer in await rig.answers(*map(file, paths)):
        assert "is not among the skill's files" in answer


async def test_long_texts_come_in_pages_that_split_no_secret(rig):
    Vault("secret").put("TOKEN", "hunter2-hunter2")
    files = {f"many/{number}": "" for number in range(FILES_LISTED_MAX + 1)}
    files["long.md"] = "x" * (PAGE_CHARACTERS - 7) + "hunter2-hunter2 end"
    write_skill(rig.folder, "refunds", files, body="y" * (PAGE_CHARACTERS + 1))
    top, first, second = await rig.answers(
        read(), file("long.md"), file("long.md", **{"from": PAGE_CHARACTERS})
    )
    assert top.endswith("SKILL.md with from=60000)\n\nFor skill_file:\n- long.md\n- many/")
    assert first.endswith("x[secret\n(cut at 60000 of 60011: skill_file long.md with from=60000)")
    assert second == " TOKEN] end"
