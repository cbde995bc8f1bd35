"""A stand-in for Telegram's Bot API, with its queue of updates, its limits and its refusals.

Where the published description is at hand, requests and answers are held to it.
"""

import asyncio
import itertools
import json
import re
from contextlib import asynccontextmanager, suppress
from email.utils import formatdate
from functools import cache

from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.vectors import DATA

SECRET = "made-up-key-of-the-stand-in"
BOT = {"id": 4242, "is_bot": True, "first_name": "Helper", "username": "sion_helper_bot"}
DANA = {"id": 7, "is_bot": False, "first_name": "Dana", "username": "Dana"}
ERIN = {"id": 8, "is_bot": False, "first_name": "Erin", "last_name": "Oak"}
GROUP, FORUM = -100, -1001234
DAY = 24 * 3600

_PLAIN = {"Integer": int, "String": str, "Boolean": bool, "Float": float}
_MARKED = {"mention": r"(?<!\w)@\w{3,32}", "bot_command": r"(?<!\S)/\w+(?:@\w+)?"}


@cache
def _description():
    path = DATA / "telegram" / "api.json"
    return json.loads(path.read_text()) if path.exists() else None


def conforms(value, kinds):
    """To one of the description's types, or to a method's parameters."""

    def to(kind):
        if kind.startswith("Array of "):
            element = [kind.removeprefix("Array of ")]
            return isinstance(value, list) and all(conforms(each, element) for each in value)
        if kind in _PLAIN:
            return type(value) is _PLAIN[kind]
        entry = _description()["types"].get(kind) or _description()["methods"][kind]
        if "subtypes" in entry:
            return conforms(value, entry["subtypes"])
        fields = {field["name"]: field for field in entry.get("fields", ())}
        return (
            isinstance(value, dict)
            and all(name in value for name in fields if fields[name]["required"])
            and all(n in fields and conforms(v, fields[n]["types"]) for n, v in value.items())
        )

    return any(map(to, kinds))


def units(text):
    return len(text.encode("utf-16-le")) // 2


def entities_in(text):
    return [
        {"type": kind, "offset": units(text[: found.start()]), "length": units(found[0])}
        for kind, pattern in _MARKED.items()
        for found in re.finditer(pattern, text)
    ]


class Refusal(Exception):
    def __init__(self, code, description, **parameters):
        self.answer = {"ok": False, "error_code": code, "description": description}
        if parameters:
            self.answer["parameters"] = parameters


