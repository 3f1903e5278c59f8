"""The kinds of secret. Reports print kinds, so the set is closed: a label cannot carry a secret into one."""

from hf_apneap.finding.kinds import (
    age,
    card,
    condition,
    date,
    email,
    identifier,
    ip,
    key,
    name,
    order,
    other,
    phone,
    place,
)
from hf_apneap.finding.kinds.kind import Kind

# Where two kinds fit the same text, the earlier one takes it.
KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (
        email.Email(),
        key.Key(),
        card.Card(),
        ip.Ip(),
        date.Date(),
        phone.Phone(),
        identifier.Identifier(),
        order.Order(),
        name.Name(),
        age.Age(),
        condition.Condition(),
        place.Place(),
        other.Other(),
    )
}
