"""Where a text may name a person, and where its words leave no doubt that it does."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from hf_apneap.finding.cues import Find
from hf_apneap.finding.kinds.text import UNSPACED
from hf_apneap.finding.lexicon import EVERYDAY, is_family_name, is_given_name, is_ordinary, script_of, zipf

FEMALE_TITLES = set("mrs ms miss madam madame mme mlle frau sra señora signora lady".split())
MALE_TITLES = set("mr mister sir herr monsieur sr señor signor".split())
TITLES = FEMALE_TITLES | MALE_TITLES | set("mx dr doctor prof professor rev".split())
PARTICLES = set("al bin da de del della der den di dos du el la le van von zu ter".split())

_LETTER = rf"(?:[^\W\d_{UNSPACED}]|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0980-\u0dff])"
WORD = re.compile(rf"[{UNSPACED}]+|{_LETTER}+(?:['’](?={_LETTER}{{3}}){_LETTER}+)?")
_JOINS = re.compile(r"[ \u00a0-]")
_INTRODUCTION = re.compile(
    r"(?:\bmy (?:(?:full|first|last|sur) ?)?name(?: is|['’]s|:)?|\A\W*(?:the )?name(?: is|['’]s)?|\A\W*myself"
    r"|\b(?:ich hei(?:ß|ss)e|mein name ist|je m['’]appelle|mon nom est|me llamo|mi nombre es|mi chiamo"
    r"|meu nome é|mijn naam is|ik heet|nazywam się|jag heter|jeg hedder|benim adım|nama saya|меня зовут"
    r"|мене звати|ονομάζομαι|اسمي|שמי|मेरा नाम)) ",
    re.IGNORECASE,
)
_SELF = re.compile(
    r"(?:\bi ?am|\bi['’]?m|\bthis is|\bit['’]?s|\bit is|\bmyself|\bname(?: is)?|\bsoy|\bsuis|\bbin) \Z", re.I
)
_ADDRESSED = re.compile(
    r"(?:\b(?:hi|hello|hey|dear|thanks|thank you|regards|cheers|sincerely|sorry|hallo|bonjour|hola)[,!]?\s+"
    r"|\bmy (?:\w+ )?(?:husband|wife|partner|son|daughter|mother|father|sister|brother"
    r"|friend|colleague|boss),? )\Z",
    re.IGNORECASE,
)
_DEALINGS = re.compile(
    r"\b(?:customer|client|guest|patient|passenger|employee|colleague|tenant|applicant|booking|reservation"
    r"|appointment|account|refund|invoice|cancel|look up|e-?mail|phone|contact|reach|call|ring|address|salary"
    r"|notes? on|dentist|doctor)s?\b",
    re.IGNORECASE,
)
_CREDITED = re.compile(
    r"(?i)\b(?:by|starring|stars|featuring|director|artist|singer|band|actor|actress)(?: is)? \Z"
)
_PERFORMS = re.compile(
    r"(?i)(?:['’]s)? (?:is |will be )?"
    r"(?:perform|play(?:ing|s)|sing|direct(?:ed|s)|star|concert|album|song|at )"
)
_EPONYM = re.compile(
    r"(?:['’]s?)?(?:[ -][A-Z]\w+)?[ -](?i:disease|syndrome|palsy|body dementia|theorem|lemma|algorithm"
    r"|law(?! firm)|principle|equations?|formula|method(?! of pay)|effect|constant|paradox|distribution"
    r"|transform|conjecture|inequality|prize|university|airport)\b| (?:lymphoma|sarcoma|test(?! result))\b"
)
_WORKS = re.compile(
    r"(?i)\b(?:song|album|track|music|concert|movie|film|directed|director|artist|singer|band)s?\b"
)
_FIRST_PERSON = re.compile(r"\b(?:I|[Ww]e|[Mm]y|me|[Oo]ur|[Pp]lease)\b")
_EXERCISE = re.compile(r"(?i)\bhow (?:many|much|old|long|far)\b|\d ?[+*/=] ?[$\d]|[{}]|\w\(")
_CODE = re.compile(r"[{}=_<>\\]|\w\(")
# In Chinese, Japanese and Korean: after "my name is", before an honorific, or alone among Latin words.
_UNSPACED_NAME = re.compile(
    r"(?:(?<=我叫)|(?<=名字是)|(?<=姓名[:：]))[\u3400-\u9fff]{2,3}"
    r"|[\u3400-\u9fff]{1,5}(?=さん|様|先生|女士|小姐|と申します)|[\uac00-\ud7af]{2,4}(?= ?(?:님|씨))"
    rf"|(?<=[A-Za-z:,] )(?P<alone>[\u3400-\u9fff\uac00-\ud7af]{{2,4}})(?![{UNSPACED}])"
)
_LONGEST = 4  # words of a name


def introduced(text: str, language: str, *, is_an_answer: bool) -> Iterator[Find]:
    """Finds the name after "my name is", and the one that opens an answer to a question for it."""
    opening = re.match(
        r"(?i)(?:\W*(?:yes|yeah|sure|ok(?:ay)?|it['’]?s|it is|i['’]?m|i am|this is)\b)*\W*", text
    )
    starts = [found.end() for found in _INTRODUCTION.finditer(text)]
    for start in starts + ([opening.end()] if is_an_answer and opening else []):
        name: list[re.Match[str]] = []
        for word in WORD.finditer(text, start, start + 80):
            if not name and word[0].lower() in TITLES:
                start = word.end() + 1 + text.startswith(". ", word.end())
                continue
            is_next = _follows(text, name[-1], word) if name else word.start() == start
            is_listed = is_given_name(word[0]) or is_family_name(word[0])
            stands_out = word[0].istitle() and (name or start in starts) and len(word[0]) > 1
            is_namelike = not is_ordinary(word[0], language) or (is_listed and zipf(word[0]) < 5.6)
            is_initial = name and (word[0] in PARTICLES or (len(word[0]) == 1 and word[0].lower() != "i"))
            if not (is_next and len(name) < _LONGEST and (stands_out or is_namelike or is_initial)):
                break
            name.append(word)
        while name and (name[-1][0] in (*PARTICLES, "a") or name[-1][0].lower() in ("ssn", "pin")):
            name.pop()
        if name and (start in starts or is_given_name(name[0][0]) or not text[name[-1].end() :].strip(" .!")):
            yield Find(name[0].start(), name[-1].end(), "name")


def candidates(text: str, language: str, *, may_be_lower: bool) -> Iterator[tuple[int, int]]:
    """Gives the runs of words that could hold a name, so that the tagger need read no others.

    Words in lower case count only where the writer uses no capitals for anything else.
    """
    may_be_lower = may_be_lower and not _CODE.search(text) and not re.search(r"[a-z,] [A-Z][a-z]", text)
    found, number, runs = list(WORD.finditer(text)), 0, list[tuple[int, str, re.Match[str]]]()
    for at, word in enumerate(found):
        sort = _sort(word[0], language, may_be_lower)
        if not sort and word[0] in PARTICLES and runs and runs[-1][1] and at + 1 < len(found):
            sort = runs[-1][1] if _sort(found[at + 1][0], language, may_be_lower) else ""
        number += not (at and _follows(text, found[at - 1], word))
        runs.append((number, sort, word))
    for (_, sort), group in groupby(runs, lambda item: item[:2]):
        run = [word for *_, word in group]
        while sort and run and is_ordinary(run[0][0], language) and not is_given_name(run[0][0]):
            if zipf(run[0][0]) < EVERYDAY and not (run[1:] and is_given_name(run[1][0])):
                break
            run.pop(0)  # such as "The" or "Email", at the start of a sentence
        is_odd = any(len(word[0]) > 1 and not is_ordinary(word[0], language) for word in run if sort)
        if sort and (is_odd or (len(run) > 1 and any(is_given_name(word[0]) for word in run[:-1]))):
            yield run[0].start(), run[-1].end()


def listed(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Finds a name in a run of words by the lists alone, for a script that the tagger cannot read."""
    run = list(WORD.finditer(text, start, end))
    is_set_in_latin = bool(re.search(r"[A-Za-z]{2} \Z", text[max(0, start - 3) : start]))
    for at, word in enumerate(run[:-1]):
        # Many languages change a name's ending.
        stems = {
            word[0][: len(word[0]) - cut] + ending for cut in (0, 1, 2) for ending in ("", "а", "я", "й")
        }
        is_known = any(is_given_name(stem) or is_family_name(stem) for stem in stems if len(stem) > 2)
        if word[0].istitle() and (is_known or is_set_in_latin):
            yield word.start(), run[min(at + 2, len(run) - 1)].end()
            return
        if is_given_name(word[0]) and (is_family_name(run[at + 1][0]) or is_set_in_latin):
            yield word.start(), run[at + 1].end()


