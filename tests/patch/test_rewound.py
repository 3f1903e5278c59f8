"""A rewind patch edits attention, the head and the embeddings too. Every way out must carry all of it."""

import json
import stat
from pathlib import Path

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from hf_apneap import PrivacyPatch, PrivacyPatchConfig
from hf_apneap.cli import main
from hf_apneap.errors import InputError
from hf_apneap.modeling.edits import LayerEdit, trying
from hf_apneap.modeling.matrices import find_matrices
from hf_apneap.patch.attach import detach_patch, patch_set_aside
from tests.patch.gguf_base import LLAMA_SERVER, serving, write_base
from tests.patch.making import TOKENS, assert_differ, assert_same, logits, with_task_adapter
from tests.tiny import FAMILIES, tiny_model, tiny_tokenizer


def random_rewind(model, rank=3, skip=()):
    generator = torch.Generator().manual_seed(0)
    matrices = [m for group in find_matrices(model) for m in group if not m.name.endswith(skip)]
    edits = {
        m.name: LayerEdit(
            torch.arange(m.width),
            torch.randn(rank, m.width, generator=generator) / 8,
            torch.randn(m.hidden, rank, generator=generator) / 8,
        )
        for m in matrices
    }
    with trying(matrices, edits):
        expected = logits(model)
    return PrivacyPatch.from_edits(model, edits, config=PrivacyPatchConfig(method="rewind")), expected


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_way_out_gives_the_edited_logits(family, tied, tmp_path):
    def base():
        return tiny_model(family, tie_word_embeddings=tied)

    patch, expected = random_rewind(base())
    assert_differ(expected, logits(base()))
    patch.save_pretrained(tmp_path / "patch")
    patch, stock, model = PrivacyPatch.from_pretrained(tmp_path / "patch"), base(), base()
    stock.load_adapter(str(tmp_path / "patch"))
    patch.merge(base()).save_pretrained(tmp_path / "merged")
    with patch_set_aside(patch.apply(model)):
        assert logits(model).equal(logits(base()))
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    for loaded in (model, stock, merged, PeftModel.from_pretrained(base(), tmp_path / "patch")):
        assert_same(logits(loaded), expected, 1e-4)
    detach_patch(model)
    assert logits(model).equal(logits(base()))


@pytest.mark.parametrize("version", [2, 3])
def test_a_patch_in_a_released_format_still_loads(version):
    folder = Path(__file__).parent / f"format_{version}"
    model = tiny_model(n_embd=8, n_inner=16, n_head=2, n_layer=1)
    assert json.loads((folder / "privacy_patch.json").read_text())["format_version"] == version
    _, expected = random_rewind(model, rank=1)
    assert_same(logits(PrivacyPatch.from_pretrained(folder).apply(model, check_base=False)), expected)


def test_the_card_and_inspect_say_what_it_holds_and_needs(tmp_path, capsys):
    random_rewind(tiny_model("llama"), rank=20)[0].save_pretrained(tmp_path)
    assert main(["inspect", "--patch", str(tmp_path)]) == 0
    for text in (capsys.readouterr().out, (tmp_path / "README.md").read_text()):
        assert "holds what it removes" in text and "--max-lora-rank 32" in text
        assert "--enable-lora-embedding-modules" in text
    assert stat.S_IMODE((tmp_path / "adapter_model.safetensors").stat().st_mode) == 0o600


def test_it_goes_public_only_when_that_is_asked_for_twice(hub, tmp_path, capsys):
    random_rewind(tiny_model("llama"))[0].save_pretrained(tmp_path)
    push = ["push", "--patch", str(tmp_path), "--hub_model_id"]
    assert main([*push, "org/open", "--public"]) == 2 and "hf-apneap merge" in capsys.readouterr().err
    with pytest.raises(InputError, match="No patch named"):
        PrivacyPatch.from_pretrained("org/open")
    assert main([*push, "org/closed"]) == main([*push, "org/open", "--public", "--allow_public_secrets"]) == 0


def test_a_patch_that_reaches_beyond_the_task_adapter_is_not_cut_down_to_it(tmp_path):
    model = with_task_adapter(tiny_model("llama"))
    with pytest.raises(InputError, match="cannot be joined"):
        random_rewind(model)[0].export(tmp_path / "out", format="combined", model=model)


def test_its_gguf_file_is_for_the_owner_alone(tmp_path):
    random_rewind(tiny_model("llama"))[0].export(tmp_path / "patch.gguf")
    assert stat.S_IMODE((tmp_path / "patch.gguf").stat().st_mode) == 0o600


def test_gguf_refuses_tied_embeddings(tmp_path):
    with pytest.raises(InputError, match="tied embeddings"):
        random_rewind(tiny_model("gpt2"))[0].export(tmp_path / "patch.gguf")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not LLAMA_SERVER, reason="llama-server is not on PATH, and LLAMA_SERVER is not set")
@pytest.mark.parametrize("family", ["llama", "qwen2", "gemma", "phi3", "gpt2", "gpt_neox"])
def test_llama_cpp_gives_the_rewound_models_scores(family, tmp_path):
    model = tiny_model(family, initializer_range=0.1)
    write_base(model, tiny_tokenizer(), tmp_path / "base.gguf")
    tied = ("lm_head", "wte", "embed_tokens") if model.config.tie_word_embeddings else ()
    patch, expected = random_rewind(model, skip=tied)
    patch.export(tmp_path / "patch.gguf")
    with serving(tmp_path / "base.gguf", tmp_path / "patch.gguf") as log_probs:
        tokens, scores = log_probs(TOKENS[0].tolist(), 1)
    assert_same(scores, expected[0, -1].log_softmax(-1)[tokens], 2e-3)
