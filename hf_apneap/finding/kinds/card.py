"""Payment card numbers."""

import re

from stdnum import luhn

from hf_apneap.finding.kinds.codes import is_a_machines
from hf_apneap.finding.kinds.kind import Kind, Span, before

_GAP = "[ .\\-\u00a0\u202f\u2010-\u2015]"
# From the longest to the shortest, since a shorter grouping fits the start of a longer one.
_GROUPINGS = [
    re.compile(rf"(?<![\d.-])(?=[2-6]|1800){form}(?!\d)")
    for form in (
        rf"\d{{4}}({_GAP})\d{{4}}\1\d{{4}}\1\d{{4}}\1\d{{1,3}}",
        rf"\d{{4}}({_GAP})(?:\d{{4}}\1\d{{4}}\1\d{{1,4}}|\d{{6}}\1\d{{4,5}}|\d{{3}}\1\d{{3}}\1\d{{3}})",
        r"\d{13,19}",
    )
]
_ISSUED = re.compile(r"\d{16}|[3-6]\d{18}|4\d{12}|3\d{13,14}|(?:1800|2131)\d{11}|(?:5[06-8]|6\d)\d{11,16}")
_CUE = re.compile(r"card|karte|carte|tarjeta|\bcc\b|visa|maestro|amex", re.IGNORECASE)
_AFTER_A_CUE = re.compile(r"(?<![\w.-])\d{12,19}(?!\w)")


class Card(Kind):
    name = "card"
    called = ("card number", "Kartennummer", "número de tarjeta")
    labels = """creditcard debitcard creditdebitcard paymentcard bankcard cc ccn cvv creditcardcvv
        creditcardsecuritycode"""
    personal_digits = 10
    always_detected = grouped = True

    def detect(self, text: str, region: str) -> list[Span]:
        """Beside a word such as "card", any issuer will do."""
        return [span for span in self.spans(_AFTER_A_CUE, text, _checks) if before(text, span.start, _CUE)]

    def detect_in_digits(self, run: str, region: str) -> list[Span]:
        found: list[Span] = []
        for grouping in _GROUPINGS if len(run) >= 13 else ():
            starts = {span.start for span in found}
            found += [span for span in self.spans(grouping, run, _checks) if span.start not in starts]
        return found

    def in_context(self, text: str, span: Span) -> Span | None:
        """One number in ten passes the check, so without a cue it must also have its issuer's length."""
        if text[span.start - 1 : span.start] == "+":
            return None
        issued = _ISSUED.fullmatch(re.sub(r"\D", "", text[span.start : span.end]))
        return span if before(text, span.start, _CUE) or (issued and not is_a_machines(text, span)) else None


def _checks(value: str) -> bool:
    return luhn.is_valid(re.sub(r"\D", "", value))
