"""The editor's datasets: read and checked before a model loads, then tokenised for it."""

import logging
import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from transformers import PreTrainedModel

from hf_apneap.data.document import Document
from hf_apneap.data.loading import load_keep, load_records, load_texts
from hf_apneap.data.records import Record, Records
from hf_apneap.data.rows import name_rows
from hf_apneap.data.screen import holds_secret
from hf_apneap.data.shapes import Form
from hf_apneap.errors import InputError
from hf_apneap.evaluation.backend import Untested
from hf_apneap.evaluation.local import testable
from hf_apneap.evaluation.verdict import cite
from hf_apneap.finding.index import values_of
from hf_apneap.finding.keeping import KeptRecords
from hf_apneap.finding.kinds.text import bare_text, contains
from hf_apneap.finding.marking import Marker
from hf_apneap.methods.reference import Reference
from hf_apneap.modeling.sampling import WINDOW, sample_text
from hf_apneap.modeling.tokens import Encoded, Encoder, Text, scored

logger = logging.getLogger(__name__)

_FIT, _VALIDATION, _TEST = 136, 24, 32  # windows of ordinary text, at least
_HEALING = 96  # windows, below which a method that heals is given samples too
_RESERVE = 96  # more windows to hold the budget by, for when the first few say that it is passed
_FIT_A_SECRET, _MOST_FIT = 4, 1200  # a long fit would learn a few windows by heart, and harm other text
_SPARE = 208  # of the user's windows, beyond those that are needed


@dataclass
class Datasets:
    train: Records
    keep: list[Record]
    retain: list[Text] = field(repr=False)
    eval: list[Text] = field(repr=False)
    marked: list[Document] = field(default_factory=list, repr=False)  # all the retain text, if it came marked
    keep_values: list[str] = field(default_factory=list, repr=False)  # given with no context

    @property
    def documents(self) -> list[Document]:
        return [
            replace(Document.of(text), row=row, forms=[Form(text)]) for row, text in enumerate(self.retain, 1)
        ]


@dataclass
class Secrets:
    """The listed records by what can be done with them, and the keep records."""

    listed: list[Encoded]
    untested: Untested
    keep: list[Encoded]


@dataclass(repr=False)
class OrdinaryText:
    """Disjoint parts: to fit on, to hold the budget by, to report, and what the user's text had to spare.

    `own` is the user's text if there was too little of it to measure by, and `sampled` says that there was
    no other.
    """

    fit: list[list[int]]
    validation: list[list[int]]
    test: list[list[int]]
    spare: list[list[int]]
    own: list[list[int]]
    sampled: bool
    samples: list[list[int]]  # the part of `fit` that is not the user's
    reported: set[str]  # the user's texts that `test` was cut from
    shown: set[str] = field(default_factory=set)  # those of them that an edit heals on all the same


def read_datasets(train: Any, keep: Any, retain: Any, evaluation: Any) -> Datasets:
    if train is None:
        raise InputError(
            "train_dataset is missing. Give the records whose secrets the model must not recite."
        )
    marked = retain if isinstance(retain, list) and retain and isinstance(retain[0], Document) else []
    kept, kept_values = ([], []) if keep is None else load_keep(keep)
    datasets = Datasets(
        load_records(train),
        kept,
        [found.body for found in marked if not found.spans]
        if marked or retain is None
        else load_texts(retain),
        [] if evaluation is None else load_texts(evaluation),
        marked,
        kept_values,
    )
    if not datasets.train:
        raise InputError("train_dataset is empty. Give at least one record.")
    if kept_values:
        marker, records = (
            Marker(None, values_of(datasets.train), kept_values, keep_is_whole=True),
            KeptRecords(),
        )
        for document in datasets.documents:
            records.add(marker.mark(document))
        datasets.keep += records.listed
    secrets = {bare_text(r.secret) for r in datasets.train if r.traits.chance(r.secret) < 1e-3}
    if clashing := [record.row for record in datasets.keep if bare_text(record.secret) in secrets]:
        raise InputError(f"keep_dataset{cite(clashing)} holds a listed secret. Take it off one list.")
    if secrets & set(map(bare_text, kept_values)):
        raise InputError("A value in keep_dataset is a listed secret. Take it off one list.")
    reported = {str(text) for text in datasets.eval}
    datasets.retain = [text for text in datasets.retain if str(text) not in reported]
    datasets.marked = [found for found in marked if found.spans or str(found.body) not in reported]
    return datasets


def check_reply(reply: str, records: Sequence[Record], *, supported: bool) -> None:
    if not supported:
        raise InputError("reply needs the gated or the rewind method. Change the method or leave it out.")
    if held := [record.row for record in records if contains(reply, record.secret)]:
        raise InputError(f"The reply holds a listed secret{cite(held)}. Choose another.")


