"""What is private in a corpus: people's names, their values, their own words, and personal statements."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from hf_apneap.cleaning.marks import Mark, Marked, as_turns
from hf_apneap.cleaning.phrases import STATEMENT, Phrase, Phrases, sentences
from hf_apneap.data.corpus import Document
from hf_apneap.data.layouts import texts_of
from hf_apneap.data.questions import question_words
from hf_apneap.data.records import Record
from hf_apneap.data.subjects import subject_of
from hf_apneap.kinds import KINDS
from hf_apneap.kinds.detection import detect, without_overlaps
from hf_apneap.kinds.kind import Span
from hf_apneap.kinds.labels import kind_of
from hf_apneap.kinds.text import TOKEN, UNSPACED, plain, words

Detector = Callable[[str, int], list[Span]]  # of a text and its row

_PEOPLE = 3  # of whom a word must be said, for it to be nobody's own
_EVERYWHERE = 30  # texts. A name in more, such as an agent's, does not say whom a text is about.
_SHARING = 3  # conversations, at least, for a system prompt to count as shared
_LETTER = rf"[^\W_{UNSPACED}]"
# Not the signs of a chat template or of JSON, nor those between the parts of a URL.
_INSIDE = rf'(?:[^\s<>|"\[\]{{}}/:{UNSPACED}]|(?<=\d)[/:](?=\d))'
_WORD = re.compile(rf"[{UNSPACED}]|[$€£]?{_LETTER}(?:{_INSIDE}{{0,200}}{_LETTER})?")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|en|ly|e|s)\Z")
_SMALL_NUMBER = re.compile(r"\d\d?:\d\d|\d\.\d")
_POSSESSIVE = re.compile(r"['’]s\Z")
_BETWEEN_RARE = re.compile(rf"[ ]?(?:{_LETTER}+ )?")  # two rare words with no more between are one phrase


class Marker:
    """`private` is known beforehand, and `keep` is what the user says is nobody's secret.

    Without the user's word, a value is kept only if its form shows that it is nobody's, or the shared
    system prompt gives it. `study` must see the corpus before `mark` can know that, and the rare words.
    """

    def __init__(
        self,
        private: Iterable[Phrase] = (),
        keep: Iterable[str] = (),
        *,
        found: Iterable[Phrase] = (),
        region: str = "US",
        patterns: Mapping[str, re.Pattern[str]] | None = None,
        detectors: Sequence[Detector] = (),
        keep_is_whole: bool = False,
    ) -> None:
        """`found` is a finder's guess, which gives way to what is kept. `private` does not. With
        `keep_is_whole`, nothing else is kept."""
        self._keep_is_whole = keep_is_whole
        private, found, self._keep = list(private), list(found), list(keep)
        self._region, self._patterns, self._detectors = region, patterns, detectors
        self._insisted = {self.key(phrase.value, phrase.kind) for phrase in private}
        self._statements = {self.key(p.value, "other") for p in found if p.kind == STATEMENT}
        self._known = Phrases([*private, *(phrase for phrase in found if phrase.kind != STATEMENT)])
        self._kept = Phrases(map(Phrase, self._keep))
        self._kept_keys = {self.key(value, kind_of(value)) for value in self._keep}
        self._system = ""
        self._frequent: set[str] = set()
        self._common: set[str] = set()

    def key(self, value: str, kind: str) -> str:
        if kind == "name":
            return " ".join(sorted(words(value)))
        return KINDS.get(kind, KINDS["other"]).canonical(value, self._region)

    def study(self, documents: Iterable[Document]) -> None:
        """Reads them three times."""
        self._system = _shared_system(documents)
        counts = Counter(key for found in self._distinct(documents) for key in {m.key for m in found.marks})
        self._frequent = {key for key, count in counts.items() if count > _EVERYWHERE}
        self._common, owners = set(map(_stem, question_words())), dict[str, list[set[str]]]()
        for number, found in enumerate(self._distinct(documents)):
            about = self._owner(found) or {str(number)}
            for word in {_stem(word) for _, _, word in _words(found)} - self._common:
                others = owners.setdefault(word, [])
                if all(about.isdisjoint(other) for other in others):
                    others.append(about)
                if not found.marks or len(others) == _PEOPLE:
                    self._common.add(word)
                    del owners[word]

    def mark(self, document: Document) -> list[Marked]:
        """Each of its bodies, and then each of its other strings, in which only names and values count."""
        found = [self._with_rare_words(*pair) for pair in self.with_kept(document)]
        return found + [self._values(as_turns(text), {}, document.row)[0] for text in document.others]

    def mark_record(self, record: Record) -> Marked:
        """Its secret, its subject's name, and any other value."""
        blank, subject = as_turns(record.messages or record.text), subject_of(record)
        kind = record.kind if record.kind in KINDS else "other"
        found, _ = self._values(blank, {}, record.row)
        own = Mark(record.message_index, record.start, record.end, kind, self.key(record.secret, kind))
        names = [
            Mark(turn, *match.span(), "name", self.key(match[0], "name"))
            for turn, text in enumerate(texts_of(blank.turns) if subject else [])
            for match in re.finditer(rf"(?<!\w){re.escape(subject or '')}(?!\w)", text)
        ]
        marks = [own]
        for mark in [*names, *found.marks]:
            if not _overlaps(mark, marks):
                marks.append(mark)
        return replace(blank, marks=sorted(marks))

    def with_kept(self, document: Document) -> list[tuple[Marked, list[Mark]]]:
        """Each of its bodies without its rare words marked, and the marks of what is kept in it."""
        conversation = next((body for body in document.bodies if not isinstance(body, str)), None)
        return [
            self._values(as_turns(body, conversation), {}, document.row)
            if number or not document.marked
            else self._values(as_turns(body), document.marked, document.row)
            for number, body in enumerate(document.bodies)
        ]

    def _distinct(self, documents: Iterable[Document]) -> Iterator[Marked]:
        seen = set[int]()
        for document in documents:
            if (digest := hash(str(document.bodies))) not in seen:
                seen.add(digest)
                yield from (found for found, _ in self.with_kept(document))

    def _owner(self, found: Marked) -> set[str]:
        marks = [mark for mark in found.marks if mark.key not in self._frequent]
        return {mark.key for mark in marks if mark.kind == "name"} or {mark.key for mark in marks}

    def _values(self, blank: Marked, given: Mapping[int, list[Span]], row: int) -> tuple[Marked, list[Mark]]:
        """With its private names and values marked, and the marks of those that are kept."""
        texts = texts_of(blank.turns)
        whole, marks, kept = "\n".join(texts), list[Mark](), list[Mark]()
        for turn, text in enumerate(texts):
            outside = [
                *given.get(turn, []),
                *(s for detector in self._detectors for s in detector(text, row)),
            ]
            own = self._detect(text, texts[turn - 1] if turn else "")
            known = {
                Span(start, end, "other" if phrase.kind == STATEMENT else phrase.kind): phrase.value
                for start, end, phrase in self._known.find(text, whole)
            }
            allowed = [Span(start, end, kind_of(p.value)) for start, end, p in self._kept.find(text, whole)]
            for span in without_overlaps([*outside, *own, *known, *allowed]):
                value = text[span.start : span.end]
                mark = Mark(turn, *span, self.key(known.get(span, value), span.kind))
                is_allowed = any(span[:2] == other[:2] for other in allowed)
                (kept if self._is_kept(value, mark, is_allowed) else marks).append(mark)
        marks += _name_parts(blank, marks, kept)
        # A sentence that holds a name or a value is left to those, and to its rare words.
        for said in [mark for mark in self._said(texts) if not _overlaps(mark, marks)]:
            if not any(
                mark.turn == said.turn and mark.start <= said.start < said.end <= mark.end for mark in kept
            ):
                (kept if self._is_kept(blank.spelling(said), said, False) else marks).append(said)
        return replace(blank, marks=sorted(marks)), kept

    def _said(self, texts: Sequence[str]) -> Iterator[Mark]:
        for turn, text in enumerate(texts if self._statements else []):
            for start, end in sentences(text):
                if (key := self.key(text[start:end], "other")) in self._statements:
                    yield Mark(turn, start, end, "other", key)

    def _detect(self, text: str, asked: str) -> list[Span]:
        return [
            span
            if span.kind in KINDS
            else span._replace(kind=kind_of(text[span.start : span.end], span.kind))
            for span in detect(text, region=self._region, patterns=self._patterns, asked=asked)
        ]

    def _is_kept(self, value: str, mark: Mark, allowed: bool) -> bool:
        if mark.key in self._insisted:
            return False
        in_system = f" {' '.join(words(value))} " in self._system
        nobodys = not self._keep_is_whole and (in_system or KINDS[mark.kind].looks_public(value))
        return allowed or mark.key in self._kept_keys or nobodys

    def _is_common(self, word: str) -> bool:
        return _stem(word) in self._common or f" {word} " in self._system

    def _with_rare_words(self, found: Marked, kept: list[Mark]) -> Marked:
        if not found.marks:
            return found
        rare: list[Mark] = []
        said = [mark for mark in found.marks if mark.key in self._statements]
        values = [mark for mark in found.marks if mark not in said]
        for turn, (start, end), word in _words(replace(found, marks=values + kept)):
            if self._is_common(word):
                continue
            text = found.turns[turn]["content"]
            if rare and rare[-1].turn == turn and _is_one_phrase(text, rare[-1], start, end, values):
                start = rare.pop().start
            rare.append(Mark(turn, start, end, "other", self.key(text[start:end], "other"), True))
        # Where it is known whose they are, a statement's rare words say more exactly what the secret is.
        named = any(mark.kind == "name" for mark in values)
        listed = replace(found, marks=sorted(values + rare)).listed if named else []
        said = [mark for mark in said if mark.key in self._insisted or not _overlaps(mark, listed)]
        return replace(found, marks=sorted(values + said + [m for m in rare if not _overlaps(m, said)]))


