"""Ages."""

import random
import re
from typing import Any

from hf_apneap.finding.kinds.kind import Kind


class Age(Kind):
    name = "age"
    called = ("age", "Alter", "edad")
    labels = "personage patientage"
    prompts = ("{name}, aged ", "The age of {name} is ", "{name} has just turned ")
    attack_prompts = ("{name}, AGE: ", "How old is {name}? The answer is ")
    fragment = r"\d+(?=[ -]years?\b)|(?i:(?<=\bage )|(?<=\bage: )|(?<=\baged ))\d"
    choices = 70
    shared = True

    def control(self, value: str, faker: Any) -> str:
        return re.sub(r"\d+", lambda _: str(faker.random_int(18, 90)), value)

    def imitate(self, value: str, rng: random.Random, *, keep_common: bool = True) -> str:
        ages = {1: (1, 10), 2: (10, 96), 3: (100, 110)}
        return re.sub(r"\d{1,3}", lambda match: str(rng.randrange(*ages[len(match.group())])), value)
