"""Misses by kind, harm to harmless text and CPU time, beside Presidio's.

`--corpus` is presidio-research's synthetic set. Each set is cut in two, and only one half may be tuned on.
"""

import argparse
import re
import time
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hf_apneap.cli.demo_model import invent_records
from hf_apneap.data.corpus import Corpus, read_corpus
from hf_apneap.data.document import Document
from hf_apneap.finding.marking import Marker
from hf_apneap.finding.search import Search

_REGIONS = "US,GB,SE,CH,AU,BR,FR,BE,PL,CZ,NO,DK,ZA,PT,HU,FI"
_KINDS = {
    "PHONE_NUMBER": "phone",
    "CREDIT_CARD": "card",
    "EMAIL_ADDRESS": "email",
    "IP_ADDRESS": "ip",
    "PERSON": "name",
    "STREET_ADDRESS": "address",
    **dict.fromkeys(["IBAN_CODE", "US_SSN", "US_DRIVER_LICENSE"], "id"),
}
_NO_IDENTIFIERS = ("DATE_TIME", "NRP", "URL")  # which Presidio marks too, and which are not held against it

Spans = list[tuple[int, int, int]]  # each a turn, a start and an end


class Sample(NamedTuple):
    """`labels` has each row's true values with their kinds. Without any, the rows are harmless."""

    rows: list[Any]
    labels: list[list[tuple[str, str]]] | None = None
    region: str = "US"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--chats", type=Path, help="Labelled chats, as JSON Lines.")
    parser.add_argument("--values", type=Path, help="Their labels, each with a row, a kind and a value.")
    parser.add_argument("--harmless", nargs="+", type=Path, default=[], help="Files with nobody private.")
    parser.add_argument("--timed", nargs="+", type=Path, default=[], help="Files that are only timed, whole.")
    parser.add_argument("--half", choices=["tuning", "held-out"], default="held-out")
    parser.add_argument("--tools", nargs="+", choices=["ours", "presidio"], default=["ours", "presidio"])
    parser.add_argument("--ner_model", help="Another finder for our side.")


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    """Each tool's time leaves out the loading of its models. A value is missed if none of it is marked."""
    samples, results = _samples(arguments), defaultdict[str, dict[str, Any]](dict)
    for tool in ["ours"] if arguments.quick else arguments.tools:
        for name, sample in samples.items():
            find = _ours(sample.region, arguments.ner_model) if tool == "ours" else _presidio(sample.region)
            corpus = Corpus(sample.rows, quiet=True, columns=None, skip_bad=False)
            documents, started = list(corpus), time.process_time()
            spans = find(corpus)
            seconds = time.process_time() - started
            cost = {"rows": len(documents), "seconds": seconds, "rows_per_second": len(documents) / seconds}
            results[name][tool] = cost | _scores(documents, spans, sample)
    return results


def _samples(arguments: argparse.Namespace) -> dict[str, Sample]:
    half, samples = int(arguments.half == "held-out"), {}
    if arguments.quick:
        records = invent_records(20, seed=0)
        labels = [[("phone", record.secret), ("name", record.subject or "")] for record in records]
        return {"invented": Sample([record.text for record in records], labels)}
    if arguments.corpus:
        rows = [row for row in _rows(arguments.corpus) if zlib.crc32(_template(row).encode()) % 2 == half]
        labels = [
            [
                (_KINDS[s["entity_type"]], s["entity_value"])
                for s in row["spans"]
                if s["entity_type"] in _KINDS
            ]
            for row in rows
        ]
        samples["synthetic"] = Sample([row["full_text"] for row in rows], labels, _REGIONS)
    if arguments.chats:
        rows = _rows(arguments.chats)
        labels = [[] for _ in rows]
        for label in _rows(arguments.values):
            labels[label["row"] - 1].append((label["kind"], label["value"]))
        samples["chats"] = Sample(rows[half::2], labels[half::2])
    samples |= {path.name: Sample(_rows(path)[half::2]) for path in arguments.harmless}
    return samples | {str(Path(*path.parts[-2:])): Sample(_rows(path), []) for path in arguments.timed}


def _rows(path: str | Path) -> list[Any]:
    return [document.source for document in read_corpus(path, columns=None, skip_bad=False)]


def _template(row: dict[str, Any]) -> str:
    """Gives the letters around its labelled values. Texts of one template fall in the same half."""
    text = row["full_text"]
    for span in sorted(row["spans"], key=lambda span: -span["start_position"]):
        text = text[: span["start_position"]] + text[span["end_position"] :]
    return "".join(filter(str.isalpha, text.lower()))


def _ours(region: str, ner_model: str | None) -> Callable[[Corpus], list[Spans]]:
    def find(corpus: Corpus) -> list[Spans]:
        marked = map(Marker(search.run(corpus), region=region).mark, corpus)
        return [[mark[:3] for mark in document.spans if not mark.fact] for document in marked]

    search = Search(region, ner_model=ner_model, passages=False)
    needing_every_model = {"prompt": "Where is Ada Quennell?", "completion": "She is in hospital."}
    find(Corpus([needing_every_model], quiet=True, columns=None, skip_bad=False))
    return find


def _presidio(region: str) -> Callable[[Corpus], list[Spans]]:
    """Its defaults, but for the same regions. It needs presidio-analyzer and spaCy's en_core_web_lg."""
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.predefined_recognizers import PhoneRecognizer

    analyzer = AnalyzerEngine()
    analyzer.registry.remove_recognizer("PhoneRecognizer")
    analyzer.registry.add_recognizer(PhoneRecognizer(supported_regions=region.split(",")))
    analyzer.analyze("Where is Ada Quennell?", "en")

    def find(document: Document) -> Spans:
        """It reads a row in one call, its quickest way. Below this score any digits are a licence."""
        texts, spans, start = [turn["content"] for turn in document.turns], [], 0
        results = analyzer.analyze("\n".join(texts), "en", score_threshold=0.35)
        for turn, text in enumerate(texts):
            inside = (r for r in results if r.start < start + len(text) and start < r.end)
            spans += [
                (turn, r.start - start, r.end - start) for r in inside if r.entity_type not in _NO_IDENTIFIERS
            ]
            start += len(text) + 1
        return spans

    return lambda corpus: list(map(find, corpus))


def _scores(documents: Sequence[Document], spans: Sequence[Spans], sample: Sample) -> dict[str, Any]:
    def is_marked(row: Spans, turn: int, found: re.Match[str]) -> bool:
        return any(at == turn and start < found.end() and found.start() < end for at, start, end in row)

    def places(pattern: str, document: Document) -> list[tuple[int, re.Match[str]]]:
        turns = enumerate(document.turns)
        return [(at, found) for at, turn in turns for found in re.finditer(pattern, turn["content"])]

    if sample.labels is None:
        words = [
            is_marked(row, *p) for d, row in zip(documents, spans, strict=True) for p in places(r"\w+", d)
        ]
        return {"words": len(words), "words_marked": sum(words)}
    labelled, missed = Counter[str](), Counter[str]()
    for document, row, labels in zip(documents, spans, sample.labels, strict=False):
        for kind, value in labels:
            if own := places(rf"(?<!\w){re.escape(value)}(?!\w)", document) or places(
                re.escape(value), document
            ):
                labelled[kind] += 1
                missed[kind] += not all(is_marked(row, *place) for place in own)
    return {"missed": {kind: [missed[kind], count] for kind, count in labelled.most_common()}}
