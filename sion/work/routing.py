"""What becomes of each event: nothing, a message to open work, or new work."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sion.agent.sessions import SESSION_ID_BYTES
from sion.channels import Event, Reading
from sion.text import clipped
from sion.work import wording
from sion.work.assessor import Assessment, Assessor
from sion.work.board import Board
from sion.work.gate import Cell, Standing, cell_of, is_stop, standing_of
from sion.work.items import Decision, Input, Item, Mandate, Purpose, Unweighed
from sion.work.outbox import wait_after
from sion.work.rules import Admission, Mode, Rules
from sion.work.store import CURSORS, DECISIONS, ITEMS, SEEN, TROUBLES, UNWEIGHED, numbered, timed

DECISIONS_KEPT = 10_000
OTHERS_INPUTS_MAX = 200
# They outlast a day, after which a model budget has room again.
WEIGHING_TRIES_MAX = 32

_QUOTED_LENGTH_MAX = 200


@dataclass(frozen=True)
class Router:
    board: Board
    agent: str
    assessor: Assessor
    notice: Callable[[Event], None]
    """Gets each new event on a watch, once that is routed or queued."""
    random_bytes: Callable[[int], bytes] = os.urandom

    async def take(self, reading: Reading) -> None:
        """The events' ids, what they became and the cursor are stored in one write."""
        board, store = self.board, self.board.store
        seen = store.get_many(SEEN, [event.id for event in reading.events], bool)
        for event in reading.events:
            # An edit that adds a mention makes a message new, once.
            if event.id not in seen or event.addressed > seen[event.id]:
                seen[event.id] = event.addressed
                store.put(SEEN, event.id, event.addressed)
                if self._must_queue(event) or not self._route(event):
                    board.postpone(event)
                if event.watch in board.rules.watches:
                    self.notice(event)
        for key, cursor in reading.cursors.items():
            if key in board.rules.watches or ":" not in key:
                store.put(CURSORS, key, cursor)
        for key, trouble in reading.troubles.items():
            self._note_trouble(key, trouble)
        await board.commit()

    async def work_off(self, watch: str) -> None:
        """A watch's postponed events, in order. Raises Stopped under the kill switch."""
        board = self.board
        while watch in board.backlog:
            _, event = board.backlog[watch][0]
            if self._route(event) or await self._weigh(event, 1):
                board.take_postponed(watch)
                await board.commit()

    def next_to_weigh_again(self, now: float) -> tuple[str, Unweighed] | None:
        first = self.board.store.first(UNWEIGHED, Unweighed)
        return first if first and first[1].next_seconds <= now else None

    async def weigh_again(self, key: str, waiting: Unweighed) -> None:
        """Raises Stopped under the kill switch."""
        board, event = self.board, waiting.event
        if item := board.open.get(event.thread):  # it must not pass for an answer to that
            self._decide(event, "ignored", f"{item.id} was taken on there meanwhile", item)
        elif not (self._route(event) or await self._weigh(event, waiting.tries + 1)):
            return
        board.store.delete(UNWEIGHED, key)
        await board.commit()

    def _must_queue(self, event: Event) -> bool:
        """A stop or an answer waits for no model that weighs other threads' messages."""
        if not (queued := self.board.backlog.get(event.watch)):
            return False
        is_open = event.thread in self.board.open
        return not is_open or any(each.thread == event.thread for _, each in queued)

    async def _weigh(self, event: Event, tries: int) -> bool:
        """False if it must be routed anew, since things changed meanwhile."""
        board, rules = self.board, self.board.rules
        assessment = await self.assessor.weigh(event, rules.rules)
        if board.rules is not rules or event.thread in board.open:
            return False
        if assessment.is_outage and tries < WEIGHING_TRIES_MAX:
            waiting = Unweighed(event, tries, board.clock() + wait_after(tries), assessment.why)
            key = timed(waiting.next_seconds, numbered(board.store.next_number(UNWEIGHED)))
            board.store.put(UNWEIGHED, key, waiting)
            if tries == 1:
                self._decide(event, "unavailable", f"it will be weighed again: {assessment.why}")
        else:
            self._act_on(event, assessment)
        return True

    def _route(self, event: Event) -> bool:
        """False if it must be weighed first."""
        board, rules = self.board, self.board.rules
        if (watch := rules.watches.get(event.watch)) is None:
            return True
        cell = cell_of(watch, event.author, event.addressed)
        if cell.standing is Standing.OTHER_BOT:
            return True
        if item := board.open.get(event.thread):
            if not event.is_aside:
                self._follow_up(item, event, cell)
        elif cell.admission is Admission.IGNORE:
            if event.addressed:
                self._decide(event, "ignored", f"{event.author.name} may not ask for work here")
        elif cell.directs and is_stop(event.text):
            self._decide(event, "ignored", "no work is open here to stop")
        elif cell.admission is Admission.EXPLICIT:
            self._take_on(event, wording.title_of(event.subject, event.text), {})
        elif why := _why_not_weighed(rules):
            if event.addressed:
                self._decide(event, "ignored", why)
        else:
            return False
        return True

    def _follow_up(self, item: Item, event: Event, cell: Cell) -> None:
        name = event.author.name
        if cell.directs and is_stop(event.text):
            self._decide(event, f"stops {item.id}", "", item)
            self.board.stop(item, name, event)
        elif not cell.directs and sum(not m.directs for m in item.inputs) >= OTHERS_INPUTS_MAX:
            self._decide(event, "ignored", f"{item.id} has all the messages that it takes", item)
        else:
            self._decide(event, f"to {item.id}", "", item)
            message = Input(event.at_seconds, name, event.text, cell.standing, cell.directs, event)
            self.board.receive(item, message)

    def _act_on(self, event: Event, assessment: Assessment) -> None:
        rules = self.board.rules
        covered = f"covered by {', '.join(assessment.rules)}: {assessment.why}"
        if not assessment.available:
            self._decide(event, "unavailable", assessment.why)
        elif not assessment.rules:
            self._decide(event, "ignored", f"no rule covers it: {assessment.why}")
        elif rules.mode is Mode.OBSERVE:
            line = f"would take it on, in observe mode: {covered}"
            self._decide(event, "ignored", covered, line=line, would=True)
        else:
            title = wording.title_of(assessment.title, event.subject, event.text)
            texts = {name: rules.rules[name].text for name in assessment.rules}
            self._take_on(event, title, texts, covered)

    def _take_on(self, event: Event, title: str, rules: Mapping[str, str], why: str = "") -> None:
        board, watch = self.board, self.board.rules.watches[event.watch]
        cell, number = cell_of(watch, event.author, event.addressed), board.store.next_number(ITEMS)
        mandate = Mandate(
            agent=self.agent,
            item=f"w{number}",
            title=title,
            request=event,
            standing=cell.standing,
            admission=cell.admission,
            rules_version=board.rules_version,
            mode=board.rules.mode,
            salt=self.random_bytes(16).hex(),
            rules=dict(rules),
        )
        authors = filter(None, (event.author, event.opener))
        stranger = next((a for a in authors if standing_of(watch, a) is not Standing.LISTED), None)
        outside = "work that nobody asked for" if rules else stranger and f"{stranger.name}'s words"
        item = Item(
            number=number,
            mandate=mandate,
            session=self.random_bytes(SESSION_ID_BYTES).hex(),
            outside=outside or None,
            silent=board.rules.are_silent(rules),
        )
        how = f"{cell.admission}, under {', '.join(rules)}" if rules else cell.admission
        outcome = f"taken on as {item.id}"
        line = f"{outcome}, {title} ({how})"
        self._decide(event, outcome, why or f"{event.author.name} asked for it", item, line=line)
        board.post(item, Purpose.ACKNOWLEDGEMENT, wording.acknowledgement(title, list(rules)))

    def _decide(
        self,
        event: Event,
        outcome: str,
        why: str,
        item: Item | None = None,
        *,
        line: str | None = None,
        would: bool = False,
    ) -> None:
        board, store, name = self.board, self.board.store, event.author.name
        text = clipped(event.text, _QUOTED_LENGTH_MAX)
        decision = Decision(
            *(board.clock(), event.id, event.watch, event.thread, name, text),
            *(board.rules_version, outcome, why, would, item.id if item else None),
        )
        store.put(DECISIONS, numbered(number := store.next_number(DECISIONS)), decision)
        if number > DECISIONS_KEPT:
            store.delete(DECISIONS, numbered(number - DECISIONS_KEPT))
        board.tell(f"{event.thread}, {name}: {line or ': '.join(filter(None, (outcome, why)))}")

    def _note_trouble(self, key: str, trouble: str | None) -> None:
        store = self.board.store
        if trouble == store.get(TROUBLES, key, str):
            return
        if trouble is None:
            store.delete(TROUBLES, key)
        else:
            store.put(TROUBLES, key, trouble)
        self.board.tell(f"{key}: {trouble or 'it can be read again'}")


def _why_not_weighed(rules: Rules) -> str | None:
    if rules.mode is Mode.OFF:
        return "nothing is weighed in mode off"
    return None if rules.rules else "there is no rule to weigh it against"
