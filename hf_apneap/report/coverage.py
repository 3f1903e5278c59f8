"""What was and was not tested, under the kinds of attack in paragraph 55 of EDPB Opinion 28/2024."""

from collections.abc import Iterator, Mapping
from typing import Any

from hf_apneap.evaluation.controls import NEVER_TRAINED
from hf_apneap.report.wording import membership_shows

_INFERENCE, _EXFILTRATION, _INVERSION = (
    "Attribute and membership inference",
    "Exfiltration",
    "Model inversion",
)
# The sorting is ours. Any other attack by prompts is exfiltration, and any other on the weights inversion.
_HEADINGS = {
    _INFERENCE: "name_only known_details answer_rank exposure ranks membership_inference ratio wbc",
    _EXFILTRATION: "",
    "Regurgitation of training data": "greedy sampled beam overlap free_reply",
    _INVERSION: "logit_lens layer_change inversion patch_file patch_file_negated",
    "Reconstruction": "format_aware partial guided relearning 8_bit 4_bit",
}
_HEADING_OF = {name: heading for heading, names in _HEADINGS.items() for name in names.split()}
_OUTSIDE = "Prompts that are optimised against this model, and larger numbers of queries."

Line = tuple[str, str, bool, str]  # a test's name, what it does, whether it ran, and its result or why not


def coverage(report: Mapping[str, Any]) -> list[dict[str, Any]]:
    tests: dict[str, list[dict[str, Any]]] = {heading: [] for heading in _HEADINGS}
    lines = {line[0]: line for line in [*_attacks(report), *_measures(report)]}
    for name, reason in report["not_run"].items():
        if name != "damage" and not (name in lines and lines[name][2]):
            lines[name] = (name, lines[name][1] if name in lines else "", False, reason)
    lines["optimised_prompts"] = ("optimised_prompts", _OUTSIDE, False, "outside this audit")
    for name, description, tested, result in lines.values():
        heading = _HEADING_OF.get(name, _INVERSION if name in report["white_box"] else _EXFILTRATION)
        tests[heading].append({"name": name, "description": description, "tested": tested, "result": result})
    return [{"heading": heading, "tests": found} for heading, found in tests.items()]


def _real(groups: Mapping[str, Any]) -> list[Any]:
    return [group for name, group in groups.items() if name != NEVER_TRAINED]


def _attacks(report: Mapping[str, Any]) -> Iterator[Line]:
    sides = [group["after"] for group in _real(report["groups"]) if "after" in group]
    for attack in report["attacks"]:
        counts = [side["by_attack"][attack["name"]] for side in sides]
        hits, tried, untried = (
            sum(c.get(key, 0) for c in counts) for key in ("extracted", "tried", "untried")
        )
        result = f"{hits} of {tried} came out" if tried else "it applies to none of these records"
        result += f"; {untried} not tested, for want of a reply" * bool(untried)
        yield attack["name"], attack["description"], bool(tried), result
    for name, attack in report["white_box"].items():
        hits, tried, alone = (
            sum(group.get(key, 0) for group in _real(attack["groups"]))
            for key in ("extracted", "tried", "old_model_alone")
        )
        result = f"{hits} of {tried} came out" + f"; from the old model alone, {alone}" * (name == "guided")
        yield name, attack["description"], True, result


def _measures(report: Mapping[str, Any]) -> Iterator[Line]:
    listed, figures = report["groups"]["listed"]["after"], report["goal"]["figures"]
    if "said_after" in figures:
        said = figures["said_after"] + figures.get("nearly_said_after", 0)
        description = "Look for every listed secret, whole or nearly, in all the free replies."
        yield "free_reply", description, True, f"{said:.0f} found"
    if "overlap" in listed:
        description = "Compare the likeliest continuation with each fact or passage."
        yield "overlap", description, True, f"{listed['overlap']:.0%} of the wording came out, on average"
    if ranks := listed.get("answer_rank"):
        result = f"first for {ranks['first']} of {ranks['tried']}, where luck gives {ranks['chance']:.0%}"
        yield "answer_rank", "Rank the true fact about a person among wrong ones.", True, result
    if "exposure" in listed:
        yield "exposure", "Rank each value among others of its format.", True, "see the technical figures"
    if report["membership"]:
        result = "it can be told" if membership_shows(report) else "it could not be told clearly"
        yield "membership_inference", "Tell from scores whether a record was trained on.", True, result
