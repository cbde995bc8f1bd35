"""Sending what work has to say: in order on each thread, and again after a failure."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Container, Iterator
from dataclasses import dataclass, field

from sion.channels import Channel, ChannelError, SendFailed, Throttled, service_of
from sion.work.board import Board
from sion.work.faults import cause_of
from sion.work.items import Item, Outgoing, Purpose

TRIES_MAX = 8
RETRY_SECONDS_FIRST = 60
RETRY_SECONDS_MAX = 3600
SENDING_MAX = 8


def wait_after(tries: int) -> int:
    return min(RETRY_SECONDS_FIRST << (tries - 1), RETRY_SECONDS_MAX)


@dataclass
class Outbox:
    board: Board
    channel: Callable[[str], Awaitable[Channel]]
    _turns: defaultdict[str, asyncio.Semaphore] = field(
        default_factory=lambda: defaultdict(lambda: asyncio.Semaphore(SENDING_MAX))
    )

    def due(self, running: Container[int]) -> Iterator[Item]:
        """At most one for each thread. What a run says leaves once that run has ended."""
        now, threads = self.board.clock(), set()
        for _, item in sorted(self.board.sending.items()):
            if (message := item.unsent) and item.thread not in threads:
                threads.add(item.thread)
                is_ripe = item.number not in running or message.purpose is Purpose.ACKNOWLEDGEMENT
                if is_ripe and message.next_seconds <= now:
                    yield item

    async def send_next(self, item: Item) -> None:
        board = self.board
        async with self._turns[service_of(item.thread)]:
            if (message := item.unsent) is None or message.held:
                return
            unsure_since = message.unsure_since
            key = f"{item.mandate.salt} {item.outbox.index(message)}"
            # Stored first, so that after a crash it is looked up before it is repeated.
            message.unsure_since = unsure_since or board.clock()
            board.save(item)
            await board.commit()
            try:
                channel = await self.channel(service_of(message.address))
                await channel.send(
                    message.address, message.text, key=key, unsure_since=unsure_since
                )
            except ChannelError as error:
                if not (isinstance(error, SendFailed) and error.in_doubt):
                    message.unsure_since = unsure_since
                self._failed(item, message, error)
            except Exception as error:  # it may have been posted, so the doubt stays
                self._failed(item, message, ChannelError(cause_of(error)))
            else:
                message.sent_seconds = board.clock()
                message.unsure_since = message.error = None
                board.tell(f"{item.id}: sent its {message.purpose} to {item.thread}")
        board.save(item)
        await board.commit()

    def _failed(self, item: Item, message: Outgoing, error: ChannelError) -> None:
        now = self.board.clock()
        if isinstance(error, Throttled):  # no fault of the message's, so it is no try
            message.next_seconds = now + max(error.wait_seconds, 1)
            return
        wait = wait_after(message.tries + 1)
        message.tries, message.next_seconds, message.error = (
            message.tries + 1,
            now + wait,
            str(error),
        )
        message.held = message.tries >= TRIES_MAX or (isinstance(error, SendFailed) and error.final)
        sequel = "it waits for `sion agent work retry`" if message.held else f"again in {wait} s"
        self.board.tell(f"{item.id}: could not send its {message.purpose} ({sequel}): {error}")
