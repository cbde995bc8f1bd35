"""Several models as one: a model that fails is rested, and the next is asked."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from sion.agent.messages import Reply
from sion.agent.models import Fault, Model, ModelFailure, OverBudget, Prompt, TextListener
from sion.text import printable

REST_SECONDS = {Fault.BUSY: 30, Fault.DENIED: 3600}
PAUSE_SECONDS_FIRST = 2
PAUSE_SECONDS_MAX = 60
PATIENCE_SECONDS = 300


@dataclass
class Rest:
    """A rest only moves a model to the back. Its provider's own wait forbids asking it."""

    until: float = -math.inf
    forbidden_until: float = -math.inf
    cause: ModelFailure | None = None
    """Of the provider's wait."""


class Cooldowns:
    """How each model has fared lately. All runs of a process share one."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self.is_patient = True
        """If not, each model is asked once for a reply, with no pause."""
        self._rests: dict[str, Rest] = {}

    def of(self, model: Model) -> Rest:
        return self._rests.setdefault(model.name, Rest())

    def failed(self, model: Model, failure: ModelFailure) -> None:
        rest, now = self.of(model), self.clock()
        rest.until = max(rest.until, now + REST_SECONDS[failure.fault])
        if failure.wait_seconds > 0 and now + failure.wait_seconds > rest.forbidden_until:
            rest.forbidden_until, rest.cause = now + failure.wait_seconds, failure

    def answered(self, model: Model) -> None:
        self.of(model).until = -math.inf


class Fallback:
    """`on_retry` gets a line with a failure's cause and what follows. Text before it is void."""

    def __init__(
        self,
        models: Sequence[Model],
        cooldowns: Cooldowns,
        on_retry: Callable[[str], None],
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._models = models
        self._cooldowns = cooldowns
        self._on_retry = on_retry
        self._sleep = sleep

    @property
    def name(self) -> str:
        return self._models[0].name

    @property
    def spec(self) -> str | None:
        return self._models[0].spec

    async def reply(self, prompt: Prompt, on_text: TextListener | None = None) -> Reply:
        turns = _Turns(self._models, self._cooldowns)
        while True:
            model = turns.next_model()
            if model is None:
                pause = turns.next_pause()
                self._tell(turns, f"trying again in {math.ceil(pause)} s")
                await self._sleep(pause)
                continue
            if turns.untold:
                self._tell(turns, f"trying {model.name}")
            try:
                reply = await model.reply(prompt, on_text)
            except OverBudget as refusal:
                turns.failed(model, refusal)
            except ModelFailure as failure:
                if failure.fault not in REST_SECONDS:
                    raise
                self._cooldowns.failed(model, failure)
                turns.failed(model, failure)
            else:
                self._cooldowns.answered(model)
                return reply

    async def close(self) -> None:
        async with AsyncExitStack() as stack:
            for model in self._models:
                stack.push_async_callback(model.close)

    def _tell(self, turns: "_Turns", sequel: str) -> None:
        self._on_retry(printable(f"{turns.untold or turns.causes()} ({sequel})"))
        turns.untold = None


class _Turns:
    """Whose turn it is, for one reply. Each model is asked once between two pauses."""

    def __init__(self, models: Sequence[Model], cooldowns: Cooldowns) -> None:
        self.untold: Exception | None = None
        self._cooldowns = cooldowns
        self._hopeful = list(models)
        self._unasked = list(models)
        self._failures: dict[str, ModelFailure | OverBudget] = {}
        self._pause = PAUSE_SECONDS_FIRST
        self._paused_until = -math.inf
        self._deadline = math.inf

    def next_model(self) -> Model | None:
        now, rest = self._now(), self._cooldowns.of
        for model in list(self._unasked):
            if rest(model).forbidden_until > now and (cause := rest(model).cause):
                self._pass_over(model, cause)
        # Those at rest go last, the one that has the least left of it first.
        return min(self._unasked, key=lambda model: max(now, rest(model).until), default=None)

    def failed(self, model: Model, failure: ModelFailure | OverBudget) -> None:
        self.untold = failure
        self._pass_over(model, failure)

    def next_pause(self) -> float:
        """Raises why there is no reply, if waiting cannot bring one."""
        if not self._hopeful:
            if all(isinstance(each, OverBudget) for each in self._failures.values()):
                raise OverBudget(self.causes())
            raise ModelFailure(self.causes(), Fault.DENIED)
        if not self._cooldowns.is_patient:
            raise ModelFailure(self.causes(), Fault.BUSY)
        now = self._now()
        # From the first pause, or a model that was silent for longer would not be asked again.
        self._deadline = min(self._deadline, now + PATIENCE_SECONDS)
        allowed = min(self._cooldowns.of(model).forbidden_until for model in self._hopeful)
        if now >= self._deadline or allowed > self._deadline:
            wait = max(0, allowed - now)
            ending = (
                f"its provider asks for a wait of {math.ceil(wait)} s, so go on after that"
                if wait
                else f"no answer came in {PATIENCE_SECONDS // 60} minutes, so go on later"
            )
            raise ModelFailure(f"{self.causes()} ({ending})", Fault.BUSY, wait_seconds=wait)
        self._paused_until = min(max(now + self._pause, allowed), self._deadline)
        self._pause = min(2 * self._pause, PAUSE_SECONDS_MAX)
        self._unasked = list(self._hopeful)
        return self._paused_until - now

    def causes(self) -> str:
        return ". Also, ".join(str(each).rstrip(".") for each in self._failures.values())

    def _pass_over(self, model: Model, failure: ModelFailure | OverBudget) -> None:
        self._failures[model.name] = failure
        self._unasked.remove(model)
        if isinstance(failure, OverBudget) or failure.fault is Fault.DENIED:
            self._hopeful.remove(model)

    def _now(self) -> float:
        """A timer may fire a little early."""
        return max(self._cooldowns.clock(), self._paused_until)
