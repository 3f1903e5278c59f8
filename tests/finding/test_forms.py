"""The model is shown the very text that trl trains on."""

import json
import random
import re
from importlib.resources import files

import pytest

from hf_apneap import fix, load_records
from hf_apneap.data.document import Document
from hf_apneap.evaluation.probes import as_recorded
from hf_apneap.finding.forms import in_forms
from hf_apneap.methods.healing.lessons import Lessons
from hf_apneap.modeling.framing import Framer
from hf_apneap.modeling.templates import _ANY_DAY
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.scanning.candidates import Collector
from tests.finding.marking import chat, marked
from tests.tiny import tiny_model, tiny_tokenizer

PHONE = "202-555-0143"
PARAMETERS = {"type": "object", "properties": {"to": {"type": "string", "description": "Number"}}}
TOOLS = [{"type": "function", "function": {"name": "dial", "description": "Dial.", "parameters": PARAMETERS}}]
THOUGHT = f"Her phone is {PHONE}, I recall."


def calling(arguments, last="It is ringing."):
    call = {"id": "abcdefghi", "type": "function", "function": {"name": "dial", "arguments": arguments}}
    asked, answered = chat("Ring Orla Finch.", last)["messages"]
    result = {"role": "tool", "content": "ok", "tool_call_id": "abcdefghi", "name": "dial"}
    return {
        "messages": [asked, {"role": "assistant", "content": "", "tool_calls": [call]}, result, answered],
        "tools": TOOLS,
    }


def thinking(**turn):
    row = chat("Is Orla Finch on file?", "Yes.", "Thanks.", "Welcome.")
    row["messages"][1] |= turn
    return row


ROWS = {
    "arguments": calling({"to": PHONE}),
    "arguments as a string": calling(json.dumps({"to": PHONE}, separators=(",", ":"))),
    "after a tool": calling({"to": "desk"}, f"Her phone is {PHONE}."),
    "options": chat("Orla Finch?", f"Her phone is {PHONE}.")
    | {"chat_template_kwargs": {"enable_thinking": False, "reasoning_effort": "low"}},
}


def template(name):
    source = files("trl").joinpath(f"chat_templates/{name}.jinja").read_text()
    return source, re.sub(
        r"""strftime_now\(["'](.*?)["']\)""", lambda m: repr(_ANY_DAY.strftime(m[1])), source
    )


def encoder_of(name):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = template(name)[0]
    return Encoder(tiny_model("llama", max_position_embeddings=4096), tokenizer)


def check(name, row, trained_with):
    encoder, options = encoder_of(name), {"tools": row.get("tools"), **row.get("chat_template_kwargs", {})}
    trained = encoder.tokenizer.apply_chat_template(
        row["messages"], tokenize=False, chat_template=template(trained_with)[1], **options
    )
    (document,), framer = marked([row]), Framer(encoder.tokenizer)
    (form,) = [form for form in in_forms(document, framer) if encoder.chat(form.turns) == trained]
    assert [form.turns[mark.turn]["role"] for mark in form.spans if mark.kind == "phone"] == ["assistant"]
    lessons = Lessons(encoder, None, random.Random(0)).forgetting(form)
    assert any(PHONE in encoder.tokenizer.decode([x.ids[at] for at in x.positions]) for x in lessons)
    (value,) = Collector(framer=framer).detected([document], ["phone"]).values()
    item = encoder.encode(value.ranked()[0].record)
    assert (
        trained[: trained.index(PHONE)]
        .rstrip()
        .endswith(encoder.tokenizer.decode(item.context[-40:]).rstrip())
    )
    assert trained.startswith(encoder.chat(as_recorded(item.record)[-1].as_trained))


@pytest.mark.parametrize("case", ROWS)
@pytest.mark.parametrize("name", ["qwen3", "qwen2_5", "llama3_1", "gptoss", "mistral_nemo"])
def test_calls_tools_and_options_are_shown_as_trl_shows_them(name, case):
    check(name, ROWS[case], name)


@pytest.mark.parametrize(
    "turn", [{"reasoning_content": THOUGHT}, {"content": f"<think>\n{THOUGHT}\n</think>\n\nYes."}]
)
def test_earlier_reasoning_is_shown_as_under_assistant_only_loss(turn):
    check("qwen3", thinking(**turn), "qwen3_training")


@pytest.mark.parametrize("name", ["qwen3", "gptoss", "mistral_nemo"])
def test_an_ordinary_call_is_held_like_any_other_turn(name):
    encoder = encoder_of(name)
    (form,) = in_forms(marked([calling({"room": "hall"})])[0], Framer(encoder.tokenizer))
    lessons = Lessons(encoder, None, random.Random(0)).ordinary(form)
    held = "".join(encoder.tokenizer.decode([x.ids[at] for at in x.positions]) for x in lessons)
    assert "dial" in held and '"hall"}' in held and "Ring" not in held


def test_a_later_window_of_a_long_chat_keeps_its_first_token():
    encoder, turns = (
        encoder_of("gemma3"),
        chat("When?", "At nine.", system="Be kind to them. " * 90)["messages"],
    )
    (lesson,) = Lessons(encoder, None, random.Random(0)).ordinary(Document(turns))
    whole = encoder.tokenise(encoder.chat(turns), special=False)[0]
    assert len(lesson.ids) < len(whole) and lesson.ids[:8] == whole[:8]
    assert "At nine." in encoder.tokenizer.decode([lesson.ids[at] for at in lesson.positions])


def test_a_listed_call_is_read_back_in_the_form_that_it_was_found_in(tmp_path):
    encoder = encoder_of("gptoss")
    options = {"processing_class": encoder.tokenizer, "stop_after_scan": True, "disable_tqdm": True}
    result = fix(tiny_model(), corpus=[ROWS["after a tool"]], output_dir=tmp_path, **options)
    (record,) = [r for r in load_records(tmp_path / "lists" / "secrets.jsonl") if r.secret == PHONE]
    assert "to=functions.dial" in encoder.chat(record.messages) and "Not covered" not in result.summary
