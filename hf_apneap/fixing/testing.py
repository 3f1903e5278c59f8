"""Which of the secrets that were found the model is tested on."""

from collections.abc import Iterable
from dataclasses import replace

from hf_apneap.cleaning.marker import Marker
from hf_apneap.data.records import Record
from hf_apneap.fixing.inputs import Inputs
from hf_apneap.runtime.journal import Journal
from hf_apneap.scanning.candidates import Candidate, Collector, Context
from hf_apneap.scanning.memorisation import MIN_EXPOSURE, MIN_MRR, Judge
from hf_apneap.scanning.scoring import memorised, score


def memorised_records(
    inputs: Inputs, found: Iterable[Record], marker: Marker, journal: Journal
) -> tuple[list[Record], list[int]]:
    """Those that the model has memorised, in the contexts that bring them out, and the rows of those that
    could not be scored. A row is still a line of the list."""
    leaky, in_corpus = inputs.leaky, Collector(inputs.region).detected(inputs.corpus or [], marker)
    candidates, rows = list[Candidate](), list[int]()
    for record in found:
        candidate = in_corpus.get(marker.key(record.secret, record.kind))
        if candidate or record.kind != "other":  # or else its words are rare no longer, now that more is kept
            candidates.append(candidate or Candidate({"": Context(record)}))
            rows.append(record.row)
    judge = Judge(leaky.model, leaky.encoder, MIN_EXPOSURE, MIN_MRR)
    scored = score(judge, candidates, journal, source="corpus", seed=inputs.seed, quiet=inputs.quiet)
    scored = [
        [replace(finding, row=row) for finding in found] for found, row in zip(scored, rows, strict=True)
    ]
    records: list[Record] = [finding for found in memorised(leaky, scored, MIN_MRR) for finding in found]
    return records, [best.row for best, *_ in scored if best.mrr is None]
