from contextlib import ExitStack

import pytest

from sion.agent.mcp import stdio
from tests.agent.mcp.rigs import older_era, serving
from tests.agent.mcp.stage import Stage


@pytest.fixture(scope="session")
def stages():
    stages = {"modern": Stage(), "legacy": Stage()}
    with ExitStack() as stack:
        for era, stage in stages.items():
            app = stage.server.streamable_http_app()
            app = older_era(app) if era == "legacy" else app
            stage.era, stage.url = era, stack.enter_context(serving(lambda _, app=app: app))
        yield stages


@pytest.fixture
def stage(stages):
    """Over HTTP, in the newer era."""
    stages["modern"].reset()
    return stages["modern"]


@pytest.fixture(params=["modern", "legacy"])
def either(stages, request):
    """Over HTTP, in each era."""
    stages[request.param].reset()
    return stages[request.param]


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr(stdio, "GRACE_SECONDS", 0.1)
