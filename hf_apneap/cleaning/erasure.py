"""Requests against a corpus: what each stands for, and where that is."""

from collections import defaultdict
from collections.abc import Sequence

from hf_apneap.cleaning.matching import RequestIndex
from hf_apneap.cleaning.persons import find_persons, is_a_name
from hf_apneap.cleaning.phrases import Phrase
from hf_apneap.cleaning.requests import Request, Requests
from hf_apneap.cleaning.search import Search
from hf_apneap.cleaning.tickets import Ticket
from hf_apneap.data.corpus import Corpus
from hf_apneap.data.layouts import texts_of
from hf_apneap.kinds.text import bare_text


class Erasure:
    """In `listed`, a name has become that person's spellings and values. `phrases` has them as the corpus
    writes them. `people` are the corpus's, if they have been found."""

    def __init__(
        self,
        requests: Requests,
        documents: Corpus | None,
        search: Search,
        people: Sequence[Phrase] | None = None,
    ) -> None:
        self.listed, self.unread = requests.listed, requests.unread
        self.phrases = dict[Phrase, None]()
        self._tickets = defaultdict[str, Ticket](Ticket)
        names = dict.fromkeys(r for r in self.listed if documents is not None and is_a_name(r, people))
        for request in self.listed:
            ticket = self._ticket(request)
            ticket.labels += [] if request.label in ticket.labels else [request.label]
            ticket.asked.append("name" if request in names else request.kind)
        if documents is not None:
            self.listed = [request for request in self.listed if request not in names]
            for person in find_persons(list(names), documents, search, people) if names else ():
                self.listed += person.requests()
                self._ticket(person.request).doubts += person.doubts()
            self._locate(documents, search)

    @property
    def tickets(self) -> list[Ticket]:
        return list(self._tickets.values())

    def _ticket(self, request: Request) -> Ticket:
        return self._tickets[f"#{request.ticket}" if request.ticket else request.label]

    def _locate(self, documents: Corpus, search: Search) -> None:
        index, kept = RequestIndex(self.listed, search.region), set(map(bare_text, search.keep))
        for document in documents:
            for number, body, position, span in index.in_row(document):
                request, value = self.listed[number], texts_of(body)[position][span.start : span.end]
                ticket = self._ticket(request)
                ticket.places.add((document.file, document.row))
                ticket.found += [] if request.kind in ticket.found else [request.kind]
                ticket.is_kept |= bare_text(value) in kept
                self.phrases[Phrase(value, request.kind, index.cue(number))] = None
