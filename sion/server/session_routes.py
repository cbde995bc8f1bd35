"""The routes that show a session, and the files that were shared in it."""

import asyncio
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from aiohttp import web
from msgspec import Struct

from sion.agent.record import Decision, SessionRecord, Status
from sion.agent.sessions import SESSION_ID_BYTES, SESSIONS, Session, SessionStore
from sion.agent.trace import trace
from sion.api import parameters
from sion.api.routing import Route, json_response
from sion.chat.files import Copies
from sion.server.access import CALLER, Access
from sion.server.groups import Group
from sion.server.messages import SharedFile, WaitingView, copy_name, linked
from sion.server.refusals import Refused

_BYTES = "application/octet-stream"
_WHOLE_ID = re.compile(f"[0-9a-f]{{{2 * SESSION_ID_BYTES}}}")
_SESSION = parameters.text("session", "A session's whole id.")
_FILE = (
    _SESSION,
    parameters.text("copy", "As in the file's `url`."),
    parameters.text("name", "The file's name."),
)


class SessionView(Struct):
    """`said` is the model's last text. `messages` are in OpenAI's chat format."""

    id: str
    profile: str | None
    agent: str
    started_seconds: float
    status: Status
    said: str
    waiting: WaitingView | None
    decisions: tuple[Decision, ...]
    messages: list[dict[str, Any]]
    files: list[SharedFile]


class SessionRoutes:
    def __init__(self, store: SessionStore) -> None:
        self._store = store

    def group(self, access: Access) -> Group:
        path = "/v1/sessions/{session}"
        session = Route("GET", path, "show_session", "One session", SessionView, (_SESSION,))
        path += "/files/{copy}/{name:[^/]+}"
        file = Route("GET", path, "get_file", "A file that the agent shared", _BYTES, _FILE)
        return Group([(session, self._show), (file, self._send_file)], access.talkers)

    async def _show(self, request: web.Request) -> web.Response:
        session = await self._store.read((await self._find(request)).id)
        if session.record.marks.confidential and not request[CALLER].speaker.may_decide:
            raise Refused(403, "the session is confidential; only a token that approves reads it")
        return json_response(await asyncio.to_thread(lambda: msgspec.json.encode(_view(session))))

    async def _send_file(self, request: web.Request) -> web.Response:
        record, name = await self._find(request), request.match_info["name"]
        content = await asyncio.to_thread(_content, record, request.match_info["copy"], name)
        # A browser must not show an agent's file as a page of this server's.
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
            "X-Content-Type-Options": "nosniff",
        }
        return web.Response(body=content, content_type=_BYTES, headers=headers)

    async def _find(self, request: web.Request) -> SessionRecord:
        """A prefix would let a token find sessions by trying."""
        caller, wanted = request[CALLER], _SESSION.required(request)
        is_whole = _WHOLE_ID.fullmatch(wanted)
        found = await self._store.scan(SESSIONS, wanted, SessionRecord) if is_whole else []
        if caller.profile is None:
            if not found:
                raise Refused(404, "there is no such session; give its whole id")
            return found[0]
        profile = await caller.load(caller.profile)
        if not found or (found[0].profile, found[0].agent) != (profile.name, profile.agent):
            raise Refused(401, "this token reaches no such session; give its whole id")
        return found[0]


def _view(session: Session) -> SessionView:
    record = session.record
    return SessionView(
        record.id,
        record.profile,
        record.agent,
        record.started_seconds,
        record.status,
        session.last_said,
        WaitingView.of(record.waiting),
        record.decisions,
        [each for each in trace(session)["messages"] if each["role"] != "system"],
        [linked(record.id, each) for each in _files(record)],
    )


def _files(record: SessionRecord) -> tuple[Path, ...]:
    if record.profile is None:
        return ()
    return Copies.of(record.profile).since(record.id, 0)


def _content(record: SessionRecord, copy: str, name: str) -> bytes:
    for path in _files(record):
        if (copy_name(path), path.name) == (copy, name):
            return path.read_bytes()
    raise Refused(404, "the session has no such file, or has it no more; ask for it again")
