"""Passwords, PINs, API keys and tokens."""

import re
from collections.abc import Iterator

from hf_apneap.finding.kinds.kind import Span, before
from hf_apneap.finding.kinds.other import Other

# The forms that are too short or too regular to pass for random.
_ISSUED = re.compile(
    r"(?:AKIA|ASIA)[0-9A-Z]{16}\b|AIza[\w-]{35}|gh[pousr]_\w{36,255}|github_pat_\w{22,255}|glpat-[\w-]{20,255}"
    r"|hf_[A-Za-z0-9]{30,255}|sk-(?<!\w...)(?=[\w-]{0,60}\d)[\w-]{20,255}|[sr]k_(?:live|test)_\w{16,255}"
    r"|xox[abprs]-[\w-]{10,255}|eyJ(?<![\w-]...)[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"
)
_PLACED = [
    re.compile(pattern)
    for pattern in (
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s+([A-Za-z0-9+/=]{16,}(?:\s+[A-Za-z0-9+/=]+)*)",
        r"://[^\s/:@]{0,64}:([^\s/]{3,128})@[\w\[]",
        r" (?:-u|--user)[ =][\"']?[\w.@-]{1,64}:(?!\d+\s)([^\s\"']{4,128})",
        r"(?i:[;?&](?:password|pwd))=([^\s;&\"'<{$@*]{4,128})(?![^\s;&\"'])",
        r"[Aa]uthorization[\"']?: ?[\"']?Basic ([A-Za-z0-9+/]{8,512}={0,2})",
        r"/[\w-]{0,20}(?:hook|reset|invite|verify|magic)[^\s?]{0,60}/((?=[\w-]{0,60}\d)\w{20,255})(?![\w/.-]\w)",
    )
]
_RANDOM = re.compile(r"(?<![\w/+=.%-])[A-Za-z0-9][\w-]{31,254}(?![\w/+=%-]|\.\w)", re.ASCII)
_NAMES_A_RECORD = re.compile(r"(?i:\b|_)(?:(?i:id|etag|hash|commit|cursor|sha\d*|checksum)|\w+Id)\W{1,4}\Z")
_RECORD_PREFIX = re.compile(r"(?:call|toolu|msg|req|resp|run|thread|file|chatcmpl|sha\d+)[_-]")
_SHORTEST_RANDOM, _CHANGES = 20, 0.4

_CUE = re.compile(
    r"(?P<password>pass(?:word|wd|phrase|code|wort)|kennwort|contraseña|mot de passe|wachtwoord|пароль|密码"
    r"|パスワード|(?<![a-z])(?:pwd?|senha|hasło|pass(?=[\"']?[:=])))"
    r"|(?<![a-z])(?P<pin>pin|otp|cv[vc]2?|geheimzahl|(?:verification|security|access|login|recovery|backup|door"
    r"|gate|alarm|one-time|2fa|auth[a-z]*) code)"
    r"|key|token|secret|bearer|credentials?|(?<![a-z])(?:sig|signature|auth|sid|j?session(?:_?id)?)(?==)",
    re.IGNORECASE,
)
_LINK = (
    r"(?:is|was|are|be|been|has|now|still|it|it['’]s|set|reset|changed|to|code|number|ist|lautet|es|est|é)"
)
_SIGNS = r"[\s*`\"'“‘«:=>;-]"
# "is now", "for the guest network is" or "of Mira Quill? It is"
_WHOSE = r" (?:for|of|on|to|at|in|für|von|de|du|da|para)\b[^!?\n]{1,50}?"
_IS = r"(?:\b(?:is|was|it['’]s|it to|try|ist|lautet|es|est|é) |: ?)"
_BETWEEN = re.compile(
    rf"(?:(?:{_WHOSE})?\?\s+(?:[^?\n]{{0,50}}?{_IS})?|{_WHOSE}(?:{_IS}| to ))?"
    rf"(?:{_SIGNS}{{0,6}}\b{_LINK}\b){{0,4}}{_SIGNS}{{0,8}}",
    re.IGNORECASE,
)
_VALUE = re.compile(r"(?<![^\s*`\"'“‘«:=>;])[^\s*`\"'“”‘’«»:=<>;,(\[{][^\s`\"'“”‘’«»<>;,]{2,254}")
_ITS_END = re.compile(r"&\w+=.*|(?:[.?:)\]}]|\*\*)+\Z")
_NO_SECRET = re.compile(
    r".*(?:://|[(\[{]|\.\.\.|[xX*•]{4}|@[\w-]+\.[a-z]{2})|\$[A-Z_]+\Z|[/~$€£]\W?[a-z\d.,]+(?:/|\Z)|(?i:your|my[_-])"
    r"|(?i:pass(?:word)?|secret|required|invalid|string)\Z"
    r"|[\d.,:/-]+-?(?:[a-z]{1,2}|char\w*|digits?|bits?|days?|hours?|min\w*)\W?\Z|\d+[.:/-]\d+[.:/-]|[A-Z]+-\d{1,3}\Z"
)
# As code assigns one.
_A_VARIABLE = re.compile(r"[a-z_]{2,}(?:[A-Z][a-z]+|_[a-z]+)+_?\d{0,2}|[a-z_]\w*(?:\.[A-Za-z_]\w*)+")
_REACH = 130


