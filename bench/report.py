"""The figures of one benchmark run, as a table and as .benchmarks/ratios.json."""

import glob
import json
from dataclasses import dataclass, field
from pathlib import Path

# name: (first target, tuned target)
TARGETS = {
    "mldsa_warm": (2.5, 4.5),
    "mldsa_cold": (1.3, 2.5),
    "slhdsa_verify": (3, 5.5),
    "slhdsa_sign": (3, 6),
    "merkle_small": (15, 30),
    "merkle_bundle": (0.6, 0.85),
    "ledger_batch": (2, 6),
    "ledger_single": (0.8, 2),
    "ledger_dual": (4, 7),
    "ledger_scale": (0.2, 0.5),
    "node_http": (0.4, 0.7),
    "node_latency": (0.25, 0.5),
    "cluster": (0.3, 0.6),
    "bm25_query": (1, 2),
    "bm25_index": (0.7, 1.2),
    "trust_http": (0.15, 0.5),
    "watches": (0.3, 0.6),
    "cli_start": (0.5, 0.7),
}

REGRESSION = 0.75
"""A ratio under this share of a saved one has fallen by more than a machine drifts."""


def saved_ratios(folder: Path, run: str) -> dict[str, float]:
    """Of the newest run that pytest-benchmark saved whose file name starts so, or of the last.

    Its own comparison is of times, which drift, and here are of amounts that are chosen anew.
    """
    found = folder.glob(f"*/{'' if run == 'last' else glob.escape(run)}*.json")
    if (path := max(found, key=lambda each: each.name, default=None)) is None:
        raise LookupError(f"{folder} has no saved run {run!r}; `pytest-benchmark list` names them")
    infos = (each["extra_info"] for each in json.loads(path.read_text())["benchmarks"])
    return {info["row"]: info["ratio"] for info in infos if "row" in info}


@dataclass
class Row:
    rate: float
    peer_rate: float
    ratio: float


@dataclass
class Report:
    rows: dict[str, Row] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    earlier: dict[str, float] = field(default_factory=dict)
    """The ratios to compare with."""

    @property
    def regressions(self) -> list[str]:
        ratios = {name: row.ratio for name, row in self.rows.items()}
        return [x for x, ratio in ratios.items() if ratio < REGRESSION * self.earlier.get(x, 0)]

    def note(self, name: str, text: str) -> None:
        """A figure that stands beside a row: another SIMD path, another peer, memory."""
        self.notes.append(f"{name}: {text}")

    def lines(self) -> list[str]:
        lines = [f"{'':15}{'ours/s':>17}{'peer/s':>17}{'ratio':>8}{'first':>7}{'tuned':>7}"]
        for name, (first, tuned) in TARGETS.items():
            if row := self.rows.get(name):
                reached = (
                    "tuned" if row.ratio >= tuned else "first" if row.ratio >= first else "SHORT"
                )
                lines.append(
                    f"{name:15}{row.rate:17,.1f}{row.peer_rate:17,.1f}"
                    f"{row.ratio:8.2f}{first:7}{tuned:7}  {reached}"
                )
                if before := self.earlier.get(name):
                    lines[-1] += f"  {row.ratio / before - 1:+.0%} from {before:.2f}"
                    lines[-1] += "  REGRESSION" * (name in self.regressions)
        return [*lines, "", *self.notes]

    def save(self, path: Path) -> None:
        """Rows that this run left out keep their last ratio."""
        ratios = json.loads(path.read_text()) if path.exists() else {}
        ratios |= {name: round(row.ratio, 3) for name, row in self.rows.items()}
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(ratios, indent=2) + "\n")
