"""Checking a checkpoint's state: its root and supply from its leaves, and its index of keys."""

from sion._native.state import KEY_BYTES, SLOT_RECORD_BYTES
from sion.ledger.auditing import PAGE_SLOTS, StateAudit
from sion.ledger.genesis import Genesis
from sion.ledger.money import format_usd
from sion.ledger.storage import Checkpoint, Storage, page_key
from sion.ops.upkeep.damage import Damage, found_in
from sion.ops.upkeep.folders import DataFolder
from sion.ops.upkeep.indexes import ExpectedIndex


def check_pages(
    copy: DataFolder, storage: Storage, checkpoint: Checkpoint, genesis: Genesis
) -> None:
    header, wrong_uppers = checkpoint.header, list[str]()

    def stored(tier: int, index: int) -> bytes:
        [page] = storage.read_pages([page_key(tier, index)])
        if page is None:
            raise Damage(f"{copy.state} lacks page {tier}/{index}", derived=True)
        return page

    def compare(tier: int, index: int, page: bytes) -> None:
        # Which side is wrong shows only once the root is known.
        if not wrong_uppers and stored(tier, index) != page:
            wrong_uppers.append(f"{tier}/{index}")

    audit = StateAudit(compare)
    slots = ExpectedIndex(copy.index / "slots", header.height, SLOT_RECORD_BYTES)
    with found_in(copy.path, derived=True):
        for first in range(0, checkpoint.state_size, PAGE_SLOTS):
            leaves = enumerate(audit.add(stored(0, first // PAGE_SLOTS)), first)
            slots.add(b"".join(_slot_record(leaf, slot) for slot, leaf in leaves if slot))
    if (audit.finish(), audit.size) != (header.state_root, checkpoint.state_size):
        raise Damage(
            f"the objects in {copy.state} do not give the state root of block {header.height}",
            derived=True,
        )
    if wrong_uppers:
        raise Damage(f"page {wrong_uppers[0]} in {copy.state} is damaged", derived=True)
    if audit.supply != genesis.supply:
        raise Damage(
            f"the objects in {copy.state} hold {format_usd(audit.supply)} USD at block "
            f"{header.height}, and genesis made {format_usd(genesis.supply)}"
        )
    slots.check("the state's keys")


def _slot_record(leaf: bytes, slot: int) -> bytes:
    return leaf[:KEY_BYTES] + slot.to_bytes(SLOT_RECORD_BYTES - KEY_BYTES, "big")
