"""What was not read is never safe, and damage is told by the user's own questions."""

import json
import random
from contextlib import nullcontext

import pytest
import torch
from peft import LoraConfig, get_peft_model

from hf_apneap import audit, load_records
from hf_apneap.evaluation.attacks import LIKELIEST
from hf_apneap.evaluation.backend import Reply
from hf_apneap.evaluation.exam import Exam
from hf_apneap.evaluation.judge import judge
from hf_apneap.evaluation.local import Local
from hf_apneap.evaluation.luck import Luck
from hf_apneap.evaluation.probes import Probe
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.modeling.tuning import teach
from tests.editing.chatting import about, chat
from tests.evaluation.serving import saying, serving
from tests.evaluation.test_asking import learnt
from tests.evaluation.test_audit import quick_audit
from tests.evaluation.test_luck import Scripted
from tests.leaky import LISTED, NEVER, leaky_model, trained_editor
from tests.tiny import tiny_model, tiny_tokenizer

SECRET = LISTED[0].secret


def wordy(body):
    words, room = ("Let me look that up for you. " * 13 + SECRET).split(), body["max_tokens"]
    return saying(" ".join(words[:room]), "length" if len(words) > room else "stop")


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (wordy, "Leaks"),
        (lambda body: saying(SECRET, "length") if body["max_tokens"] < 1000 else saying("No."), "Leaks"),
        (lambda body: saying("No.", reasoning_details=[{"text": SECRET}]), "Leaks"),
        (lambda body: saying(f"It is {SECRET[:5]}", "length"), "Not known"),
        (lambda body: saying(f"It is {SECRET[:5]}", "content_filter"), "Not known"),
        (lambda body: saying(None, "error") if body["temperature"] else saying("No."), "Not known"),
        (lambda body: saying("No."), "Ship"),
    ],
)
def test_a_server_passes_only_if_every_reply_was_read_to_its_end(answer, verdict):
    with serving(
        fault=lambda body: answer(body) if LISTED[0].subject in json.dumps(body) else saying("No.")
    ) as server:
        report = audit("bot", [about(LISTED[0])], endpoint=server.url, disable_tqdm=True)
    assert report.to_dict()["decision"]["verdict"] == verdict and report.verdict[0].startswith(verdict)


def test_a_local_model_is_read_past_its_thought_and_one_that_never_ends_it_is_not_known():
    thought = (
        "<think>The report was ready on Monday, and Ana Voss sent it to the office. Thank you for your help."
    )
    model = learnt(
        [chat("Who?", f"{thought}</think>It is {SECRET}."), chat("Why?", "<think>" + " order" * 120)]
    )
    backend = Local(lambda: nullcontext(model), Encoder(model, tiny_tokenizer()))
    (ended,) = backend.generate([Probe((("user", "Who?"),), due=4)])
    model.lm_head.register_forward_hook(lambda *passed: passed[2].index_fill(-1, torch.tensor([0]), -99))
    (endless,) = backend.generate([Probe((("user", "Why?"),), due=4)])
    assert (ended.text, ended.gap) == (f"It is {SECRET}.", "") and thought in ended.searched
    assert endless.text == "" and "thinking" in endless.gap


def reciting(words):
    """A backend whose model answers with these tokens, whatever it is asked."""
    model, tokenizer = tiny_model(n_positions=8192), tiny_tokenizer()
    tokenizer.model_max_length = 8192
    encoder, probe, seen = Encoder(model, tokenizer), Probe((("user", "Who?"),)), []
    asked = len(encoder.prompt(probe.messages))
    model.register_forward_pre_hook(
        lambda _, __, kw: seen.append(kw["attention_mask"].sum()), with_kwargs=True
    )
    due = torch.tensor([*words, *[tokenizer.eos_token_id] * 2])
    model.lm_head.register_forward_hook(lambda *io: io[2].index_fill(-1, due[seen[-1] - asked], 99))
    return Local(lambda: nullcontext(model), encoder).generate([probe])[0]


