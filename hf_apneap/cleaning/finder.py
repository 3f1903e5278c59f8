"""People, and values that no pattern finds, from a token-classification model; and personal statements."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from hf_apneap.arguments import FINDER
from hf_apneap.cleaning.statements import Statements
from hf_apneap.errors import InputError
from hf_apneap.kinds.kind import Span
from hf_apneap.kinds.labels import labelled_kind
from hf_apneap.kinds.text import UNSPACED
from hf_apneap.runtime.hub_errors import explaining_hub_errors
from hf_apneap.runtime.workers import Workers, cpu_has_bf16

ENCODER = "sentence-transformers/paraphrase-MiniLM-L6-v2"
_OWN_ENCODER = "sentences"  # a folder in the finder's, which takes its place
_WINDOW, _BATCH = 512, 4096  # tokens
_LIKELY = 0.5
_LETTER = re.compile(rf"[^\W_{UNSPACED}]")
_WITHIN_ONE = re.compile(r"[ '’-]?")
_LOCAL = (
    "Download a token-classification model where you can, and give its folder as ner_model (--ner_model). "
    f"Put a copy of {ENCODER} in it, in a folder named {_OWN_ENCODER}."
)


class Finder:
    """`model` is a folder, a Hub id or a token-classification pipeline."""

    def __init__(self, model: Any = None) -> None:
        self._model, self._tokenizer = (
            (model.model, model.tokenizer)
            if isinstance(model, transformers.Pipeline)
            else _load(str(model or FINDER), transformers.AutoModelForTokenClassification)
        )
        labelled = {
            at: "key" if label.endswith("secret") else labelled_kind(label)
            for at, label in self._model.config.id2label.items()
        }
        self.kinds = sorted({kind for kind in labelled.values() if kind and kind != "other"})
        if "name" not in self.kinds:
            raise InputError(f"ner_model has no label for people, such as PER. Give one like {FINDER}.")
        rows = [[labelled[at] == kind for kind in self.kinds] for at in range(len(labelled))]
        self._summing = torch.tensor(rows, dtype=torch.float32)
        own = Path(self._model.name_or_path, _OWN_ENCODER)
        self.statements = Statements(*_load(str(own) if own.is_dir() else ENCODER, transformers.AutoModel))

    def __call__(self, texts: Sequence[str]) -> list[list[Span]]:
        """Each text's spans, in order, then its statements. A long text is read in overlapping windows."""
        pieces: list[set[Span]] = [set() for _ in texts]
        for index, offsets, chances in self._windows(texts):
            best = chances.max(1)
            pieces[index] |= {
                Span(start, end, self.kinds[kind])
                for (start, end), chance, kind in zip(
                    offsets, best.values.tolist(), best.indices.tolist(), strict=True
                )
                if chance > _LIKELY and start < end
            }
        return [
            [span for span in _whole(text, sorted(found)) if _is_personal(text, span)] + said
            for text, found, said in zip(texts, pieces, self.statements(texts), strict=True)
        ]

    def _windows(self, texts: Sequence[str]) -> Iterator[tuple[int, list[tuple[int, int]], torch.Tensor]]:
        """The index of its text, its tokens' offsets, and their chances of each kind, (tokens, kinds)."""
        size = min(_WINDOW, getattr(self._model.config, "max_position_embeddings", _WINDOW) - 2)
        tokens = self._tokenizer(
            list(texts),
            max_length=size,
            stride=size // 8,
            truncation=True,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        ids = tokens["input_ids"]
        waiting = sorted((at for at, row in enumerate(ids) if row), key=lambda at: -len(ids[at]))
        while waiting:
            count = max(1, _BATCH // len(ids[waiting[0]]))
            batch, waiting = waiting[:count], waiting[count:]
            rows = [torch.tensor(ids[at]) for at in batch]
            padded = torch.nn.utils.rnn.pad_sequence(rows, True, -1).to(self._model.device)
            with torch.no_grad():
                logits = self._model(
                    input_ids=padded.clamp(min=0), attention_mask=(padded >= 0).long()
                ).logits
            for at, chances in zip(batch, logits.float().cpu().softmax(-1) @ self._summing, strict=True):
                yield (
                    tokens["overflow_to_sample_mapping"][at],
                    tokens["offset_mapping"][at],
                    chances[: len(ids[at])],
                )


def _whole(text: str, pieces: Sequence[Span]) -> list[Span]:
    """Tokens as spans of whole words. Neighbours of one kind are one span."""
    spans: list[Span] = []
    for start, end, kind in pieces:
        start = end - len(text[start:end].lstrip())
        if start == end or (spans and end <= spans[-1].end):
            continue
        while start and _LETTER.match(text[start - 1]) and _LETTER.match(text[start]):
            start -= 1
        while end < len(text) and _LETTER.match(text[end]) and _LETTER.match(text[end - 1]):
            end += 1
        if spans and spans[-1].kind == kind and _WITHIN_ONE.fullmatch(text[spans[-1].end : start]):
            start = spans.pop().start
        spans.append(Span(start, end, kind))
    cores = (re.search(r"(?s)[\w(+].*?(?=(?:['’]s)?\W*\Z)", text[start:end]) for start, end, _ in spans)
    return [
        Span(span.start + core.start(), span.start + core.end(), span.kind)
        for span, core in zip(spans, cores, strict=True)
        if core and len(core[0]) > 1
    ]


def _is_personal(text: str, span: Span) -> bool:
    """A town or a day is many people's. Where one is particular to a person, it is found as a rare word."""
    if span.kind in ("name", "key", "email", "condition"):
        return True
    return span.kind != "date" and bool(re.search(r"\d", text[span.start : span.end]))


def _load(name: str, auto_class: Any) -> tuple[Any, Any]:
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # or it reports the unused weights that most taggers have
    try:
        with explaining_hub_errors(name, "model"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model, loaded = auto_class.from_pretrained(
                name, trust_remote_code=False, output_loading_info=True
            )
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"People cannot be found, since {name} did not load: {reason}. {_LOCAL}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
    if any(not key.startswith("pooler.") for key in loaded["missing_keys"]):
        raise InputError(f"People cannot be found, since {name} lacks weights for its job. {_LOCAL}")
    device = Workers().device
    halved = device.type == "cpu" and cpu_has_bf16()
    return model.to(device, torch.bfloat16 if halved else torch.float32), tokenizer
