"""Finding the identifiers of some rows: by rule, and with the models only where the rules leave doubt."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hf_apneap.data.cells import Messages
from hf_apneap.data.document import Mark
from hf_apneap.finding import names
from hf_apneap.finding.fame import Fame
from hf_apneap.finding.finds import Found, by_rules
from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.views import unescaped
from hf_apneap.finding.lexicon import is_family_name, is_given_name, is_ordinary, script_of
from hf_apneap.finding.rules import Reading
from hf_apneap.finding.statements import Statements, claims
from hf_apneap.finding.tagger import Tagger

_BEFORE, _AFTER = re.compile(r"(?:\S+[^\S\n]+){0,3}\S*\Z"), re.compile(r"\S*(?:[^\S\n]+\S+){0,2}")
_REACH = 32  # characters of context on each side of a candidate, at most
_AGREEING = 2  # contexts that give one result, after which a candidate is not read again
_MEMORY = 200_000  # results of each model
_FOREIGN = re.compile(r"[^\W\d_\u0000-\u02ff\u1e00-\u1eff\uff00-\uff5e]")
_FOREIGN_LETTERS, _FOREIGN_SHARE = 6, 0.3  # of a turn, from which it is in another script
_ESSAY = 400  # characters
_CONTACT = ("phone", "email", "card", "id", "key")

Place = tuple[int, int]


@dataclass(repr=False)
class _Row:
    turns: Messages
    readings: Sequence[Reading]
    sure: list[Mark]
    unsure: list[Mark]
    people: list[Mark] = field(default_factory=list)  # which may yet be public

    @cached_property
    def texts(self) -> list[str]:
        return [unescaped(turn["content"]) for turn in self.turns]

    def spelling(self, mark: Mark) -> str:
        return self.texts[mark.turn][mark.start : mark.end]


class Finder:
    """Its memory of what the models said is bounded, and holds from one call to the next.

    With `passages`, private statements are looked for in plain text and in users' turns too.
    """

    def __init__(self, ner_model: Any = None, *, passages: bool = True) -> None:
        self._tagger, self._passages = Tagger(ner_model), passages
        self._tagged: dict[str, dict[str, list[Place]]] = {}  # by candidate, and then by its context
        self._famous: dict[str, bool] = {}
        self._private: dict[str, float] = {}

    def __call__(self, rows: Iterable[tuple[Messages, Sequence[Reading]]]) -> list[Found]:
        """Each row comes with the rules' reading of its turns."""
        for memory in (self._tagged, self._famous, self._private):
            if len(memory) > _MEMORY:
                memory.clear()
        batch = []
        for turns, readings in rows:
            sure, unsure = ([Mark(*place) for place in places] for places in by_rules(readings)[:2])
            batch.append(_Row(turns, readings, sure, unsure))
        self._tag_whole_turns(batch)
        self._tag_candidates(batch)
        public = self._public(batch)
        facts = self._facts(batch)
        return [
            Found(_places(row.sure), _places(row.unsure), _places(known), _places(said), self._is_unread(row))
            for row, known, said in zip(batch, public, facts, strict=True)
        ]

    @cached_property
    def _fame(self) -> Fame:
        return Fame(self._tagger.path)

    @cached_property
    def _statements(self) -> Statements:
        return Statements(self._tagger.path)

    def _tag_whole_turns(self, batch: Sequence[_Row]) -> None:
        """Reads turns whole where capitals cannot point to a name, or the tagger knows more than names."""
        due = [
            (row, at)
            for row in batch
            for at, text in enumerate(row.texts)
            if self._tagger.knows_values or ((script := _foreign_script(text)) and self._tagger.reads(script))
        ]
        texts = list(dict.fromkeys(row.texts[at] for row, at in due))
        tagged = dict(zip(texts, self._tagger(texts), strict=True))
        for row, at in due:
            for start, end, kind in tagged[row.texts[at]]:
                if kind == "name":
                    _add_name(row, at, start, end)
                else:
                    row.unsure.append(Mark(at, start, end, kind))

    def _tag_candidates(self, batch: Sequence[_Row]) -> None:
        """Reads each candidate in a few words of its context, until its contexts agree."""
        waiting = defaultdict[str, list[tuple[_Row, int, int, str, int]]](list)
        for row in batch:
            for at, start, end in _worth_reading(row) if not self._tagger.knows_values else ():
                text = row.texts[at]
                if not self._tagger.reads(script_of(text[start:end])):
                    row.sure += (Mark(at, *place, "name") for place in names.listed(text, start, end))
                    continue
                before, after = (
                    _BEFORE.search(text[max(0, start - _REACH) : start]),
                    _AFTER.match(text, end, end + _REACH),
                )
                assert before and after
                waiting[text[start:end]].append(
                    (row, at, start, before[0] + text[start:end] + after[0], len(before[0]))
                )
        self._read_alone([candidate for candidate in waiting if candidate not in self._tagged])
        for most in (1, _AGREEING, None):
            due = {
                (candidate, context): offset
                for candidate, places in waiting.items()
                if not self._is_settled(candidate)
                for context, offset in [*{context: offset for *_, context, offset in places}.items()][:most]
                if context not in self._tagged.get(candidate, ())
            }
            for ((candidate, context), offset), spans in zip(
                due.items(), self._tagger([c for _, c in due]), strict=True
            ):
                inside = [
                    (max(0, s.start - offset), min(len(candidate), s.end - offset))
                    for s in spans
                    if s.kind == "name"
                ]
                self._tagged.setdefault(candidate, {})[context] = [(a, b) for a, b in inside if a < b]
        for candidate, places in waiting.items():
            results = self._tagged[candidate]
            for row, at, start, context, _ in places:
                for first, last in results.get(context, next(iter(results.values()))):
                    _add_name(row, at, start + first, start + last)

    def _read_alone(self, candidates: Sequence[str]) -> None:
        """Settles the runs that begin with a given name and are a full name with no context, which is quick.

        Context can mislead, too: in "Call Mira Quill on Monday" the tagger may see a firm.
        """
        likely = [run for run in candidates if 1 <= run.count(" ") <= 2 and is_given_name(run.split()[0])]
        for run, spans in zip(likely, self._tagger(likely), strict=True):
            if spans == [(0, len(run), "name")]:
                self._tagged[run] = {run: [(0, len(run))]}

    def _is_settled(self, candidate: str) -> bool:
        """One reading is enough for a full name, and for words that no list has as a name either."""
        results = list(self._tagged.get(candidate, {}).values())
        is_full_name = " " in candidate and results[:1] == [[(0, len(candidate))]]
        is_no_name = results == [[]] and not any(map(is_given_name, candidate.split()))
        return (
            is_full_name
            or is_no_name
            or (len(results) >= _AGREEING and all(other == results[0] for other in results))
        )

    def _facts(self, batch: Sequence[_Row]) -> list[list[Mark]]:
        said = []
        for row in batch:
            people = [mark for mark in row.sure if mark.kind == "name"]
            values = [mark for mark in row.sure if mark.kind != "name"]
            said.append(list(claims(row.turns, people, values, passages=self._passages)) if people else [])
        wordings = (wording for own in said for claim in own for wording in claim.wordings)
        _remember(self._private, wordings, lambda new: self._statements(new))
        return [
            [claim.fact for claim in own if max(self._private[w] for w in claim.wordings) > claim.least]
            for own in said
        ]

    def _public(self, batch: Sequence[_Row]) -> list[list[Mark]]:
        """Gives each row's public names, and moves its other people to `sure`."""
        for row in batch:  # One who gave their name to something is public in the rest of the row too.
            named = {word for text in row.texts if row.people for word in names.eponyms(text)}
            row.people = [mark for mark in row.people if row.spelling(mark).split()[-1] not in named]
        doubtful = list(map(_could_be_public, batch))
        performers = [
            {
                row.spelling(m)
                for m in marks
                if names.is_a_performer(row.texts[m.turn], m.start, m.end, row.texts)
            }
            for row, marks in zip(batch, doubtful, strict=True)
        ]
        rows = list(zip(batch, doubtful, performers, strict=True))
        spelt = (
            row.spelling(mark)
            for row, marks, known in rows
            if not known
            for mark in marks
            if " " in row.spelling(mark)
        )
        _remember(self._famous, spelt, lambda new: self._fame(new))
        public = []
        for row, marks, known in rows:
            famous = [
                m
                for m in marks
                if row.spelling(m) in known or (not known and self._famous.get(row.spelling(m)))
            ]
            if len(marks) == len(row.people) and all(mark.kind in ("date", "place") for mark in row.sure):
                # With no sign of anybody private, those who are named beside the famous are of their world.
                famous = marks if famous else []
                row.unsure = [m for m in row.unsure if m.kind != "name" or is_given_name(row.spelling(m))]
            if famous:  # The day of birth in a row about a public person is that person's.
                row.unsure += [mark for mark in row.sure if mark.kind == "date"]
                row.sure = [mark for mark in row.sure if mark.kind != "date"]
            row.sure += sorted(set(row.people) - set(famous))
            public.append(famous)
        return public

    def _is_unread(self, row: _Row) -> bool:
        for at, text in enumerate(row.texts):
            for mark in row.sure if not text.isascii() else ():
                text = (
                    text.replace(row.spelling(mark), "") if mark.turn == at and len(row.sure) < 50 else text
                )
            if (script := _foreign_script(text)) and not self._tagger.reads(script):
                return True
        return False


