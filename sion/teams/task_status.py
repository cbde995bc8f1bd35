"""A task as a model reads it.

The ledger's part is only ids and numbers. A description is shown only if it was written on this
machine, and a check only by its commitment. That leaves the output as a stranger's words.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from sion.agent.messages import compact_json
from sion.agent.tools import Output
from sion.client import Acceptance, Client, Found, Task
from sion.client.task_files import TaskFiles
from sion.errors import SionError
from sion.ledger.fields import readable, short
from sion.ledger.money import format_usd

SHOWN_BYTES_MAX = 32_000

Review = Callable[[str, str], Awaitable[str]]
"""A verdict in one line, from a task's description and its output."""


async def task_status(client: Client, task: Found[Task], review: Review | None) -> Output:
    terms, files = task.value, TaskFiles()
    fields: dict[str, Any] = {
        "acceptance": _acceptance(terms.acceptance),
        "deadline": terms.deadline,
        "escrow": format_usd(terms.amount),
        "funded_by_agent": readable(terms.agent),
        "id": task.id.hex(),
        "poster": terms.poster.hex(),
        "pulse": task.pulse,
        "spec": terms.spec.hex(),
        "state": await _state(client, terms),
        "worker": readable(terms.worker),
    }
    if spec := await asyncio.to_thread(files.spec, terms.spec):
        fields["wanted"] = _shown(spec.description.encode())
        if spec.check:
            fields["check"] = spec.check.hex()
    output = await asyncio.to_thread(files.output, terms.output) if terms.output else None
    if output is None:
        return Output(compact_json(fields))
    fields["output"] = _shown(output)
    text = compact_json(fields)
    if review:
        verdict = await _verdict(review, fields.get("wanted"), fields["output"])
        # Ahead of all that the worker wrote, which therefore can neither imitate it nor bury it.
        text = f'{{"review":{compact_json(verdict)},{text[1:]}'
    return Output(text, outside=f"the output of task {short(task.id)}")


def _acceptance(acceptance: Acceptance) -> dict[str, Any]:
    numerator, denominator = acceptance.policy.kappa
    fields: dict[str, Any] = readable(acceptance) | {"kappa": numerator / denominator}
    del fields["policy"]
    if not acceptance.attestations_needed:
        del fields["min_attestations"], fields["must_attest"]
    return fields


async def _state(client: Client, task: Task) -> str | dict[str, Any]:
    if task.status == "Open":
        return task.status
    closed: dict[str, Any] = {"at": task.closed_at}
    if task.result:
        closed |= {
            "output_digest": readable(task.output),
            "result": task.result.hex(),
            "result_status": (await client.claim(task.result)).value.status,
        }
    return {task.status: closed}


def _shown(content: bytes) -> str:
    text = content[:SHOWN_BYTES_MAX].decode(errors="replace")
    if len(content) <= SHOWN_BYTES_MAX:
        return text
    return f"{text}\n... cut here; there were {len(content)} bytes in all ..."


async def _verdict(review: Review, description: str | None, output: str) -> str:
    if not description:
        return "unavailable: no description of the task is kept here"
    try:
        return await review(description, output)
    except SionError as error:
        return f"unavailable: {error}"
