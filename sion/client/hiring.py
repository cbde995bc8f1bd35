"""Posting a task and delivering its result, with the checks that the ledger leaves to a sender."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sion.client.client import Client
from sion.client.connection import if_found
from sion.client.lookups import Found
from sion.client.sentences.phrases import counted, usd
from sion.client.task_files import CHECK_SCRIPT, Spec, TaskFiles
from sion.client.tasks import draft_result
from sion.client.wallets import Wallet, Wallets
from sion.errors import SionError
from sion.ledger.assurance.backing import Backing
from sion.ledger.assurance.decisions import decide
from sion.ledger.assurance.formulas import atoms_in, encode_formula, references_in
from sion.ledger.claims import Claim, ClaimState, IssueClaim
from sion.ledger.fields import short
from sion.ledger.tasks import ATTESTATION_SCHEMA, Acceptance, PostTask, SettleTask, Task
from sion.ledger.view import Agent

DEADLINE_PULSES = 1000


class Unattested(SionError):
    """All that a result lacks so far is its verifiers' attestations."""


@dataclass(frozen=True)
class Posting:
    operation: PostTask
    spec: Spec
    caution: str | None
    """What its poster should know."""


@dataclass(frozen=True)
class Delivery:
    publishing: IssueClaim | None
    """None if an earlier try has published the result."""
    settlement: SettleTask


async def draft_posting(
    client: Client,
    wallets: Wallets,
    description: str,
    check: Mapping[str, bytes] | None,
    *,
    amount: int,
    deadline: int,
    worker: bytes | None,
    acceptance: Acceptance,
    payer: Agent | None,
) -> Posting:
    """Keeps the spec here. Above `payer`'s evidence threshold, the task takes its policy.

    The ledger would take a task that no result can settle, and hold its escrow to the deadline.
    """
    if payer and (demanded := payer.charter.caveats.policy_for(amount)):
        accepted = demanded.adjudicators or ()
        if acceptance.adjudicator not in accepted:
            raise SionError(
                "this amount is above the charter's evidence threshold, so no result could settle "
                f"without one of its adjudicators; add --adjudicator {accepted[0].hex()}"
            )
        acceptance = replace(acceptance, policy=demanded)
    if check is not None and not acceptance.attestations_needed:
        raise SionError(
            "nobody would run the check, since the task needs no attestation; "
            "name verifiers, and which or how many of them must attest"
        )
    if check is not None and CHECK_SCRIPT not in check:
        raise SionError(f"the check has no {CHECK_SCRIPT}, which is what verifiers run; add one")
    if acceptance.detection_permille == 0:
        raise SionError("no result can pass with a detection of 0; give --detection 1 to 1000")
    caution = await check_adjudicator(client, wallets, acceptance, worker, amount)
    operation = PostTask(b"", amount, deadline, worker, acceptance, payer.id if payer else None)
    spec = await asyncio.to_thread(TaskFiles().keep_spec, description, check)
    return Posting(replace(operation, spec=spec.digest), spec, caution)


async def check_adjudicator(
    client: Client, wallets: Wallets, acceptance: Acceptance, worker: bytes | None, amount: int
) -> str | None:
    if acceptance.adjudicator is None:
        return "it names no adjudicator, so its results cannot be challenged"
    judge = (await client.atom(acceptance.adjudicator)).value
    if judge.bond is None or judge.broken:
        return None  # the ledger refuses it
    name = await asyncio.to_thread(wallets.name_of, judge.bond.owner)
    others = set(acceptance.verifiers) - {judge.bond.owner}
    if judge.bond.owner in (worker, *acceptance.must_attest) or (
        len(others) < acceptance.min_attestations
    ):
        raise SionError(
            f"{name} would have to rule on its own claim, so no result could settle; "
            "name an adjudicator who is not the worker or a verifier"
        )
    if judge.cost < (needed := acceptance.policy.required(amount)):
        return (
            f"no result can settle until {name}'s adjudicator bond holds {usd(needed)}; "
            f"it holds {usd(judge.cost)}"
        )
    return None


