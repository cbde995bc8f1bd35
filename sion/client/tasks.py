"""The claims that settle a task: a worker's result, and its verifiers' attestations."""

from collections.abc import Sequence

from sion.client.client import Client
from sion.client.lookups import Found
from sion.client.wallets import Wallet
from sion.errors import SionError
from sion.ledger.assurance.formulas import Formula
from sion.ledger.bonds import Bond
from sion.ledger.claims import VALID_FOR_MAX, Claim
from sion.ledger.fields import short
from sion.ledger.tasks import (
    ATTESTATION_SCHEMA,
    RESULT_SCHEMA,
    WORKER_BOND,
    Task,
    attestation_formula,
)

VERIFIER_BOND = "verifier"


async def draft_result(
    client: Client,
    worker: Wallet,
    task: Found[Task],
    output: bytes,
    attestations: Sequence[bytes] = (),
) -> Claim:
    """The claim that `SettleTask` takes, for the output with this digest."""
    bond = await _bond(client, worker, WORKER_BOND)
    # Else the attesters' bonds may carry it.
    if not (attestations or task.value.acceptance.attestations_needed):
        check_unbroken(worker, bond)
    policy = (await client.signer(worker)).keys.public.policy
    formula = task.value.acceptance.result_formula(policy, bond.id, attestations)
    subject = f"the result of task {short(task.id)}"
    return _about(task, output, worker, RESULT_SCHEMA, subject, formula)


async def draft_attestation(
    client: Client, verifier: Wallet, task: Found[Task], output: bytes, bond: str = VERIFIER_BOND
) -> Claim:
    """A verifier's word, on its bond, that the output with this digest passes."""
    if verifier.account not in task.value.acceptance.verifiers:
        raise SionError(f"{verifier.name} is not among the verifiers of task {short(task.id)}")
    policy = (await client.signer(verifier)).keys.public.policy
    formula = attestation_formula(policy, (await staked_bond(client, verifier, bond)).id)
    subject = f"the output for task {short(task.id)} passes"
    return _about(task, output, verifier, ATTESTATION_SCHEMA, subject, formula)


async def staked_bond(client: Client, wallet: Wallet, label: str) -> Bond:
    """The wallet's bond for a new claim to rest on."""
    check_unbroken(wallet, bond := await _bond(client, wallet, label))
    return bond


async def _bond(client: Client, wallet: Wallet, label: str) -> Bond:
    bond = await client.bond(wallet.account, label)
    if bond is None:
        raise SionError(
            f"{wallet.name} has no bond labelled {label}; "
            f"post one with `sion bond {wallet.name} {label} USD`"
        )
    return bond


def check_unbroken(owner: Wallet, bond: Bond) -> None:
    if bond.broken:
        way_out = (
            "results rest on that label alone, so work from another account"
            if bond.label == WORKER_BOND
            else "use a bond with another label"
        )
        raise SionError(
            f"{owner.name}'s bond {bond.label} was slashed, and is broken for good; {way_out}"
        )


def check_open(task: Found[Task]) -> None:
    if (status := task.value.status) != "Open":
        raise SionError(
            f"task {short(task.id)} was {status.lower()} at Pulse {task.value.closed_at}"
        )


def _about(
    task: Found[Task], output: bytes, issuer: Wallet, schema: str, subject: str, formula: Formula
) -> Claim:
    """It can be challenged until the reliance on a result settled at the deadline has ended."""
    terms, acceptance = task.value, task.value.acceptance
    check_open(task)
    if task.pulse > terms.deadline:
        raise SionError(f"task {short(task.id)} is past its deadline, Pulse {terms.deadline}")
    valid_for = min(VALID_FOR_MAX, terms.deadline + acceptance.reliance_pulses - task.pulse)
    return Claim(
        issuer.account,
        schema,
        subject,
        payload=task.id + output,
        formula=formula,
        valid_for=valid_for,
        adjudicator=acceptance.adjudicator,
        detection_permille=acceptance.detection_permille,
    )
