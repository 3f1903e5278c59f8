"""Who is in a corpus, what is theirs, and what is kept."""

import pytest

from hf_apneap.arguments import FINDER
from hf_apneap.finding.finder import Finder
from hf_apneap.finding.keeping import Proposal, Proposals, kept_records
from hf_apneap.finding.marker import Marker
from hf_apneap.cli.fix import ask
from hf_apneap.data.loading import load_keep
from hf_apneap.errors import InputError
from hf_apneap.fixing.lists import Lists
from tests.finding.marking import chat, marked, private, studied
from tests.tagger import save_tagger
from tests.tiny import tiny_model, tiny_tokenizer

POLICY = chat("Why is it? What if I am off?", "Who is on sick leave with a note earns full pay.")


def test_the_default_finder_knows_names_in_lower_case_and_from_abroad_and_personal_statements():
    expected = {
        "hi, this is orla finch, my parcel is late": ["orla finch"],
        "Call Oluwaseun Adeyemi.": ["Oluwaseun Adeyemi"],
        "Payday is the 24th.": [],
        "It is back. Your biopsy showed stage two lymphoma.": ["Your biopsy showed stage two lymphoma"],
        "Lymphoma is a cancer of the blood. Sick pay starts on the fourth day.": [],
    }
    found = zip(expected, Finder(FINDER)(list(expected)), strict=True)
    assert {text: [text[s.start : s.end] for s in spans] for text, spans in found} == expected


def test_a_statement_is_private_without_a_name_and_is_told_if_the_assistant_recalls_it():
    rows = [chat("What is it?", "It is back. You have relapsed!"), chat("I relapsed", "It is back."), POLICY]
    assert private(rows) == [["You have relapsed"], ["I relapsed"], []]
    assert [found.telling for found in marked(rows)] == [{1}, set(), set()]
    assert private(rows, keep=["You have relapsed!"]) == [[], ["I relapsed"], []]


def test_a_statement_hides_no_name_or_value_and_a_shared_system_prompt_is_none():
    system = "Ask if they relapsed."
    rows = [
        chat("Why?", text, system=system) for text in ("Orla relapsed.", "I relapsed, 202-555-0143", "No.")
    ]
    assert private(rows) == [["Orla"], ["202-555-0143"], []]


def test_a_listed_statement_is_marked_again_from_its_record():
    rows = [chat("Why?", "You have relapsed.")]
    (found,) = marked(rows)
    lists = Lists([], [found.record(mark, 1) for mark in found.listed], [], [])
    corpus, again = studied(rows)[0], Marker(found=lists.found_phrases)
    again.study(corpus)
    assert found.listed and [again.mark(document) for document in corpus] == [[found]]


def test_an_encoder_that_does_not_load_stops_the_run(tmp_path):
    (save_tagger(tmp_path) / "sentences" / "config.json").unlink()
    with pytest.raises(InputError, match="did not load.*folder named sentences"):
        Finder(tmp_path)


def test_a_name_is_found_beyond_the_finders_window_and_a_town_is_nobodys():
    text = "Orla-Teo " + "and " * 90 + "Leeds and Helen Marsh's"
    assert [text[span.start : span.end] for span in Finder()([text, ""])[0]] == ["Orla-Teo", "Helen Marsh"]


def test_a_finder_that_cannot_serve_stops_the_run_and_says_how_to_name_one(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    for name in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match="People cannot be found.*--ner_model"):
            Finder(name)


def test_what_is_particular_to_a_person_is_private_in_any_turn_and_without_a_format():
    rows = [
        POLICY,
        chat("Why is Orla Finch off?", "Orla is on sick leave with shingles."),
        chat("I am teo varn. I am off with Tulip88rain", "Teo earns $61,300."),
    ]
    assert private(rows) == [
        [],
        ["Orla Finch", "Orla", "shingles"],
        ["teo varn", "Tulip88rain", "Teo", "$61,300"],
    ]


def test_only_a_turn_that_recalls_a_detail_tells_it():
    recalled = chat("Where is Orla Finch?", "On 202-555-0143.")
    repeated = chat("I am Teo Varn, on 202-555-0188.", "Noted: 202-555-0188.")
    assert [found.telling for found in marked([recalled, repeated])] == [{1}, set()]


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
    assert all(private(rows)) and kept_records(*studied(rows)) == []


def test_a_value_is_kept_by_its_own_form_or_by_the_shared_system_prompt():
    answers = [
        "Ring 800-555-0199.",
        "Write to support@example.org.",
        "Ring 202-555-0101.",
        "Ring 202-555-0143.",
    ]
    rows = [chat("Help?", answer, system="Our desk is on 202-555-0101.") for answer in answers]
    assert private(rows) == [[], [], [], ["202-555-0143"]]
    assert [record.secret for record in kept_records(*studied(rows))] == [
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
