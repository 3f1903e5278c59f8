import json

import pytest
from huggingface_hub import constants
from transformers import AutoModelForCausalLM, BartConfig

from hf_apneap import PrivacyPatch
from hf_apneap.errors import InputError, RunError
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.processing import load_tokenizer
from tests.patch.loopback_hub import TOKEN, Repository
from tests.patch.making import assert_same, logits, random_patch, save_base, with_task_adapter
from tests.tiny import tiny_model, tiny_tokenizer

REPO = "org/privacy-patch"


@pytest.fixture
def patch():
    return random_patch(tiny_model("llama"), base_model_name_or_path="org/base")


def test_a_push_is_private_and_stock_code_loads_it(hub, patch, tmp_path):
    hub.host("org/base", save_base(tmp_path))
    url = patch.push_to_hub(REPO)
    repo = hub.repos[REPO]
    assert repo.private and url.endswith(repo.sha("main"))
    assert set(repo.files()) == {
        "adapter_config.json",
        "adapter_model.safetensors",
        "privacy_patch.json",
        "README.md",
    }
    assert f'load_adapter("{REPO}")'.encode() in repo.files()["README.md"]
    assert not any(TOKEN.encode() in content for content in repo.files().values())

    expected, model = logits(patch.apply(tiny_model("llama"))), tiny_model("llama")
    model.load_adapter(REPO)
    assert_same(logits(model), expected)
    assert_same(logits(AutoModelForCausalLM.from_pretrained(REPO)), expected)
    assert_same(logits(PrivacyPatch.from_pretrained(REPO).apply(load_model("org/base"))), expected)


def test_a_public_repository_gets_nothing_unless_public_was_asked_for(hub, patch):
    hub.repos[REPO] = Repository(private=False)
    for unasked in ({}, {"private": None}):
        with pytest.raises(InputError, match="is public.*private=False"):
            patch.push_to_hub(REPO, **unasked)
    assert not hub.repos[REPO].files() and not hub.blobs
    patch.push_to_hub(REPO, private=False)
    assert len(hub.repos[REPO].files()) == 4


def test_a_name_without_an_owner_goes_to_the_users_account(hub, patch):
    patch.push_to_hub("patch")
    assert b'"user/patch"' in hub.repos["user/patch"].files()["README.md"]


def test_a_repository_with_a_model_takes_a_patch_only_in_a_subfolder(hub, patch, tmp_path):
    sha = hub.host("org/base", save_base(tmp_path), private=True)
    with pytest.raises(InputError, match="holds a model"):
        patch.push_to_hub("org/base")
    assert hub.repos["org/base"].sha("main") == sha
    patch.push_to_hub("org/base", subfolder="patch")
    assert PrivacyPatch.from_pretrained("org/base", subfolder="patch").neurons == patch.neurons


def test_revisions_and_subfolders_load_as_the_card_says(hub, patch, tmp_path):
    hub.host("org/base", save_base(tmp_path))
    first = patch.push_to_hub(REPO).rpartition("/")[2]
    later = random_patch(tiny_model("llama"), seed=1, base_model_name_or_path="org/base")
    later.push_to_hub(REPO)
    later.push_to_hub(REPO, revision="next", subfolder="v2")
    assert PrivacyPatch.from_pretrained(REPO, revision=first).neurons == patch.neurons != later.neurons
    assert PrivacyPatch.from_pretrained(REPO, revision="next", subfolder="v2").neurons == later.neurons
    names = {}
    exec(hub.repos[REPO].files("next")["v2/README.md"].decode().split("```")[1].removeprefix("python"), names)
    assert_same(logits(names["model"]), logits(later.apply(tiny_model("llama"))))
    with pytest.raises(InputError, match="has no privacy_patch.json"):
        PrivacyPatch.from_pretrained(REPO, subfolder="v2")
    with pytest.raises(InputError, match="no such revision"):
        PrivacyPatch.from_pretrained(REPO, revision="last")


def test_the_bases_revision_is_kept_and_honoured(hub, tmp_path):
    hub.host("org/base", save_base(tmp_path / "main", seed=1))
    hub.host("org/base", save_base(tmp_path / "old"), branch="old")
    model = load_model("org/base", revision="old")
    patch = random_patch(model)
    patch.push_to_hub(REPO)
    assert json.loads(hub.repos[REPO].files()["adapter_config.json"])["revision"] == "old"
    loaded = load_model(REPO)
    assert_same(logits(loaded), logits(patch.apply(model)))
    assert len(load_tokenizer(loaded)) == len(tiny_tokenizer())


