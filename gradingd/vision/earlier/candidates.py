"""Where the stem could be, by what the masks took for one."""

import numpy as np

from gradingd.capture.body import TILE_STEP
from gradingd.capture.views import Records, Views
from gradingd.vision.papers.regions import Regions, distances_mm, seen_mm2
from gradingd.vision.papers.stem import StemRules, as_stems, is_stem_sized, sides
from gradingd.vision.tiles import STEM

_STEM_LIKE, _FAINTLY_STEM_LIKE = 0.1, 0.01  # of a tile
_MIN_STEM_LIKE_MM2, _PLAIN_STEM_MM2 = 0.5, 6.0
_FEW, _MANY = 3, 6  # more are asked about where views all round show no plain stem
_CENTRING_FLOOR = 0.2  # the pull of a blemished tile that looks nothing like a stem


def _centre(whole: Regions, candidate: np.void) -> None:
    """Shift a candidate to its blemish's middle, since only an edge may look like a stem."""
    spots, at = whole.spots, complex(candidate["u"], candidate["v"])
    apart = np.maximum(abs(spots["u"] - at.real), abs(spots["v"] - at.imag))
    near = (spots["view"] == candidate["view"]) & (apart < 4 * TILE_STEP)
    points = spots["u"][near] + 1j * spots["v"][near]
    weights = whole.cover[near] * (whole.tiles["shares"][near, STEM] + _CENTRING_FLOOR)
    for _ in range(3):
        pull = weights * np.exp(abs(points - at) ** 2 / (-2 * TILE_STEP**2))
        at += pull @ (points - at) / (pull.sum() + 1e-9)
    candidate["u"], candidate["v"] = at.real, at.imag


def _is_seen_again(rules: StemRules, views: Views, better: Records, candidate: np.void) -> bool:
    """Tell whether this is a better candidate's stem once more: a piece, or across a seam."""
    radius_mm = np.sqrt(seen_mm2(as_stems(rules, better, seen_mm2(better))) / np.pi)
    reach_mm = 2 * rules.rim_mm + radius_mm * (better["view"] != candidate["view"])
    return bool((distances_mm(views.poses, better, candidate) <= reach_mm).any())


def find_candidates(rules: StemRules, views: Views, tiles: Records) -> Records:
    """Return the places that could be the stem, the likeliest first."""
    # A stem amid rot or scars is cut out of its region.
    whole, likeness = Regions(views, tiles), tiles["shares"][:, STEM]
    peaks = whole.most(likeness)
    cut = (peaks >= _STEM_LIKE) | (seen_mm2(whole.as_candidates()) > rules.max_stem_mm2)
    least = cut * (peaks / 2).clip(_FAINTLY_STEM_LIKE, _STEM_LIKE)
    regions = Regions(views, tiles[likeness >= least[whole.owners]]).as_candidates()
    stem_mm2 = regions["areas_mm2"][:, STEM]
    able = (stem_mm2 >= _MIN_STEM_LIKE_MM2) | is_stem_sized(rules, regions)
    ranks = stem_mm2 * regions["facing"] * able
    doubtful = views.registered and not (stem_mm2 >= _PLAIN_STEM_MM2).any()
    chosen: list[int] = []
    for k in np.argsort(-ranks)[: np.count_nonzero(ranks)]:
        _centre(whole, regions[k])
        if not _is_seen_again(rules, views, regions[chosen], regions[k]):
            chosen.append(k)
        if len(chosen) == (_MANY if doubtful else _FEW) * sides(views):
            break
    return regions[chosen]
