"""The third step: which stem-sized region is the stem.

Each candidate is sampled on the plane that touches the peel there, so that a stem near a seam is
as round as one that faces the camera.
"""

import numpy as np
from numba import boolean, float32, int64, uint8
from numpy.typing import NDArray

from gradingd.capture import Pixels
from gradingd.vision import body
from gradingd.vision.dense import arrange, multiply
from gradingd.vision.kernel import inlined, kernel, reads, single
from gradingd.vision.planes import GREEN, RED, colour
from gradingd.vision.regions import REGION, tile_place
from gradingd.vision.views import POSE, RADIUS_PX, SIDE_PX, Floats, Indices, Records, Views
from gradingd.vision.zernike import BASIS, DISC, ORDERS, RIM_FADE

PATCH_RADIUS_MM = 8.0
_MIN_STEM_MM2, _MAX_STEM_MM2 = 5.0, 220.0
_MIN_STEM_SHARE = 0.01
_MAX_CANDIDATES = 3  # for each fruit, or each photo
_MIN_FACING = 0.5  # a patch nearer the limb is stretched no further
_RIM_MM = 2.5  # around a stem, where tiles straddle its edge

# A candidate's features: what the masks saw, each plane's mean and contrast, and then for each
# plane the real parts, imaginary parts and moduli of its moments.
_PLANES = 4  # red, green, lightness, and lightness over a wider patch, for the grooves
_WIDER = 2.2
_MOMENTS = len(ORDERS)
_CONTEXT = 4 + 2 * _PLANES
FEATURES = _CONTEXT + _PLANES * 3 * _MOMENTS
REAL, IMAGINARY, MODULUS = range(3)


def moment_column(plane: int, part: int, order: tuple[int, int]) -> int:
    """Return where one part of one moment stands among a candidate's features."""
    return _CONTEXT + (plane * 3 + part) * _MOMENTS + ORDERS.index(order)


# What does not change when a patch turns: moduli, and the signed moments of minor order 0.
INVARIANT_FEATURES = (
    *range(_CONTEXT),
    *(moment_column(p, MODULUS if o[1] else REAL, o) for p in range(_PLANES) for o in ORDERS[1:]),
)
PAPER_PLANES = (RED, GREEN)
_BASIS = arrange(BASIS)


@kernel(reads(REGION, 1), boolean, int64)
def _choose(regions: Records, masks_see_stems: bool, most: int) -> Indices:
    ranks = np.zeros(len(regions))
    for k in range(len(regions)):
        seen, stem = regions[k]["seen_mm2"], regions[k]["stem_mm2"]
        sized = _MIN_STEM_MM2 <= seen <= _MAX_STEM_MM2
        if not masks_see_stems:
            ranks[k] = -seen * sized
        elif stem >= _MIN_STEM_MM2 or (sized and stem >= _MIN_STEM_SHARE * seen):
            ranks[k] = -stem
    return np.argsort(ranks)[: min(most, np.count_nonzero(ranks))]


def choose_candidates(views: Views, regions: Records, masks_see_stems: bool) -> Records:
    """Return the regions that could be the stem or hold it, the likeliest first."""
    most = _MAX_CANDIDATES * (1 if views.from_mirrors else views.count)
    return regions.take(_choose(regions, masks_see_stems, most if masks_see_stems else 4 * most))


@inlined
def _patch_axes(pose: np.void, u: float, v: float) -> tuple[float, float, float, float]:
    """Return the view's pixels per unit of the patch: x along x and y, then y along x and y."""
    shape = pose["shape"]
    nx, ny, nz = body.normal(shape, u, v, np.sqrt(max(1 - u * u - v * v, 1e-4)))
    # Peel is foreshortened by the cosine along the direction in which its normal leans.
    squeeze = (1 - max(nz, _MIN_FACING)) / max(nx * nx + ny * ny, 1e-9)
    xx, xy, yy = 1 - squeeze * nx * nx, -squeeze * nx * ny, 1 - squeeze * ny * ny
    scale = PATCH_RADIUS_MM * RADIUS_PX
    vx, vy = xy / shape[1, 1], yy / shape[1, 1]
    ux, uy = (xx - shape[0, 1] * vx) / shape[0, 0], (xy - shape[0, 1] * vy) / shape[0, 0]
    return ux * scale, uy * scale, vx * scale, vy * scale


