"""The pattern of a view's peel on a small disc, and how well two such discs agree.

A view's outline is a circle, so any ellipsoid looks like a sphere in it, and one rotation of that
sphere takes every point of one view to its place in another. That rotation is the `turn`.
"""

import numpy as np
from numba import float32, float64, uint8

from gradingd.capture.images import Pixels
from gradingd.capture.views import RADIUS_PX, SIDE_PX, Doubles, Floats
from gradingd.kernel import inlined, kernel, reads, single, unsigned, writes

_SIDE = SIDE_PX // 2
_RADIUS = RADIUS_PX / 2
_REACH = 0.87  # of the radius; further out the peel is too steep
_MIN_FACING = (1 - _REACH**2) ** 0.5
_LOGS = np.log(np.arange(4 * 255 + 1) + 40, dtype=np.float32)
_OFFSETS = np.arange(_SIDE) + (1 - _SIDE) / 2
_RINGS = np.hypot(_OFFSETS[:, None], _OFFSETS).round().astype(np.uint8).ravel()
_RING_SIZES = np.bincount(_RINGS).astype(np.float32)
_INSIDE = (_RINGS < _REACH * _RADIUS + 1).astype(np.float32)
# Contrast counts less and less beyond this many times the mean, so that no one spot decides.
_SOFTNESS = 2.0


def _spiral(count: int) -> Floats:
    """Return u, v and w of points that lie evenly on the disc."""
    radii, angles = _REACH * np.sqrt((np.arange(count) + 0.5) / count), 2.399963 * np.arange(count)
    points = radii * np.cos(angles), radii * np.sin(angles), np.sqrt(1 - radii**2)
    return np.array(points, np.float32)


_FEW, _MANY = _spiral(320), _spiral(1280)


@inlined
def _blur(values: Floats, step: int, scratch: Floats, out: Floats) -> None:
    """Weigh 3×3 values that lie `step` apart. Rows run into each other only beyond the disc."""
    for source, target, pitch in ((values, scratch, step), (scratch, out, step * _SIDE)):
        middle, after, written = source[pitch:], source[2 * pitch :], target[pitch:]
        for k in range(pitch):
            target[k], target[-1 - k] = source[k], source[-1 - k]
        for k in range(len(after)):
            written[k] = (source[k] + after[k]) * single(0.25) + middle[k] * single(0.5)


@inlined
def _band(sharp: Floats, soft: Floats, out: Floats) -> None:
    """Write the detail between two blurs, without the rings that the limb's shade leaves."""
    rings, contrast = np.zeros(len(_RING_SIZES), np.float32), single(0)
    for k in range(len(out)):
        rings[_RINGS[k]] += sharp[k] - soft[k]
    for ring in range(len(rings)):
        rings[ring] /= _RING_SIZES[ring]
    for k in range(len(out)):
        out[k] = (sharp[k] - soft[k] - rings[_RINGS[k]]) * _INSIDE[k]
        contrast += abs(out[k])
    knee = single(_SOFTNESS * contrast / (np.pi * (_REACH * _RADIUS) ** 2) + 1e-5)
    for k in range(len(out)):
        out[k] /= np.sqrt(out[k] * out[k] + knee * knee)


@kernel(reads(uint8, 3))
def texture_of(planes: Pixels) -> Floats:
    """Return the fine and the coarse pattern of one view, from the logarithm of its green."""
    blurs, out = np.empty((6, _SIDE**2), np.float32), np.empty((2, _SIDE**2), np.float32)
    for y in range(_SIDE):
        upper, lower = planes[1, 2 * y], planes[1, 2 * y + 1]
        for x in range(_SIDE):
            four = upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]
            blurs[0, y * _SIDE + x] = _LOGS[four]
    for level in range(3):
        _blur(blurs[level], 1 << level, blurs[5], blurs[level + 1])
    _band(blurs[1], blurs[2], out[0])
    _band(blurs[2], blurs[3], out[1])
    return out


