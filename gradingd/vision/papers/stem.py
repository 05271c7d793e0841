"""Recce et al., section 5: which region of a stem's size is the stem, and so no defect."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradingd.capture.views import Floats, Indices, Records, Views
from gradingd.vision.papers.regions import Regions, distances_mm, seen_mm2, spots_of
from gradingd.vision.planes import GREEN
from gradingd.vision.tiles import END_REACH_MM, STEM
from gradingd.vision.zernike import DISCS, ORDERS, Moments, zernike_moments

PARTS = ("Re", "Im", "Mod")
MOMENTS = [
    (plane, part, *order) for plane in ("red", "green") for part in PARTS for order in ORDERS
]
_CANDIDATES_A_SIDE = 12
_MIN_RADIUS_MM = 2.5


class StemRules(NamedTuple):
    """A model's thresholds for the stem step."""

    min_stem_mm2: float
    max_stem_mm2: float
    # The log odds that make the best candidate the stem. Views all round must show it, so they
    # need little proof. A photo may not, and a defect taken for a stem would send a fruit up: the
    # larger it is, up to `decisive_mm2`, the more proof it needs.
    min_stem_odds: float
    min_photo_stem_odds: float
    decisive_mm2: float
    # Around a stem, tiles straddle its edge; further out, its shadow and grooves leave faint ones.
    rim_mm: float
    shadow_mm: float
    shadow_cover: float


def moment_parts(moments: Moments) -> Floats:
    """Return candidates × planes × PARTS × ORDERS."""
    return np.stack([moments.real, moments.imaginary, np.hypot(moments.real, moments.imaginary)], 2)


def zernike_inputs(views: Views, candidates: Records, points: Floats = DISCS) -> Floats:
    """Return each candidate's MOMENTS, of which a stem network reads four."""
    parts = moment_parts(zernike_moments(views, candidates, points))
    return parts[:, : GREEN + 1].reshape(-1, len(MOMENTS))


def is_stem_sized(rules: StemRules, regions: Records) -> NDArray[np.bool_]:
    """Tell which regions are neither too small nor too large."""
    return (rules.min_stem_mm2 <= seen_mm2(regions)) & (seen_mm2(regions) <= rules.max_stem_mm2)


def sides(views: Views) -> int:
    """Return how many times these views may show the stem."""
    return 1 if views.registered else views.count


def find_candidates(rules: StemRules, views: Views, tiles: Records) -> Records:
    """Return the regions that could be the stem, the largest first."""
    regions = Regions(views, tiles).as_candidates()
    sized = regions[is_stem_sized(rules, regions)]
    return sized[np.argsort(-seen_mm2(sized))[: _CANDIDATES_A_SIDE * sides(views)]]


def likeliest(views: Views, candidates: Records, odds: Floats, able: NDArray[np.bool_]) -> Indices:
    """Return the best of the able candidates on each side."""
    side = candidates["view"] * (not views.registered)
    return np.array(list({side[k]: k for k in odds.argsort() if able[k]}.values()), np.intp)


def choose_stems(rules: StemRules, views: Views, candidates: Records, odds: Floats) -> Indices:
    """Return which candidates are the stem. A fruit has one, but each photo may show it again."""
    stake = (seen_mm2(candidates) / rules.decisive_mm2).clip(0.1, 1)
    least = rules.min_stem_odds if views.registered else rules.min_photo_stem_odds + np.log(stake)
    return likeliest(views, candidates, odds, odds > least)


def as_stems(rules: StemRules, found: Records, area_mm2: Floats) -> Records:
    """Return candidates as stems, which cover about these areas."""
    stems = found.copy()
    stems["areas_mm2"] = 0
    stems["areas_mm2"][:, STEM] = area_mm2.clip(np.pi * _MIN_RADIUS_MM**2, rules.max_stem_mm2)
    return stems


def tiles_under(
    rules: StemRules, views: Views, tiles: Records, stems: Records
) -> NDArray[np.bool_]:
    """Tell which tiles these stems explain, in every view that sees them."""
    faint = tiles["shares"][:, :STEM].sum(axis=1) < rules.shadow_cover
    beyond_mm, spots = np.where(faint, rules.shadow_mm, rules.rim_mm), spots_of(views, tiles)
    under = np.zeros(len(tiles), bool)
    for stem in stems:
        reach_mm = np.minimum(np.sqrt(seen_mm2(stem) / np.pi) + beyond_mm, END_REACH_MM)
        under |= distances_mm(views.poses, spots, stem) <= reach_mm
    return under


def remove_stems(
    stem_odds: Callable[[Views, Records], Floats],
    rules: StemRules,
    views: Views,
    tiles: Records,
    candidates: Records,
) -> tuple[Records, Records]:
    """Return the tiles that the stem leaves, and the stems."""
    found = candidates[choose_stems(rules, views, candidates, stem_odds(views, candidates))]
    stems = as_stems(rules, found, seen_mm2(found))
    return tiles[~tiles_under(rules, views, tiles, stems)], stems
