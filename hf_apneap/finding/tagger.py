"""The token-classification model that says which words are a person's name."""

import random
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
import transformers

from hf_apneap.arguments import FINDER
from hf_apneap.errors import InputError
from hf_apneap.finding import models
from hf_apneap.finding.kinds.kind import Span
from hf_apneap.finding.kinds.labels import labelled_kind
from hf_apneap.finding.kinds.text import UNSPACED
from hf_apneap.finding.lexicon import origin_of

_WINDOW = 512  # tokens
_LIKELY = 0.3
_LETTER = re.compile(rf"[^\W_{UNSPACED}]")
_WITHIN_ONE = re.compile(r"[ '’-]?|\. ")
# For each script: "My name is …", by which a tagger is tried before it is trusted with that script.
_TRIALS = {
    "CYRILLIC": "Здравствуйте, меня зовут {}, где мой заказ?",
    "GREEK": "Γεια σας, ονομάζομαι {}, πού είναι η παραγγελία μου;",
    "ARABIC": "مرحبا، اسمي {}، أين طلبي؟",
    "HEBREW": "שלום, שמי {}, איפה ההזמנה שלי?",
    "DEVANAGARI": "नमस्ते, मेरा नाम {} है, मेरा ऑर्डर कहाँ है?",
    "CJK": "你好，我叫{}，我的订单在哪里？",
    "HANGUL": "안녕하세요, 제 이름은 {}입니다.",
    "THAI": "สวัสดี ฉันชื่อ {} คำสั่งซื้อของฉันอยู่ที่ไหน",
}
_TRIED, _PASSED = 8, 7  # names


class Tagger:
    """`model` is a folder, a Hub id or a token-classification pipeline."""

    def __init__(self, model: Any = None) -> None:
        self._model, self._tokenizer = (
            (model.model, model.tokenizer)
            if isinstance(model, transformers.Pipeline)
            else models.load(str(model or FINDER), transformers.AutoModelForTokenClassification)
        )
        self.path: str = self._model.name_or_path
        labels = self._model.config.id2label
        kinds = [
            "key" if labels[at].endswith("secret") else labelled_kind(labels[at]) for at in sorted(labels)
        ]
        self.kinds = sorted(
            {kind for kind in kinds if kind and kind not in ("other", "age", "condition", "date")}
        )
        if "name" not in self.kinds:
            raise InputError(f"ner_model has no label for people, such as PER. Give one like {FINDER}.")
        self._summing = torch.tensor([[own == kind for kind in self.kinds] for own in kinds]).float()
        self.reads = cache(self._reads)

    @property
    def knows_values(self) -> bool:
        """Whether it tags more than people and places, and so has something to find in any sentence."""
        return not {"name", "place"}.issuperset(self.kinds)

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> list[list[Span]]:
        """Gives each text's spans, in order. A long text is read in overlapping windows."""
        if not texts:
            return []
        size = min(_WINDOW, getattr(self._model.config, "max_position_embeddings", _WINDOW) - 2)
        tokens = self._tokenizer(
            list(texts),
            max_length=size,
            stride=size // 8,
            truncation=True,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        pieces: list[set[Span]] = [set() for _ in texts]
        for batch, inputs in models.batches(tokens["input_ids"], self._model.device):
            best = (self._model(**inputs).logits.float().cpu().softmax(-1) @ self._summing).max(-1)
            for at, chances, kinds in zip(batch, best.values.tolist(), best.indices.tolist(), strict=True):
                pieces[tokens["overflow_to_sample_mapping"][at]] |= {
                    Span(start, end, self.kinds[kind])
                    for (start, end), chance, kind in zip(
                        tokens["offset_mapping"][at], chances, kinds, strict=False
                    )
                    if chance > _LIKELY and start < end
                }
        return [_as_words(text, sorted(found)) for text, found in zip(texts, pieces, strict=True)]

    def _reads(self, script: str) -> bool:
        """Says whether it finds nearly all of some invented names in a sentence of that script."""
        if script not in _TRIALS:
            return script == "LATIN"
        rng, names = random.Random(0), origin_of(_TRIALS[script][0])
        pairs = [(rng.choice(names.male), rng.choice(names.family)) for _ in range(_TRIED)]
        written = [b + a if script in ("CJK", "HANGUL") else f"{a} {b}" for a, b in pairs]
        found = self([_TRIALS[script].format(name) for name in written])
        return sum(any(span.kind == "name" for span in spans) for spans in found) >= _PASSED


def _as_words(text: str, pieces: Sequence[Span]) -> list[Span]:
    """Widens tokens to whole words, and joins neighbours of one kind. A town, with no number, is nobody's."""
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
    return [s for s in spans if s.kind in ("name", "key", "email") or re.search(r"\d", text[s.start : s.end])]
