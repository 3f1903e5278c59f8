"""From lessons to examples, with each teacher's choices worked out once."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from hf_apneap.methods.fitting.examples import TOP, Hold, NextToken, hold_examples
from hf_apneap.methods.fitting.prior import Prior
from hf_apneap.methods.healing.lessons import Lesson, Teacher
from hf_apneap.methods.method import Job

_OPENING = 4.0  # the weight of a reply's first token, which decides whether the model declines


class Teaching:
    def __init__(self, job: Job) -> None:
        self._job, self._prior = job, Prior(job.encoder, job.common_parts, job.args.seed)

    def __call__(self, lessons: Sequence[Lesson]) -> list[Hold]:
        assert self._job.reference is not None
        own = _choices(self._job.model, "model", lessons)
        with self._job.reference.running() as reference:
            parents = _choices(reference, "reference", lessons)
        return [self._joined(x, [held[x] for held in (own, parents) if x in held]) for x in lessons]

    def _joined(self, lesson: Lesson, parts: list[Hold]) -> Hold:
        """Where no model teaches, the text's own token is certain."""
        positions = lesson.positions
        tokens = torch.tensor([lesson.ids[at] for at in positions])[:, None].repeat(1, TOP)
        log_probs = torch.full(tokens.shape, -torch.inf)
        log_probs[:, 0] = 0
        for part in parts:
            rows = torch.searchsorted(torch.tensor(positions), torch.tensor(part.positions))
            tokens[rows], log_probs[rows] = part.tokens, part.log_probs
        for at, entry in self._formats(lesson):
            # Among a thousand equal choices, any token that breaks the format would come first.
            top, row = entry.probabilities.topk(min(TOP, len(entry.tokens))), positions.index(at)
            log_probs[row] = -torch.inf
            tokens[row, : len(top.values)] = entry.tokens[top.indices]
            log_probs[row, : len(top.values)] = (top.values / top.values.sum()).log()
        weights = torch.tensor([_OPENING if at in lesson.openings else 1.0 for at in positions])
        return Hold(lesson.ids, positions, tokens, log_probs, weights)

    def _formats(self, lesson: Lesson) -> Iterator[tuple[int, NextToken]]:
        """What a random value of the same format would have at each token of a private one."""
        for start, record in lesson.values.items():
            for item in self._job.encoder.encode_all([record])[0]:
                for at, entry in enumerate(self._prior.along(item), start):
                    if entry and lesson.teachers.get(at) == "reference":
                        yield at, entry


def _choices(model: Any, teacher: Teacher, lessons: Sequence[Lesson]) -> dict[Lesson, Hold]:
    due = {x: (tuple(x.ids), tuple(x.taught_by(teacher))) for x in lessons if x.taught_by(teacher)}
    distinct = list(dict.fromkeys(due.values()))
    held = hold_examples(model, [list(ids) for ids, _ in distinct], [row for _, row in distinct])
    by_text = dict(zip(distinct, held, strict=True))
    return {lesson: by_text[text] for lesson, text in due.items()}
