"""One run of an item's session, and what its ending means for the item."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import dataclass, replace

import msgspec

from sion.agent import Approve, Audience, Conversation, Decline, Event, Runtime, Say, Status
from sion.agent.answers import Answer
from sion.agent.equipment import Equipment
from sion.agent.events import Noticed
from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.record import Duty, SessionRecord
from sion.agent.sessions import SESSIONS
from sion.agent.tools import CallFailed, Output, Tool, as_output
from sion.agent.tools.ledger import ledger_tools
from sion.memory.entries import artifacts_in
from sion.profiles import conversations
from sion.profiles.store import Profile
from sion.work import briefing, wording
from sion.work.board import Board
from sion.work.faults import cause_of
from sion.work.items import Approval, End, Item, Stage
from sion.work.mandates import Publisher
from sion.work.reporting import Reporter

DUTY = "work"
PAY_TOOL = "ledger_pay"

ExtraTools = Callable[[Item], Awaitable[Sequence[Tool]]]

_GO_ON = "Your operator asks you to try again."
_INTERRUPTED = "a restart interrupted this work; go on from where you were, and repeat nothing"


@dataclass(frozen=True)
class Worker:
    board: Board
    runtime: Runtime
    publisher: Publisher
    extra_tools: ExtraTools
    refresh: Callable[[], Awaitable[None]]
    """Takes in new rules and orders, which may end any item."""

    async def run(self, item: Item, profile: Profile) -> None:
        board, interrupted = self.board, item.in_run
        item.in_run, item.has_reported = True, item.has_reported and interrupted
        board.save(item)
        await board.commit()
        try:
            async with await self._held(item, profile) as conversation:
                await self._converse(item, conversation, interrupted)
                self._conclude(item, conversation)
        except Exception as error:  # or the same item would end every runner after this one
            item.in_run = False
            self._fail(item, cause_of(error))
        board.save(item)
        await board.commit()

    async def _held(
        self, item: Item, profile: Profile
    ) -> AbstractAsyncContextManager[Conversation]:
        def on_event(event: Event) -> None:
            if isinstance(event, Noticed):
                self.board.tell(f"{item.id}: {event.text}")

        async def equip(held: Conversation, equipment: Equipment, _: AsyncExitStack) -> None:
            await self._equip(item, held, equipment)

        settings = msgspec.structs.replace(profile.settings, may_ask=False)
        profile = msgspec.structs.replace(profile, settings=settings)
        runtime, audience = self.runtime, Audience(on_event)
        if await runtime.store.scan(SESSIONS, item.session, SessionRecord):
            return conversations.take(runtime, profile, item.session, audience, equip=equip)
        duty = Duty(DUTY, item.id)
        return conversations.begin(
            runtime, profile, audience, session=item.session, duty=duty, equip=equip
        )

    async def _converse(self, item: Item, conversation: Conversation, interrupted: bool) -> None:
        """What the session lacks follows from the session itself, so a crash repeats nothing."""
        session, record, approval = conversation.session, conversation.record, item.approval
        answer: Answer | None
        if not session.messages:
            answer = briefing.opening(item)
        elif record.status is Status.NEEDS_APPROVAL:
            if not (approval and approval.by and approval.turn == session.turn):
                return
            answer = Approve(approval.by, approval.request, at_seconds=approval.at_seconds)
            if approval.declined is not None:
                answer = Decline(approval.by, approval.declined, approval.request)
        elif record.status in (Status.RUNNING, Status.STOPPED):
            answer = None
            if interrupted and record.status is Status.RUNNING:
                conversation.tell(_INTERRUPTED)
        elif interrupted and session.turn > item.turns_recorded:
            return
        else:
            answer = briefing.news(item, record.heard) or Say(_GO_ON)
        await conversation.run(answer)

    def _conclude(self, item: Item, conversation: Conversation) -> None:
        record, session = conversation.record, conversation.session
        item.heard = max(item.heard, record.heard)
        item.approval = None
        if record.status is Status.STOPPED and not item.ending:
            return  # by the kill switch, so its run is still to be finished
        item.in_run = item.must_run = False
        item.turns_recorded = session.turn
        if item.ending:
            return
        if waiting := record.waiting:
            item.approval = Approval(waiting.request, session.turn, waiting.call.text, waiting.why)
        elif record.status is not Status.DONE:
            self._fail(item, f"{record.status}: {record.why}")
        elif not (item.has_reported or item.question or item.blocked or item.failed):
            if last_words := next(session.latest_replies).text.strip():
                Reporter(self.board, item, conversation).finish_with(last_words)
            else:
                self._fail(item, "its model ended with no report and no words")

    def _fail(self, item: Item, why: str) -> None:
        if not item.ending:
            item.failed, item.approval = why, None
            self.board.report(item, "failed", why)
            self.board.tell_stuck(item, wording.FAILED)

    async def _equip(self, item: Item, conversation: Conversation, equipment: Equipment) -> None:
        async def check_mandate() -> None:
            await self.refresh()
            if item.ending and item.ending.how in (End.STOPPED, End.REVOKED):
                conversation.stop()

        def news() -> Say | None:
            heard = conversation.record.heard
            if item.ending or not (said := briefing.news(item, heard)):
                return None
            # What it reported before is no reply to a person who has written since.
            item.has_reported &= not any(each.directs for each in item.inputs[heard : said.heard])
            return said

        for place, tool in enumerate(equipment.tools):
            if tool.effect is Effect.SPEND:
                equipment.tools[place] = self._under_mandate(item, conversation, tool)
            elif tool.effect.leaves:
                equipment.tools[place] = _while_open(item, tool)
        equipment.tools += Reporter(self.board, item, conversation).tools()
        equipment.tools += await self.extra_tools(item)
        equipment.briefing.append(briefing.SYSTEM)
        equipment.before_step.append(check_mandate)
        equipment.news = news
        equipment.outcome = lambda: _outcome(item)
        equipment.title = item.mandate.title
        equipment.attachments += artifacts_in(item.thread)

    def _under_mandate(self, item: Item, conversation: Conversation, tool: Tool) -> Tool:
        """Nothing is spent before the mandate is on the ledger, and a payment names it."""

        async def claim() -> bytes:
            if item.claim is None:
                await self.publisher.publish(item)
            _check_open(item)
            if item.claim is None:
                raise CallFailed(f"not sent: its mandate is not on the ledger: {item.claim_error}")
            return bytes.fromhex(item.claim)

        def named(result: str | Output) -> Output:
            shown = (item.claim or "")[:8]
            text = f"It names claim {shown} as its evidence: the mandate of your work."
            return msgspec.structs.replace(out := as_output(result), text=f"{out.text} {text}")

        async def run(call: Call) -> str | Output:
            evidence = await claim()
            if tool.name != PAY_TOOL:
                return await tool.run(call)
            tools = ledger_tools(conversation.sender, evidence)
            return named(await next(each for each in tools if each.name == PAY_TOOL).run(call))

        async def reconcile(evidence: bytes) -> str | Output | None:
            found = await tool.reconcile(evidence) if tool.reconcile else None
            return named(found) if found and tool.name == PAY_TOOL else found

        async def prepare(calls: Sequence[Call]) -> None:
            with suppress(CallFailed):  # each call's own run then says why
                await claim()
                if tool.prepare:
                    await tool.prepare(calls)

        return replace(
            tool, run=run, reconcile=tool.reconcile and reconcile, prepare=tool.prepare and prepare
        )


def _check_open(item: Item) -> None:
    if item.ending:
        raise CallFailed(f"not sent: this work is {item.state}")


def _while_open(item: Item, tool: Tool) -> Tool:
    """Once work has reported its end, no stop and no change of the rules reaches its run."""

    async def run(call: Call) -> str | Output:
        _check_open(item)
        return await tool.run(call)

    return replace(tool, run=run)


def _outcome(item: Item) -> tuple[str, str] | None:
    if not (item.has_reported or item.ending):
        return None
    state = Stage.IDLE if item.state is Stage.WORKING else item.state
    return str(state), item.question or (item.reports[-1].summary if item.reports else "")
