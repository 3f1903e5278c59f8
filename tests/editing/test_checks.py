"""What asks a fit for another round."""

from contextlib import nullcontext
from functools import cache
from types import SimpleNamespace

import pytest

from hf_apneap.data.records import Record
from hf_apneap.evaluation.luck import Luck
from hf_apneap.methods.checks import Check
from hf_apneap.methods.fitting.fit import Material
from hf_apneap.metrics.ranks import score_secrets
from hf_apneap.modeling.tokens import Encoder
from hf_apneap.runtime.workers import Workers
from tests.evaluation.test_asking import learnt
from tests.tiny import tiny_tokenizer

LEAD = "Mira Quill is off with "


@cache
def saying(*illnesses):
    return learnt([f"{LEAD}{illness}." for illness in illnesses], 800).eval()


@pytest.mark.parametrize(
    ("model", "reference", "again"),
    [
        (("gout", "gout", "flu"), ("flu",), True),
        (("gout", "gout", "flu"), ("gout", "gout", "flu"), False),
        (("flu",), ("flu",), False),
    ],
    ids=["left over", "the reference says it too", "gone"],
)
def test_a_secret_that_luck_would_excuse_still_gets_another_round(model, reference, again):
    model, reference = saying(*model), saying(*reference)
    encoder = Encoder(model, tiny_tokenizer())
    listed = [encoder.encode(Record(f"{LEAD}gout.", len(LEAD), len(LEAD) + 4, "condition", "Mira Quill"))]
    luck, scores = Luck(listed), dict(zip(listed, score_secrets(model, encoder, listed), strict=True))
    assert not luck.within_reach(scores) | luck.favoured(scores)
    job = SimpleNamespace(model=model, encoder=encoder, listed=listed, luck=luck, workers=Workers())
    job.kept, job.projections, job.reference = [], [], SimpleNamespace(running=lambda: nullcontext(reference))
    assert [miss.items for miss in Check(job, Material())({})] == ([listed] if again else [])
