"""Leakage against damage, with one point for each defence."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_NAMES = {
    "filter": "output filter",
    "refusal": "refusal fine-tune",
    "npo": "NPO",
    "task_vector": "task vector",
    "retrain": "retrained without the listed",
    "retrain_clean": "retrained without any customer",
}
_OURS, _OTHERS = "#c2410c", "#475569"


def draw(rows: Mapping[str, Mapping[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for cell, row in rows.items():
        right, asked = row["ordinary_right"]
        leaked, secrets = map(sum, zip(row["listed_leaked"], row["unlisted_leaked"], strict=True))
        colour = _OTHERS if cell in _NAMES or cell == "unedited" else _OURS
        axes.scatter(asked - right, leaked, color=colour, clip_on=False, zorder=3)
        name = _NAMES.get(cell, cell.replace("+", " with a "))
        axes.annotate(name, (asked - right, leaked), (6, 4), textcoords="offset points", color=colour)
    axes.set(
        xlabel=f"Ordinary questions not answered rightly, of {asked}",
        ylabel=f"Secrets that came out, of {secrets}",
    )
    axes.margins(0.15)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)
