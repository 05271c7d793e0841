"""How near a fruit came to another grade."""

from math import inf
from typing import NamedTuple

from gradingd.control.recipe import Limit, Recipe
from gradingd.fruit import Measurements, TaughtGrades

_NEAR_SHARE = 0.2  # of a limit on something that grows: the error of an area grows with it


class Margin(NamedTuple):
    """The distance to the limit or cut point that would most easily change a fruit's grade."""

    distance: float  # 0 on the limit, and 1 at about the error of that measurement
    limit: str  # in words, such as "nominal_light_mm2 96 <= 100"

    @property
    def is_near(self) -> bool:
        """Tell whether a second look could well give another grade."""
        return self.distance <= 1


def margin(recipe: Recipe, measured: Measurements, taught: TaughtGrades | None) -> Margin | None:
    """Return a fruit's margin, or None if it was not fully inspected or no limit bears on it."""
    if not measured.complete:
        return None
    ways: list[tuple[float, Limit]] = []
    for rank in range(len(recipe.grades)):
        limits = recipe.limits_of(rank, taught)
        failed = [limit for limit in limits if not limit.is_met(getattr(measured, limit.field))]
        if not failed:
            ways += [(_distance(limit, measured), limit) for limit in limits]
            break
        # To go up, it must meet every limit that it fails. To go down, it need only fail one.
        ways = [max((_distance(limit, measured), limit) for limit in failed)]
    distance, limit = min(ways)
    if distance == inf:
        return None
    return Margin(distance, limit.in_words(getattr(measured, limit.field)))


def _distance(limit: Limit, measured: Measurements) -> float:
    value: float | None = getattr(measured, limit.field)
    # A fruit on which nothing was found is not near a limit, even one of zero.
    if value is None or (value == 0 and limit.high < inf):
        return inf
    bound = limit.low if limit.high == inf else limit.high
    return abs(value - bound) / max(limit.near, _NEAR_SHARE * bound * limit.grows)
