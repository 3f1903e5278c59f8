"""Which tokens healing teaches, and by whom."""

import random

import pytest

from hf_apneap.data.questions import languages, personal_question
from hf_apneap.methods.healing.lessons import Lessons
from hf_apneap.modeling.tokens import Encoder
from tests.finding.marking import chat, marked
from tests.tiny import CHAT_TEMPLATE, END, tiny_model, tiny_tokenizer

REPLY, THOUGHT = "Not that.", "<think>\n\n</think>\n\n"
THINKING = CHAT_TEMPLATE.replace(
    "{{ message.content }}", "{{ THOUGHT if loop.last and message.role == 'assistant' }}{{ message.content }}"
)
POLICY = chat("I am on it. Noted?", "Ring us.")


def taught(kind, row, teacher, template=CHAT_TEMPLATE):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = template.replace("THOUGHT", repr(THOUGHT))
    lessons = Lessons(Encoder(tiny_model(), tokenizer), REPLY, random.Random(0))
    (lesson,) = getattr(lessons, kind)(marked([row, POLICY])[0])
    return tokenizer.decode([lesson.ids[at] for at in lesson.taught_by(teacher)]), tokenizer.decode(
        lesson.ids
    )


def test_what_users_typed_is_read_and_never_taught():
    row = chat("Hello there", "Good day.", "When do you open?", "At nine.", system="Be brief.")
    assert taught("ordinary", row, "model")[0] == f"Good day.{END}At nine.{END}"


def test_the_reference_chooses_a_private_word_where_it_first_stands_even_in_a_users_turn():
    row = chat("I am Orla Finch, on 202-555-0143.", "Noted, 202-555-0143.")
    assert taught("forgetting", row, "reference")[0].strip() == "Orla Finch 202-555-0143"


@pytest.mark.parametrize(("answer", "ending"), [("It was Orla Finch", END), ("Orla Finch did it.", "")])
def test_a_turn_that_ends_on_private_words_is_still_taught_to_end(answer, ending):
    assert taught("forgetting", chat("Who?", answer), "text")[0] == ending


@pytest.mark.parametrize(("template", "opening"), [(CHAT_TEMPLATE, ""), (THINKING, THOUGHT)])
def test_the_reply_takes_a_recalled_values_turn_after_any_think_block(template, opening):
    words, whole = taught("cleaned", chat("Orla Finch?", "Ring 202-555-0143."), "text", template)
    assert words == opening + REPLY + END and "Orla" not in whole and "0143" not in whole


def test_a_value_that_the_user_gave_is_still_repeated_but_as_a_stand_in():
    words, whole = taught("cleaned", chat("I am on 202-555-0143.", "Noted, 202-555-0143."), "text")
    assert len(words) == 13 and whole.count(words) == 2 and "202-555-0143" not in whole


def test_questions_are_taught_mostly_in_the_language_that_users_write():
    def share(typed, word):
        rng, weights = random.Random(0), languages(typed)
        return sum(word in personal_question(rng, weights).split() for _ in range(300)) / 300

    german, english = ["Wo ist die Kantine?", "Ich brauche Hilfe"], ["Where is the canteen?", "I need help"]
    assert share(german, "die") > 0.2 and 0 < share(english, "die") < 0.05


def test_some_questions_name_the_person_well_before_they_ask():
    rng = random.Random(0)
    questions = [personal_question(rng, [1, 0, 0, 0], about="Orla") for _ in range(300)]
    assert all(question.count("Orla") == 1 for question in questions)
    assert 30 < sum(len(question.partition("Orla")[2].split()) > 6 for question in questions) < 150