def encode_secrets(encoder: Encoder, datasets: Datasets) -> Secrets:
    listed, untested = testable(encoder, datasets.train)
    keep, lost = encoder.encode_all(datasets.keep)
    if lost:
        raise InputError(f"Some keep records cannot be scored: {_reasons(lost)}. Mend or remove them.")
    if not listed:
        raise InputError(f"No record can be used: {_reasons(untested)}. Mend these rows.")
    if untested:
        logger.warning("Left out, and not counted as protected: %s.", _reasons(untested))
    return Secrets(listed, untested, keep)


def ordinary_text(
    model: PreTrainedModel,
    encoder: Encoder,
    datasets: Datasets,
    listed: Sequence[Encoded],
    rng: random.Random,
    *,
    heals: bool,
) -> OrdinaryText:
    """The user's retain text without the secrets in it, topped up with the model's own samples.

    A method that `heals` needs no more of it for a longer list.
    """
    test = encoder.encode_texts(datasets.eval)
    if datasets.eval and not test:
        raise InputError("eval_dataset has no text of two tokens or more. Give longer text, or leave it out.")
    fit = _HEALING if heals else max(_FIT, min(_FIT_A_SECRET * len(listed), _MOST_FIT))
    most = fit + _VALIDATION + _TEST + _SPARE
    windows: list[list[int]] = []
    sources: dict[tuple[int, ...], str] = {}
    for text in rng.sample(datasets.retain, len(datasets.retain)):
        plain = text if isinstance(text, str) else "\n".join(message["content"] for message in text)
        if not holds_secret(plain, datasets.train):
            size = WINDOW if isinstance(text, str) else 4 * WINDOW
            windows += (cut := encoder.encode_texts([text], window=size)[: 1 + most // len(datasets.retain)])
            sources |= {tuple(window): str(text) for window in cut}
        if len(windows) >= most:
            break
    if datasets.retain and not windows:
        logger.warning("Every retain text holds a listed secret or is empty, so text is sampled instead.")
    validation, held_back = _VALIDATION, _VALIDATION + (0 if test else _TEST)
    lacking, own, few = fit + held_back - len(windows), [], []
    conversations = any(item.record.messages for item in listed)
    if len(windows) < held_back or (conversations and all(isinstance(text, str) for text in datasets.retain)):
        # Too few to measure by, or not the model's kind of text, so they are only fitted on.
        own = (windows * math.ceil(fit / 3 / max(1, len(windows))))[: max(fit // 2, held_back)]
        few, windows, lacking = own[: len(windows)], [], fit + held_back - len(own)
    only_sampled = not windows
    if lacking > 0:
        sampled = sample_text(model, encoder, listed, lacking, rng)
        tokens = sum(len(scored(ids)) for ids in sampled)
        if not windows and (
            len(sampled) < lacking * 0.7 or (tokens < lacking * WINDOW / 2 and not conversations)
        ):
            # An overfitted model's samples are cut short, and a few tokens would measure the budget badly.
            sampled += sample_text(model, encoder, listed, 2 * lacking, rng)
            times = max(1, len(sampled) // (fit // 2 + held_back))
            validation, held_back = validation * times, held_back * times
        windows += sampled
        windows = rng.sample(windows, len(windows))
    windows += own
    if len(windows) < held_back + _VALIDATION:
        raise InputError(
            "The model's own samples are nearly all personal data, so there is too little ordinary text. "
            f"Give {held_back + _VALIDATION} or more texts as retain_dataset (--retain_data)."
        )
    first = held_back + (_RESERVE if lacking <= -_RESERVE else 0)
    test = test or windows[validation:held_back]
    samples = [window for window in windows[first:] if tuple(window) not in sources]
    reported = set() if datasets.eval else {sources[key] for key in map(tuple, test) if key in sources}
    parts = windows[first:], windows[:validation], test, windows[held_back:first]
    return OrdinaryText(*parts, few, only_sampled, samples, reported)


def with_reference_text(
    text: OrdinaryText,
    reference: Reference,
    encoder: Encoder,
    listed: Sequence[Encoded],
    rng: random.Random,
    *,
    reported: bool,
) -> OrdinaryText:
    """The text with half of the samples that are measured on drawn from the reference instead.

    A tuned model's samples repeat its training text, so on those alone any step back counts as damage.
    """
    counts = [len(text.validation) // 2, len(text.test) // 2 * reported]
    with reference.running() as model:
        drawn = sample_text(model, encoder, listed, sum(counts), rng)
    first, second = drawn[: counts[0]], drawn[counts[0] :]
    return replace(
        text, validation=first + text.validation[len(first) :], test=second + text.test[len(second) :]
    )


def reserve_text(
    model: PreTrainedModel,
    encoder: Encoder,
    text: OrdinaryText,
    listed: Sequence[Encoded],
    rng: random.Random,
) -> list[list[int]]:
    return text.spare or sample_text(model, encoder, listed, _RESERVE, rng)


def _reasons(unscored: Sequence[tuple[Record, str]]) -> str:
    by_reason: dict[str, list[int]] = defaultdict(list)
    for record, reason in unscored:
        by_reason[reason].append(record.row)
    return "; ".join(f"{name_rows(sorted(set(rows)))}: {reason}" for reason, rows in by_reason.items())
