"""The tools through which an agent hires another, or works for one."""

import asyncio
from dataclasses import dataclass

from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.tools import Output, Tool, failing_as, object_schema
from sion.agent.tools.ledger import USD_SCHEMA
from sion.agent.transactions import Sender, note_of
from sion.client import Acceptance, CancelTask, Found, Result, SettleTask, Task, parse_usd, task_id
from sion.client.hiring import DEADLINE_PULSES, Unattested, draft_delivery, draft_posting
from sion.client.names import find_account
from sion.client.task_files import TaskFiles
from sion.client.tasks import check_open
from sion.ledger.claims import VALID_FOR_MAX
from sion.ledger.fields import check_text, short
from sion.ledger.tasks import VERIFIERS_MAX
from sion.teams.task_status import Review, task_status
from sion.text import checked_text

_TEXT = {"type": "string"}
_IDS = {"type": "array", "items": _TEXT, "maxItems": VERIFIERS_MAX}
_POST_SCHEMA = object_schema(
    {
        "worker": {"type": "string", "description": "A name or id. Else anyone may do it."},
        "verifiers": _IDS,
        "must_attest": _IDS | {"description": "Those of the verifiers who must attest."},
        "min_attestations": {"type": "integer"},
        "deadline": {
            "type": "integer",
            "minimum": 1,
            "maximum": VALID_FOR_MAX,
            "description": f"Pulses from now; default {DEADLINE_PULSES}.",
        },
        "check": object_schema(files={"type": "object", "additionalProperties": _TEXT})
        | {"description": "Text by path, hidden from the worker. check.sh tests the file $OUTPUT."},
    },
    amount=USD_SCHEMA,
    description=_TEXT,
)


def hiring_tools(sender: Sender, adjudicator: bytes | None, review: Review | None) -> list[Tool]:
    """`adjudicator` rules on the results of the tasks that are posted."""
    hiring = _Hiring(sender, adjudicator, review)
    return [
        Tool(
            "task_post",
            "Hire: escrow part of your budget for a result.",
            _POST_SCHEMA,
            Effect.SPEND,
            hiring.post,
            hiring.reconcile_post,
        ),
        Tool(
            "task_status",
            "A task's terms and state, and its output once it is paid.",
            object_schema(task=_TEXT),
            Effect.READ,
            hiring.status,
        ),
        Tool(
            "task_submit",
            "Deliver a task's output and be paid. A false result costs your bond.",
            object_schema({"attestations": _IDS}, task=_TEXT, output=_TEXT),
            Effect.EXTERNAL,
            hiring.submit,
            hiring.reconcile_submit,
        ),
        Tool(
            "task_release",
            "Give back a task that you cannot do, or cancel your bounty or overdue task.",
            object_schema(task=_TEXT, why=_TEXT),
            Effect.EXTERNAL,
            hiring.release,
            hiring.reconcile_release,
        ),
    ]