@inlined
def _sample(disc: Floats, points: Floats, turn: Doubles, places: Floats, out: Floats) -> None:
    """Read a disc where a turn takes some points. Those that it takes out of sight read zero."""
    a, b, c = single(turn[0, 0]), single(turn[0, 1]), single(turn[0, 2])
    d, e, f = single(turn[1, 0]), single(turn[1, 1]), single(turn[1, 2])
    g, h, i = single(turn[2, 0]), single(turn[2, 1]), single(turn[2, 2])
    us, vs, ws, xs, ys = points[0], points[1], points[2], places[0], places[1]
    for k in range(len(out)):
        seen = g * us[k] + h * vs[k] + i * ws[k] > single(0)
        x = (a * us[k] + b * vs[k] + c * ws[k]) * single(_RADIUS) + single((_SIDE - 1) / 2)
        y = (d * us[k] + e * vs[k] + f * ws[k]) * single(_RADIUS) + single((_SIDE - 1) / 2)
        xs[k], ys[k] = x if seen else single(0), y if seen else single(0)
    for k in range(len(out)):
        left, top = np.int32(xs[k]), np.int32(ys[k])
        x, y, at = xs[k] - single(left), ys[k] - single(top), top * _SIDE + left
        first, second = disc[unsigned(at)], disc[unsigned(at + _SIDE)]
        first += (disc[unsigned(at + 1)] - first) * x
        second += (disc[unsigned(at + _SIDE + 1)] - second) * x
        out[k] = first + (second - first) * y


@inlined
def _correlation(first: Floats, second: Floats) -> float:
    both = one = other = single(1e-6)
    for k in range(len(first)):
        both += first[k] * second[k]
        one, other = one + first[k] * first[k], other + second[k] * second[k]
    return float((both - single(1e-6)) / np.sqrt(one * other))


@inlined
def _nudge(turn: Doubles, axis: int, angle: float, out: Doubles) -> None:
    """Write a turn that starts with a little more about one axis."""
    cos, sin, j, k = np.cos(angle), np.sin(angle), (axis + 1) % 3, (axis + 2) % 3
    for i in range(3):
        one, other = turn[i, j], turn[i, k]
        out[i, axis] = turn[i, axis]
        out[i, j], out[i, k] = cos * one + sin * other, cos * other - sin * one


@kernel(reads(float32, 2), reads(float64, 3))
def turned(texture: Floats, turns: Doubles) -> Floats:
    """Return the coarse pattern where each turn takes the same few points.

    The product of two rows is their correlation.
    """
    count = _FEW.shape[1]
    places, out = np.empty((2, count), np.float32), np.empty((len(turns), count), np.float32)
    for trial in range(len(turns)):
        row, squares = out[trial], single(1e-6)
        _sample(texture[1], _FEW, turns[trial], places, row)
        for k in range(count):
            squares += row[k] * row[k]
        for k in range(count):
            row[k] /= np.sqrt(squares)
    return out


_STILL = np.eye(3)
_STEPS = np.radians([2.0, 1.2, 0.8])
_SPIN_STEPS = 1.7  # a turn about the line of sight moves the peel less than the others do


@kernel(reads(float32, 2), reads(float32, 2), writes(float64, 2))
def polish(first: Floats, second: Floats, turn: Doubles) -> float:
    """Move a turn to where the fine patterns agree best.

    Return their correlation there, times the root of the share of the disc that both show. Chance
    then gives the same scatter for every overlap.
    """
    points, count = np.empty_like(_MANY), 0
    for k in range(_MANY.shape[1]):
        u, v, w = _MANY[0, k], _MANY[1, k], _MANY[2, k]
        points[0, count], points[1, count], points[2, count] = u, v, w
        count += turn[2, 0] * u + turn[2, 1] * v + turn[2, 2] * w > _MIN_FACING
    places, tried, scores = np.empty((2, count), np.float32), np.empty((3, 3)), np.zeros(3)
    own, other = np.empty(count, np.float32), np.empty(count, np.float32)
    _sample(first[0], points, _STILL, places, own)
    _sample(second[0], points, turn, places, other)
    scores[1] = _correlation(own, other)
    for tilt_step in _STEPS:
        for axis in range(3):
            step = tilt_step * (_SPIN_STEPS if axis == 2 else 1.0)
            for side in (0, 2):
                _nudge(turn, axis, (side - 1) * step, tried)
                _sample(second[0], points, tried, places, other)
                scores[side] = _correlation(own, other)
            # To the top of the parabola through the three, but no further than was tried.
            slope, bend = (scores[2] - scores[0]) / 2, 2 * scores[1] - scores[0] - scores[2]
            move = slope / max(bend, abs(slope), 1e-9)
            _nudge(turn, axis, move * step, turn)
            scores[1] += slope * move - bend * move * move / 2
        _sample(second[0], points, turn, places, other)
        scores[1] = _correlation(own, other)
    return float(scores[1] * np.sqrt(count / _MANY.shape[1]))
