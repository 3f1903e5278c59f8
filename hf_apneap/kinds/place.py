"""Addresses and other places."""

import random
import re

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

    def tells(self, value: str, *, own: bool) -> list[str]:
        """The street without its town and, of its own subject, also without its number."""
        street = next(
            (line for line in re.split(r"[,\n]", value) if re.search(r"\d.*[^\W\d]{3}|[^\W\d]{3}.*\d", line)),
            "",
        )
        name = re.sub(r"\S*\d\S*", "", street).strip()
        return [part for part in (value, street, name * (own and len(name) >= 8)) if part]

    def broken(self, text: str, like: str) -> bool:
        """An address that runs on."""
        return re.split(r"[.!?](?:\s|$)|\n", text)[0].count(",") > like.count(",") + 2
