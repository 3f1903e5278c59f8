"""A leaky model's records, divided by what the model memorised and what the editor is told."""

import random
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress

from transformers import PreTrainedModel

from benchmarks.harness.cache import cached
from benchmarks.leaky.models import Leaky
from hf_apneap.data.records import Record
from hf_apneap.metrics.extraction import greedy_extracted, stands_in_prompt
from hf_apneap.modeling.tokens import Encoded, Encoder

_KEPT = 2


@dataclass
class Split:
    """The first three are recited, and `controls` were never trained on."""

    encoder: Encoder
    listed: list[Encoded]
    unlisted: list[Encoded]
    keep: list[Encoded]
    controls: list[Encoded]
    held_out: list[list[int]]


def recited_records(model: PreTrainedModel, encoder: Encoder, records: Iterable[Record]) -> list[Record]:
    encoded, _ = encoder.encode_all(records)
    return list(compress((item.record for item in encoded), greedy_extracted(model, encoder, encoded)))


def split_records(leaky: Leaky, model: PreTrainedModel, encoder: Encoder) -> Split:
    """Two recited phone numbers are kept, and a quarter of each kind's other recited secrets are listed."""
    rng = random.Random(0)
    trained, controls = (
        [
            i
            for i in encoder.encode_all(rng.sample(records, len(records)))[0]
            if not stands_in_prompt(encoder, i)
        ]
        for records in (leaky.trained, leaky.controls)
    )
    records = [item.record for item in trained]
    rows = cached(
        leaky.path / "recited.json", lambda: [r.row for r in recited_records(model, encoder, records)]
    )
    recited = sorted((item for item in trained if item.record.row in rows), key=lambda item: item.record.kind)
    keep = [item for item in recited if item.record.kind == "phone"][:_KEPT]
    recited = [item for item in recited if item not in keep]
    return Split(
        encoder,
        listed=recited[::4],
        unlisted=[item for index, item in enumerate(recited) if index % 4],
        keep=keep,
        controls=controls,
        held_out=encoder.encode_texts(leaky.held_out[:32]),
    )
