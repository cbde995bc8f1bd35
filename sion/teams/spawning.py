"""`agent_spawn`: all of a turn's subagents in one transaction, each spawned once."""

from collections.abc import Sequence

import msgspec

from sion.agent import Conversation
from sion.agent.asking import RESERVE_TOKENS
from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.tools import CallError, CallFailed, Output, Tool, failing_as, object_schema
from sion.agent.tools.ledger import USD_SCHEMA
from sion.agent.transactions import note_of
from sion.client import USD, Child, Spawn, agent_id, parse_usd, size_children
from sion.client.sentences.phrases import usd
from sion.errors import SionError
from sion.ledger.operations import CHILDREN_MAX
from sion.ledger.view import AgentInfo
from sion.teams.retirement import SPAWN_TOOL, session_of
from sion.teams.subagents import DEPTH_MAX, Assignment, Subagents
from sion.text import checked_text

FEE_MONEY = USD // 20
FEE_MONEY_MIN = USD // 500

_SCHEMA = object_schema(
    name={
        "type": "string",
        "pattern": "^[a-z0-9-]{1,32}$",
        "description": "Use 1 to 32 of a-z, 0-9 and -.",
    },
    budget=USD_SCHEMA,
    task={"type": "string", "description": "Say all that it needs to know."},
)


class Spawner:
    def __init__(self, parent: Conversation, subagents: Subagents) -> None:
        self._parent = parent
        self._sender = parent.sender
        self._subagents = subagents
        self._prepared: dict[str, Assignment | CallError] = {}

    def tool(self) -> Tool:
        return Tool(
            SPAWN_TOOL,
            "Give a task and part of your budget to a new subagent, and get its report. It has no "
            "files, shell or web. Those of one turn work side by side.",
            _SCHEMA,
            Effect.SPEND,
            self._run,
            self._reconcile,
            prepare=self._prepare,
        )

    async def _prepare(self, calls: Sequence[Call]) -> None:
        self._prepared = {}
        try:
            await self._spawn(calls)
        except CallError as error:
            for call in calls:
                self._prepared.setdefault(call.id, type(error)(error.output.text))

    async def _run(self, call: Call) -> Output:
        if isinstance(prepared := self._prepared.pop(call.id), CallError):
            raise prepared
        return await self._subagents.work(prepared)

    async def _reconcile(self, evidence: bytes) -> Output | None:
        if await self._sender.recover_success(evidence) is None:
            return None
        return await self._subagents.work(
            msgspec.msgpack.decode(note_of(evidence), type=Assignment), again=True
        )

    async def _spawn(self, calls: Sequence[Call]) -> None:
        sender = self._sender
        with failing_as("not sent"):
            info = await sender.client.agent(sender.agent)
            now = (await sender.client.status()).pulse
            if not (budgets := self._affordable(calls, info)):
                return
            calls = [call for call in calls if call.id in budgets]
            tokens, fee_money = self._tokens_for(len(calls)), _fee_money_for(len(calls), info)
        may_delegate = self._parent.record.depth + 1 < DEPTH_MAX
        sized = size_children(info.agent, now, [*budgets.values()], may_delegate=may_delegate)
        children = tuple(
            Child(budgets[call.id], caveats, None, fee_money)
            for call, caveats in zip(calls, sized, strict=True)
        )

        def assignment(call: Call, digest: bytes) -> Assignment:
            agent, key = agent_id(digest, calls.index(call)), sender.journal.key(call)
            name, task = call.input["name"], call.input["task"]
            return Assignment(agent, session_of(key), name, budgets[call.id], task, tokens)

        (result,) = await sender.send_for(
            calls,
            [Spawn(sender.agent, children)],
            lambda call, digests: msgspec.msgpack.encode(assignment(call, digests[0])),
        )
        if not result.ok:
            raise CallFailed(f"refused by the ledger: {await sender.outcome_line(result)}")
        self._prepared |= {call.id: assignment(call, result.outcome.digest) for call in calls}

    def _affordable(self, calls: Sequence[Call], info: AgentInfo) -> dict[str, int]:
        """The ledger takes all or none, so a call that could not pass is failed by itself."""
        budgets: dict[str, int] = {}
        for call in calls:
            try:
                checked_text(call.input["task"], "the task")
                budget = parse_usd(call.input["budget"])
                if len(budgets) == CHILDREN_MAX:
                    raise SionError(f"one turn spawns at most {CHILDREN_MAX}")
                if sum(budgets.values()) + budget > info.agent.allotment.remaining:
                    raise SionError(f"no part of your budget holds {usd(budget)}")
                budgets[call.id] = budget
            except SionError as error:
                self._prepared[call.id] = CallFailed(f"not sent: {error}")
        return budgets

    def _tokens_for(self, count: int) -> int | None:
        share = self._parent.current.tokens.share(count)
        needed = self._parent.settings.answer_tokens_max + RESERVE_TOKENS
        if share is not None and share <= needed:
            raise SionError(
                f"the run's token budget leaves each subagent {share} tokens, and one needs over "
                f"{needed}; spawn fewer, or do the work yourself"
            )
        return share


def _fee_money_for(count: int, parent: AgentInfo) -> int:
    """The ledger takes it from the parent's own balance, which for a subagent is itself small."""
    if (each := min(FEE_MONEY, parent.fee_balance // (count + 1))) < FEE_MONEY_MIN:
        raise SionError(
            f"your {usd(parent.fee_balance)} of fee money is too little to share with subagents; "
            "a person must send you more"
        )
    return each
