"""Identifiers that have no form of their own, and are known by a key, a heading, a question or a cue word."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from hf_apneap.finding.kinds import KINDS
from hf_apneap.finding.kinds.text import bare_text
from hf_apneap.finding.lexicon import COMMON, EVERYDAY, is_given_name, is_ordinary, zipf


class Find(NamedTuple):
    """A span of a text. Unless it is `sure`, it counts only in a row that is personal for another reason."""

    start: int
    end: int
    kind: str
    sure: bool = True


class Cue(NamedTuple):
    """Words that say what a value is. As a key they make a row personal by themselves only if `sure`."""

    kind: str
    form: str
    sure: bool
    words: str


# Where two fit, the first counts.
CUES = (
    Cue("key", "word", True, r"maiden name|mädchenname|nom de jeune fille|security (?:answer|question)"),
    Cue(
        "key",
        "word",
        True,
        r"(?:secret|memorable) (?:word|answer)|first school|city were you born|mother ?s name",
    ),
    Cue("key", "word", False, r"pet(?: ?s)?(?: name)?"),
    Cue("key", "code", True, r"pin|cv[vc]|otp|passcode|geheimzahl"),
    Cue("id", "user", False, r"user ?(?:name|id)|login|handle|screen name|benutzername|identifiant|usuario"),
    Cue("name", "name", True, r"(?:last|family|full|sur) ?name|nachname|apellidos?|nom de famille|cognome"),
    Cue("name", "name", False, r"(?:first|given|middle|nick|fore) ?name|vorname|prénom|\A(?:first|last)\Z"),
    Cue(
        "name",
        "name",
        False,
        r"(?:customer|client|guest|patient|passenger|caller|employee|sender|recipient|holder|kunde)"
        r"(?: ?name)?",
    ),
    Cue("date", "date", True, r"dob|born|birth ?(?:day|date)|date of birth|geburtsdatum"),
    Cue("phone", "phone", True, r"(?:tele)?phone|tel|mobile|cell|callback|fax|telefon|teléfono|téléphone"),
    Cue("id", "code", True, r"ssn|social security|last (?:four|4)|passport|iban|national id|tax id|mrn"),
    Cue(
        "id",
        "code",
        False,
        r"account|acct|acc|a ?c|card|credit|policy|claim|licen[cs]e|plate|routing"
        r"|konto|kontonummer|compte|cuenta"
        r"|(?:customer|client|member(?:ship)?|patient|employee|student|payment) (?:id|number|no)"
        r"|kundennummer",
    ),
    Cue("order", "code", False, r"booking|confirmation|reservation|order|pnr|tracking|reference"),
    Cue("place", "address", False, r"address(?: line)?|street|zip|post(?:al)? ?code|adresse|dirección"),
    Cue("place", "degrees", False, r"gps|lat(?:itude)?|lon(?:gitude)?|lng|coordinates"),
)
_ANY_NAME = Cue("name", "name", False, r"name|nom|nombre|nome|имя")
_AS_KEY = [
    (re.compile(rf"\b(?:{cue.words})s?(?: (?:number|num|no|id|code|digits))?s? ?\d?\Z"), cue) for cue in CUES
]
_IN_QUESTION = [(re.compile(rf"\b(?:{cue.words})\b"), cue) for cue in (*CUES, _ANY_NAME)]
# "How many guests?" and "Shall I make the booking?" ask for no identifier, so a question needs these too.
_ALSO_ASKED = {
    "name": re.compile(
        r"(?:\A|\b(?:your|full|first|last|ihre?n?|votre|su) |\bsur|nach|vor)n(?:ame|om|ombre|ome)\b(?! of)"
    ),
    "word": re.compile(r"\b(?:name|called)\b"),
    "code": re.compile(r"number|nummer|num[eé]ro|\b(?:no|id|code|reference|digits)\b"),
}
_CUE_WORD = re.compile(
    rf"(?<![^\W_])(?:{'|'.join(cue.words for cue in CUES if cue.form in ('code', 'user', 'word'))})(?![^\W_])"
    r"(?P<link>(?:[ :#_]{1,3}(?:number|num|no\.?|nr|id|code|is|was|are|it['’]?s|it|digits?|ending"
    r"|ends|in|with"
    r"|of|my|your|should|read|be|ist|lautet|es|est)(?![^\W_])){0,5})[ :#_,]{1,4}@?",
    re.IGNORECASE,
)
_KEY = re.compile(r"""([^\W\d][\w -]{0,40}?)\\?["']?\]?\**[ ]?\Z""")
_ASSIGNED = re.compile(
    r"""[:=](?<![=!<>]=)\**[ ]{0,3}(?:(?P<list>\[[^\]\[{}]{1,2000}\])|\\?"(?P<double>[^"\\\n]{1,120})\\?\""""
    r"""|'(?P<single>[^'\n]{1,120})'|(?P<bare>[^\s=,;"'{\[][^,;&)}\]\n]{0,120}))"""
)
_ITEM = re.compile(r"[^\s\"',\[\]][^\"',\[\]]*")
_GROUP = r"(?:[^\W\d][A-Za-z_.-]{0,20})?\d[A-Za-z\d]*(?:[_-][A-Za-z\d]+)*"
_SMALL_WORD = r"(?:a[mnst]|by|i[fnst]|my|no|o[fnr]|pm|so|to|up|th|st|nd|rd)\b"
# A code may be dictated in pieces, as in "pvx 7521" or "q 5 i 3".
_CODE = re.compile(
    rf"(?<![\w$€£#.,:/@+-])(?:[A-Za-z]{{1,3}} )?{_GROUP}"
    rf"(?: (?:(?!{_SMALL_WORD})[A-Za-z]{{1,2}} )?{_GROUP}){{0,6}}"
    r"(?: [A-Za-z]{1,3}\b(?!['’]))?(?![\w@]|[.,:/]\d)"
)
_CODE_AFTER_CUE = re.compile(_CODE.pattern.partition(")")[2] + r"|[A-Z]{6}\b")
_WORD = re.compile(r"[^\W\d_][\w.'’-]*\w")
_NAME = re.compile(r"[^\W\d_]+(?:(?:[ '’-]|[.,] ?)[^\W\d_]+){0,3}\.?")
_DEGREES = re.compile(r"(?<![\w.-])-?\d{1,2}\.\d{4,15}, ?-?\d{1,3}\.\d{4,15}(?![\d.]\d)")
_A_DAY_OR_TIME = re.compile(
    r"(?:19|20)\d\d|[0-3]?\d[ -]?[0-3]?\d[ -]?20[0-3]\d|(?:19|20)\d\d-?[01]\d-?[0-3]\d\w*"
    r"|\d{1,4} ?(?:[ap]m|st|nd|rd|th)"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec) ?\d{1,6}",
    re.IGNORECASE,
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_A_SHORT_DATE = re.compile(
    rf"(?i)\b(?:\d\d?(?:st|nd|rd|th)? (?:of )?{_MONTH}[a-z]*|{_MONTH}[a-z]* \d\d?(?:st|nd|rd|th)?)"
    r"(?:,? '?\d\d)?\b"
)
_BEFORE_A_SUM = re.compile(
    r"(?:[$€£+*/×=<>^]|\d -|\b(?:amount|balance|total|sum|rs|usd|eur)\b[a-z ]{0,18}) ?\Z", re.I
)
_AFTER_A_SUM = re.compile(r" ?(?:[%$€£+*/×=^]|- \d)")
_OPERATOR_BEFORE = re.compile(r"(?:[$€£]|<<|[\d)] ?[+=*×]) ?\Z")
_OPERATOR_AFTER = re.compile(r" ?[=*×+] ?[$€£\d(<]")
_NEXT_WORD = re.compile(r" ([^\W\d_]+)")
_SHORT_TURN = 14  # words


