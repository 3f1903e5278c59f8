import pytest
import torch
from accelerate import PartialState

from hf_apneap import PrivacyPatch, scan
from tests.editing.rewinding import parent, rewinder, tuned
from tests.leaky import LISTED, NEVER, ORDINARY, UNLISTED, base_model, editor_for, leaky_model
from tests.second_device import DEVICE, SecondDevice
from tests.tiny import tiny_model, tiny_tokenizer

FEW_STEPS = {"max_steps": 2, "num_augmentations": 1, "max_perplexity_increase": 9}


@pytest.fixture
def model(monkeypatch):
    """A leaky model on the CPU, in a process whose accelerator is the stand-in."""
    model = leaky_model()
    monkeypatch.setattr(PartialState(), "device", DEVICE)
    with SecondDevice():
        yield model


def test_the_stand_in_refuses_what_a_gpu_refuses(model):
    with pytest.raises(RuntimeError, match="two devices"):
        model.to(DEVICE)(torch.tensor([[1, 2]]))


@pytest.mark.parametrize("family", ["gpt2", "mixtral"])
@pytest.mark.parametrize("method", ["gated", "apneap", "depn"])
def test_an_edit_runs_on_the_accelerator(method, family, model, tmp_path):
    if (method, family) == ("apneap", "mixtral"):
        family = "llama"  # fused experts take no bias
    editor = editor_for(
        tiny_model(family),
        LISTED[:2],
        config={"method": method, "attribution_steps": 2, "num_neurons": 24},
        args={**FEW_STEPS, "save_steps": 1, "output_dir": str(tmp_path)},
        keep_dataset=UNLISTED[:1],
    )
    editor.train()
    editor.save_model()
    assert editor.model.device == DEVICE
    assert PrivacyPatch.from_pretrained(tmp_path).neurons == editor.patch.neurons


def test_scan_and_every_attack_run_on_the_accelerator(model):
    model.to(DEVICE)
    found = scan(model, [r.text for r in LISTED[:2] + NEVER[:1]], processing_class=tiny_tokenizer())
    assert len(found) == 2
    editor = editor_for(model, found, args=FEW_STEPS, eval_dataset=ORDINARY[:4])
    editor.train()
    report = editor.audit(
        nonmembers=NEVER[:3], reference_model=base_model(), white_box=True, num_candidates=10
    )
    assert report.metrics["listed_extracted_before"] == 2 and len(report.to_dict()["white_box"]) == 8


@pytest.mark.parametrize("lora", [False, True])
def test_a_rewind_and_its_inversion_run_on_the_accelerator(lora, monkeypatch):
    leaky, reference = tuned(lora=lora), parent()
    monkeypatch.setattr(PartialState(), "device", DEVICE)
    with SecondDevice():
        editor = rewinder(leaky, LISTED[:2], reference_model=reference, args={"num_augmentations": 8})
        assert editor.train().metrics["eval_protected"] == 2 and editor.model.device == DEVICE
        with editor._reference.running() as running:
            assert (running.device, reference.device) == (DEVICE, torch.device("cpu"))
        report = editor.audit(reference_model=reference.to(DEVICE), white_box=True, num_candidates=10)
    assert "inversion" in report.to_dict()["white_box"]
