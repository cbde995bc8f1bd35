"""The real Chats, runtime and node, with a scripted model."""

import re

from sion.agent import Level
from sion.chat.exchange import Follower, Speaker, Words
from tests.work.rigs import keep_profile

ANN = Speaker("Ann", "irc:ann", True, ("irc:ann",))
GUEST = Speaker("Gus", "irc:gus", False)
ROOM = "irc:#room"


def says(*texts):
    return [{"say": text} for text in texts]


def request_in(outcome):
    return re.search(r"approve ([0-9a-f]{8})", outcome.said)[1]


class Talk:
    def __init__(self, helper, scripted, chats):
        self.helper, self.scripted, self.chats = helper, scripted, chats

    async def hire(self, *script, level=Level.L5, **settings):
        return await keep_profile(self.helper, self.scripted(*script), level, **settings)

    async def turn(self, text, speaker=ANN, *, to=ROOM, follower=None, **more):
        words = [Words(speaker, text, **more)]
        return await self.chats.turn("helper", to, words, follower or Follower())

    async def __call__(self, *given, **more):
        return (await self.turn(*given, **more)).said

    async def session(self, to=ROOM):
        store = self.chats.runtimes.shared.store
        return await store.read(await self.chats.session_of("helper", to))

    async def spent(self):
        return 20 - await self.helper.remaining_usd()
