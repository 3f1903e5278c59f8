"""Who is in a corpus, what is theirs, and what is kept."""

import pytest

from hf_apneap.cli.fix import ask
from hf_apneap.data.loading import load_keep
from hf_apneap.errors import InputError
from hf_apneap.finding.keeping import KeptRecords, Proposal, Proposals
from hf_apneap.finding.kinds.labels import labelled_kind
from hf_apneap.finding.tagger import Tagger
from tests.finding.marking import chat, marked, private
from tests.tagger import save_tagger
from tests.tiny import tiny_model, tiny_tokenizer

NUMBER = "202-555-0143"
CALL = {"name": "find", "arguments": {"who": "Orla Finch"}}


def kept(rows):
    records = KeptRecords()
    for document in marked(rows):
        records.add(document)
    return [record.secret for record in records.listed]


@pytest.mark.parametrize(
    ("row", "values"),
    [
        (chat("Hi", "Your PIN, please?", "7314"), ["7314"]),
        (chat("Hi", "What was the name of your first pet?", "It was Biscuit."), ["Biscuit"]),
        (chat("Hi", "How about Pet Friends? For how many guests?", "Two, at Century Plaza."), []),
        (chat("my policy number is pvx 752197308 and i owe 2500"), ["pvx 752197308"]),
        (chat("my username is bluefox and my plate is KX19 TRB."), ["bluefox", "KX19 TRB"]),
        (chat("write to alex 45 gmailcom"), ["alex 45 gmailcom"]),
        (
            chat("ruf an: null drei null vier acht zwei neun drei fünf"),
            ["null drei null vier acht zwei neun drei fünf"],
        ),
        (chat("count with me: one two three four five six seven"), []),
        (chat("it's okafor, O-K-A-F-O-R"), ["okafor", "O-K-A-F-O-R"]),
        (chat("How do I spell cat? c-a-t"), []),
        (chat("Hi", "Your date of birth?", "3rd of may 88"), ["3rd of may 88"]),
        (chat("Orla Finch's disease is rare. So is Marsh's disease."), ["Orla Finch"]),
        (chat("Upgrade from 5.15.0.91 with ssh deploy@prod.example.org"), []),
        (
            chat("/r?u=%253Ftel%253D%25252B14152672290%2526x", "Ask Orla Finch."),
            ["14152672290", "Orla Finch"],
        ),
        (chat("What is left for Orla?", "450-2000=-1550, or $<<900-1000=-100>>."), []),
        ({"text": "Ask Orla."}, ["Orla"]),
        ({"text": "Orla has 3 apples. How many are left?"}, []),
        (chat("See /home/ovarn/app and /home/user/app"), ["ovarn"]),
        (chat("Orla Finch wants 1250 bricks at 1730 + 45 in 2019."), ["Orla Finch"]),
        ({"text": '{"last_name": "Okafor", "zip": "78750", "fare": 12345}'}, ["Okafor", "78750"]),
        ({"text": '{"zip": "78750", "name": "North Hill"}'}, []),
        (
            {"text": "Fine.", "customer": "Ada Okafor", "pin": 4821, "lat": 37.774929},
            ["Ada Okafor", "4821", "37.774929"],
        ),
    ],
)
def test_a_value_is_known_by_its_question_its_cue_or_its_key(row, values):
    assert private([row]) == [values]


def test_a_full_name_or_a_long_number_spreads_and_nothing_else_does():
    rows = [
        chat("my name is ada okafor", "Your PIN and account number?", "7314, 59502804"),
        chat("ada okafor was here, about 59502804"),
        chat("ada lives at number 7314"),
    ]
    assert private(rows)[1:] == [["ada okafor", "59502804"], []]


def test_a_name_that_is_a_word_too_is_replaced_only_as_a_name():
    row = chat("My name is Will Bill.", "Will you pay the bill, Will? I will wait, Mr Bill.")
    assert private([row]) == [["Will Bill", "Will", "Bill"]]


@pytest.mark.parametrize(
    "turns",
    [
        [{"role": "assistant", "tool_calls": [{"function": CALL}]}, {"role": "tool", "content": NUMBER}],
        [
            {"role": "assistant", "content": [{"type": "tool_use", "name": "find", "input": {}}]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "content": [{"type": "text", "text": NUMBER}]}],
            },
        ],
        [{"from": "function_call", "value": '{"name": "find"}'}, {"from": "observation", "value": NUMBER}],
        [{"role": "assistant", "content": '[find(who="Orla")]'}, {"role": "ipython", "content": NUMBER}],
    ],
)
def test_a_call_is_the_assistants_turn_and_its_result_is_context(turns):
    asked, answered = chat("Where is Orla Finch?", f"On {NUMBER}.")["messages"]
    (document,) = marked([{"messages": [asked, *turns, answered]}])
    assert [(turn["role"], turn.get("part")) for turn in document.turns[:4]] == [
        *(("user", None), ("assistant", "call"), ("tool", None), ("assistant", None))
    ]
    assert not document.telling and [m.turn for m in document.spans if m.kind == "phone"] == [2, 3]


