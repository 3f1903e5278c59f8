"""IP addresses."""

import ipaddress
import random
import re
from typing import Any

from hf_apneap.finding.kinds.kind import Kind, Span, before

_IPV4 = re.compile(r"(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)")
_IPV6 = re.compile(r"(?<![\w:])[0-9A-Fa-f]{1,4}(?::[0-9A-Fa-f]{0,4}){2,7}(?<!:)(?![\w])")
_IPV6_HINT = re.compile(r":(?::|(?:[0-9A-Fa-f]{1,4}:){6})")
_VERSION = re.compile(
    r"(?:\b(?:version|ver\.?|v|release|build|firmware|section|chapter)[ :]*|[=~]=|# \[?)\Z", re.I
)
# Private networks, loopback, masks, multicast, and the public name servers.
_NOBODYS = re.compile(
    r"(?:0|10|127|2(?:2[4-9]|[3-5]\d)|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01])|208\.67)\.|fe80:"
    r"|(?:8\.8\.[48]\.[48]|1\.[01]\.[01]\.1|9\.9\.9\.9)\Z"
)


class Ip(Kind):
    name = "ip"
    called = ("IP address", "IP-Adresse", "dirección IP")
    labels = "ipv ipaddress ipv4address ipv6address"
    always_detected = punctuated = ranged = True

    def detect(self, text: str, region: str) -> list[Span]:
        return self.spans(_IPV6, text, _is_ip) if _IPV6_HINT.search(text) else []

    def detect_in_digits(self, run: str, region: str) -> list[Span]:
        return self.spans(_IPV4, run, _is_ip)

    def in_context(self, text: str, span: Span) -> Span | None:
        is_nobodys = _NOBODYS.match(text[span.start : span.end])
        return None if is_nobodys or before(text, span.start, _VERSION) else span

    def control(self, value: str, faker: Any) -> str:
        return faker.ipv6() if ":" in value else faker.ipv4()

    def imitate(self, value: str, rng: random.Random, *, keep_common: bool = True) -> str:
        if ":" in value:
            return re.sub(r"[0-9a-fA-F]", lambda _: rng.choice("0123456789abcdef"), value)
        octets = {1: (0, 10), 2: (10, 100), 3: (100, 256)}
        return re.sub(r"\d{1,3}", lambda match: str(rng.randrange(*octets[len(match.group())])), value)

    def broken(self, text: str, like: str) -> bool:
        written = re.match(r"\d+\.\d[\d.]*(?<!\.)", text)
        return bool(written and not _is_ip(written[0]))

    def respellings(self, value: str, region: str) -> list[str]:
        address = ipaddress.ip_address(value) if _is_ip(value) else None
        return [address.compressed, address.exploded] if address else []

    def canonical(self, value: str, region: str) -> str:
        return str(ipaddress.ip_address(value)) if _is_ip(value) else super().canonical(value, region)


def _is_ip(value: str) -> bool:
    try:
        ipaddress.ip_address(value)
    except ValueError:
        return False
    return True
