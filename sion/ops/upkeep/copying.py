"""A consistent copy of a folder whose node may be running.

The order of reading is the reverse of the node's writing: the checkpoint, its runs, the seal, the
handovers, and last the log. So each part covers those before it. Files are opened before any is
copied, since a merge may delete a run at any time.
"""

import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import msgspec

from sion.errors import SionError
from sion.ledger.headers import HEADER_BYTES, Handover, Header
from sion.ledger.storage import STORAGE_VERSION, Checkpoint
from sion.node.cluster.seals import Seal, Seals
from sion.ops.upkeep import state_reader
from sion.ops.upkeep.damage import Damage, found_in
from sion.ops.upkeep.folders import GENESIS, INDEXES, SEED, DataFolder
from sion.store.files import check_version, write_file
from sion.store.log import FIRST_RECORD, AppendLog

ATTEMPTS_MAX = 100

_CHUNK_BYTES = 1 << 20
_RUN_NAME = re.compile(r"(\d+)-(\d+)\.run")
# One merge can hide a run from a listing. It cannot do so again and again at one checkpoint.
_MISSES_MAX = 3


@dataclass(frozen=True)
class _Moment:
    checkpoint: Checkpoint | None
    state: Iterator[bytes]
    runs: dict[Path, IO[bytes]]
    seal: Seal | None
    handovers: list[Handover]
    log: IO[bytes]
    answered_height: int


class _NoRun(Exception):
    def __init__(self, folder: Path, height: int, checkpoint: Checkpoint) -> None:
        self.what, self.checkpoint = f"{folder} has no run for height {height}", checkpoint


def copy_chain(source: DataFolder, path: Path) -> Header:
    """Copies it into an empty folder, and returns the newest header there."""
    copy = DataFolder(path, source.solo)
    for name in (GENESIS, SEED) if source.solo else (GENESIS,):
        if not (source.path / name).exists():
            raise Damage(f"{source.path / name} is missing")
        write_file(path / name, (source.path / name).read_bytes())
    with _one_moment(source) as moment:
        if moment.checkpoint:
            write_file(copy.state / "data.mdb", moment.state)
        for run, file in moment.runs.items():
            write_file(path / run.relative_to(source.path), chunks(file))
        write_file(copy.log, chunks(moment.log, os.fstat(moment.log.fileno()).st_size))
    seals = Seals(copy.chain)
    for handover in moment.handovers:
        seals.save_handover(handover)
    if moment.seal:
        seals.save(moment.seal)
    with found_in(source.path, path):
        head = _keep_final_blocks(copy, moment)
    if head is None:
        raise _no_blocks(source)
    return head


def bytes_to_copy(source: DataFolder) -> int:
    total = 0
    for path in (source.log, source.state / "data.mdb", *source.index.glob("*/*.run")):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def chunks(file: IO[bytes], size: int = sys.maxsize) -> Iterator[bytes]:
    while chunk := file.read(min(size, _CHUNK_BYTES)):
        size -= len(chunk)
        yield chunk


def covering_runs(folder: Path, height: int) -> Iterator[tuple[int, Path]]:
    """The widest runs from height 0 on, each after its last height. A gap ends them early."""
    names = (_RUN_NAME.fullmatch(path.name) for path in folder.glob("*.run"))
    spans = sorted((int(name[1]), int(name[2])) for name in names if name)
    widest = {first: last for first, last in spans if first <= last <= height}
    first = 0
    while (last := widest.get(first)) is not None:
        yield last, folder / f"{first}-{last}.run"
        first = last + 1


@contextmanager
def _one_moment(source: DataFolder) -> Iterator[_Moment]:
    misses: Counter[int] = Counter()
    for _ in range(ATTEMPTS_MAX):
        with ExitStack() as stack:
            try:
                moment = _open_files(source, stack)
            except _NoRun as miss:
                misses[miss.checkpoint.log_end] += 1
                if misses[miss.checkpoint.log_end] == _MISSES_MAX:
                    raise Damage(miss.what, derived=True) from None
                continue
            # A snapshot or a restore may have put another chain in its place meanwhile.
            if os.path.samestat(os.fstat(moment.log.fileno()), source.log.stat()):
                yield moment
                return
    raise SionError(
        f"the files in {source.chain} changed under each of {ATTEMPTS_MAX} attempts to open them; "
        "try again, if need be with the node stopped"
    )


