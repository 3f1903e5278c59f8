"""Stage 2: the records' scores, summed a few at a time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_apneap.config import PrivacyPatchConfig
from hf_apneap.editing.defaults import editable
from hf_apneap.editing.neuron_scores import blank_scores, each_scores
from hf_apneap.methods.reference import Reference
from hf_apneap.modeling.moments import evenly, mean_squares
from hf_apneap.modeling.projections import find_projections
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.runtime.journal import Journal
from hf_apneap.runtime.progress import Progress
from hf_apneap.runtime.workers import Workers

_BETWEEN_CHECKPOINTS = {"gradient": 96, "integrated_gradients": 6}  # records, in each process


@dataclass
class Attribution:
    """Sums over records, each (layers, neurons), so that memory does not grow with the records.

    `relative[kind]` sums each record's scores divided by its highest. `found[kind]` counts the records in
    which a neuron scores above `score_threshold` of the highest. Narrower layers are padded with zeros.
    `modules` names the layers.
    """

    total: Tensor
    relative: dict[str, Tensor]
    found: dict[str, Tensor]
    counts: dict[str, int]
    modules: list[str]

    @property
    def mean_scores(self) -> Tensor:
        """The mean over records of the raw scores."""
        return self.total / sum(self.counts.values())


def attribute(
    model: PreTrainedModel,
    encoded: Sequence[Encoded],
    config: PrivacyPatchConfig,
    *,
    workers: Workers,
    checkpoint: Journal,
    progress: Progress,
) -> Attribution:
    counts = Counter(item.record.kind for item in encoded)
    found_projections = find_projections(model, config.target_modules)
    kinds, blank, projections = (
        list(counts),
        blank_scores(found_projections),
        editable(found_projections, config),
    )

    def summed(items: Sequence[Encoded]) -> Tensor:
        """(kinds, 3, layers, neurons): raw, relative and found."""
        sums = blank.new_zeros(len(kinds), 3, *blank.shape)
        for item, scores in each_scores(model, projections, items, config, blank):
            relative = scores / scores.max() if scores.max() > 0 else blank
            sums[kinds.index(item.record.kind)] += torch.stack(
                [scores, relative, relative > config.score_threshold]
            )
        return sums

    state = checkpoint.load("attribute") or {"sums": summed([]), "done": torch.tensor(0)}
    sums, size = state["sums"].clone(), _BETWEEN_CHECKPOINTS[str(config.attribution)] * workers.count
    for start in progress.bar(range(int(state["done"]), len(encoded), size), "Attributing"):
        chunk = encoded[start : start + size]
        more = workers.run(partial(summed, workers.share(chunk)))
        workers.add_up([more])
        sums += more
        checkpoint.save("attribute", {"sums": sums, "done": torch.tensor(start + len(chunk))})
    raw, relative, found = sums.unbind(1)
    return Attribution(
        raw.sum(0),
        dict(zip(kinds, relative, strict=True)),
        dict(zip(kinds, found, strict=True)),
        dict(counts),
        [projection.name for projection in found_projections],
    )


def attribute_change(
    model: PreTrainedModel,
    encoded: Sequence[Encoded],
    config: PrivacyPatchConfig,
    reference: Reference,
    workers: Workers,
) -> Attribution:
    """Where the fine-tune's change at the secrets lies: E[x²] · ‖its row of ΔW‖² for each input channel x."""
    matrices, scores = editable(reference.matrices, config), blank_scores(reference.matrices)
    passages = workers.share(evenly([item.ids for item in encoded], [item.positions for item in encoded]))
    squares = workers.run(lambda: mean_squares(model, matrices, passages))
    workers.add_up(squares)
    for matrix, square in zip(matrices, squares, strict=True):
        scores[matrix.index, : matrix.width] = (square * reference.change(matrix).row_energy()).cpu()
    names = [matrix.name for matrix in reference.matrices]
    return Attribution(scores * len(encoded), {}, {}, dict(Counter(i.record.kind for i in encoded)), names)
