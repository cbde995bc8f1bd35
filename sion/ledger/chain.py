"""A chain: executes blocks against its state, commits them, and recovers after a crash."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from sion._native.block import REPEAT, BlockBuilder
from sion._native.envelope import Decoder, Envelope
from sion._native.state import State
from sion._native.validator import Validator
from sion.crypto import merkle
from sion.crypto.hashing import NO_DIGEST
from sion.crypto.keys import ACCOUNT, KeyPolicy
from sion.errors import SionError
from sion.ledger.catalog import OPERATIONS
from sion.ledger.claims import CLAIM, receipt_terms
from sion.ledger.genesis import Genesis
from sion.ledger.headers import HEADER_BYTES, Header, beacon_after
from sion.ledger.history import unsigned_entries
from sion.ledger.objects import TREASURY, Kind
from sion.ledger.operations import Operation
from sion.ledger.outcomes import RECEIPT, Outcome
from sion.ledger.refusals import Refusal
from sion.ledger.rules import Rules
from sion.ledger.schedule import EXPIRIES, ROUNDS, ProcessDue, Queue
from sion.ledger.storage import Checkpoint, Snapshot, Storage
from sion.ledger.transactions import PROTOCOL_VERSION, ChainDomains, Transaction
from sion.ledger.validators import IN_FORCE, SetValidators, ValidatorSet
from sion.store.files import StoreError
from sion.store.log import FIRST_RECORD, FRAME_BYTES

_CODES = {refusal.label: refusal.value for refusal in Refusal}
_NO_ENTRIES = (4).to_bytes(4, "little")


class BrokenInvariant(SionError):
    """The ledger has a bug or its memory is damaged. The block is not committed."""


@dataclass(frozen=True)
class Limits:
    """A checkpoint starts when the log's tail reaches either size. Blocks wait at 1.5 times."""

    tail_bytes: int = 128 << 20
    tail_blocks: int = 2048
    resident_bytes: int = 512 << 20
    """Above this, the state's saved pages leave memory."""


@dataclass(frozen=True)
class Block:
    """An executed block. It has no header if it kept nothing, and then changes nothing."""

    header: Header | None
    built: BlockBuilder
    ledgers_own: int = 0
    """How many of its first transactions nobody submitted."""


