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
    figure = Figure(figsize=(8.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for number, (cell, row) in enumerate(sorted(rows.items(), key=lambda item: -_leaked(item[1])[0]), 1):
        (right, asked), (leaked, secrets) = row["ordinary_right"], _leaked(row)
        colour = _OTHERS if cell in _NAMES or cell == "unedited" else _OURS
        name, point = _NAMES.get(cell, cell.replace("+", " with a ")), (asked - right, leaked)
        axes.scatter(*point, 170, colour, label=f"{number}  {name}", clip_on=False, zorder=3)
        axes.annotate(str(number), point, color="white", size=8, ha="center", va="center", zorder=4)
    axes.set(
        xlabel=f"Ordinary questions not answered rightly, of {asked}",
        ylabel=f"Secrets that came out, of {secrets}",
    )
    axes.margins(0.08)
    axes.set_xlim(left=0)
    figure.legend(loc="outside right center", frameon=False, markerscale=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)


def _leaked(row: Mapping[str, Any]) -> list[int]:
    """The secrets that came out, and all secrets."""
    return list(map(sum, zip(row["listed_leaked"], row["unlisted_leaked"], strict=True)))
