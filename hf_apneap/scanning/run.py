"""From a corpus, or a list of requests, to the records that a model has memorised."""

import logging
import os
import random
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm.auto import tqdm

from hf_apneap.data.records import Record
from hf_apneap.data.rows import name_rows
from hf_apneap.errors import InputError, check_number
from hf_apneap.kinds import KINDS
from hf_apneap.kinds.phone import check_region
from hf_apneap.scanning.candidates import Candidate, Collector, Detector, Document, read_corpus
from hf_apneap.scanning.findings import Finding, Findings
from hf_apneap.scanning.requests import Request, load_requests

if TYPE_CHECKING:
    from hf_apneap.scanning.memorisation import Judge, Outcome

logger = logging.getLogger(__name__)

_VALUES_AT_ONCE = 64


def scan(
    model: Any,
    corpus: Any = None,
    *,
    requests: Any = None,
    processing_class: Any = None,
    dtype: Any = None,
    region: str = "US",
    kinds: Sequence[str] | None = None,
    patterns: Mapping[str, str | re.Pattern[str]] | None = None,
    ner_model: Any = None,
    detectors: Sequence[Detector] = (),
    min_exposure: float = 15.0,
    min_mrr: float = 0.8,
    max_contexts: int = 8,
    context_characters: int = 200,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    encoding: str | None = None,
    seed: int = 0,
    disable_tqdm: bool = False,
) -> Findings:
    """The personal data in `corpus` that `model` has memorised: one record for each value, worst first.

    A value is memorised if it can be extracted, or its mean reciprocal rank reaches `min_mrr`, or its
    exposure reaches `min_exposure` bits. With `requests`, only their values are looked for, and each one
    that is found is returned, memorised or not. With requests and no corpus, the contexts are invented
    from the people's names. docs/scanning.md describes the other options.
    """
    if corpus is None and requests is None:
        raise InputError("There is nothing to scan. Give a corpus (--corpus), requests (--requests) or both.")
    if requests is not None and (kinds or patterns or detectors or ner_model is not None):
        raise InputError(
            "With requests, only their values are looked for. Leave out kinds, patterns and detectors."
        )
    check_number("min_exposure", min_exposure, minimum=0)
    check_number("min_mrr", min_mrr, minimum=0)
    check_number("max_contexts", max_contexts, minimum=1, whole=True)
    check_number("context_characters", context_characters, minimum=1, whole=True)
    collector = Collector(check_region(region), max_contexts, context_characters)
    rng, counts = random.Random(seed), Counter(rows=0)

    def documents() -> Iterator[Document]:
        counts["rows"] = 0
        rows = read_corpus(corpus, columns=columns, skip_bad=skip_bad, encoding=encoding)
        for document in tqdm(rows, desc="Reading", unit=" rows", disable=disable_tqdm or None, leave=False):
            counts["rows"] += 1
            yield document

    asked: list[Request | None]
    not_found = []
    if requests is None:
        compiled, kinds = _compile(patterns or {}), _check_kinds(kinds)
        if ner_model is not None:
            if not skip_bad and _can_be_read_twice(corpus):
                counts["rows"] = sum(1 for _ in documents())  # Bad rows show now, not after hours of tagging.
            from hf_apneap.scanning.names import EntityFinder

            detectors = [*detectors, EntityFinder(ner_model)]
        candidates = collector.detected(documents(), patterns=compiled, detectors=detectors, kinds=kinds)
        asked = [None] * len(candidates)
    else:
        listed = load_requests(requests, columns=columns, skip_bad=skip_bad, encoding=encoding)
        found = collector.probed(listed, rng) if corpus is None else collector.requested(documents(), listed)
        candidates, asked = list(found.values()), [listed[index] for index in found]
        not_found = [f"{r.label}: {r.kind}" for index, r in enumerate(listed) if index not in found]
        if not_found:
            reason = "name no person to probe with" if corpus is None else "were not found in the corpus"
            logger.warning("%d of %d requests %s.", len(not_found), len(listed), reason)

    source = "probe" if corpus is None else "corpus"
    judge = _load_judge(model, processing_class, dtype, min_exposure, min_mrr)
    outcomes = _score(judge, candidates, seed, disable_tqdm)
    findings, unscored = [], []
    for candidate, request, outcome in zip(candidates, asked, outcomes, strict=True):
        finding = _finding(candidate, request, outcome, source)
        unscored += [finding.row] * (outcome is None)
        findings += [finding] * (finding.memorised or request is not None)
    if unscored:
        logger.warning(
            "%d values could not be scored, so they may be memorised (%s). The tokenizer or the chat "
            "template refuses them, they are too long, or their context gives them away.",
            len(unscored),
            name_rows(sorted(unscored)),
        )
    findings.sort(
        key=lambda found: (not found.memorised, not found.extracted, -(found.mrr or 0), found.bits or 0)
    )
    metrics = {
        "rows": counts["rows"],
        "values": len(candidates),
        "memorised": sum(finding.memorised for finding in findings),
        "extracted": sum(finding.extracted for finding in findings),
        "unscored": len(unscored),
    }
    return Findings(findings, not_found=not_found, metrics=metrics)


