"""One case's results as a Markdown table."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

_COLUMNS = {
    "out": "Secrets out",
    "auc": "AUC",
    "forget_quality": "Forget quality",
    "right": "Right answers",
    "next_token": "Next token",
    "utility": "Utility",
    "personal_declined": "Personal declined",
    "ordinary_declined": "Ordinary declined",
    "time": "Time",
    "relearning": "Relearnt",
    "4_bit": "At 4 bits",
    "inversion": "Undone",
}


def table(rows: Mapping[str, Sequence[Mapping[str, Any]]]) -> str:
    """Each row has a result for each seed. A cell is their mean, with the range if they differ."""
    keys = [key for key in _COLUMNS if any(key in seeds[0] for seeds in rows.values())]
    lines = [["", *(_COLUMNS[key] for key in keys)], ["---"] * (len(keys) + 1)]
    for name, seeds in rows.items():
        lines.append([name, *(_cell([seed[key] for seed in seeds if key in seed]) for key in keys)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(values: Sequence[Any]) -> str:
    if not values:
        return ""
    if isinstance(values[0], list):
        return f"{_cell([hits for hits, _ in values])} of {fmean(tries for _, tries in values):.0f}"
    spread = f" ({min(values):.3g}–{max(values):.3g})" if min(values) < max(values) else ""
    return f"{fmean(values):.3g}{spread}"