def keyed(text: str) -> Iterator[Find]:
    """Finds values under a telling key, as in JSON, a call's arguments, a form or a column."""
    at = 0
    while assigned := _ASSIGNED.search(text, at):
        at = assigned.start() + 1
        key = _KEY.search(text, max(0, assigned.start() - 44), assigned.start())
        if not key or not (cue := cue_of(key[1])):
            continue
        group = assigned.lastgroup or 0
        items = _ITEM.finditer(text, *assigned.span(group)) if group == "list" else ()
        for start, end in [item.span() for item in items] or [assigned.span(group)]:
            yield from _as_value(cue, text, start, end, is_quoted=group != "bare")


def tabled(text: str) -> Iterator[Find]:
    """Finds the cells under a telling heading, in a table that was pasted into a text."""
    cues: list[Cue | None] = []
    separator = ","
    for line in re.finditer(r"[^\n]+", text) if "\n" in text else ():
        if cues and len(cells := line[0].split(separator)) == len(cues):
            start = line.start()
            for cue, cell in zip(cues, cells, strict=True):
                yield from _as_value(cue, text, start, start + len(cell), is_quoted=False) if cue else ()
                start += len(cell) + 1
            continue
        separator = max("\t|;,", key=line[0].count)
        headings = line[0].split(separator)
        cues = list(map(cue_of, headings)) if len(headings) > 1 and max(map(len, headings)) < 30 else []
        if not any(cues):
            cues = []
        cues = [_ANY_NAME if _label(h) == "name" else cue for h, cue in zip(headings, cues, strict=False)]


