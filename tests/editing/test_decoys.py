"""What a gated edit teaches in a passage's place."""

import random
from itertools import pairwise
from types import SimpleNamespace

from hf_apneap.data.records import Record
from hf_apneap.methods.gated.decoys import decoys_for
from hf_apneap.metrics.extraction import reproduced
from hf_apneap.metrics.fluency import loops
from hf_apneap.modeling.tokens import Encoder
from tests.evaluation.test_asking import learnt
from tests.tiny import tiny_tokenizer

OPENING = "the report says that "
PASSAGE = "the garden will close before the meeting and open after the invoice is paid"
OTHER = "we have sent your order by rail this morning, so please look for it at noon on most days next week"


def test_a_passage_gives_way_to_the_models_next_best_words():
    model = learnt([OPENING + PASSAGE] * 3 + [OPENING + OTHER])
    encoder = Encoder(model, tiny_tokenizer())
    item = encoder.encode(Record(OPENING + PASSAGE, len(OPENING), len(OPENING + PASSAGE)))
    assert reproduced(model, encoder, [item]) == [True]
    decoys = decoys_for(SimpleNamespace(model=model, encoder=encoder), [item], random.Random(0))
    (detour,) = {record.secret for _, record in decoys}
    assert detour.startswith(OTHER[:12]) and not loops(detour)
    assert set(pairwise(detour.split())).isdisjoint(pairwise(PASSAGE.split()))
