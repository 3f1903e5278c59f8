"""What must hold on every release of transformers and peft that pyproject.toml allows."""

import shutil

import pytest
from transformers import AutoModelForCausalLM

from hf_apneap.errors import RunError
from hf_apneap.modeling import compat
from hf_apneap.patch.verify import Predictions
from tests.patch.making import assert_differ, assert_same, logits, random_patch, with_task_adapter
from tests.tiny import tiny_model


@pytest.mark.parametrize(
    "extra", [{"modules_to_save": ["lm_head"]}, {"trainable_token_indices": list(range(512))}]
)
def test_a_patch_merges_with_an_adapter_that_is_more_than_a_lora(extra):
    model = with_task_adapter(tiny_model("llama"), **extra)
    patch = random_patch(model)
    expected = Predictions(patch.apply(model))
    assert expected.distance(Predictions(patch.merge(model))) < 1e-4


def test_a_model_loads_without_the_adapter_beside_it(tmp_path):
    tiny_model("llama").save_pretrained(tmp_path / "both")
    with_task_adapter(tiny_model("llama")).save_pretrained(tmp_path / "task")
    shutil.copytree(tmp_path / "task", tmp_path / "both", dirs_exist_ok=True)
    with compat.adapters_unseen():
        bare = logits(AutoModelForCausalLM.from_pretrained(tmp_path / "both"))
    assert_same(bare, logits(tiny_model("llama")))
    assert_differ(logits(AutoModelForCausalLM.from_pretrained(tmp_path / "both")), bare)


def test_a_peft_too_old_for_transformers_is_named_with_the_remedy(monkeypatch):
    compat.check_peft()
    monkeypatch.setattr("transformers.integrations.peft.MIN_PEFT_VERSION", "99.0")
    with pytest.raises(RunError, match=r"pip install 'peft>=99\.0'"):
        compat.check_peft()
