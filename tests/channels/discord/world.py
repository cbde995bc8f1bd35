"""A Discord server's people, channels and messages, as the API describes them."""

import itertools
import re
from datetime import UTC, datetime

TOKEN = "MTAw.made-up.for-these-tests"
GUILD, CHANNEL, OTHER_CHANNEL, DIRECT, CATEGORY, BOT_ROLE = map(str, range(200, 206))
TEXT, DM, THREAD = 0, 1, 11
EPOCH_MS = 1_420_070_400_000


def user(number, name, **more):
    return {"id": str(number), "username": name, "discriminator": "0", "avatar": None, **more}


BOT, ROBOT = user(100, "Sion Bot", bot=True), user(102, "robot", bot=True)
DANA = user(101, "dana", global_name="Dana D")


class World:
    def __init__(self, clock, announce):
        self.channels, self.messages, self.files = {}, {}, {}
        self.roles = [{"id": BOT_ROLE, "name": "Sion Bot", "tags": {"bot_id": BOT["id"]}}]
        self._clock, self._announce, self._numbers = clock, announce, itertools.count()
        for channel in (CHANNEL, OTHER_CHANNEL):
            self._add_channel(channel, TEXT, name="general", parent_id=CATEGORY, position=0)
        self.channels[DIRECT] = {"id": DIRECT, "type": DM, "recipients": [DANA]}

    def new_id(self):
        return str((int(self._clock() * 1000) - EPOCH_MS) << 22 | next(self._numbers))

    def now(self):
        return datetime.fromtimestamp(self._clock(), UTC).isoformat()

    def _add_channel(self, channel, kind, **more):
        self.channels[channel] = {"id": channel, "type": kind, "guild_id": GUILD, **more}

    def begin_thread(self, message, name="A topic", archived=False):
        state = {"archived": archived, "auto_archive_duration": 60, "archive_timestamp": self.now()}
        counts = {"message_count": 0, "member_count": 1, "owner_id": DANA["id"]}
        placed = {"name": name, "parent_id": message["channel_id"], "thread_metadata": state}
        self._add_channel(message["id"], THREAD, **placed, **counts)
        return message["id"]

    def add(self, channel, author, content, *, reply_to=None, allowed=None, **more):
        message = {
            "id": self.new_id(),
            "channel_id": channel,
            "author": author,
            "type": 19 if reply_to else 0,
            "timestamp": self.now(),
            "edited_timestamp": None,
            "tts": False,
            "pinned": False,
            "attachments": [],
            "embeds": [],
            "reactions": [],
            **({"referenced_message": reply_to} if reply_to else {}),
            **more,
        }
        self._write(message, content, allowed)
        self.messages[message["id"]] = message
        self.channels[channel]["last_message_id"] = message["id"]
        self.announce("MESSAGE_CREATE", message)
        return message

    def edit(self, message, content, allowed=None):
        message["edited_timestamp"] = self.now()
        self._write(message, content, allowed)
        self.announce("MESSAGE_UPDATE", message)

    def announce(self, name, message):
        guild = self.channels[message["channel_id"]].get("guild_id")
        self._announce(name, {**message, **({"guild_id": guild} if guild else {})})

    def said_in(self, *channels):
        return [each for each in self.messages.values() if each["channel_id"] in channels]

    @staticmethod
    def _write(message, content, allowed):
        """Without `allowed_mentions`, every mention calls."""
        if allowed is None:
            allowed = {"parse": ["users", "roles", "everyone"], "replied_user": True}
        kinds, answered = allowed.get("parse", ()), message.get("referenced_message")
        users = re.findall(r"<@!?(\d+)>", content) if "users" in kinds else []
        users += [answered["author"]["id"]] if answered and allowed.get("replied_user") else []
        calls_all = "everyone" in kinds and re.search("@(everyone|here)", content)
        message["content"] = content.strip()
        message["mentions"] = [each for each in (BOT, DANA, ROBOT) if each["id"] in users]
        message["mention_roles"] = re.findall(r"<@&(\d+)>", content) if "roles" in kinds else []
        message["mention_everyone"] = bool(calls_all)
