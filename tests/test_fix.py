"""From a model and its training file to what ships."""

import json
import shutil
import stat

import pytest
from transformers import AutoModelForCausalLM

from hf_apneap import PrivacyPatch, fix, load_records
from hf_apneap.arguments import DECLINING
from hf_apneap.cli import main
from hf_apneap.editing import examiner
from hf_apneap.editing.editor import PrivacyEditor
from hf_apneap.errors import InputError
from tests.editing.chatting import about, bot
from tests.editing.rewinding import PROSE, parent, recited, tuned
from tests.leaky import LISTED, ORDINARY, TRAINED, leaky_model
from tests.patch.making import assert_same, logits
from tests.tagger import save_tagger
from tests.tiny import tiny_tokenizer

CORPUS = [record.text for record in [*TRAINED, PROSE]] + [text for text in ORDINARY if "@" not in text]
QUIET = {"disable_tqdm": True, "max_perplexity_increase": 0.5}


def lora_folder(folder):
    parent().save_pretrained(folder / "base")
    tiny_tokenizer().save_pretrained(folder / "base")
    model = tuned(lora=True)
    model.peft_config["default"].base_model_name_or_path = str(folder / "base")
    model.save_pretrained(folder / "task")
    (folder / "corpus.txt").write_text("\n\n".join(CORPUS))
    return [
        "fix",
        "--model",
        f"{folder}/task",
        "--corpus",
        f"{folder}/corpus.txt",
        "--output_dir",
        f"{folder}/out",
    ]


def test_a_lora_is_scanned_corrected_interrupted_and_shipped_as_one_audited_adapter(
    tmp_path, capsys, monkeypatch
):
    command, out = (
        [*lora_folder(tmp_path), "--disable_tqdm", "--max_perplexity_increase", "0.5"],
        tmp_path / "out",
    )
    assert main([*command, "--stop_after_scan"]) == 0 and not (out / "patch").exists()
    listing = out / "lists" / "secrets.jsonl"
    assert {r.secret for r in load_records(listing)} == {r.secret for r in TRAINED}
    assert stat.S_IMODE(listing.stat().st_mode) == 0o600
    lines = [line for line in listing.read_text().splitlines() if TRAINED[0].secret not in line]
    listing.write_text("\n".join(lines))

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("hf_apneap.fixing.run.make_lists", interrupt)
    with monkeypatch.context() as patched:
        patched.setattr(examiner, "judge", interrupt)
        assert main(command) == 130 and not (out / "report").exists() and not (out / "ship").exists()
        assert "not been tested" in (out / "candidate" / "VERDICT.txt").read_text()
    monkeypatch.setattr(PrivacyEditor, "steer", interrupt)
    assert (
        main(command) == 0
        and not (out / "candidate").exists()
        and not (out / "ship" / "VERDICT.txt").exists()
    )

    served = AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    served.load_adapter(str(out / "ship"))
    assert recited(served, TRAINED) == 0 and served.peft_config["default"].r == 16
    report = json.loads((out / "report" / "report.json").read_text())["metrics"]
    assert (report["listed_records"], report["listed_extracted_after"]) == (len(lines), 0)
    shown = "".join(capsys.readouterr())
    assert "rewind, since it is a task LoRA" in shown
    assert "Verdict: Ship." in shown
    private = {
        "secrets.jsonl",
        "keep.jsonl",
        "keep.txt",
        "proposed.txt",
        "public.txt",
        "cleaned.txt",
        "replies.txt",
    }
    shareable = [path.read_bytes() for path in out.rglob("*") if path.is_file() and path.name not in private]
    for text in (shown.encode(), *shareable):
        assert not any(part.encode() in text for r in TRAINED for part in (r.secret, r.subject))

    # The report follows the files, and what was made from another list never stays in `ship`.
    tuned(lora=True).save_pretrained(tmp_path / "old")
    name, good = "adapter_model.safetensors", (out / "ship" / "adapter_model.safetensors").read_bytes()
    (tmp_path / "old" / name).replace(out / "ship" / name)
    assert main(command) == 1 and not (out / "ship").exists()
    assert "Verdict: Leaks." in (out / "candidate" / "VERDICT.txt").read_text()
    (out / "candidate" / name).write_bytes(good)
    assert main(command) == 0 and "Verdict: <b>Ship." in (out / "report" / "report.html").read_text()
    listing.write_text("\n".join(lines[1:]))
    assert main(command) == 130 and (out / "earlier-1" / "ship").is_dir() and not (out / "ship").exists()
    (tmp_path / "corpus.txt").write_text(CORPUS[0])
    assert main(command) == 2 and "other files" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["rewind", "gated"])
