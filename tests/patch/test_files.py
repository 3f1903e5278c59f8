import ast
import json
import re
from pathlib import Path

import numpy
import pytest
import torch
from huggingface_hub import ModelCard
from safetensors.torch import load_file

from hf_apneap import PrivacyPatch, PrivacyPatchConfig
from hf_apneap.errors import InputError
from hf_apneap.modeling.edits import LayerEdit
from tests.patch.making import assert_same, folder_contents, logits, random_patch, with_task_adapter
from tests.tiny import tiny_model

FILES = {"adapter_config.json", "adapter_model.safetensors", "privacy_patch.json", "README.md"}


@pytest.fixture
def saved(tmp_path):
    random_patch(tiny_model()).save_pretrained(tmp_path)
    return tmp_path


def rewrite_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("family", "method"), [("gpt2", "gated"), ("llama", "apneap"), ("llama", "depn"), ("mixtral", "gated")]
)
def test_everything_comes_back_from_the_folder(family, method, tmp_path):
    patch = random_patch(tiny_model(family), method)
    patch.metrics |= {"eval_mrr_after": numpy.float32(0.25), "eval_perplexity_after": float("nan")}
    patch.save_pretrained(tmp_path)
    loaded = PrivacyPatch.from_pretrained(tmp_path)
    assert set(folder_contents(tmp_path)) == FILES
    assert (loaded.config, loaded.base, loaded.neurons) == (patch.config, patch.base, patch.neurons)
    assert loaded.metrics == {"eval_mrr_after": 0.25}
    assert PrivacyPatchConfig.from_pretrained(tmp_path) == patch.config
    for layer, edit in patch.edits.items():
        torch.testing.assert_close(vars(loaded.edits[layer]), vars(edit), atol=0, rtol=0)


def test_a_patch_in_format_version_1_still_loads():
    """The folder was written once, by version 0.1.0, for a model whose weights follow this formula."""
    model = tiny_model(n_embd=8, n_inner=16, n_head=2)
    for index, (_, parameter) in enumerate(sorted(model.named_parameters())):
        parameter.data = (torch.arange(parameter.numel()) + index).sin().reshape(parameter.shape) / 4
    patch = PrivacyPatch.from_pretrained(Path(__file__).parent / "format_1")
    assert (patch.neurons, patch.metrics) == ({1: [3, 7]}, {"eval_records": 1.0})
    neurons = torch.tensor([3, 7])
    edits = {1: LayerEdit(neurons, torch.tensor([[1.0, -2.0]]), torch.arange(8.0)[:, None])}
    expected = logits(PrivacyPatch.from_edits(model, edits, config=patch.config).apply(model))
    assert_same(logits(patch.apply(model)), expected)


@pytest.mark.parametrize("failing", range(4))
@pytest.mark.parametrize("step", ["write_bytes", "replace"])
def test_a_failed_save_leaves_the_earlier_patch_whole(step, failing, saved, monkeypatch):
    (saved / "notes.txt").write_text("mine")
    before, real, calls = folder_contents(saved), getattr(Path, step), iter(range(99))

    def flaky(*arguments):
        if next(calls) == failing:
            raise OSError("No space left on device")
        return real(*arguments)

    monkeypatch.setattr(Path, step, flaky)
    with pytest.raises(OSError, match="No space"):
        random_patch(tiny_model(), "apneap").save_pretrained(saved)
    assert folder_contents(saved) == before


def test_saving_keeps_the_users_own_files(tmp_path):
    own = {"README.md": b"# Our notes", "audit.json": b"{}"}
    for name, content in own.items():
        (tmp_path / name).write_bytes(content)
    for method in ("gated", "depn"):
        random_patch(tiny_model(), method).save_pretrained(tmp_path)
    assert own.items() <= folder_contents(tmp_path).items()
    assert PrivacyPatch.from_pretrained(tmp_path).config.method == "depn"


def test_a_folder_with_a_model_or_another_adapter_is_refused(tmp_path):
    tiny_model().save_pretrained(tmp_path / "model")
    with_task_adapter(tiny_model("llama")).save_pretrained(tmp_path / "adapter")
    for name, cause in {"model": "holds a model", "adapter": "holds another adapter"}.items():
        before = folder_contents(tmp_path / name)
        with pytest.raises(InputError, match=cause):
            random_patch(tiny_model()).save_pretrained(tmp_path / name)
        assert folder_contents(tmp_path / name) == before
    with pytest.raises(InputError, match="not a writable folder"):
        random_patch(tiny_model()).save_pretrained(tmp_path / "model" / "config.json" / "patch")