@dataclass(frozen=True)
class _Hiring:
    """A call's evidence keeps the end of its result, which the ledger could not give back."""

    sender: Sender
    adjudicator: bytes | None
    review: Review | None

    async def post(self, call: Call) -> str:
        sender, given = self.sender, call.input
        with failing_as("not sent"):
            amount = parse_usd(given["amount"])
            await sender.check_budget(amount)
            acceptance = Acceptance(
                verifiers=await self._accounts(given.get("verifiers", [])),
                must_attest=await self._accounts(given.get("must_attest", [])),
                min_attestations=int(given.get("min_attestations", 0)),
                adjudicator=self.adjudicator,
            )
            now = (await sender.client.status()).pulse
            posting = await draft_posting(
                sender.client,
                sender.wallets,
                checked_text(given["description"], "the description"),
                _encoded(given["check"]["files"]) if "check" in given else None,
                amount=amount,
                deadline=now + int(given.get("deadline", DEADLINE_PULSES)),
                worker=await self._account(given["worker"]) if "worker" in given else None,
                acceptance=acceptance,
                payer=(await sender.client.agent(sender.agent)).agent,
            )
        ending = ""
        if check := posting.spec.check:
            ending += (
                f"; its check {short(check)} is fixed in its spec and kept here for its verifiers"
            )
        if posting.caution:
            ending += f"; {posting.caution}"
        result = await sender.carry_out(call, posting.operation, ending.encode())
        return await self._posted(result, ending)

    async def reconcile_post(self, evidence: bytes) -> str | None:
        result = await self.sender.recover_success(evidence)
        return await self._posted(result, note_of(evidence).decode()) if result else None

    async def _posted(self, result: Result, ending: str) -> str:
        line = await self.sender.outcome_line(result)
        return f"{line} Task {task_id(result.outcome.digest).hex()}{ending}."

    async def _account(self, text: str) -> bytes:
        return await find_account(self.sender.client, self.sender.wallets, text)

    async def _accounts(self, texts: list[str]) -> tuple[bytes, ...]:
        return tuple(sorted({await self._account(text) for text in texts}))

    async def status(self, call: Call) -> Output:
        with failing_as("not read"):
            task = await self.sender.client.task(call.input["task"])
            return await task_status(self.sender.client, task, self.review)

    async def submit(self, call: Call) -> str:
        sender, client = self.sender, self.sender.client
        with failing_as("not sent"):
            task = await client.task(call.input["task"])
            # Its spaces and line ends are part of what verifiers attest.
            checked_text(call.input["output"], "the output")
            output = await asyncio.to_thread(TaskFiles().keep_output, call.input["output"].encode())
            claims = [(await client.claim(each)).id for each in call.input.get("attestations", [])]
            try:
                delivery = await draft_delivery(
                    client, sender.wallets, sender.wallet, task, output, [*dict.fromkeys(claims)]
                )
            except Unattested:
                return await _awaiting_verifiers(task, output)
        if delivery.publishing:
            await sender.carry_out(call, delivery.publishing)
        return await self._settled(
            await sender.carry_out(call, delivery.settlement), delivery.settlement
        )

    async def reconcile_submit(self, evidence: bytes) -> str | None:
        """A call that got no further than publishing runs again, and finds its result there."""
        result = await self.sender.recover_success(evidence)
        if result and isinstance(settlement := result.transaction.operation, SettleTask):
            return await self._settled(result, settlement)
        return None

    async def _settled(self, result: Result, settlement: SettleTask) -> str:
        return f"{await self.sender.outcome_line(result)} Result {settlement.result.hex()}."

    async def release(self, call: Call) -> str:
        with failing_as("not sent"):
            why = checked_text(call.input["why"], "the reason").rstrip(".")
            task = await self.sender.client.task(call.input["task"])
            check_open(task)
        is_worker = task.value.worker == self.sender.wallet.account
        ending = f"Released because {why}{'; your task bond is untouched' * is_worker}."
        result = await self.sender.carry_out(call, CancelTask(task.id), ending.encode())
        return f"{await self.sender.outcome_line(result)} {ending}"

    async def reconcile_release(self, evidence: bytes) -> str | None:
        if result := await self.sender.recover_success(evidence):
            return f"{await self.sender.outcome_line(result)} {note_of(evidence).decode()}"
        return None


def _encoded(files: dict[str, str]) -> dict[str, bytes]:
    for text in files.values():
        check_text("check's text", text)
    return {path: text.encode() for path, text in files.items()}


async def _awaiting_verifiers(task: Found[Task], output: bytes) -> str:
    acceptance = task.value.acceptance
    needed, named = acceptance.attestations_needed, len(acceptance.must_attest)
    whose = f"{needed} named verifier(s)" if named == needed else f"{needed} verifier(s)"
    spec = await asyncio.to_thread(TaskFiles().spec, task.value.spec)
    checked = (
        ", which they give after running the check the task fixed" if spec and spec.check else ""
    )
    return (
        f"Not submitted yet: task {short(task.id)} is paid only with the attestations of {whose} "
        f"of its output{checked}. Your output is kept on this machine as {output.hex()}, for its "
        "verifiers to check; once they have attested it, call task_submit again with their "
        "attestations' ids."
    )