def unspaced(text: str) -> Iterator[Find]:
    """Finds Chinese, Japanese and Korean names that a cue points to, from their family name on."""
    for found in _UNSPACED_NAME.finditer(text) if not text.isascii() else ():
        if found["alone"] and len(re.findall(f"[{UNSPACED}]", text)) > len(text) / 3:
            continue
        for at in range(max(0, len(found[0]) - 4), len(found[0])):
            is_a_word = zipf(found[0][at : at + 2], "zh") > 4.2 and at + 2 <= len(found[0])
            if not is_a_word and any(is_family_name(found[0][at : at + size]) for size in (1, 2, 3)):
                yield Find(found.start() + at, found.end(), "name")
                break


def is_own_name(text: str, start: int, end: int) -> bool:
    """Says whether the writer gives the name as their own."""
    before = re.sub(r"(?i)\b(?:mrs?|ms|dr)\.? \Z", "", text[max(0, start - 40) : start])
    is_alone = not before.strip() and re.match(r"\s*\Z|[.,!]| here\b| and my\b| \d", text[end:])
    return bool(is_alone or _SELF.search(before) or _INTRODUCTION.search(before))


def is_dealt_with(text: str, start: int, end: int) -> bool:
    """Says whether the name's sentence is about dealings with that person, such as a booking or a call."""
    return bool(_DEALINGS.search(text, max(0, start - 60), end + 60) or is_addressed(text, start))


