"""One reading of a corpus that finds every row's identifiers. `clean`, `scan` and `fix` all work from it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from hf_apneap.data.corpus import Corpus
from hf_apneap.data.document import Document
from hf_apneap.errors import InputError, check_number
from hf_apneap.finding import rules
from hf_apneap.finding.cues import Find
from hf_apneap.finding.finds import Finds, Found, by_rules
from hf_apneap.finding.kinds.kind import Span
from hf_apneap.runtime.pool import chunked, process_pool

if TYPE_CHECKING:
    from hf_apneap.finding.finder import Finder

Detector = Callable[[str, int], list[Span]]  # of a text and its row's number

_ROWS_AT_ONCE = 512


@dataclass(frozen=True, repr=False)
class Search:
    """How identifiers are looked for.

    Attributes:
        region: The countries whose phone and identity numbers are expected.
        patterns: The user's own regular expressions, by kind.
        ner_model: The tagger that finds people, or None for the default one.
        detectors: The user's own functions, which find spans in a text.
        people: Whether names are looked for. Without them, no model is needed.
        passages: Whether private statements are looked for in plain text and in users' turns too.
        num_proc: How many processes share the work that needs no model.
    """

    region: str = "US"
    patterns: Mapping[str, re.Pattern[str]] = field(default_factory=dict)
    ner_model: Any = None
    detectors: Sequence[Detector] = ()
    people: bool = True
    passages: bool = True
    num_proc: int = 1
    quiet: bool = True

    def __post_init__(self) -> None:
        check_number("num_proc", self.num_proc, minimum=1, whole=True)

    def identity(self) -> list[Any]:
        model = getattr(getattr(self.ner_model, "model", None), "name_or_path", str(self.ner_model))
        return [self.region, {kind: pattern.pattern for kind, pattern in self.patterns.items()}, model]

    def run(self, corpus: Corpus, progress: str | os.PathLike[str] | None = None) -> Finds:
        """Reads the corpus once. What the file `progress` has from an earlier run is not found again.

        That file holds only the places of what was found. Under torchrun the processes share the rows.
        """
        from hf_apneap.runtime.journal import Journal  # only now, so that bad input does not wait for torch
        from hf_apneap.runtime.progress import bar

        corpus.check()
        journal, finds = (
            Journal(progress, lambda: [corpus.digest, self.identity(), self.people]),
            Finds(self.region),
        )
        with (
            process_pool(self._reader, self.num_proc) as read,
            bar("Finding", corpus.rows, self.quiet) as shown,
        ):
            work = partial(self._find, read=read)
            for batch, results in journal.each("found", work, chunked(corpus, _ROWS_AT_ONCE)):
                for document, found in zip(batch, results, strict=True):
                    finds.add(document, Found(*found))
                    finds.count_system_prompt(document)
                shown.update(len(batch))
        return finds

    def among(self, documents: Sequence[Document], names: Callable[[str], Iterable[Span]]) -> Finds:
        """Reads a few rows again, now that `names` tells of some people whom the tagger may have missed."""
        finds = Finds(self.region)
        for document, found in zip(
            documents, self._find(documents, partial(map, self._reader), names), strict=True
        ):
            finds.add(document, found)
        return finds

    @cached_property
    def _finder(self) -> "Finder":
        from hf_apneap.finding.finder import Finder

        return Finder(self.ner_model, passages=self.passages)

    @property
    def _reader(self) -> Callable[[Any], list[rules.Reading]]:
        return partial(rules.read, region=self.region, patterns=self.patterns)

    def _find(
        self,
        documents: Sequence[Document],
        read: Callable[[Iterable[Any]], Iterator[list[rules.Reading]]],
        names: Callable[[str], Iterable[Span]] | None = None,
    ) -> list[Found]:
        readings = list(read(document.turns for document in documents))
        detectors = [*self.detectors, *([lambda text, _: names(text)] if names else [])]
        for document, own in zip(documents, readings, strict=True):
            for at, turn in enumerate(document.turns if detectors else ()):
                more = [
                    Find(*span) for detector in detectors for span in detector(turn["content"], document.row)
                ]
                own[at] = own[at]._replace(finds=more + own[at].finds)
        if not self.people:
            return list(map(by_rules, readings))
        return self._finder(zip((document.turns for document in documents), readings, strict=True))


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
