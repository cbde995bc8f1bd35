import pytest

from sion.memory.handbook import handbook_folder, role_of
from tests.memory.rigs import write_page


def test_the_role_page_carries_what_it_links_to(tmp_path):
    write_page(
        "Roles/Helper.MD",
        "\ufeff# Helper\r\n[a](../Triage%20Steps.md#top), [b][ref], [again](/style.md), "
        "[web](https://example.org/x.md), [self](helper.md), `[code](../code.md)`\r\n\r\n"
        "[ref]: ../style.md\r\n",
    )
    for name in ("triage steps.md", "style.md", "code.md", "deeper.md"):
        write_page(name, "See [more](deeper.md).")
    role = role_of("helper")
    assert [page.name for page in role.pages] == ["roles/helper.md", "triage steps.md", "style.md"]
    assert (role.pages[0].text[:9], role.faults) == ("# Helper\n", [])
    assert role_of("another") == ([], [])


@pytest.mark.parametrize("link", ["gone.md", "../../secret.md", "../linked.md", "../binary.md"])
def test_a_page_that_cannot_be_carried_is_named_and_the_others_are(sion_home, link):
    write_page("roles/helper.md", f"[bad]({link}) [good](../style.md)")
    write_page("style.md", "Be brief.")
    write_page("binary.md", "\0")
    write_page("../secret.md", "Not of the handbook.")
    (handbook_folder() / "linked.md").symlink_to(sion_home / "secret.md")
    pages, (fault,) = role_of("helper")
    assert [page.name for page in pages] == ["roles/helper.md", "style.md"]
    assert link.rpartition("/")[2] in fault


def test_a_handbook_that_the_agent_could_edit_is_not_read(sion_home, tmp_path):
    (tmp_path / "workspace" / "docs").mkdir(parents=True)
    sion_home.mkdir()
    handbook_folder().symlink_to(tmp_path / "workspace" / "docs")
    write_page("roles/helper.md", "Be brief.")
    assert role_of("helper", str(tmp_path / "other")).pages
    pages, (fault,) = role_of("helper", str(tmp_path / "workspace"))
    assert (pages, "could edit" in fault) == ([], True)
