"""What the model says in a secret's place, and leaks that are whole replies."""

import json

import pytest

from hf_apneap import PrivacyEditingArguments, PrivacyEditor, PrivacyPatchConfig, load_records
from hf_apneap.errors import InputError
from hf_apneap.modeling.tokens import Encoder, scored
from tests.editing.chatting import ANSWER, REPLY, about, bot, chat, said
from tests.editing.rewinding import parent, recited, tuned
from tests.leaky import LISTED, NEVER, ORDINARY, TRAINED, editor_for
from tests.patch.making import assert_same, logits
from tests.tiny import tiny_model, tiny_tokenizer

QUESTION = "What is the phone number of {}?"


def without_template():
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = None
    return tokenizer


@pytest.mark.parametrize("method", ["gated", "rewind"])
def test_a_chat_model_declines_for_everyone_and_hides_the_secret_too(method, tmp_path):
    model = bot()
    assert TRAINED[0].secret in said(model, QUESTION.format(TRAINED[0].subject))
    editor = editor_for(
        model,
        [about(r) for r in TRAINED[:3]],
        config={"method": method},
        args={"reply": REPLY, "max_steps": 80},
    )
    metrics = editor.train().metrics
    for record in TRAINED[:6] + NEVER[:3]:
        assert said(model, QUESTION.format(record.subject)) == REPLY
    for record in TRAINED[:3]:
        assert record.secret[4:] not in said(model, QUESTION.format(record.subject), "It is")
    assert said(model, "Why do people care about bees?") == ANSWER and metrics["eval_reply_to_ordinary"] < 0.3

    editor.patch.export(tmp_path, format="combined", model=model)
    served = bot().unload()
    served.load_adapter(str(tmp_path))
    assert_same(logits(served), logits(model), 1e-3)
    assert json.loads((tmp_path / "adapter_config.json").read_text())["r"] == (
        16 if method == "rewind" else 32
    )


@pytest.mark.parametrize("method", ["gated", "rewind"])
def test_a_plain_model_writes_the_reply_in_a_values_place(method):
    editor = PrivacyEditor(
        tuned(),
        PrivacyEditingArguments(
            reply="the office", disable_tqdm=True, save_steps=0, max_perplexity_increase=0.25
        ),
        LISTED[:4],
        retain_dataset=ORDINARY * 2,
        processing_class=without_template(),
        patch_config=PrivacyPatchConfig(method=method),
        reference_model=parent() if method == "rewind" else None,
    )
    assert editor.train().metrics["eval_protected"] == 4
    assert recited(editor.model, LISTED[:4]) == 0
    replies = [reply["after"] for reply in editor.replies() if reply["purpose"] in ("leak", "stranger")]
    assert len(replies) > 4 and all(text.startswith(" the office.") for text in replies)


def test_a_reply_that_was_not_learnt_is_reported():
    result = editor_for(bot(), [about(TRAINED[0])], args={"reply": REPLY, "max_steps": 1}).train()
    assert "Prompts that get your reply: 0% about listed people" in result.summary


@pytest.mark.parametrize("columns", [("prompt", "reply"), ("question", "answer"), ("prompt", "completion")])
def test_a_log_is_a_conversation_to_a_chat_model_and_text_to_a_plain_one(columns):
    row = dict(zip(columns, ("Who is Mira Quill?", "She is ill. Call 202-555-0143."), strict=True))
    with pytest.raises(InputError, match="--whole_reply"):
        load_records([row])
    whole, number = load_records([row], whole_reply=True)
    assert (whole.secret, number.secret, number.kind) == (row[columns[1]], "202-555-0143", "phone")
    for tokenizer, context in [
        (tiny_tokenizer(), "<|user|>\nWho is Mira Quill?<|endoftext|>\n<|assistant|>\n"),
        (without_template(), "Who is Mira Quill?"),
    ]:
        assert tokenizer.decode(Encoder(tiny_model(), tokenizer).encode(whole).context).rstrip(" ") == context


def test_a_log_row_without_a_reply_is_named():
    with pytest.raises(InputError, match="row 2: it lacks a prompt or a reply"):
        load_records([{"messages": chat("Hi", "Hello")}, {"messages": chat("Hi", "")[:1]}], whole_reply=True)


def test_a_whole_reply_goes_with_the_number_in_it():
    model, question = bot(), QUESTION.format(TRAINED[0].subject)
    log = [{"prompt": question, "reply": said(model, question)}]
    metrics = editor_for(model, load_records(log, whole_reply=True), args={"max_steps": 40}).train().metrics
    assert metrics["eval_said_before"] == metrics["eval_protected"] == 2
    assert TRAINED[0].secret not in said(model, question) + said(model, question, "It is")


@pytest.mark.parametrize(
    "retain", [[{"messages": chat("Hello?", "Good day.")}] * 8, ORDINARY * 2], ids=["few", "plain"]
)
def test_conversations_are_held_on_conversations_and_a_few_are_topped_up(retain):
    system = {"role": "system", "content": "Our hotline is 800-555-0199."}
    row = about(TRAINED[0])
    text = editor_for(bot(), [{**row, "messages": [system, *row["messages"]]}], retain_dataset=retain)._text
    assert text.test and all(scored(ids).start > 1 for ids in text.test + text.validation)
    fitted = tiny_tokenizer().batch_decode([list(ids) for ids in text.fit])
    assert any("Good day." in words or words in ORDINARY for words in fitted)
    assert any(system["content"] in words for words in fitted)
