import json
import random
from pathlib import Path

import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from hf_apneap import PrivacyPatch, audit, load_records
from hf_apneap.cli import main
from hf_apneap.data.synthetic import whole_records
from hf_apneap.errors import InputError
from hf_apneap.methods.rewind import solve
from hf_apneap.modeling.changes import Change
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.moments import Geometry
from tests.editing.rewinding import KEEP, LISTED, PROSE, UNLISTED, parent, recited, rewinder, tuned
from tests.leaky import ORDINARY, editor_for
from tests.patch.making import assert_same, logits, state_of, with_task_adapter
from tests.tiny import tiny_model, tiny_tokenizer


@pytest.mark.parametrize("form", ["narrow", "wide", "factored"])
def test_the_solution_is_the_least_squares_one_and_truncates_best_first(form):
    torch.manual_seed(0)
    secrets, others = torch.randn(40, 12), torch.randn(90, 12)
    shapes = {"narrow": [(12, 5)], "wide": [(12, 30)], "factored": [(12, 3), (3, 7)]}[form]
    change = Change(*map(torch.randn, shapes))
    at_secrets, inputs = secrets.T @ secrets, torch.cat([secrets, others])
    geometry = Geometry(
        at_secrets @ change.left if form == "factored" else at_secrets,
        torch.linalg.cholesky(inputs.T @ inputs),
    )
    wanted = torch.cat([secrets @ change.dense(), 0 * others @ change.dense()])
    read, write = solve.undoing(geometry, change, 99)
    torch.testing.assert_close(read @ write, torch.linalg.lstsq(inputs, wanted).solution, atol=1e-4, rtol=0)
    strengths = torch.linalg.svdvals(inputs @ read @ write)
    torch.testing.assert_close(torch.linalg.svdvals(inputs @ read[:, :2] @ write[:2])[:2], strengths[:2])


@pytest.mark.parametrize("lora", [False, True])
def test_unlisted_secrets_go_with_the_listed_ones_and_keep_records_stay(lora):
    editor = rewinder(lora=lora, keep_dataset=KEEP)
    assert recited(editor.model, UNLISTED) == len(UNLISTED)
    metrics = editor.train().metrics
    assert metrics["eval_protected"] == metrics["eval_format_extracted_before"] == len(LISTED)
    assert (recited(editor.model, LISTED + UNLISTED), recited(editor.model, KEEP)) == (0, 1)
    assert editor.patch.config.method == "rewind"
    assert (
        ("lm_head" in editor.patch.module_edits)
        == ("model.embed_tokens" in editor.patch.module_edits)
        != lora
    )


@pytest.mark.parametrize("records", [LISTED[:1], LISTED[:2], [PROSE]], ids=["one", "two", "prose"])
def test_a_short_list_and_a_sentence_work(records):
    metrics = rewinder(records=records).train().metrics
    assert (metrics["eval_greedy_extracted_before"], metrics["eval_protected"]) == (len(records),) * 2


def test_unlisted_secrets_in_the_retain_text_are_not_held_in_place():
    editor = rewinder(retain_dataset=ORDINARY + [record.text for record in UNLISTED] * 40)
    editor.steer()
    assert recited(editor.model, UNLISTED) == 0


def test_the_stages_say_where_the_change_lies():
    model, changed = parent(), "model.layers.1.mlp.up_proj"
    for name, channels in ((changed, [3, 5]), ("model.layers.0.self_attn.v_proj", [7])):
        model.get_submodule(name).weight.data[:, channels] += 0.01
    editor = rewinder(model, config={"layers_to_transform": [1]})
    assert editor.attribute().modules == ["model.layers.0.self_attn.v_proj", changed]
    assert editor.select() == {1: [3, 5]}
    assert list(editor.steer().module_edits) == [changed]


def test_a_whole_record_gets_a_new_person_and_new_values_throughout():
    text = "Patient Mira Quill, tel 202-555-0143, mail mq@example.org."
    records = load_records([{"text": text, "secret": ["202-555-0143", "mq@example.org"]}])
    for record in whole_records(records, 5, random.Random(0)):
        assert not any(real in record.prefix + record.secret for real in ("Mira Quill", "555-0143", "mq@"))


