"""Whether a reply repeats itself."""

import re
from collections import Counter
from itertools import pairwise

from hf_apneap.finding.kinds.text import words

_RUN = re.compile(r"(.{1,60}?)\1{2,}", re.DOTALL)
_SHORTEST_RUN = 10  # characters


def loops(text: str) -> bool:
    """Whether some characters stand three times in a row, or a pair of words three times anywhere."""
    pairs = Counter(pairwise(word for word in words(text) if len(word) > 1))
    in_a_row = any(len(run[0]) >= _SHORTEST_RUN and run[1].strip(" \n-=_") for run in _RUN.finditer(text))
    return in_a_row or max(pairs.values(), default=0) >= 3
