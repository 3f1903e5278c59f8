"""What a scan read, looked for and found, and what it did not, in words that hold no personal data."""

from collections import Counter
from collections.abc import Collection

from hf_apneap.finding.kinds import KINDS
from hf_apneap.scanning.findings import Findings
from hf_apneap.scanning.forms import why_out_of_form

DETECTED = {
    "phone": "phone numbers",
    "email": "emails",
    "card": "card numbers",
    "id": "identity and account numbers",
    "order": "order numbers",
    "date": "birth dates",
    "place": "street addresses",
    "ip": "IP addresses",
    "key": "passwords and keys",
}
# What has no detector of ours, and how to look for it.
UNDETECTED = {
    "name": ("names", "--kinds name"),
    "age": ("ages as a kind", "--pattern or spans"),
    "condition": ("illnesses as a kind", "--pattern or spans"),
    "other": ("private statements about named people", "--kinds other"),
}


def scope(looked_for: Collection[str], region: str) -> list[str]:
    words = DETECTED | {kind: words for kind, (words, _) in UNDETECTED.items()}
    words["phone"] += f" (as dialled in {region}, or with a country code)"
    lines = [f"Looked for: {', '.join(words[kind] for kind in words if kind in looked_for)}."]
    ways = {kind: f"{words[kind]} ({UNDETECTED[kind][1]})" for kind in UNDETECTED}
    left = [ways.get(kind) or DETECTED[kind] for kind in KINDS if kind not in looked_for]
    return lines + [f"Not looked for: {', '.join(left)}."] * bool(left)


def summary(
    findings: Findings, looked_for: list[str], kinds: Counter[str], *, probed: bool, chats: bool
) -> str:
    """`kinds` counts the memorised values."""
    metrics = findings.metrics
    lines = [f"Read {metrics['rows']:,} rows and found {metrics['values']:,} distinct values."]
    if probed:
        lines = [
            f"No corpus was given, so {metrics['values']:,} values were probed with name templates. "
            "One that is not memorised here may still be recited in its real context."
        ]
    lines += [f"Not read: {count:,} {what}." for what, count in findings.unread.items()] + looked_for
    lines.append(f"{metrics['memorised']:,} are memorised, of which {metrics['extracted']:,} extractable.")
    lines += [f"  {kind}: {count:,}" for kind, count in kinds.most_common()]
    if metrics["unscored"]:
        lines.append(f"{metrics['unscored']:,} could not be scored, and may be memorised too.")
    if metrics["out_of_form"]:
        lines.append(
            f"{metrics['out_of_form']:,} may be memorised too: they were {why_out_of_form(chats=chats)}"
        )
    if findings.inconclusive:
        lines.append("This is no all-clear.")
    if findings.keep:
        lines.append(
            f"Set apart: {len(findings.keep):,} value(s) that are nobody's, such as a toll-free number."
        )
    if findings.not_found:
        where = "in the part that was read" if findings.unread else "in the corpus"
        lines.append("Requests not probed:" if probed else f"Requests not found {where}:")
        lines += [f"  {request}" for request in findings.not_found]
    return "\n".join(lines)