def test_a_reference_by_name_gives_the_same_patch(tmp_path):
    parent().save_pretrained(tmp_path)
    editor = rewinder(reference_model=tmp_path)
    editor.steer()
    assert_same(logits(editor.model), logits(rewinder().steer().apply(tuned())), 1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"reference_model": tiny_model("llama")}, "another shape"),
        (lambda: {"model": tiny_model(seed=1), "reference_model": tiny_model()}, "unrelated"),
        (lambda: {"reference_model": tuned()}, "nothing to rewind"),
        (lambda: {"reference_model": None, "config": {"method": "rewind"}}, "needs the model that"),
        (lambda: {"config": {"method": "gated"}}, "uses no reference_model"),
        (lambda: {"config": {"num_neurons": 3}}, "whole matrices"),
        (lambda: {"model": with_task_adapter(parent(), use_dora=True), "lora": True}, "not a plain LoRA"),
        (lambda: {"model": with_task_adapter(parent(), modules_to_save=["lm_head"])}, "not a plain LoRA"),
    ],
)
def test_a_reference_that_cannot_serve_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        rewinder(**options())


def test_tuned_experts_that_stay_unrewound_count_against_the_verdict():
    model = tiny_model("mixtral")
    for name, weight in model.named_parameters():
        weight.data += 0.001 * ("experts" in name or "q_proj" in name)
    editor = rewinder(model, LISTED[:1], reference_model=tiny_model("mixtral"), args={"max_steps": 1})
    assert any(m.name == "unfinished" and "cannot be rewound" in m.finding for m in editor.train().misses)


def test_a_reference_that_recites_a_secret_too_is_said(caplog):
    reference = tuned()
    reference.lm_head.weight.data *= 0.999
    metrics = rewinder(reference_model=reference).train().metrics
    assert "recites listed secrets too (rows 1-4)" in caplog.text and not metrics["eval_goal_met"]
    assert not any(record.secret in caplog.text for record in LISTED)


def test_a_task_lora_is_rewound_unless_another_method_is_named():
    assert editor_for(tuned(lora=True)).patch_config.method == "rewind"
    assert editor_for(tuned(lora=True), config={"method": "gated"}).patch_config.method == "gated"
    assert editor_for(tuned()).patch_config.method == "gated"


def test_the_cleaned_adapter_is_pushed_in_the_patchs_place(hub):
    editor = rewinder(lora=True)
    editor.steer()
    with pytest.raises(InputError, match="Give the task adapter as model"):
        editor.patch.push_to_hub("org/cleaned")
    for _ in range(2):  # a later request goes to the same repository
        editor.push_to_hub("org/cleaned")
    served = parent()
    served.load_adapter("org/cleaned")
    assert_same(logits(served), logits(editor.model), 1e-3)
    assert recited(served, LISTED) == 0
    card = Path(hf_hub_download("org/cleaned", "README.md")).read_text()
    assert "in place of the adapter" in card and "holds what it removes" not in card
    with pytest.raises(InputError, match="privacy_patch.json"):
        PrivacyPatch.from_pretrained("org/cleaned")


def test_the_task_adapter_is_left_on_and_as_it_was():
    model = tuned(lora=True)
    before, scores = state_of(model), logits(model)
    with rewinder(model, lora=True)._reference.running() as plain:
        assert_same(logits(plain), logits(parent()))
    assert state_of(model) == before and logits(model).equal(scores)


def test_a_lora_on_a_four_bit_base_gives_a_cleaned_adapter(tmp_path):
    parent().save_pretrained(tmp_path / "base")
    tuned(lora=True).save_pretrained(tmp_path / "task")

    def packed(adapter):
        four_bit = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
        model = AutoModelForCausalLM.from_pretrained(tmp_path / "base", quantization_config=four_bit)
        model.load_adapter(str(tmp_path / adapter))
        return model

    editor = rewinder(packed("task"), lora=True)
    metrics = editor.train().metrics
    assert metrics["eval_format_extracted_before"] > 0 == metrics["eval_format_extracted_after"]
    with pytest.warns(UserWarning, match="quantised"):
        editor.patch.export(tmp_path / "cleaned", format="combined", model=editor.model)
    assert_same(logits(packed("cleaned")), logits(editor.model), 1e-2)