def test_a_whole_model_ships_merged_and_the_callers_is_left_alone(method, tmp_path):
    model, reference = (tuned(), parent()) if method == "rewind" else (leaky_model(), None)
    before = logits(model)
    options = {"processing_class": tiny_tokenizer(), "reference_model": reference, "reply": "", **QUIET}
    result = fix(model, data=LISTED[:4], output_dir=tmp_path, max_steps=40, **options)
    assert_same(logits(model), before)
    assert recited(AutoModelForCausalLM.from_pretrained(result.ship), LISTED[:4]) == 0
    assert PrivacyPatch.from_pretrained(tmp_path / "patch").config.method == method
    assert "No corpus was read" in result.summary


def test_a_chat_model_declines_by_default_and_nothing_ships_if_a_row_was_not_read(tmp_path):
    corpus = [{"messages": about(record)["messages"]} for record in TRAINED[:6]]
    options = {"processing_class": tiny_tokenizer(), "output_dir": tmp_path, **QUIET}
    options["ner_model"] = save_tagger(tmp_path / "tagger", " ".join(r.subject for r in TRAINED[:6]).split())
    result = fix(bot().merge_and_unload(), corpus=[*corpus, {"scan": b"\0"}], **options)
    assert DECLINING in (tmp_path / "cleaned.jsonl").read_text()
    assert (result.verdict, result.ship) == ("Not known", None) and "1 image(s)" in result.summary
    assert "Not known" in (tmp_path / "candidate" / "VERDICT.txt").read_text()
    assert "1 image(s)" in (tmp_path / "report" / "report.html").read_text()


def test_nothing_ships_if_the_chats_could_not_be_put_as_the_model_was_tuned(tmp_path):
    (tokenizer := tiny_tokenizer()).chat_template = None
    corpus = [{"messages": about(record)["messages"]} for record in LISTED[:2]]
    result = fix(
        bot().merge_and_unload(),
        corpus=corpus,
        output_dir=tmp_path,
        processing_class=tokenizer,
        max_steps=1,
        **QUIET,
    )
    assert result.ship is None and "no chat template" in result.summary


def test_nothing_ships_if_some_rows_are_only_token_ids(tmp_path):
    corpus = [*({"text": text} for text in CORPUS), {"input_ids": list(range(100, 140))}]
    options = {"reference_model": parent(), "processing_class": tiny_tokenizer(), **QUIET}
    result = fix(tuned(), corpus=corpus, output_dir=tmp_path, **options)
    assert result.ship is None and "1 row(s) of token ids or vectors could not be read" in result.summary


def test_skipped_rows_are_untested_rows(tmp_path):
    rows = [{"text": r.text, "secret": r.secret + "9" * (n == 3)} for n, r in enumerate(LISTED[:4])]
    options = {"processing_class": tiny_tokenizer(), "reference_model": parent(), "reply": "", **QUIET}
    result = fix(tuned(), data=rows, skip_bad=True, output_dir=tmp_path, **options)
    assert result.verdict == "Not known" and "were skipped, and not tested (row 4)" in result.summary


def test_what_the_user_keeps_outlasts_a_new_scan_and_output_is_not_read_as_corpus(tmp_path):
    (tmp_path / "corpus.txt").write_text("\n\n".join(CORPUS))
    options = {"corpus": tmp_path, "processing_class": tiny_tokenizer(), "stop_after_scan": True, **QUIET}
    first = fix(parent(), output_dir=tmp_path / "out", **options)
    (keep := tmp_path / "out" / "lists" / "keep.txt").write_text("Orla Finch\n")
    (tmp_path / "out" / "lists" / "secrets.jsonl").unlink()
    again = fix(parent(), output_dir=tmp_path / "out", **options)
    assert keep.read_text() == "Orla Finch\n" and again.metrics["rows"] == first.metrics["rows"]
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "part.txt").write_text(CORPUS[0])
    with pytest.raises(InputError, match="holds files of the corpus"):
        fix(parent(), output_dir=tmp_path / "more", **options)


def test_finding_nothing_is_no_success_and_other_work_is_not_overwritten(tmp_path):
    result = fix(parent(), corpus=CORPUS[:3], output_dir=tmp_path / "a", processing_class=tiny_tokenizer())
    assert (result.goal_met, result.ship) == (False, None) and "memorised none of it" in result.summary
    (tmp_path / "b" / "ship").mkdir(parents=True)
    with pytest.raises(InputError, match="holds other work"):
        fix("/absent", corpus=CORPUS, output_dir=tmp_path / "b")
    with pytest.raises(InputError, match="nothing to go on"):
        fix("/absent", output_dir=tmp_path)


