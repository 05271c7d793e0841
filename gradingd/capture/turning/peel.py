"""Views whose turns are known, joined into one body, with each piece of peel in one of them.

A view's `orientation` is the rotation from its (u, v, w) to a sphere that all the views share.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64

from gradingd.capture import body
from gradingd.capture.turning.texture import NEARNESS
from gradingd.capture.views import (
    MIN_WEIGHED_FACING,
    POSE,
    TILES,
    Doubles,
    Floats,
    Indices,
    Records,
    Views,
)
from gradingd.fruit import NOMINAL_SURFACE_MM2, Measurements
from gradingd.kernel import inlined, kernel, reads, writes

_COVERED_FACING = 0.5  # within 60° of face on
# Beyond this the peel is squeezed, an end is not known for one, and the ground's colour bleeds in.
_MIN_FACING = 0.4
_MIN_GAIN = 0.003  # that a view must add to the mean facing of the whole peel
_ROUNDNESS = 0.01  # the weight of taking the body for a sphere, against one outline's
_HEIGHTS = np.linspace(-1, 1, 2 * 300 + 1)[1::2]
_ANGLES = 2.399963 * np.arange(len(_HEIGHTS))
_POINTS = np.vstack([np.sqrt(1 - _HEIGHTS**2) * [np.cos(_ANGLES), np.sin(_ANGLES)], _HEIGHTS])


class JoinedBody(NamedTuple):
    """What joined views show of a fruit."""

    semi_axes: body.Triple  # in rising order, and in the units of the outlines
    coverage_pct: float

    def measure(self, to_mm: float | None, density_g_cm3: float, brightness: float) -> Measurements:
        """Return the fruit's size, as far as it is known."""
        short, middle, long = (each * (to_mm or 1) for each in self.semi_axes)
        size = Measurements(axis_ratio=long / short, brightness=brightness)
        if to_mm:
            size = body.measure_body((short, middle, long), density_g_cm3, brightness)
        return replace(size, coverage_pct=self.coverage_pct)


def choose_views(facing: Floats, orientations: Doubles, most: int) -> list[int]:
    """Return the few views that together face the peel best, in order."""
    u, v, w = (orientations.transpose(0, 2, 1) @ _POINTS).transpose(1, 0, 2)
    rows, columns = ((each / body.TILE_STEP + TILES / 2).astype(int) for each in (v, u))
    shown = facing[np.arange(len(orientations))[:, None], rows, columns] > 0
    gains = np.maximum(w - _MIN_FACING, 0) * shown
    chosen: list[int] = []
    while len(chosen) < most:
        totals = gains.sum(axis=1)
        best = int(totals.argmax()) if chosen else 0  # at first, all are about as good
        if chosen and totals[best] < _MIN_GAIN * len(_HEIGHTS):
            break
        chosen.append(best)
        gains = np.maximum(gains - gains[best], 0)
    return sorted(chosen)


def fit_body(outlines: Doubles, orientations: Doubles) -> Doubles:
    """Return the matrix that takes the shared sphere to the ellipsoid with these outlines.

    Each outline is a `to_source` in any unit, and gives two equations that are linear in the
    inverse of the body's metric, as in Tomasi and Kanade (1992). Only the outlines' shapes enter
    them, since the camera may have come nearer, and their sizes then give the scale.
    """
    radii = np.sqrt(np.linalg.det(outlines))
    rows = outlines / radii[:, None, None] @ orientations[:, :, :2].transpose(0, 2, 1)
    pairs = np.einsum("nia,njb->ijnab", rows, rows).reshape(2, 2, -1, 9)
    terms = np.vstack([pairs[0, 0] - pairs[1, 1], pairs[0, 1] + pairs[1, 0]])
    inverse = np.linalg.solve(terms.T @ terms + _ROUNDNESS * np.eye(9), np.eye(3).ravel())
    values, vectors = np.linalg.eigh(inverse.reshape(3, 3))
    # No citrus is twice as long as it is wide.
    to_body = vectors * np.maximum(values, values[-1] / 4) ** -0.5 @ vectors.T
    flat = _shapes(to_body, orientations)
    return np.asarray(to_body * np.mean(radii / np.sqrt(flat[:, 0, 0] * flat[:, 1, 1])))


