"""From a corpus, or a list of requests, to the records that a model has memorised."""

import logging
import os
import random
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hf_apneap.data.corpus import Corpus
from hf_apneap.data.rows import name_rows
from hf_apneap.errors import InputError, check_number
from hf_apneap.finding.erasure import Erasure
from hf_apneap.finding.keeping import KeptRecords
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.labels import labelled_kind
from hf_apneap.finding.kinds.phone import check_region
from hf_apneap.finding.marking import Marker
from hf_apneap.finding.requests import Requests
from hf_apneap.finding.search import Search, compile_patterns
from hf_apneap.runtime.quiet import silences_loaders
from hf_apneap.scanning.answers import answered, statements
from hf_apneap.scanning.candidates import Candidate, Collector, as_detector
from hf_apneap.scanning.findings import Finding, Findings
from hf_apneap.scanning.forms import out_of_form
from hf_apneap.scanning.scanned import Scanned
from hf_apneap.scanning.summary import DETECTED, UNDETECTED, scope, summary

logger = logging.getLogger(__name__)


@silences_loaders
def scan(
    model: Any,
    corpus: Any = None,
    *,
    requests: Any = None,
    reference_model: Any = None,
    processing_class: Any = None,
    dtype: Any = None,
    device_map: Any = None,
    load_in_4bit: bool = False,
    region: str = "US",
    kinds: Sequence[str] | None = None,
    patterns: Mapping[str, str | re.Pattern[str]] | None = None,
    ner_model: Any = None,
    detectors: Sequence[Callable[[str], Iterable[Any]]] = (),
    min_exposure: float = 15.0,
    min_mrr: float = 0.8,
    max_contexts: int = 8,
    context_characters: int = 200,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    encoding: str | None = None,
    checkpoint_file: str | os.PathLike[str] | None = None,
    num_proc: int = 1,
    seed: int = 0,
    disable_tqdm: bool = False,
) -> Findings:
    """What `model` has memorised of the personal data in `corpus`, in each context that brings it out.

    A value is memorised if it can be extracted, or its mean reciprocal rank reaches `min_mrr`, or its
    exposure reaches `min_exposure` bits. With `requests`, only their values are looked for, and for a name
    all of that person's, and each one that is found is returned, memorised or not. With requests and
    no corpus, the contexts are invented from the people's names. Names and words that `reference_model`, or
    a task adapter's base, writes too are left out. docs/data.md describes the other options.
    """
    if corpus is None and requests is None:
        raise InputError("There is nothing to scan. Give a corpus (--corpus), requests (--requests) or both.")
    if requests is not None and (kinds or detectors):
        raise InputError(
            "With requests, only what they stand for is looked for. Leave out kinds and detectors."
        )
    check_number("min_exposure", min_exposure, minimum=0)
    check_number("min_mrr", min_mrr, minimum=0)
    check_number("max_contexts", max_contexts, minimum=1, whole=True)
    check_number("context_characters", context_characters, minimum=1, whole=True)
    region, wanted = (
        check_region(region if isinstance(region, str) else ",".join(region)),
        _check_kinds(kinds),
    )
    people = ner_model is not None or bool({"name", "other"} & set(wanted))
    own = list(map(as_detector, detectors))
    search = Search(
        region, compile_patterns(patterns), ner_model, own, people, num_proc=num_proc, quiet=disable_tqdm
    )
    loading = {"dtype": dtype, "device_map": device_map, "load_in_4bit": load_in_4bit}
    scanned = Scanned(model, processing_class, loading, reference_model)
    collector = Collector(region, max_contexts, context_characters, scanned.framed)
    reading: dict[str, Any] = {"columns": columns, "skip_bad": skip_bad, "encoding": encoding}
    documents = corpus if isinstance(corpus, Corpus) else Corpus(corpus, quiet=disable_tqdm, **reading)
    candidates: dict[Any, Candidate] = {}
    keep, found_file = (
        KeptRecords(scanned.framed),
        Path(f"{os.fspath(checkpoint_file)}-found") if checkpoint_file else None,
    )
    if requests is None:
        looked_for = {*DETECTED, *(labelled_kind(label) or "other" for label in search.patterns)}
        looked_for |= {"name", "other"} if people else set()
        finds = search.run(documents, found_file)
        unread = finds.unread
        for document in map(Marker(finds, region=region).mark, documents):
            collector.gather(candidates, document, wanted)
            keep.add(document)
    else:
        if not isinstance(requests, Erasure):
            asked = Requests(requests, region=region, **reading)
            requests = Erasure(asked, None if corpus is None else documents, search)
        unread, rng = requests.unread, random.Random(seed)
        candidates = (
            collector.probed(requests, rng) if corpus is None else collector.requested(documents, requests)
        )

    # Imported here, so that bad input is reported without waiting for torch.
    from hf_apneap.runtime.journal import Journal
    from hf_apneap.scanning.memorisation import MemoryTest
    from hf_apneap.scanning.scoring import memorised, score

    def identity() -> list[Any]:
        texts = [
            [(c.record.text, c.record.start, c.record.messages) for c in v.ranked()]
            for v in candidates.values()
        ]
        return [scanned.fingerprint(), documents.digest, texts, collector, kinds, min_exposure, min_mrr, seed]

    journal = Journal(checkpoint_file, identity)
    if requests is None:
        looked_for = {*looked_for, *(c.ranked()[0].record.kind for c in candidates.values())} & set(wanted)
        _check_findable(kinds, looked_for, by_caller=bool(detectors))

    test = MemoryTest(scanned.model, scanned.encoder, min_exposure, min_mrr)
    source = "probe" if corpus is None else "corpus"
    scored = score(test, list(candidates.values()), journal, source=source, seed=seed, quiet=disable_tqdm)
    results = dict(zip(candidates, scored, strict=True))
    if requests is None:
        values = memorised(scanned, scored, min_mrr)
        findings = Findings(finding for found in values for finding in found)
        findings.keep = [Finding(**vars(record)) for record in keep.listed]
        described = scope(looked_for, collector.region)
    else:
        findings, values = answered(results, requests, probed=corpus is None), list(results.values())
        described = [
            f"Looked for: the {len({value.key for value in requests.values}):,} distinct values of the "
            "requests, and nothing else."
        ]
    findings.sort(key=lambda f: (not f.memorised, not f.extracted, -(f.mrr or 0), f.bits or 0))
    kinds_found = Counter(best.kind for best, *_ in values if best.memorised)
    chats = bool(scanned.encoder.tokenizer.chat_template)
    unseen = [
        value for value, (best, *_) in zip(candidates.values(), scored, strict=True) if not best.memorised
    ]
    doubtful = [] if corpus is None else out_of_form(documents, unseen, scanned.framed, chats=chats)
    findings.metrics = {
        "rows": documents.rows,
        "values": len(candidates),
        "memorised": kinds_found.total(),
        "extracted": sum(best.extracted for best, *_ in values),
        "unscored": _warn_of_unscored(scored),
        "out_of_form": len(doubtful),
    }
    if doubtful:
        logger.warning("%d values were tested in a doubtful form (%s).", len(doubtful), name_rows(doubtful))
    findings.unread = dict(documents.unread + unread)
    for what, count in findings.unread.items():
        logger.warning("Not read: %d %s.", count, what)
    findings.summary = summary(findings, described, kinds_found, probed=corpus is None, chats=chats)
    if requests is not None and corpus is not None:
        findings.summary += "\n".join(["", *statements(requests.tickets, findings, doubtful)])
    journal.remove()
    if found_file:
        found_file.unlink(missing_ok=True)
    return findings


def _warn_of_unscored(scored: Sequence[list[Finding]]) -> int:
    if rows := sorted(best.row for best, *_ in scored if best.mrr is None):
        logger.warning(
            "%d values could not be scored, so they may be memorised (%s). The tokenizer or the chat "
            "template refuses them, they are too long, or their context gives them away.",
            len(rows),
            name_rows(rows),
        )
    return len(rows)


def _check_kinds(kinds: Sequence[str] | None) -> list[str]:
    """Other tools' labels will do too, such as `address` or `account`."""
    named = [labelled_kind(kind) for kind in ([kinds] if isinstance(kinds, str) else kinds or KINDS)]
    if None in named:
        raise InputError(f"kinds must be among {', '.join(KINDS)}.")
    return list(filter(None, named))


def _check_findable(kinds: Sequence[str] | None, looked_for: set[str], *, by_caller: bool) -> None:
    """What the caller's own detectors can find is unknown."""
    for kind in _check_kinds(kinds) if kinds and not by_caller else ():
        if kind not in looked_for:
            words, way = UNDETECTED[kind]
            raise InputError(
                f"There is no way to find {words} here. Give {way}, or leave {kind} out of kinds."
            )