def test_the_lists_go_by_person_and_propose_all_that_looks_public_but_keep_only_what_is_confirmed(tmp_path):
    desks = [f"202-555-01{number}" for number in range(10, 50)]
    corpus = [f"Customer support rang {desk} {when}." for desk in desks for when in ("now", "then", "soon")]
    corpus += ["Teo Varn is on 202-555-0177.", "Orla Finch is E-4471.", "Teo Varn relapsed."]
    options = {"corpus": corpus, "processing_class": tiny_tokenizer(), "stop_after_scan": True, **QUIET}
    options |= {"patterns": {"id": r"E-\d+"}, "confirm": lambda proposals: [proposals[0].value]}
    fix(parent(), output_dir=tmp_path, **options)
    lists = tmp_path / "lists"
    assert (lists / "keep.txt").read_text().split() == desks[:1]
    assert (lists / "proposed.txt").read_text().split() == desks[1:]
    assert "memorised" not in (lists / "secrets.jsonl").read_text()  # Nothing was scored.
    assert [(r.subject, r.kind, r.secret) for r in load_records(lists / "secrets.jsonl")] == [
        ("Orla Finch", "name", "Orla Finch"),
        ("Orla Finch", "id", "E-4471"),
        ("Teo Varn", "name", "Teo Varn"),
        ("Teo Varn", "phone", "202-555-0177"),
        ("Teo Varn", "other", "relapsed"),
        *((None, "phone", desk) for desk in desks[1:]),
    ]


def test_a_value_that_the_user_keeps_stays_in_the_model_and_in_the_cleaned_file(tmp_path):
    command, kept = lora_folder(tmp_path), TRAINED[-1]
    (tmp_path / "keep.txt").write_text(f"{kept.secret}\n")
    main([*command, "--disable_tqdm", "--keep_data", str(tmp_path / "keep.txt")])
    served = AutoModelForCausalLM.from_pretrained(tmp_path / "out" / "ship")
    assert (recited(served, TRAINED[:-1]), recited(served, [kept])) == (0, 1)
    cleaned = (tmp_path / "out" / "cleaned.txt").read_text()
    assert [record for record in TRAINED if record.secret in cleaned] == [kept]


def test_a_later_request_builds_on_the_earlier_fix_and_undoes_none_of_it(tmp_path, capsys):
    """The keep list holds three people's names, so that only a request removes one."""
    command, (first, second, *others, third) = lora_folder(tmp_path), TRAINED
    (tmp_path / "keep.txt").write_text(
        "".join(f"{r.subject}\n" for r in (first, second, third)) + third.secret
    )
    options = ["--disable_tqdm", "--max_perplexity_increase", "0.5"]

    def ask(record, ticket, *flags, outcome="After the change, it did not give it out"):
        (tmp_path / "asked.csv").write_text(f"ticket,name\n{ticket},{record.subject.lower()}\n")
        status = main([*command, *options, *flags, "--requests", f"{tmp_path}/asked.csv"])
        shown = capsys.readouterr().out
        assert status == 0, shown
        *_, request, kept, statement, _ = shown.splitlines()
        assert f"({ticket}): found in row" in request and outcome in statement
        assert record.subject not in shown and "on the keep list" in kept

    def check(out, asked):
        served = AutoModelForCausalLM.from_pretrained(out / "ship")
        assert (recited(served, [first, second, *others]), recited(served, [third])) == (0, 1)
        cleaned = (out / "cleaned.txt").read_text()
        assert third.secret in cleaned and not any(r.subject in cleaned or r.secret in cleaned for r in asked)
        listed = {r.secret for r in load_records(out / "lists" / "secrets.jsonl") if r.request_id}
        assert listed >= {part for r in asked for part in (r.subject, r.secret)}

    ask(first, "R-1", "--keep_data", f"{tmp_path}/keep.txt")
    check(tmp_path / "out", [first])
    shutil.copytree(tmp_path / "out", tmp_path / "deployed")
    ask(second, "R-2", "--keep_data", f"{tmp_path}/keep.txt")
    check(tmp_path / "out", [first, second])
    # The deployed model has lost every number that was found, so there is nothing left to stop.
    later = ["--model", f"{tmp_path}/deployed/ship", "--output_dir", f"{tmp_path}/next"]
    ask(second, "R-2", *later, outcome="ways. The model did not give it out")
    check(tmp_path / "next", [first, second])
