"""Letting the steps that wait for a store share one trip to a thread, and one transaction."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

STEPS_MAX = 256
"""In one transaction, which other processes' writers wait for."""

Access = TypeVar("Access")
T = TypeVar("T")

_Step = Callable[[Any], Any]
_Transact = Callable[[_Step], Any]
_Outcome = tuple[Any, BaseException | None]
_Waiting = list[tuple[_Step, asyncio.Future[Any]]]

_lines: dict[Hashable, "_Line"] = {}


def shared(
    transact: Callable[[Callable[[Access], Any]], Any], step: Callable[[Access], T]
) -> asyncio.Future[T]:
    """What `transact(step)` gives in a thread, such as a store's `read` or `write`.

    Steps run in order, in a transaction that begins after this call and has ended by the result.
    One that fails leaves nothing and fails no other, though those before it then run again.
    """
    loop = asyncio.get_running_loop()
    if (line := _lines.get((loop, transact))) is None:
        line = _lines[loop, transact] = _Line(loop, transact)
        loop.call_soon(line.set_out)
    line.waiting.append((step, result := loop.create_future()))
    return result


class _Line:
    """It is no task, since a loop that closes cancels those while others still wait to store."""

    def __init__(self, loop: asyncio.AbstractEventLoop, transact: _Transact) -> None:
        self.waiting: _Waiting = []
        self._loop, self._transact = loop, transact

    def set_out(self) -> None:
        wanted = [(step, result) for step, result in self.waiting if not result.cancelled()]
        taken, self.waiting = wanted[:STEPS_MAX], wanted[STEPS_MAX:]
        if not taken:
            del _lines[self._loop, self._transact]
            return
        steps = [step for step, _ in taken]
        try:
            trip = self._loop.run_in_executor(None, _outcomes, self._transact, steps)
        except RuntimeError as error:  # no thread is to be had
            self._return(taken, [(None, error)] * len(taken))
        else:
            trip.add_done_callback(lambda _: self._return(taken, trip.result()))

    def _return(self, taken: _Waiting, outcomes: Sequence[_Outcome]) -> None:
        for (_, result), (value, error) in zip(taken, outcomes, strict=True):
            if result.cancelled():
                continue
            if error is None:
                result.set_result(value)
            else:
                result.set_exception(error)
        # After the callers, so that their next steps can come along.
        self._loop.call_soon(self.set_out)


def _outcomes(transact: _Transact, steps: Sequence[_Step]) -> list[_Outcome]:
    values: list[Any] = []

    def run_all(access: object) -> None:
        values.clear()
        for step in steps:
            values.append(step(access))

    try:
        transact(run_all)
    except BaseException as error:
        # Once all have run, the transaction may have been committed.
        if len(steps) in (1, len(values)):
            return [(None, error)] * len(steps)
        return [each for step in steps for each in _outcomes(transact, [step])]
    return [(value, None) for value in values]