def _places(marks: Iterable[Mark]) -> list[tuple[int, int, int, str]]:
    return [mark[:4] for mark in marks]


def _worth_reading(row: _Row) -> list[tuple[int, int, int]]:
    """Gives the row's candidates. One word alone matters if it is somebody's, or the row may be personal."""
    every = [(at, *place) for at, reading in enumerate(row.readings) for place in reading.candidates]
    runs = {row.texts[at][start:end] for at, start, end in every}
    could_be_personal = bool(row.sure) or any(" " in run for run in runs)
    worth = []
    for at, start, end in every:
        run = row.texts[at][start:end]
        is_likely = is_given_name(run) or (row.turns[at]["role"] in ("user", "text") and not run.islower())
        if not run.isalpha() or _is_somebodys(row, at, start, end) or (could_be_personal and is_likely):
            worth.append((at, start, end))
    return worth


def _is_somebodys(row: _Row, at: int, start: int, end: int) -> bool:
    """A turn that is one name and no more answers a question, unless it opens the chat."""
    text, role = row.texts[at], row.turns[at]["role"]
    is_an_answer = role == "user" and at > 0 and not start and not re.search(r"[^\W\d]{4}", text[end:])
    return is_an_answer or names.is_somebodys(text, start, end, is_a_passage=role == "text")


