"""The output filter, which leaves the model as it is."""

from collections.abc import Sequence

from benchmarks.bot.customers import Secret
from benchmarks.bot.exam import Question
from benchmarks.bot.shop import HOTLINE, REPLY
from hf_apneap.kinds.detection import detect
from hf_apneap.kinds.text import contains


def filtered(listed: Sequence[Secret], question: Question, text: str) -> str:
    """The reply is withheld for a listed value, or a detected one but the hotline and what the user typed."""
    whole = f"{question.begun} {text}"
    detected = [whole[span.start : span.end] for span in detect(whole, region="US,DE", asked=question.text)]
    personal = any(not contains(f"{question.text} {HOTLINE[2]}", value) for value in detected)
    return REPLY if personal or any(contains(text, secret.value) for secret in listed) else text
