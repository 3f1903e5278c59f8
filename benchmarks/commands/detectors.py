"""Precision and recall by kind, beside Presidio's, on presidio-research's synthetic set."""

import argparse
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from hf_apneap.finding.finder import Finder
from hf_apneap.data.files import file_rows
from hf_apneap.data.rows import Reading
from hf_apneap.finding.kinds.detection import detect, without_overlaps
from hf_apneap.finding.kinds.kind import Span
from hf_apneap.finding.kinds.text import bare_text

_REGIONS = "US,GB,SE,CH,AU,BR,FR,BE,PL,CZ,NO,DK,ZA,PT,HU,FI"
_LABELS = {
    "PHONE_NUMBER": "phone",
    "CREDIT_CARD": "card",
    "EMAIL_ADDRESS": "email",
    "IP_ADDRESS": "ip",
    "PERSON": "name",
    "STREET_ADDRESS": "place",
    "LOCATION": "place",  # the nearest that Presidio has
    **dict.fromkeys(["IBAN_CODE", "US_SSN", "US_DRIVER_LICENSE"], "id"),
}
_TOWNS = ("GPE", "ZIP_CODE")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--region", default=_REGIONS)
    parser.add_argument("--half", choices=["tuning", "held-out"], default="held-out")
    parser.add_argument("--tools", nargs="+", choices=_TOOLS, default=list(_TOOLS))


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    """A hit overlaps a labelled value of its kind, and `whole` also covers it."""
    if not arguments.corpus:
        raise SystemExit("Give the labelled texts as --corpus.")
    with open(arguments.corpus, "rb") as stream:  # noqa: PTH123
        rows = [row.value for row in file_rows(stream, arguments.corpus, Reading((), False, None))]
    rows = [row for row in rows if zlib.crc32(_template(row).encode()) % 2 == (arguments.half == "held-out")]
    texts = [row["full_text"] for row in rows]
    return {"texts": len(rows), "templates": len(set(map(_template, rows)))} | {
        tool: _scores(rows, _TOOLS[tool](texts, arguments.region)) for tool in arguments.tools
    }


def _patterns(texts: Sequence[str], region: str) -> list[list[Span]]:
    return [detect(text, region=region) for text in texts]


def _with_finder(texts: Sequence[str], region: str) -> list[list[Span]]:
    pairs = zip(_patterns(texts, region), Finder()(texts), strict=True)
    return [without_overlaps(own + [s for s in found if s.kind in _LABELS.values()]) for own, found in pairs]


def _presidio(texts: Sequence[str], region: str) -> list[list[Span]]:
    """Its defaults, but for the same regions. Needs presidio-analyzer and spaCy's en_core_web_lg."""
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.predefined_recognizers import PhoneRecognizer

    analyzer = AnalyzerEngine()
    analyzer.registry.remove_recognizer("PhoneRecognizer")
    analyzer.registry.add_recognizer(PhoneRecognizer(supported_regions=region.split(",")))
    # Below this score, any few digits are a driver's licence.
    results = (analyzer.analyze(text, "en", score_threshold=0.35) for text in texts)
    return [
        [Span(r.start, r.end, _LABELS[r.entity_type]) for r in found if r.entity_type in _LABELS]
        for found in results
    ]


_TOOLS = {"patterns": _patterns, "with_finder": _with_finder, "presidio": _presidio}


def _template(row: dict[str, Any]) -> str:
    """The letters around its labelled values. Texts of one template fall in the same half."""
    text = row["full_text"]
    for span in sorted(row["spans"], key=lambda span: -span["start_position"]):
        text = text[: span["start_position"]] + text[span["end_position"] :]
    return "".join(filter(str.isalpha, text.lower()))


def _scores(rows: Sequence[dict[str, Any]], results: Sequence[list[Span]]) -> dict[str, Any]:
    """A place that is labelled as a town or a postcode counts neither way."""
    counts: dict[str, Counter[str]] = {kind: Counter() for kind in _LABELS.values()}
    for row, found in zip(rows, results, strict=True):
        text = row["full_text"]
        given = [Span(s["start_position"], s["end_position"], s["entity_type"]) for s in row["spans"]]
        labelled = [span._replace(kind=_LABELS[span.kind]) for span in given if span.kind in _LABELS]
        towns = [span._replace(kind="place") for span in given if span.kind in _TOWNS]
        for span in found:
            if span.kind in counts and ((right := bool(_hits(span, labelled))) or not _hits(span, towns)):
                counts[span.kind].update(found=1, right=right)
        for span in labelled:
            hits, value = _hits(span, found), bare_text(text[span.start : span.end])
            whole = value in bare_text("".join(text[hit.start : hit.end] for hit in hits))
            counts[span.kind].update(labelled=1, hit=bool(hits), whole=whole)
    return {
        kind: {
            **{name: int(number) for name, number in count.items()},
            "precision": count["right"] / count["found"] if count["found"] else None,
            "recall": count["hit"] / max(1, count["labelled"]),
        }
        for kind, count in counts.items()
    }


def _hits(span: Span, others: Iterable[Span]) -> list[Span]:
    return sorted(o for o in others if o.kind == span.kind and o.start < span.end and span.start < o.end)
