"""Posting plain text, in as many messages as it takes and no faster than Telegram allows."""

import asyncio
from dataclasses import dataclass, field

from sion.channels import SendFailed, Setting, Throttled
from sion.channels.telegram import chat_of, topic_of
from sion.channels.telegram.api import Api, TelegramError
from sion.channels.telegram.mentions import muting_entities
from sion.channels.telegram.pace import BOT_SECOND_MAX, ChatPace, Window
from sion.channels.telegram.shapes import Present
from sion.channels.telegram.splitting import split_text

TEXT_UNITS_MAX = 4096
TRIES_MAX = 4
BEGUN_KEPT_MAX = 256
# A caller that waits here holds one of its few turns, so only a text that is begun waits long.
WAIT_SECONDS_MAX = 3
WAIT_BEGUN_SECONDS_MAX = 60


@dataclass
class _Chat:
    pace: ChatPace
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Sender:
    def __init__(self, api: Api, setting: Setting, moved: dict[int, int]) -> None:
        self._api = api
        self._setting = setting
        self._moved = moved
        self._chats: dict[int, _Chat] = {}
        self._window = Window(BOT_SECOND_MAX, 1, setting.clock)
        self._window_turn = asyncio.Lock()
        self._begun: dict[tuple[str, str], int] = {}
        """By address and text that broke off: how many of its chunks had arrived."""

    async def send(self, address: str, text: str) -> None:
        """Given again after a failure, a text goes on from the chunk that failed."""
        valid = text.encode(errors="replace").decode()
        if not (chunks := [part for part in split_text(valid, TEXT_UNITS_MAX) if part.strip()]):
            raise SendFailed("Telegram takes no empty message", final=True)
        if (number := chat_of(address)) not in self._chats:
            self._chats[number] = _Chat(ChatPace(number, self._setting.clock))
        chat = self._chats[number]
        async with chat.turn:
            for index in range(self._begun.pop((address, text), 0), len(chunks)):
                if index:
                    self._begun[address, text] = index
                if len(self._begun) > BEGUN_KEPT_MAX:
                    del self._begun[next(iter(self._begun))]
                patience = WAIT_BEGUN_SECONDS_MAX if index else WAIT_SECONDS_MAX
                await self._deliver(address, chunks[index], chat.pace, patience)
            self._begun.pop((address, text), None)

    async def _deliver(self, address: str, chunk: str, pace: ChatPace, patience: float) -> None:
        chat = chat_of(address)
        for _ in range(TRIES_MAX):
            if (wait_seconds := pace.wait_seconds()) > patience:
                break
            if wait_seconds:
                await self._setting.sleep(wait_seconds)
            try:
                return await self._post(self._moved.get(chat, chat), topic_of(address), chunk)
            except TelegramError as error:
                if error.status == 429:
                    pace.keep_quiet(error.parameters.retry_after)
                elif error.parameters.migrate_to_chat_id:
                    self._moved[chat] = error.parameters.migrate_to_chat_id
                else:
                    final = error.status in (400, 403)
                    raise SendFailed(str(error), final=final, in_doubt=error.in_doubt) from None
            finally:
                pace.spend()  # from the answer, since the request's way there may be slow
        wait_seconds = pace.wait_seconds()
        raise Throttled(f"Telegram takes no more there for {wait_seconds:.0f} s", wait_seconds)

    async def _post(self, chat: int, topic: int | None, chunk: str) -> None:
        async with self._window_turn:
            if wait_seconds := self._window.wait_seconds():
                await self._setting.sleep(wait_seconds)
            self._window.spend()
        fields = {
            "chat_id": chat,
            "message_thread_id": topic,
            "text": chunk,
            "entities": muting_entities(chunk) or None,
            # For a preview Telegram would fetch a URL that a model wrote, with whatever is in it.
            "link_preview_options": {"is_disabled": True},
        }
        await self._api.call("sendMessage", fields, Present)