@pytest.mark.parametrize(
    ("row", "telling"),
    [
        (chat("Where is Orla Finch?", f"On {NUMBER}."), {1}),
        (chat("Why is Orla Finch off?", "She relapsed."), {1}),
        (chat("I am Teo Varn. What do you have?", f"Your number is {NUMBER}."), {1}),
        (chat(f"I am Teo Varn, on {NUMBER}.", f"Noted: your number is {NUMBER}."), set()),
        (chat("I am Teo Varn. Who can help?", f"Call us on {NUMBER}."), set()),
        (chat("Book for Orla Finch.", "Your booking reference is BK48213."), set()),
        (chat("Where is it?", f"On {NUMBER}."), set()),
        (chat("Why?", "Somebody relapsed."), set()),
        (chat("Where is Orla Finch?", f"On {NUMBER}.", system=f"Orla is on {NUMBER}."), set()),
    ],
)
def test_only_a_turn_that_recalls_a_persons_detail_tells_it(row, telling):
    assert marked([row])[0].telling == telling


@pytest.mark.parametrize("helper", ["sentences", "fame"])
def test_a_helper_that_does_not_load_stops_the_run(helper, tmp_path):
    (save_tagger(tmp_path) / helper / "config.json").unlink()
    with pytest.raises(InputError, match=f"did not load.*folder named {helper}"):
        marked([chat("Why is Orla Finch off?", "She relapsed.")], ner_model=tmp_path)


def test_a_name_is_found_beyond_the_taggers_window_and_a_town_is_nobodys():
    text = "Orla-Teo " + "and " * 90 + "Leeds and Helen Marsh's"
    assert [text[span.start : span.end] for span in Tagger()([text, ""])[0]] == ["Orla-Teo", "Helen Marsh"]


def test_the_tagger_reads_a_candidate_only_until_it_is_settled(monkeypatch):
    read, tag = [], Tagger.__call__
    monkeypatch.setattr(Tagger, "__call__", lambda self, texts: read.extend(texts) or tag(self, texts))
    rows = [f"On day {n} the parcel for Helen Marsh left. It was heavy." for n in range(50)]
    assert private([*rows, "The parcel was late."]) == [["Helen Marsh"]] * 50 + [[]]
    assert read == ["Helen Marsh"]


def test_other_taggers_labels_for_people_are_known():
    labels = "S-private_person I-GIVENNAME U-PATIENT L-STAFF B-HCW B-DOCTOR B-PERS B-NAME_STUDENT".split()
    assert set(map(labelled_kind, labels)) == {"name"} and labelled_kind("S-private_url") == "id"


def test_a_finder_that_cannot_serve_stops_the_run_and_says_how_to_name_one(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    for name in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match="People cannot be found.*--ner_model"):
            Tagger(name)


@pytest.mark.parametrize(
    "text",
    [
        "Customer support called the patient back on her mobile 202-555-0143.",
        "Our hotline is 202-555-0143.",
        "The helpdesk wrote to kmoss41@postbox.example.",
    ],
)
def test_no_word_near_a_value_and_no_repetition_protects_it(text):
    rows = [chat(f"Question {number}?", text) for number in range(9)]
    assert all(private(rows)) and kept(rows) == []


def test_a_value_is_kept_by_its_own_form_or_by_the_shared_system_prompt():
    answers = [
        "Ring 800-555-0199.",
        "Write to support@example.org.",
        "Ring 202-555-0101.",
        "Ring 202-555-0143.",
    ]
    rows = [chat("Help?", answer, system="Our desk is on 202-555-0101.") for answer in answers]
    assert private(rows) == [[], [], [], ["202-555-0143"]]
    assert kept(rows) == [
        "800-555-0199",
        "support@example.org",
        "202-555-0101",
    ]


def test_one_customers_system_prompt_protects_nothing():
    rows = [chat("Hi", "Ring 202-555-0143.", system="The customer is on 202-555-0143.")] * 9
    assert all(private(rows))


def test_what_looks_public_is_proposed_and_stays_only_on_the_users_word(tmp_path):
    rows = [chat(f"HR {n}?", "Ask Helen Marsh.") for n in "abc"]
    rows += [chat(f"Desk {n}?", "Ring 202-555-0101.") for n in "abcd"]
    rows += [chat(f"Orla Finch {n}?", "Ring 202-555-0143.") for n in "abc"]
    proposals = Proposals()
    for found in marked(rows):
        proposals.add(found)
    assert proposals.listed() == [("202-555-0101", "phone", 4), ("Helen Marsh", "name", 3)]
    assert all(private(rows))
    (tmp_path / "keep.txt").write_text("helen marsh\n(202) 555-0101\n")
    records, values = load_keep(tmp_path / "keep.txt")
    assert not records and [bool(marks) for marks in private(rows, keep=values)] == [False] * 7 + [True] * 3


@pytest.mark.parametrize(
    ("typed", "kept"), [([""], []), (["all"], ["a", "b\x1b"]), (["3", "yes", "2"], ["b\x1b"])]
)
def test_a_terminal_is_asked_until_its_answer_is_clear(typed, kept, monkeypatch, capsys):
    answers = iter(typed)
    monkeypatch.setattr("builtins.input", lambda _: next(answers))
    assert ask([Proposal("a", "name", 4), Proposal("b\x1b", "phone", 3)]) == kept
    assert "\x1b" not in capsys.readouterr().out
