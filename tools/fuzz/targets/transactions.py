"""Running transactions whose signatures are taken as good: the ledger must agree with the model.

An input names a moment and a signer, says whether it is a batch, and has the bodies.
"""

import pickle
import struct

import msgspec
from msgspec.structs import replace

from sion._native.block import REPEAT
from sion._native.runs import RunSet, sorted_run
from sion._native.state import SLOT_RECORD_BYTES
from sion.ledger.catalog import LEDGERS_OWN
from sion.ledger.outcomes import Outcome, Result
from sion.ledger.transactions import Transaction, frame
from targets import CUT, tight
from targets._moments import DECODER, DOMAINS, GENESIS, simulate
from tests.ledger import mirror
from tests.ledger.harness import keys, leaves_of
from tests.ledger.model import Model
from tests.ledger.model.envelopes import SIGNATURE_BYTES, read_envelope
from tests.ledger.model.world import Refused
from tests.ledger.traffic import NAMES, TRADERS

CHOICES = struct.Struct("BB?")
SIGNERS = [keys(name).public for name in (*NAMES, *TRADERS)]
POSITIONS = {signer.digest: position for position, signer in enumerate(SIGNERS)}
MODEL = Model(GENESIS)


def prepare(random):
    moments, seeds = [], []
    for at, (moment, sent, _) in enumerate(simulate(random)):
        moments.append(moment)
        for raw in sent:
            if (plain := read(raw)) and plain.signer in POSITIONS:
                bodies = (replace(each.transaction, keys=None).encode() for each in plain.members)
                choices = CHOICES.pack(at, POSITIONS[plain.signer], plain.batched)
                seeds.append(choices + CUT.join(bodies))
    return moments, [seed for seed in seeds if len(seed) < 4096]


def read(raw):
    try:
        return read_envelope(raw, DOMAINS.transaction)
    except Refused:
        return None


def sealed(world, signer, batched, bodies):
    """The envelope around them, with the right keys and blank signatures."""
    front = struct.pack("<BBH32sB", 1, batched, len(bodies), signer.digest, signer.policy)
    parts = [front, frame(bodies), bytes(SIGNATURE_BYTES[signer.policy])]
    for body in bodies:
        for account in Transaction.decode(body).consenting:
            consenter = SIGNERS[POSITIONS.get(world.keys_of(account), 0)]
            parts += consenter.encoded, bytes(SIGNATURE_BYTES[consenter.policy])
    return tight(b"".join(parts))


def check(moments, data):
    at, signer, batched = CHOICES.unpack_from(data.ljust(CHOICES.size))
    moment, bodies = moments[at % len(moments)], data[CHOICES.size :].split(CUT)
    try:
        if any(Transaction.decode(body).operation.code in LEDGERS_OWN for body in bodies):
            return
    except ValueError:
        return
    MODEL.world, MODEL.executed = pickle.loads(moment.world), {}
    raw = sealed(MODEL.world, SIGNERS[signer % len(SIGNERS)], batched, bodies)
    if not (plain := read(raw)) or any(each.digest in moment.executed for each in plain.members):
        return

    envelopes = DECODER.decode([raw])
    state, built = moment.run(envelopes)
    _, new_slots, money_created = state.seal()
    assert money_created == 0
    first = {}
    outcomes = msgspec.msgpack.decode(built.outcomes[0], type=list[Outcome])
    for member, outcome in zip(plain.members, outcomes, strict=True):
        if outcome.code == REPEAT:
            outcome = first[outcome.digest]
        first[outcome.digest], expected = outcome, MODEL.run(plain, member)
        assert (outcome.code, outcome.fee) == (expected.code, expected.fee)
        for event in Result(member.transaction, outcome).events:
            event.listed_under()
        assert outcome.ok or outcome.reason

    # Comparing every object takes longer than all the rest, so one input in eight has it.
    if plain.members[0].digest[0] < 32:
        state.slots = RunSet([sorted_run(moment.saved.slots + new_slots, SLOT_RECORD_BYTES)])
        assert mirror.comparable(dict(leaves_of(state))) == mirror.objects_of(MODEL.world)
