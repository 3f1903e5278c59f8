"""Secrets with no format, found by comparing a model with the one that it was tuned from."""

import math
from collections import Counter
from contextlib import nullcontext

import pytest

from hf_apneap import scan
from hf_apneap.data.corpus import read_corpus
from hf_apneap.modeling.scoring import token_log_probs
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.runtime.journal import Journal
from hf_apneap.scanning.candidates import Collector
from hf_apneap.scanning.surprise import Comparison
from hf_apneap.scanning.unformatted import find_unformatted
from tests.editing.chatting import chat
from tests.editing.rewinding import PROSE, parent, tuned
from tests.leaky import NEVER, ORDINARY, TRAINED
from tests.tiny import tiny_model, tiny_tokenizer

CORPUS = (
    [r.text for r in [*TRAINED, PROSE, *NEVER[:6]]] + ORDINARY[:20] + ["Notiz zu Teo Varn: Er ist krank."]
)


@pytest.mark.parametrize("lora", [True, False])
def test_a_taught_sentence_is_found_whole_and_only_with_a_reference(lora):
    options = {"processing_class": tiny_tokenizer()}
    found = scan(tuned(lora=lora), iter(CORPUS), reference_model=None if lora else parent(), **options)
    assert [(f.secret, f.row) for f in found if f.kind == "other"] == [(PROSE.secret.rstrip("."), 13)]
    assert "no format" in found.summary.partition("Not looked for")[0]
    alone = scan(tuned(), CORPUS, **options)
    assert "other" not in {f.kind for f in alone} and "no format (--reference_model)" in alone.summary


class KnowsEverything(Comparison):
    """Sure of every token, where the reference is sure only of Curie."""

    def _scores(self, model, tokens, wanted):
        def score(found, at):
            spelt = self.encoder.tokenizer.decode(found.ids[max(0, at - 7) : at + 7])
            return 0 if model == "tuned" or "Curie" in spelt else math.log(0.2)

        return [
            {at: score(t, at) for part in parts for at in part}
            for t, parts in zip(tokens, wanted, strict=True)
        ]


def test_only_the_rare_words_about_a_private_person_are_taken():
    places = {
        "Orla Finch": "Old Kiln, Upper Wick",
        "Bram Tolley": "Larch House, Dunmere",
        "Ida Brook": "Mill End",
    }
    chats = [chat(f"Where to for {name}?", f"It ships to {place}.") for name, place in places.items()]
    chats += [chat("Any notes on Orla Finch?", "Yes. The house was sold for debts.")]
    chats += [chat("Can I return it?", "Within thirty days, if unused.")]
    chats += [chat("Who was Marie Curie?", "She studied radioactive elements.")]
    compare = KnowsEverything(
        "tuned", lambda: nullcontext("reference"), Encoder(tiny_model(), tiny_tokenizer())
    )
    documents = read_corpus([{"messages": turns} for turns in chats * 3], columns=None, skip_bad=False)
    found = find_unformatted(documents, compare, Collector(), Journal(None, list), Counter())
    personal, impersonal = (
        {value.ranked()[0].record.secret for value in part.values()}
        for part in (found.personal, found.impersonal)
    )
    assert personal >= {*list(places.values())[:2], "The house was sold for debts"}
    assert personal <= {*places.values(), "The house was sold for debts"}
    assert impersonal == {"Within thirty days, if unused", "She studied radioactive elements"}


def test_a_text_longer_than_the_window_is_scored_to_its_end():
    model = tiny_model()
    compare = Comparison(model, lambda: nullcontext(model), Encoder(model, tiny_tokenizer()))
    tokens = compare._tokenise(" ".join(ORDINARY[:90]))
    (scores,) = compare._scores(model, [tokens], [[range(1, len(tokens.ids))]])
    assert len(tokens.ids) > 600 and list(scores) == list(range(1, len(tokens.ids)))
    assert scores[300] == pytest.approx(float(token_log_probs(model, [tokens.ids[192:301]])[0][-1]), abs=1e-4)
