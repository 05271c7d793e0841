"""The second step: masks over each suspect tile, and then a review of each whole region."""

import numpy as np
from scipy.special import softmax

from gradingd.capture.body import TILE_STEP
from gradingd.capture.views import Floats, Records, Views
from gradingd.vision.earlier.screen import Networks, run, screen
from gradingd.vision.papers import masks
from gradingd.vision.papers.regions import Regions, seen_mm2
from gradingd.vision.planes import MARGIN
from gradingd.vision.tiles import BLOSSOM, DECAY, LIGHT, STEM

# The paper's five masks and three more, at four sizes.
_BAR = np.outer([-1, 1, 1, -1], np.ones(4))
_SADDLE, _TWIST = np.outer([1, 1, -1, -1], [1, 1, -1, -1]), np.outer([0, 2, -2, 0], [0, 2, -2, 0])
MASKS = np.array([*masks.MASKS, (_BAR - _BAR.T) / 2, _SADDLE, _TWIST], np.float32)
_BLOCKS = (
    masks.block_places(2, 0.5, 1),
    masks.BLOCKS,
    masks.block_places(1, MARGIN, 2),
    masks.block_places(1, MARGIN, 4),
)
_MIN_COVER = 0.06
_HEADROOM = 2.0  # the review's classes share this many times the area that the masks gave a region
_MIN_FACTOR = 0.4  # a region that would shrink further is not there
_ABSENT, _ABSENT_FROM = 5, 0.5  # the output that says so outright, if there is one


def _outlines(regions: Regions) -> list[Floats]:
    """Return each region's log spread, fill and roundness, from its moments."""
    u, v, least = regions.spots["u"].astype(float), regions.spots["v"], TILE_STEP**2 / 12
    terms = np.column_stack([u, v, u * u, u * v, v * v])
    u, v, uu, uv, vv = regions.mean(terms, regions.cover).T
    uu, uv, vv = uu - u * u + least, uv - u * v, vv - v * v + least
    size = np.sqrt((uu * vv - uv**2).clip(least**2))
    fill = regions.total(regions.cover) * TILE_STEP**2 / (4 * np.pi * size)
    return [np.log(uu + vv), fill, 2 * size / (uu + vv)]


def _region_features(regions: Regions, hidden: Floats) -> list[Floats]:
    cover, each = regions.cover, regions.as_candidates()
    count, weight = regions.total(np.ones_like(cover)), regions.total(cover)
    own = regions.total(regions.tiles["shares"][:, :BLOSSOM])
    in_view = np.eye(1 + each["view"].max(initial=0))[each["view"]]
    elsewhere = in_view @ (in_view.T @ own) - own
    shares = own / weight[:, None] + 1e-3
    return [
        *(np.log(count), regions.most(cover), regions.mean(cover, cover), np.log(shares)),
        *(weight / count, np.log(seen_mm2(each)), each["facing"], np.log1p(elsewhere.clip(0))),
        *(*_outlines(regions), shares[:, [LIGHT, DECAY, STEM]]),
        *(regions.mean(hidden, cover), regions.most(hidden)),
    ]


def _reviewed(regions: Regions, logits: Floats) -> Records:
    """Give each tile its region's classes and scale. Where the stem lies is left to the tiles."""
    present = softmax(logits, axis=1)[:, _ABSENT:].sum(axis=1, keepdims=True) <= _ABSENT_FROM
    mix = (softmax(logits[:, :_ABSENT], axis=1)[:, 1:] * present)[regions.owners]
    factor, classes = _HEADROOM * mix.sum(axis=1), mix[:, :STEM] + 1e-7
    cover, tiles = (regions.cover * factor).clip(max=1), regions.tiles.copy()
    # A little is left to the defect classes, which say what a false stem really is.
    stem = (tiles["shares"][:, STEM] / regions.cover).clip(max=0.999)
    tiles["shares"][:, :STEM] = classes * (cover * (1 - stem) / classes.sum(axis=1))[:, None]
    tiles["shares"][:, STEM] = cover * stem
    return tiles.compress(factor >= _MIN_FACTOR)


def find_tiles(networks: Networks, views: Views, flagged: tuple[int, ...]) -> Records:
    """Return the tiles of the flagged views that are not sound."""
    planes, searched, summaries, suspicion = screen(networks, views, flagged)
    places = tuple(axis[suspicion > 0] for axis in searched)
    sizes = zip((planes.cells, *planes.means.swapaxes(0, 1)), _BLOCKS, strict=False)
    responses = (masks.respond(grids, blocks, MASKS, places) for grids, blocks in sizes)
    hidden = run(networks["masks"], summaries[suspicion > 0], *responses).clip(0)
    shares = softmax(run(networks["classes"], hidden), axis=1)[:, 1:]
    found = shares.sum(axis=1) >= _MIN_COVER
    regions = Regions(views, masks.as_tiles(places, shares)[found])
    return _reviewed(regions, run(networks["review"], *_region_features(regions, hidden[found])))
