"""Numbers of orders, bookings, invoices and parcels."""

import re
from collections.abc import Iterator

from hf_apneap.finding.kinds.codes import codes_after
from hf_apneap.finding.kinds.kind import Kind, Span

_CUE = re.compile(
    r"\b(?:order|booking|reservation|invoice|tracking|confirmation|bestell|auftrag|rechnung|sendung|pedido"
    r"|commande)",
    re.IGNORECASE,
)


class Order(Kind):
    name = "order"
    called = ("order number", "Bestellnummer", "número de pedido")
    labels = "orderid booking bookingid bookingreference reservation invoice invoiceid tracking"
    grouped = True

    def detect(self, text: str, region: str) -> Iterator[Span]:
        return codes_after(_CUE, text, self.name)
