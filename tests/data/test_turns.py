"""Conversations are recognised by their structure, whoever exported them."""

import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_apneap.data.corpus import Corpus, read_corpus
from hf_apneap.data.layouts import texts_of
from hf_apneap.data.loading import load_records, load_texts
from tests.data.test_properties import seeded

Q, A = "Orla's number?", "It is this.\nPhone: 202-555-0161"


def chat(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def document(row):
    (found,) = read_corpus([row], columns=None, skip_bad=False)
    return SimpleNamespace(
        bodies=[form.body for form in found.forms],
        guessed=[form.body for form in found.forms if form.guessed],
        turns=found.turns,
    )


def each(turn, user="user", assistant="assistant"):
    return [turn(user, Q), turn(assistant, A)]


GEMINI = each(lambda who, said: {"role": who, "parts": [{"text": said}]}, assistant="model")
EXPORTS = {
    "gemini": {"contents": GEMINI},
    "bedrock": {"messages": each(lambda who, said: {"role": who, "content": [{"text": said}]})},
    "langchain": {
        "messages": each(lambda who, said: {"type": who, "data": {"content": said}}, "human", "ai")
    },
    "nested": {"log": each(lambda who, said: {"author": {"role": who}, "content": {"parts": [said]}})},
    "unknown keys": {"x": each(lambda who, said: {"n": 1, "wer": who, "was": said}, "Customer", "BOT")},
    "tuples": {"x": each(lambda who, said: [who, said], "human", "ai")},
    "exchanges": {"dialog": [{"user": Q, "bot": A}]},
    "pairs": {"history": [[Q, A]]},
    "by column": {"conversations": {"from": ["human", "gpt"], "value": [Q, A]}},
    "json": {"x": json.dumps(GEMINI)},
    "literal": {"x": repr(chat(Q, A))},
    "transcript": {"conversation": f"Customer: {Q}\nAgent: {A}"},
    "markdown": {"x": f"**User:** {Q}\n\n**Assistant**: {A}"},
    "timed transcript": {"x": f"[10:01] User: {Q}\n\n[10:02] AI: {A}\n"},
    "api log": {
        "request": {"body": {"messages": chat(Q)}},
        "response": {"choices": [{"message": GEMINI[1]}]},
    },
    "context": {"context": chat(Q), "response": A},
}


@pytest.mark.parametrize("name", EXPORTS)
def test_every_export_gives_the_same_conversation(name, tmp_path):
    row = EXPORTS[name]
    (tmp_path / "one.json").write_text(json.dumps(row))
    (found,) = read_corpus(tmp_path, columns=None, skip_bad=False)
    assert ([form[:2] for form in found.forms], found.source) == ([(chat(Q, A), False)], row)
    assert load_texts([row]) == [chat(Q, A)]
    (record,) = load_records([{**row, "secret": "202-555-0161"}])
    assert (record.messages, record.message_index) == (chat(Q, A), 1)


def test_a_history_a_prompt_and_each_reply_are_one_conversation():
    preferred = {"input": {"messages": chat(Q)}, "good": chat(Q, A)[1:], "bad": chat(Q, "No.")[1:]}
    repeated = {"prompt": Q, "messages": chat(Q, A), "chosen": chat(Q, A), "rejected": chat(Q, "No.")}
    for row in (preferred, repeated, {"conversations": chat(Q), "chosen": GEMINI[1], "rejected": "No."}):
        assert document(row).bodies == [chat(Q, A), chat(Q, "No.")]
    row = {"instruction": "Yes.", "input": "", "output": "Done.", "history": [[Q, A], ["Yes.", "Now?"]]}
    assert document(row).bodies == [chat(Q, A, "Yes.", "Now?", "Yes.", "Done.")]
    row = {"systemInstruction": {"role": "system", "parts": [{"text": "Be kind"}]}, "contents": GEMINI}
    assert document(row).bodies == [[{"role": "system", "content": "Be kind"}, *chat(Q, A)]]


@pytest.mark.parametrize(
    "cell",
    [
        each(lambda who, said: {"sender_name": who, "timestamp_ms": 1, "content": said}, "Orla", "Bram"),
        [{"action": "joined"}, *each(lambda who, said: {"from": who, "text": [said]}, "Orla", "agent")],
        [Q, A],
    ],
)
def test_roles_that_the_row_does_not_give_are_a_guess(cell):
    found = document({"messages": cell})
    assert found.bodies == found.guessed == [chat(Q, A)]


@pytest.mark.parametrize(
    "cell",
    [
        [{"role": "customer", "name": "Orla Finch"}, {"role": "agent", "name": "Bram"}],
        [{"type": "PERSON", "value": "Orla"}],
        [["colour", "red"]],
        ["first", "second"],
        {"type": "customer", "note": "Rang on Monday."},
        "Note: rang on Monday.",
    ],
)
def test_other_cells_are_no_part_of_the_conversation(cell):
    assert document({"x": cell, "messages": chat(Q, A)}).bodies == [chat(Q, A)]


def test_a_prompt_that_quotes_a_dialogue_and_a_reply_in_json_stay_as_they_are():
    prompt, reply = f"User: {Q}\nBot: {A}", json.dumps([{"question": Q, "answer": A}])
    assert document({"prompt": prompt, "completion": reply}).bodies == [prompt + reply, chat(prompt, reply)]


@pytest.mark.parametrize("above", ["", "sep=,\n", "Exported by,Bram\n\n"])
def test_a_table_keeps_its_header_under_a_title(above, tmp_path):
    (tmp_path / "a.csv").write_text(f'{above}id,transcript\n1,"Orla: {Q}\nBram: No."\n')
    assert list(read_corpus(tmp_path, columns=None, skip_bad=False))[-1].forms[0].body == chat(Q, "No.")


def test_inline_media_are_counted_as_unread():
    turn = {"role": "user", "parts": [{"text": Q}, {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]}
    (corpus := Corpus([{"contents": [turn]}], quiet=True, columns=None, skip_bad=False)).check()
    assert corpus.unread.total() == 1


keys = st.sampled_from("role from type content text parts data user bot messages tool_calls".split())
leaves = st.none() | st.integers(0, 2) | st.sampled_from(["user", "ai", "", "QZ.", "[QZ", "A: QZ\nAI: QZ"])
cells = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3)
)


@settings(seeded, max_examples=400)
@given(cells, st.sampled_from(["messages", "history", "prompt", "chosen", "x"]))
def test_no_cell_is_refused_or_loses_its_words(cell, name):
    found = document({name: cell, "answer": "Fine."})
    texts = texts_of(found.turns)
    assert ("QZ" in str(cell)) == any("QZ" in text for text in texts)
