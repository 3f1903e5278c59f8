"""Names and places, from a token-classification model."""

import logging
from typing import Any

import transformers

from hf_apneap.errors import InputError
from hf_apneap.kinds.kind import Span
from hf_apneap.kinds.labels import kind_of, labelled_kind
from hf_apneap.runtime.hub_errors import explaining_hub_errors

logger = logging.getLogger(__name__)

_MAX_WINDOW = 512
_PIECE_CHARACTERS = 20_000


class EntityFinder:
    """A detector for `scan`. Labels that are no kind of secret, such as `ORG` and `MISC`, are left out."""

    def __init__(self, model: Any) -> None:
        """`model` is a folder, a Hub id or a token-classification pipeline."""
        self._pipeline = model if isinstance(model, transformers.Pipeline) else _load(str(model))
        labels = self._pipeline.model.config.id2label.values()
        self.kinds = set(filter(None, map(labelled_kind, labels))) - {"other"}
        if not self.kinds:
            raise InputError(
                "ner_model has no label for a kind of personal data. Give a token-classification model "
                "with labels such as PER and LOC, for example dslim/bert-base-NER."
            )
        if unknown := sorted({label for label in labels if label != "O" and not labelled_kind(label)}):
            logger.warning(
                "ner_model's labels %s name no known kind. What they mark is scanned only if it has the form "
                "of one.",
                ", ".join(unknown),
            )

    def __call__(self, text: str) -> list[dict[str, Any]]:
        spans = []
        start = 0
        while start < len(text):
            end = _piece_end(text, start)
            spans += [
                span._replace(start=start + span.start, end=start + span.end)
                for span in self._find(text[start:end])
            ]
            start = end
        return [{**span._asdict(), "value": text[span.start : span.end]} for span in spans]

    def _find(self, text: str) -> list[Span]:
        if not text.strip():
            return []
        # The stride makes the pipeline read a long text in overlapping windows, where it would truncate.
        stride = self._pipeline.tokenizer.model_max_length // 8
        entities = self._pipeline(text, aggregation_strategy="first", stride=stride)
        spans: list[Span] = []
        for entity in entities:
            start, end = entity["start"], entity["end"]
            kind = kind_of(text[start:end], entity["entity_group"])
            if kind == "other":
                continue
            # Taggers break a name at its hyphen or apostrophe.
            if spans and spans[-1].kind == kind and text[spans[-1].end : start] in ("", "-", "'", "’"):
                start = spans.pop().start
            spans.append(Span(start, end, kind))
        return [span for span in spans if sum(map(str.isalnum, text[span.start : span.end])) > 1]


def _piece_end(text: str, start: int) -> int:
    """The pipeline holds all of a text's windows at once, so a very long one goes in pieces."""
    limit = start + _PIECE_CHARACTERS
    if limit >= len(text):
        return len(text)
    cuts = (text.rfind(mark, start + _PIECE_CHARACTERS // 2, limit) for mark in ("\n", ". ", " "))
    return next((cut + 1 for cut in cuts if cut > 0), limit)


def _load(name: str) -> Any:
    try:
        with explaining_hub_errors(name, "model"):
            pipeline = transformers.pipeline("token-classification", name, trust_remote_code=False)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Could not load {name} as a token-classification model: {reason}") from error
    # Some tokenizers state no limit, or one beyond the model's positions.
    positions = getattr(pipeline.model.config, "max_position_embeddings", None) or _MAX_WINDOW
    pipeline.tokenizer.model_max_length = min(pipeline.tokenizer.model_max_length, positions - 2, _MAX_WINDOW)
    return pipeline
