import pytest

from tests.skills.promotion.rigs import Contest


@pytest.fixture
async def contest(sion, client, tmp_path):
    return await Contest(sion, client, tmp_path).open()
