"""Patches with random edits, for tests of everything that happens after steering."""

import torch
from peft import LoraConfig, get_peft_model

from hf_apneap import PrivacyPatch, PrivacyPatchConfig
from hf_apneap.modeling.compat import plain_four_bit
from hf_apneap.modeling.edits import LayerEdit
from hf_apneap.modeling.projections import find_projections
from tests.tiny import tiny_model, tiny_tokenizer

TOKENS = torch.randint(1, 500, (2, 12), generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def logits(model):
    with plain_four_bit(model):  # the fast kernel of some CPUs cannot take layers this narrow
        return model(input_ids=TOKENS, use_cache=False).logits.float()


def assert_same(actual, expected, tolerance=2e-5):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)


def assert_differ(actual, expected):
    assert (actual - expected).abs().max() > 1e-2


def random_edits(model, method="gated", seed=0):
    """Edits of the method's form for the first and last layers, with ranks that differ."""
    generator, projections, edits = torch.Generator().manual_seed(seed), find_projections(model), {}
    for rank, projection in ((2, projections[0]), (3, projections[-1])):
        neurons = torch.randperm(projection.width, generator=generator)[: 5 * rank]
        read = torch.randn(rank, len(neurons), generator=generator)
        write = torch.randn(projection.hidden, rank, generator=generator) / 4
        edits[projection.index] = {
            "gated": LayerEdit(neurons, read, write),
            "apneap": LayerEdit(neurons, 0 * read[:1], 0 * write[:, :1], write[:, 0] / 4),
            "depn": LayerEdit(neurons, torch.eye(len(neurons)), -projection.columns(neurons)),
        }[method]
    return edits


def random_patch(model, method="gated", seed=0, **config):
    edits = random_edits(model, method, seed)
    return PrivacyPatch.from_edits(model, edits, config=PrivacyPatchConfig(method=method, **config))


def save_base(folder, family="llama", seed=0):
    tiny_model(family, seed).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


def with_task_adapter(model, seed=1, **settings):
    """A `PeftModel` whose LoRA has random weights, as after fine-tuning."""
    settings = {"r": 4, "lora_alpha": 12, "target_modules": ["q_proj", "down_proj"], **settings}
    tuned = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", **settings)).eval()
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in tuned.named_parameters():
        if parameter.requires_grad:
            noise = torch.randn(parameter.shape, generator=generator) / 20
            parameter.data = noise if ".lora_" in name else parameter.data + noise
    return tuned


def state_of(model):
    """Everything that a caller could notice a change in, weights apart."""
    return (
        repr(model),
        {name: parameter.requires_grad for name, parameter in model.named_parameters()},
        {name: module.training for name, module in model.named_modules()},
        {name: module.active_adapters for name, module in model.named_modules() if hasattr(module, "r")},
        sorted(getattr(model, "peft_config", ["none"])),
        getattr(model, "_hf_peft_config_loaded", False),
    )


def folder_contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
