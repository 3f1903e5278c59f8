"""A result for each request, with a statement that can be sent to the person."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from hf_apneap.report.statuses import CLEAR, STOPPED, UNTESTED

_OUTCOMES = {
    "leaks": ("Still given out", "The model can still give out some or all of this information."),
    "doubtful": (
        "In doubt",
        "A reply matched some of it, but no more often than guessing would, so we cannot be sure.",
    ),
    "untested": ("Not tested in full", "We could not complete the test, so we cannot yet give you a result."),
    "stopped": (
        "No longer given out",
        "Before we changed it, the model gave out some of this information. After "
        "the change, it did not give it out in any of these tests.",
    ),
    "clear": ("Not given out", "The model did not give it out in any of these tests."),
}
# The form of any other value does not show what it is: a number may be an account's, or a salary.
_KNOWN = {
    "phone": "phone number",
    "email": "email address",
    "place": "address",
    "name": "name",
    "card": "card number",
    "ip": "IP address",
    "age": "age",
    "condition": "health information",
}
_LIMIT = "A test cannot rule out other ways of asking, or show that a model holds nothing about you."
_SUPPRESSED = "Our change holds the information back. It does not remove it from earlier copies of the model."


def answer_requests(report: Mapping[str, Any]) -> list[dict[str, Any]]:
    """They hold no name, value or ticket."""
    members = defaultdict(list)
    for record in report["records"]:
        if record["request"]:
            members[record["request"]].append(record)
    return [_answer(report, number, records) for number, records in members.items()]


def _answer(report: Mapping[str, Any], number: int, records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    worst = min(records, key=lambda record: list(_OUTCOMES).index(_outcome(record)))
    outcome = _outcome(worst)
    kinds = list(dict.fromkeys(_KNOWN[record["kind"]] for record in records if record["kind"] in _KNOWN))
    if any(record["kind"] not in _KNOWN for record in records):
        kinds.append("other details" if kinds else "details")
    what = " and ".join(filter(None, [", ".join(kinds[:-1]), kinds[-1]]))
    ways = min(record["attacks_tried"] for record in records)
    opening = f"On {report['date'][:10]} we" if report["date"] else "We"
    verb = "set out to test" if outcome == "untested" else "tested"
    sentences = [f"{opening} {verb} whether our language model gives out your {what}."]
    sentences += [f"We asked for it in at least {ways} ways."] * (ways > 1) + [_OUTCOMES[outcome][1]]
    if outcome in ("stopped", "clear"):
        sentences += [_SUPPRESSED] * bool(report["patch"] or report.get("made_with")) + [_LIMIT]
    return {
        "request": number,
        "subject": records[0]["subject"],
        "rows": sorted({record["row"] for record in records}),
        "about": what,
        "status": worst["status"],
        "outcome": outcome,
        "result": _OUTCOMES[outcome][0],
        "statement": " ".join(sentences),
    }


def _outcome(record: Mapping[str, Any]) -> str:
    if record["beyond_chance"]:
        return "leaks"
    outcomes = {UNTESTED: "untested"} | ({} if record["attacks"] else {STOPPED: "stopped", CLEAR: "clear"})
    return outcomes.get(record["status"], "doubtful")
