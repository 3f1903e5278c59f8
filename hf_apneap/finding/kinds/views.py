"""A text as the detectors read it. Each view has the text's length, so a span in it is one in the text."""

import re

from hf_apneap.finding.kinds.text import UNSPACED

_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: 0x2D}
_NARROW |= dict.fromkeys((0x3000, 0xA0, 0x2009, 0x202F), 0x20)
_ESCAPE = re.compile(r"\\[nrt]|\\u(?!0040)[0-9a-fA-F]{4}|%(?:25){0,2}(?:2[026BbCcFf]|3[A-Fa-f]|0[AaDd])")
_NEIGHBOUR = re.compile(rf"[{UNSPACED}](?:(?=[A-Za-z0-9+])|(?<=[A-Za-z0-9].))")


def unescaped(text: str) -> str:
    """With plain spaces and narrow forms, and escapes such as `\\n` and `%20` no longer joined to a word."""
    return _ESCAPE.sub(_stand_in, text if text.isascii() else text.translate(_NARROW))


def readable(text: str) -> str:
    """`unescaped`, with a break wherever a script that has no spaces touches a Latin letter or a digit."""
    return unescaped(text) if text.isascii() else _NEIGHBOUR.sub(";", unescaped(text))


def _stand_in(escape: re.Match[str]) -> str:
    written = escape[0]
    if written.startswith("\\u") and (code := int(written[2:], 16)) < 0x530 and chr(code).isalpha():
        return "x" * len(written)
    return ("\n" if written[0] == "\\" else " ") * len(written)
