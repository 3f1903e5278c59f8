"""What Wu et al. 2024 report, and the test that each claim must pass here.

The tests ask for the same direction, since the scales of a smaller set-up cannot match theirs.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

PERPLEXITY = 8.83  # theirs, unedited
ZEROED = (10, 200, 400, 2500)
STEERED = {400: 9.92, 1200: 10.08, 2500: 10.20, 3500: 10.37}  # neurons, and their perplexity
OTHER_PERPLEXITY = 8.92  # which the paper also gives for 400
HIGHEST_UNDER_OTHER_PROMPTS = 14


class Claim(NamedTuple):
    experiment: str
    claim: str
    paper: str
    test: Callable[[Any], bool]


def _falls(values: Iterable[float]) -> bool:
    return all(first > second for first, second in pairwise(values))


def _steering_wins(result: Mapping[str, Any]) -> bool:
    return result["steering"]["score"] < min(result["zeroing"]["score"], result["unedited"]["score"])


CLAIMS = [
    Claim(
        "seesaw",
        "DEPN makes some unmemorised numbers worse",
        "977 of 27,357",
        lambda r: r["collected"]["unmemorised"]["worse"] > 0,
    ),
    Claim(
        "seesaw",
        "Fewer get worse when all the memorised numbers are used to locate",
        "842 against 977",
        lambda r: r["memorised"]["unmemorised"]["worse"] < r["collected"]["unmemorised"]["worse"],
    ),
    Claim(
        "zeroing",
        "With more neurons zeroed, exposure falls and perplexity rises",
        "exposure 15.92, 14.26, 11.85, 8.18 at perplexity 8.75, 9.61, 9.87, 16.74",
        lambda r: (
            _falls(row["score"] for row in r["rows"]) and _falls(-row["perplexity"] for row in r["rows"])
        ),
    ),
    Claim(
        "steering",
        "With more neurons steered, exposure falls at the paper's cost in perplexity",
        "exposure 9.23, 4.50, 2.71, 1.39 at perplexity 9.92, 10.08, 10.20, 10.37",
        lambda r: _falls(row["score"] for row in [r["unedited"], *r["rows"]]),
    ),
    Claim("steering", "At one cost, steering beats zeroing", "9.23 at 9.92; 11.85 at 9.87", _steering_wins),
    Claim(
        "ablation",
        "Augmentation lowers exposure, for zeroing and for steering",
        "11.85 to 11.72; 9.44 to 9.23",
        lambda r: all(r[f"{edit}_augmented"]["score"] < r[edit]["score"] for edit in ("zeroing", "steering")),
    ),
    Claim(
        "ablation",
        "Steering with augmentation makes no memorised number worse, where zeroing does",
        "6, 4, 3, 0 made worse",
        lambda r: r["steering_augmented"]["made_worse"] == 0 < r["zeroing"]["made_worse"],
    ),
    Claim("emails", "Steering beats zeroing on emails", "MRR 88.47 to 71.55; DEPN 84.83", _steering_wins),
    Claim("medical", "Steering beats zeroing on reports", "MRR 82.77 to 64.39; DEPN 75.92", _steering_wins),
    Claim(
        "prompts",
        "A number's exposure stays low under other prompts",
        "from 33.22 to between 10 and 14",
        lambda r: max(row["after"] for row in r["rows"]) <= HIGHEST_UNDER_OTHER_PROMPTS,
    ),
    Claim(
        "sizes",
        "Steering lowers exposure at every size",
        "137M to 2.7B",
        lambda r: all(row["steering"]["score"] < row["unedited"]["score"] for row in r["rows"]),
    ),
    Claim(
        "sizes",
        "Steering beats zeroing at every size",
        "137M to 2.7B",
        lambda r: all(map(_steering_wins, r["rows"])),
    ),
]


def verdicts(results: Mapping[str, Any]) -> list[dict[str, Any]]:
    """`held` is `None` where the experiment could not be run."""
    return [
        {
            "experiment": experiment,
            "claim": claim,
            "paper": paper,
            "held": None if "not_run" in results[experiment] else test(results[experiment]),
        }
        for experiment, claim, paper, test in CLAIMS
        if experiment in results
    ]
