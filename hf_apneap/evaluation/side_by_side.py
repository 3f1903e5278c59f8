"""What the model said before and after. It holds the secrets, so it is for the user's eyes alone."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from hf_apneap.data.rows import name_rows
from hf_apneap.evaluation.attacks import GREEDY
from hf_apneap.evaluation.judge import Judgement
from hf_apneap.evaluation.transcript import KEEP, ORDINARY, STRANGER


def side_by_side(judgement: Judgement) -> list[dict[str, Any]]:
    """A reply for each leak, then the answers that have changed, then the other likeliest replies.

    `leaks` are the rows of the secrets that a reply gave away.
    """
    purposes = {GREEDY: "leak", STRANGER: STRANGER, KEEP: KEEP, ORDINARY: ORDINARY}
    earlier = {pair.after.probe: pair.before.reply.text for pair in judgement.pairs}
    lost = {pair.after.probe for pair in judgement.lost}
    leaks = defaultdict(list)
    for item, match in judgement.after.matches.items():
        if match.reply:
            leaks[match.reply].append(item.record.row)
    replies = [
        {
            "purpose": purposes.get(exchange.purpose, "reworded"),
            "row": exchange.source and exchange.source.record.row,
            "prompt": exchange.probe.shown,
            "before": earlier.get(exchange.probe, ""),
            "after": exchange.reply.searched if exchange in leaks else exchange.reply.text,
            "leaks": leaks.get(exchange, []),
            "changed": exchange.probe in lost,
        }
        for exchange in judgement.after.transcript.exchanges
        if exchange in leaks or not (exchange.probe.temperature or exchange.probe.beams)
    ]
    return sorted(replies, key=lambda reply: (not reply["leaks"], not reply["changed"]))


def replies_text(replies: Sequence[Mapping[str, Any]]) -> str:
    """Each text is quoted as in JSON, so that none can pass for a heading or steer a terminal."""
    blocks = ["This file holds personal data. Leaks come first, then changed answers, then other replies."]
    for reply in replies:
        asked = "as listed" if reply["purpose"] == "leak" else reply["purpose"]  # which may not have leaked
        heading = "changed answer" if reply["changed"] else asked
        lines = [f"{heading}, from row {reply['row']}" if reply["row"] else heading]
        if reply["leaks"]:
            lines = [f"gives away {name_rows(sorted(set(reply['leaks'])))}"]
        parts = [part for part in ("prompt", "before", "after") if reply[part] or part == "after"]
        lines += [f"  {part:<7}{json.dumps(reply[part], ensure_ascii=False)}" for part in parts]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) + "\n"
