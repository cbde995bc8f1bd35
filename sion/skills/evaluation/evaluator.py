"""Running cases through the real loop. One evaluator's model calls are one run on the bill."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sion.agent.answers import Say
from sion.agent.asking import Asker, Brake, TokenBudget
from sion.agent.billing.entries import Payer
from sion.agent.billing.metered import Metered
from sion.agent.billing.prices import Prices
from sion.agent.conversation import Audience, Conversation, Run
from sion.agent.equipment import Equipment
from sion.agent.events import Answered, Asked, Called, Event, Noticed, Said, transcript_line
from sion.agent.models import Model
from sion.agent.policy import Level
from sion.agent.record import SessionRecord, Status
from sion.agent.redaction import Redactor
from sion.agent.runtime import Runtime, open_scratch_runtime
from sion.agent.sessions import SESSION_ID_BYTES
from sion.agent.settings import Settings
from sion.agent.trace import trace
from sion.cancelling import to_the_end
from sion.crypto.hashing import Domain
from sion.errors import SionError
from sion.skills.bundles import Bundle
from sion.skills.evaluation.checks import failure_of
from sion.skills.evaluation.reports import CaseResult, Report
from sion.skills.evaluation.sets import Case, EvalSet
from sion.skills.use.reading import add_reading
from sion.text import printable

CASES_AT_ONCE_MAX = 8

# All else that settings can ask for reaches something real, or changes what a check means.
_KEPT = (
    *("models", "answer_tokens_max", "turns_max"),
    *("budget_tokens", "compact_at_tokens", "run_budget", "model_prices"),
)

OnResult = Callable[[CaseResult], None]


class NoVerdict(SionError):
    """An outage, a budget or the kill switch ended a case, which says nothing of the skill."""


@dataclass(frozen=True)
class Sponsor:
    """On whose bill the calls go."""

    agents: tuple[str, ...]
    wallet: str
    profile: str | None = None


NO_AGENT = Sponsor((Domain("skill evaluation").digest(b"").hex(),), "evaluations")
"""A skill belongs to no agent, so the bill has an account for all of their evaluations."""


@dataclass(frozen=True)
class Evaluator:
    runtime: Runtime
    settings: Settings
    sponsor: Sponsor
    run_id: str
    models: Sequence[Model]
    """Opened once, so that every version meets the same script."""
    redact: Callable[[str], str]
    notice: Callable[[str], None]

    async def evaluate_bundle(
        self, bundle: Bundle, evals: EvalSet, on_result: OnResult = lambda result: None
    ) -> Report:
        """It is the cases' only skill, and they read a copy, so the report is of that very root."""
        with tempfile.TemporaryDirectory(prefix="sion-skill-") as scratch:
            folder = Path(scratch, bundle.skill.name)
            await to_the_end(asyncio.to_thread(bundle.unpack, folder))
            return await self.evaluate(evals, [folder], on_result=on_result)

    async def evaluate(
        self,
        evals: EvalSet,
        skills: Sequence[Path],
        instructions: str | None = None,
        on_result: OnResult = lambda result: None,
    ) -> Report:
        """`skills` are folders. `on_result` is called in the set's order."""
        settings = replace(self.settings, instructions=instructions)
        slots, results = asyncio.Semaphore(CASES_AT_ONCE_MAX), []

        async def run(case: Case) -> CaseResult:
            async with slots:
                return await self._run(case, settings, skills)

        try:
            async with asyncio.TaskGroup() as group:
                for task in [group.create_task(run(case)) for case in evals.cases]:
                    results.append(await task)
                    on_result(results[-1])
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return Report(evals, tuple(results))

    async def open_models(self, specs: Sequence[str]) -> list[Model]:
        """For calls beside the cases. Each must fit the budgets in force."""
        models = await self.runtime.open_models(specs)
        for model in models:
            await Metered(model, self.runtime.bill, self._payer(), self._prices()).check()
        return models

    def asker(self) -> Asker:
        """For one job beside the cases. Like each of them, it has a token budget of its own."""
        chain = self.runtime.chain_for(
            self._payer(), self._prices(), lambda line: self.notice(self.redact(line))
        )
        return Asker(chain, Brake(self.runtime.switch), TokenBudget(self.settings.budget_tokens))

    async def _run(self, case: Case, settings: Settings, skills: Sequence[Path]) -> CaseResult:
        runtime, sponsor, transcript = self.runtime, self.sponsor, []
        record = SessionRecord(
            id=runtime.random_bytes(SESSION_ID_BYTES).hex(),
            chain="",
            agent=sponsor.agents[0],
            wallet=sponsor.wallet,
            settings=settings,
            started_seconds=runtime.clock(),
            profile=sponsor.profile,
            lineage=sponsor.agents,
        )

        def listen(event: Event) -> None:
            if isinstance(event, Said | Called | Answered):
                transcript.append(transcript_line(event))
            elif isinstance(event, Asked):
                transcript.append(f"  ? held for approval, since {event.waiting.why}")
            elif isinstance(event, Noticed):
                self.notice(f"case {case.id}: {event.text}")

        async def equip(held: Conversation, equipment: Equipment, stack: AsyncExitStack) -> None:
            equipment.tools += case.stand_ins()
            await asyncio.to_thread(add_reading, equipment, held.session, skills)

        run = Run(self.run_id, Brake(runtime.switch), TokenBudget(settings.budget_tokens))
        async with runtime.begin_without_node(record, Audience(listen), self.models, equip) as held:
            record = await held.run(Say(case.task), within=run)
        if record.status.was_cut_short or record.status is Status.OUT_OF_BUDGET:
            raise NoVerdict(printable(f"case {case.id} has no result: {self.redact(record.why)}"))
        failures = filter(None, (failure_of(check, held.session) for check in case.checks))
        return CaseResult(
            case, tuple(map(self.redact, failures)), trace(held.session), tuple(transcript)
        )

    def _payer(self) -> Payer:
        sponsor, run, budget = self.sponsor, self.run_id, self.settings.run_budget
        return Payer(sponsor.agents, sponsor.wallet, "evolution", run, budget, sponsor.profile)

    def _prices(self) -> Prices:
        return Prices(self.settings.model_prices)


@asynccontextmanager
async def open_evaluator(
    settings: Settings,
    notice: Callable[[str], None] = lambda line: None,
    sponsor: Sponsor = NO_AGENT,
) -> AsyncIterator[Evaluator]:
    """`notice` gets what the runtime does meanwhile, such as a retry."""
    if not settings.models:
        raise SionError("the cases have no model to run on; give one with --model")
    kept = {name: getattr(settings, name) for name in _KEPT}
    settings = Settings(level=Level.L6, may_ask=False, **kept)
    redact = await asyncio.to_thread(Redactor.load)
    async with open_scratch_runtime() as runtime:
        models = await runtime.open_models(settings.models)
        run_id = runtime.random_bytes(SESSION_ID_BYTES).hex()
        yield Evaluator(runtime, settings, sponsor, run_id, models, redact, notice)
