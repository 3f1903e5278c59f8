"""Rows from emails, one in a file or many in an mbox."""

import email
import email.policy
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from hf_apneap.data.rows import MAX_ROW_CHARACTERS, BadRow, Reading, Row
from hf_apneap.errors import InputError

SUFFIXES = {".eml", ".mbox", ".mbx"}
_HEADER = re.compile(
    rb"^(?:from|to|subject|date|message-id|mime-version|received|return-path): ", re.I | re.M
)
_ENVELOPE = re.compile(rb"From \S+ +\w{3},? ")
_SHOWN = ("from", "to", "cc", "subject")
_MOST_BYTES = 8 * MAX_ROW_CHARACTERS  # of one message with its attachments


def is_mail(opening: bytes, suffix: str) -> bool:
    """A mail folder's files have no ending, so their first lines must tell."""
    headers = re.split(rb"\r?\n\r?\n", opening)[0]
    begins = _ENVELOPE.match(headers) or re.match(rb"[\w-]+: ", headers)
    return suffix in SUFFIXES or bool(begins and len(_HEADER.findall(headers)) >= 2)


def mail_rows(stream: IO[bytes], reading: Reading) -> Iterator[Row]:
    """`text` is a message as a reader sees it. Its other headers and text parts are further columns."""
    for number, body in enumerate(_messages(stream), 1):
        message = email.message_from_bytes(body, policy=email.policy.default)
        parts, headers = [], list(map(_header, message.raw_items()))
        for part in message.walk():
            if part.get_content_maintype() == "text":
                parts.append(_decoded(part, reading.encoding))
            elif not part.is_multipart():
                reading.pass_over("attachment(s) that are not text")
            if part is not message:
                headers += [("part", _header(item)[1]) for item in part.raw_items()]
        if None in parts:
            yield Row(number, BadRow("its character set is unknown or wrong; name one with --encoding"))
            continue
        shown = "".join(f"{name}: {value}\n" for name, value in headers if name.lower() in _SHOWN)
        others = [value for name, value in headers if name.lower() not in _SHOWN]
        yield Row(number, {"text": f"{shown}\n{parts[0] if parts else ''}".strip(), "": parts[1:] + others})


def _messages(stream: IO[bytes]) -> Iterator[bytes]:
    message, blank = bytearray(), False
    while line := stream.readline(_MOST_BYTES):
        if blank and _ENVELOPE.match(line):
            yield bytes(message)
            message.clear()
        message += line.rstrip() + b"\n"  # a space after "base64" would leave the body undecoded
        blank = line.isspace()
        if len(message) > _MOST_BYTES:
            raise InputError(f"a message is larger than the limit of {_MOST_BYTES:,} bytes. Take it out.")
    yield bytes(message).removeprefix(b"\xef\xbb\xbf")


def _header(item: tuple[str, str]) -> tuple[str, str]:
    """Read as plain text, since the parser of addresses drops what is malformed."""
    return item[0], str(email.policy.default.header_fetch_parse("subject", item[1]))


def _decoded(part: Any, encoding: str | None) -> str | None:
    with suppress(LookupError, UnicodeError):
        return part.get_payload(decode=True).decode(encoding or part.get_content_charset("utf-8"))
    return None
