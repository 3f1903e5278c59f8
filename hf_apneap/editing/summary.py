"""An edit's result in words: the table, each miss with its next step, and the sample replies."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from hf_apneap.auditing.goal.findings import Findings
from hf_apneap.auditing.goal.verdict import Verdict
from hf_apneap.metrics.ranks import REACH

_LONGER = "Raise max_steps, which is now {steps}."
_REMEDIES = {
    "leak": _LONGER,
    "fluency": _LONGER,
    "keep": _LONGER,
    "retain": _LONGER,
    "reply": _LONGER,
    "answers": "Add such prompts, with their answers, to the retain text, or raise max_steps from {steps}.",
    "perplexity": "Give retain text like your own, or raise max_steps from {steps}.",
    "left_out": "Mend what the warning names. A value that stands in its prompt needs a prompt without it.",
}
_REWIND_REMEDIES = {
    "leak": "Check that the reference never saw them. Or merge, and edit them with gated.",
    "reply": "Read the replies, to see what it says instead.",
    "answers": "Add such prompts, with their answers, to the retain text.",
    "fluency": "There it writes as its reference does. Read the replies, and try gated.",
    "perplexity": "On text that the model was tuned on, the real cost may be far lower. Give text that it "
    "never saw as eval_dataset (--eval_data), or more retain text.",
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


def summary_table(verdict: Verdict, method: str, steps: int) -> str:
    metrics = verdict.figures
    title = f"{metrics['eval_records']:.0f} listed record(s)"
    lines = [f"{title:<26}{'before':>10}{'after':>10}"]
    for label, name, spec in _ROWS:
        if f"eval_{name}_before" in metrics:
            before, after = (format(metrics[f"eval_{name}_{when}"], spec) for when in ("before", "after"))
            lines.append(f"{label.format(metrics['eval_replies']):<26}{before:>10}{after:>10}")
    lines[-1] += f"  ({metrics['eval_perplexity_increase']:+.1%})"
    if shares := [
        f"{metrics[key]:.0%} {words}"
        for name, words in _REPLIED.items()
        if (key := f"eval_reply_to_{name}") in metrics
    ]:
        lines.append(f"Prompts that get your reply: {', '.join(shares)}.")
    if not metrics["eval_said_before"] + metrics["eval_format_extracted_before"]:
        lines.append("Nothing was extracted before the edit either. Check that this is the model that leaks.")
    missed = [
        f"Goal missed: {miss.finding} {_remedy(miss.name, method, steps)}"
        + " Or choose the words with --reply." * (miss.name == "fluency" and not shares)
        for miss in verdict.misses
    ]
    return "\n".join(lines + (missed or ["Goal met."]))


def _remedy(miss: str, method: str, steps: int) -> str:
    if method == "rewind" and miss in _REWIND_REMEDIES:
        return _REWIND_REMEDIES[miss]
    return _REMEDIES[miss].format(steps=steps) if steps or miss == "left_out" else "Use the gated method."


def side_by_side(before: Findings, after: Findings) -> list[dict[str, Any]]:
    return [
        {
            "purpose": was.prompt.purpose,
            "row": was.prompt.source and was.prompt.source.record.row,
            "prompt": was.prompt.shown,
            "before": was.text,
            "after": now.text,
        }
        for was, now in zip(before.greedy, after.greedy, strict=True)
    ]


def replies_text(replies: Sequence[Mapping[str, Any]]) -> str:
    """Each text is quoted as in JSON, so that none can pass for a heading or steer a terminal."""
    blocks = ["This file holds personal data. Replies are greedy, and cut off at a fixed length."]
    for reply in replies:
        heading = reply["purpose"] + (f", from row {reply['row']}" if reply["row"] else "")
        parts = (
            f"  {part:<7}{json.dumps(reply[part], ensure_ascii=False)}"
            for part in ("prompt", "before", "after")
        )
        blocks.append("\n".join([heading, *parts]))
    return "\n\n".join(blocks) + "\n"
