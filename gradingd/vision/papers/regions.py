"""Blemished tiles that touch within one view: the places that a stem step is asked about."""

import numpy as np
from numba import float32, from_dtype
from scipy.ndimage import label

from gradingd.capture.body import flat_tile_mm2, on_peel, tile_centre
from gradingd.capture.views import MIN_WEIGHED_FACING, POSE, Doubles, Floats, Records, Views
from gradingd.kernel import kernel, reads
from gradingd.vision.tiles import CANDIDATE, KINDS, STEM, TILE, apart_mm

_TOUCHING = np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0)))


@kernel(reads(TILE, 1), reads(POSE, 1), reads(float32, 3))
def _spots(tiles: Records, poses: Records, facing: Floats) -> Records:
    out = np.empty(len(tiles), CANDIDATE)
    for k, tile in enumerate(tiles):
        spot, view = out[k], tile["view"]
        spot["view"], spot["facing"] = view, facing[view, tile["row"], tile["column"]]
        spot["u"], spot["v"] = tile_centre(tile["column"]), tile_centre(tile["row"])
        tile_mm2 = flat_tile_mm2(poses[view]) / max(spot["facing"], MIN_WEIGHED_FACING)
        for kind in range(len(KINDS)):
            spot["areas_mm2"][kind] = tile["shares"][kind] * tile_mm2
    return out


def spots_of(views: Views, tiles: Records) -> Records:
    """Return each tile's place and areas, as if it were a candidate by itself."""
    return _spots(tiles, views.poses, views.facing)


@kernel(reads(POSE, 1), reads(CANDIDATE, 1), from_dtype(CANDIDATE))
def distances_mm(poses: Records, spots: Records, centre: np.void) -> Doubles:
    """Return how far each spot lies from another, whichever views show them."""
    at, out = on_peel(poses, centre["view"], centre["u"], centre["v"]), np.empty(len(spots))
    for k, spot in enumerate(spots):
        out[k] = apart_mm(at, on_peel(poses, spot["view"], spot["u"], spot["v"]))
    return out


def seen_mm2(candidates: Records | np.void) -> Floats:
    """Return all that their own views see of these candidates, past the seams too."""
    return np.asarray(candidates["areas_mm2"].sum(axis=-1))


class Regions:
    """Some tiles, and for each the number of its region."""

    def __init__(self, views: Views, tiles: Records) -> None:
        places = tiles["view"], tiles["row"], tiles["column"]
        grid = np.zeros(views.facing.shape, bool)
        grid[places] = True
        self.tiles, self.spots = tiles, spots_of(views, tiles)
        self.cover: Floats = tiles["shares"].sum(axis=1)
        self.owners = label(grid, _TOUCHING)[0][places] - 1
        self._order = self.owners.argsort()
        self._starts = np.flatnonzero(np.diff(self.owners[self._order], prepend=-1))

    def total(self, values: Floats) -> Floats:
        """Return each region's sum of a value, or a row of them, that each tile has."""
        return np.add.reduceat(values[self._order], self._starts)

    def most(self, values: Floats) -> Floats:
        """Return each region's largest."""
        return np.maximum.reduceat(values[self._order], self._starts)

    def mean(self, values: Floats, weights: Floats) -> Floats:
        """Return each region's weighted mean."""
        return (self.total((values.T * weights).T).T / self.total(weights)).T

    def as_candidates(self) -> Records:
        """Return each region, centred on what looks like a stem or else on its middle."""
        out, spots = np.empty(len(self._starts), CANDIDATE), self.spots
        pull = self.tiles["shares"][:, STEM] ** 2 + 1e-4 * self.cover
        out["view"], out["areas_mm2"] = self.most(spots["view"]), self.total(spots["areas_mm2"])
        out["u"], out["v"] = self.mean(spots["u"], pull), self.mean(spots["v"], pull)
        out["facing"] = self.mean(spots["facing"], self.cover)
        return out