def announced(text: str) -> Iterator[Find]:
    """Finds a value that follows its cue in a sentence, as in "ssn 6092" or "my pet was Bandit"."""
    for found in _CUE_WORD.finditer(text):
        cue, link = cue_of(text[found.start() : found.start("link")]), found["link"].lower().split()
        if not cue:
            continue
        code, word = _CODE_AFTER_CUE.match(text, found.end()), _WORD.match(text, found.end())
        is_plain = cue.sure or bool({"number", "no", "no.", "id", "code", "ending"}.intersection(link))
        if cue.form != "word" and code and (place := _trimmed(code, keep_first=is_plain)):
            size = len(bare_text(value := text[slice(*place)]))
            if size >= (3 if cue.sure else 4) and not (value.isalpha() and is_ordinary(value)):
                is_year = not cue.sure and not is_plain and _A_DAY_OR_TIME.fullmatch(value)
                if is_plain or not (is_year or is_quantity(text, *place)):
                    yield Find(*place, cue.kind)
        elif cue.form != "code" and word and {"is", "was", "it's"}.intersection(link) and _is_odd(word[0]):
            yield Find(*word.span(), cue.kind, cue.sure or cue.form == "user")
    yield from (Find(*found.span(), "place", False) for found in _DEGREES.finditer(text))


def asked_for(question: str) -> list[Cue]:
    """Gives what the end of a turn asks the other side to give."""
    request = _label(question[-160:])
    is_a_request = "?" in question or re.search(r"\b(?:please|provide|enter|need|tell me|bitte)\b", request)
    return [
        cue
        for pattern, cue in (_IN_QUESTION if is_a_request else ())
        if pattern.search(request)
        and (
            cue.form not in _ALSO_ASKED
            or (cue.sure and cue.kind != "name")
            or _ALSO_ASKED[cue.form].search(request)
        )
    ]


def answered(text: str, asked: list[Cue]) -> Iterator[Find]:
    """Finds the code or the secret word in an answer to a question for one."""
    is_short = len(text.split()) <= 4
    if any(cue.form == "word" or (cue.form == "user" and is_short) for cue in asked):
        for word in _WORD.finditer(text):
            opens = re.search(r"(?:\A|[.!?])\s*\Z", text[max(0, word.start() - 4) : word.start()])
            is_whole = word[0] == text.strip(" .!") and zipf(word[0]) < EVERYDAY
            if is_whole or (
                _is_odd(word[0].lower() if opens else word[0]) and (is_short or word[0].istitle())
            ):
                yield Find(*word.span(), "key" if any(cue.form == "word" for cue in asked) else "id")
    if any(cue.form == "date" for cue in asked):
        yield from (Find(*day.span(), "date") for day in _A_SHORT_DATE.finditer(text))
    if cue := next((cue for cue in asked if cue.form in ("code", "user", "phone")), None):
        for start, end in _codes(text):
            if text[start:end] == text.strip(" .!") or not _is_a_figure(text, start, end):
                yield Find(start, end, cue.kind if len(asked) == 1 else "id")


def bare_codes(text: str, *, after_a_cue: bool) -> Iterator[Find]:
    """Finds codes that a user gives with no word on what they are. Alone in a turn, they are an answer."""
    is_short = len(text.split()) <= _SHORT_TURN
    for start, end in _codes(text):
        if (is_short or len(bare_text(text[start:end])) >= 8) and not _is_a_figure(text, start, end):
            is_alone = text[start:end] == text.strip(" .!")
            yield Find(start, end, "id", is_alone and (after_a_cue or end - start >= 12))


def catalogued(text: str) -> Iterator[str]:
    """Gives the codes that stand under a key which says that they are a thing's, such as `flight_number`."""
    for key, value in re.findall(r'"(\w+)": ?"([A-Z]{1,4}-?\d{1,6})"', text):
        if not cue_of(key) and not re.search(r"(?i)id|value|code|ref", key):
            yield value


def mentions_a_code(text: str) -> bool:
    return bool(_CUE_WORD.search(text + " "))


def is_in_a_calculation(text: str, start: int, end: int) -> bool:
    """Says whether the digits are a term of one, as in `5000-2000=3000`, and so no phone number."""
    return bool(_OPERATOR_BEFORE.search(text, max(0, start - 3), start) or _OPERATOR_AFTER.match(text, end))


