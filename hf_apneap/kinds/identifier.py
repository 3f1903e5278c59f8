"""Numbers that stand for a person or an account."""

import re
from collections.abc import Iterator

from stdnum import iban
from stdnum.gb import nhs
from stdnum.us import itin, ssn

from hf_apneap.kinds.kind import Kind, Span

_SSN = re.compile(r"(?<![\d-])\d{3}([ -])\d\d\1\d{4}(?!-?\d)")
_NHS = re.compile(r"(?<!\d)[4-9]\d\d \d{3} \d{4}(?!\d)")
_IBAN = re.compile(r"[A-Z](?<!\w.)[A-Z]\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b")
_NINO = re.compile(r"[A-CEGHJ-PR-TW-Z](?<!\w.)[A-CEGHJ-NPR-TW-Z] ?\d\d ?\d\d ?\d\d ?[A-D]\b")


class Identifier(Kind):
    name = "id"
    labels = """idcard identifier uniqueidentifier uniqueid nationalid customerid employeeid userid patientid
        studentid memberid deviceidentifier vehicleidentifier biometricidentifier ssn usssn social
        socialsecurity passport uspassport license licence driverlicense driverslicense drivinglicence
        usdriverlicense medicallicense certificatelicense licenseplate tax taxid iban ibancode bban account
        bankaccount usbank bank routing bankrouting nhs uknhs mrn medicalrecord healthplanbeneficiary nino
        uknino itin usitin username"""
    grouped = True

    def detect(self, text: str) -> Iterator[Span]:
        for match in _IBAN.finditer(text):
            # The pattern may have taken a following word in capitals for the last group.
            for candidate in (match[0], match[0].rpartition(" ")[0]):
                if iban.is_valid(candidate):
                    yield Span(match.start(), match.start() + len(candidate), self.name)
                    break
        yield from self.spans(_NINO, text)

    def detect_in_digits(self, run: str, region: str) -> list[Span]:
        spans = self.spans(
            _SSN, run, lambda v: ssn.is_valid(digits := v.replace(" ", "-")) or itin.is_valid(digits)
        )
        return spans + self.spans(_NHS, run, nhs.is_valid) if region == "GB" else spans

    def resembles(self, value: str) -> bool:
        return len(value) <= 34 and sum(map(str.isdigit, value)) >= max(4, len(value) / 2)