def _open_files(source: DataFolder, stack: ExitStack) -> _Moment:
    if not source.log.exists():
        if source.state.exists():
            raise Damage(f"{source.log} is missing")
        raise _no_blocks(source)
    log = stack.enter_context(source.log.open("rb"))
    checkpoint, state = _open_state(source.state, stack)
    runs: dict[Path, IO[bytes]] = {}
    if checkpoint:
        for name in INDEXES:
            runs |= _open_runs(source.index / name, checkpoint, stack)
    if source.solo:
        return _Moment(checkpoint, state, runs, None, [], log, source.signed_height())
    seals = Seals(source.chain)
    with found_in(source.path):
        seal = seals.latest()
        height = seal.certificate.header.height if seal else 0
        names = (path.name for path in (source.chain / "epochs").glob("*"))
        handovers = [seals.handover(int(name)) for name in names if name.isdecimal()]
    final = [each for each in handovers if each.certificate.header.height <= height]
    return _Moment(checkpoint, state, runs, seal, final, log, height)


def _open_state(folder: Path, stack: ExitStack) -> tuple[Checkpoint | None, Iterator[bytes]]:
    path = folder / "data.mdb"
    if not path.exists() or path.stat().st_size == 0:
        return None, iter(())
    path.open("rb").close()  # so that a lack of permission is not taken for damage
    reader = subprocess.Popen(
        [sys.executable, "-P", state_reader.__file__, str(folder)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    stack.enter_context(reader)
    output, errors = reader.stdout, reader.stderr
    assert output
    assert errors

    def check_ending() -> None:
        cause = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        cause = cause.removeprefix(f"{folder}: ") or "it is cut short, or a page is broken"
        if reader.wait() == state_reader.HINDERED:
            raise SionError(f"cannot read {folder}: {cause}")
        if reader.returncode:
            raise Damage(f"{path} cannot be read ({cause})", derived=True)

    def copy() -> Iterator[bytes]:
        yield from chunks(output)
        check_ending()

    lines = output.readline(), output.readline()
    if not lines[1]:
        check_ending()
    version, stored = (bytes.fromhex(line.decode()) for line in lines)
    if not stored:
        return None, iter(())
    try:
        check_version(folder, int(version), STORAGE_VERSION)
        return msgspec.msgpack.decode(stored, type=Checkpoint), copy()
    except (ValueError, msgspec.DecodeError):
        raise Damage(f"the checkpoint in {folder} cannot be read", derived=True) from None


def _open_runs(folder: Path, checkpoint: Checkpoint, stack: ExitStack) -> dict[Path, IO[bytes]]:
    files: dict[Path, IO[bytes]] = {}
    covered = -1
    with suppress(FileNotFoundError):
        for last, path in covering_runs(folder, checkpoint.header.height):
            files[path], covered = stack.enter_context(path.open("rb")), last
    if covered < checkpoint.header.height:
        raise _NoRun(folder, covered + 1, checkpoint)
    return files


def _keep_final_blocks(copy: DataFolder, moment: _Moment) -> Header | None:
    """Reads the copied log through, and cuts off what is unfinished or above the seal."""
    head = None
    with closing(AppendLog(copy.log)) as log:
        for record in log.recover(FIRST_RECORD):
            head = Header.decode(record[:HEADER_BYTES])
            if len(record) == HEADER_BYTES and not moment.checkpoint:
                raise Damage(f"{copy.state} is gone, and a log from a snapshot cannot rebuild it")
            if not copy.solo and head.height == moment.answered_height:
                log.cut(log.end)
                break
    height, saved = (head.height if head else 0), moment.checkpoint
    if height < moment.answered_height:
        raise Damage(
            f"{copy.log} is whole only to block {height}, "
            f"but block {moment.answered_height} was certified"
        )
    if saved and saved.header.height > height:
        part = copy.log if copy.solo else copy.chain / "seal"
        raise Damage(
            f"{part} ends at block {height}, before the checkpoint at {saved.header.height}"
        )
    if moment.seal and moment.seal.certificate.header != head:
        raise Damage(f"{copy.chain / 'seal'} is of another block {height} than the log has")
    return head


def _no_blocks(folder: DataFolder) -> SionError:
    return SionError(f"{folder.path} holds no blocks yet; start its node first")
