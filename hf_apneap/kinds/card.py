"""Payment card numbers."""

import re

from stdnum import luhn

from hf_apneap.kinds.kind import Kind, Span

_CARD = re.compile(r"(?<![\d.-])[2-6](?:\d{12,18}|\d{3}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))(?!\d)")


class Card(Kind):
    name = "card"
    labels = """creditcard debitcard creditdebitcard paymentcard bankcard cc ccn cvv creditcardcvv
        creditcardsecuritycode"""
    personal_digits = 10
    always_detected = grouped = True

    def detect_in_digits(self, run: str, region: str) -> list[Span]:
        return self.spans(_CARD, run, lambda value: luhn.is_valid(re.sub(r"\D", "", value)))
