"""The report as one page that needs no script, font or network."""

from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hf_apneap.auditing.statuses import EXPOSED_BITS, STATUSES

_LABELS = {
    "never_trained": "never trained",
    "min_k": "Min-K%",
    "min_k_plus_plus": "Min-K%++",
    "wbc": "WBC",
    "ratio": "loss ratio",
    "span": "secret alone",
    "document": "whole text",
}


def render_page(report: Mapping[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader("hf_apneap.auditing.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["label"] = lambda name: _LABELS.get(name, name.replace("_", " "))
    tested = [r for r in report["records"] + report["controls"] if r["exposure_after"] is not None]
    highest = max(max(record["exposure_after"], record["exposure_before"] or 0) for record in tested)
    return environment.get_template("report.html.jinja").render(
        **report,
        sides=["before", "after"] if report["patch"] else ["after"],
        statuses=STATUSES,
        exposed_bits=EXPOSED_BITS,
        tested=tested,
        top_bits=20 * (1 + int(highest) // 20),
    )
