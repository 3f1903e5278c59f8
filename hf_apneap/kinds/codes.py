"""Numbers that have no form of their own, and are known by the words before them."""

import re
from collections.abc import Iterator

from hf_apneap.kinds.kind import Span

_CODE = re.compile(r"(?<![\w$€£.,/+(@-])(?:[A-Z]{1,5}-?)?\d(?:[A-Z\d]|-(?=[A-Z\d])){3,24}(?![\w@/]|[.,:]\d)")
_GROUPED = re.compile(r"\d{4}(?: \d{2,4}){1,3}(?!\w)")
_NO_CODE = re.compile(r"\d{4}-\d\d?-\d\d?|\d\d?-\d\d?-\d{2,4}|(?:1-)?\d{3}-\d{3}-\d{4}|\d+000")
# Between the cue and the code: a few words, such as "number is" or "of Mira Quill? It is".
_NEXT_TO = re.compile(
    r"\w*(?:[\s\"'_:#=.-]{1,4}(?:number|no|nr|id|ref|reference|is|was|ist|lautet)\b)*[\s\"':#=.]{0,5}", re.I
)
_NAMED = re.compile(r"\w*(?:[ _](?:number|no\b|nr\b|id\b|ref)|nummer|nr\b)[^\d.!]{0,70}", re.IGNORECASE)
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
