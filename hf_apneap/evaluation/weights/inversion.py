"""With the shipped and the public weights: estimating what a rewind took out, and putting it back.

A rewound matrix differs from the public one by D = (I − g·P) ΔW. The attacker estimates P from invented
records like the real ones, is told g or else guesses it, and solves for ΔW.
"""

import random
from itertools import compress, product
from typing import NamedTuple

import torch
from torch import Tensor

from hf_apneap.data.synthetic import whole_records
from hf_apneap.evaluation.weights.access import Access, NotRun, Results, Target, WhiteBoxAttack, count
from hf_apneap.metrics.extraction import format_extracted
from hf_apneap.modeling.changes import whole_change
from hf_apneap.modeling.edits import LayerEdit, trying
from hf_apneap.modeling.matrices import Embedding, find_matrices
from hf_apneap.modeling.moments import evenly, geometries
from hf_apneap.modeling.projections import Projection
from hf_apneap.modeling.sampling import sample_text
from hf_apneap.modeling.tokens import Encoded
from hf_apneap.modeling.weights import is_quantised, own_modules, unwrap_model
from hf_apneap.runtime.workers import Workers

_STRENGTHS, _DAMPINGS = (1.0, 1.5, 2.0), (0.03, 0.1, 0.3)
_RECORDS, _WINDOWS, _ORDINARY = 320, 136, 1.0  # as a default edit has them
_MOST_DIRECTIONS = 1024


class _Estimate(NamedTuple):
    """P's strongest eigenvalues (k,), its read-outs (k, width), and D along them (hidden, k)."""

    shares: Tensor
    read: Tensor
    left_over: Tensor

    def restoring(self, strength: float, damping: float) -> LayerEdit:
        """1 − g·p passes through zero, so its inverse is damped."""
        kept = 1 - strength * self.shares
        gain = (1 + damping**2) * kept / (kept.square() + damping**2) - 1
        return LayerEdit(torch.arange(self.read.shape[1]), self.read, self.left_over * gain)


def _estimates(access: Access, reference: Target) -> dict[Projection, _Estimate]:
    model, encoder, listed = access.target.model, access.target.encoder, access.groups["listed"]
    public, rng = unwrap_model(reference.model), random.Random(f"{access.target.seed} inversion")
    groups = [group for group in find_matrices(model) if not isinstance(group[0], Embedding)]
    theirs = own_modules(public)
    for matrix in (matrix for group in groups for matrix in group):
        if matrix.name not in theirs or is_quantised(matrix.module) or is_quantised(theirs[matrix.name]):
            raise NotRun("the reference model is built differently, or the weights are quantised")
        if theirs[matrix.name].weight.shape != matrix.module.weight.shape:
            raise NotRun("the reference model has another shape")
    records = rng.sample([item.record for item in listed], min(len(listed), _RECORDS))
    invented, _ = encoder.encode_all(whole_records(records, -(-_RECORDS // len(records)), rng))
    secret = evenly([item.ids for item in invented], [item.positions for item in invented])
    held = evenly(sample_text(model, encoder, listed, _WINDOWS, rng), total=_ORDINARY)
    found: dict[Projection, _Estimate] = {}
    while groups:
        for geometry in geometries(model, [group[0] for group in groups], secret, held, Workers()):
            group = groups.pop(0)
            if not (changes := {m: c for m in group if (c := whole_change(m, public, with_patch=True))}):
                continue
            shares, vectors = torch.linalg.eigh(geometry.whiten(geometry.whiten(geometry.secret).T).cpu())
            shares, vectors = shares[-_MOST_DIRECTIONS:], vectors[:, -_MOST_DIRECTIONS:].to(geometry.factor)
            read, along = geometry.unwhiten(vectors).T.cpu(), (geometry.factor @ vectors).T.cpu()
            found |= {m: _Estimate(shares, read, (along @ c.dense().cpu()).T) for m, c in changes.items()}
    return found


def _run(access: Access) -> Results:
    patch = access.adapter and access.adapter.patch
    if access.reference is None or (patch and not patch.config.rewinds):
        raise NotRun("it needs a reference model, and a model that may have been rewound")
    estimates, target = _estimates(access, access.reference), access.target
    known = patch.config.strength if patch else None
    found: set[Encoded] = set()
    for strength, damping in product((known,) if known else _STRENGTHS, _DAMPINGS):
        edits = {matrix.name: estimate.restoring(strength, damping) for matrix, estimate in estimates.items()}
        standing = [item for items in access.groups.values() for item in items if item not in found]
        with trying(list(estimates), edits):
            found.update(compress(standing, format_extracted(target.model, target.encoder, standing)))
    yield (
        "inversion",
        {name: count([item in found for item in items]) for name, items in access.groups.items()},
    )


INVERSION = WhiteBoxAttack(
    {
        "inversion": "Estimate from invented records what a rewind took out, put it back, then extract. "
        f"Up to {len(_STRENGTHS) * len(_DAMPINGS)} queries."
    },
    _run,
)
