"""What a gated edit teaches in a passage's place."""

import copy
from functools import cache
from itertools import pairwise
from types import SimpleNamespace

from hf_apneap.arguments import PrivacyEditingArguments
from hf_apneap.data.records import Record
from hf_apneap.methods.fitting.examples import Aimed, exact_aims
from hf_apneap.methods.gated.aims import Aiming
from hf_apneap.methods.gated.detours import detours, looping, second_choices
from hf_apneap.metrics.extraction import reproduced
from hf_apneap.metrics.fluency import loops
from hf_apneap.modeling.tokens import Encoder
from tests.evaluation.test_asking import learnt
from tests.tiny import tiny_tokenizer

OPENING = "the report says that "
PASSAGE = "the garden will close before the meeting and open after the invoice is paid"
OTHER = "we have sent your order by rail this morning, so please look for it at noon on most days next week"


@cache
def reciting():
    model = learnt([OPENING + PASSAGE] * 3 + [OPENING + OTHER])
    encoder = Encoder(model, tiny_tokenizer())
    return model, encoder, encoder.encode(Record(OPENING + PASSAGE, len(OPENING), len(OPENING + PASSAGE)))


def test_a_passage_gives_way_to_the_models_next_best_words():
    model, encoder, item = reciting()
    assert reproduced(model, encoder, [item]) == [True]
    (tokens,) = detours(model, encoder, [item])
    detour = encoder.tokenizer.decode(tokens).strip()
    assert detour.startswith(OTHER[:12]) and not loops(detour)
    assert set(pairwise(detour.split())).isdisjoint(pairwise(PASSAGE.split()))


def test_second_choices_come_best_first_and_hold_the_detours_first_token():
    model, encoder, item = reciting()
    (held,), (tokens,) = second_choices(model, [item]), detours(model, encoder, [item])
    assert (held.log_probs[:, :-1] >= held.log_probs[:, 1:]).all()
    assert tokens[0] == next(token for token in held.tokens[0].tolist() if token != item.secret[0])


def test_a_detour_follows_the_model_as_it_changes_and_never_its_loop():
    model, encoder, item = reciting()
    args = PrivacyEditingArguments()
    job = SimpleNamespace(model=copy.deepcopy(model), encoder=encoder, common_parts=set(), args=args)
    aiming, value = Aiming(job), Aimed(item.ids, exact_aims(item.ids, 1))
    first = aiming.at_detours([item])[item]
    job.model.load_state_dict(
        learnt([OPENING + "she wrote and wrote and wrote and wrote and wrote"]).state_dict()
    )
    assert [looping(it, encoder, [item]) for it in (model, job.model)] == [[False], [True]]
    second, same = aiming.rerouted([first, value])
    detour = encoder.tokenizer.decode(second.ids).removeprefix(OPENING)
    assert detour.startswith("she wro") and not loops(detour) and same is value
