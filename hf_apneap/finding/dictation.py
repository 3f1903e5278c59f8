"""Identifiers as a transcript or a path has them: digits as words, mailboxes without signs, home folders."""

import re
from collections.abc import Iterator

from hf_apneap.finding.cues import Find
from hf_apneap.finding.lexicon import is_ordinary

_COUNTING = [
    line.split()
    for line in (
        "zero one two three four five six seven eight nine",
        "null eins zwei drei vier fünf sechs sieben acht neun",
        "zéro un deux trois quatre cinq six sept huit neuf",
        "cero uno dos tres cuatro cinco seis siete ocho nueve",
        "zero uno due tre quattro cinque sei sette otto nove",
        "zero um dois três quatro cinco seis sete oito nove",
        "nul een twee drie vier vijf zes zeven acht negen",
        "ноль один два три четыре пять шесть семь восемь девять",
    )
]
_DIGITS = {word: str(at) for line in _COUNTING for at, word in enumerate(line)} | {
    "oh": "0",
    "o": "0",
    "zwo": "2",
}
_TIMES = {"double": 2, "triple": 3}
_SAID = rf"(?:(?:double|triple) )?(?:{'|'.join(_DIGITS)})\b"
_SPOKEN = re.compile(rf"\b{_SAID}(?:[ ,.-]{{1,2}}{_SAID}){{3,30}}", re.IGNORECASE)
_ANY_SAID = re.compile(_SAID, re.IGNORECASE)
_LETTER = r"(?<![\w'’])([^\W\d_])(?![\w'’])(?: (?:as in|for|like) \w{3,12})?"
_SPELT = re.compile(rf"{_LETTER}(?:[ ,.-]{{1,3}}{_LETTER}){{2,30}}")
_PROVIDER = r"(?:[a-z]*mail|yahoo|outlook|icloud|aol|[a-z]*online)"
_BARE_MAILBOX = re.compile(
    rf"(?<![\w@.])(?P<local>[a-z]{{2,24}}(?: \d{{1,5}})? (?:at )?)?[a-z\d]*?{_PROVIDER} ?(?:com|net|org)\b",
    re.I,
)
_OWN_PLACE = re.compile(
    r"(?:(?:(?<![\w.])/(?:Users|home)|[A-Za-z]:\\{1,2}Users|/mnt/c/Users)[/\\]{1,2}"
    r"|(?:linkedin\.com/in|facebook\.com|instagram\.com|t\.me)/)"
    r"([^\W\d_][\w.-]{1,40}(?: [A-Z]\w+(?=[/\\]))?)(?<!\.)"
)
_NOBODY = re.compile(
    r"(?i)(?:my|your|the)?_?(?:user|admin|guest|runner|ubuntu|shared|public|default|name|me|pi)\w*"
)


def dictated(text: str) -> Iterator[Find]:
    """Finds them. Counting aloud, as in "one two three four", is no number."""
    for spoken in _SPOKEN.finditer(text):
        digits = spoken_digits(spoken[0])
        if digits not in "01234567890 9876543210" and len(set(digits)) > 1:
            kind = "card" if len(digits) > 12 else "phone" if len(digits) in (7, 10, 11) else "id"
            yield Find(*spoken.span(), kind, len(digits) >= 7)
    for mailbox in _BARE_MAILBOX.finditer(text) if re.search(r"[a-z] ?(?:com|net|org)\b", text) else ():
        # The word before is the mailbox's if a number or nothing else stands between them.
        local, rest = mailbox["local"] or "", text[mailbox.end("local") : mailbox.end()]
        is_apart = local and (" at " in local or re.match("g?mail|yahoo|hotmail", rest))
        is_its_own = re.search(r"\d", local) or (is_apart and not is_ordinary(local.split()[0]))
        yield Find(
            mailbox.start() if is_its_own or not local else mailbox.end("local"), mailbox.end(), "email"
        )
    for place in _OWN_PLACE.finditer(text):
        if not _NOBODY.fullmatch(place[1]) and not is_ordinary(place[1]):
            yield Find(*place.span(1), "id")


def spelt_names(text: str) -> Iterator[Find]:
    """Finds a name that is spelt out, such as "V as in Victor, A, N, C, E", and the word itself."""
    for spelt in _SPELT.finditer(text):
        letters = spelt_letters(spelt[0])
        written = re.search(rf"(?i)\b{letters}\b", text)
        if written and (written[0].istitle() or not is_ordinary(letters)):
            yield from (Find(*found.span(), "name") for found in (written, spelt))


def spelt_letters(value: str) -> str:
    """Gives the letters of a word that is spelt out, and "" for any other value."""
    return "".join(re.findall(_LETTER, value)) if _SPELT.fullmatch(value) else ""


def spoken_digits(value: str) -> str:
    """Gives the digits of a number that is spoken as words, and "" for any other value."""
    said = (found.lower().split() for found in _ANY_SAID.findall(value)) if _SPOKEN.fullmatch(value) else ()
    return "".join(_DIGITS[words[-1]] * _TIMES.get(words[0], 1) for words in said)


def speak(digits: str, like: str) -> str:
    """Writes digits as words, in the language and with the separators of `like`."""
    said = re.findall(r"\w+", like.lower())
    counting = max(_COUNTING, key=lambda line: sum(word in line for word in said))
    if len(said) != len(digits) or _TIMES.keys() & said:
        return " ".join(counting[int(digit)] for digit in digits)
    remaining = iter(digits)
    return re.sub(r"\w+", lambda _: counting[int(next(remaining))], like)
