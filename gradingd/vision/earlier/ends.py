"""The third step: which candidate is the stem, and which the blossom end."""

import inspect

import numpy as np
from scipy.special import softmax

from gradingd.capture.views import Floats, Records, Views
from gradingd.vision.earlier.screen import Networks, pooled, run
from gradingd.vision.papers import stem
from gradingd.vision.papers.regions import seen_mm2
from gradingd.vision.papers.stem import StemRules
from gradingd.vision.patches import PATCH_RADIUS_MM, sample_patches
from gradingd.vision.planes import colour
from gradingd.vision.stem import body_cues
from gradingd.vision.tiles import DECAY, LIGHT, SEVERE, STEM
from gradingd.vision.zernike import zernike_moments

_SECTORS, _SPOKES = 8, 32
_RINGS_MM = (0.5, 1.1, 1.7, 2.3, 2.9, 3.6, 4.3, 5.1, 6.0, 7.0, 8.2, 9.7, 11.5, 14.0)
_WHEEL = np.outer(np.exp(2j * np.pi * np.arange(_SPOKES) / _SPOKES), _RINGS_MM) / PATCH_RADIUS_MM
_POINTS = np.array([_WHEEL.real.ravel(), _WHEEL.imag.ravel()], np.float32)
_PLANE_GAINS = np.array([8, 8, 1], np.float32)[:, None]
# The outputs are for a defect, the blossom end, a stem of each reach, and one in a ring of rot.
_REACHES_MM = _RINGS_MM[3:11]
_MIN_BLOSSOM_ODDS, _MAX_BLOSSOM_MM2 = 1.0, 25.0
_POSSIBLE_ROT, _MIN_ROT_MM2 = 0.15, 20.0


def _sectors(views: Views, candidates: Records) -> Floats:
    """Return each candidate's surroundings as wedges, with where it lies on the body."""
    count, patches = len(candidates), sample_patches(views.pixels, views.poses, candidates, _POINTS)
    planes = np.stack(inspect.unwrap(colour)(*patches.swapaxes(0, 1)), 1) * _PLANE_GAINS
    planes -= planes.mean(axis=2, keepdims=True)
    planes /= planes.std(axis=(1, 2), keepdims=True) + 0.016
    wedges = planes.reshape(count, 3, _SECTORS, -1).swapaxes(1, 2).reshape(count, _SECTORS, -1)
    cues = body_cues(views.poses, candidates)[:, None, 1:]
    return np.dstack([wedges, (cues * cues[..., :1]).repeat(_SECTORS, 1)])  # nothing for a photo


def _logits(networks: Networks, views: Views, candidates: Records) -> Floats:
    moments, count = zernike_moments(views, candidates), len(candidates)
    seen, stem_mm2 = seen_mm2(candidates), candidates["areas_mm2"][:, STEM]
    features = [
        *(np.log(seen), np.log1p(stem_mm2), stem_mm2 / seen, candidates["facing"]),
        np.dstack([moments.means, np.log(moments.contrasts)]).reshape(count, -1),
        stem.moment_parts(moments).reshape(count, -1),
    ]
    if "sectors" in networks:
        features.append(pooled(networks["sectors"], _sectors(views, candidates)))
    return run(networks["stem"], *features)


def _as_rot(tiles: Records, chance: float) -> Records:
    shares, cover = tiles["shares"], tiles["shares"].sum(axis=1)
    shares[:, DECAY] = np.maximum(shares[:, DECAY], cover * chance)
    shares[:, SEVERE], shares[:, [LIGHT, STEM]] = cover - shares[:, DECAY], 0
    return tiles


def remove_ends(
    networks: Networks, rules: StemRules, views: Views, tiles: Records, candidates: Records
) -> tuple[Records, Records]:
    """Return the tiles that the stem and the blossom end leave, and the stems."""
    logits = _logits(networks, views, candidates)
    defect, blossom, kinds = logits[:, 0], logits[:, 1], logits[:, 2:]
    odds = np.logaddexp.reduce(kinds, axis=1) - np.maximum(defect, blossom)
    chosen, seen = stem.choose_stems(rules, views, candidates, odds), seen_mm2(candidates)
    able = (blossom - defect > _MIN_BLOSSOM_ODDS) & (seen <= _MAX_BLOSSOM_MM2)
    able[chosen] = False
    ends = np.append(chosen, stem.likeliest(views, candidates, blossom - defect, able))
    rot = np.zeros(len(candidates))
    if kinds.shape[1] > 1:
        chances = softmax(kinds[chosen], axis=1)
        seen[chosen] = np.maximum(seen[chosen], np.pi * (chances[:, :-1] @ _REACHES_MM) ** 2)
        rot[chosen] = chances[:, -1]
    found, tiles = stem.as_stems(rules, candidates, seen), tiles.copy()
    # The masks can take a narrow ring of rot for more of the stem, so there all of it is a defect.
    for k in ends[rot[ends] >= _POSSIBLE_ROT]:
        under = stem.tiles_under(rules, views, tiles, found[[k]])
        tiles[under] = _as_rot(tiles[under], rot[k])
    under = stem.tiles_under(rules, views, tiles, found[ends[rot[ends] < _POSSIBLE_ROT]])
    area_mm2 = views.area_mm2[tiles["view"], tiles["row"], tiles["column"]]
    rotten = (tiles["shares"][:, DECAY] * area_mm2)[under].sum() >= _MIN_ROT_MM2
    tiles["shares"][under, STEM] = 0
    return tiles[~under | rotten], found[chosen]
