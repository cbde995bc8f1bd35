"""One profile's messages, from a caller to the host that holds the route, and their answers."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from sion.chat.commands import command_of
from sion.server.gateway.protocol import (
    HELD_MAX,
    POLL_SECONDS,
    QUEUE_MAX,
    TRANSFER_BYTES_MAX,
    Delivery,
    Report,
)
from sion.server.gateway.standing import Verdict, Watch
from sion.server.messages import Emit, MessageAnswer
from sion.server.refusals import Refused

QUEUE_BYTES_MAX = 64 << 20
PICKUP_SECONDS = 60
SILENCE_SECONDS = 120
ANSWER_SECONDS = 1800
CHECK_SECONDS: float = 1

_MAY_HAVE_RUN = "It may have run; send /status in the conversation before you repeat it"


@dataclass(frozen=True, eq=False)
class Lease:
    """What one proof won."""

    line: "Line"
    machine: str
    keys: bytes


@dataclass
class Parcel:
    delivery: Delivery
    size_bytes: int
    emit: Emit
    sent_at: float
    heard_at: float = 0
    machine: str | None = None
    """The one that may have it. Only that one knows whether it ran, so no other is given it."""
    answer: asyncio.Future[MessageAnswer | Refused] = field(default_factory=asyncio.Future)
    _reported: tuple[str, int] = ("", 0)

    def take(self, report: Report, now: float) -> None:
        self.heard_at = now
        attempt, count = self._reported
        if attempt != report.attempt:
            if count:  # A notice voids the text so far, which the new attempt writes again.
                self.emit({"text": "the host restarted, and goes on"}, "notice")
            count = report.start
        for name, data in report.events[max(count - report.start, 0) :]:
            self.emit(data, name)
        self._reported = report.attempt, max(count, report.start + len(report.events))
        if report.failure:
            self.end(Refused(report.failure.status, report.failure.error))
        elif report.answer:
            self.end(report.answer)

    def end(self, how: MessageAnswer | Refused) -> None:
        if not self.answer.done():
            self.answer.set_result(how)


class Line:
    def __init__(self, watch: Watch, clock: Callable[[], float]) -> None:
        self.watch, self._clock = watch, clock
        self._lease: Lease | None = None
        self._parcels: dict[int, Parcel] = {}
        self._poll = asyncio.Event()
        """The open poll's own, to wake it."""
        self._polled_at = clock()
        self._is_closed = False

    @property
    def is_connected(self) -> bool:
        return self._lease is not None and not self._is_deserted

    @property
    def _is_deserted(self) -> bool:
        return self._clock() - self._polled_at > SILENCE_SECONDS

    def give_to(self, lease: Lease, watch: Watch) -> None:
        self._lease, self.watch, self._polled_at = lease, watch, self._clock()
        self._poll.set()

    async def admit(self, text: str, size_bytes: int) -> None:
        (await self.watch.verdict()).check()
        self._check_open()
        if self._is_deserted:
            raise Refused(503, "the profile's host is not connected; send it again once it is")
        queued_bytes = size_bytes + sum(each.size_bytes for each in self._parcels.values())
        is_urgent = (command := command_of(text)) and command.is_immediate
        if len(self._parcels) >= (HELD_MAX if is_urgent else QUEUE_MAX) or (
            queued_bytes > QUEUE_BYTES_MAX
        ):
            raise Refused(429, "too many messages wait for this profile; send it again later")

    def add(self, delivery: Delivery, size_bytes: int, emit: Emit) -> Parcel:
        """Straight after `admit`. Then `answer_to` must follow."""
        self._parcels[delivery.number] = parcel = Parcel(delivery, size_bytes, emit, self._clock())
        self._poll.set()
        return parcel

    async def answer_to(self, parcel: Parcel) -> MessageAnswer:
        try:
            while not (await asyncio.wait([parcel.answer], timeout=CHECK_SECONDS))[0]:
                await self._check_on(parcel)
        finally:
            del self._parcels[parcel.delivery.number]
        if isinstance(answer := parcel.answer.result(), Refused):
            raise answer
        return answer

    async def poll(
        self, lease: Lease, holding: Collection[int], is_open: Callable[[], bool]
    ) -> list[Delivery]:
        """A newer poll ends it, since a host has one at a time."""
        self._check_holder(lease)
        self._poll.set()
        self._poll = woken = asyncio.Event()
        self._polled_at = self._clock()
        deadline = asyncio.get_running_loop().time() + POLL_SECONDS
        while True:
            woken.clear()
            verdict = await self.watch.verdict()
            self._check_holder(lease)
            _check_host(verdict, lease)
            if self._poll is not woken or not is_open():
                return []
            if deliveries := self._hand_over(lease.machine, holding):
                return deliveries
            try:
                async with asyncio.timeout_at(deadline):
                    await woken.wait()
            except TimeoutError:
                return []

    def held_by(self, lease: Lease, number: int) -> Parcel:
        """A host that has lost the route still answers what it has."""
        parcel = self._parcels.get(number)
        if parcel is None or parcel.machine != lease.machine:
            raise Refused(404, "nobody waits for that message's answer")
        return parcel

    def close(self) -> None:
        self._is_closed = True
        self._poll.set()
        for parcel in self._parcels.values():
            fate = _MAY_HAVE_RUN if parcel.machine else "It was not delivered; send it again later"
            parcel.end(Refused(502 if parcel.machine else 503, f"the gateway is stopping. {fate}"))

    def _hand_over(self, machine: str, holding: Collection[int]) -> list[Delivery]:
        deliveries, size_bytes = [], 0
        for number, parcel in self._parcels.items():
            if number in holding or parcel.answer.done() or parcel.machine not in (None, machine):
                continue
            if (size_bytes := size_bytes + parcel.size_bytes) > TRANSFER_BYTES_MAX // 2:
                break
            parcel.machine, parcel.heard_at = machine, self._clock()
            deliveries.append(replace(parcel.delivery, age_seconds=self._clock() - parcel.sent_at))
        return deliveries

    async def _check_on(self, parcel: Parcel) -> None:
        verdict = None
        if not parcel.machine:
            with suppress(Refused):  # It can wait for the ledger as it does for its host.
                verdict = await self.watch.verdict()
        now = self._clock()
        if not parcel.machine:
            if verdict:
                verdict.check()
            if now - parcel.sent_at > PICKUP_SECONDS:
                raise Refused(503, "the profile's host did not fetch the message; send it again")
        elif now - parcel.heard_at > SILENCE_SECONDS:
            parcel.end(Refused(502, f"the host fell silent with the message. {_MAY_HAVE_RUN}"))
        elif now - parcel.sent_at > ANSWER_SECONDS:
            parcel.end(Refused(504, f"no answer came in {ANSWER_SECONDS} s. {_MAY_HAVE_RUN}"))

    def _check_open(self) -> None:
        if self._is_closed:
            raise Refused(503, "the gateway is stopping; try again once it is back")

    def _check_holder(self, lease: Lease) -> None:
        self._check_open()
        if lease is not self._lease:
            raise Refused(409, "another host proved the agent's key later, and has the route")


def check_may_host(verdict: Verdict) -> None:
    """410 tells a host that waiting will not help."""
    if verdict.is_over:
        raise Refused(410, f"the agent is {verdict.standing} on the ledger, for good")
    verdict.check()


def _check_host(verdict: Verdict, lease: Lease) -> None:
    check_may_host(verdict)
    if verdict.keys != lease.keys:
        raise Refused(401, "the agent's keys were rotated; prove the new ones")
