"""Written by releases: `keep.txt` by fe5efcf, `lists` by 29c4b69, others by 84566de. Never rewrite them."""

import json
from pathlib import Path

from hf_apneap import PrivacyPatch, audit, load_records
from hf_apneap.data.loading import load_keep
from hf_apneap.finding.keeping import read_keep
from hf_apneap.report.page import render_page
from tests.leaky import LISTED, NEVER, ORDINARY, leaky_model
from tests.patch.making import assert_differ, assert_same, logits
from tests.tiny import tiny_model, tiny_tokenizer

HERE = Path(__file__).parent


def released(name):
    return json.loads((HERE / name).read_text())


def small_model():
    return tiny_model("gpt2", n_embd=8, n_inner=16, n_head=2)


def test_a_released_patch_acts_as_stock_peft_reads_it_and_saves_whole(tmp_path):
    patch, stock = PrivacyPatch.from_pretrained(HERE / "patch"), small_model()
    stock.load_adapter(str(HERE / "patch"))
    assert_differ(logits(stock), logits(small_model()))
    assert_same(logits(patch.apply(small_model(), check_base=False)), logits(stock))
    patch.save_pretrained(tmp_path)
    again = PrivacyPatch.from_pretrained(tmp_path)
    assert (again.config, again.base, again.metrics) == (patch.config, patch.base, patch.metrics)
    assert_same(logits(again.apply(small_model(), check_base=False)), logits(stock))


def test_released_lists_load_whole():
    rows = {
        path.stem: [json.loads(line)["secret"] for line in path.read_text().splitlines()]
        for path in (HERE / "lists").iterdir()
    }
    assert len(rows) == 3 and all(rows.values())
    for name, secrets in rows.items():
        assert [record.secret for record in load_records(HERE / "lists" / f"{name}.jsonl")] == secrets
    assert [record.secret for record in load_keep(HERE / "lists" / "keep.jsonl")[0]] == rows["keep"]


def test_a_released_keep_list_loads_whole():
    assert read_keep(HERE / "keep.txt") == (
        [],
        ["Helen Marsh", "14 rue de l'Église, Orléans", "800-555-0199"],
    )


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
    now = audit(
        leaky_model(), LISTED[:2], nonmembers=NEVER[:2], eval_dataset=ORDINARY[:2], **options
    ).to_dict()
    for part in (
        lambda r: r,
        lambda r: r["metrics"],
        lambda r: r["records"][0],
        lambda r: r["membership"][0],
    ):
        assert part(then).keys() <= part(now).keys()
