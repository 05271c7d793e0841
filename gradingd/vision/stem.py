"""The third step: a network on Zernike moments says which candidate is the stem.

The masks see one view at a time, so they cannot know that a fruit has just one stem and one blossom
end. Here the candidates compete, and whatever only looked like an end becomes a defect.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64, types

from gradingd.capture import body
from gradingd.capture.views import MIN_WEIGHED_FACING, POSE, Floats, Indices, Records, Views
from gradingd.kernel import inlined, kernel, reads
from gradingd.network import Network
from gradingd.vision.tiles import (
    BLOSSOM,
    CANDIDATE,
    DECAY,
    END_REACH_MM,
    KINDS,
    STEM,
    TILE,
    apart_mm,
    cover,
    tile_point,
)
from gradingd.vision.zernike import ORDERS, zernike_moments

CANDIDATES_A_SIDE = 4
_FAINTEST_END = 0.015  # of a tile
_CENTRING_MM, _CANDIDATE_MM = 5.0, 8.0  # radii
_ROUND = np.array([m == 0 for _, m in ORDERS])  # these moments keep their sign when a patch turns
BODY_CUES = 5


class EndRules(NamedTuple):
    """A model's thresholds for the stem and the blossom end."""

    min_candidate_mm2: float  # of what looks like an end
    min_stem_odds: float  # log odds
    min_blossom_odds: float
    end_radius_mm: float  # within about this of an end that is found, doubtful tiles go with it
    end_odds_gain: float  # by so many times their odds
    end_reach_mm: float  # beyond this, nothing belongs to it
    min_ring_mm2: float  # so much rot around it stays rot


@inlined
def _end_share(tile: np.void) -> float:
    return float(tile["shares"][STEM] + tile["shares"][BLOSSOM])


@kernel(reads(TILE, 1), reads(POSE, 1), reads(float32, 3), float64)
def _choose(tiles: Records, poses: Records, facing: Floats, least_mm2: float) -> Records:
    points = [tile_point(poses, tile) for tile in tiles]
    cosines = np.array([facing[t["view"], t["row"], t["column"]] for t in tiles])
    likeness = np.array([_end_share(tile) for tile in tiles]) * cosines
    out, count = np.zeros(len(poses) * CANDIDATES_A_SIDE, CANDIDATE), 0
    tried = np.zeros(1 + len(poses), np.int64)
    while len(tiles) and likeness.max() > _FAINTEST_END:
        peak = likeness.argmax()
        view, centre, found = tiles[peak]["view"], points[peak], out[count]
        for _ in range(2):
            weight, u, v = 1e-9, 0.0, 0.0
            for k, tile in enumerate(tiles):
                if tile["view"] == view and apart_mm(points[k], centre) <= _CENTRING_MM:
                    pull = _end_share(tile)
                    weight, u = weight + pull, u + pull * body.tile_centre(tile["column"])
                    v += pull * body.tile_centre(tile["row"])
            found["u"], found["v"] = u / weight, v / weight
            centre = body.on_peel(poses, view, u / weight, v / weight)
        found["view"], found["facing"] = view, cosines[peak]
        found["areas_mm2"][:] = 0
        found["elsewhere_mm2"][:] = 0
        side = body.side_of(poses, view)
        likeness[peak], tried[side] = 0, tried[side] + 1
        for k, tile in enumerate(tiles):
            near = apart_mm(points[k], centre) <= _CANDIDATE_MM
            if tile["view"] == view:
                areas_mm2 = found["areas_mm2"] if near else found["elsewhere_mm2"]
                tile_mm2 = body.flat_tile_mm2(poses[view]) / max(cosines[k], MIN_WEIGHED_FACING)
                for kind in range(len(KINDS)):
                    areas_mm2[kind] += tile["shares"][kind] * tile_mm2
            if near or tried[body.side_of(poses, tile["view"])] == CANDIDATES_A_SIDE:
                likeness[k] = 0
        count += found["areas_mm2"][STEM] + found["areas_mm2"][BLOSSOM] >= least_mm2
    return out[:count]


def find_candidates(rules: EndRules, views: Views, tiles: Records) -> Records:
    """Return the places that look most like an end, each from the view that faces it best."""
    return _choose(tiles, views.poses, views.facing, rules.min_candidate_mm2)


