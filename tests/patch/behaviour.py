"""What must hold for every supported family."""

import copy
from copy import deepcopy

import torch
from peft import PeftModel

from hf_apneap import PrivacyEditingArguments, PrivacyEditor, PrivacyPatchConfig
from hf_apneap.modeling.edits import trying
from hf_apneap.modeling.generation import Continuations
from hf_apneap.modeling.projections import find_projections
from hf_apneap.modeling.scoring import logits_for, token_log_probs
from hf_apneap.patch.attach import detach_patch
from tests.patch.making import TOKENS, logits, random_patch, state_of
from tests.tiny import invented_sentences, tiny_tokenizer

# Short secrets, since the time goes into decoding them.
RECORDS = [
    {"text": "The order of Mira Quill is 4821.", "secret": "4821"},
    {"text": "Tomas Reed has account 9306.", "secret": "9306"},
]
# Enough that the editor samples none of its own, which would take most of the time.
ORDINARY = [text for text in invented_sentences(1500) if "Monday" in text or "Thank" in text]


def assert_follows(actual, expected, before):
    """Equal to within a small share of the change, since the families' logits differ greatly in scale."""
    change = (expected - before).abs().max()
    assert change > 0
    assert (actual - expected).abs().max() <= 1e-3 * change + 2e-6 * before.abs().max()


def edit(model, method):
    """The editor after a few real steps. It is patched in place; a random model has no budget to keep."""
    config, reference = {"attribution_steps": 2, "num_neurons": 24}, None
    if method == "rewind":
        config, reference = {"r": 8}, copy.deepcopy(model)
        for weight in reference.parameters():
            weight.data *= 0.9 if weight.ndim == 2 else 1
    editor = PrivacyEditor(
        model,
        PrivacyEditingArguments(
            max_steps=2, num_augmentations=1, max_perplexity_increase=10, save_steps=0, disable_tqdm=True
        ),
        RECORDS,
        retain_dataset=ORDINARY[:-2],
        eval_dataset=ORDINARY[-2:],
        processing_class=tiny_tokenizer(),
        patch_config=PrivacyPatchConfig(method=method, **config),
        reference_model=reference,
    )
    metrics = editor.train().metrics
    assert torch.tensor(list(metrics.values())).isfinite().all()
    return editor


def check_patch(model, folder):
    """The edits' hooks, the stock loaders and a merge all give the same logits."""
    before, patch = logits(model), random_patch(model)
    with trying(find_projections(model), patch.module_edits):
        expected = logits(model)
    patch.save_pretrained(folder)
    stock = deepcopy(model)
    stock.load_adapter(str(folder))
    assert_follows(logits(stock), expected, before)
    stock.disable_adapters()
    assert logits(stock).equal(before)
    assert_follows(logits(PeftModel.from_pretrained(deepcopy(model), folder)), expected, before)
    assert_follows(logits(patch.merge(deepcopy(model))), expected, before)


def check_neurons(model):
    """Subtracting what the neurons write is the same as zeroing them."""
    before, patch = logits(model), random_patch(model, "depn")
    projection, edits = find_projections(model)[0], {0: patch.edits[0]}
    with projection.replace_activations(lambda activations: activations.index_fill(1, edits[0].neurons, 0)):
        expected = logits(model)
    with trying([projection], {projection.name: edits[0]}):
        assert_follows(logits(model), expected, before)


@torch.no_grad()
def check_decoding(model):
    """Continuing padded, forked rows from a cache gives what scoring each row alone does."""
    contexts = [TOKENS[0, :9].tolist(), TOKENS[1, :4].tolist()]
    state = Continuations(model, contexts)
    state.select([1, 0, 0])
    state.feed([21, 22, 23])
    cached = torch.cat([state.logits, state.read([[31, 32], [33], [34]])])
    endings = [
        (1, [21]),
        (0, [22]),
        (0, [23]),
        (1, [21, 31]),
        (1, [21, 31, 32]),
        (0, [22, 33]),
        (0, [23, 34]),
    ]
    rows = [contexts[index] + ending for index, ending in endings]
    alone = torch.cat([model(input_ids=torch.tensor([row]), use_cache=False).logits[:, -1] for row in rows])
    batched = logits_for(model, rows, [[len(row)] for row in rows])
    for name, actual in {"cached": cached, "batched": batched}.items():
        assert (actual - alone).abs().max() <= 1e-4 * alone.abs().max(), name


def check_editor(model, method, folder):
    """The saved patch is the one that the editor left on the model, and it comes off again."""
    stock, state, before = deepcopy(model), state_of(model), logits(model)
    edit(model, method).save_model(folder)
    stock.load_adapter(str(folder))
    assert_follows(logits(stock), logits(model), before)
    detach_patch(model)
    assert state_of(model) == state and logits(model).equal(before)


OPENED = [[*range(20, 34), *range(40 + size, 40 + 2 * size)] for size in (3, 9, 4, 6, 20)]
BRANCHED = [*OPENED, [*OPENED[4], 5, 6], [*OPENED[4][:-3], 5], OPENED[4][:-5], [*OPENED[1], 9], [8, 9]]


def check_openings(model):
    """Sequences that begin alike score, and go on, as each does alone."""
    positions = [range(len(ids) - 2, len(ids)) for ids in OPENED]
    alone = [token_log_probs(model, [ids], [row])[0] for ids, row in zip(OPENED, positions, strict=True)]
    torch.testing.assert_close(token_log_probs(model, OPENED, positions), alone, atol=1e-3, rtol=0)
    states = [Continuations(model, rows) for rows in (BRANCHED, *([ids] for ids in BRANCHED))]
    for state in states:
        state.feed([7] * len(state.logits))
    torch.testing.assert_close(states[0].logits, torch.cat([s.logits for s in states[1:]]), atol=1e-3, rtol=0)
