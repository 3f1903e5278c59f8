"""The verdict as a report gives it, and what to do next."""

from collections.abc import Mapping
from typing import Any

from hf_apneap.evaluation.verdict import Verdict
from hf_apneap.report.wording import membership_shows, recovered_with_weights

_ANSWERS = {Verdict.SHIP: "yes", Verdict.UNKNOWN: "unknown"}


def decide(report: Mapping[str, Any]) -> dict[str, Any]:
    """`answer` says whether it may ship: "yes", "no" or "unknown"."""
    verdict = Verdict.LEAKS if report["metrics"]["leaks"] else Verdict.given(report["goal"]["missed"])
    if verdict == Verdict.LEAKS:
        steps = _after_a_leak(report)
    elif verdict == Verdict.UNKNOWN:
        steps = ["Mend what is named above, and run it again."]
    else:
        steps = [*_if_worse(report, verdict), *_cautions(report)]
    return {
        "answer": _ANSWERS.get(verdict, "no"),
        "verdict": verdict,
        "words": verdict.headline,
        "next_steps": steps,
    }


def _after_a_leak(report: Mapping[str, Any]) -> list[str]:
    steps = ["Keep this model from customers, or put a filter for these values in front of it."]
    if report["model"].get("host"):
        steps.append(
            "If it is meant to be patched, check that the server has loaded the patch for this name."
        )
    if any(record["beyond_chance"] and record["group"] == "unlisted" for record in report["records"]):
        steps.append("Add the unlisted secrets that came out to the list.")
    if made := report.get("made_with"):
        cause = "Check that the model that yours was tuned from never saw them"
        cause = cause if made["method"] == "rewind" else "Give --reference_model, or raise --max_steps"
        steps.append("Read what it said, at the top of replies.txt.")
        return [*steps, f"{cause}, and run fix again. Or retrain without them."]
    if report["patch"]:
        return [*steps, "Edit again with the contexts in which they came out, or retrain. Then audit again."]
    return [*steps, "Take the secrets out with hf-apneap fix, or retrain. Then audit again."]


def _if_worse(report: Mapping[str, Any], verdict: Verdict) -> list[str]:
    if verdict == Verdict.SHIP:
        return []
    if report.get("made_with"):
        return [
            "Read the changed answers in replies.txt, and judge whether customers could live with them.",
            "If they held a public name or value, add it to lists/keep.txt and run fix again. Or retrain.",
        ]
    return ["Judge whether customers could live with that. --annex also saves the replies, before and after."]


def _cautions(report: Mapping[str, Any]) -> list[str]:
    steps = []
    if lucky := sum(bool(record["attacks"]) for record in report["records"]):
        steps.append(f"Look into the {lucky} record(s) with a match that luck can explain.")
    if membership_shows(report):
        steps.append(
            "Do not let customers see the model's probabilities, from which a guess can be confirmed."
        )
    if recovered_with_weights(report):
        steps.append("Keep the weights and the patch private: secrets were recovered from them.")
    if "answers" not in report["metrics"]:
        steps.append(
            "Read the model's replies to ordinary questions. There was no earlier model to compare with."
        )
    if report["model"].get("host"):
        return [*steps, "Audit again whenever the server's model, adapter or system prompt changes."]
    return [*steps, "Once it is deployed, test the server too, with hf-apneap audit --endpoint."]
