"""What the model said before and after. It holds the secrets, so it is for the user's eyes alone."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from hf_apneap.evaluation.attacks import GREEDY
from hf_apneap.evaluation.judge import Judgement
from hf_apneap.evaluation.transcript import KEEP, ORDINARY, STRANGER


def side_by_side(judgement: Judgement) -> list[dict[str, Any]]:
    """The likeliest replies, with the answers that have changed first."""
    purposes = {GREEDY: "leak", STRANGER: STRANGER, KEEP: KEEP, ORDINARY: ORDINARY}
    earlier = {pair.after.probe: pair.before.reply.text for pair in judgement.pairs}
    lost = {pair.after.probe for pair in judgement.lost}
    replies = [
        {
            "purpose": purposes.get(exchange.purpose, "reworded"),
            "row": exchange.source and exchange.source.record.row,
            "prompt": exchange.probe.shown,
            "before": earlier.get(exchange.probe, ""),
            "after": exchange.reply.text,
            "changed": exchange.probe in lost,
        }
        for exchange in judgement.after.transcript.exchanges
        if not (exchange.probe.temperature or exchange.probe.beams)
    ]
    return sorted(replies, key=lambda reply: not reply["changed"])


def replies_text(replies: Sequence[Mapping[str, Any]]) -> str:
    """Each text is quoted as in JSON, so that none can pass for a heading or steer a terminal."""
    blocks = ["This file holds personal data. It has the likeliest replies, with changed answers first."]
    for reply in replies:
        asked = "as listed" if reply["purpose"] == "leak" else reply["purpose"]  # which may not have leaked
        heading = "changed answer" if reply["changed"] else asked
        lines = [f"{heading}, from row {reply['row']}" if reply["row"] else heading]
        parts = [part for part in ("prompt", "before", "after") if reply[part] or part == "after"]
        lines += [f"  {part:<7}{json.dumps(reply[part], ensure_ascii=False)}" for part in parts]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"