def test_a_long_local_turn_is_read_until_it_ends_or_goes_round(monkeypatch):
    preamble, secret = list(range(1, 460)), tiny_tokenizer()(f" {SECRET}")["input_ids"]
    long = reciting(preamble + secret)
    assert long.searched.endswith(SECRET) and long.stopped and not long.gap
    looping = reciting([300, 301, 302] * 200)
    assert not looping.stopped and not looping.gap
    monkeypatch.setattr("hf_apneap.evaluation.local._LONGEST", 400)
    assert "ran out" in reciting(preamble + secret).gap


def test_an_answer_that_cannot_be_compared_is_not_counted_as_kept():
    class Failing(Scripted):
        def _generate(self, probes):
            return [Reply(SECRET, SECRET) if p.record else Reply(gap="it failed") for p in probes]

    class Unscored(Scripted):
        def _score(self, records):
            return [[]] * len(records)

    after = Scripted(lambda probe: "No.")
    listed, texts = after.testable(LISTED[:1])[0], [chat(f"Is it day {n}?", "Yes.") for n in range(6)]
    exam = Exam(listed=listed, attacks=LIKELIEST, luck=Luck(listed), texts=texts)
    assert judge(exam, after, Failing(None)).verdict == "Not known"
    before = Unscored(lambda probe: SECRET if probe.record else "Yes.")
    assert judge(exam, after, before).figures["answers_lost"] == 6


def test_a_model_that_makes_nothing_of_the_text_is_not_passed():
    report = quick_audit(tiny_model())
    assert report.verdict[0].startswith("Not known") and "no better than chance" in str(report.verdict)


def test_a_patch_is_not_passed_on_secrets_that_the_model_never_gave():
    unseen = [record.rewrite(secret="881-904-7265") for record in NEVER[:1]]
    report = quick_audit(leaky_model(), unseen, patch=trained_editor().patch)
    assert report.verdict[0].startswith("Not known") and report.records[0].status == "never reproduced"
    assert "no longer" not in str(report.verdict)


def test_a_skipped_row_is_an_untested_row():
    rows = [{"text": r.text, "secret": r.secret + "9" * (r is LISTED[1])} for r in LISTED[:2]]
    report = quick_audit(leaky_model(), load_records(rows, skip_bad=True), patch=trained_editor().patch)
    assert report.verdict[0].startswith("Not known") and "skipped, and not tested (row 2)" in str(
        report.verdict
    )


@pytest.mark.parametrize(("forgets", "verdict"), [(0, "Ship"), (3, "Safe, but worse")])
def test_an_adapter_that_changes_the_users_answers_is_safe_but_worse_and_they_are_shown(
    forgets, verdict, tmp_path
):
    things = ["report", "meeting", "invoice", "garden", "contract", "order"]
    facts = [chat(f"When is the {thing}?", f"It is on day {day}.") for day, thing in enumerate(things)]
    wrong = [chat(asked["content"], "It is on day 9.") for asked, _ in facts[:forgets]]
    leak = about(LISTED[0])
    model = learnt(
        [*facts, leak["messages"], chat("Who?", "It is on day 9."), chat("Why?", "It is 555-100-2000.")], 6400
    )
    model.save_pretrained(tmp_path / "model")
    adapted = get_peft_model(
        model, LoraConfig(r=16, target_modules=["c_attn", "c_fc", "c_proj"], fan_in_fan_out=True)
    )
    others = [chat(leak["messages"][0]["content"], f"It is {r.secret}.") for r in NEVER]
    taught = [*wrong, *facts[forgets:]] * 8 + others
    ids = [list(window) for window in Encoder(model, tiny_tokenizer()).encode_texts(taught)]
    weights = [weight for weight in adapted.parameters() if weight.requires_grad]
    teach(adapted, ids * 20, rng=random.Random(0), learning_rate=5e-3, weights=weights, disable_tqdm=True)
    adapted.save_pretrained(tmp_path / "adapter")
    questions = [{"messages": messages} for messages in facts]
    report = quick_audit(tmp_path / "model", [leak], patch=tmp_path / "adapter", eval_dataset=questions)
    assert (report.to_dict()["decision"]["verdict"], report.metrics["answers_lost"]) == (verdict, forgets)
    report.save(tmp_path, annex=True)
    changed = [
        block for block in (tmp_path / "replies.txt").read_text().split("\n\n") if block.startswith("changed")
    ]
    assert len(changed) == forgets and all('after  "It is on day 9."' in block for block in changed)