def test_the_cache_serves_offline(hub, patch, tmp_path, monkeypatch):
    hub.host("org/base", save_base(tmp_path))
    patch.push_to_hub(REPO)
    expected = logits(PrivacyPatch.from_pretrained(REPO).apply(load_model("org/base")))
    load_tokenizer("org/base")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.received.clear()
    assert logits(PrivacyPatch.from_pretrained(REPO).apply(load_model("org/base"))).equal(expected)
    assert len(load_tokenizer(load_model(REPO))) == len(tiny_tokenizer())
    for attempt in (PrivacyPatch.from_pretrained, load_model, patch.push_to_hub):
        with pytest.raises(InputError, match="out of reach"):
            attempt("org/uncached")
    assert not hub.received


def test_a_missing_or_wrong_token_is_explained(hub, patch, tmp_path, monkeypatch):
    patch.push_to_hub(REPO)
    hub.host("org/base", save_base(tmp_path), private=True)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(InputError, match="needs a Hub token.*hf auth login"):
        patch.push_to_hub(REPO)
    with pytest.raises(InputError, match="a token is needed"):
        PrivacyPatch.from_pretrained(REPO)
    with pytest.raises(InputError, match="a token is needed"):
        load_model("org/base")
    with pytest.raises(InputError, match="token") as refusal:
        patch.push_to_hub(REPO, token="hf_expired")
    assert "hf_expired" not in str(refusal.value)
    assert PrivacyPatch.from_pretrained(REPO, token=TOKEN).neurons == patch.neurons


def test_a_gated_base_is_explained(hub, patch, tmp_path):
    hub.host("org/base", save_base(tmp_path), gated=True)
    patch.push_to_hub(REPO)
    for name in ("org/base", REPO):
        with pytest.raises(InputError, match="org/base is gated. Request access"):
            load_model(name)


@pytest.mark.parametrize("base_model", ["org/base", ""])
def test_a_local_base_is_refused_until_it_is_named(base_model, hub, tmp_path):
    patch = random_patch(load_model(save_base(tmp_path)))
    with pytest.raises(InputError, match="local path.*base_model"):
        patch.push_to_hub(REPO)
    assert not hub.received
    patch.push_to_hub(REPO, base_model=base_model)
    assert not any(str(tmp_path).encode() in content for content in hub.repos[REPO].files().values())
    assert PrivacyPatch.from_pretrained(REPO).config.base_model_name_or_path == (base_model or None)
    assert patch.config.base_model_name_or_path == str(tmp_path)


def test_a_failed_push_leaves_the_earlier_patch(hub, patch):
    patch.push_to_hub(REPO)
    hub.broken = "commit"
    with pytest.raises(RunError, match=r"The Hub failed \(500\)"):
        random_patch(tiny_model("llama"), seed=1).push_to_hub(REPO)
    assert PrivacyPatch.from_pretrained(REPO).neurons == patch.neurons


def test_what_cannot_be_loaded_is_explained(hub, tmp_path):
    tiny_model().save_pretrained(tmp_path / "bare")
    save_base(tmp_path / "cut").joinpath("model.safetensors").write_bytes(b"cut short")
    with_task_adapter(tiny_model("llama")).save_pretrained(tmp_path / "adapter")
    BartConfig().save_pretrained(tmp_path / "bart")
    for name, cause in [
        (tmp_path / "bart", "encoder-decoder"),
        (tmp_path, "no config.json"),
        (tmp_path / "absent", "neither a folder nor a Hub id"),
        (tmp_path / "bare" / "config.json", "is a file"),
        (tmp_path / "cut", "Could not load"),
        (tmp_path / "adapter", "was not found. It names none"),
        ("org/absent", "No model named org/absent"),
        (None, "got a NoneType"),
    ]:
        with pytest.raises(InputError, match=cause):
            load_model(name)
    with pytest.raises(InputError, match="No tokenizer"):
        load_tokenizer(load_model(tmp_path / "bare"))
    with pytest.raises(InputError, match="Pass processing_class"):
        load_tokenizer(tiny_model())


def test_a_fine_tunes_own_tokenizer_comes_before_its_bases(tmp_path):
    with_task_adapter(load_model(save_base(tmp_path / "base"))).save_pretrained(tmp_path / "task")
    assert load_tokenizer(load_model(tmp_path / "task")).chat_template == tiny_tokenizer().chat_template
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = "{{ messages[0].content }}"
    tokenizer.save_pretrained(tmp_path / "task")
    assert load_tokenizer(load_model(tmp_path / "task")).chat_template == tokenizer.chat_template
