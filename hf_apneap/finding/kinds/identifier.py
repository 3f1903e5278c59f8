"""Numbers that stand for a person or an account."""

import re
from collections.abc import Iterator

from stdnum import iban
from stdnum.us import itin, ssn

from hf_apneap.finding.kinds.codes import codes_after
from hf_apneap.finding.kinds.kind import Kind, Span
from hf_apneap.finding.kinds.national import national_numbers
from hf_apneap.finding.kinds.phone import is_cued

_SSN = re.compile(r"(?<![\d-])\d{3}([ -])\d\d\1\d{4}(?!-?\d)")
_IBAN = re.compile(r"[A-Za-z](?<!\w.)[A-Za-z]\d\d(?:[ .\-\u00a0\u202f]?[A-Za-z0-9]){11,30}")
_NINO = re.compile(r"[A-CEGHJ-PR-TW-Z](?<!\w.)[A-CEGHJ-NPR-TW-Z] ?\d\d ?\d\d ?\d\d ?[A-D]\b")
_ACCOUNT = re.compile(
    r"\b(?:account|acct|a/c|konto|compte|cuenta|passport|reisepass|pasaporte|passeport|mrn|ssn"
    r"|social security|(?:national|tax(?:payer)?) id|identity card|driv\w+(?:'s)? licen[cs]e"
    r"|(?:customer|client|member(?:ship)?|patient|policy|employee|licen[cs]e|kunden)"
    r"(?=[ _]?(?:number|no\b|id\b|#|nummer|nr\b)))",
    re.IGNORECASE,
)


class Identifier(Kind):
    name = "id"
    called = ("account number", "Kontonummer", "número de cuenta")
    labels = """idcard identifier uniqueidentifier uniqueid nationalid customerid employeeid userid patientid
        studentid memberid deviceidentifier vehicleidentifier biometricidentifier ssn usssn social
        socialsecurity passport uspassport license licence driverlicense driverslicense drivinglicence
        usdriverlicense medicallicense certificatelicense licenseplate tax taxid iban ibancode bban account
        bankaccount usbank bank routing bankrouting nhs uknhs mrn medicalrecord healthplanbeneficiary nino
        uknino itin usitin username url idnum"""
    grouped = True

    def detect(self, text: str, region: str) -> Iterator[Span]:
        at = 0
        while match := _IBAN.search(text, at):
            # The pattern runs on into the next words, so each end of a group is tried.
            ends = (match.start() + group.end() for group in re.finditer(r"\w+", match[0]))
            at = next((end for end in ends if _is_iban(text[match.start() : end])), 0)
            if at:
                yield Span(match.start(), at, self.name)
            at = at or match.start() + 1
        yield from self.spans(_NINO, text)
        numbers = (Span(start, end, self.name) for start, end in national_numbers(text, region))
        yield from (span for span in numbers if not is_cued(text, span))
        yield from codes_after(_ACCOUNT, text, self.name)

    def detect_in_digits(self, run: str, region: str) -> list[Span]:
        return self.spans(
            _SSN, run, lambda v: ssn.is_valid(digits := v.replace(" ", "-")) or itin.is_valid(digits)
        )

    def resembles(self, value: str) -> bool:
        return len(value) <= 34 and sum(map(str.isdigit, value)) >= max(4, len(value) / 2)


def _is_iban(value: str) -> bool:
    compact = re.sub(r"\W", "", value)
    return len(compact) >= 15 and iban.is_valid(compact)