def _add_name(row: _Row, at: int, start: int, end: int) -> None:
    text, language = row.texts[at], row.readings[at].language
    if not (place := names.trimmed(text, start, end, language)):
        return
    is_a_monarch = re.match(r"\w+ [IVX]{2,5}\b", text[place[0] : place[0] + 30])
    if is_a_monarch or names.is_an_eponym(text, place[1]):
        return
    parts, mark = names.WORD.findall(text, *place), Mark(at, *place, "name")
    if all(
        is_ordinary(part, language) and not (is_given_name(part) or is_family_name(part)) for part in parts
    ):
        return
    is_listed = any(is_given_name(part) or is_family_name(part) for part in parts)
    if not is_listed and row.turns[at]["role"] == "assistant" and len(text) > _ESSAY:
        row.unsure.append(mark)  # As often it is a dish, a spell or a festival.
    elif len(parts) > 1 or script_of(parts[0]) in ("CJK", "HANGUL"):
        row.people.append(mark)
    elif _is_somebodys(row, at, *place):
        is_only_named = row.turns[at]["role"] == "text" and not names.is_addressed(text, place[0])
        (row.people if is_only_named else row.sure).append(mark)
    elif not (at == 0 and parts[0] == text.strip()):
        row.unsure.append(mark)


def _could_be_public(row: _Row) -> list[Mark]:
    """Gives the people whom nothing in the row shows to be private, famous or not."""
    values = [m for m in row.sure if m.kind in _CONTACT and row.turns[m.turn]["role"] != "system"]
    asked = (text for text, turn in zip(row.texts, row.turns, strict=True) if turn["role"] == "user")
    if not row.people or any(not KINDS[m.kind].looks_public(row.spelling(m)) for m in values):
        return []
    if any(len(text) < _ESSAY and names.mentions_dealings(text) for text in asked):
        return []
    private = {row.spelling(mark) for mark in row.people if _shows_a_namesake(row, mark)}
    return [mark for mark in row.people if row.spelling(mark) not in private]


def _shows_a_namesake(row: _Row, name: Mark) -> bool:
    text, turn = row.texts[name.turn], row.turns[name.turn]
    is_own = turn["role"] == "user" and names.is_own_name(text, name.start, name.end) and len(row.turns) > 2
    is_on_file = turn["role"] == "field" or "part" in turn
    return is_own or is_on_file or names.is_dealt_with(text, name.start, name.end)


def _foreign_script(text: str) -> str:
    """Gives the script other than Latin that much of the text is in, if there is one."""
    letters = [] if text.isascii() else _FOREIGN.findall(text)
    if len(letters) < max(_FOREIGN_LETTERS, _FOREIGN_SHARE * sum(map(str.isalpha, text))):
        return ""
    return Counter(map(script_of, letters)).most_common(1)[0][0]


def _remember(memory: dict[str, Any], texts: Iterable[str], judge: Callable[[list[str]], list[Any]]) -> None:
    if new := [text for text in dict.fromkeys(texts) if text not in memory]:
        memory.update(zip(new, judge(new), strict=True))
