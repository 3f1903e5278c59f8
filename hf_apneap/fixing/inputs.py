"""What `fix` is given, read and checked before any work."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from hf_apneap.data.corpus import Corpus
from hf_apneap.data.records import Record
from hf_apneap.finding.finds import Finds
from hf_apneap.finding.requests import Requests
from hf_apneap.finding.search import Search
from hf_apneap.scanning.scanned import Scanned


@dataclass(frozen=True, repr=False, kw_only=True)
class Inputs:
    """`known` are leaks on the user's word. `keep_values` were given with no context."""

    leaky: Scanned
    corpus: Corpus | None
    known: list[Record]
    requests: Requests | None
    keep: list[Record]
    keep_values: list[str]
    search: Search
    found_file: Path  # which keeps the places of what was found, for every later stage and run
    seed: int
    quiet: bool

    @property
    def chats(self) -> bool:
        return bool(self.leaky.encoder.tokenizer.chat_template)

    @property
    def region(self) -> str:
        return self.search.region

    @property
    def kept(self) -> list[str]:
        return [*self.keep_values, *(record.secret for record in self.keep)]

    @cached_property
    def finds(self) -> Finds | None:
        return None if self.corpus is None else self.search.run(self.corpus, self.found_file)

    @cached_property
    def identity(self) -> list[Any]:
        """All that the lists depend on, but for the requests, which may be added to."""
        return [
            self.leaky.fingerprint(),
            self.corpus and self.corpus.digest,
            [asdict(item) for item in (*self.known, *self.keep)],
            self.keep_values,
            *self.search.identity(),
        ]
