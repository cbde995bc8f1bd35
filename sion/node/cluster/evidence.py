"""The evidence that a node has come by, as files that anyone can check."""

import logging
from pathlib import Path

import msgspec

from sion.api import EvidenceView
from sion.ledger.evidence import Evidence
from sion.node.logs import note, warn
from sion.store.files import write_file

KEPT_PER_VALIDATOR = 4
"""One proves it, and a validator could make any number."""


def keep_evidence(folder: Path, evidence: Evidence) -> None:
    view = EvidenceView.of(evidence)
    path = folder / f"{view.validator[:16]}-{view.height}.json"
    if path.exists() or len(list(folder.glob(f"{view.validator[:16]}-*"))) >= KEPT_PER_VALIDATOR:
        return
    write_file(path, msgspec.json.encode(view))
    message = f"validator {view.validator[:8]} signed two headers for height {view.height}"
    fields = {"validator": view.validator, "height": view.height, "file": str(path)}
    note("evidence", f"{message}; the proof is {path}", logging.ERROR, **fields)


def kept_evidence(folder: Path) -> list[EvidenceView]:
    kept = []
    for path in sorted(folder.glob("*.json")):
        try:
            kept.append(msgspec.json.decode(path.read_bytes(), type=EvidenceView))
        except (msgspec.DecodeError, UnicodeError):
            warn("evidence.unreadable", f"{path} is not evidence, and is left out")
    return kept
