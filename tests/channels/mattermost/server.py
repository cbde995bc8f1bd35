"""A stand-in for a Mattermost server: its REST API, and its WebSocket, which keeps no event."""

import itertools
import json
import math
import re
from collections import defaultdict
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.test_utils import TestServer
from markdown_it import MarkdownIt

TOKEN = "madeuptokenfortests0000000"
BOT, DANA, ERIN, LINT, CHANNEL, OTHER, CLOSED, DIRECT = (
    name.ljust(26, "0")
    for name in ("bot", "dana", "erin", "lint", "channel", "other", "closed", "direct")
)
PENDING_SECONDS = 30


def inline_tokens(message):
    return [each for block in MarkdownIt().parse(message) for each in block.children or ()]


def called_in(message):
    """The names that a post notifies: outside code, in words of letters, digits and `:.-_@`."""
    text = " ".join(each.content for each in inline_tokens(message) if each.type == "text")
    words = (part.strip("_") for part in re.split(r"[^\w@]", text.lower()))
    return {word[1:] for word in words if re.fullmatch(r"@\w+", word)}


def require(condition, status, message):
    if not condition:
        error = web.HTTPBadRequest(text=json.dumps({"message": message, "status_code": status}))
        error.set_status(status)
        raise error


class Mattermost:
    def __init__(self, clock):
        self.clock, self.url, self.token = clock, "", TOKEN
        self.names = {BOT: "sion", DANA: "dana", ERIN: "erin", LINT: "lint"}
        self.posts, self.files, self.reactions = {}, {}, defaultdict(list)
        self.sockets, self.owed, self.typing, self.fetched = {}, [], [], []
        self.faults = defaultdict(list)
        """By a route's name, statuses for its next requests, which are then not carried out."""
        self.loses_answers = 0
        self.is_editable = True
        self.posts_before_pause, self.pause_seconds, self._paused_until = None, 0, 0
        self._numbers, self._pending, self._millis = itertools.count(1), {}, 0

    @property
    def environment(self):
        return {"MATTERMOST_URL": self.url, "MATTERMOST_TOKEN": TOKEN}

    def own(self, chat=CHANNEL):
        return [each for each in self._in(chat) if each["user_id"] == BOT]

    def keep(self, user, text, chat=CHANNEL, thread="", **more):
        self._millis = max(self._millis + 1, int(self.clock() * 1000))
        post = {"id": f"post{next(self._numbers):022}", "channel_id": chat, "user_id": user}
        post |= {"root_id": thread, "create_at": self._millis, "message": text, "type": ""}
        post |= {"props": {}, "file_ids": []} | more
        post["props"] |= {"from_bot": "true"} if user in (BOT, LINT) else {}
        post["metadata"] = {"files": [self.files[each][0] for each in post["file_ids"]] or None}
        self.posts[post["id"]] = post
        return post

    def keep_file(self, name, content):
        info = {"id": f"file{next(self._numbers):022}", "name": name, "size": len(content)}
        self.files[info["id"]] = info | {"mime_type": "text/plain"}, content
        return info["id"]

    async def says(self, user, text, chat=CHANNEL, thread="", **more):
        await self.push("posted", post := self.keep(user, text, chat, thread, **more))
        return post

    async def changes(self, post, text):
        post["message"] = text
        await self.push("post_edited", post)

    async def push(self, event, post):
        for socket, (_, numbers) in list(self.sockets.items()):
            frame = {"event": event, "data": {"post": json.dumps(post)}, "seq": next(numbers)}
            with suppress(ConnectionError):
                await socket.send_json(frame)

    def drop(self):
        for transport, _ in self.sockets.values():
            transport.abort()
        self.sockets.clear()

    async def serve_socket(self, request):
        await (socket := web.WebSocketResponse()).prepare(request)
        try:
            async for frame in socket:
                asked = frame.json()
                is_challenge = asked["seq"] > 0 and asked["action"] == "authentication_challenge"
                if not (is_challenge and asked["data"]["token"] == self.token):
                    break
                await socket.send_json({"status": "OK", "seq_reply": asked["seq"]})
                await socket.send_json({"event": "hello", "data": {}, "seq": 0})
                self.sockets[socket] = request.transport, itertools.count(1)
                while self.owed:
                    await self.push("posted", self.owed.pop(0))
        finally:
            self.sockets.pop(socket, None)
        return socket

    def guarded(self, handler):
        async def serve(request):
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            require((scheme, token) == ("Bearer", self.token), 401, "The session is not valid.")
            if handler in (self.create, self.patch) and self.posts_before_pause is not None:
                self.posts_before_pause -= 1
                if self.posts_before_pause < 0:
                    self.posts_before_pause = None
                    self._paused_until = self.clock() + self.pause_seconds
            if (wait := self._paused_until - self.clock()) > 0:
                headers = {"Retry-After": str(math.ceil(wait))}
                return web.Response(status=429, text="limit exceeded\n", headers=headers)
            if faults := self.faults[handler.__name__]:
                require(False, faults.pop(0), "Something went wrong.")
            body = await handler(request, **request.match_info)
            if isinstance(body, bytes):
                return web.Response(body=body)
            status, encoded = 201 if handler == self.create else 200, json.dumps(body).encode()
            return web.Response(status=status, body=encoded, content_type="application/json")

        return serve

    def _in(self, chat):
        require(chat in (CHANNEL, OTHER, DIRECT), 403, "You lack the permission.")
        return [each for each in self.posts.values() if each["channel_id"] == chat]

    def _checked(self, message, props):
        require(len(message) <= 16_383, 400, "The message is too long.")
        if props.get("unsafe_links") != "true":
            self.fetched += re.findall(r"https?://\S+", message)
        return message

    async def user(self, request, id):
        require((id := BOT if id == "me" else id) in self.names, 404, "There is no such user.")
        return {"id": id, "username": self.names[id], "is_bot": id in (BOT, LINT)}

    async def channel(self, request, id):
        self._in(id)
        return {"id": id, "type": "D" if id == DIRECT else "O"}

    async def history(self, request, id):
        order = [each["id"] for each in reversed(self._in(id))]
        if before := request.query.get("before"):
            order = order[order.index(before) + 1 :]
        order = order[: min(int(request.query.get("per_page", 60)), 200)]
        roots = {self.posts[each]["root_id"] for each in order} & set(self.posts)
        return {"order": order, "posts": {each: self.posts[each] for each in {*order, *roots}}}

    async def post(self, request, id):
        require(id in self.posts, 404, "There is no such post.")
        return self.posts[id]

    async def create(self, request):
        asked = await request.json()
        chat, root, props = asked["channel_id"], asked.get("root_id", ""), asked.get("props", {})
        roots = [each["id"] for each in self._in(chat) if not each["root_id"]]
        require(not root or root in roots, 400, "The root is not valid.")
        known, until = self._pending.get(pending := asked.get("pending_post_id"), (None, 0))
        if pending and self.clock() < until:
            require(known in self.posts, 500, "The original post is gone.")
            return self.posts[known]
        message, files = self._checked(asked.get("message", ""), props), asked.get("file_ids", [])
        post = await self.says(BOT, message, chat, root, props=props, file_ids=files)
        self._pending[pending] = post["id"], self.clock() + PENDING_SECONDS
        if self.loses_answers:
            self.loses_answers -= 1
            request.transport.abort()
        return post

    async def patch(self, request, id):
        require(self.posts.get(id, {}).get("user_id") == BOT, 403, "You lack the permission.")
        require(self.is_editable, 400, "The time for editing is over.")
        post = self.posts[id]
        await self.changes(post, self._checked((await request.json())["message"], post["props"]))
        return post

    async def delete(self, request, id):
        require(self.posts.pop(id, None), 404, "There is no such post.")
        return {"status": "OK"}

    async def type(self, request, id):
        require(id in ("me", BOT), 403, "You lack the permission.")
        asked = await request.json()
        self._in(asked["channel_id"])
        self.typing.append((asked["channel_id"], asked.get("parent_id", "")))
        return {"status": "OK"}

    async def react(self, request):
        asked = await request.json()
        require(asked["user_id"] == BOT and asked["post_id"] in self.posts, 403, "Not allowed.")
        await self.unreact(request, BOT, asked["post_id"], asked["emoji_name"])
        self.reactions[asked["post_id"]].append(asked["emoji_name"])
        return asked

    async def unreact(self, request, user, id, emoji):
        require(user in ("me", BOT), 403, "You lack the permission.")
        self.reactions[id] = [each for each in self.reactions[id] if each != emoji]
        return {"status": "OK"}

    async def upload(self, request):
        if request.content_type == "multipart/form-data":
            form = await request.post()
            chat, name = form["channel_id"], form["files"].filename
            content = form["files"].file.read()
        else:
            chat, name = request.query["channel_id"], request.query["filename"]
            content = await request.read()
        self._in(chat)
        require(content, 400, "The request has no content.")
        return {"file_infos": [self.files[self.keep_file(name, content)][0]]}

    async def file(self, request, id):
        require(id in self.files, 404, "There is no such file.")
        return self.files[id][1]


@asynccontextmanager
async def mattermost_server(clock, path=""):
    served, app = Mattermost(clock), web.Application(client_max_size=100 << 20)
    app.router.add_get(f"{path}/api/v4/websocket", served.serve_socket)
    for route, handler in {
        "GET users/{id}": served.user,
        "POST users/{id}/typing": served.type,
        "GET channels/{id}": served.channel,
        "GET channels/{id}/posts": served.history,
        "POST posts": served.create,
        "GET posts/{id}": served.post,
        "PUT posts/{id}/patch": served.patch,
        "DELETE posts/{id}": served.delete,
        "POST reactions": served.react,
        "DELETE users/{user}/posts/{id}/reactions/{emoji}": served.unreact,
        "POST files": served.upload,
        "GET files/{id}": served.file,
    }.items():
        method, end = route.split()
        app.router.add_route(method, f"{path}/api/v4/{end}", served.guarded(handler))
    async with TestServer(app) as server:
        served.url = f"{server.make_url('')}{path}"
        try:
            yield served
        finally:
            served.drop()
