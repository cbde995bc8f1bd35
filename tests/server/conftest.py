import aiohttp
import pytest

from sion.memory.account import Member, change_account, with_new_token
from sion.server.agents import open_agents
from sion.server.app import serving
from tests.memory.conftest import memory  # noqa: F401
from tests.work.rigs import keep_profile


class Dana:
    """A member at the server. A path is taken as a link on the helper's page would be."""

    def __init__(self, profile):
        member, self.token = with_new_token(Member("dana"))
        self.account = change_account(lambda account: account.with_member(member)).id
        self.profile, self.warnings = profile, []

    async def find_node(self, profile):
        return profile.node

    async def __call__(self, line, body=None, status=200, **options):
        method, path = line.split()
        if not path.startswith("/"):
            path = f"/v1/accounts/{self.account}/agents/{self.profile.agent}/{path}"
        options = {"json": body, "headers": {"Authorization": f"Bearer {self.token}"}} | options
        async with self.http.request(method, self.url + path, **options) as response:
            answer = await response.json()
        assert response.status == status, answer
        return answer if status < 400 else answer["error"]

    async def texts(self, path):
        rows, _ = (await self(f"GET {path}")).values()
        return [row["text"] for row in rows]


@pytest.fixture
async def dana(helper, scripted):
    member = Dana(await keep_profile(helper, scripted()))
    async with (
        open_agents(member.find_node, member.warnings.append) as member.agents,
        serving(member.agents, "127.0.0.1", 0) as member.url,
        aiohttp.ClientSession() as member.http,
    ):
        yield member
