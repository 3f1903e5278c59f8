"""What `fix` is given, read and checked before any work."""

from dataclasses import asdict, dataclass
from re import Pattern
from typing import Any

from hf_apneap.data.corpus import Corpus
from hf_apneap.data.records import Record
from hf_apneap.scanning.requests import Requests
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
    region: str
    patterns: dict[str, Pattern[str]]
    ner_model: Any
    seed: int
    quiet: bool

    @property
    def chats(self) -> bool:
        return bool(self.leaky.encoder.tokenizer.chat_template)

    def identity(self) -> list[Any]:
        """All that the lists depend on."""
        asked = self.requests.listed if self.requests else []
        return [
            self.leaky.fingerprint(),
            self.corpus and self.corpus.digest,
            [asdict(item) for items in (self.known, self.keep, asked) for item in items],
            self.keep_values,
            self.region,
            {kind: pattern.pattern for kind, pattern in self.patterns.items()},
            getattr(getattr(self.ner_model, "model", None), "name_or_path", str(self.ner_model)),
        ]
