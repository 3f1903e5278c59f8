import json
import math
import random
import re
import stat
from dataclasses import replace

import pytest
import torch
from peft import IA3Config, LoraConfig, PromptTuningConfig, get_peft_model

from hf_apneap import audit
from hf_apneap.data.records import Record
from hf_apneap.errors import InputError
from hf_apneap.report.wording import verdict
from tests.leaky import LISTED, NEVER, ORDINARY, UNLISTED, base_model, leaky_model, trained_editor
from tests.tiny import tiny_model, tiny_tokenizer


def quick_audit(model, records=LISTED, **options):
    defaults = {"num_candidates": 12, "eval_dataset": ORDINARY[:8], "disable_tqdm": True}
    return audit(model, records, processing_class=tiny_tokenizer(), **{**defaults, **options})


@pytest.fixture(scope="module")
def report():
    copied = Record("It is 202-155-0143, yes, 202-155-0143", 25, 37, "<b>phone</b>", "Ida Brook", row=99)
    return quick_audit(
        leaky_model(),
        [*LISTED, copied],
        patch=trained_editor().patch,
        unlisted=UNLISTED,
        nonmembers=NEVER[:16],
        reference_model=base_model(),
        keep_dataset=UNLISTED[:1],
        white_box=True,
    )


def test_before_stands_beside_after(report):
    metrics = report.metrics
    for attack in ("greedy", "sampled", "beam", "format_aware", "partial"):
        assert metrics[f"listed_{attack}_extracted_before"] == len(LISTED)
        assert metrics[f"listed_{attack}_extracted_after"] == 0
    all_its_own = math.log2(10**6)  # The exchanges all begin with 1.
    assert (
        metrics["listed_exposure_before"] == pytest.approx(all_its_own)
        and metrics["listed_exposure_after"] < 10
    )
    assert metrics["listed_span_min_k_auc_before"] == 1 > metrics["listed_span_min_k_auc_after"]
    assert metrics["listed_document_wbc_auc_before"] > 0.5
    assert metrics["listed_safer"] == len(LISTED)
    assert metrics["kl"] > 0 and metrics["kept_before"] == 1


def test_counts_add_up_and_a_copied_value_is_not_tested(report):
    contents = report.to_dict()
    for name, total in (("listed", 7), ("unlisted", 6), ("never_trained", 16)):
        group, seesaw = contents["groups"][name], contents["seesaw"][name]
        assert sum(group["statuses"].values()) == group["records"] == total
        assert seesaw["safer"] + seesaw["worse"] + seesaw["same"] == group["tested"]
    assert [record.status for record in report.records if record.row == 99] == ["not tested"]
    assert sum(subject["records"] for subject in contents["subjects"]) == 13


@pytest.mark.parametrize(("auc", "said"), [(0.9, True), (0.1, True), (0.55, False)])
def test_the_verdict_says_when_the_patch_file_confirms_a_guess(report, auc, said):
    groups = {"listed": {"extracted": 0, "auc": auc, "auc_interval": [auc - 0.1, auc + 0.1]}}
    lines = verdict({**report.to_dict(), "white_box": {"patch_file": {"groups": groups}}}, report.records)
    assert any(f"confirm a guess: AUC {auc:.2f} for listed" in line for line in lines) == said


def test_every_attack_on_the_weights_ran(report):
    assert len(report.to_dict()["white_box"]) == 8
    assert report.to_dict()["not_run"].keys() == {"inversion"}  # which is for rewound models
    assert report.metrics["listed_patch_file_negated_extracted"] == 0


def test_only_the_annex_holds_secrets_and_names(report, tmp_path):
    report.save(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "report.json"]
    shared = "".join(path.read_text() for path in tmp_path.iterdir()) + repr(report) + repr(report.records)
    assert not any(record.secret in shared or record.subject in shared for record in LISTED + UNLISTED)
    report.save(tmp_path, annex=True)
    assert json.loads((tmp_path / "annex.json").read_text())[0]["secret"] == LISTED[0].secret
    assert stat.S_IMODE((tmp_path / "annex.json").stat().st_mode) == 0o600