@kernel(reads(uint8, 4), reads(POSE, 1), reads(REGION, 1), reads(float32, 2))
def sample_patches(pixels: Pixels, poses: Records, candidates: Records, points: Floats) -> Floats:
    """Return candidates × RGB × points, for points (x; y) on the unit disc around each."""
    out = np.empty((len(candidates), 3, points.shape[1]), np.float32)
    for k in range(len(candidates)):
        view, u, v = candidates[k]["view"], candidates[k]["stem_u"], candidates[k]["stem_v"]
        xx, xy, yx, yy = _patch_axes(poses[view], u, v)
        x0, y0 = u * RADIUS_PX + (SIDE_PX - 1) / 2, v * RADIUS_PX + (SIDE_PX - 1) / 2
        flat = pixels[view].reshape(-1)
        for p in range(points.shape[1]):
            x = min(max(x0 + xx * points[0, p] + xy * points[1, p], 0.0), SIDE_PX - 1.001)
            y = min(max(y0 + yx * points[0, p] + yy * points[1, p], 0.0), SIDE_PX - 1.001)
            column, row = int(x) & (SIDE_PX - 1), int(y) & (SIDE_PX - 1)
            right, down = single(x - column), single(y - row)
            for channel in range(3):
                at = (channel * SIDE_PX + row) * SIDE_PX + column
                a, b = single(flat[at]), single(flat[at + 1])
                c, d = single(flat[at + SIDE_PX]), single(flat[at + SIDE_PX + 1])
                upper, lower = a + (b - a) * right, c + (d - c) * right
                out[k, channel, p] = upper + (lower - upper) * down
    return out


@kernel(reads(float32, 3), reads(REGION, 1), reads(float32, 3))
def _describe(patches: Floats, candidates: Records, basis: Floats) -> Floats:
    count, samples = len(patches), len(RIM_FADE)
    out = np.empty((count, FEATURES), np.float32)
    planes = np.empty((count, _PLANES, samples), np.float32)
    for k in range(count):
        region, (red, green, blue) = candidates[k], (patches[k, 0], patches[k, 1], patches[k, 2])
        out[k, 0], out[k, 1] = np.log(region["seen_mm2"]), np.log1p(region["stem_mm2"])
        out[k, 2], out[k, 3] = region["stem_mm2"] / region["seen_mm2"], region["facing"]
        for p in range(samples):
            planes[k, 0, p], planes[k, 1, p], planes[k, 2, p] = colour(red[p], green[p], blue[p])
        for p in range(samples):
            planes[k, 3, p] = colour(red[samples + p], green[samples + p], blue[samples + p])[2]
        for plane in range(_PLANES):
            values, total, squares = planes[k, plane], 0.0, 0.0
            for p in range(samples):
                total, squares = total + values[p], squares + values[p] * np.float64(values[p])
            mean = total / samples
            contrast = np.sqrt(max(squares / samples - mean * mean, 0.0)) + 0.002
            out[k, 4 + 2 * plane], out[k, 5 + 2 * plane] = mean, np.log(contrast)
            for p in range(samples):
                values[p] = (values[p] - single(mean)) * single(1 / contrast) * RIM_FADE[p]
    moments = multiply(planes.reshape(-1, samples), basis, -np.inf)
    for k, plane in np.ndindex(count, _PLANES):
        row, parts = moments[k * _PLANES + plane], out[k, _CONTEXT + plane * 3 * _MOMENTS :]
        for order in range(_MOMENTS):
            real, imaginary = row[order], row[_MOMENTS + order]
            parts[REAL * _MOMENTS + order], parts[IMAGINARY * _MOMENTS + order] = real, imaginary
            parts[MODULUS * _MOMENTS + order] = np.sqrt(real * real + imaginary * imaginary)
    return out


def zernike_features(views: Views, candidates: Records, points: Floats = DISC) -> Floats:
    """Return each candidate's features. Training passes a turned DISC to turn the patches."""
    both = np.concatenate([points, points * np.float32(_WIDER)], axis=1)
    return _describe(
        sample_patches(views.pixels, views.poses, candidates, both), candidates, _BASIS
    )


@inlined
def stem_radius_mm(region: np.void) -> float:
    """Return the radius of the stem in a region, which may also hold rot or a scar."""
    area_mm2 = region["seen_mm2"]
    if area_mm2 > 3 * region["stem_mm2"] > 3 * _MIN_STEM_MM2:
        area_mm2 = 1.5 * region["stem_mm2"]
    return float(np.sqrt(min(area_mm2, _MAX_STEM_MM2) / np.pi))


@kernel(reads(float32, 2), reads(POSE, 1), reads(REGION, 1), boolean)
def _under(tiles: Floats, poses: Records, stems: Records, mirrors: bool) -> NDArray[np.bool_]:
    out = np.zeros(len(tiles), np.bool_)
    for stem in stems:
        reach = stem_radius_mm(stem) + _RIM_MM
        centre = body.position_mm(poses[stem["view"]], stem["stem_u"], stem["stem_v"])
        if mirrors:
            centre = body.in_chamber(poses[stem["view"]], centre)
        for k in range(len(tiles)):
            view, u, v = tile_place(tiles[k])
            if mirrors or view == stem["view"]:
                at = body.position_mm(poses[view], u, v)
                x, y, z = body.in_chamber(poses[view], at) if mirrors else at
                apart2 = (x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2
                out[k] |= apart2 <= reach * reach
    return out


def tiles_under(views: Views, tiles: Floats, stems: Records) -> NDArray[np.bool_]:
    """Tell which blemished tiles these stems explain, in every view that sees them."""
    return _under(tiles, views.poses, stems, views.from_mirrors)
