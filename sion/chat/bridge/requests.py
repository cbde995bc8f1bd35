"""When each request for approval was posted, which may be long after the run that made it."""

from sion.chat.bridge.station import Station
from sion.chat.bridge.store import REQUESTS, Heard, Request

SKEW_SECONDS = 2
"""A service's clock is not ours, and some give whole seconds."""


class Requests:
    def __init__(self, station: Station, stored: dict[str, Request]) -> None:
        self._station = station
        self._waiting = stored

    def note_waiting(self, conversation: str, request: str | None) -> None:
        known = self._waiting.get(conversation)
        if request != (known and known.id):
            self._put(conversation, Request(request) if request else None)

    def note_posted(self, conversation: str, posted: Request) -> None:
        known = self._waiting.get(conversation)
        if known and known.id == posted.id and known.posted_number is None:
            self._put(conversation, posted)

    def is_early(self, conversation: str, heard: Heard) -> bool:
        """Whether a request waits that was not posted when this was written, nor is named in it."""
        if not (known := self._waiting.get(conversation)) or known.id in heard.message.text.lower():
            return False
        if known.posted_number is None or heard.number < known.posted_number:
            return True
        return heard.message.at_seconds + SKEW_SECONDS < known.posted_seconds

    def _put(self, conversation: str, request: Request | None) -> None:
        if request:
            self._waiting[conversation] = request
        else:
            del self._waiting[conversation]
        self._station.store.put_for(REQUESTS, conversation, request)
