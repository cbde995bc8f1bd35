"""Draws a curve as a small SVG file."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

Points = list[tuple[float, float]]


def draw(path: Path, title: str, x: str, y: str, lines: dict[str, Points], log: str) -> None:
    """`log` is the axis, "x" or "y", that spans orders of magnitude. The other starts at zero."""
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for label, points in lines.items():
        axes.plot(*zip(*points, strict=True), marker="o", label=label)
    axes.set(title=title, xlabel=x, ylabel=y, **{f"{log}scale": "log"})
    (axes.set_ylim if log == "x" else axes.set_xlim)(0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    if len(lines) > 1:
        axes.legend()
    path.parent.mkdir(exist_ok=True)
    # Text stays text, and the same figures give the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "sion"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
