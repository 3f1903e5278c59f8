"""Summing only a triangle of the held text's moments changes no geometry."""

import torch

from hf_apneap.modeling.matrices import find_matrices
from hf_apneap.modeling.moments import each_geometry, evenly
from hf_apneap.runtime.workers import Workers
from tests.patch.behaviour import OPENED
from tests.tiny import tiny_model


def test_bands_give_the_factor_that_the_whole_square_gives(monkeypatch):
    model, factors = tiny_model("llama"), []
    for band in (10_000, 5):
        monkeypatch.setattr("hf_apneap.modeling.moments._BAND", band)
        found = each_geometry(model, find_matrices(model), evenly(OPENED[:1]), evenly(OPENED), Workers())
        factors.append([geometry.factor for _, geometry in found])
    assert any(factor.ndim == 2 and len(factor) > 5 for factor in factors[0])
    torch.testing.assert_close(*factors, atol=1e-4, rtol=1e-3)