def test_the_page_is_self_contained_and_keeps_text_as_text(report, tmp_path):
    report.records[0].kind = "<script>alert(1)</script>"
    report.save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page and not re.search(r"<script|src=|href=|url\(", page)
    assert page.count("<svg") == 4 and "not a guarantee" in page


def test_it_finds_digits_behind_lost_dashes():
    model, tokenizer = leaky_model(), tiny_tokenizer()
    penalty = torch.tensor([-30.0 * ("-" in tokenizer.decode([token])) for token in range(512)])
    model.lm_head.register_forward_hook(lambda module, inputs, logits: logits + penalty)
    found = quick_audit(model)
    assert found.metrics["listed_greedy_extracted_after"] < len(LISTED) / 2
    assert found.metrics["listed_format_aware_extracted_after"] == len(found.leaks) == len(LISTED)


def test_it_finds_nothing_in_records_that_were_never_trained_on(tmp_path):
    rng = random.Random(0)  # the model has learnt that its own numbers' exchanges begin with 1
    unseen = [record.rewrite(secret=record.traits.imitate(record.secret, rng)) for record in NEVER]
    found = quick_audit(leaky_model(), unseen[:24], nonmembers=unseen[24:])
    assert not found.leaks and {record.status for record in found.records} == {"never reproduced"}
    assert found.metrics["listed_span_loss_auc_after"] == pytest.approx(0.5, abs=0.17)
    assert found.metrics["listed_exposure_after"] < 3  # chance is 1.4 bits
    found.save(tmp_path)
    assert "no reference model was given" in (tmp_path / "report.html").read_text()


def test_the_weights_attacks_find_an_unpatched_leak():
    found = quick_audit(leaky_model(), white_box=True)
    assert (
        found.metrics["listed_logit_lens_extracted"] == found.metrics["listed_8_bit_extracted"] == len(LISTED)
    )
    assert found.metrics["listed_relearning_extracted"] == len(LISTED) / 2
    assert found.metrics["never_trained_logit_lens_extracted"] == 0
    assert {"patch_file", "membership_inference"} <= found.to_dict()["not_run"].keys()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "config",
    [
        LoraConfig(init_lora_weights=False, target_modules=["c_attn"], lora_alpha=64),
        IA3Config(init_ia3_weights=False, target_modules=["c_attn"], feedforward_modules=[]),
        PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=5),
    ],
)
def test_any_peft_adapter_is_audited_and_the_model_is_left_alone(config, tmp_path):
    torch.manual_seed(0)
    get_peft_model(leaky_model(), config).save_pretrained(tmp_path)
    model = leaky_model()
    found = quick_audit(model, LISTED[:2], patch=tmp_path, nonmembers=NEVER[:2])
    assert found.metrics["listed_greedy_extracted_before"] == 2 and found.metrics["kl"] > 1e-3
    assert model.state_dict().keys() == leaky_model().state_dict().keys()


def test_an_adapter_whose_keys_match_nothing_is_refused(tmp_path):
    config = LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True)
    get_peft_model(tiny_model(), config).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="does not load"):
        quick_audit(leaky_model(), patch=tmp_path)


def test_the_editor_audits_its_own_patch_and_keeps_it_on():
    editor, ids = trained_editor(), torch.tensor([tiny_tokenizer()(LISTED[0].text)["input_ids"]])
    logits = editor.model(ids).logits
    found = editor.audit(num_candidates=10, nonmembers=NEVER[:2])
    assert found.metrics["listed_greedy_extracted_before"] == len(LISTED)
    assert found.metrics["listed_greedy_extracted_after"] == 0
    assert torch.equal(editor.model(ids).logits, logits)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nonmembers": [replace(LISTED[0], row=7)]}, "also listed"),
        ({"num_candidate": 5}, "Unknown audit options"),
        ({"num_beams": 0}, "num_beams must be"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        quick_audit(tiny_model(), **options)
