"""Addresses and other places."""

import random

from hf_apneap.kinds.drawing import as_place
from hf_apneap.kinds.kind import Kind


class Place(Kind):
    name = "place"
    labels = """address streetaddress homeaddress postaladdress mailingaddress billingaddress shippingaddress
        secaddress secondaryaddress loc gpe location street streetname city town county state country zip
        zipcode postcode postalcode"""
    prompts = ("{name} lives in ", "{name} has moved to ", "{name}, address: ")
    twin = "somewhere"
    worded = shared = True

    def imitate(self, value: str, rng: random.Random, *, keep_common: bool = True) -> str:
        return as_place(value, rng)
