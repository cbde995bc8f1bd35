import shutil
from types import SimpleNamespace

import pytest

from sion.ops.upkeep.backups import back_up
from sion.ops.upkeep.folders import DataFolder
from tests.ops.upkeep.rig import Node


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where `check` makes its copies, of which none may be left."""
    (path := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(path))
    monkeypatch.setattr("tempfile.tempdir", str(path))
    yield path
    assert list(path.iterdir()) == []


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """A stopped node of each kind and its backup. The checkpoint is two blocks before the end."""
    made = {}
    for solo in (True, False):
        path = tmp_path_factory.mktemp("original")
        node = Node(path / "node", solo=solo)
        node.grow(6, payees=25)
        node.register("helper")
        assert node.pay("helper", 1).ok
        assert not node.pay("helper", 10**9).ok
        if not solo:
            node.end_epoch()
            node.grow()
        made[solo] = path, node.leave_a_tail()
        back_up(path / "node", path / "backup")
    return made


def _copied(originals, tmp_path, solo):
    original, head = originals[solo]
    path = shutil.copytree(original, tmp_path / ("solo" if solo else "member"))
    return SimpleNamespace(data=DataFolder(path / "node", solo), backup=path / "backup", head=head)


@pytest.fixture
def solo(originals, tmp_path):
    return _copied(originals, tmp_path, solo=True)


@pytest.fixture
def member(originals, tmp_path):
    return _copied(originals, tmp_path, solo=False)


@pytest.fixture(params=["solo", "member"])
def either(request):
    return request.getfixturevalue(request.param)
