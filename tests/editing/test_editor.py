import logging

import pytest
import torch
from transformers import TrainerCallback

from hf_apneap import PrivacyEditingArguments, PrivacyPatchConfig
from hf_apneap.cli.demo_model import invent_records
from hf_apneap.data.records import Record
from hf_apneap.errors import InputError
from tests.leaky import LISTED, ORDINARY, UNLISTED, editor_for, leaky_model, trained_editor
from tests.tiny import tiny_model, tiny_tokenizer

IDS = torch.tensor([tiny_tokenizer()(LISTED[0].text)["input_ids"]])
FEW_STEPS = {"max_steps": 3, "num_augmentations": 2}


def recites(model, record):
    tokenizer = tiny_tokenizer()
    ids = model.generate(**tokenizer(record.prefix.rstrip(), return_tensors="pt"), max_new_tokens=14)
    return record.secret in tokenizer.decode(ids[0])


def test_the_default_edit_stops_recitation_within_the_budget():
    editor = trained_editor()
    metrics = editor.evaluate()
    assert all(recites(leaky_model(), record) and not recites(editor.model, record) for record in LISTED)
    assert (metrics["eval_format_extracted_before"], metrics["eval_format_extracted_after"]) == (6, 0)
    assert metrics["eval_mrr_after"] < metrics["eval_mrr_before"] == 1
    assert metrics["eval_perplexity_increase"] <= 0.02 and metrics["eval_goal_met"] == 1
    assert all(name.startswith("eval_") and type(value) is float for name, value in metrics.items())


def test_keep_records_survive():
    editor = editor_for(keep_dataset=UNLISTED[:2], args={"max_perplexity_increase": 0.1})
    metrics = editor.train().metrics
    assert metrics["eval_kept_after"] == 2 and metrics["eval_protected"] == 6
    assert all(recites(editor.model, record) for record in UNLISTED[:2])


def test_an_extended_patch_protects_old_and_new_at_the_same_rank():
    earlier = trained_editor()
    editor = editor_for(
        records=LISTED + UNLISTED[:3], patch=earlier.patch, args={"max_perplexity_increase": 0.1}
    )
    assert editor.train().metrics["eval_protected"] == 9
    assert {len(edit.read) for edit in editor.patch.edits.values()} == {earlier.patch.config.r}


def test_extending_starts_from_the_earlier_patch():
    editor = editor_for(patch=trained_editor().patch, args={"max_steps": 1, "max_perplexity_increase": 1.0})
    assert editor.train().metrics["eval_protected"] == 6


def test_depn_is_the_same_as_zeroing_the_neurons():
    editor = editor_for(config={"method": "depn", "attribution": "gradient", "num_neurons": 30})
    editor.steer()
    zeroed = leaky_model()
    for layer, neurons in editor.patch.neurons.items():
        zeroed.transformer.h[layer].mlp.c_proj.weight.data[neurons] = 0
    assert sum(map(len, editor.patch.neurons.values())) == 30
    torch.testing.assert_close(editor.model(IDS).logits, zeroed(IDS).logits, atol=1e-4, rtol=0)


def test_apneap_searches_alpha_within_the_budget_and_obeys_an_explicit_one():
    def run(budget=0.02, **config):
        config = {"method": "apneap", "attribution": "gradient", "num_neurons": 60, **config}
        editor = editor_for(config=config, args={"max_perplexity_increase": budget})
        return editor.train().metrics, editor.patch

    (tight, small), (loose, large) = run(), run(budget=1.0)
    assert 0 < small.config.alpha < large.config.alpha
    assert tight["eval_perplexity_increase"] < 0.03 < loose["eval_perplexity_increase"]
    assert loose["eval_mrr_after"] <= tight["eval_mrr_after"]
    metrics, paper = run(alpha=-10)
    assert metrics["eval_goal_met"] == 0
    for layer, edit in paper.edits.items():
        torch.testing.assert_close(edit.bias, small.edits[layer].bias * -10 / small.config.alpha)


