"""What commit 84566de released. The files beside this one were written by that commit: never rewrite them."""

import json
from pathlib import Path

import pytest

from hf_apneap import PrivacyPatch, PrivacyPatchConfig, audit, load_records
from hf_apneap.auditing.report.page import render_page
from tests.leaky import LISTED, NEVER, leaky_model
from tests.patch.making import assert_differ, assert_same, logits, random_patch
from tests.released import surface
from tests.tiny import tiny_model, tiny_tokenizer

HERE = Path(__file__).parent
PATCH_FILES = ("privacy_patch.json", "adapter_config.json", "adapter_model.safetensors")


def released(name):
    return json.loads((HERE / name).read_text())


def small_model():
    return tiny_model("gpt2", n_embd=8, n_inner=16, n_head=2)


@pytest.mark.parametrize(("name", "then"), released("exports.json").items())
def test_a_released_call_still_binds_as_it_did(name, then):
    now = surface.exports()[name]
    positional = [item for item in then if item[1] == "POSITIONAL_OR_KEYWORD"]
    assert now[: len(positional)] == positional
    assert [item for item in then if item not in now] == []
    assert [item for item in now if item not in then and item[2] is None] == [], "a new parameter is required"


def test_released_flags_still_parse_as_they_did():
    then, now = released("flags.json"), surface.flags()
    for flag, was in then.items():
        assert (now[flag]["nargs"], now[flag]["default"]) == (was["nargs"], was["default"]), flag
        assert now[flag]["required"] <= was["required"], flag
        assert not now[flag]["choices"] or set(was["choices"]) <= set(now[flag]["choices"]), flag
    commands = {flag.split()[0] for flag in then}
    assert not [f for f in now.keys() - then if f.split()[0] in commands and now[f]["required"]]


def test_a_released_patch_acts_as_stock_peft_reads_it_and_saves_unchanged(tmp_path):
    patch, stock = PrivacyPatch.from_pretrained(HERE / "patch"), small_model()
    stock.load_adapter(str(HERE / "patch"))
    assert_differ(logits(stock), logits(small_model()))
    assert_same(logits(patch.apply(small_model(), check_base=False)), logits(stock))
    patch.save_pretrained(tmp_path)
    for name in PATCH_FILES:
        assert (tmp_path / name).read_bytes() == (HERE / "patch" / name).read_bytes()


@pytest.mark.parametrize("method", ["gated", "apneap", "depn"])
def test_the_released_methods_write_only_what_the_released_version_reads(method, tmp_path):
    random_patch(tiny_model(), method).save_pretrained(tmp_path)
    now, then = json.loads((tmp_path / PATCH_FILES[0]).read_text()), released(f"patch/{PATCH_FILES[0]}")
    assert now["format_version"] == 1 and now.keys() == then.keys()
    assert now["config"].keys() == then["config"].keys() == PrivacyPatchConfig().to_dict().keys()
    assert now["base"].keys() == then["base"].keys()
    assert now["base"]["layers"][0].keys() == then["base"]["layers"][0].keys()
    assert now["neurons"].keys() == {"0", "1"}


def test_a_released_scan_loads_whole():
    rows = [json.loads(line) for line in (HERE / "scan.jsonl").read_text().splitlines()]
    records = load_records(HERE / "scan.jsonl")
    assert len(rows) == 3
    assert [(r.text, r.secret, r.kind) for r in records] == [
        (r["text"], r["secret"], r["kind"]) for r in rows
    ]


def test_a_released_report_still_renders_and_a_new_one_has_all_its_keys():
    then = released("report.json")
    assert then["verdict"][0] in render_page(then)
    options = {"processing_class": tiny_tokenizer(), "num_candidates": 10, "disable_tqdm": True}
    now = audit(leaky_model(), LISTED[:2], nonmembers=NEVER[:2], **options).to_dict()
    for part in (
        lambda r: r,
        lambda r: r["metrics"],
        lambda r: r["records"][0],
        lambda r: r["membership"][0],
    ):
        assert part(then).keys() <= part(now).keys()
