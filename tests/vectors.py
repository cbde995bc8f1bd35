"""Public conformance vectors, which live beside the checkout and are not part of it."""

import json
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def load_vectors(name):
    path = DATA / name
    if not path.exists():
        pytest.skip(f"the vectors ../shared/data/{name} are absent")
    return json.loads(path.read_text())