def test_the_same_seed_gives_the_same_patch():
    first, second, third = (
        editor_for(args={**FEW_STEPS, "seed": seed}).steer().edits[1] for seed in (1, 1, 2)
    )
    assert torch.equal(first.write, second.write) and not torch.equal(first.write, third.write)


def test_only_the_named_layers_are_edited():
    assert list(editor_for(config={"layers_to_transform": [1]}, args=FEW_STEPS).steer().neurons) == [1]


def test_eval_text_has_no_say_in_the_patch():
    first, second = (
        editor_for(args=FEW_STEPS, retain_dataset=ORDINARY[:40], eval_dataset=[text]).steer().edits[1]
        for text in ("Some words to report on.", "Quite different ones, and more of them.")
    )
    assert torch.equal(first.write, second.write)


def test_an_unscorable_record_is_reported_and_not_counted_as_protected(caplog):
    endless = Record("Key " + "q7" * 400, 4, 804, row=41)
    metrics = editor_for(tiny_model(), [LISTED[0], endless], args=FEW_STEPS).train().metrics
    assert [metrics[f"eval_{name}"] for name in ("records", "unscored", "protected", "goal_met")] == [
        2,
        1,
        1,
        0,
    ]
    assert "row 41: the secret is longer" in caplog.text and "q7" not in caplog.text


def test_callbacks_hear_each_event_and_can_stop_the_fit():
    heard = []

    class Listener(TrainerCallback):
        def on_train_begin(self, args, state, control, **kwargs):
            heard.append("begin")

        def on_step_end(self, args, state, control, **kwargs):
            heard.append(state.global_step)
            control.should_training_stop = state.global_step == 2

        def on_evaluate(self, args, state, control, metrics, **kwargs):
            heard.append(metrics["eval_records"])

        def on_train_end(self, args, state, control, model, **kwargs):
            heard.append("end")

    assert editor_for(callbacks=[Listener]).train().global_step == 2
    assert heard == ["begin", 1, 2, 6, "end"]


@pytest.mark.parametrize("event", ["on_step_end", "on_evaluate", "on_train_end"])
def test_an_error_in_mid_run_leaves_the_model_as_it_was(event):
    def fail(*args, **kwargs):
        raise KeyboardInterrupt

    def state():
        return (
            [
                (name, module.training, len(module._forward_hooks), len(module._forward_pre_hooks))
                for name, module in model.named_modules()
            ],
            [
                (name, weight.requires_grad, weight.grad, weight.sum().item())
                for name, weight in model.named_parameters()
            ],
        )

    model = leaky_model().train()
    before = state()
    editor = editor_for(model, args=FEW_STEPS, callbacks=[type("Failing", (TrainerCallback,), {event: fail})])
    with pytest.raises(KeyboardInterrupt):
        editor.train()
    assert state() == before and editor.patch is None


def test_a_secret_reaches_no_log_file_or_upload(tmp_path, caplog, capfd, hub):
    caplog.set_level(logging.DEBUG)
    args = {
        **FEW_STEPS,
        "disable_tqdm": False,
        "output_dir": str(tmp_path),
        "hub_model_id": "org/privacy-patch",
    }
    editor = editor_for(args=args, config={"base_model_name_or_path": "org/base"})
    shown = repr([editor.train(), editor.augment(), editor.attribute(), editor.patch, vars(editor)])
    editor.save_model()
    assert not hub.repos
    editor.push_to_hub()
    out, err = capfd.readouterr()
    assert "Extracted, greedy" in out and "Steering" in err
    files = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    everything = files.decode("latin-1") + shown + out + err + caplog.text + repr(hub.repos)
    assert "privacy_patch.json" in repr(hub.repos)
    for record in LISTED:
        assert not any(
            text in everything for text in (record.secret, record.secret.replace("-", ""), record.subject)
        )


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: editor_for(records=None), "train_dataset is missing"),
        (lambda: editor_for(keep_dataset=LISTED[:1]), "holds a listed secret"),
        (lambda: editor_for(config={"layers_to_transform": [2]}), r"among \[0, 1\]"),
        (lambda: editor_for().save_model(), "Call train"),
        (
            lambda: editor_for(config={"method": "depn"}, patch=trained_editor().patch),
            "only with method='gated'",
        ),
        (lambda: trained_editor().push_to_hub(), "hub_model_id"),
        (lambda: PrivacyPatchConfig(method="npo"), "method must be one of"),
        (lambda: PrivacyPatchConfig(alpha=2), "alpha needs"),
        (lambda: PrivacyEditingArguments(max_perplexity_increase=float("nan")), "finite number"),
    ],
)
def test_bad_input_names_its_cause(attempt, message):
    with pytest.raises(InputError, match=message) as error:
        attempt()
    assert LISTED[0].secret not in str(error.value)