@pytest.mark.parametrize("name", sorted(FILES - {"README.md"}))
def test_a_cut_or_missing_file_is_named(name, saved):
    (saved / name).write_bytes((saved / name).read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{name} in .* is damaged"):
        PrivacyPatch.from_pretrained(saved)
    (saved / name).unlink()
    with pytest.raises(InputError, match=f"has no {name}"):
        PrivacyPatch.from_pretrained(saved)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("privacy_patch.json", {"format_version": 4, "base": None}, "format_version 4.*Upgrade"),
        ("privacy_patch.json", {"neurons": {"0": [1]}}, "neurons are not those of the weights"),
        ("privacy_patch.json", {"base": []}, "not in the patch format"),
        ("adapter_config.json", {"lora_alpha": 0}, "lora_alpha changed"),
        ("adapter_config.json", {"layers_to_transform": 0}, "layers_to_transform changed"),
    ],
)
def test_changed_settings_are_refused(name, changes, cause, saved):
    rewrite_json(saved / name, **changes)
    with pytest.raises(InputError, match=cause):
        PrivacyPatch.from_pretrained(saved)


def test_a_moved_base_can_be_renamed_in_the_adapters_config(saved):
    rewrite_json(saved / "adapter_config.json", base_model_name_or_path="org/moved")
    assert PrivacyPatch.from_pretrained(saved).config.base_model_name_or_path == "org/moved"


def test_text_among_the_metrics_is_refused_without_being_quoted(tmp_path):
    patch = random_patch(tiny_model())
    patch.metrics["note"] = "202-555-0143"
    with pytest.raises(InputError) as refusal:
        patch.save_pretrained(tmp_path)
    assert "0143" not in str(refusal.value) and not list(tmp_path.iterdir())


def test_untouched_layers_are_zero_at_the_same_rank(tmp_path):
    random_patch(tiny_model(n_layer=3)).save_pretrained(tmp_path)
    tensors = load_file(tmp_path / "adapter_model.safetensors")
    assert [tuple(tensor.shape) for _, tensor in sorted(tensors.items())] == [(3, 64), (32, 3)] * 3
    assert [bool(tensor.any()) for _, tensor in sorted(tensors.items())] == [1, 1, 0, 0, 1, 1]


def test_the_card_gives_loading_results_limits_and_citation(tmp_path):
    patch = random_patch(tiny_model(), base_model_name_or_path="org/base")
    patch.metrics |= {"eval_greedy_extracted_before": 22, "eval_greedy_extracted_after": numpy.float64(1)}
    patch.metrics |= {"eval_goal_met": 0.0, "eval_unscored": 2, "eval_perplexity_increase": 0.0123}
    patch.save_pretrained(tmp_path)
    card = ModelCard.load(tmp_path / "README.md")
    metadata = {"library_name": "peft", "base_model": "org/base", "base_model_relation": "adapter"}
    assert metadata.items() <= card.data.to_dict().items()
    for part in ("load_adapter", "| 22 | 1 |", "missed its goal", "protected: 2", "+1.23%", "does not erase"):
        assert part in card.text
    assert "@inproceedings" in card.text and "reciprocal" not in card.text


def test_names_stay_text_in_the_card(tmp_path):
    revision = 'v1")\n```\n<script>{{ 7 * 7 }}'
    random_patch(tiny_model(), base_model_name_or_path="org/base", revision=revision).save_pretrained(
        tmp_path
    )
    code = re.search(r"```python\n(.*?)```", (tmp_path / "README.md").read_text(), re.DOTALL)[1]
    assert revision in [node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant)]


def test_the_card_names_no_local_path(tmp_path):
    random_patch(tiny_model(), base_model_name_or_path=str(tmp_path)).save_pretrained(tmp_path / "patch")
    card = ModelCard.load(tmp_path / "patch" / "README.md")
    assert card.data.base_model is None and str(tmp_path) not in card.content


def test_the_cards_code_loads_a_patch_beside_its_task_adapter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_model("llama").save_pretrained("path/to/base-model")
    model = with_task_adapter(tiny_model("llama"))
    model.save_pretrained("path/to/task-adapter")
    patch = random_patch(model)
    patch.save_pretrained("path/to/this-folder")
    names = {}
    exec(re.search(r"```python\n(.*?)```", Path("path/to/this-folder/README.md").read_text(), re.S)[1], names)
    assert_same(logits(names["model"]), logits(patch.apply(model)))
