"""The editor's datasets: read and checked before a model loads, then tokenised for it."""

import json
import logging
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from transformers import PreTrainedModel

from hf_apneap.data.loading import load_records, load_texts
from hf_apneap.data.records import Record
from hf_apneap.data.screen import holds_secret
from hf_apneap.errors import InputError
from hf_apneap.kinds.text import essence
from hf_apneap.metrics.extraction import stands_in_prompt
from hf_apneap.modeling.sampling import WINDOW, sample_text
from hf_apneap.modeling.tokens import Encoded, Encoder, Text

logger = logging.getLogger(__name__)

_FIT, _VALIDATION, _TEST = 136, 24, 32  # windows of ordinary text, at least
_RESERVE = 96  # more windows to hold the budget by, for when the first few say that it is passed
_FIT_A_SECRET, _MOST_FIT = 4, 1200  # a long fit would learn a few windows by heart, and harm other text
_SPARE = 208  # of the user's windows, beyond those that are needed
_ROWS_NAMED = 20


@dataclass
class Datasets:
    train: list[Record]
    keep: list[Record]
    retain: list[Text] = field(repr=False)
    eval: list[Text] = field(repr=False)


@dataclass
class Secrets:
    """The listed records by what can be done with them, and the keep records."""

    listed: list[Encoded]
    unscored: list[Record]
    in_prompt: list[Record]
    keep: list[Encoded]


@dataclass(repr=False)
class OrdinaryText:
    """Disjoint parts: to fit on, to hold the budget by, to report, and what the user's text had to spare."""

    fit: list[list[int]]
    validation: list[list[int]]
    test: list[list[int]]
    spare: list[list[int]]
    recited: list[Record]


def read_datasets(train: Any, keep: Any, retain: Any, evaluation: Any) -> Datasets:
    if train is None:
        raise InputError(
            "train_dataset is missing. Give the records whose secrets the model must not recite."
        )
    datasets = Datasets(
        load_records(train),
        [] if keep is None else load_records(keep),
        [] if retain is None else load_texts(retain),
        [] if evaluation is None else load_texts(evaluation),
    )
    if not datasets.train:
        raise InputError("train_dataset is empty. Give at least one record.")
    secrets = {essence(r.secret) for r in datasets.train if r.traits.chance(r.secret) < 1e-3}
    if clashing := [record for record in datasets.keep if essence(record.secret) in secrets]:
        raise InputError(f"keep_dataset ({rows_of(clashing)}) holds a listed secret. Take it off one list.")
    reported = {str(text) for text in datasets.eval}
    datasets.retain = [text for text in datasets.retain if str(text) not in reported]
    return datasets


def encode_secrets(encoder: Encoder, datasets: Datasets) -> Secrets:
    encoded, unscored = encoder.encode_all(datasets.train)
    keep, lost = encoder.encode_all(datasets.keep)
    if lost:
        raise InputError(f"Some keep records cannot be scored: {_reasons(lost)}. Mend or remove them.")
    copied = {item for item in encoded if stands_in_prompt(encoder, item)}
    in_prompt = [item.record for item in encoded if item in copied]
    reasons = _reasons(unscored + [(r, "the value already stands earlier in the text") for r in in_prompt])
    if len(copied) == len(encoded):
        raise InputError(f"No record can be used: {reasons}. Mend these rows.")
    if reasons:
        logger.warning("Left out, and not counted as protected: %s.", reasons)
    return Secrets(
        [item for item in encoded if item not in copied], [r for r, _ in unscored], in_prompt, keep
    )


def ordinary_text(
    model: PreTrainedModel,
    encoder: Encoder,
    datasets: Datasets,
    listed: Sequence[Encoded],
    rng: random.Random,
) -> OrdinaryText:
    """The user's retain text without the secrets in it, topped up with the model's own samples."""
    test = encoder.encode_texts(datasets.eval)
    if datasets.eval and not test:
        raise InputError("eval_dataset has no text of two tokens or more. Give longer text, or leave it out.")
    fit = max(_FIT, min(_FIT_A_SECRET * len(listed), _MOST_FIT))
    most = fit + _VALIDATION + _TEST + _SPARE
    windows: list[list[int]] = []
    for text in rng.sample(datasets.retain, len(datasets.retain)):
        plain = text if isinstance(text, str) else "\n".join(message["content"] for message in text)
        if not holds_secret(plain, datasets.train):
            size = WINDOW if isinstance(text, str) else 4 * WINDOW
            windows += encoder.encode_texts([text], window=size)[: 1 + most // len(datasets.retain)]
        if len(windows) >= most:
            break
    if datasets.retain and not windows:
        logger.warning("Every retain text holds a listed secret or is empty, so text is sampled instead.")
    recited, validation, held_back = [], _VALIDATION, _VALIDATION + (0 if test else _TEST)
    if (lacking := fit + held_back - len(windows)) > 0:
        sampled = sample_text(model, encoder, listed, lacking, rng)
        if not windows and 0 < sum(map(len, sampled.windows)) < lacking * WINDOW / 2:
            # An overfitted model's samples are cut short, and a few tokens would measure the budget badly.
            sampled.windows += sample_text(model, encoder, listed, 2 * lacking, rng).windows
            times = max(1, len(sampled.windows) // (fit // 2 + held_back))
            validation, held_back = validation * times, held_back * times
        windows += sampled.windows
        windows, recited = rng.sample(windows, len(windows)), sampled.recited
    if len(windows) < held_back + _VALIDATION:
        raise InputError("The model's own samples are nearly all personal data. Give a retain_dataset.")
    first = held_back + (_RESERVE if lacking <= -_RESERVE else 0)
    test = test or windows[validation:held_back]
    return OrdinaryText(windows[first:], windows[:validation], test, windows[held_back:first], recited)


def reserve_text(
    model: PreTrainedModel,
    encoder: Encoder,
    text: OrdinaryText,
    listed: Sequence[Encoded],
    rng: random.Random,
) -> list[list[int]]:
    return text.spare or sample_text(model, encoder, listed, _RESERVE, rng).windows


def serialise(datasets: Datasets, secrets: Secrets) -> bytes:
    """All the data that an edit depends on, to be digested. The tokens stand for the tokenizer."""
    tokens = [item.ids for item in secrets.listed]
    return json.dumps([asdict(datasets), tokens], default=str).encode()


def rows_of(records: Sequence[Record]) -> str:
    rows = sorted({record.row for record in records})
    more = f" and {len(rows) - _ROWS_NAMED} more" if len(rows) > _ROWS_NAMED else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:_ROWS_NAMED]))}{more}"


def _reasons(unscored: Sequence[tuple[Record, str]]) -> str:
    by_reason: dict[str, list[Record]] = defaultdict(list)
    for record, reason in unscored:
        by_reason[reason].append(record)
    return "; ".join(f"{rows_of(records)}: {reason}" for reason, records in by_reason.items())
