"""The chats that must not be held out for a test, since an edit that is not shown them would lose them."""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import compress
from typing import Any

from hf_apneap.modeling.scoring import each_log_probs
from hf_apneap.modeling.tokens import Encoder, Text
from hf_apneap.runtime.workers import Workers


def sole_sources(
    model: Any, encoder: Encoder, retain: Sequence[Text], held_out: Collection[str], workers: Workers
) -> set[str]:
    """Those of the `held_out` chats whose answers the model knows by heart, and that no other chat has."""
    answers = {
        str(chat): (chat, tuple(turn["content"] for turn in chat if turn["role"] == "assistant"))
        for chat in retain
        if not isinstance(chat, str)
    }
    taught = {said for key, (_, said) in answers.items() if key not in held_out}
    lone = [chat for key, (chat, said) in answers.items() if key in held_out and said and said not in taught]
    windows = [encoder.encode_texts([chat])[0] for chat in lone]
    return set(map(str, compress(lone, workers.map(partial(_recited, model), windows))))


def _recited(model: Any, windows: Sequence[list[int]]) -> list[bool]:
    """But for one token, such as the line break after a turn, which many trainers leave out."""
    slips = {at: int((scores.argmax(1) != true).sum()) for at, scores, true in each_log_probs(model, windows)}
    return [slips[at] <= 1 for at in range(len(windows))]