def mentions_dealings(text: str) -> bool:
    return bool(_DEALINGS.search(text))


def is_a_performer(text: str, start: int, end: int, row: Iterable[str]) -> bool:
    """Says whether the name is credited with a song, a film or a show, in a row that is about such things."""
    is_credited = _CREDITED.search(text, max(0, start - 16), start) or _PERFORMS.match(text, end)
    return bool(is_credited) and any(map(_WORKS.search, row))


def is_an_eponym(text: str, end: int) -> bool:
    """Says whether the name that ends here is that of an illness, a method or the like.

    After a full name, "'s disease" is that person's own.
    """
    before = WORD.findall(text[max(0, end - 60) : end])[-2:-1]
    is_their_own = text.startswith(("'", "’"), end) and any(
        w.istitle() and not is_ordinary(w) for w in before
    )
    return not is_their_own and bool(_EPONYM.match(text, end))


def eponyms(text: str) -> Iterator[str]:
    return (word[0] for word in WORD.finditer(text) if word[0].istitle() and is_an_eponym(text, word.end()))


def is_addressed(text: str, start: int) -> bool:
    return bool(_ADDRESSED.search(text, max(0, start - 40), start))


def is_somebodys(text: str, start: int, end: int, *, is_a_passage: bool) -> bool:
    """Says whether one name alone is a real person's, and not that of a figure in a sum or a story.

    A passage, such as a mail or a note, is about real people unless it is an exercise. A chat is about
    them only where it deals with them.
    """
    if is_addressed(text, start) or _SELF.search(text, max(0, start - 12), start):
        return True
    titled = (text[max(0, start - 12) : start].split() or [""])[-1].strip(".").lower() in TITLES
    is_a_person, around = titled or is_given_name(text[start:end]), (max(0, start - 300), end + 300)
    if is_a_passage and not _EXERCISE.search(text, *around):
        return is_a_person or (text[start].isupper() and not zipf(text[start:end]))
    is_spoken = titled and _FIRST_PERSON.search(text, max(0, start - 80), end + 80)
    return is_a_person and bool(is_spoken or _DEALINGS.search(text, max(0, start - 30), end + 30))


def is_unlike_any_word(text: str) -> bool:
    """Says whether each word is a listed name, or else can be said and is in no dictionary."""
    return (
        len(parts := WORD.findall(text)) <= 3
        and all(
            is_given_name(word)
            or is_family_name(word)
            or (not zipf(word) and len(re.findall("[aeiouy]+", word)) > 1)
            for word in parts
        )
        and not all(map(is_ordinary, parts))
    )


def trimmed(text: str, start: int, end: int, language: str) -> tuple[int, int] | None:
    """Gives a name without a title, and without an everyday word that the tagger took to be part of it."""
    words = [
        word
        for word in WORD.finditer(text, start, end)
        if word[0].lower() not in TITLES
        and (
            len(word[0]) == 1
            or zipf(word[0], language) < EVERYDAY
            or is_given_name(word[0])
            or is_family_name(word[0])
        )
    ]
    return (words[0].start(), words[-1].end()) if any(len(word[0]) > 1 for word in words) else None


def _sort(word: str, language: str, may_be_lower: bool) -> str:
    """Words of one sort that stand together are a run. "" is for a word that cannot be in a name."""
    if word.lower() in TITLES or word == "I":
        return ""
    if word[0].isupper() or not (word[0].islower() or word.isascii()):
        return script_of(word)
    is_drawn_out = is_ordinary(re.sub(r"(.)\1+\Z", r"\1", word), language) if may_be_lower else True
    is_listed = may_be_lower and zipf(word) < EVERYDAY and (is_family_name(word) or is_given_name(word))
    return script_of(word) if is_listed or not (is_drawn_out or is_ordinary(word, language)) else ""


def _follows(text: str, before: re.Match[str], word: re.Match[str]) -> bool:
    gap = text[before.end() : word.start()]
    return bool(_JOINS.fullmatch(gap)) or (gap in (". ", ".") and len(before[0]) == 1)
