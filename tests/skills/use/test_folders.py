import os

from sion.skills.sources import Source, write_source
from sion.skills.use import folders
from sion.skills.use.folders import load
from tests.skills.folders import skill_text, write_skill


def test_skills_are_found_as_collections_lay_them_out(tmp_path):
    top = tmp_path / "top"
    write_skill(top, "plain", {"templates/inner/SKILL.md": skill_text("inner")})
    write_skill(top / "office" / "skills", "nested")
    (write_skill(top, "lower") / "SKILL.md").rename(top / "lower" / "skill.md")
    (top / "linked").symlink_to(write_skill(tmp_path, "linked"))
    (top / "office" / "loop").symlink_to(top)
    for hidden in (".git", "node_modules"):
        write_skill(top / hidden, "hidden")
    shelf = load([top, write_skill(tmp_path, "single"), tmp_path / "absent"])
    assert sorted(shelf.skills) == ["linked", "lower", "nested", "plain", "single"]
    assert (shelf.faults, shelf.clashes) == ([], [])


def test_each_broken_skill_is_named_and_the_others_load(tmp_path):
    write_skill(tmp_path, "good")
    write_skill(tmp_path, "a", extra="just words")
    (write_skill(tmp_path, "b") / "SKILL.md").write_bytes(b"\xff\0\xfe")
    write_skill(tmp_path, "c", {".source": "{"})
    (tmp_path / "d").mkdir()
    os.mkfifo(tmp_path / "d" / "SKILL.md")
    (tmp_path / "e").mkdir()
    (tmp_path / "e" / "SKILL.md").symlink_to("absent")
    shelf = load([tmp_path])
    assert list(shelf.skills) == ["good"]
    places = ["a/SKILL.md:4: ", "b/SKILL.md:1: ", "c/.source", "d/SKILL.md:1: ", "e/SKILL.md:1: "]
    for fault, place in zip(shelf.faults, places, strict=True):
        assert f"{tmp_path}/{place}" in fault


def test_of_two_with_one_name_the_first_is_used(tmp_path):
    first, second = (write_skill(tmp_path / each, "refunds") for each in "ab")
    shelf = load([first, second])
    assert shelf.skills["refunds"].folder == first
    assert shelf.clashes == [
        f"{second}/SKILL.md:1: the name refunds is taken by {first}; rename one of them"
    ]


def test_a_skill_that_a_session_could_edit_is_not_loaded(tmp_path):
    (tmp_path / "skills").mkdir()
    (tmp_path / "skills" / "refunds").symlink_to(write_skill(tmp_path / "work", "refunds"))
    shelf = load([tmp_path / "skills"], str(tmp_path / "work"))
    assert not shelf.skills
    assert "it leads into the workspace" in shelf.faults[0]


def test_a_skill_is_parsed_again_only_when_it_or_its_mark_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "has_settled", lambda status: True)

    def found():
        return load([tmp_path]).skills["refunds"]

    write_skill(tmp_path, "refunds")
    assert found() is found()
    write_skill(tmp_path, "refunds", description="Newer.")
    assert found().skill.description == "Newer."
    write_source(tmp_path / "refunds", Source(outside="a page"))
    assert found().is_marked
