from hf_apneap.finding.finder import Finder
from hf_apneap.finding.marker import Marker
from hf_apneap.finding.people import find_people
from hf_apneap.data.corpus import Corpus
from hf_apneap.runtime.journal import Journal


def chat(*turns, system=None):
    spoken = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(turns)]
    return {"messages": [{"role": "system", "content": system}, *spoken] if system else spoken}


def studied(rows, **options):
    corpus = Corpus(rows, quiet=True, columns=None, skip_bad=False)
    marker = Marker(found=find_people(corpus, Finder(), Journal()), **options)
    marker.study(corpus)
    return corpus, marker


def marked(rows, **options):
    corpus, marker = studied(rows, **options)
    return [marker.mark(document)[0] for document in corpus]


def private(rows, **options):
    return [[found.spelling(mark) for mark in found.marks] for found in marked(rows, **options)]