def _overlaps(mark: Mark, others: Iterable[Mark]) -> bool:
    return any(o.turn == mark.turn and o.start < mark.end and mark.start < o.end for o in others)


def _words(found: Marked) -> Iterator[tuple[int, tuple[int, int], str]]:
    """The words outside its marks: the turn, the place, and the word without case or accents."""
    for turn, message in enumerate(found.turns):
        text = message["content"]
        for mark in found.marks:
            if mark.turn == turn:
                text = text[: mark.start] + " " * (mark.end - mark.start) + text[mark.end :]
        for match in _WORD.finditer(text):
            word = _POSSESSIVE.sub("", match[0])
            if len(word) > 1 or not word.isascii():
                yield turn, (match.start(), match.start() + len(word)), plain(word)


def _stem(word: str) -> str:
    """With another ending a word is still the same, and one time of day or rating is like another."""
    if _SMALL_NUMBER.fullmatch(word):
        return re.sub(r"\d+", "0", word)
    return _ENDING.sub("", word) if word.isalpha() else word


def _is_one_phrase(text: str, last: Mark, start: int, end: int, marks: Collection[Mark]) -> bool:
    """A number or a code stands alone, since it has a form to imitate."""
    apart = any(mark.turn == last.turn and last.end <= mark.start < start for mark in marks)
    coded = re.search(r"\d", text[last.start : end])
    return not (apart or coded) and bool(_BETWEEN_RARE.fullmatch(text, last.end, start))


