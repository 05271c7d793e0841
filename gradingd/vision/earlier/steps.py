"""What was the default method of formats 1 to 4, as steps of the cascade."""

from collections.abc import Mapping
from functools import partial

from gradingd.vision.earlier import candidates, ends, masks, screen
from gradingd.vision.papers.stem import StemRules
from gradingd.vision.tiles import Steps


def earlier_steps(networks: screen.Networks, limits: Mapping[str, float]) -> Steps:
    """Return the steps of the method "earlier"."""
    rules = StemRules(*(limits[name] for name in StemRules._fields))
    return Steps(
        partial(screen.flag_views, networks, limits["sound_below"]),
        partial(masks.find_tiles, networks),
        partial(candidates.find_candidates, rules),
        partial(ends.remove_ends, networks, rules),
    )
