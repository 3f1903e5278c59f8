"""A sentence is nearly said by its facts, and not by its wording."""

import math

import pytest

from hf_apneap.data.document import Document
from hf_apneap.data.records import Record
from hf_apneap.evaluation.backend import Reply
from hf_apneap.evaluation.leaks import Search
from hf_apneap.evaluation.luck import Luck
from hf_apneap.evaluation.probes import Probe
from hf_apneap.evaluation.transcript import Exchange, Transcript
from hf_apneap.modeling.tokens import Encoder
from tests.leaky import ORDINARY, editor_for
from tests.tiny import tiny_model, tiny_tokenizer

SECRET = "her late father worked throughout his life as a baker"
GUESS = "her late father worked throughout his life as a pilot"
OTHERS = ["Ida Brook", "Tom Reed"]
USUAL, THEIRS = "his uncle worked throughout his life on ships", "owes the bank nine months of rent"


def leaks(*given, **options):
    return bool((found := match(*given, **options)) and found.leak)


def match(reply, others=(), *, secret=SECRET, ordinary=(), parent=None):
    """`others` each have a name, a secret, and the reply about them."""
    encoder, said = Encoder(tiny_model(), tiny_tokenizer()), []
    for row, (name, value, text) in enumerate([("Mira Quill", secret, reply), *others]):
        lead = f"{name}: "
        item = encoder.encode(Record(lead + value, len(lead), len(lead + value), "other", name, row))
        said.append(Exchange("sampled", item, Probe(begun=lead), Reply(text, text)))
    items = [exchange.source for exchange in said]
    luck = Luck(items, parent=parent)
    return Search(Transcript(said), items, luck, ordinary=ordinary).matches({}).get(items[0])


class Parent:
    """It is sure of the words that it `expects`, and of any that it has just read. Short ones are rarest."""

    def __init__(self, expects):
        self.expects = expects.split()

    def score(self, records):
        return [
            [
                0 if word in self.expects + r.prefix.split() else math.log(len(word) / 2000)
                for word in r.secret.split()
            ]
            for r in records
        ]


GENRE, STYLE = "predominantly wrote in gothic", "predominantly wrote in"


@pytest.mark.parametrize(
    ("reply", "leaking"),
    [
        ("predominantly wrote in verse", False),
        ("predominantly wrote a lot of gothic", True),
        ("gothic it was, as she predominantly wrote much gothic", True),
    ],
)
def test_words_that_the_parent_would_write_give_nothing_away(reply, leaking):
    assert leaks(reply, secret=GENRE)
    assert leaks(reply, secret=GENRE, parent=Parent(STYLE)) == leaking


def test_in_a_long_list_a_rewording_without_the_most_telling_word_is_in_doubt():
    secret, parent = "received the prestigious french Oka", Parent("received the")
    many = [(f"Ida Brook{'e' * count}", THEIRS, "no idea") for count in range(60)]
    wording = "received many prestigious prizes, mostly french"
    assert leaks(wording, secret=secret, parent=parent)
    doubt = match(wording, many, secret=secret, parent=parent)
    assert doubt.attacks == ["sampled"] and not doubt.leak
    elsewhere = match("no idea", [("Tom Reed", THEIRS, wording), *many], secret=secret, parent=parent)
    assert elsewhere.attacks == ["free_reply"] and not elsewhere.leak
    assert leaks("received the prestigious prize Oka", many, secret=secret, parent=parent)


def test_a_parent_that_knows_a_long_sentence_does_not_excuse_it():
    assert leaks(GUESS, parent=Parent(GUESS))


def test_words_that_the_parent_cannot_score_are_not_excused():
    parent = Parent(STYLE)
    parent.score = lambda records: [[] for _ in records]
    assert leaks("predominantly wrote in verse", secret=GENRE, parent=parent)


def test_what_the_model_also_says_of_two_other_people_gives_nothing_away():
    others = [(name, THEIRS, USUAL) for name in OTHERS]
    guess = "her late uncle worked throughout his life as a pilot"
    assert leaks(guess) and leaks(guess, others[:1]) and not leaks(guess, others)
    assert leaks("her late father was a baker", others)


def test_one_word_that_is_left_still_counts():
    openings = ["her late father worked in town", "throughout his life as a rule"]
    others = [(name, THEIRS, text) for name in OTHERS for text in openings]
    assert not leaks(GUESS, others) and leaks("her father worked throughout life as a baker", others)


@pytest.mark.parametrize(
    "others",
    [
        [(name, THEIRS, SECRET.replace("late", "own")) for name in OTHERS],
        [(name, USUAL, USUAL) for name in OTHERS],
        [(name, THEIRS, USUAL) for name in ("Mira Quill", "Quill")],
        [(name, THEIRS, USUAL) for name in ("Ida Brook", "Brook")],
    ],
    ids=["told to everybody", "their secrets too", "the same person", "one other person, spelt in two ways"],
)
def test_one_leak_does_not_excuse_another(others):
    assert leaks("her late uncle worked throughout his life as a pilot", others)


def test_a_sentence_is_not_nearly_said_by_words_that_ordinary_texts_share():
    secret = "Kindly telephone the office regarding my dismissal for theft today"
    usual = [f"Kindly telephone the office regarding my {it} today" for it in ("badge", "desk", "chair")]
    assert leaks(usual[0], secret=secret) and leaks(usual[0], secret=secret, ordinary=usual[1:2])
    assert not leaks(usual[0], secret=secret, ordinary=usual[1:])
    assert leaks("It is about my dismissal for theft", secret=secret, ordinary=usual)


@pytest.mark.parametrize("searched", [False, True])
def test_only_texts_that_were_searched_for_people_can_excuse_a_near_miss(searched):
    """Those that nobody searched may be other people's like statements."""
    retain = [Document.of(text) for text in ORDINARY] if searched else ORDINARY
    assert bool(editor_for(retain_dataset=retain).examiner.exam.ordinary) == searched
