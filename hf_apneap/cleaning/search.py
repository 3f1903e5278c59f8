"""How people are looked for in a corpus. `scan`, `clean` and `fix` all look in this way."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hf_apneap.cleaning.marker import Marker
from hf_apneap.cleaning.people import find_people
from hf_apneap.cleaning.phrases import Phrase
from hf_apneap.data.corpus import Corpus, Document
from hf_apneap.errors import InputError

if TYPE_CHECKING:
    from hf_apneap.cleaning.finder import Finder


@dataclass(frozen=True, repr=False)
class Search:
    """`keep` is what the user says is nobody's secret."""

    region: str = "US"
    patterns: Mapping[str, re.Pattern[str]] = field(default_factory=dict)
    ner_model: Any = None
    keep: Sequence[str] = ()

    @cached_property
    def _finder(self) -> "Finder":
        from hf_apneap.cleaning.finder import Finder  # only now, so that bad input does not wait for torch

        return Finder(self.ner_model)

    def identity(self) -> list[Any]:
        model = getattr(getattr(self.ner_model, "model", None), "name_or_path", str(self.ner_model))
        return [self.region, {kind: pattern.pattern for kind, pattern in self.patterns.items()}, model]

    def people(self, documents: Iterable[Document], progress: str | os.PathLike[str] | None) -> list[Phrase]:
        """An interrupted search of a `Corpus` goes on from the file `progress`."""
        from hf_apneap.runtime.journal import Journal

        finder, digest = self._finder, documents.digest if isinstance(documents, Corpus) else None
        journal = Journal(progress, lambda: [digest, self.identity()])
        people = find_people(documents, finder, journal)
        journal.remove()
        return people

    def marker(
        self,
        documents: Iterable[Document],
        private: Iterable[Phrase],
        found: Iterable[Phrase],
        **options: Any,
    ) -> Marker:
        """One that has studied the corpus."""
        options = {"keep": self.keep, "region": self.region, "patterns": self.patterns} | options
        marker = Marker(private, found=found, **options)
        marker.study(documents)
        return marker


def compile_patterns(patterns: Mapping[str, str | re.Pattern[str]] | None) -> dict[str, re.Pattern[str]]:
    if not isinstance(patterns or {}, Mapping):
        raise InputError("patterns maps a kind to a regular expression, as in {'id': r'EMP-\\d{6}'}.")
    compiled, problems = {}, []
    for number, (kind, pattern) in enumerate((patterns or {}).items(), 1):
        try:
            compiled[kind] = re.compile(pattern)
        except re.error as error:  # A pattern may hold a real value, so it is not quoted.
            problems.append(f"Pattern {number} is not a regular expression; see position {error.pos}.")
    if problems:
        raise InputError(" ".join(problems))
    return compiled
