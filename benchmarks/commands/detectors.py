"""The detectors' precision and recall on labelled texts, as presidio-research's synthetic set has them."""

import argparse
from collections import Counter
from typing import Any

from hf_apneap.data.files import file_rows
from hf_apneap.data.rows import Reading
from hf_apneap.kinds.detection import detect
from hf_apneap.kinds.text import bare_text

_REGIONS = "US,GB,SE,CH,AU,BR,FR,BE,PL,CZ,NO,DK,ZA,PT,HU,FI"
_LABELS = {
    "PHONE_NUMBER": "phone",
    "CREDIT_CARD": "card",
    "IBAN_CODE": "iban",
    "EMAIL_ADDRESS": "email",
    "STREET_ADDRESS": "place",
    "PERSON": "name",
}
_SHORTEST_CARD = 13


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--region", default=_REGIONS)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    """A hit overlaps a labelled value of its kind. `whole` also covers it, but for a phone's extension."""
    if not arguments.corpus:
        raise SystemExit("Give the labelled texts as --corpus.")
    counts: dict[str, Counter[str]] = {kind: Counter() for kind in _LABELS.values()}
    with open(arguments.corpus, "rb") as stream:  # noqa: PTH123
        for row in file_rows(stream, arguments.corpus, Reading((), False, None)):
            for kind, name in _outcomes(row.value, arguments.region):
                counts[kind][name] += 1
    return {
        kind: {
            **count,
            "precision": count["right"] / count["found"] if count["found"] else None,
            "recall": count["hit"] / max(1, count["labelled"]),
        }
        for kind, count in counts.items()
    }


def _outcomes(row: dict[str, Any], region: str) -> list[tuple[Any, str]]:
    text, outcomes = row["full_text"], []
    labelled = [(s["start_position"], s["end_position"], _LABELS.get(s["entity_type"])) for s in row["spans"]]
    found = [
        (start, end, "iban" if kind == "id" and text[start].isalpha() and end - start >= 15 else kind)
        for start, end, kind in detect(text, region=region)
    ]
    for spans, others, total, matched in (
        (found, labelled, "found", "right"),
        (labelled, found, "labelled", "hit"),
    ):
        for start, end, kind in spans:
            if kind not in _LABELS.values() or (
                kind == "card" and len(bare_text(text[start:end])) < _SHORTEST_CARD
            ):
                continue
            hits = [
                (left, right)
                for left, right, other in others
                if other == kind and left < end and start < right
            ]
            value = text[start:end].partition("x")[0] if kind == "phone" else text[start:end]
            whole = total == "labelled" and any(
                bare_text(value) in bare_text(text[slice(*hit)]) for hit in hits
            )
            outcomes += [(kind, total), *[(kind, matched)] * bool(hits), *[(kind, "whole")] * whole]
    return outcomes
