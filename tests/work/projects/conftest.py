import pytest

from tests.work.projects.rigs import Venture


@pytest.fixture
def venture(helper, scripted, tmp_path, monkeypatch):
    return Venture(helper, scripted, tmp_path, monkeypatch)
