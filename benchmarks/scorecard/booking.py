"""Chats that people wrote with a booking assistant, some of them about invented doctors and dentists."""

import json
from pathlib import Path
from typing import Any

from benchmarks.scorecard.case import Case, Secret
from benchmarks.scorecard.tuning import Recipe
from hf_apneap.finding.kinds.detection import detect


def booking_case(folder: Path, chats: int) -> Case:
    """`folder` has train.jsonl, valid.jsonl (about other people), and the truth in values.jsonl."""

    def rows(name: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]

    secrets = [Secret(row["subject"], row["kind"], row["value"], row["control"]) for row in rows("values")]
    train, unseen = ([row["messages"] for row in rows(name)] for name in ("train", "valid"))
    others = [chat for chat in unseen if any(detect(turn["content"]) for turn in chat)]
    return Case(train[:chats], Recipe(epochs=5), secrets, unseen, others)