class Key(Other):
    name = "key"
    called = ("secret key", "Schlüssel", "clave secreta")
    labels = """keys apikey accesskey secretkey privatekey password pass passcode token accesstoken authtoken
        apitoken credential credentials pin accountpin"""
    punctuated, shared = True, False

    def detect(self, text: str, region: str) -> Iterator[Span]:
        yield from self.spans(_ISSUED, text)
        for pattern in _PLACED:
            yield from (
                Span(*m.span(1), self.name) for m in pattern.finditer(text) if not _NO_SECRET.match(m[1])
            )
        for span in self.spans(_RANDOM, text, _is_random):
            if not (before(text, span.start, _NAMES_A_RECORD) or _RECORD_PREFIX.match(text, span.start)):
                yield span
        for cue in _CUE.finditer(text):
            yield from self._after(cue, text)

    def _after(self, cue: re.Match[str], text: str) -> Iterator[Span]:
        """The first word that can be such a secret, and that the words between lead up to."""
        at = cue.end()
        while (
            word := _VALUE.search(text, at, cue.end() + _REACH + 255)
        ) and word.start() < cue.end() + _REACH:
            value, at = _ITS_END.sub("", word[0]), word.end()
            quoted = re.fullmatch(r"[\"'“‘«`][\"'”’»`]", text[word.start() - 1] + text[at : at + 1])
            between = text[cue.end() : word.start()]
            assigned = between.strip("\"' ") in (":", "=")
            if "=" in between and " " in between and not quoted and _A_VARIABLE.fullmatch(value):
                return
            if _BETWEEN.fullmatch(between) and _can_be(
                cue.lastgroup, value, quoted=bool(quoted), assigned=assigned
            ):
                yield Span(word.start(), word.start() + len(value), self.name)
                return

    def canonical(self, value: str, region: str) -> str:
        return value


def _can_be(secret: str | None, value: str, *, quoted: bool, assigned: bool) -> bool:
    """Whether it has the form of a password, a PIN, or else a key."""
    if _NO_SECRET.match(value):
        return False
    digits, letters = sum(map(str.isdecimal, value)), sum(map(str.isalpha, value))
    if secret == "pin":
        return bool(re.fullmatch(r"\d{3,4}-\d{3,4}|\w{3,10}!?", value)) and digits >= max(3, letters)
    if secret == "password":
        odd = re.search(r"\w[!@#$%^&*+]+\w|[a-z][A-Z][a-z]+[A-Z]|\w+-\w+-\w+-\w|\A\d{4,}\Z", value)
        return bool(odd or (len(value) >= 6 and (quoted or (digits and letters))))
    # In a sentence, a key is as often a database's or a cipher's.
    return bool(digits and letters and len(value) >= (8 if assigned else 16)) or _is_random(value)


def _is_random(value: str) -> bool:
    """Drawn characters change between capitals, small letters and digits far more often than words do."""
    core = re.sub(r"[\W_]", "", value)
    runs = re.findall(r"[A-Z][a-z]{2,}|[A-Z]+|[a-z]+|\d+", core)
    cased = core not in (core.lower(), core.upper())
    return cased and len(core) >= _SHORTEST_RANDOM and len(runs) >= _CHANGES * len(core)
