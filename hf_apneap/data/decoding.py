"""From a file's bytes to lines of text."""

import codecs
import io
import logging
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO

import chardet

from hf_apneap.data.rows import MAX_ROW_CHARACTERS, TOO_LONG
from hf_apneap.errors import InputError

logger = logging.getLogger(__name__)

_PIECE = 1 << 20
_SAMPLE_LINES, _SAMPLE_LINE_BYTES = 1000, 4096
_BLANKS_A_CHARACTER = 32  # beyond which a file only takes up memory
_REMEDY = "Name its encoding with encoding (--encoding cp1252), or save it as UTF-8."


def check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Give one such as utf-8 or cp1250.") from None


def read_pieces(stream: IO[bytes], encoding: str | None) -> Iterator[str]:
    """The stream's lines with their endings, a long one in several pieces."""
    encoding = encoding or _guess(stream)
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


def _guess(stream: IO[bytes]) -> str:
    # Plain ASCII says nothing about an encoding, and a file's first accent may come late.
    pieces = iter(lambda: stream.read(_PIECE) + stream.readline(_SAMPLE_LINE_BYTES), b"")
    lines = (line for piece in pieces if not piece.isascii() or 0 in piece for line in _short_lines(piece))
    sample = b"".join(islice((line for line in lines if not line.isascii() or 0 in line), _SAMPLE_LINES))
    encoding = chardet.detect(sample, prefer_superset=True)["encoding"] or "utf-8"
    stream.seek(0)
    if not codecs.lookup(encoding).name.startswith("utf"):
        logger.warning("A file is not UTF-8, and is read as %s, which is a guess. %s", encoding, _REMEDY)
    return encoding


def _short_lines(piece: bytes) -> Iterator[bytes]:
    return iter(partial(io.BytesIO(piece).readline, _SAMPLE_LINE_BYTES), b"")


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
