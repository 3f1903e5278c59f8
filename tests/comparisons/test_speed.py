import pytest

from benchmarks.speed.retraining import size_ahead


@pytest.mark.parametrize(
    ("small", "large", "size"),
    [(100, 100, 1000), (101, 110, 100 * 10 / 0.9), (120, 100, 1000), (120, 300, None)],
)
def test_the_size_from_which_fix_is_ahead_follows_the_two_runs(small, large, size):
    rows = [
        {"ordinary_tokens": tokens, "retrain_cpu_seconds": tokens, "fix_cpu_seconds": seconds}
        for tokens, seconds in ((100, small), (1000, large))
    ]
    assert size_ahead(*rows, times=10) == pytest.approx(size)
