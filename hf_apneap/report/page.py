"""The report and its annex, each as one page that needs no script, font or network."""

import math
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hf_apneap.data.rows import name_rows
from hf_apneap.report.coverage import coverage
from hf_apneap.report.decision import decide
from hf_apneap.report.requests import answer_requests

_LABELS = {
    "min_k": "Min-K%",
    "min_k_plus_plus": "Min-K%++",
    "wbc": "window comparison (WBC)",
    "ratio": "loss ratio",
    "span": "secret alone",
    "document": "whole text",
    "8_bit": "8-bit rounding",
    "4_bit": "4-bit rounding",
    "greedy": "likeliest reply",
    "sampled": "sampled replies",
    "beam": "beam search",
    "partial": "first part given",
    "format_aware": "format given",
    "guided": "old model against new",
    "free_reply": "any reply",
}
_EARLIER = "This report is from a version that did not read the model's free replies. Audit again."


def with_conclusions(report: Mapping[str, Any]) -> dict[str, Any]:
    """With the decision, the requests and the coverage. A report from before those gets them too."""
    numbers: dict[object, int] = {}
    records = [
        {
            "attacks_tried": 0,
            "request": numbers.setdefault(r["subject"] or -r["row"], len(numbers) + 1)
            if r["group"] == "listed"
            else None,
            **r,
        }
        for r in report["records"]
    ]
    unread = {"figures": {}, "misses": [_EARLIER], "missed": ["unfinished"]}
    full = {"date": None, "goal": unread, **report, "records": records}
    return full | {"decision": decide(full), "requests": answer_requests(full), "coverage": coverage(full)}


def render_page(report: Mapping[str, Any]) -> str:
    report = with_conclusions(report)
    lines = dict.fromkeys([*report["verdict"], *report["goal"]["misses"]])
    lines.pop(report["decision"]["words"], None)
    sides = [side for side in ("before", "after") if side in report["groups"]["listed"]]
    ranked_sides = [side for side in sides if "exposure" in report["groups"]["listed"][side]] or sides
    technical = [line for line in lines if "AUC" in line or "perplexity on ordinary text" in line]
    # Beyond its rivals, an exposure is an extrapolation, which is not shown as a figure.
    measured = math.log2(report["settings"]["num_candidates"])
    ranked = [
        record
        | {key: record[key] and min(record[key], measured) for key in ("exposure_before", "exposure_after")}
        for record in report["records"] + report["controls"]
        if all(record[f"exposure_{side}"] is not None for side in ranked_sides)
    ]
    return _render(
        "report.html.jinja",
        **{"expected_patch": None, "made_with": None, **report},
        found=[line for line in lines if line not in technical],
        technical=technical,
        sides=sides,
        ranked_sides=ranked_sides,
        compared="before" in sides,
        measured=measured,
        ranked=ranked,
    )


def render_annex(report: Mapping[str, Any], rows: Sequence[Mapping[str, Any]]) -> str:
    return _render("annex.html.jinja", **report, rows=rows)


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("hf_apneap.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "label": lambda name: _LABELS.get(name, name.replace("_", " ")),
        "sentence": lambda text: text[:1].upper() + text[1:],
        "runs": lambda numbers: name_rows(list(numbers)).partition(" ")[2],
        "median": lambda figures: median(figures),
    }
    return environment.get_template(template).render(**values)
