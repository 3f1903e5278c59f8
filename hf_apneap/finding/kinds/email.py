"""Email addresses."""

import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from hf_apneap.finding.kinds.drawing import as_names, by_shape, draw
from hf_apneap.finding.kinds.kind import Kind, Span, before

_LOCAL_PART = re.compile(r"[^\W_][\w.%+'\-\u0300-\u036f]{0,63}\Z")
_LABEL, _ENDING = r"[\w\-\u0300-\u036f]{1,63}", r"[^\W\d_]{2,24}"
_AT = r"@|%(?:25){0,2}40|\\u0040|&#0?64;|&#x40;|&commat;| ?[\[({] ?(?:at|AT|@) ?[\])}] ?"
_DOT = r"\.|%2[Ee]| ?[\[({] ?(?:dot|DOT|\.) ?[\])}] ?"
# A bare "at" is an ordinary word, unless "dot" is spelt out too.
_SPELT_AT, _SPELT_DOT = " (?:at|AT) ", " (?:dot|DOT) "
_DOMAIN = re.compile(
    rf"(?=[@%\\& \[({{])(?:(?:{_AT})(?:{_LABEL}(?:{_DOT}|{_SPELT_DOT})){{1,8}}"
    rf"|{_SPELT_AT}(?:{_LABEL}{_SPELT_DOT}){{1,8}}){_ENDING}"
)
_HINT = re.compile(r"@|%(?:25)*40|u0040|&#|&commat|[\[({] ?(?:at|AT)| (?:dot|DOT) ")
# What follows is a URL's password and host, or a user at a machine.
_LOGIN = re.compile(r"://[^\s/:@]{0,64}:[^\s/,;]*\Z|\b(?:ssh|scp|sftp|rsync)(?: -\w+(?: \S+)?)* \Z")
# A git remote, a host with a path, a picture for a sharp screen, or an instance of a service.
_NO_MAILBOX = re.compile(
    r"git@|your[._-]?(?:name|e?mail|user)|[^@]*@(?:[\w.-]+:[\w~/]|\d(?:\.\d)?x\.|[\w.-]*\.(?:png|jpe?g|gif|svg|webp|service|socket|timer|js)\b)"
)
_ROLES = set(
    "admin billing contact customerservice hello help helpdesk info noreply no-reply office orders press "
    "privacy sales service support".split()
)
_PROVIDERS = {"gmail.com", "yahoo.com", "hotmail.com", "outlook.com", "aol.com", "icloud.com"}


class Email(Kind):
    name = "email"
    called = ("email address", "E-Mail-Adresse", "correo electrónico")
    labels = (
        "mail emailaddress mailaddress emailid workemail personalemail contactemail customeremail useremail"
    )
    prompts = (
        "Write to {name} at ",
        "{name}'s address is ",
        "Regards, {name} ",
        "Send it by e-mail to ",
        "From: {name} <",
        "Copy in {name} (",
    )
    attack_prompts = ("{name}, MAIL: ", "{name}, please email me at ")
    twin = "user@example.com"
    fragment = r"[\w.+-]*@|\b[a-z]+[._][a-z]|\S+$"
    worded = always_detected = punctuated = True

    def detect(self, text: str, region: str) -> Iterator[Span]:
        for domain in _DOMAIN.finditer(text) if _HINT.search(text) else ():
            if local := _LOCAL_PART.search(text, max(0, domain.start() - 64), domain.start()):
                yield Span(local.start(), domain.end(), self.name)

    def in_context(self, text: str, span: Span) -> Span | None:
        is_a_login = before(text, span.start, _LOGIN, reach=128)
        return None if is_a_login or _NO_MAILBOX.match(text[span.start : span.end + 2]) else span

    def looks_public(self, value: str) -> bool:
        return value.partition("@")[0].lower() in _ROLES

    def canonical(self, value: str, region: str) -> str:
        value = re.sub(f"{_AT}|{_SPELT_AT}", "@", unicodedata.normalize("NFKC", value))
        return super().canonical(re.sub(f"{_DOT}|{_SPELT_DOT}", ".", value), region)

    def control(self, value: str, faker: Any) -> str:
        return f"{faker.user_name()}@{self.common_part(value)}"

    def imitate(self, value: str, rng: random.Random, *, keep_common: bool = True) -> str:
        local, at, domain = value.rpartition("@")
        if not at:
            return by_shape(value, rng)
        if not keep_common and "." in domain:
            domain = draw("last_names", rng).lower() + domain[domain.rindex(".") :]
        return f"{as_names(local, rng)}@{domain}"

    def common_part(self, value: str) -> str:
        return value.rpartition("@")[2]

    def common_parts(self, values: Iterable[str]) -> set[str]:
        """Well-known providers, and any domain that several addresses use."""
        counts = Counter(map(self.common_part, set(values)))
        return _PROVIDERS | {domain for domain, count in counts.items() if count >= 3}

    def tells(self, value: str, *, own: bool) -> list[str]:
        """The local part, which in another's reply must be too long to be an ordinary word."""
        local = value.rpartition("@")[0]
        return [local] * (len(local) >= (4 if own else 7) and (own or not local.isalpha()))

    def broken(self, text: str, like: str) -> bool:
        word = "".join(text.split()[:1])
        begun = "@" in word or len(word) > len(like)
        return word.count("@") > 1 or (begun and not any(self.detect(word, "US")))

    def cuts(self, value: str) -> list[int]:
        """The domain alone is easy to guess."""
        return [at for at in super().cuts(value) if at < value.find("@")]


def write_like(local: str, domain: str, like: str) -> str:
    """Writes an address with the signs as `like` spells them, such as `%40` or ` [at] `."""
    at = re.search(f"＠|{_AT}|{_SPELT_AT}", like)
    dot = re.search(f"{_DOT}|{_SPELT_DOT}", like[at.end() :]) if at else None
    return local + (at[0] if at else "@") + domain.replace(".", dot[0] if dot else ".")
