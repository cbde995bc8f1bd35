"""Task Charters: money in escrow for a result that passes a rule fixed in advance."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

from sion.crypto.hashing import Domain
from sion.crypto.keys import KeyPolicy
from sion.ledger.assurance.formulas import (
    Atom,
    Formula,
    Reference,
    all_of,
    any_of,
    signature_formula,
)
from sion.ledger.assurance.policies import Policy
from sion.ledger.claims import VALID_FOR_MAX
from sion.ledger.events import TRUST_TOPIC, Event
from sion.ledger.fields import (
    Amount,
    Id,
    InvalidOperation,
    Pulse,
    check_amount,
    check_range,
    check_set,
)
from sion.ledger.objects import Kind, Record
from sion.ledger.operations import Operation

RESULT_SCHEMA = "task.result/v1"
ATTESTATION_SCHEMA = "task.attestation/v1"
WORKER_BOND = "task-worker"
VERIFIERS_MAX = 16
REQUIRED_CLAIMS_MAX = 16

_TASK = Domain("task")

TaskStatus = Literal["Open", "Settled", "Cancelled"]


def task_id(transaction: bytes) -> bytes:
    """The id of the task that a transaction posts."""
    return _TASK.digest(transaction)


class Acceptance(Struct, frozen=True, array_like=True):
    """What a result must meet. The three lists are sorted."""

    requires: tuple[Id, ...] = ()
    """Claims that the result must rest on."""
    verifiers: tuple[Id, ...] = ()
    must_attest: tuple[Id, ...] = ()
    min_attestations: int = 0
    policy: Policy = field(default_factory=Policy)
    adjudicator: Id | None = None
    detection_permille: int = 900
    """The most that a result may declare."""
    reliance_pulses: int = 1000
    """How long the result's backing stays reserved for whoever paid."""

    def __post_init__(self) -> None:
        check_set("required claims", self.requires, REQUIRED_CLAIMS_MAX)
        check_set("verifiers", self.verifiers, VERIFIERS_MAX)
        check_set("verifiers", self.must_attest, VERIFIERS_MAX)
        if not set(self.must_attest) <= set(self.verifiers):
            raise InvalidOperation("whoever must attest must be among the task's verifiers")
        if not 0 <= self.min_attestations <= len(self.verifiers):
            raise InvalidOperation(
                f"{self.min_attestations} attestations cannot come from {len(self.verifiers)} "
                "verifiers; name more of them, or ask for fewer"
            )
        check_range("detection in permille", self.detection_permille, 0, 1000)
        check_range("the reliance in Pulses", self.reliance_pulses, 1, VALID_FOR_MAX)

    @property
    def attestations_needed(self) -> int:
        return max(self.min_attestations, len(self.must_attest))

    def result_formula(
        self, policy: KeyPolicy, worker_bond: bytes, attestations: Sequence[bytes]
    ) -> Formula:
        """To pass off a false result, the worker and every attester must all lose their bonds."""
        backers = any_of(Atom(worker_bond), *map(Reference, attestations))
        return all_of(signature_formula(policy), backers, *map(Reference, self.requires))


def attestation_formula(policy: KeyPolicy, verifier_bond: bytes) -> Formula:
    return all_of(signature_formula(policy), Atom(verifier_bond))


class Task(Record, frozen=True):
    kind = Kind.TASK
    poster: Id
    agent: Id | None
    """The agent whose budget paid for it."""
    refund_to: Id
    """The poster, or that agent's backer."""
    spec: Id
    worker: Id | None
    """None for a bounty, until someone settles it."""
    amount: Amount
    deadline: Pulse
    acceptance: Acceptance
    status: TaskStatus = "Open"
    closed_at: Pulse | None = None
    result: Id | None = None
    output: Id | None = None
    reservation: Id | None = None

    @property
    def money(self) -> int:
        return self.amount if self.status == "Open" else 0


class PostTask(Operation, frozen=True):
    """Escrows `amount` from the sender's balance, or from `agent`'s budget within its charter."""

    code = 20
    spec: Id
    amount: Amount
    deadline: Pulse
    worker: Id | None = None
    acceptance: Acceptance = field(default_factory=Acceptance)
    agent: Id | None = None

    def __post_init__(self) -> None:
        check_amount(self.amount)
        if self.worker in self.acceptance.verifiers:
            raise InvalidOperation("a task's worker cannot also be one of its verifiers")


class SettleTask(Operation, frozen=True):
    """Takes the escrow for the sender's result claim."""

    code = 21
    task: Id
    result: Id
    attestations: tuple[Id, ...] = ()

    def __post_init__(self) -> None:
        check_range("the number of attestations", len(self.attestations), 0, VERIFIERS_MAX)


class CancelTask(Operation, frozen=True):
    code = 22
    task: Id


class TaskEvent(Event, frozen=True):
    task: Id
    poster: Id
    refund_to: Id
    worker: Id | None
    amount: Amount

    def accounts(self) -> tuple[bytes, ...]:
        return self.poster, self.refund_to, self.worker or self.poster


class TaskPosted(TaskEvent, frozen=True, tag="task.posted"):
    deadline: Pulse
    agent: Id | None


class TaskSettled(TaskEvent, frozen=True, tag="task.settled"):
    result: Id
    reservation: Id

    def topic(self) -> bytes | None:
        return TRUST_TOPIC


class TaskCancelled(TaskEvent, frozen=True, tag="task.cancelled"):
    by: Id

    def topic(self) -> bytes | None:
        return TRUST_TOPIC
