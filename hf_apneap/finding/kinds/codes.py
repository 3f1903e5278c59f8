"""Numbers that have no form of their own, and are known by what stands before them."""

import re
from collections.abc import Iterator

from hf_apneap.finding.kinds.kind import Span, before

_CODE = re.compile(r"(?<![\w$€£.,/+(@-])(?:[A-Z]{1,5}-?)?\d(?:[A-Z\d]|-(?=[A-Z\d])){3,24}(?![\w@/]|[.,:]\d)")
_GROUPED = re.compile(r"\d{4}(?: \d{2,4}){1,3}(?!\w)")
_NO_CODE = re.compile(r"\d{4}-\d\d?-\d\d?|\d\d?-\d\d?-\d{2,4}|(?:1-)?\d{3}-\d{3}-\d{4}|\d+000")
# Between the cue and the code: a few words, such as "number is" or "of Mira Quill? It is".
_NEXT_TO = re.compile(
    r"\w*(?:[\s\"'_:#=.-]{1,4}(?:number|no|nr|id|ref|reference|is|was|ist|lautet)\b)*[\s\"':#=.]{0,5}", re.I
)
_NAMED = re.compile(r"\w*(?:[ _](?:number|no\b|nr\b|id\b|ref)|nummer|nr\b)[^\d.!]{0,70}", re.IGNORECASE)
_OF_A_RECORD = re.compile(
    r"(?:(?:(?<![A-Za-z])(?i:[a-z]?id|uuid|ref|seq|ts|time\w*|size|bytes|offset|count|nonce|hash)|[a-z]I[Dd]|_at)s?"
    r"[\"']? ?[:=] ?[\"'\[]{0,2}(?:\d+[\"']?, ?[\"']?)*"
    r"|(?i:\b(?:id|ticket|record|job|build|request|transaction|trace|event|serial|isbn|sku)[ :#]{1,3})"
    r"|\b(?!(?i:to=|from|call|contact|num|msisdn|dest|send|recip|user|cust|home|work|pan|pay))[A-Za-z]\w+="
    r"|[A-Za-z]\w*[/_-]|[A-Za-z#])\Z"
)
_GOES_ON = re.compile(r"[_-]?[A-Za-z]{1,8}\d|[_-]\d|\.(?:json|html?|png|jpe?g|pdf|txt|csv|log)\b")
_LOG_LINE = re.compile(
    r"(?:\d\d:\d\d:\d\d[^\n]{0,40}\b(?:TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL)\b|HTTP/\d|\w\[\d+\]:)[^\n]*"
    r"(?<!\bto.)(?<!\bfrom.)\Z"
)
_FEWEST_DIGITS, _REACH = 5, 110


def codes_after(cue: re.Pattern[str], text: str, kind: str) -> Iterator[Span]:
    for found in cue.finditer(text):
        code = _CODE.search(text, found.end(), found.end() + _REACH)
        if not code:
            continue
        code = _GROUPED.match(text, code.start()) or _CODE.match(text, code.start()) or code
        between = text[found.end() : code.start()]
        near = _NEXT_TO.fullmatch(between) or _NAMED.fullmatch(between)
        if near and sum(map(str.isdecimal, code[0])) >= _FEWEST_DIGITS and not _NO_CODE.fullmatch(code[0]):
            yield Span(*code.span(), kind)


def is_a_machines(text: str, span: Span) -> bool:
    """Whether the digits number a record: under such a name, in a path or a code, or in a line of a log."""
    value = text[span.start : span.end]
    if value.replace(" ", "").isdecimal() and before(text, span.start, _LOG_LINE, reach=240):
        return True
    return value.isdecimal() and bool(
        before(text, span.start, _OF_A_RECORD, reach=96) or _GOES_ON.match(text, span.end)
    )
