import json

import hf_apneap
from hf_apneap.data.corpus import Corpus
from hf_apneap.finding.marking import Marker
from hf_apneap.finding.search import Search


def chat(*turns, system=None):
    spoken = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(turns)]
    return {"messages": [{"role": "system", "content": system}, *spoken] if system else spoken}


def marked(rows, ner_model=None, **options):
    corpus = Corpus(rows, quiet=True, columns=None, skip_bad=False)
    return list(map(Marker(Search(ner_model=ner_model).run(corpus), **options).mark, corpus))


def private(rows, **options):
    return [[document.spelling(mark) for mark in document.spans] for document in marked(rows, **options)]


def twins(rows, folder, **options):
    path = hf_apneap.clean(rows, folder / "twins.jsonl", disable_tqdm=True, **options).path
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def said(row):
    return [turn["content"] for turn in row["messages"]]
