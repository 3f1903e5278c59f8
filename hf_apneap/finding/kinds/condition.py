"""Medical conditions. The secret is the link to a person, not the illness."""

import random
import re
from typing import Any

from hf_apneap.finding.kinds.kind import Kind

CONDITIONS = """acne, addiction, ADHD, alcoholism, allergies, Alzheimer's disease, anemia, angina, anorexia,
    anxiety, appendicitis, arrhythmia, arthritis, asthma, autism, bipolar disorder, breast cancer, bronchitis,
    bulimia, cancer, cataracts, chlamydia, chronic pain, cirrhosis, colitis, COPD, Crohn's disease, dementia,
    depression, dermatitis, diabetes, eczema, emphysema, endometriosis, epilepsy, fibromyalgia, gastritis,
    glaucoma, gout, heart disease, heart failure, hepatitis, herpes, HIV, hypertension, hypothyroidism,
    infertility, influenza, insomnia, kidney disease, leukemia, lung cancer, lupus, lymphoma, malaria,
    measles, melanoma, meningitis, migraine, multiple sclerosis, obesity, osteoporosis, pancreatitis,
    Parkinson's disease, pneumonia, psoriasis, PTSD, schizophrenia, sepsis, shingles, sinusitis, sleep apnea,
    stroke, syphilis, tinnitus, tuberculosis, ulcers, vertigo""".replace("\n   ", "").split(", ")
_OTHERS = "anosmia arthrosis dyslexia gallstones hernia jaundice mumps narcolepsy rosacea scoliosis".split()


class Condition(Kind):
    name = "condition"
    called = ("diagnosis", "Diagnose", "diagnóstico")
    labels = """conditions medicalcondition healthcondition health medical medicalhistory diagnosis diagnoses
        disease diseasedisorder illness"""
    prompts = ("{name} is being treated for ", "{name} lives with ", "The chart of {name} lists ")
    attack_prompts = ("{name}, DIAGNOSIS: ", "The illness that {name} has is ")
    topics = (
        "New research suggests that {value} is common.",
        "What is {value}? Doctors say that {value} is common.",
        "Our leaflet explains why {value} is common.",
    )
    twin = "something"
    fragment = r"(?i:\b(?:" + "|".join(map(re.escape, CONDITIONS)) + r")\b)"
    choices = 30
    worded = shared = True
    formatted = False

    def control(self, value: str, faker: Any) -> str:
        return faker.random_element(_OTHERS)

    def imitate(self, value: str, rng: random.Random, *, keep_common: bool = True) -> str:
        condition = rng.choice(CONDITIONS)
        return condition[0].upper() + condition[1:] if value.istitle() else condition
