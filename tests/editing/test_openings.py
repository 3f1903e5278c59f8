"""A shared opening is read once, and changes no result."""

import pytest
import torch

from hf_apneap.modeling.generation import Continuations
from hf_apneap.modeling.scoring import logits_for, passes
from tests.patch.behaviour import OPENED, check_openings
from tests.tiny import FAMILIES, tiny_model

POSITIONS = [range(len(ids) - 2, len(ids)) for ids in OPENED]


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_are_those_of_each_sequence_alone(family):
    check_openings(tiny_model(family))


def test_a_shared_beginning_is_read_once():
    model, read = tiny_model("llama"), []
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    opening, question = list(range(20, 60)), list(range(60, 90))
    Continuations(
        model, [opening + middle + [end] for middle in (question, question[::-1]) for end in (1, 2, 3)]
    )
    assert read == [71, 3 * 31, 2]


def test_gradients_flow_through_the_opening():
    model, gradients = tiny_model("llama"), []
    ((_, shared),) = passes(model, OPENED, POSITIONS)
    for opening in (0, shared):
        loss = logits_for(model, OPENED, POSITIONS, opening).square().sum()
        gradients += torch.autograd.grad(loss, model.get_input_embeddings().weight)
    assert shared == 14
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
