"""Whether the rows that bear one name may be about two people."""

from hf_apneap.finding.tickets import Place, name_places

# The kinds of which most people give just one value.
_ONE_EACH = {"date": "birth date", "place": "address", "phone": "phone number", "email": "email address"}

Values = set[tuple[str, str]]  # each a kind and a key
Rows = dict[Place, Values]
Group = tuple[list[Place], Values]


def doubts(rows: Rows, in_full: set[Place], middle_initials: set[str]) -> list[str]:
    """Gives the reasons, in words that hold no personal data. `in_full` are the rows with the whole name."""
    reasons = ["it stands with different middle names"] if len(middle_initials) > 1 else []
    groups = _linked(rows)
    for kind, called in _ONE_EACH.items():
        if len(apart := [places for places, values in groups if any(k == kind for k, _ in values)]) > 1:
            where = "; ".join(name_places(places) for places in apart[:4])
            reasons.append(f"rows with nothing else in common each give another {called} ({where})")
    settled = {place for places, _ in groups if not in_full.isdisjoint(places) for place in places}
    if short := rows.keys() - settled:
        reasons.append(f"only a part of the name stands in {name_places(short)}")
    return reasons


def _linked(rows: Rows) -> list[Group]:
    """Gives the rows in groups that have a value in common."""
    group_of, groups = dict[tuple[str, str], Group](), dict[int, Group]()
    for place, values in rows.items():
        touched = {id(group_of[value]): group_of[value] for value in values if value in group_of}
        group, *others = sorted([([place], set(values)), *touched.values()], key=lambda g: -len(g[0]))
        for other in others:
            group[0].extend(other[0])
            group[1].update(other[1])
            groups.pop(id(other), None)
        group_of |= dict.fromkeys(group[1], group)
        groups[id(group)] = group
    return sorted(groups.values(), key=lambda group: min(row for _, row in group[0]))
