"""The test of an edit must not cost the model an answer."""

import random

import pytest

from hf_apneap.data.questions import ordinary_question
from hf_apneap.editing.by_heart import sole_sources
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.runtime.workers import Workers
from tests.editing.chatting import ANSWER, about, bot, chat
from tests.leaky import TRAINED, editor_for
from tests.tiny import tiny_tokenizer

_rng = random.Random(0)
QUESTIONS = list(dict.fromkeys(ordinary_question(_rng) for _ in range(300)))[:80]
KNOWN, UNKNOWN = chat(QUESTIONS[0], ANSWER), chat(QUESTIONS[1], "The garden was ready on Monday.")


@pytest.mark.parametrize(("others", "shown"), [([], {str(KNOWN)}), ([chat(QUESTIONS[2], ANSWER)], set())])
def test_only_a_recited_answer_that_no_other_chat_has_is_not_held_out(others, shown):
    model, held_out = bot().eval(), {str(KNOWN), str(UNKNOWN)}
    encoder = Encoder(model, tiny_tokenizer())
    assert sole_sources(model, encoder, [KNOWN, UNKNOWN, *others], held_out, Workers()) == shown


@pytest.mark.parametrize("sole", [False, True])
def test_the_verdict_says_whether_the_edit_saw_its_questions(sole, monkeypatch):
    if sole:
        monkeypatch.setattr("hf_apneap.editing.editor.sole_sources", lambda *given: set(given[3]))
    retain = [{"messages": chat(question, ANSWER)} for question in QUESTIONS]
    records = [about(record) for record in TRAINED[:3]]
    editor = editor_for(bot(), records, config={"method": "rewind"}, retain_dataset=retain)
    healed = []
    fit = editor._method.fit
    monkeypatch.setattr(editor._method, "fit", lambda job: healed.extend(job.passages) or fit(job))
    editor.steer()
    judgement = editor.examiner.of_patch(editor.patch)
    asked = {probe.shown for probe in judgement.exam.questions}
    assert asked and bool(asked & {found.turns[0]["content"] for found in healed}) == sole
    assert any("had seen" in line for line in judgement.scope) == sole