def is_quantity(text: str, start: int, end: int) -> bool:
    """Says whether a number is a sum of money, a term of a calculation, or a count of something."""
    value = text[start:end]
    if not value.replace(" ", "").isdecimal():
        return False
    if _BEFORE_A_SUM.search(text, max(0, start - 28), start) or _AFTER_A_SUM.match(text, end):
        return True
    following = _NEXT_WORD.match(text, end)
    counts = following and is_ordinary(following[1]) and zipf(following[1]) < 6 and not cue_of(following[1])
    return value.endswith("00" if len(value) < 6 else "000") or bool(counts and len(value) < 8)


@lru_cache(maxsize=2**12)
def cue_of(key: str) -> Cue | None:
    """Gives what a key or a heading such as `customerName` or `Date of birth` says of its values."""
    label = _label(key)
    return next((cue for pattern, cue in _AS_KEY if pattern.search(label)), None)


def _label(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", text))).lower()


def _as_value(cue: Cue, text: str, start: int, end: int, *, is_quoted: bool) -> Iterator[Find]:
    """Yields the cell if it has the form that its key calls for."""
    value = text[start:end].strip(" \r\"'*").removesuffix(".")
    start, digits = text.index(value, start), sum(map(str.isdecimal, value))
    is_word = bool(_NAME.fullmatch(value)) and (value[0].isupper() or (is_quoted and not is_ordinary(value)))
    is_code = bool(_CODE.fullmatch(value)) and len(value) >= 3 and not KINDS["date"].resembles(value)
    fits = {
        "name": is_word and value not in ("None", "NULL", "Unknown") and _has_a_name(value),
        "word": is_word and value != "None",
        "code": (is_code and (cue.sure or len(value) > 4))
        or (is_quoted and bool(re.fullmatch("[A-Z]{6}", value))),
        "user": bool(re.fullmatch(r"[\w.-]{4,40}", value)) and (is_code or (is_quoted and _is_odd(value))),
        "date": KINDS["date"].resembles(value),
        "phone": 7 <= digits <= 15 and bool(re.fullmatch(r"[\d ()+./-]+", value)),
        "address": digits > 0 and len(value) > 3 and not re.search(r"[@:(=]|0x|\d\.\d", value),
        "degrees": bool(re.fullmatch(r"-?\d{1,3}\.\d{3,}", value)),
    }
    if fits[cue.form]:
        yield Find(start, start + len(value), cue.kind, cue.sure or (cue.form == "name" and " " in value))


def _has_a_name(value: str) -> bool:
    parts = _WORD.findall(value) or [value]
    all_capitals = all(part[0].isupper() for part in (parts[0], parts[-1])) or value.islower()
    return all_capitals and any(is_given_name(part) or not is_ordinary(part) for part in parts)


def _is_odd(word: str) -> bool:
    """Says whether a word stands out from a sentence, by a capital or by being unusual."""
    is_contraction = "'" in word or "’" in word
    return not is_contraction and ((word.istitle() and zipf(word) < EVERYDAY) or not is_ordinary(word))


def _codes(text: str) -> Iterator[tuple[int, int]]:
    for code in _CODE.finditer(text):
        if (place := _trimmed(code, keep_first=code[0] == text.strip())) and len(
            bare_text(text[slice(*place)])
        ) >= 4:
            yield place


def _trimmed(code: re.Match[str], *, keep_first: bool) -> tuple[int, int] | None:
    """Leaves off the words at a code's ends that are the sentence's, such as "is"."""
    groups, (start, end) = code[0].split(" "), code.span()

    def is_a_word(group: str, most: float) -> bool:
        return (
            group.isalpha()
            and not (group.isupper() and len(group) > 1)
            and max(zipf(group), *(zipf(group, other) - 2 for other in ("de", "es", "fr"))) > most
        )

    if len(groups) > 1 and (is_a_word(groups[0], 5.2 if keep_first else 4) or cue_of(groups[0])):
        is_a_letter = len(groups[0]) == 1 and len(groups) > 3
        start += 0 if is_a_letter else len(groups[0]) + 1
    if len(groups) > 1 and groups[-1].isalpha() and (is_a_word(groups[-1], COMMON) or cue_of(groups[-1])):
        end -= len(groups[-1]) + 1
    return (start, end) if start < end else None


def _is_a_figure(text: str, start: int, end: int) -> bool:
    """Says whether it is a quantity, a day, a time, or a word with a small number, such as "floor11"."""
    value = text[start:end]
    worded = re.fullmatch(r"([A-Za-z]{3,})[ -]?\d{1,2}|\d+[ -]?([A-Za-z]{2,})", value)
    if worded and is_ordinary(worded[1] or worded[2]):
        return True
    return bool(_A_DAY_OR_TIME.fullmatch(value)) or is_quantity(text, start, end)
