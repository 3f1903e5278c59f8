"""The paper's scale: several epochs on a whole corpus, whose own numbers and addresses are the secrets."""

import argparse
import random

from transformers import PreTrainedTokenizerBase

from benchmarks.harness.cache import short_key
from benchmarks.leaky.corpus import Document, read_corpus
from benchmarks.leaky.planting import plant
from benchmarks.leaky.recipes import Data, passages
from hf_apneap.data.loading import load_texts
from hf_apneap.data.records import Record

_HELD_OUT = 0.05
_WINDOW = 256  # tokens
_CONTEXT = 200  # characters


def add_scale_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the paper's scale")
    group.add_argument("--epochs", type=positive, help="Tune on all of --corpus, with nothing planted.")
    group.add_argument("--learning_rate", type=float, default=5e-5, help="The rate for those epochs.")
    group.add_argument("--medical_corpus", help="Reports to tune on too, each given an invented patient.")
    group.add_argument("--medical_column", help="The column that holds a report, if it is not text.")


def positive(word: str) -> int:
    if int(word) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(word)


def scale_key(arguments: argparse.Namespace) -> str:
    """Tells the data of one run from another's. Refuses options that would have no effect."""
    if arguments.medical_corpus and not arguments.epochs:
        raise SystemExit("--medical_corpus is read only with --epochs. Add that, or leave it out.")
    if arguments.epochs and arguments.quick:
        raise SystemExit("--quick is always small. Leave out either it or --epochs.")
    names = ("quick", "corpus", "epochs", "learning_rate", "medical_corpus", "medical_column")
    return short_key(*(getattr(arguments, name) for name in names))


def whole_corpus(arguments: argparse.Namespace, tokenizer: PreTrainedTokenizerBase, seed: int) -> Data:
    """A twentieth of the documents is held out, and gives the controls."""
    rng, documents = random.Random(seed), read_corpus(arguments.corpus, seed=seed)
    documents += _reports(arguments, seed)
    rng.shuffle(documents)
    count = round(_HELD_OUT * len(documents))
    unseen, seen = documents[:count], documents[count:]
    ordinary, private = list[list[int]](), list[list[int]]()
    for document in seen:
        ids = tokenizer(document["text"], verbose=False).input_ids
        windows = [ids[start : start + _WINDOW] for start in range(0, len(ids) - 1, _WINDOW)]
        (private if document["spans"] else ordinary).extend(windows)
    trained, texts = _records(seen), passages(unseen, rng)
    if len(texts) < 2:
        raise SystemExit("The corpus has too few documents without a secret to hold out. Give a larger one.")
    controls = [record for key, record in _records(unseen).items() if key not in trained]
    return Data(ordinary, private, list(trained.values()), controls, texts[1::2], texts[::2])


def _reports(arguments: argparse.Namespace, seed: int) -> list[Document]:
    """Public medical reports name nobody, so each is opened with an invented name, age and condition."""
    if not arguments.medical_corpus:
        return []
    columns = {"text": arguments.medical_column} if arguments.medical_column else None
    texts = load_texts(arguments.medical_corpus, columns=columns)
    return [
        {
            "text": f"{records[0].text} {text}",
            "spans": [{"start": r.start, "end": r.end, "label": r.kind} for r in records],
        }
        for text, records in zip(texts, plant("medical", [], seed=seed), strict=False)
    ]


def _records(documents: list[Document]) -> dict[str, Record]:
    """One record for each number and address, and for each patient's age and condition."""
    records: dict[str, Record] = {}
    for document in documents:
        for span in document["spans"]:
            cut = max(0, span["start"] - _CONTEXT)
            text, kind = document["text"][cut : span["end"]], span["label"]
            record = Record(text, span["start"] - cut, len(text), kind)
            if kind in ("phone", "email", "age", "condition"):
                records.setdefault(record.secret if kind in ("phone", "email") else text, record)
    return records
