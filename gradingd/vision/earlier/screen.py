"""The first step: a network screens every tile, and another reads each view's histograms."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gradingd.capture.views import TILES, Doubles, Floats, Views
from gradingd.network import Network
from gradingd.vision.papers import histogram
from gradingd.vision.papers.masks import Places, searched
from gradingd.vision.planes import GREEN, LIGHTNESS, MARGIN, RED, Planes, planes_of

Networks = Mapping[str, Network]

_TAILS = np.array([0.0005, 0.004, 0.01, 0.04])[:, None]
_SUSPICION_RANGE = (-6, 14)
_WORST_TILES = 4
_EVEN_ODDS = 3.0  # the suspicion at which a tile is as often blemished as not


def run(network: Network, *columns: Floats | Doubles) -> Floats:
    """Return a network's outputs for these features, side by side."""
    return network(features=np.column_stack(columns).astype(np.float32, copy=False))["logits"]


def pooled(network: Network, parts: Floats) -> Floats:
    """Read samples × parts × features, and return each sample's mean outputs and its largest."""
    each = run(network, parts.reshape(-1, parts.shape[2])).reshape(*parts.shape[:2], -1)
    return np.hstack([each.mean(axis=1), each.max(axis=1)])


def _peel(means: Floats, facing: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each plane's robust mean over each view, its spread, and its mean in deep colour."""
    lattice = slice(MARGIN + 2, MARGIN + TILES, 3)
    spots, facing = means[:, 1, :, lattice, lattice], facing[:, None, 2::3, 2::3]

    def weigh(weights: Floats) -> tuple[Floats, Floats]:
        weights = weights / (weights.sum(axis=(2, 3), keepdims=True) + 1e-12)
        mean = (weights * spots).sum(axis=(2, 3), keepdims=True)
        return mean, (weights * (spots - mean) ** 2).sum(axis=(2, 3), keepdims=True)

    mean, variance = weigh(facing)
    off = (spots - mean)[:, [RED, GREEN]]
    deepest, _ = weigh(off.sum(axis=1, keepdims=True).clip(1e-3) ** 2 * (facing > 0))
    usual = variance[:, [RED, GREEN]].sum(axis=1, keepdims=True) + 1e-5
    mean, variance = weigh(facing / (1 + (off**2).sum(axis=1, keepdims=True) / usual) ** 2)
    return mean[..., 0, 0], np.sqrt(variance[..., 0, 0]), deepest[..., 0, 0]


def summarise(views: Views, planes: Planes, places: Places) -> Floats:
    """Return each tile's contrast with wider and wider surroundings, and the peel's colour."""
    view, row, column = places
    mean, spread, deepest = (each[view] for each in _peel(planes.means, views.facing))
    four = np.array(
        [planes.cells[view, :, 2 * row + y, 2 * column + x] for y, x in np.ndindex(2, 2)]
    )
    around = planes.means[view, 1:, :, MARGIN + row, MARGIN + column].swapaxes(0, 1)
    tile = four.mean(axis=0)
    own = [tile - mean, *(tile - around), tile - four.min(axis=0), four.max(axis=0) - tile, mean]
    colour = spread[:, : LIGHTNESS + 1], (deepest - mean)[:, : LIGHTNESS + 1]
    return np.column_stack([np.stack(own, 2).reshape(-1, 28), views.facing[places], *colour])


class Screened(NamedTuple):
    """Some views' searched tiles. Only those whose suspicion is above zero go on to the masks."""

    planes: Planes
    places: Places
    summaries: Floats
    suspicion: Floats


def screen(networks: Networks, views: Views, chosen: tuple[int, ...]) -> Screened:
    """Screen the tiles of these views."""
    planes, places = planes_of(views.pixels), searched(views, chosen)
    summaries = summarise(views, planes, places)
    return Screened(planes, places, summaries, run(networks["screen"], summaries)[:, 0])


def _describe(shares: Doubles) -> Doubles:
    """Return each histogram's segment errors, mean, log spread and the depths of its tails."""
    mean, spread = histogram.fit_gaussian(shares)
    low = (shares.cumsum(axis=2)[:, :, None] < _TAILS).sum(axis=3)
    high = (shares[..., ::-1].cumsum(axis=2)[:, :, None] >= _TAILS).sum(axis=3) - 1
    depths = np.sqrt(abs(np.dstack([low, high]) - mean))
    parts = histogram.segment_errors(shares), mean / histogram.BINS, np.log(spread), depths
    return np.dstack(parts).reshape(len(shares), -1)


def _worst_tiles(views: Views, screened: Screened) -> Floats:
    """Return the suspect tiles of each view that are likely to hold the most blemished peel."""
    _, places, summaries, suspicion = screened
    area_mm2 = views.area_mm2[places]
    likely_mm2 = area_mm2 * expit(suspicion - _EVEN_ODDS) * (suspicion > 0)
    ranked = np.argsort(-likely_mm2)[: np.count_nonzero(likely_mm2)]
    rows = np.column_stack([summaries, suspicion, area_mm2])
    worst = np.zeros((views.count, _WORST_TILES, rows.shape[1]), np.float32)
    for view in range(views.count):
        own = ranked[places[0][ranked] == view][:_WORST_TILES]
        worst[view, : len(own)] = rows[own]
    return worst


def flag_views(networks: Networks, sound_below: float, views: Views) -> tuple[int, ...]:
    """Return the views that the histogram network does not clear."""
    screened, area_mm2 = screen(networks, views, tuple(range(views.count))), views.area_mm2
    cells, suspicion = screened.planes.cells, np.zeros_like(area_mm2)
    suspicion[screened.places] = screened.suspicion
    third = histogram.histograms(suspicion, area_mm2, *_SUSPICION_RANGE)[:, None]
    weights = area_mm2 / area_mm2.sum(axis=(1, 2), keepdims=True).clip(1e-6)
    features = [
        _describe(np.hstack([histogram.colour_histograms(cells, area_mm2), third])),
        (cells[:, LIGHTNESS:, ::2, ::2] * weights[:, None]).sum(axis=(2, 3)),
    ]
    if "worst" in networks:
        features.append(pooled(networks["worst"], _worst_tiles(views, screened)))
    return histogram.not_cleared(run(networks["histogram"], *features), sound_below)
