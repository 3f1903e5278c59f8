"""API keys, tokens and passwords."""

import re
from collections.abc import Iterator

from hf_apneap.kinds.kind import Kind, Span

_KEYS = re.compile(
    r"(?:AKIA|ASIA)[0-9A-Z]{16}\b|AIza[\w-]{35}|gh[pousr]_\w{36,255}|github_pat_\w{22,255}|glpat-[\w-]{20,255}"
    r"|hf_[A-Za-z0-9]{30,255}|sk-(?<!\w...)(?=[\w-]{0,60}\d)[\w-]{20,255}|[sr]k_(?:live|test)_\w{16,255}"
    r"|xox[abprs]-[\w-]{10,255}|eyJ(?<![\w-]...)[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s+([A-Za-z0-9+/=]{16,}(?:\s+[A-Za-z0-9+/=]+)*)"
)
_ASSIGNED_KEY = re.compile(
    r"(?:[Kk]ey|KEY|[Tt]oken|TOKEN|[Ss]ecret|SECRET|[Pp]assw(?:or)?d|PASSW(?:OR)?D)"
    r"[\"']? {0,4}[:=] {0,4}[\"']?"
    r"((?=[^\s\"']{0,200}\d)(?=[^\s\"']{0,200}[A-Za-z])[\w+/=!@#$%^&*~-]{8,255})"
)


class Key(Kind):
    name = "key"
    called = ("secret key", "Schlüssel", "clave secreta")
    labels = """keys apikey accesskey secretkey privatekey password pass passcode token accesstoken authtoken
        apitoken credential credentials pin accountpin"""
    punctuated = True

    def detect(self, text: str) -> Iterator[Span]:
        yield from self.spans(_KEYS, text)
        for pattern in (_PRIVATE_KEY, _ASSIGNED_KEY):
            for match in pattern.finditer(text):
                yield Span(*match.span(1), self.name)

    def canonical(self, value: str, region: str) -> str:
        return value
