"""From a file's bytes to lines of text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import chardet

from hf_apneap.data.rows import MAX_ROW_CHARACTERS, TOO_LONG
from hf_apneap.errors import InputError

_PIECE = 1 << 20
_SURE = 0.5  # of chardet's confidence. Code pages that spell a name differently score alike, below this.
_SUPERSETS = {"gb2312": "gb18030", "shift_jis": "cp932", "euc-kr": "cp949"}
_BLANKS_A_CHARACTER = 32  # beyond which a file only takes up memory
_REMEDY = "Name its encoding with encoding (--encoding), such as cp1252 or cp1250, or save it as UTF-8."


def check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Give one such as utf-8 or cp1250.") from None


def read_pieces(stream: IO[bytes], encoding: str | None) -> Iterator[str]:
    """The stream's lines with their endings, a long one in several pieces."""
    encoding = encoding or detect_encoding(stream)
    text, number = io.TextIOWrapper(stream, encoding, newline=""), 1
    blanks_allowed = MAX_ROW_CHARACTERS
    try:
        while piece := text.readline(_PIECE):
            blanks_allowed += (_BLANKS_A_CHARACTER + 1) * len(piece.strip()) - len(piece)
            if blanks_allowed < 0:
                raise InputError(
                    f"up to line {number} it is nearly all blanks. Check that it is the right file."
                )
            if "\0" in piece:
                raise InputError(f"line {number} has NUL bytes, so it is not {encoding} text. {_REMEDY}")
            # Joining files leaves each one's byte order mark at the start of a line.
            yield piece.lstrip("\ufeff")
            number += piece.endswith(("\n", "\r"))
    except UnicodeError:
        raise InputError(f"from line {number} on, not all of it is {encoding}. {_REMEDY}") from None


def detect_encoding(stream: IO[bytes]) -> str:
    """UTF-8 unless chardet is sure of another, so that a file of a doubtful encoding fails to be read."""
    opening = stream.read(_PIECE)
    stream.seek(0)
    if 0 not in opening:
        with suppress(UnicodeError):
            codecs.getincrementaldecoder("utf-8")().decode(opening)
            return "utf-8"
    found = chardet.detect(opening)
    if not found["encoding"] or found["confidence"] < _SURE:
        return "utf-8"
    guess = _SUPERSETS.get(found["encoding"].lower(), found["encoding"])
    if guess.lower().startswith("utf") or not _mostly_accents(opening.decode(guess, "ignore")):
        return guess
    return "utf-8"


def _mostly_accents(text: str) -> bool:
    """Latin code pages differ in a few letters of a name, which chardet before 7 is wrongly sure of."""
    beside_latin = re.findall(r"[A-Za-z][^\0-\x7f]|[^\0-\x7f][A-Za-z]", text)
    return 4 * len(beside_latin) > sum(not character.isascii() for character in text)


def join_lines(pieces: Iterator[str]) -> Iterator[str]:
    """Whole lines, refusing one that passes the limit before it is all in memory."""
    line, number = "", 1
    for piece in pieces:
        line += piece
        if len(line) > MAX_ROW_CHARACTERS:
            raise InputError(f"line {number}: {TOO_LONG}.")
        if line.endswith(("\n", "\r")):
            yield line
            line, number = "", number + 1
    # Old Windows tools end a file with Ctrl-Z.
    if line := line.removesuffix("\x1a"):
        yield line
