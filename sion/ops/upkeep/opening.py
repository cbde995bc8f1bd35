"""Opening a private copy of a folder, whose bytes may be anything."""

from contextlib import closing

import lmdb.verify

from sion.crypto.verifier import BatchVerifier
from sion.ledger.chain import Chain, Limits
from sion.ledger.genesis import Genesis
from sion.ledger.headers import HEADER_BYTES, BadProof, Header
from sion.ledger.storage import read_genesis
from sion.node.cluster.seals import Seals
from sion.node.devnet import validator_keys
from sion.ops.upkeep.damage import Damage
from sion.ops.upkeep.folders import GENESIS, SEED, DataFolder
from sion.store.log import FIRST_RECORD, AppendLog

# Half of a node's, beside which this may run.
_LIMITS = Limits(tail_bytes=64 << 20, resident_bytes=256 << 20)


def vetted_genesis(copy: DataFolder) -> Genesis:
    """Comes before anything maps the state's file, where a broken page could kill the process."""
    genesis = read_genesis(copy.path)
    with closing(AppendLog(copy.log)) as log:
        first = Header.decode(log.check(FIRST_RECORD)[:HEADER_BYTES])
    if genesis is None or genesis.chain_id != first.chain_id:
        raise Damage(f"{copy.path / GENESIS} is not the genesis of the chain in {copy.log}")
    if (path := copy.state / "data.mdb").exists():
        try:
            problems = lmdb.verify.verify(str(path), subdir=False)  # type: ignore[no-untyped-call]
        except lmdb.verify.VerifyError as error:
            problems = [str(error)]
        if problems:
            raise Damage(f"{path} is damaged ({problems[0]})", derived=True)
    return genesis


def open_chain(copy: DataFolder, genesis: Genesis) -> Chain:
    """Runs the blocks after the checkpoint again, each of which must give its stored header."""
    try:
        return Chain(copy.chain, genesis, _LIMITS)
    except ValueError as error:
        raise Damage(f"a block in {copy.log} cannot be run again ({error})") from None


def check_signers(copy: DataFolder, genesis: Genesis, head: Header) -> int:
    """Follows the handovers from genesis to the seal, and returns how many certificates held.

    A solo node keeps none. It has its validators' seed instead.
    """
    validators = genesis.first_validators
    if copy.solo:
        keys = validator_keys(copy.path / SEED, len(validators.members))
        if [each.public.encoded for each in keys] != [each.keys for each in validators.members]:
            raise Damage(f"{copy.path / SEED} does not give this chain's validators")
        return 0
    seals, verifier, count = Seals(copy.chain), BatchVerifier(), 0
    seal = seals.latest()
    if (seal.certificate.header != head) if seal else head.height:
        raise Damage(f"{copy.chain / 'seal'} is not the seal of block {head.height}")
    try:
        while True:
            part = "seal"
            if seal and seal.certificate.signatures and validators.epoch == head.epoch:
                seal.certificate.check(genesis.chain_id, validators, verifier)
                count += 1
            if validators.digest == head.next_validators:
                return count
            part = f"epochs/{validators.epoch}"
            handover = seals.handover(validators.epoch)
            handover.check(genesis.chain_id, validators, verifier)
            validators, count = handover.successors, count + 1
    except BadProof as error:
        raise Damage(f"{copy.chain / part} does not hold up: {error}") from None
