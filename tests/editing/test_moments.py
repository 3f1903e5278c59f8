"""However the moments are summed, they are those of the plain formula."""

import pytest
import torch

from hf_apneap.modeling import moments
from hf_apneap.modeling.matrices import find_matrices
from hf_apneap.modeling.moments import evenly, geometries, mean_squares
from hf_apneap.runtime import memory
from hf_apneap.runtime.workers import Workers
from tests.patch.behaviour import OPENED
from tests.tiny import tiny_model

SECRET = evenly(OPENED[:2], [[15, 16], [20]])
HELD = evenly(OPENED, [range(14, len(ids)) for ids in OPENED])


def plain_moment(model, matrix, passages):
    seen, total = [], 0
    with (
        matrix.module.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0])),
        torch.no_grad(),
    ):
        for ids, positions, weight in passages:
            model(torch.tensor([ids]))
            rows = seen[-1][[position - 1 for position in positions]]
            total = total + weight * rows.T @ rows
    return total


@pytest.fixture
def linear():
    model = tiny_model("llama")
    return model, [group[0] for group in find_matrices(model)[1:]]


@pytest.mark.parametrize("factored", [False, True])
def test_the_geometry_is_that_of_each_passage_alone(factored, linear, monkeypatch):
    monkeypatch.setattr(moments, "_BAND", 5)
    model, matrices = linear
    along = {matrix: torch.randn(matrix.width, 3) for matrix in matrices} if factored else {}
    found = list(geometries(model, matrices, SECRET, HELD, Workers(), along))
    for matrix, (secret, factor), squares in zip(
        matrices, found, mean_squares(model, matrices, HELD), strict=True
    ):
        own, held = (plain_moment(model, matrix, passages) for passages in (SECRET, HELD))
        both = own + held + 1e-3 * (own + held).diagonal().mean() * torch.eye(matrix.width)
        torch.testing.assert_close(secret, own @ along[matrix] if factored else own)
        torch.testing.assert_close(factor @ factor.T, both)
        torch.testing.assert_close(squares, held.diagonal())


def test_as_many_moments_are_taken_as_fit_and_fewer_once_memory_has_run_out(linear, monkeypatch):
    model, matrices = linear
    sizes = [moments.moment_bytes(matrix, factored=False) for matrix in matrices]
    monkeypatch.setattr(moments, "free_bytes", lambda device: 2 * sum(sizes[:5]))
    assert len(list(geometries(model, matrices, SECRET, HELD, Workers()))) == 5
    whole = moments._moments

    def cramped(model, matrices, *rest):
        if len(matrices) > 3:
            raise torch.OutOfMemoryError
        return whole(model, matrices, *rest)

    monkeypatch.setattr(moments, "_moments", cramped)
    assert len(list(geometries(model, matrices, SECRET, HELD, Workers()))) == 3


@pytest.mark.parametrize(("free", "tokens"), [(None, 512), (6e9, 512), (60e9, 4096), (1e12, 8192)])
def test_batches_grow_with_free_memory(free, tokens, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda device: free)
    assert Workers().run(lambda: memory.allowed(512)) == tokens
