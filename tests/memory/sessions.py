"""Sessions of a profile, which have memory, on the real node."""

from contextlib import asynccontextmanager

from sion.agent import Audience, Level, Say, Settings
from sion.memory import record
from sion.profiles import conversations
from sion.profiles.equipping import open_equipped_runtime
from sion.profiles.store import Profile
from tests.agent.rigs import results
from tests.memory.rigs import ANN


class Died(BaseException):
    """Stands for the end of the process, which nothing catches."""


async def die(*_):
    raise Died


class Sessions:
    def __init__(self, helper, scripted, runtime, chain):
        self.helper, self.scripted, self.runtime, self.chain = helper, scripted, runtime, chain

    @property
    def notices(self):
        return [line[4:] for line in self.helper.lines if line.startswith("  ! ")]

    def begin(self, *script, duty=None, equip=None, **settings):
        helper, model = self.helper, self.scripted(*script, {"say": "Finished."})
        profile = Profile(
            name="clerk",
            wallet=helper.wallet.name,
            agent=helper.agent.hex(),
            chain=self.chain,
            node=helper.client.url,
            lineage=(helper.agent.hex(),),
            settings=Settings(**{"models": (model,), "level": Level.L6} | settings),
        )
        audience = Audience(helper.listen)
        return conversations.begin(self.runtime, profile, audience, duty=duty, equip=equip)

    async def run(self, *script, task="Work.", outside=None, **settings):
        async with self.begin(*script, **settings) as conversation:
            await conversation.run(Say(task, outside=outside))
            return conversation.session

    async def run_plain(self, *script):
        """As `sion agent run` does, with no profile."""
        helper, settings = self.helper, Settings(models=(self.scripted(*script),))
        return await self.runtime.start(
            helper.wallet, helper.agent, "Work.", settings, helper.listen
        )

    async def answers(self, *calls, **settings):
        """Of a new session. A failure's starts with a cross."""
        session = await self.run(*calls, **settings)
        self.last = session.record
        return ["✗ " * (status != "ok") + text for status, text in results(session)]


@asynccontextmanager
async def open_sessions(helper, scripted):
    async with open_equipped_runtime(helper.client, helper.wallets) as runtime:
        yield Sessions(helper, scripted, runtime, (await helper.client.status()).chain)


async def entries(memory, kind):
    """As they stand, oldest first."""
    found = await memory.read(lambda contents: list(record.listing(contents, kind)))
    return sorted(found, key=lambda saved: saved.id)


async def add(memory, *made, origin=ANN):
    """Returns their ids."""
    return await memory.change(lambda log: [record.add(log, each, origin).id for each in made])