class Chain:
    """One thread executes and one commits, in the same order, and any may read.

    After any error from those two, the state in memory is unusable and the chain must be closed.
    What was committed is safe.
    """

    head: Header
    """The newest executed header, which may not be durable yet."""
    next_round: int | None
    """The Pulse at which a storage round next begins. A node seals a block then."""
    validators: ValidatorSet
    """Those who sign the header after `head`."""
    _log_end: int

    def __init__(
        self,
        folder: Path,
        genesis: Genesis,
        limits: Limits | None = None,
        final_height: int | None = None,
    ) -> None:
        """Stored blocks above `final_height` are dropped."""
        self.genesis = genesis
        self.domains = ChainDomains(genesis.chain_id)
        self.decoder = Decoder(self.domains.transaction.key, ACCOUNT.key, _CODES, OPERATIONS)
        self._limits = limits or Limits()
        self._lock = threading.Lock()
        self._broken = False
        self._confirming = threading.Lock()
        self._final_height = 0
        self._stored_validators: bytes | None = None
        self._held: Snapshot | None = None
        """Taken, and waiting for its block to be final."""
        self._storage = Storage(folder, self.domains)
        self.history = self._storage.history
        try:
            self._recover(final_height)
        except BaseException:
            self._storage.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, *, checkpoint: bool = True) -> None:
        """Saves a checkpoint first if it can, so that the next start has nothing to replay."""
        try:
            if checkpoint and not self._broken and self.head.height == self._final_height:
                self._storage.wait()
                self.request_checkpoint()
                self._storage.wait()
        finally:
            self._storage.close()

    def execute(
        self,
        envelopes: Sequence[Envelope],
        time_ms: int,
        *,
        even_if_empty: bool = False,
        entropy: bytes = b"",
        successors: ValidatorSet | None = None,
    ) -> Block:
        """Runs admitted envelopes as the next block. Nothing is durable before `commit`.

        `entropy` goes into the beacon. Without it, a storage provider could foresee its challenges.
        With `successors`, the block ends its epoch.
        """
        self._wait_for_room()
        time_ms = max(time_ms, self.head.time_ms)
        with self._exclusive():
            beacon, pulse = beacon_after(self.head.digest, entropy), self.genesis.pulse_at(time_ms)
            own: list[Operation] = [ProcessDue(beacon)] if self._has_due_work(pulse) else []
            own += [SetValidators(successors)] if successors else []
            built = self._run([*(self._unsigned(each, pulse) for each in own), *envelopes], time_ms)
            if not (built.transactions or even_if_empty):
                self._state.seal()  # forgets the absent keys that were looked up
                return Block(None, built)
            self._seal(built, time_ms, beacon)
            return Block(self.head, built, len(own))

    def run_again(self, record: bytes) -> Block:
        """Runs a block from a log, without its signatures. The caller compares the headers."""
        self._wait_for_room()
        header = Header.decode(record[:HEADER_BYTES])
        with self._exclusive():
            envelope = self.decoder.restore(record[HEADER_BYTES:], header.transactions)
            built = self._run([envelope], header.time_ms)
            self._seal(built, header.time_ms, header.beacon)
            return Block(self.head, built)

    def rejections(self, envelopes: Sequence[Envelope]) -> list[bytes]:
        """The outcomes of envelopes that admission rejected, for which no block is needed."""
        with self._exclusive():
            outcomes = self._run(envelopes, self.head.time_ms).outcomes
            self._state.seal()
            return outcomes

    def commit(self, block: Block, *, final: bool = True) -> list[bytes]:
        """Makes a block durable. Returns each envelope's outcomes, as MessagePack.

        One that is not final yet needs `confirm`.
        """
        if block.header:
            self._storage.log.append([block.header.encode(), block.built.entries])
            if final:
                self.confirm(block.header.height)
        outcomes = block.built.outcomes
        for index in block.built.repeating:
            outcomes[index] = self._with_first_outcomes(outcomes[index])
        return outcomes[block.ledgers_own :]

    def confirm(self, height: int) -> None:
        """Says that the blocks to this one are durable and final. A checkpoint holds no others."""
        with self._confirming:
            self._final_height = max(self._final_height, height)
            if self._held and self._held.checkpoint.header.height <= self._final_height:
                held, self._held = self._held, None
                self._storage.start_saving(held)

    def request_checkpoint(self) -> None:
        """Starts one at `head`, unless there is one or another is under way."""
        with self.reading():
            if self._saved and self.head.height > self._snapshot_height:
                self._hold_snapshot()
        self.confirm(0)

    @contextmanager
    def reading(self) -> Iterator[tuple[State, Header]]:
        """The state between two blocks, and its header, which may not be durable yet."""
        with self._lock:
            if self._broken:
                raise StoreError("the chain has stopped after an error")
            yield self._state, self.head
            self._trim()

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        with self._lock:
            if self._broken:
                raise StoreError("the chain has stopped after an error")
            self._broken = True
            yield
            self._broken = False

    # Blocks

    def _has_due_work(self, pulse: int) -> bool:
        dues = self._next_due(EXPIRIES), self.next_round
        return any(due is not None and due <= pulse for due in dues)

    def _unsigned(self, operation: Operation, pulse: int) -> Envelope:
        transaction = Transaction(TREASURY, operation, pulse, 0, nonce=bytes(16))
        return self.decoder.restore(unsigned_entries(transaction), 1)

    def _next_due(self, queue: Queue) -> int | None:
        waiting = queue.waiting(self._state.get, self._state.next_key)
        return next((pulse for pulse, _ in waiting), None)

    def _run(self, envelopes: Sequence[Envelope], time_ms: int) -> BlockBuilder:
        pulse = self.genesis.pulse_at(time_ms)
        executed = self._storage.digests.runs
        rules = Rules(self._state, self._validator, pulse)
        return self._validator.execute(envelopes, self.head.height + 1, pulse, executed, rules)

    def _seal(self, built: BlockBuilder, time_ms: int, beacon: bytes) -> None:
        height, epoch = self.head.height + 1, self.validators.epoch
        state_root = self._seal_state(height, money_created=0)
        self._storage.digests.add(built.digest_records, built.horizon)
        self._storage.accounts.add(built.account_records)
        header = msgspec.structs.replace(
            self.head,
            epoch=epoch,
            height=height,
            time_ms=time_ms,
            pulse=self.genesis.pulse_at(time_ms),
            transactions=built.transactions,
            claims=built.claims,
            beacon=beacon,
            state_root=state_root,
            claims_root=built.claims_root,
            receipts_root=built.receipts_root,
            next_validators=self._validators_digest,
            history_root=self.history.root,
        )
        self._advance(header, built.entries)
        if (self._trim() or self._tail_fill() >= 1) and self._saved:
            self._hold_snapshot()

    def _seal_genesis(self) -> None:
        for key, value in self.genesis.objects():
            self._state.put(key, value)
        header = Header(
            version=PROTOCOL_VERSION,
            chain_id=self.domains.chain_id,
            epoch=0,
            height=0,
            time_ms=self.genesis.time_ms,
            pulse=0,
            transactions=0,
            claims=0,
            beacon=beacon_after(self.domains.chain_id),
            state_root=self._seal_state(0, money_created=self.genesis.supply),
            claims_root=merkle.EMPTY_ROOT,
            receipts_root=merkle.EMPTY_ROOT,
            next_validators=self._validators_digest,
            history_root=merkle.EMPTY_ROOT,
        )
        self._advance(header, _NO_ENTRIES)

    def _seal_state(self, height: int, money_created: int) -> bytes:
        root, new_slots, created = self._state.seal()
        if created != money_created:
            raise BrokenInvariant(
                f"block {height} would change the money supply by {created - money_created} "
                "micro-USD, so it was not committed; please report this"
            )
        self._storage.slots.add(new_slots)
        self._state.slots = self._storage.slots.runs
        self._read_state()
        return root

    def _read_state(self) -> None:
        self.next_round = self._next_due(ROUNDS)
        if (stored := self._state.get(Kind.VALIDATORS.key(IN_FORCE))) != self._stored_validators:
            self.validators = (
                ValidatorSet.decode(stored) if stored else self.genesis.first_validators
            )
            self._stored_validators, self._validators_digest = stored, self.validators.digest

    def _advance(self, header: Header, entries: bytes) -> None:
        self.history.add(header, self._log_end)
        self._log_end += FRAME_BYTES + HEADER_BYTES + len(entries)
        self.head = header

    def _with_first_outcomes(self, encoded: bytes) -> bytes:
        return msgspec.msgpack.encode(
            [
                self.history.entry(each.height, each.index).outcome if each.code == REPEAT else each
                for each in msgspec.msgpack.decode(encoded, type=list[Outcome])
            ]
        )

    # Checkpoints

    @property
    def _saved(self) -> bool:
        """Whether the last snapshot taken has become the checkpoint."""
        checkpoint = self._storage.checkpoint
        return (checkpoint.header.height if checkpoint else -1) == self._snapshot_height

    def _tail_fill(self) -> float:
        return max(
            (self._log_end - self._snapshot_log_end) / self._limits.tail_bytes,
            (self.head.height - self._snapshot_height) / self._limits.tail_blocks,
        )

    def _trim(self) -> bool:
        """Returns whether the state is still too large, which only a checkpoint can mend."""
        if self._state.resident_bytes > self._limits.resident_bytes and self._saved:
            self._state.evict()
            return self._state.resident_bytes > self._limits.resident_bytes // 2
        return False

    def _wait_for_room(self) -> None:
        self._storage.check()
        if self._tail_fill() >= 1.5:
            self._storage.wait()

    def _hold_snapshot(self) -> None:
        self._snapshot_height, self._snapshot_log_end = self.head.height, self._log_end
        checkpoint = Checkpoint(self.head, self._state.size, self._log_end)
        self._held = self._storage.snapshot(checkpoint, self._state.take_unsaved_pages())

    # Starting

    def _recover(self, final_height: int | None) -> None:
        """Opens the last checkpoint and runs the blocks after it again, saving as it goes."""
        storage, checkpoint = self._storage, self._storage.checkpoint
        self._snapshot_height = checkpoint.header.height if checkpoint else -1
        self._log_end = self._snapshot_log_end = checkpoint.log_end if checkpoint else FIRST_RECORD
        if checkpoint:
            self.head = checkpoint.header
            self._open_state(checkpoint.state_size, self.head.state_root)
            self._read_state()
        else:
            self._open_state(0, NO_DIGEST)
            self._seal_genesis()
        if self.head.chain_id != self.domains.chain_id:
            raise StoreError(f"{storage.log.path.parent} holds the blocks of another genesis")
        if checkpoint and checkpoint.log_end < storage.log.path.stat().st_size:
            self.history.check_end(self.head.height, checkpoint.log_end)

        for record in storage.log.recover(self._snapshot_log_end):
            header = Header.decode(record[:HEADER_BYTES])
            if final_height is not None and header.height > final_height:
                storage.log.cut(self._log_end)
                break
            if header.height:
                self.run_again(record)
            if self.head != header:
                raise StoreError(
                    f"block {header.height} in {storage.log.path} does not give its own header "
                    "when run again; the folder is damaged or mixes two chains"
                )
            self.confirm(header.height)
        if storage.log.end == FIRST_RECORD:
            storage.log.append([self.head.encode(), _NO_ENTRIES])
        self.confirm(self.head.height)

    def _open_state(self, size: int, root: bytes) -> None:
        self._state = State(size, root, self._storage.slots.runs, self._storage.read_pages)
        self._validator = Validator(
            self._state,
            codes=_CODES,
            treasury=TREASURY,
            faucet=self.genesis.faucet,
            account_key=ACCOUNT.key,
            claim_key=CLAIM.key,
            receipt_key=RECEIPT.key,
            receipt_terms={policy: receipt_terms(policy) for policy in KeyPolicy},
        )