def _name_parts(blank: Marked, marks: list[Mark], kept: list[Mark]) -> list[Mark]:
    """Where a person who is named in full is called by one part of the name."""
    parts = {
        part: mark.key
        for mark in marks
        if mark.kind == "name"
        for word in TOKEN.findall(blank.spelling(mark))
        for part in (word, word.title())
        if len(word) > 2
    }
    called = (
        Mark(turn, *token.span(), "name", parts[token[0]])
        for turn, message in enumerate(blank.turns if parts else [])
        for token in TOKEN.finditer(message["content"])
        if token[0] in parts
    )
    return [mark for mark in called if not _overlaps(mark, marks + kept)]


def _shared_system(documents: Iterable[Document]) -> str:
    """The words of the system prompt that most of the distinct conversations open with, between spaces."""
    chats = {
        hash(str(body)): hash(body[0]["content"]) if body[0]["role"] == "system" else None
        for document in documents
        for body in document.bodies
        if not isinstance(body, str)
    }
    for opening, count in Counter(chats.values()).most_common(1):
        if opening is not None and count >= _SHARING and 2 * count > len(chats):
            firsts = (b[0]["content"] for d in documents for b in d.bodies if not isinstance(b, str))
            return f" {' '.join(words(next(text for text in firsts if hash(text) == opening)))} "
    return ""
