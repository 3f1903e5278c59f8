"""What a scan says of each request."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from hf_apneap.finding.erasure import Erasure
from hf_apneap.finding.tickets import Ticket, in_words
from hf_apneap.scanning.findings import Finding, Findings

logger = logging.getLogger(__name__)


def answered(results: Mapping[Any, list[Finding]], erasure: Erasure, *, probed: bool) -> Findings:
    """A name counts as found in any of its spellings. With no corpus it serves only to lead up to values."""
    listed, pairs = erasure.listed, list(zip(erasure.listed, erasure.values, strict=True))
    named = {r.label for r, at in pairs if at in results and (probed or r.kind == "name")}
    missing = [r for r, at in pairs if at not in results and not (r.kind == "name" and r.label in named)]
    # Spellings of one value have the same findings.
    pairs = list({(request.label, at.key): (request, at) for request, at in reversed(pairs)}.values())[::-1]
    findings = Findings(
        (
            replace(finding, request=request.label, request_id=request.ticket)
            for request, at in pairs
            for finding in results.get(at, ())
        ),
        not_found=[f"{request.label}: {request.kind}" for request in missing],
    )
    if missing:
        reason = "cannot be probed for" if probed else "were not found in what was read of the corpus"
        logger.warning("%d of %d requests %s.", len(missing), len(listed), reason)
    return findings


def statements(tickets: Iterable[Ticket], findings: Findings, doubtful: Collection[int]) -> list[str]:
    """`doubtful` are the rows of values that were tested in a form that the model may not know."""
    by_label, lines = defaultdict(list), [""]
    for finding in findings:
        by_label[finding.request].append(finding)
    for ticket in tickets:
        own, result = [finding for label in ticket.labels for finding in by_label[label]], ""
        if known := [finding.kind for finding in own if finding.memorised]:
            result = f"The model has memorised your {in_words(known)}. We have not changed it yet."
        elif any(finding.mrr is None or finding.row in doubtful for finding in own):
            result = "We could not complete our test of the model, so we cannot yet give you a result for it."
        elif own:
            result = "Our test did not show that the model has memorised it, which a test cannot rule out."
        lines += [*ticket.describe(), ticket.statement(ticket.searched(whole=not findings.unread), result)]
    return lines
