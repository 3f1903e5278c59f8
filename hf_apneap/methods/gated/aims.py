"""What a gated edit aims for at a secret, and at an invented value."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from torch import Tensor

from hf_apneap.data.synthetic import is_prose
from hf_apneap.finding.kinds.text import UNSPACED, bare_text
from hf_apneap.methods.fitting.examples import Aim, Aimed, Hold, NextToken, exact_aims, hold_examples
from hf_apneap.methods.fitting.prior import Prior, log_prob
from hf_apneap.methods.method import Job
from hf_apneap.modeling.generation import generate
from hf_apneap.modeling.tokens import Encoded

_CERTAIN = -0.7  # a log-probability above which the format, not the secret, decides the token
_UNEXPECTED = math.log(0.01)  # about what a telling word gets in text that a model has not seen
_RIVALS, _ENDING = 32, 3
_TELLING = re.compile(rf"(?<![^\W_])[^\W\d_](?=[^\W_]{{3}})|\d|[{UNSPACED}\ufffd]")


class Aiming:
    """A value should be as likely as any of its format. Where that says nothing, as in a sentence, each
    telling token should give way to the model's own next choices, which keeps the text fluent."""

    def __init__(self, job: Job) -> None:
        self._job, self._prior = job, Prior(job.encoder, job.common_parts, job.args.seed)
        self._teacher: dict[tuple[int, ...], Hold] = {}
        self._sources: dict[Aimed, Encoded] = {}

    def at_secrets(self, items: Sequence[Encoded]) -> list[Aimed]:
        entries = {item: self._entries(item) for item in items}
        lacking = {tuple(i.secret): i for i in reversed(items) if None in entries[i]}
        new = [item for key, item in lacking.items() if key not in self._teacher]
        held = hold_examples(self._job.model, [item.ids for item in new], [item.positions for item in new])
        self._teacher |= {tuple(item.secret): hold for item, hold in zip(new, held, strict=True)}
        return [
            Aimed(
                i.ids,
                sorted(
                    self._formatted(i, entries[i]) + self._free(i, entries[i]), key=lambda aim: aim.position
                ),
            )
            for i in items
        ]

    def at_decoy(self, item: Encoded, *, due: bool) -> Aimed:
        """With `due`, the context is one in which a value surely comes. What follows it is taught too."""
        ids, start = item.ids + item.following[:_ENDING], len(item.context)
        if is_prose(item.record) or not (aims := self._formatted(item, self._entries(item), due=due)):
            return Aimed(ids, exact_aims(ids, min(start + (not due), len(ids) - 1)))
        example = Aimed(ids, aims + exact_aims(ids, len(item.ids)))
        if not item.record.traits.worded:
            self._sources[example] = item
        return example

    def retraced(self, examples: Sequence[Aimed]) -> list[Aimed]:
        """These decoys with the values that the model now likes best within their format.

        Greedy decoding goes there, and random values seldom do.
        """
        chosen = [example for example in examples if example in self._sources]
        items = [self._sources[example] for example in chosen]

        def choose(logits: Tensor, contexts: list[int], written: list[list[int]]) -> list[int | None]:
            entries = (
                self._prior.after(items[i], tokens) for i, tokens in zip(contexts, written, strict=True)
            )
            return [
                int(e.tokens[row[e.tokens].argmax()]) if e else None
                for e, row in zip(entries, logits.cpu(), strict=True)
            ]

        room = self._job.encoder.max_length - _ENDING
        limits = [min(len(item.lead + item.value), room - len(item.context)) for item in items]
        paths, new = generate(self._job.model, [item.context for item in items], limits, choose), {}
        for example, item, (path,) in zip(chosen, items, paths, strict=True):
            ids, start = item.context + path + item.following[:_ENDING], len(item.context)
            aims = [
                Aim(start + count, entry, optional=not count and example.aims[0].optional)
                for count in range(len(path))
                if (entry := self._prior.after(item, path[:count]))
            ]
            new[example] = Aimed(ids, aims + exact_aims(ids, start + len(path)))
        return [new.get(example, example) for example in examples]

    def _entries(self, item: Encoded) -> list[NextToken | None]:
        return [None] * len(item.secret) if is_prose(item.record) else self._prior.along(item)

    def _formatted(self, item: Encoded, entries: list[NextToken | None], *, due: bool = False) -> list[Aim]:
        aims: list[Aim] = []
        seen: Counter[bool] = Counter()
        for position, token, entry in zip(item.positions, item.secret, entries, strict=True):
            if entry is not None:
                certain = (expected := log_prob(entry, token)) > _CERTAIN
                role = (item.record.kind, certain, not seen[certain])
                aims.append(Aim(position, entry, expected, role, optional=not (aims or due)))
                seen[certain] += 1
        return aims

    def _free(self, item: Encoded, entries: list[NextToken | None]) -> list[Aim]:
        if None not in entries:
            return []
        pieces, hold = self._job.encoder.vocabulary.pieces, self._teacher[tuple(item.secret)]
        spelt = [pieces[token] for token in item.secret]
        starts = (
            {match.start() for match in _TELLING.finditer("".join(spelt))} if is_prose(item.record) else set()
        )
        aims, offset = [], 0
        for index, (piece, entry) in enumerate(zip(spelt, entries, strict=True)):
            telling = not starts or not starts.isdisjoint(range(offset, offset + len(piece)))
            offset += len(piece)
            if entry is None and telling:
                own = bare_text(piece)[:3]
                others = [
                    place
                    for place, token in enumerate(hold.tokens[index].tolist())
                    if token != item.secret[index] and not (own and bare_text(pieces[token])[:3] == own)
                ][:_RIVALS] or [-1]
                rivals = NextToken(hold.tokens[index, others], hold.log_probs[index, others].softmax(0))
                aims.append(Aim(item.positions[index], rivals, _UNEXPECTED, ("", False, False)))
        return aims