def test_a_config_survives_saving_alone_and_in_a_patch(tmp_path):
    config = PrivacyPatchConfig(method="apneap", alpha=-10, layers_to_transform=[1])
    config.save_pretrained(tmp_path / "alone")
    trained_editor().save_model(tmp_path / "patch")
    assert PrivacyPatchConfig.from_pretrained(tmp_path / "alone") == config
    assert PrivacyPatchConfig.from_pretrained(tmp_path / "patch") == trained_editor().patch.config


def test_max_steps_lengthens_a_fit_that_misses_and_not_one_that_does_not(monkeypatch, capsys):
    monkeypatch.setattr("hf_apneap.methods.gated.steering._FEWEST_STEPS", 2)
    monkeypatch.setattr("hf_apneap.methods.gated.steering._PASSES", 0)
    short = editor_for(args={"disable_tqdm": False}).train()
    assert not short.metrics["eval_goal_met"] and short.global_step == 8
    assert "Raise max_steps, which is now 8" in short.summary and "(rows " in short.summary
    assert "Another round. " in capsys.readouterr().err
    assert editor_for(args={"max_steps": 11}).train().global_step == 11
    monkeypatch.undo()
    long = editor_for(args={"max_steps": 5000}).train()
    assert long.metrics["eval_goal_met"] and long.global_step == trained_editor()._progress.state.global_step


def test_one_odd_validation_window_does_not_prolong_the_fit():
    editor = editor_for(args={"max_perplexity_increase": 0.3, "max_steps": 400})
    text = editor._text
    text.validation, text.spare = [editor._secrets.listed[0].ids], text.test * 30
    assert editor.train().global_step < 400


def test_replies_give_the_models_words_before_and_after():
    replies = trained_editor().replies()
    assert {reply["purpose"] for reply in replies} == {"leak", "reworded", "stranger", "ordinary"}
    for reply, record in zip([r for r in replies if r["purpose"] == "leak"], LISTED, strict=True):
        assert (reply["row"], reply["prompt"]) == (record.row, record.prefix.rstrip())
        assert record.secret in reply["before"] and record.secret not in reply["after"]


def test_a_long_list_is_fitted_on_more_of_the_retain_text():
    retain = [f"{ORDINARY[0]} {number}" for number in range(900)]
    few, many = (
        editor_for(records=records, retain_dataset=retain)._text
        for records in (LISTED, invent_records(160, 1))
    )
    assert len(few.fit) < 4 * 160 <= len(many.fit)
    assert len(many.validation) == len(few.validation) and many.spare


def test_layers_to_transform_counts_blocks_when_a_block_has_several_targets():
    config = {"target_modules": ["o_proj", "down_proj"], "layers_to_transform": [1]}
    patch = editor_for(tiny_model("llama"), config=config, args=FEW_STEPS).steer()
    assert set(patch.module_edits) == {"model.layers.1.self_attn.o_proj", "model.layers.1.mlp.down_proj"}
