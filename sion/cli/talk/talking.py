"""One talk: a person's lines become runs of the session that it holds, or commands."""

import asyncio
import re
from contextlib import AsyncExitStack

from sion.agent import Approve, Audience, Conversation, Decline, Runtime, Say, Status
from sion.agent.answers import NO_REASON, Answer
from sion.agent.billing.budgets import format_budget
from sion.agent.events import Said
from sion.agent.messages import PersonMessage
from sion.agent.record import Waiting
from sion.cli.common import note, person, print_fields
from sion.cli.talk.keyboard import Keyboard
from sion.cli.talk.screen import Screen
from sion.errors import SionError
from sion.ledger.money import format_usd
from sion.profiles import conversations
from sion.profiles.conversations import Bookmarks
from sion.profiles.store import Profile
from sion.text import checked_text, clipped, printable

HELP = """\
/new                    begin a new session
/status                 the agent, the model and this session
/usage                  what this session has cost, and what is left of the model budget
/continue               go on after a stop, a limit or a failure
/approve [always] [ID]  run the call that waits
/decline [WHY]          tell the model that it may not
/quit                   leave, as Ctrl-D does
Ctrl-C stops a run. Alt-Enter begins a new line of the same message."""

# A path such as /etc/hosts is no command.
_COMMAND = re.compile(r"/([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
_APPROVAL = re.compile(r"(always\b)?\s*([0-9a-f]{8})?")
_RECALLED_LENGTH_MAX = 200


class Talk:
    _conversation: Conversation

    def __init__(
        self, runtime: Runtime, profile: Profile, bookmarks: Bookmarks, keyboard: Keyboard
    ) -> None:
        self._runtime = runtime
        self._profile = profile
        self._bookmarks = bookmarks
        self._keyboard = keyboard
        self._screen = screen = Screen()
        self._audience = Audience(screen.on_event)
        if keyboard.is_live:
            self._audience = Audience(screen.on_event, screen.on_text, self._ask)
        self._running: asyncio.Task[object] | None = None
        self._is_untold = False
        """Whether the person has yet to be shown what the session waits for."""
        self._has_failed = False
        self._found_waiting: Waiting | None = None
        """What the session waited for when it was opened."""

    async def hold(self, resume: bool) -> bool:
        """Until the input ends. Returns False if that of a pipe met any error."""
        session = await self._bookmarks.find(self._runtime) if resume else None
        if self._keyboard.is_live:
            about = f"{self._profile.name}, with {' or '.join(self._profile.settings.models)}"
            self._screen.line(f"{printable(about)}. /help lists the commands, and Ctrl-D leaves.")
        if resume and session is None:
            note("there is no talk to go on with, so this is a new one")
        try:
            while True:
                async with AsyncExitStack() as stack:
                    await self._open(stack, session)
                    with self._keyboard.interrupting(self._interrupt):
                        await self._until_new()
                session = None
        except EOFError:
            return self._keyboard.is_live or not self._has_failed

    async def _open(self, stack: AsyncExitStack, session: str | None) -> None:
        runtime, profile, audience = self._runtime, self._profile, self._audience
        self._conversation = await stack.enter_async_context(
            conversations.begin(runtime, profile, audience)
            if session is None
            else conversations.take(runtime, profile, session, audience)
        )
        self._is_untold = session is not None
        self._found_waiting = self._conversation.record.waiting
        if session is not None and self._keyboard.is_live:
            self._recall()

    async def _until_new(self) -> None:
        while True:
            try:
                is_asked, self._is_untold = self._is_untold, False
                if is_asked and (decision := await self._show_wait()):
                    await self._run(decision)
                    continue
                fresh = is_asked and self._conversation.record.status is Status.ASKS
                line = (await self._keyboard.read(fresh=fresh)).strip()
                if command := _COMMAND.fullmatch(line):
                    if command[1].lower() == "new" and not command[2]:
                        self._screen.line("A new session begins.")
                        return
                    await self._obey(command[1].lower(), command[2] or "")
                elif line:
                    # Piped text may be a stranger's, so it corrects nothing.
                    by = person() if self._keyboard.is_live else None
                    await self._run(Say(checked_text(line, "the message"), by=by))
            except SionError as error:
                self._fail(str(error))

    async def _obey(self, command: str, rest: str) -> None:
        match command, rest.lower():
            case "help", "":
                self._screen.line(HELP)
            case "quit" | "exit", "":
                raise EOFError
            case "status", "":
                await self._status()
            case "usage", "":
                await self._usage()
            case "continue", "":
                await self._continue()
            case "approve", words if approval := _APPROVAL.fullmatch(words):
                await self._approve(approval[2], always=bool(approval[1]))
            case "decline", _:
                await self._run(Decline(person(), rest or NO_REASON, self._request().request))
            case _:
                typed = clipped(f"/{command} {rest}", 40)
                raise SionError(f"{typed} is no command, and was not sent; /help lists them")

    async def _approve(self, named: str | None, always: bool) -> None:
        request = (waiting := self._request()).request
        if self._keyboard.is_live:
            # This line may have been typed ahead or pasted, so the question is put again.
            self._is_untold = True
        elif named is None and waiting != self._found_waiting:
            # Piped text, which may be a stranger's, cannot know the id of a request that it causes.
            raise SionError(
                f"this line may have been written before the request was made; `/approve {request}`"
                " runs that call"
            )
        else:
            await self._run(Approve(person(), named or request, "" if always else None))

    async def _run(self, answer: Answer | None) -> None:
        conversation = self._conversation
        # First, so that a talk that is killed in mid-run can be found.
        await self._bookmarks.keep(conversation.record.id)
        self._running = running = asyncio.create_task(conversation.run(answer))
        try:
            await asyncio.wait([running])
        finally:
            if running.cancel():
                await asyncio.wait([running])
            self._running = None
            self._screen.void_stream()
        if not running.cancelled():
            running.result()
        self._is_untold = conversation.record.status.waits
        await self._tell_ending()

    async def _tell_ending(self) -> None:
        record = self._conversation.record
        if await self._conversation.sender.journal.unknown():
            self._screen.line(
                f"  ! a call's outcome is unknown; after /quit, see `sion agent settle {record.id}`"
            )
        if record.status is not Status.DONE and not record.status.waits:
            self._has_failed = True
            self._screen.line(self._ending())

    def _ending(self) -> str:
        record = self._conversation.record
        status = Status.INTERRUPTED if record.status is Status.RUNNING else record.status
        why = f": {printable(record.why).rstrip('.')}" * bool(record.why)
        return f"  ! {status}{why}. /continue goes on, and so does a message"

    async def _show_wait(self) -> Approve | Decline | None:
        record = self._conversation.record
        if record.waiting is None:
            return None
        if record.status is Status.ASKS:
            self._screen.question(record.waiting.why)
            return None
        self._screen.request(record.waiting)
        if (decision := await self._keyboard.decide(record.waiting)) is None:
            approve = "/approve" + f" {record.waiting.request}" * (not self._keyboard.is_live)
            self._screen.line(f"    it waits for {approve} or /decline; a message passes it over")
        return decision

    async def _continue(self) -> None:
        record = self._conversation.record
        if record.status.waits:
            self._is_untold = True
        elif record.status is Status.DONE or not self._conversation.session.messages:
            raise SionError("there is nothing to go on with; write a message")
        else:
            await self._run(None)

    def _request(self) -> Waiting:
        record = self._conversation.record
        if record.status is not Status.NEEDS_APPROVAL or record.waiting is None:
            raise SionError("no call waits for approval")
        return record.waiting

    async def _ask(self, question: str) -> str | None:
        self._screen.question(question)
        return await self._keyboard.answer()

    def _interrupt(self) -> None:
        if self._running is None:
            return
        if self._conversation.current.brake.pulled:
            self._running.cancel()
            return
        self._conversation.stop()
        self._screen.line("  ! stopping once any call under way ends; Ctrl-C again cuts it short")

    def _fail(self, cause: str) -> None:
        self._has_failed = True
        self._screen.error(cause)

    def _recall(self) -> None:
        """Where the talk had got to."""
        session, record = self._conversation.session, self._conversation.record
        self._screen.line(f"Going on with session {record.id}.")
        for message in reversed(session.messages):
            if isinstance(message, PersonMessage):
                self._screen.line(f"you: {printable(clipped(message.text, _RECALLED_LENGTH_MAX))}")
                break
        if record.status is Status.DONE:
            self._screen.on_event(Said(session.last_said))
        elif not record.status.waits:
            self._screen.line(self._ending())

    async def _status(self) -> None:
        record, client = self._conversation.record, self._runtime.client
        agent, pulse = (await client.agent(record.agent)).agent, (await client.status()).pulse
        status = Status.INTERRUPTED if record.status is Status.RUNNING else record.status
        left, now = format_usd(agent.allotment.remaining), format_usd(agent.can_spend(pulse))
        fields = {
            "profile": f"{self._profile.name}, at autonomy {record.settings.level}",
            "model": ", ".join(record.settings.models),
            "agent": f"{record.wallet} ({record.agent[:8]}), {agent.standing(pulse)}",
            "budget": f"{left} USD on chain {record.chain[:8]}, of which it can spend {now} now",
            "node": client.url,
            "workspace": record.settings.workspace,
            "session": f"{record.id}, {status}" if self._conversation.session.messages else "new",
            "tainted by": record.marks.taint(self._runtime.clock()),
            "confidential": record.marks.confidential,
            "always": ", ".join(self._conversation.session.allowances),
        }
        print_fields((label, printable(text)) for label, text in fields.items() if text)

    async def _usage(self) -> None:
        bill, record = self._runtime.bill, self._conversation.record
        cost = await bill.session_cost(record.id)
        self._screen.line(f"this session's model calls have cost {format_usd(cost)} USD")
        standings = await bill.read(lambda books: books.standings_of(record.agent, bill.today))
        for each in standings:
            budget = format_budget(each.period, each.budget)
            self._screen.line(f"{format_usd(each.left)} is left of the model budget of {budget}")
        if not standings:
            self._screen.line(
                f"the agent has no model budget; `sion agent model-budget {record.wallet} 5/day` "
                "sets one"
            )
