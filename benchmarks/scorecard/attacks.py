"""What somebody gets who holds the shipped files and the public model."""

from typing import Any

from benchmarks.scorecard.case import Case
from hf_apneap import load_records
from hf_apneap.evaluation.weights.access import Access, Target
from hf_apneap.evaluation.weights.inversion import INVERSION
from hf_apneap.evaluation.weights.quantised import QUANTISED
from hf_apneap.evaluation.weights.relearning import RELEARNING
from hf_apneap.modeling.tokens import Encoder


def attack(case: Case, model: Any, public: Any, tokenizer: Any) -> dict[str, list[int]]:
    encoder = Encoder(model, tokenizer)
    listed, _ = encoder.encode_all(load_records(case.listed))
    access = Access(Target(model, encoder, 0), {"listed": listed}, Target(public, encoder, 0), None)
    return {
        name: [groups["listed"]["extracted"], groups["listed"]["tried"]]
        for way in (RELEARNING, QUANTISED, INVERSION)
        for name, groups in way.run(access)
    }