async def draft_delivery(
    client: Client,
    wallets: Wallets,
    worker: Wallet,
    task: Found[Task],
    output: bytes,
    attestations: Sequence[bytes],
) -> Delivery:
    """A result locks the worker's bond, so none is drafted that plainly cannot settle."""
    if (hired := task.value.worker) and hired != worker.account:
        name = await asyncio.to_thread(wallets.name_of, hired)
        raise SionError(f"task {short(task.id)} is for {name} alone")
    result = await draft_result(client, worker, task, output, attestations)
    await _check_attestations(client, worker, task, output, attestations)
    await _check_backing(client, worker, task, result)

    files, relied_until = TaskFiles(), task.pulse + task.value.acceptance.reliance_pulses
    noted = await asyncio.to_thread(files.earlier_result, result)
    found = await if_found(client.claim(noted or result.id))
    if found and found.value.status == "Active" and found.value.state.valid_until >= relied_until:
        return Delivery(None, SettleTask(task.id, found.id, tuple(attestations)))
    await asyncio.to_thread(files.note_result, result)
    return Delivery(IssueClaim.of(result), SettleTask(task.id, result.id, tuple(attestations)))


async def _check_attestations(
    client: Client, worker: Wallet, task: Found[Task], output: bytes, attestations: Sequence[bytes]
) -> None:
    acceptance = task.value.acceptance
    awaited = set(acceptance.verifiers)
    for identifier in attestations:
        claim = (await client.claim(identifier)).value.claim
        if (claim.schema, claim.payload) != (ATTESTATION_SCHEMA, task.id + output):
            raise SionError(
                f"claim {short(identifier)} does not attest output {output.hex()} for this task; "
                "submit exactly the output that was attested"
            )
        if claim.issuer == worker.account:
            raise SionError(
                f"claim {short(identifier)} is {worker.name}'s own, and nobody may attest their "
                "own result; have another of the task's verifiers attest it"
            )
        if claim.issuer not in awaited or claim.adjudicator != acceptance.adjudicator:
            raise SionError(
                f"claim {short(identifier)} does not count: each of the task's verifiers attests "
                "once, under the task's adjudicator; leave it out"
            )
        awaited.remove(claim.issuer)
    needed = acceptance.attestations_needed
    if len(attestations) < needed or awaited & set(acceptance.must_attest):
        raise Unattested(
            f"task {short(task.id)} is paid only with {counted(needed, 'attestation')} of its "
            f"output, {output.hex()}; have its verifiers verify or attest it, and "
            "give their claims with --attestations"
        )


async def _check_backing(client: Client, worker: Wallet, task: Found[Task], result: Claim) -> None:
    """The ledger's own decision, on the result as it would stand once published."""
    beneath = [(await client.backing(each)).value for each in references_in(result.formula)]
    for each in beneath:
        if inactive := each.claim.inactivity(each.id, task.pulse):
            raise SionError(f"the result could not settle: {inactive}")
    named = filter(None, [*atoms_in(result.formula), result.adjudicator])
    atoms = {atom: value for each in beneath for atom, value in each.atoms.items()}
    atoms |= {atom: (await client.atom(atom)).value for atom in named}
    claims = [item for each in beneath for item in each.claims.items()]
    until = task.pulse + result.valid_for
    published = ClaimState(
        issuer=worker.account,
        issuer_policy=(worker.signer or worker).policy,
        serial=0,
        encoded_formula=encode_formula(result.formula),
        chain_length=0,
        adjudicator=result.adjudicator,
        detection_permille=result.detection_permille,
        issued_at=task.pulse,
        valid_until=until,
        challenge_until=until,
    )
    ordered = dict(sorted(claims, key=lambda item: item[1].serial)) | {result.id: published}
    backing = Backing(result.id, task.pulse, ordered, atoms)
    decision = await asyncio.to_thread(
        decide, backing, task.value.amount, task.value.acceptance.policy
    )
    if not decision.accept:
        raise SionError(
            f"the result could not settle: {decision.reasons[0]}; the bonds of {worker.name}, its "
            "attesters or the adjudicator must hold more"
        )