@kernel(reads(POSE, 1), reads(CANDIDATE, 1))
def body_cues(poses: Records, candidates: Records) -> Floats:
    """Return each candidate's viewing angle, and where it lies on the body.

    That is whether the body's depth is known, how far it is from round, its stretch towards the
    candidate, and its shear there, which is nothing on an axis. One photo tells only its outline.
    """
    out = np.zeros((len(candidates), BODY_CUES), np.float32)
    for k, candidate in enumerate(candidates):
        pose, out[k, 0] = poses[candidate["view"]], candidate["facing"]
        point, strain = body.position_mm(pose, candidate["u"], candidate["v"]), np.zeros((3, 3))
        for i, j, m in np.ndindex(3, 3, 3):
            strain[i, j] += pose["shape"][i, m] * pose["shape"][j, m]
        mean, length = np.trace(strain) / 3, apart_mm(point, (0.0, 0.0, 0.0))
        size = stretch = moved = 0.0
        for i in range(3):
            along = 0.0
            for j in range(3):
                entry = strain[i, j] / mean - (i == j)
                size, along = size + entry**2, along + entry * point[j] / length
            stretch, moved = stretch + along * point[i] / length, moved + along**2
        size, shear = np.sqrt(size) + 0.01, np.sqrt(max(moved - stretch**2, 0.0))
        out[k, 1], out[k, 2] = body.is_registered(pose), np.log(size)
        out[k, 3], out[k, 4] = stretch / size, np.log(shear / size + 0.02)
    return out


def stem_inputs(views: Views, candidates: Records) -> dict[str, Floats]:
    """Return what the stem network may read. None of it changes when the fruit turns in view."""
    moments = zernike_moments(views, candidates)
    moduli = np.sqrt(moments.real**2 + moments.imaginary**2)
    return {
        "moments": np.where(_ROUND, moments.real, moduli),
        "contrasts": moments.contrasts,
        "areas_mm2": np.ascontiguousarray(candidates["areas_mm2"]),
        "elsewhere_mm2": np.ascontiguousarray(candidates["elsewhere_mm2"]),
        "body": body_cues(views.poses, candidates),
    }


@kernel(reads(POSE, 1), reads(CANDIDATE, 1), reads(float32, 1), float64, reads(int64, 1))
def _likeliest(
    poses: Records, candidates: Records, log_odds: Floats, least: float, taken: Indices
) -> Indices:
    """Return the best candidate of each side, if it is good enough and not yet taken."""
    best = np.full(1 + len(poses), -1)
    for k in range(min(len(candidates), len(log_odds))):
        side = body.side_of(poses, candidates[k]["view"])
        if log_odds[k] > (least if best[side] < 0 else log_odds[best[side]]) and k not in taken:
            best[side] = k
    return best[best >= 0]


@kernel(
    *(reads(TILE, 1), reads(POSE, 1), reads(CANDIDATE, 1)),
    types.NamedUniTuple(float64, len(EndRules._fields), EndRules),
)
def _excuse(tiles: Records, poses: Records, ends: Records, rules: EndRules) -> Records:
    """Take away what belongs to the ends, and leave all the rest to the defects."""
    out = tiles.copy()
    places = [body.on_peel(poses, end["view"], end["u"], end["v"]) for end in ends]
    for k in range(len(out)):
        tile = out[k]
        point, shares = tile_point(poses, tile), tile["shares"]
        for number, end in enumerate(ends):
            away_mm = apart_mm(point, places[number])
            if away_mm <= min(rules.end_reach_mm, END_REACH_MM) and cover(tile) > 0:
                gain = rules.end_odds_gain * np.exp(-((away_mm / rules.end_radius_mm) ** 2))
                if end["areas_mm2"][DECAY] < rules.min_ring_mm2:
                    left = cover(tile) / (cover(tile) + gain * _end_share(tile))
                    for kind in range(STEM):
                        shares[kind] *= left
                shares[STEM:] = 0
    return out


def remove_ends(
    network: Network, rules: EndRules, views: Views, tiles: Records, candidates: Records
) -> tuple[Records, Records]:
    """Return the tiles that the stem and the blossom end leave, and the stems."""
    odds, among = network(**stem_inputs(views, candidates)), (views.poses, candidates)
    stems = _likeliest(*among, odds["stem"], rules.min_stem_odds, np.empty(0, np.int64))
    blossoms = _likeliest(*among, odds["blossom"], rules.min_blossom_odds, stems)
    ends = candidates.take(np.concatenate([stems, blossoms]))
    return _excuse(tiles, views.poses, ends, rules), ends[: len(stems)]
