import asyncio

import pytest

from tests.commands import invoke


@pytest.fixture
def sion(node, monkeypatch):
    """`await sion("send alice bob 1")` runs the command line against the `node` fixture.

    It fails the test unless the command exits with `code`, and returns what was printed.
    """
    monkeypatch.setenv("SION_NODE", node.url)

    async def run(*arguments, code=0):
        return await asyncio.to_thread(invoke, *arguments, code=code)

    return run
