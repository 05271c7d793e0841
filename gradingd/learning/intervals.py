"""Shares with their 95% intervals."""

import math
from collections.abc import Sequence

_Z = 1.959964


def wilson(hits: int, count: int) -> tuple[float, float]:
    """Return the 95% Wilson interval of a share, which stays sound near 0 and 1."""
    if not count:
        return 0.0, 1.0
    middle = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return max(middle - half, 0.0), min(middle + half, 1.0)


def mean_interval(tallies: Sequence[tuple[int, int]]) -> tuple[float, float]:
    """Return the 95% interval of the mean of several shares, each given as (hits, count).

    The Wilson intervals' two arms are added in quadrature, as in Newcombe's method.
    """
    shares = [hits / count for hits, count in tallies]
    lows, highs = zip(*(wilson(*tally) for tally in tallies), strict=True)
    total, count = sum(shares), len(shares)
    return (total - math.dist(shares, lows)) / count, (total + math.dist(shares, highs)) / count


def share(hits: int, count: int) -> str:
    """Put a share into words, such as "97.0% (970 of 1000; 95% interval 95.7–97.9)"."""
    low, high = wilson(hits, count)
    percent = f"{100 * hits / count:.1f}%" if count else "none"
    return f"{percent} ({hits} of {count}; 95% interval {100 * low:.1f}–{100 * high:.1f})"
