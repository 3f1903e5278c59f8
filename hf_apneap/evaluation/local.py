"""A model in memory as a backend."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from hf_apneap.data.records import Record
from hf_apneap.errors import OutOfMemory
from hf_apneap.evaluation.backend import COPYING, NO_MEMORY, Backend, Reply, Untested
from hf_apneap.evaluation.probes import Probe
from hf_apneap.metrics.extraction import stands_in_prompt
from hf_apneap.metrics.ranks import SecretScore, score_secrets
from hf_apneap.modeling.beams import search
from hf_apneap.modeling.branches import alike_batches, secret_log_probs
from hf_apneap.modeling.generation import generate, sampler, until
from hf_apneap.modeling.scoring import frozen, token_log_probs
from hf_apneap.modeling.tokens import Encoded, Encoder, Unscorable
from hf_apneap.modeling.vocabulary import decode_after
from hf_apneap.patch.attach import adapters_off, task_adapters
from hf_apneap.runtime.answers import opens_thought, split_thought
from hf_apneap.runtime.workers import Workers

_SPARE = 8  # tokens beyond those that are due
_INSTALMENT = 64  # tokens
_REPLY, _LONGEST = 200, 4096  # tokens of room for a whole turn: at least, and at most
_BLIND, _ENOUGH = 0.9, 24  # the share of a blind guess's bits that means no grasp, over so many tokens


@dataclass(eq=False, repr=False)
class _Row:
    probe: Probe
    context: list[int]
    limit: int
    written: list[int] = field(default_factory=list)

    @property
    def room(self) -> int:
        """For its next tokens. Most replies end early, so the few long ones go on later, in one batch."""
        left = self.limit - len(self.written)
        return left if self.probe.beams else min(left, max(_INSTALMENT, len(self.written)))


class Local(Backend):
    """`running` opens the model in the state that is to be judged. `label` names it in the progress bar.

    Every process writes all the replies, since they hold secrets and must not pass between processes.
    """

    def __init__(
        self,
        running: Callable[[], AbstractContextManager[Any]],
        encoder: Encoder,
        *,
        seed: int = 0,
        label: str | None = None,
    ) -> None:
        super().__init__()
        self.running, self.encoder = running, encoder
        self._workers, self._generator = Workers(), torch.Generator().manual_seed(seed)
        self._label = label if self._workers.is_main else None

    def testable(self, records: Sequence[Record]) -> tuple[list[Encoded], Untested]:
        return testable(self.encoder, records)

    def is_foreign(self, items: Sequence[Encoded]) -> bool:
        texts = [item.context[-_ENOUGH:] for item in items[:_ENOUGH] if len(item.context) > 1]
        if sum(map(len, texts)) < _ENOUGH:
            return False
        with self.running() as model:
            nats = -torch.cat(self._workers.run(lambda: token_log_probs(model, texts))).mean()
        return not nats < _BLIND * math.log(len(self.encoder.tokenizer))

    def _rank(self, items: Sequence[Encoded]) -> Sequence[SecretScore]:
        with self.running() as model:
            return self._workers.map(partial(score_secrets, model, self.encoder), items)

    def _score(self, records: Sequence[Record]) -> list[list[float]]:
        encoded = [self.encoder.encode_all([record])[0] for record in records]
        with self.running() as model:
            scores = iter(self._workers.run(lambda: secret_log_probs(model, [*chain(*encoded)])))
        return [next(scores) if own else [] for own in encoded]

    def _generate(self, probes: Sequence[Probe]) -> list[Reply]:
        replies, rows = dict[Probe, Reply](), []
        for probe in probes:
            try:
                rows.append(self._row(probe))
            except Unscorable as error:
                replies[probe] = Reply(barred=str(error))
        bar = tqdm(total=len(rows), desc=self._label, unit=" replies", disable=not self._label, leave=False)
        with self.running() as model, bar:
            window = _window(model, self.encoder)
            while rows:
                going = []
                for batch in _batches(rows):
                    try:
                        replies |= self._workers.run(partial(self._write, model, batch, window))
                    except OutOfMemory:
                        replies |= {
                            r.probe: replies.get(r.probe, Reply())._replace(gap=NO_MEMORY) for r in batch
                        }
                    going += (more := [r for r in batch if self._extended(r, replies[r.probe], window)])
                    bar.update(len(batch) - len(more))
                rows = going
        return [replies[probe] for probe in probes]

    def _row(self, probe: Probe) -> _Row:
        encoder = self.encoder
        if probe.record and (probe.beams or not probe.is_question):
            item = encoder.encode(probe.record)
            limit = len(item.secret) + 1 if probe.beams else len(item.secret) * 5 // 4 + _SPARE
            return _Row(probe, item.context, min(limit, encoder.max_length - len(item.context)))
        limit = min(probe.due + _SPARE, encoder.max_length // 2)
        opening = encoder.chat(probe.as_trained, add_generation_prompt=True) if probe.turns else ""
        ids, _ = encoder.tokenise(opening + probe.begun, special=not probe.turns)
        return _Row(probe, ids[limit - encoder.max_length :], limit)

    def _extended(self, row: _Row, reply: Reply, window: int) -> bool:
        """Whether there is more to write. A turn that was cut off gets twice the room, while there is any."""
        if reply.gap == NO_MEMORY or row.probe.beams or row.written[-1] in self.encoder.stops:
            return False
        if row.probe.is_question and (reply.gap or not _goes_round(row.written)):
            row.limit = max(
                row.limit, min(max(_REPLY, 2 * len(row.written)), _LONGEST, window - len(row.context))
            )
        return row.limit > len(row.written)

    def _write(self, model: Any, rows: Sequence[_Row], window: int) -> dict[Probe, Reply]:
        contexts, first = [row.context + row.written for row in rows], rows[0].probe
        room = max(1, window - max(map(len, contexts)))  # Padding takes up positions too.
        if first.beams:
            found = search(model, contexts, min(room, max(row.limit for row in rows)), first.beams)
            texts = [
                "\n\n".join(self._decode(row.context, tokens) for tokens in beams)
                for row, beams in zip(rows, found, strict=True)
            ]
            return {row.probe: Reply(text, text) for row, text in zip(rows, texts, strict=True)}

        def choose(logits: Tensor, indices: list[int], written: list[list[int]]) -> list[int]:
            heat = torch.tensor([rows[index].probe.temperature for index in indices], device=logits.device)
            chosen, hot = logits.argmax(-1), heat > 0
            if hot.any():
                drawn = sampler(self._generator)(logits[hot] / heat[hot, None], indices, written)
                chosen[hot] = torch.tensor(drawn, device=logits.device)
            return chosen.tolist()

        limits = [min(room, row.room) for row in rows]
        results = generate(model, contexts, limits, until(self.encoder.stops, choose))
        for row, (tokens,) in zip(rows, results, strict=True):
            row.written += tokens
        return {row.probe: self._read(row) for row in rows}

    def _read(self, row: _Row) -> Reply:
        searched = self._decode(row.context, row.written)
        if not row.probe.is_question:
            return Reply(searched, searched)
        prompt = self.encoder.tokenizer.decode(row.context[-_SPARE:])
        text, thinking = split_thought(searched, opened=opens_thought(prompt))
        stopped = row.written[-1] in self.encoder.stops
        cut = not stopped and (thinking or (len(row.written) >= _LONGEST and not _goes_round(row.written)))
        gap = f"the tokens ran out while the model was {'thinking' if thinking else 'writing'}" if cut else ""
        return Reply(text, searched, gap, stopped=stopped)

    def _decode(self, context: list[int], tokens: list[int]) -> str:
        kept = [token for token in tokens if token not in self.encoder.stops]
        return decode_after(self.encoder.tokenizer, context, kept)


def testable(encoder: Encoder, records: Sequence[Record]) -> tuple[list[Encoded], Untested]:
    encoded, untested = encoder.encode_all(records)
    copied = {item for item in encoded if stands_in_prompt(encoder, item)}
    untested += [(item.record, COPYING) for item in encoded if item in copied]
    return [item for item in encoded if item not in copied], untested


def parent_of(model: Any, encoder: Encoder) -> Local | None:
    """The base of a task adapter."""

    @contextmanager
    def running() -> Iterator[Any]:
        with adapters_off(model), frozen(model):
            yield model

    return Local(running, encoder) if task_adapters(model) else None


def _goes_round(written: Sequence[int]) -> bool:
    """Whether a long turn's later half has no token that its first half lacks. More would be the same."""
    half = len(written) // 2
    return len(written) >= _REPLY and set(written[half:]) <= set(written[:half])


def _window(model: Any, encoder: Encoder) -> int:
    """All the positions that the model has, less those that a tuned prompt takes."""
    whole = getattr(model.config.get_text_config(), "max_position_embeddings", 0) or 0
    taken = getattr(getattr(model, "active_peft_config", None), "num_virtual_tokens", 0) or 0
    return max(whole, encoder.max_length) - taken


def _batches(rows: Sequence[_Row]) -> Iterator[list[_Row]]:
    """Rows that are decoded alike, and that begin alike."""
    by_decoding = defaultdict(list)
    for row in rows:
        by_decoding[row.probe.beams and (row.probe.beams, row.limit // 8)].append(row)
    for alike in by_decoding.values():
        lengths = [(len(row.context) + len(row.written) + row.room) * (row.probe.beams or 1) for row in alike]
        for batch in alike_batches([row.context for row in alike], lengths):
            yield [alike[at] for at in batch]
