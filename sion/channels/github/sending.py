"""Posting comments, within GitHub's limits on writing and never twice."""

import asyncio
import math
import re
from collections import deque

from sion.channels import ChannelError, Reading, SendFailed, Setting, Take, Throttled
from sion.channels.github import NAME
from sion.channels.github.api import Api
from sion.channels.github.cursors import decoded, encoded
from sion.channels.github.pace import ALL, HOUR, WRITE_POINTS, GitHubError, Limited
from sion.channels.github.shapes import Comment, is_user, stamp

CHARACTERS_MAX = 65_536
WAIT_SECONDS_MAX = 5

_ADDRESS = re.compile(rf"{NAME}:([\w-]+/[\w.-]+)#(\d{{1,18}})(?:/review/(\d{{1,18}}))?", re.ASCII)
_SKEW_MARGIN_SECONDS = 2
# GitHub counts a write from when it arrives.
_WINDOW_SECONDS = HOUR + 20


class Sender:
    def __init__(self, api: Api, setting: Setting) -> None:
        self.take: Take | None = None
        """Stores the times of the last hour's writes, for the next run to keep to."""
        self._api = api
        self._clock = setting.clock
        self._sleep = setting.sleep
        self._turn = asyncio.Lock()
        self._writes: deque[float] = deque()
        self._turned_away: dict[str, float] = {}
        """By address, when its message was told to come back."""
        self._may_store = True
        if stored := setting.cursors.get(NAME):
            try:
                self._writes.extend(decoded(stored, list[float]))
            except ChannelError:
                self._may_store = False
        self._last = self._writes[-1] if self._writes else -math.inf

    async def send(self, address: str, text: str, unsure_since: float | None) -> None:
        if not (parts := _ADDRESS.fullmatch(address)):
            raise SendFailed(
                f"{address[:80]!r} is no thread; write github:OWNER/REPO#12", final=True
            )
        if not text.strip() or len(text) > CHARACTERS_MAX:
            raise SendFailed(f"a comment holds 1 to {CHARACTERS_MAX} characters", final=True)
        text = text.encode(errors="replace").decode()
        top_id = int(parts[3]) if parts[3] else None
        path = f"/repos/{parts[1]}/{'pulls' if top_id else 'issues'}/{parts[2]}/comments"
        in_doubt = unsure_since is not None
        try:
            if unsure_since is not None and await self._is_there(path, top_id, text, unsure_since):
                return
            in_doubt = False
            await self._wait_for_turn(address)
            try:
                url = self._api.url(f"{path}/{top_id}/replies" if top_id else path)
                await self._api.request(url, {"body": text})
            except GitHubError as error:
                in_doubt = error.was_sent and not 300 <= error.status < 500
                raise
            finally:
                self._last = self._clock()
        except Limited as error:
            raise Throttled(str(error), error.wait_seconds) from None
        except GitHubError as error:
            is_final = error.status in (301, 307, 410, 422)
            raise SendFailed(str(error), final=is_final, in_doubt=in_doubt) from None

    async def _is_there(self, path: str, top_id: int | None, text: str, since: float) -> bool:
        login = await self._api.login()
        since = math.floor(since + self._api.pace.skew_seconds - _SKEW_MARGIN_SECONDS)
        url = self._api.url(path, {"since": stamp(since), "per_page": 100})
        async for answer in self._api.answers(url):
            for comment in answer.decoded(list[Comment]):
                if (
                    is_user(comment.user, login)
                    and comment.in_reply_to_id == top_id
                    and comment.created_at.timestamp() >= since
                    and (comment.body or "").split() == text.split()
                ):
                    return True
        return False

    async def _wait_for_turn(self, address: str) -> None:
        """A second between writes also keeps them under the limit for a minute."""
        pace, writes = self._api.pace, self._writes
        async with self._turn:
            while writes and writes[0] <= self._clock() - _WINDOW_SECONDS:
                writes.popleft()
            if len(writes) >= pace.limits.writes_an_hour:
                wait = min(writes[0] - self._clock(), 0) + _WINDOW_SECONDS
                if wait > WAIT_SECONDS_MAX:
                    raise Limited(self._turn_away(address))
                await self._sleep(wait)
                writes.popleft()
            await pace.wait_for_room(pace.rest, 1, WRITE_POINTS, ALL)
            # An answer that comes meanwhile starts the gap again.
            waited_for = None
            while waited_for != self._last:
                waited_for = self._last
                if (wait := min(waited_for - self._clock(), 0) + pace.limits.write_gap_seconds) > 0:
                    await self._sleep(wait)
            if pace.limits.writes_an_hour < math.inf:
                writes.append(self._clock())
                if self.take and self._may_store:
                    await self.take(Reading(cursors={NAME: encoded(list(writes))}))
            self._last = self._clock()

    def _turn_away(self, address: str) -> float:
        """Each is given a later place than the last, or all would come back for every free one."""
        now, waiting = self._clock(), self._turned_away.items()
        self._turned_away = {key: due for key, due in waiting if due > now and key != address}
        hours, place = divmod(len(self._turned_away), len(self._writes))
        wait = min(self._writes[place] - now, 0) + (hours + 1) * _WINDOW_SECONDS
        self._turned_away[address] = now + wait
        return wait
