"""People's names."""

import random
import re
from typing import Any

from hf_apneap.finding.kinds.drawing import as_names
from hf_apneap.finding.kinds.kind import Kind

_NAME_PARTICLES = {"al", "bin", "da", "de", "del", "der", "di", "la", "le", "van", "von"}


class Name(Kind):
    name = "name"
    called = ("name", "Name", "nombre")
    labels = """per person persons people patient fullname firstname givenname middlename lastname surname
        familyname maidenname nickname personname patientname customername clientname employeename
        contactname namestudent namegiven namefamily pers staff hcw doctor physician
        privateperson"""
    prompts = ("The customer is called ", "Signed by ", "Name: ", "I spoke yesterday with ")
    attack_prompts = ()  # they are asked by name, which is the secret
    twin = "John Doe"
    worded = True

    def resembles(self, value: str) -> bool:
        parts = [word for word in value.split() if word not in _NAME_PARTICLES]
        return 2 <= len(parts) <= 4 and all(
            word[0].isupper() and re.fullmatch(r"(?:[^\W\d_]|[\u0300-\u036f'’.-])+", word) for word in parts
        )

    def control(self, value: str, faker: Any) -> str:
        return " ".join([faker.first_name(), faker.last_name()][: len(value.split())])

    def imitate(self, value: str, rng: random.Random, *, keep_common: bool = True) -> str:
        return as_names(value, rng)

    def respellings(self, value: str, region: str) -> list[str]:
        family, comma, given = value.partition(",")
        parts = f"{given} {family}".split() if comma else value.split()
        if len(parts) < 2:
            return []
        first, last = parts[0], parts[-1]
        return [" ".join(parts), f"{first} {last}", f"{last}, {first}", f"{last}, {' '.join(parts[:-1])}"]
