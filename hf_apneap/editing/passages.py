"""The editor's texts, with what is private in them marked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from hf_apneap.data.document import Document, Mark
from hf_apneap.data.records import Record
from hf_apneap.data.screen import Screen
from hf_apneap.editing.inputs import Datasets
from hf_apneap.finding.index import values_of
from hf_apneap.finding.marking import Marker

_CONTEXT = 40  # characters before a secret, by which its record is recognised in a text


class Passages(NamedTuple):
    """`given` is the retain text, `listed` the records that it lacks, `invented` the synthetic ones."""

    given: list[Document]
    listed: list[Document]
    invented: list[Document]


def mark_passages(
    datasets: Datasets, listed: Sequence[Record], synthetic: Sequence[Record], unseen: set[str]
) -> Passages:
    """Ordinary texts that are to stay `unseen`, for the verdict, are left out."""
    marker = Marker(
        None, values_of(datasets.train), [*datasets.keep_values, *(record.secret for record in datasets.keep)]
    )
    given = datasets.marked or _marked(datasets, marker)
    given = [found for found in given if found.spans or str(found.body) not in unseen]
    held = {
        (found.turns[mark.turn]["content"][: mark.end][-_CONTEXT - (mark.end - mark.start) :], found.plain)
        for found in given
        for mark in found.spans
    }
    lacking = [r for r in listed if (r.prefix[-_CONTEXT:] + r.secret, not r.messages) not in held]
    return Passages(given, list(map(marker.mark_record, lacking)), list(map(marker.mark_record, synthetic)))


def _marked(datasets: Datasets, marker: Marker) -> list[Document]:
    """Nobody has looked for people here, so whatever resembles a listed secret is not taught either."""
    screen = Screen(datasets.train)

    def doubts(found: Document) -> list[Mark]:
        stretches = enumerate(screen.stretches(turn["content"] + " ") for turn in found.turns)
        return [Mark(turn, part.start, part.stop, "other", "") for turn, parts in stretches for part in parts]

    return [replace(found, doubtful=doubts(found)) for found in map(marker.mark, datasets.documents)]