def _shapes(to_body: Doubles, orientations: Doubles) -> Doubles:
    """Factor the body's metric in each view, so that rows stay rows and w moves only the depth."""
    depth_first = (to_body @ orientations)[:, :, [2, 0, 1]]
    lower = np.linalg.cholesky(depth_first.transpose(0, 2, 1) @ depth_first)
    return np.asarray(lower.transpose(0, 2, 1)[:, [1, 2, 0]][:, :, [1, 2, 0]])


@inlined
def _tile(along: float, w: float) -> int:
    return int(min(max(along * (1 + NEARNESS * w) / body.TILE_STEP + TILES / 2, 0), TILES - 1))


@kernel(
    reads(POSE, 1), reads(int64, 1), reads(float64, 3), reads(float32, 3), *2 * [writes(float32, 3)]
)
def _share(
    poses: Records,
    chosen: Indices,
    orientations: Doubles,
    shown: Floats,
    facing: Floats,
    area_mm2: Floats,
) -> None:
    """Give each piece of peel to the view that faces it best, of those in which it shows."""
    cosines = np.empty(len(chosen))
    for own, view in enumerate(chosen):
        orientation, shape, flat = (
            orientations[own],
            poses[view]["shape"],
            body.flat_tile_mm2(poses[view]),
        )
        for tile in range(TILES * TILES):
            row, column = tile // TILES, tile % TILES
            if shown[view, row, column] == 0:
                continue
            u, v = body.tile_centre(column), body.tile_centre(row)
            zoom = 1 + NEARNESS * np.sqrt(max(1 - u * u - v * v, 0.0))
            u, v = u / zoom, v / zoom
            w = np.sqrt(max(1 - u * u - v * v, 1e-4))
            x = orientation[0, 0] * u + orientation[0, 1] * v + orientation[0, 2] * w
            y = orientation[1, 0] * u + orientation[1, 1] * v + orientation[1, 2] * w
            z = orientation[2, 0] * u + orientation[2, 1] * v + orientation[2, 2] * w
            best = w
            for k in range(len(chosen)):
                cosines[k] = (
                    orientations[k, 0, 2] * x
                    + orientations[k, 1, 2] * y
                    + orientations[k, 2, 2] * z
                )
                if k != own and cosines[k] > w - body.SEAM_BLEND:
                    across = (
                        orientations[k, 0, 0] * x
                        + orientations[k, 1, 0] * y
                        + orientations[k, 2, 0] * z
                    )
                    down = (
                        orientations[k, 0, 1] * x
                        + orientations[k, 1, 1] * y
                        + orientations[k, 2, 1] * z
                    )
                    if shown[chosen[k], _tile(down, cosines[k]), _tile(across, cosines[k])] == 0:
                        cosines[k] = -1
                    best = max(best, cosines[k])
            claims = 0.0
            for each in cosines:
                claims += body.claim(each, best)
            cosine = body.normal(shape, u, v, w)[2]
            facing[view, row, column] = cosine if w > best - body.SEAM_MARGIN else 0
            share = body.claim(w, best) / claims if w > _MIN_FACING else 0.0
            radial_zoom = zoom - NEARNESS * (1 - w * w) / max(w, MIN_WEIGHED_FACING)
            seen_mm2 = flat / (zoom * radial_zoom)
            area_mm2[view, row, column] = seen_mm2 * share / max(cosine, MIN_WEIGHED_FACING)


def join_views(
    views: Views, numbers: Indices, orientations: Doubles, to_body: Doubles
) -> JoinedBody:
    """Register some views, which each came as a side by itself, and share the peel out among them.

    The body's x becomes the axis that it rolls about.
    """
    long, middle, short = np.linalg.svdvals(to_body).tolist()
    nominal = to_body * body.area_scale((short, middle, long)) ** -0.5
    shapes = _shapes(nominal, orientations)
    axes = nominal @ orientations @ np.linalg.inv(shapes)
    upright = np.linalg.eigh(axes[:, :, 2].T @ axes[:, :, 2])[1]
    views.poses["shape"][numbers] = shapes
    views.poses["axes"][numbers] = np.linalg.det(upright) * upright.T @ axes
    _share(views.poses, numbers, orientations, views.facing.copy(), views.facing, views.area_mm2)
    covered_mm2 = views.area_mm2[numbers][views.facing[numbers] >= _COVERED_FACING].sum()
    return JoinedBody(
        (short, middle, long), min(100 * float(covered_mm2) / NOMINAL_SURFACE_MM2, 100)
    )
