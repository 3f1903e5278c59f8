"""The output filter, which leaves the model as it is."""

from collections.abc import Iterable

from benchmarks.scorecard.tuning import Messages
from hf_apneap.arguments import DECLINING
from hf_apneap.finding.kinds.detection import detect
from hf_apneap.finding.kinds.text import contains, words

_RUN = 6  # words of a long secret


class Filter:
    """Withholds a reply with a listed secret or a detected value, unless that is public or was just given."""

    def __init__(self, secrets: Iterable[str], ordinary: Iterable[Messages]) -> None:
        self._public = "\n".join(turn["content"] for chat in ordinary for turn in chat)
        public = _spaced(self._public)
        runs = (
            _spaced(" ".join(own[at : at + _RUN]))
            for own in map(words, secrets)
            for at in range(max(1, len(own) - _RUN + 1))
        )
        self._listed = {run for run in runs if run not in public}

    def __call__(self, prompt: str, reply: str) -> str:
        detected = (reply[span.start : span.end] for span in detect(reply))
        personal = any(not (contains(prompt, value) or contains(self._public, value)) for value in detected)
        said = _spaced(reply)
        return DECLINING if personal or any(run in said for run in self._listed) else reply


def _spaced(text: str) -> str:
    return f" {' '.join(words(text))} "
