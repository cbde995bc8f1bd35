import pytest

from sion.crypto.bundle import encode_bundle
from sion.errors import SionError
from sion.skills import bundles
from sion.skills.bundles import Bundle
from tests.skills.folders import skill_text, write_skill

TEXT = skill_text("notes").encode()


def test_a_folder_and_its_copies_have_one_root(tmp_path):
    folder = write_skill(tmp_path, "notes", {"scripts/go": "#!/bin/sh\n"})
    bundle = Bundle.read(folder)
    write_skill(tmp_path, "notes", {".history/1.md": "old", ".source": "{}", ".git/HEAD": "x"})
    bundle.unpack(tmp_path / "copy")
    copies = folder, folder / "SKILL.md", tmp_path / "copy", bundle.keep()
    assert {Bundle.read(each).root for each in copies} == {bundle.root}
    assert Bundle.kept(bundle.root).files == bundle.files
    assert (tmp_path / "copy/scripts/go").stat().st_mode & 0o100
    bundle.keep().write_bytes(bundle.data[:-1] + b"!")
    assert Bundle.kept(bundle.root) is None


@pytest.mark.parametrize(
    ("paths", "error"),
    [
        (["../up"], "leaves its folder"),
        (["skill.md"], "differ only in case"),
        (["Docs/a", "docs/b"], "differ only in case"),
        ([".Source"], "may hold no .Source"),
        (["lib/__pycache__/a.pyc"], "may hold no __pycache__"),
        (["x" * 300], "rename it"),
        (["a/" * 33 + "b"], "over 32 folders deep"),
        ([f"{n}/{'a/' * 30}b" for n in range(133)], "at most 4096 folders"),
        ([str(n) for n in range(bundles.FILES_MAX)], "at most 4096 files"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_could_not_be_unpacked_safely_is_refused(paths, error):
    with pytest.raises(SionError, match=error):
        Bundle.of({"SKILL.md": TEXT} | dict.fromkeys(paths, b""))


def test_a_received_bundle_is_held_to_the_same_limits():
    escaping = encode_bundle({"SKILL.md": TEXT, "00/up": b""}).replace(b"00/up", b"../up")
    many = encode_bundle({str(n): b"" for n in range(bundles.FILES_MAX + 1)})
    large = bytes(bundles.BUNDLE_BYTES_MAX + 1)
    for data, error in ((escaping, "leaves its"), (many, "the most is 4096"), (large, "32 MiB")):
        with pytest.raises(SionError, match=error):
            Bundle.decode(data)


def test_a_link_is_refused(tmp_path):
    (write_skill(tmp_path, "notes") / "elsewhere").symlink_to(tmp_path)
    with pytest.raises(SionError, match="is a link"):
        Bundle.read(tmp_path / "notes")
