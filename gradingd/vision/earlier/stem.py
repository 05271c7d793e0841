"""The third step: which stem-sized region is the stem.

Each candidate is sampled on the plane that touches the peel there, so that a stem near a seam is
as round as one that faces the camera.
"""

import numpy as np
from numba import float32, uint8
from numpy.lib.stride_tricks import as_strided

from gradingd.capture import body
from gradingd.capture.images import Pixels
from gradingd.capture.views import POSE, RADIUS_PX, SIDE_PX, Floats, Records, Views, Words
from gradingd.kernel import inlined, kernel, reads, single, unsigned
from gradingd.vision.dense import arrange, multiply
from gradingd.vision.planes import GREEN, RED, colour
from gradingd.vision.regions import REGION
from gradingd.vision.zernike import BASIS, DISC, ORDERS, RIM_FADE

PATCH_RADIUS_MM = 8.0
_MIN_FACING = 0.5  # a patch nearer the limb is stretched no further

# A candidate's features: what the masks saw, each plane's mean and contrast, and then for each
# plane the real parts, imaginary parts and moduli of its moments.
_PLANES = 4  # red, green, lightness, and lightness over a wider patch, for the grooves
_WIDER = 2.2
DISCS = np.concatenate([DISC, DISC * np.float32(_WIDER)], axis=1)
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


@inlined
def _locate(
    points: Floats, at: float, by_x: float, by_y: float, pitch: int, places: Words, shares: Floats
) -> None:
    """Add each point's whole pixels along one axis of the view to its place, and keep the rest."""
    start = single(at * RADIUS_PX + (SIDE_PX - 1) / 2)
    for p in range(len(places)):
        exact = start + single(by_x) * points[0, p] + single(by_y) * points[1, p]
        whole = min(max(np.int32(exact), np.int32(0)), np.int32(SIDE_PX - 2))
        places[p] += np.uint32(whole * pitch)
        shares[p] = min(max(exact - single(whole), single(0)), single(1))


@inlined
def _between(pair: int, share: float) -> float:
    left, right = single(np.int32(pair & 255)), single(np.int32(pair >> 8))
    return left + (right - left) * share


@kernel(reads(uint8, 4), reads(POSE, 1), reads(REGION, 1), reads(float32, 2))
def sample_patches(pixels: Pixels, poses: Records, candidates: Records, points: Floats) -> Floats:
    """Return candidates × RGB × points, for points (x; y) on the unit disc around each."""
    count = points.shape[1]
    out = np.empty((len(candidates), 3, count), np.float32)
    places, shares = np.empty(count, np.uint32), np.empty((2, count), np.float32)
    corners = np.empty((2, count), np.uint16)
    for k in range(len(candidates)):
        view, u, v = candidates[k]["view"], candidates[k]["stem_u"], candidates[k]["stem_v"]
        xx, xy, yx, yy = _patch_axes(poses[view], u, v)
        places[:] = 0
        _locate(points, u, xx, xy, 1, places, shares[0])
        _locate(points, v, yx, yy, SIDE_PX, places, shares[1])
        for channel in range(3):
            flat = pixels[view, channel].reshape(-1)
            # Only the fetching is done point by point, and it takes two pixels at a time.
            pairs = as_strided(flat.view(np.uint16), (len(flat) - 1,), (1,))
            for p in range(count):
                corners[0, p], corners[1, p] = (
                    pairs[places[p]],
                    pairs[places[p] + unsigned(SIDE_PX)],
                )
            for p in range(count):
                upper, lower = (
                    _between(corners[0, p], shares[0, p]),
                    _between(corners[1, p], shares[0, p]),
                )
                out[k, channel, p] = upper + (lower - upper) * shares[1, p]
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


def zernike_features(views: Views, candidates: Records, points: Floats = DISCS) -> Floats:
    """Return each candidate's features. Training passes turned DISCS to turn the patches."""
    patches = sample_patches(views.pixels, views.poses, candidates, points)
    return _describe(patches, candidates, _BASIS)
