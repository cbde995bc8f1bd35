import re
from contextlib import asynccontextmanager

from tests.channels.mattermost.server import (
    BOT,
    CHANNEL,
    DANA,
    DIRECT,
    LINT,
    called_in,
    mattermost_server,
)
from tests.channels.rigs import Post, Rig


class MattermostRig(Rig):
    chat, direct, handle = CHANNEL, DIRECT, DANA

    async def say(self, text, *, direct=False, addressed=True, thread="", file=None):
        text = "@sion " * (addressed and not direct) + text
        files = [self.server.keep_file(*file)] if file else []
        chat = DIRECT if direct else CHANNEL
        self._last = await self.server.says(DANA, text, chat, thread, file_ids=files)

    async def say_as_bot(self, text):
        await self.server.says(LINT, f"@sion {text}")

    async def say_as_agent(self, text):
        await self.server.says(BOT, f"@sion {text}", props={"by_hand": True})

    async def posts(self, *, direct=False):
        own = self.server.own(DIRECT if direct else CHANNEL)
        return [self._post(each) for each in own if "by_hand" not in each["props"]]

    async def begin_thread(self):
        return (await self.server.says(DANA, "About the release"))["id"]

    async def redeliver(self):
        if self.server.sockets:
            await self.server.push("posted", self._last)
        else:
            self.server.owed.append(self._last)

    async def throttle(self, seconds, *, after=0):
        self.server.posts_before_pause, self.server.pause_seconds = after, seconds

    async def drop(self):
        self.server.drop()

    def with_wrong_credential(self):
        return self.environment | {"MATTERMOST_TOKEN": "anothermadeuptoken00000000"}

    async def marks(self):
        return list(self.server.reactions[self._last["id"]])

    async def has_typed(self):
        return bool(self.server.typing)

    def _post(self, post):
        """Any mention counts as a call to everyone."""
        files = [self.server.files[each] for each in post["file_ids"]]
        file = next(((info["name"], content) for info, content in files), None)
        shown = re.sub(r"\\([!-/:-@[-`{-~])|\u200b", r"\1", post["message"])
        return Post(shown, post["root_id"], bool(called_in(post["message"])), file)


@asynccontextmanager
async def open_rig(tmp_path_factory, speed=None):
    rig = MattermostRig()
    rig.time.speed = speed or rig.time.speed
    async with mattermost_server(rig.time.clock, "/chat") as rig.server:
        rig.environment = rig.server.environment
        yield rig
        assert rig.server.fetched == []
