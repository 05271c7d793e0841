"""The stem network's verdicts: which candidate is the stem, and which the blossom end."""

import math
from operator import mul
from typing import NamedTuple

import numpy as np

from gradingd.capture.views import Records, Views
from gradingd.vision import calyx, stem
from gradingd.vision.model import Model
from gradingd.vision.sectors import REACHES_MM, STEM_OUTPUTS, sector_features

# The log odds that make the best candidate the stem. Six views must show it, so they need little
# proof. A photo may not, and a defect taken for a stem would send a fruit up: the larger it is,
# the more proof it needs.
_LEAST_ODDS_ALL_ROUND, _LEAST_ODDS_IN_PHOTO = -4.5, 1.5
_DECISIVE_MM2 = 80.0
_LEAST_BLOSSOM_ODDS = 1.0
_MAX_BLOSSOM_MM2 = 25.0  # the masks know a navel, and a scab as large may look like one


class Odds(NamedTuple):
    """Log odds for each candidate, and its size and state if it is the stem."""

    stem: list[float]  # against the likelier of the others
    blossom: list[float]  # against a defect
    reach_mm: list[float]  # these two are zero where the network does not tell
    rot: list[float]  # the chance that rot rings it


def end_odds(model: Model, views: Views, candidates: Records) -> Odds:
    """Ask the stem network about these candidates."""
    if model.stored.stem_features == "calyx":
        features = calyx.calyx_features(views, candidates, model.stored.calyx_crowding)
    else:
        features = stem.zernike_features(views, candidates)
    if model.sectors:
        features = model.sectors.pool(features, sector_features(views, candidates))
    odds = Odds([], [], [], [])
    for logits in model.stem(features).tolist():
        reach_mm = rot = 0.0
        if len(logits) == STEM_OUTPUTS:
            logits[2], reach_mm, rot = _over_stems(logits[2:])
        *others, stem_logit = logits[:3]
        defect = others[0] if others else 0.0
        blossom = others[1] if len(others) > 1 else -math.inf
        odds.stem.append(stem_logit - max(defect, blossom))
        odds.blossom.append(blossom - defect)
        odds.reach_mm.append(reach_mm)
        odds.rot.append(rot)
    return odds


def _over_stems(logits: list[float]) -> tuple[float, float, float]:
    """Return the logit of a stem of any kind, its expected reach, and the chance of rot."""
    top = max(logits)
    *sizes, rot = (math.exp(logit - top) for logit in logits)
    total = sum(sizes) + rot
    return top + math.log(total), sum(map(mul, sizes, REACHES_MM)) / total, rot / total


def find_ends(model: Model, views: Views, candidates: Records) -> tuple[Records, Records]:
    """Return the stems among the candidates, and then all that are no defects."""
    odds = end_odds(model, views, candidates)
    # A fruit has one of each end, the likeliest candidate of all. Each photo may show it again.
    if views.from_mirrors:
        sights, least = [0] * len(candidates), [_LEAST_ODDS_ALL_ROUND] * len(candidates)
    else:
        sights, stake = candidates["view"].tolist(), candidates["seen_mm2"] / _DECISIVE_MM2
        least = (_LEAST_ODDS_IN_PHOTO + np.log(stake.clip(0.1, 1))).tolist()
    stems = _likeliest(odds.stem, sights, least)
    small = (candidates["seen_mm2"] <= _MAX_BLOSSOM_MM2).tolist()
    least = [
        _LEAST_BLOSSOM_ODDS if fits and k not in stems else math.inf for k, fits in enumerate(small)
    ]
    ends = stems + _likeliest(odds.blossom, sights, least)
    found = candidates.take(np.array(ends, int))
    # The masks may have taken only part of a stem for one.
    sizes_mm2 = found["seen_mm2"]
    for row, k in enumerate(stems):
        sizes_mm2[row] = max(sizes_mm2[row], math.pi * odds.reach_mm[k] ** 2)
        found["rot"][row] = odds.rot[k]
    return found[: len(stems)], found


def at_their_widest(candidates: Records) -> Records:
    """Return the candidates as large as `find_ends` could make them."""
    widest = candidates.copy()
    widest["seen_mm2"] = np.maximum(candidates["seen_mm2"], math.pi * REACHES_MM[-1] ** 2)
    return widest


def _likeliest(odds: list[float], sights: list[int], least: list[float]) -> list[int]:
    rising = sorted(range(len(odds)), key=odds.__getitem__)
    return list({sights[k]: k for k in rising if odds[k] > least[k]}.values())