class Telegram:
    def __init__(self, clock):
        self.clock, self.bot, self.next_update = clock, BOT, 700
        self.chats = {
            GROUP: {"id": GROUP, "type": "group", "title": "Team"},
            FORUM: {"id": FORUM, "type": "supergroup", "title": "Topics", "is_forum": True},
        }
        self.add_person(DANA["id"])
        self.queue, self.sent, self.requests, self.violations = [], [], [], []
        self.faults = []
        """For the next calls: a Refusal, None for no fault, or bytes in the answer's place."""
        self.holds = False
        """Whether a long poll waits. If not, its time is taken to have passed."""
        self.listening = asyncio.Event()
        self._allowed = ["callback_query"]  # as another program left it
        self._topics, self._moved, self._quiet_until = set(), {}, {}
        self._numbers, self._poller, self._updated = {}, None, clock()

    def add_person(self, number):
        self.chats[number] = {"id": number, "type": "private", "first_name": "Someone"}

    def says(self, user, text, chat=GROUP, *, topic=None, kind="text", **more):
        marks = "entities" if kind == "text" else "caption_entities"
        fields = {kind: text, marks: entities_in(text)} if text else {}
        message = self._message(user, chat, topic, fields | more)
        self.push("channel_post" if message["chat"]["type"] == "channel" else "message", message)
        return message

    def edits(self, message, text):
        changes = {"text": text, "entities": entities_in(text), "edit_date": int(self.clock())}
        self.push("edited_message", message | changes)

    def migrate(self, old, new):
        self.chats[new] = self.chats[old] | {"id": new, "type": "supergroup"}
        self._moved[old] = new
        self.says(DANA, "", new, migrate_from_chat_id=old)
        self.says(DANA, "", old, migrate_to_chat_id=new)

    def push(self, kind, content):
        if kind not in self._allowed and self.requests:
            return
        if self.clock() - self._updated >= 7 * DAY:
            self.next_update = 5
        self._updated = self.clock()
        self.queue.append((self.clock(), {"update_id": self.next_update, kind: content}))
        self.next_update += 1
        self.wake()

    def wake(self, refusal=None):
        """Ends the long poll that is waiting."""
        if self._poller and not self._poller.done():
            self._poller.set_result(refusal)
        self.listening.clear()

    @property
    def texts(self):
        return [message["text"] for message in self.sent]

    async def handle(self, request):
        method, fields = request.match_info["method"], await request.json()
        self.requests.append((method, fields))
        self._check(fields, [method])
        fault = self.faults.pop(0) if self.faults else None
        try:
            if request.match_info["token"] != f"{self.bot['id']}:{SECRET}":
                raise Refusal(401, "Unauthorized")
            if isinstance(fault, Refusal):
                seconds = fault.answer.get("parameters", {}).get("retry_after", 0)
                self._quiet_until[fields.get("chat_id")] = self.clock() + seconds
                raise fault
            calls = {"getMe": self._me, "getUpdates": self._updates, "sendMessage": self._send}
            answer = {"ok": True, "result": await calls[method](**fields)}
            self._check(answer["result"], [method], returned=True)
        except Refusal as refusal:
            answer = refusal.answer
        if isinstance(fault, bytes):
            request.transport.write(fault)
            request.transport.close()
        headers = {"Date": formatdate(self.clock(), usegmt=True)}
        return web.json_response(answer, status=answer.get("error_code", 200), headers=headers)

    def _check(self, value, kinds, *, returned=False):
        if description := _description():
            kinds = description["methods"][kinds[0]]["returns"] if returned else kinds
            if not conforms(value, kinds):
                self.violations.append(f"no {kinds}: {value}")

    async def _me(self):
        return self.bot

    async def _updates(self, offset=0, limit=100, timeout=0, allowed_updates=None):
        if not 1 <= limit <= 100 or timeout < 0:
            self.violations.append(f"limit {limit}, timeout {timeout}")
        self._allowed = self._allowed if allowed_updates is None else allowed_updates
        self.wake(Refusal(409, "Conflict: terminated by other getUpdates request"))
        oldest = self.clock() - DAY
        self.queue = [(at, u) for at, u in self.queue if u["update_id"] >= offset and at > oldest]
        if timeout and self.holds and not self.queue:
            self._poller = asyncio.get_running_loop().create_future()
            self.listening.set()
            with suppress(TimeoutError):
                if refusal := await asyncio.wait_for(self._poller, timeout):
                    raise refusal
        return [update for _, update in self.queue[:limit]]

    async def _send(self, chat_id, text, message_thread_id=None, entities=(), **options):
        if new := self._moved.get(chat_id):
            raise Refusal(400, "Bad Request: group chat was upgraded", migrate_to_chat_id=new)
        for is_wrong, why in (
            (chat_id not in self.chats, "chat not found"),
            (not text.strip(), "message text is empty"),
            (units(text) > 4096, "message is too long"),
            (message_thread_id and (chat_id, message_thread_id) not in self._topics, "no thread"),
            (any(e["offset"] + e["length"] > units(text) for e in entities), "bad entity"),
        ):
            if is_wrong:
                raise Refusal(400, f"Bad Request: {why}")
        if self._is_flooded(chat_id):
            self.violations.append(f"too soon for {chat_id}")
            raise Refusal(429, "Too Many Requests: retry after 5", retry_after=5)
        given = list(entities)[:100]
        code = [range(e["offset"], e["offset"] + e["length"]) for e in given if e["type"] == "code"]
        found = [e for e in entities_in(text) if not any(e["offset"] in span for span in code)]
        fields = {"text": text, "entities": given + found, **options}
        self.sent.append(self._message(self.bot, chat_id, message_thread_id, fields))
        return self.sent[-1]

    def _is_flooded(self, chat):
        now = int(self.clock())
        second = [m["chat"]["id"] for m in self.sent if m["date"] == now]
        minute = [m for m in self.sent if m["chat"]["id"] == chat and m["date"] > now - 60]
        is_over = chat in second or len(second) >= 30 or (chat < 0 and len(minute) >= 20)
        return is_over or self.clock() < self._quiet_until.get(chat, 0)

    def _message(self, user, chat, topic, fields):
        number = next(self._numbers.setdefault(chat, itertools.count(1)))
        message = {"message_id": number, "date": int(self.clock()), "chat": self.chats[chat]}
        if topic:
            self._topics.add((chat, topic))
            message |= {"message_thread_id": topic, "is_topic_message": True}
        return message | ({"from": user} if user else {}) | fields


@asynccontextmanager
async def telegram_server(clock, monkeypatch):
    """Points the environment at it, and fails if any of Telegram's rules was broken."""
    telegram, app = Telegram(clock), web.Application()
    app.router.add_post("/bot{token}/{method}", telegram.handle)
    async with TestServer(app) as telegram.server:
        monkeypatch.setenv("TELEGRAM_API_BASE", str(telegram.server.make_url("/")))
        monkeypatch.setenv("TELEGRAM_BOT_TOKEN", f"{BOT['id']}:{SECRET}")
        try:
            yield telegram
        finally:
            telegram.wake()
    assert telegram.violations == []
