"""Which of the secrets that were found the model is tested on."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from hf_apneap.data.records import Record
from hf_apneap.finding.index import key_of
from hf_apneap.fixing.inputs import Inputs
from hf_apneap.runtime.journal import Journal
from hf_apneap.scanning.candidates import Candidate, Context
from hf_apneap.scanning.memorisation import MIN_EXPOSURE, MIN_MRR, MemoryTest
from hf_apneap.scanning.scoring import memorised, score

_NAMES = 16


def memorised_records(
    inputs: Inputs,
    found: Iterable[Record],
    in_corpus: Mapping[Hashable, Candidate],
    journal: Journal,
    *,
    thorough: bool,
) -> tuple[list[Record], list[int]]:
    """Those that the model has memorised, and the rows of those that could not be scored.

    A row is still a line of the list. `thorough` is for an edit that removes only these: it gives every
    context that brings one out. Otherwise each is judged by its ranks in its commonest context, and of the
    names only the most frequent.
    """
    leaky = inputs.leaky
    values, names = list[tuple[Candidate, int]](), list[tuple[Candidate, int]]()
    for record in found:
        candidate = in_corpus.get(key_of(record.secret, record.traits.name, inputs.region))
        pair = candidate or Candidate({"": Context(record)}), record.row
        (names if record.kind == "name" else values).append(pair)
    values += names if thorough else sorted(names, key=lambda pair: -pair[0].occurrences)[:_NAMES]
    candidates = [value if thorough else Candidate({"": value.ranked()[0]}) for value, _ in values]
    test = MemoryTest(leaky.model, leaky.encoder, MIN_EXPOSURE, MIN_MRR, thorough=thorough)
    scored = score(test, candidates, journal, source="corpus", seed=inputs.seed, quiet=inputs.quiet)
    scored = [[replace(f, row=row) for f in found] for found, (_, row) in zip(scored, values, strict=True)]
    records: list[Record] = [finding for found in memorised(leaky, scored, MIN_MRR) for finding in found]
    return records, [best.row for best, *_ in scored if best.mrr is None]
