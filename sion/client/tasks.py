"""The claims that settle a task, and what this machine keeps of its specs and outputs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from sion.client.client import Client
from sion.client.lookups import Found
from sion.client.wallets import Wallet
from sion.crypto.bundle import bundle_root, encode_bundle
from sion.crypto.hashing import Domain
from sion.errors import SionError
from sion.ledger.assurance.formulas import Formula
from sion.ledger.bonds import Bond
from sion.ledger.claims import VALID_FOR_MAX, Claim
from sion.ledger.fields import check_text, short
from sion.ledger.tasks import (
    ATTESTATION_SCHEMA,
    RESULT_SCHEMA,
    WORKER_BOND,
    Task,
    attestation_formula,
)
from sion.store.files import sion_home, write_file

DESCRIPTION_BYTES_MAX = 1 << 20
VERIFIER_BOND = "verifier"

_SPEC = Domain("task spec")


async def draft_result(
    client: Client,
    worker: Wallet,
    task: Found[Task],
    output: bytes,
    attestations: Sequence[bytes] = (),
) -> Claim:
    """The claim that `SettleTask` takes, for the output with this digest."""
    bond = await _bond(client, worker, WORKER_BOND)
    if not attestations:  # else the attesters' bonds may carry it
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
    staked = await _bond(client, verifier, bond)
    check_unbroken(verifier, staked)
    formula = attestation_formula(policy, staked.id)
    subject = f"the output for task {short(task.id)} passes"
    return _about(task, output, verifier, ATTESTATION_SCHEMA, subject, formula)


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


def _about(
    task: Found[Task], output: bytes, issuer: Wallet, schema: str, subject: str, formula: Formula
) -> Claim:
    """It can be challenged until the reliance on a result settled at the deadline has ended."""
    terms, acceptance = task.value, task.value.acceptance
    if terms.status != "Open":
        raise SionError(
            f"task {short(task.id)} was {terms.status.lower()} at Pulse {terms.closed_at}"
        )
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


class Spec(Struct, frozen=True, array_like=True):
    """What a task asks for. `check` is the root of files that its verifiers run."""

    description: str
    check: bytes | None = None

    def encode(self) -> bytes:
        check_text("task's description", self.description, DESCRIPTION_BYTES_MAX)
        return msgspec.msgpack.encode(self)

    @property
    def digest(self) -> bytes:
        return _SPEC.digest(self.encode())


class TaskFiles:
    """The ledger has only digests. Each file here is named by its own, and checked against it."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or sion_home() / "tasks"

    def keep_spec(self, description: str, check: Mapping[str, bytes] | None = None) -> Spec:
        root = self._keep("checks", encode_bundle(check)) if check else None
        spec = Spec(description, root)
        write_file(self.folder / "specs" / spec.digest.hex(), spec.encode())
        return spec

    def spec(self, digest: bytes) -> Spec | None:
        path = self.folder / "specs" / digest.hex()
        if path.is_file() and _SPEC.digest(content := path.read_bytes()) == digest:
            return msgspec.msgpack.decode(content, type=Spec)
        return None

    def keep_output(self, content: bytes) -> bytes:
        """Returns its digest, which is its bundle root."""
        return self._keep("outputs", content)

    def output(self, digest: bytes) -> bytes | None:
        path = self.folder / "outputs" / digest.hex()
        if path.is_file() and bundle_root(content := path.read_bytes()) == digest:
            return content
        return None

    def _keep(self, kind: str, content: bytes) -> bytes:
        root = bundle_root(content)
        write_file(self.folder / kind / root.hex(), content)
        return root
