"""Making a log's folder anew from an archive, and from what is left of the old one. It blocks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from sion.crypto import merkle
from sion.ledger.logs import LogHead
from sion.memory import notes, proofs
from sion.memory.archive import Copied, Summary, read_archive
from sion.memory.atoms import Atom, Origin, leaf_of
from sion.memory.cipher import BadArchive
from sion.memory.contents import Contents
from sion.memory.damage import Damage
from sion.memory.log import MemoryLog, log_folder
from sion.memory.salvage import Salvage, salvage
from sion.storage.content import open_regular

LOST, CONTINUATION = "lost", "continuation"

_BATCH_BYTES = 4 << 20


@dataclass
class Rebuilt:
    archived: int
    """How many atoms the archive holds."""
    local: Salvage | None
    """None if there was no folder."""
    is_needed: bool = True
    """If not, the folder here is sound and has it all, and nothing was built."""
    has_head: bool = True
    """If not, it can never be committed to the log that it came from."""
    lost: list[int] = field(default_factory=list)
    textless: list[int] = field(default_factory=list)
    """Those whose stub was saved and whose text was not. They now count as erased."""

    @property
    def leaves_some_behind(self) -> bool:
        """Whether the old folder may hold what the new one does not."""
        local = self.local
        return local is not None and bool(
            self.lost or self.textless or not local.is_readable or local.fault is None
        )


def rebuild(
    archive: Path, seeds: Sequence[bytes], log: bytes, head: LogHead, target: Path, by: Origin
) -> Rebuilt:
    """Into `target`, beside which it keeps its scratch. Atoms keep their numbers."""
    summary, edge = check_archive(archive, seeds, log, head)
    folder, scratch = log_folder(log), target.with_name("copy")
    local = salvage(folder, scratch, head, summary, edge) if folder.exists() else None
    if local and local.fault is None and local.size >= summary.size:
        return Rebuilt(summary.size, local, is_needed=False)
    saved, rebuilt = local or Salvage(), Rebuilt(summary.size, local)
    numbers = range(summary.size, max(head.size, saved.size))
    rebuilt.lost = [number for number in numbers if number not in saved.later]
    rebuilt.textless = [
        number for number, atom in saved.later.items() if not (atom.text or number in saved.erased)
    ]

    def finish(contents: Contents) -> None:
        if unexplained := [n for n in sorted(saved.erased) if _is_unexplained(contents, n)]:
            notes.erase_unread(contents, unexplained, "the atom that erased it was lost", by)
        if rebuilt.textless:
            notes.erase_unread(
                contents, rebuilt.textless, "its text was damaged, and no archive had it", by
            )
        rebuilt.has_head = contents.size >= head.size and contents.tree.root(head.size) == head.root
        try:
            proofs.audit(contents, _unborn(head) if rebuilt.lost and not rebuilt.has_head else head)
        except Damage as damage:
            raise BadArchive(f"the log that it gives is not sound: {damage}") from None

    with open_regular(archive) as file, MemoryLog(log, target) as new:
        _, archived = read_archive(file, seeds, log)
        later = map(saved.later.get, range(summary.size, max(saved.later, default=-1) + 1))
        for atoms in (archived, later):
            for batch in _batches(atoms):
                new.write(partial(_append, batch, saved.erased, by))
        if new.read(lambda contents: contents.tree.root(summary.size)) != summary.root:
            raise BadArchive("it changed while it was read")
        new.write(finish)
    return rebuilt


def check_archive(
    archive: Path, seeds: Sequence[bytes], log: bytes, head: LogHead
) -> tuple[Summary, merkle.Frontier]:
    """That all of it decrypts, and has its own root, and the head's if it goes that far."""
    edge, size = merkle.Frontier(), 0
    with open_regular(archive) as file:
        summary, atoms = read_archive(file, seeds, log)
        for size, atom in enumerate(atoms, 1):
            edge.append(leaf_of(atom.stub))
            if size == head.size and edge.root != head.root:
                raise BadArchive("its atoms do not have the root of the head on the ledger")
    if Summary(size, edge.root) != summary:
        raise BadArchive("its atoms do not have the root that it states")
    return summary, edge


def mark_continuation(target: Path, log: bytes, head: LogHead, lost: str, by: Origin) -> None:
    """So that the new log itself says where it came from, and what it lacks."""
    details = {"size": head.size, "root": head.root.hex()}
    atom = Atom(CONTINUATION, f"log-{log.hex()}", "goes on without", lost, by, details=details)
    with MemoryLog(log, target) as new:
        new.write(lambda contents: contents.append(atom))


def _batches(atoms: Iterable[Copied | None]) -> Iterator[list[Copied | None]]:
    batch: list[Copied | None] = []
    size = 0
    for atom in atoms:
        batch.append(atom)
        if (size := size + (len(atom.stub) + len(atom.text or b"") if atom else 0)) > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _append(batch: list[Copied | None], erased: set[int], by: Origin, contents: Contents) -> None:
    for atom in batch:
        if atom is None:  # later atoms name earlier ones by number, so its place is held
            contents.append(Atom(LOST, f"atom-{contents.size}", "was lost", "before a restore", by))
            continue
        contents.append_encoded(atom.stub, None if contents.size in erased else atom.text)
        if atom.pulse is not None:
            proofs.note_commit(contents, contents.size, atom.pulse)


def _is_unexplained(contents: Contents, number: int) -> bool:
    return number < contents.size and not contents.is_erased(number)


def _unborn(head: LogHead) -> LogHead:
    return LogHead(head.writer, head.agent, head.policy, head.committed_at)
