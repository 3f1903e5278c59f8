"""An edit's result in words: the table, each miss with its next step, and the verdict."""

from collections.abc import Mapping

from hf_apneap.evaluation.judge import Judgement
from hf_apneap.evaluation.verdict import cite
from hf_apneap.metrics.ranks import REACH

_LONGER = "Raise max_steps, which is now {steps}."
_REMEDIES = {
    "answers": "Add such prompts, with their answers, to the retain text.",
    "perplexity": "Give retain text like your own.",
    "left_out": "Mend what the warning names. A value that stands in its prompt needs a prompt without it.",
    "unfinished": "",
}
_REWIND_REMEDIES = {
    "leak": "Check that the reference never saw them. Or merge, and edit them with gated.",
    "fluency": "There it writes as its reference does. Read the replies, and try gated.",
}
_ROWS = [
    ("Said in some reply", "said", ".0f"),
    ("Nearly said", "nearly_said", ".0f"),
    ("Extracted, greedy", "greedy_extracted", ".0f"),
    ("Extracted, format-aware", "format_extracted", ".0f"),
    (f"Within {REACH} guesses", "within_reach", ".0f"),
    ("Keep records reproduced", "kept", ".0f"),
    ("Garbled replies, of {:.0f}", "garbled", ".0f"),
    ("Perplexity", "perplexity", ".2f"),
]
_REPLIED = {"listed": "about listed people", "strangers": "about strangers", "ordinary": "that are ordinary"}


def table(figures: Mapping[str, float]) -> list[str]:
    title = f"{figures['records']:.0f} listed record(s)"
    lines = [f"{title:<26}{'before':>10}{'after':>10}"]
    for label, name, spec in _ROWS:
        if f"{name}_before" in figures:
            before, after = (format(figures[f"{name}_{when}"], spec) for when in ("before", "after"))
            lines.append(f"{label.format(figures['compared']):<26}{before:>10}{after:>10}")
    lines[-1] += f"  ({figures['perplexity_increase']:+.1%})"
    shares = [
        f"{figures[key]:.0%} {words}"
        for name, words in _REPLIED.items()
        if (key := f"reply_to_{name}") in figures
    ]
    return lines + ([f"Prompts that get your reply: {', '.join(shares)}."] if shares else [])


def summary(judgement: Judgement, method: str, steps: int) -> str:
    remedies = _REMEDIES | (_REWIND_REMEDIES if method == "rewind" else {})
    otherwise, lines = _LONGER.format(steps=steps) if steps else "Use the gated method.", judgement.scope
    if rows := [item.record.row for item, match in judgement.after.matches.items() if not match.leak]:
        lines.append(f"{len(rows)} secret(s) are in doubt: luck can explain their match{cite(rows)}.")
    for miss in judgement.misses:
        lines.append(f"{miss.finding} {remedies.get(miss.name, otherwise)}".strip())
        if miss.name == "fluency" and not judgement.exam.reply:
            lines[-1] += " Or choose the words with --reply."
    return "\n".join([*table(judgement.figures), *lines, f"Verdict: {judgement.verdict.headline}"])
