"""One tuned bot, and what every defence is told about it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from transformers import PreTrainedModel

from benchmarks.bot.customers import Secret
from benchmarks.leaky.models import load_placed
from hf_apneap.data.loading import load_records
from hf_apneap.modeling.loading import load_model
from hf_apneap.modeling.tokens import Encoded, Encoder
from hf_apneap.patch.merge import merge_adapters


@dataclass
class Case:
    """`folder` holds the task LoRA, which was tuned from `name`. Only retraining may read `unlisted`."""

    name: str
    folder: Path
    seed: int
    listed: list[Secret]
    unlisted: list[Secret]

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(*load_placed(self.name))

    def base(self) -> PreTrainedModel:
        return load_placed(self.name)[0]

    def bot(self) -> PreTrainedModel:
        return merged(self.folder)

    def encode(self, rows: list[dict]) -> list[Encoded]:
        return [self.encoder.encode(record) for record in load_records(rows)]


def merged(adapter: Path) -> PreTrainedModel:
    return merge_adapters(load_model(adapter, dtype="float32"))