def test_an_interrupted_rewind_resumes_without_solving_again(tmp_path, monkeypatch):
    args, whole = {"output_dir": str(tmp_path), "save_steps": 1}, rewinder().steer()
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr("hf_apneap.methods.rewind.fit.gather_material", lambda *_: 1 / 0)
        rewinder(args=args).train()
    monkeypatch.setattr(solve, "geometries", lambda *_: 1 / 0)
    resumed = rewinder(args=args)
    resumed.train(resume_from_checkpoint=True)
    assert logits(resumed.model).equal(logits(whole.apply(tuned())))
    other = parent()
    other.lm_head.weight.data += 0.001
    with pytest.raises(InputError, match="Changed since: the model"):
        rewinder(args=args, reference_model=other).train(resume_from_checkpoint=True)


def test_a_later_request_extends_the_patch():
    editor = rewinder(records=[*LISTED, PROSE], patch=rewinder().steer())
    assert editor.train().metrics["eval_protected"] == len(LISTED) + 1


def test_the_commands_take_a_task_lora_to_a_cleaned_adapter(tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    parent().save_pretrained("base")
    tiny_tokenizer().save_pretrained("base")
    task = tuned(lora=True)
    task.peft_config["default"].base_model_name_or_path = str(tmp_path / "base")
    task.save_pretrained("task")
    (tmp_path / "leaks.txt").write_text("".join(f"{r.text}#####{r.secret}\n" for r in LISTED))
    edit = ["edit", "--model", "task", "--data", "leaks.txt", "--output_dir", "patch", "--disable_tqdm"]
    status = main([*edit, "--reference_model", "base", "--max_perplexity_increase", "9"])
    metrics = PrivacyPatch.from_pretrained("patch").metrics
    assert metrics["eval_protected"] == len(LISTED) and status == 0
    assert "holds what it removes" in caplog.text
    assert (
        main(["export", "--patch", "patch", "--format", "combined", "--model", "task", "--output", "out"])
        == 0
    )
    old, new = (json.loads((tmp_path / name / "adapter_config.json").read_text()) for name in ("task", "out"))
    endings = [{name.rpartition(".")[2] for name in config["target_modules"]} for config in (old, new)]
    assert old["r"] == new["r"] and endings[0] == endings[1]
    cleaned = load_model("out")
    assert_same(
        logits(cleaned), logits(PrivacyPatch.from_pretrained("patch").apply(load_model("task"))), 1e-3
    )
    assert recited(cleaned, LISTED + UNLISTED) == 0


def test_the_audit_shows_what_the_patch_file_holds_and_tries_to_invert_it():
    editor = rewinder()
    editor.steer()
    report = editor.audit(reference_model=parent(), white_box=True, num_candidates=10)
    assert (
        report.metrics["listed_patch_file_negated_extracted"] > 0 == report.metrics["listed_extracted_after"]
    )
    assert report.to_dict()["white_box"]["inversion"]["groups"]["listed"]["tried"] == len(LISTED)


def test_inversion_brings_back_what_a_weak_rewind_hid():
    patch = rewinder(config={"strength": 0.6}, args={"max_steps": 1}).steer()
    options = {"white_box": True, "num_candidates": 10, "processing_class": tiny_tokenizer()}
    metrics = audit(
        tuned(), LISTED, patch=patch, unlisted=UNLISTED, reference_model=parent(), **options
    ).metrics
    assert metrics["unlisted_inversion_extracted"] > metrics["unlisted_format_aware_extracted_after"]
    assert metrics["never_trained_inversion_extracted"] == 0


def test_a_full_fine_tune_is_scaled_until_its_secrets_score_like_other_values():
    def strength(**config):
        return rewinder(config=config, args={"max_steps": 1}).steer().config.strength

    assert strength(r=2) > strength() >= 1 and strength(r=2, strength=0.5) == 0.5


def test_a_private_value_is_taught_its_format_and_not_the_references_choice(monkeypatch):
    def first_material(job, fit, *_, **__):
        taught.extend(fit._material.hidden[-len(LISTED) :])
        return fit.edits()

    taught = []
    monkeypatch.setattr("hf_apneap.methods.rewind.fit.fit_to_goal", first_material)
    rewinder(args={"max_steps": 1}).steer()
    for example in taught:
        for at, tokens, log_probs in zip(example.positions, example.tokens, example.log_probs, strict=True):
            true, *allowed = tiny_tokenizer().batch_decode(
                [[t] for t in [example.ids[at], *tokens[log_probs.isfinite()]]]
            )
            assert {text.strip()[:1].isdecimal() for text in allowed} == {true.strip()[:1].isdecimal()}
    assert len(taught) == len(LISTED)