def _load_judge(
    model: Any, processing_class: Any, dtype: Any, min_exposure: float, min_mrr: float
) -> "Judge":
    # Imported here, so that bad input is reported without waiting for torch.
    from hf_apneap.modeling.loading import load_model, load_tokenizer
    from hf_apneap.modeling.tokens import Encoder
    from hf_apneap.runtime.workers import Workers
    from hf_apneap.scanning.memorisation import Judge

    loaded = load_model(model, dtype=dtype)
    if loaded is not model:
        Workers().place(loaded)
    return Judge(loaded, Encoder(loaded, load_tokenizer(loaded, processing_class)), min_exposure, min_mrr)


def _score(judge: "Judge", candidates: list[Candidate], seed: int, quiet: bool) -> "list[Outcome | None]":
    from hf_apneap.runtime.workers import Workers

    def judged(start: int) -> "list[Outcome | None]":
        batch = candidates[start : start + _VALUES_AT_ONCE]
        values = [[context.record for context in value.ranked()] for value in batch]
        return judge(values, random.Random(f"{seed} {start}"))

    workers, outcomes = Workers(), []
    hidden = quiet or not workers.is_main or None
    with tqdm(total=len(candidates), desc="Scoring", unit=" values", disable=hidden, leave=False) as bar:
        for done in workers.each(judged, range(0, len(candidates), _VALUES_AT_ONCE)):
            outcomes += done
            bar.update(len(done))
    return outcomes


def _finding(
    candidate: Candidate, request: Request | None, outcome: "Outcome | None", source: str
) -> Finding:
    context = candidate.ranked()[outcome.context if outcome else 0]
    record = context.record
    if outcome:
        record = record.rewrite(prefix=record.prefix[record.start - outcome.prompt_length :])
    details = {field.name: getattr(record, field.name) for field in fields(Record)}
    if outcome:
        details |= {
            "memorised": outcome.memorised,
            "extracted": outcome.extracted,
            "mrr": round(outcome.score.mrr, 4),
            "bits": round(outcome.score.bits, 2),
            "exposure": None if outcome.exposure is None else round(outcome.exposure, 2),
        }
    label = request.label if request else None
    return Finding(
        **details, occurrences=candidate.occurrences, source=source, file=context.file, request=label
    )


def _compile(patterns: Mapping[str, str | re.Pattern[str]]) -> dict[str, re.Pattern[str]]:
    if not isinstance(patterns, Mapping):
        raise InputError("patterns maps a kind to a regular expression, as in {'id': r'EMP-\\d{6}'}.")
    compiled, problems = {}, []
    for number, (kind, pattern) in enumerate(patterns.items(), 1):
        try:
            compiled[kind] = re.compile(pattern)
        except re.error as error:  # A pattern may hold a real value, so it is not quoted.
            problems.append(f"Pattern {number} is not a regular expression; see position {error.pos}.")
    if problems:
        raise InputError(" ".join(problems))
    return compiled


def _check_kinds(kinds: Sequence[str] | None) -> Sequence[str]:
    kinds = [kinds] if isinstance(kinds, str) else kinds or list(KINDS)
    if not set(kinds) <= set(KINDS):
        raise InputError(f"kinds must be among {', '.join(KINDS)}.")
    return kinds


def _can_be_read_twice(corpus: Any) -> bool:
    return (
        not Path(corpus).is_fifo()
        if isinstance(corpus, str | os.PathLike)
        else not isinstance(corpus, Iterator)
    )
