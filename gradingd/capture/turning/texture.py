"""The pattern of a view's peel on a small disc, and how well two such discs agree.

A view's outline is a circle, so any ellipsoid looks like a sphere in it, and one rotation of that
sphere takes every point of one view to its place in another. That rotation is the `turn`.
"""

import numpy as np
from numba import float32, float64, int64, uint8, uint32

from gradingd.capture.images import Pixels
from gradingd.capture.views import RADIUS_PX, SIDE_PX, TILES, Doubles, Floats, Indices, Words
from gradingd.kernel import inlined, kernel, reads, single, writes

# A fruit's radius over its distance from the lens, as on the reference machine. Peel at depth w
# looks 1 + NEARNESS * w times as large as the outline, which would add 10° to a whole turn.
NEARNESS = 0.0365

_SIDE = SIDE_PX // 2
_CELLS = _SIDE * _SIDE
_RADIUS = RADIUS_PX / 2
_REACH = 0.86  # of the radius; further out the peel is too steep
_MIN_FACING = (1 - _REACH**2) ** 0.5
_LOGS = np.log(np.arange(4 * 255 + 1) + 40, dtype=np.float32)
_OFFSETS = np.arange(_SIDE) + (1 - _SIDE) / 2
_RADII = np.hypot(_OFFSETS[:, None], _OFFSETS).ravel()
_INSIDE = (_RADII < _REACH * _RADIUS + 1.2).astype(np.float32)
# The limb's shade leaves rings in the outer cells, which are the same in every view.
_OUTER = np.flatnonzero(_INSIDE * (_RADII > 0.7 * _RADIUS)).astype(np.uint16)
_RINGS = np.rint(3 * _RADII[_OUTER]).astype(np.uint8)
_RING_SHARES = (1 / np.bincount(_RINGS)[_RINGS]).astype(np.float32)
# Contrast counts less and less beyond this many times the mean, so that no one spot decides.
_SOFTNESS = 2.0
_ZERO = 128  # of a pattern's bytes


def _spiral(count: int) -> Floats:
    """Return u, v and w of points that lie evenly on the disc."""
    radii, angles = _REACH * np.sqrt((np.arange(count) + 0.5) / count), 2.399963 * np.arange(count)
    points = radii * np.cos(angles), radii * np.sin(angles), np.sqrt(1 - radii**2)
    return np.array(points, np.float32)


_COARSE_POINTS, _FINE_POINTS = _spiral(320), _spiral(1280)


@inlined
def _smooth(source: Floats, pitch: int, out: Floats) -> None:
    """Weigh three values that lie `pitch` apart. Rows run into each other only beyond the disc."""
    middle, after, written = source[pitch:], source[2 * pitch :], out[pitch:]
    for k in range(pitch):
        out[k], out[-1 - k] = source[k], source[-1 - k]
    for k in range(len(after)):
        written[k] = (source[k] + after[k]) * single(0.25) + middle[k] * single(0.5)


@kernel(reads(uint8, 3), reads(float32, 2))
def texture_of(planes: Pixels, facing: Floats) -> Words:
    """Return the pattern of the peel that a view shows, at about 5 mm a wave.

    Each word holds four cells: its own, and those to its right and below.
    """
    work = np.empty((3, _CELLS), np.float32)
    detail, soft, scratch = work[0], work[1], work[2]
    # Green has the most contrast. Glare is white, so taking off some blue dims it.
    greens, blues = planes[1].view(np.uint16), planes[2].view(np.uint16)
    for y in range(_SIDE):
        upper, lower, blue, row = (
            greens[2 * y],
            greens[2 * y + 1],
            blues[2 * y],
            detail[y * _SIDE :],
        )
        for x in range(_SIDE):
            four = (upper[x] & 255) + (upper[x] >> 8) + (lower[x] & 255) + (lower[x] >> 8)
            row[x] = _LOGS[np.uint16(max(four - ((blue[x] & 255) + (blue[x] >> 8)) // 2, 0))]
    _smooth(detail, 1, scratch)
    _smooth(scratch, _SIDE, detail)
    for _ in range(2):  # once would leave the curve of the shade
        _smooth(detail, 2, scratch)
        _smooth(scratch, 2 * _SIDE, soft)
        for k in range(_CELLS):
            detail[k] -= soft[k]
    for k in range(_CELLS):
        scratch[k] = 0
    for k in range(len(_OUTER)):
        scratch[_RINGS[k]] += detail[_OUTER[k]] * _RING_SHARES[k]
    for k in range(len(_OUTER)):
        detail[_OUTER[k]] -= scratch[_RINGS[k]]
    for y in range(_SIDE):
        for x in range(_SIDE):
            detail[y * _SIDE + x] *= facing[y * TILES // _SIDE, x * TILES // _SIDE] > 0
    contrast = single(0)
    for k in range(_CELLS):
        detail[k] *= _INSIDE[k]
        contrast += abs(detail[k])
    knee = single(_SOFTNESS * contrast / (np.pi * (_REACH * _RADIUS) ** 2) + 1e-5)
    levels, out = np.empty(_CELLS + _SIDE + 1, np.uint32), np.empty(_CELLS, np.uint32)
    for k in range(_CELLS):
        level = single(_ZERO - 1) * detail[k] / np.sqrt(detail[k] * detail[k] + knee * knee)
        levels[k] = np.int32(level + single(_ZERO + 0.5))
    for k in range(_CELLS, len(levels)):
        levels[k] = _ZERO
    for k in range(_CELLS):
        above, below = (
            levels[k] | levels[k + 1] << 8,
            levels[k + _SIDE] | levels[k + _SIDE + 1] << 8,
        )
        out[k] = above | below << 16
    return out


@inlined
def _byte(word: int, place: int) -> float:
    return single(np.int32(np.uint8(word >> 8 * place)))


@inlined
def _sample(disc: Words, points: Floats, turn: Doubles, scratch: Floats, out: Floats) -> None:
    """Read a disc where a turn takes some points. Those that it takes out of sight read zero."""
    a, b, c = single(turn[0, 0]), single(turn[0, 1]), single(turn[0, 2])
    d, e, f = single(turn[1, 0]), single(turn[1, 1]), single(turn[1, 2])
    g, h, i = single(turn[2, 0]), single(turn[2, 1]), single(turn[2, 2])
    us, vs, ws = points[0], points[1], points[2]
    xs, ys, words = scratch[0], scratch[1], scratch[2].view(np.uint32)
    # Only the middle loop cannot be done in vectors, so it does nothing but fetch.
    for k in range(len(out)):
        w = g * us[k] + h * vs[k] + i * ws[k]
        zoom = single(_RADIUS) + single(_RADIUS * NEARNESS) * w
        xs[k] = (a * us[k] + b * vs[k] + c * ws[k]) * zoom + single((_SIDE - 1) / 2)
        y = (d * us[k] + e * vs[k] + f * ws[k]) * zoom + single((_SIDE - 1) / 2)
        ys[k] = y if w > single(0) else single(0)
    for k in range(len(out)):
        words[k] = (np.int32(ys[k]) * _SIDE + np.int32(xs[k])) & (_CELLS - 1)
    for k in range(len(out)):
        words[k] = disc[words[k]]
    for k in range(len(out)):
        x, y, word = xs[k] - np.floor(xs[k]), ys[k] - np.floor(ys[k]), words[k]
        above = _byte(word, 0) + (_byte(word, 1) - _byte(word, 0)) * x
        below = _byte(word, 2) + (_byte(word, 3) - _byte(word, 2)) * x
        out[k] = above + (below - above) * y - single(_ZERO)


@inlined
def _dot(first: Floats, second: Floats) -> float:
    total = single(0)
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@kernel(reads(uint32, 1), reads(float64, 3))
def sample_turns(texture: Words, turns: Doubles) -> Floats:
    """Return the pattern where each turn takes the same few points.

    The product of two rows is their correlation.
    """
    count = _COARSE_POINTS.shape[1]
    scratch, out = np.empty((3, count), np.float32), np.empty((len(turns), count), np.float32)
    for trial in range(len(turns)):
        row = out[trial]
        _sample(texture, _COARSE_POINTS, turns[trial], scratch, row)
        scale = single(1 / np.sqrt(_dot(row, row) + 1))
        for k in range(count):
            row[k] *= scale
    return out


_STILL = np.eye(3)
_STEPS = np.radians([1.7, 1.0])
_SPIN_STEPS = 1.7  # a turn about the line of sight moves the peel less than the others do


@kernel(
    reads(uint32, 1),
    reads(uint32, 1),
    reads(float64, 2),
    reads(float64, 3),
    reads(int64, 1),
    float64,
)
def best_tilt(
    first: Words, second: Words, guess: Doubles, tilts: Doubles, ends: Indices, enough: float
) -> Doubles:
    """Return the guess, corrected by the tilt at which the patterns agree best.

    Once the best so far correlates by `enough`, the search stops at that tilt's entry in `ends`.
    """
    scratch, turn, best = (
        np.empty((5, _COARSE_POINTS.shape[1]), np.float32),
        np.empty((3, 3)),
        np.empty((3, 3)),
    )
    own, other = scratch[3], scratch[4]
    _sample(first, _COARSE_POINTS, _STILL, scratch, own)
    own_energy, most, end = _dot(own, own) + 1, -2.0, len(tilts)
    for trial, tilt in enumerate(tilts):
        if trial >= end:
            break
        for i in range(3):
            for j in range(3):
                turn[i, j] = tilt[i, 0] * guess[0, j] + tilt[i, 1] * guess[1, j]
                turn[i, j] += tilt[i, 2] * guess[2, j]
        _sample(second, _COARSE_POINTS, turn, scratch, other)
        score = _dot(own, other) / np.sqrt(own_energy * (_dot(other, other) + 1))
        if score > most:
            most, best, turn = score, turn, best
            end = ends[trial] if score >= enough else len(tilts)
    return best


@inlined
def _rotate_about(turn: Doubles, axis: int, angle: float, out: Doubles) -> None:
    """Write a turn that starts with a little more about one axis."""
    cos, sin, j, k = np.cos(angle), np.sin(angle), (axis + 1) % 3, (axis + 2) % 3
    for i in range(3):
        one, other = turn[i, j], turn[i, k]
        out[i, axis] = turn[i, axis]
        out[i, j], out[i, k] = cos * one + sin * other, cos * other - sin * one


@kernel(reads(uint32, 1), reads(uint32, 1), writes(float64, 2))
def refine_turn(first: Words, second: Words, turn: Doubles) -> float:
    """Move a turn to where the patterns agree best.

    Return their correlation there, times the root of the share of the disc that both show. Chance
    then gives the same scatter for every overlap.
    """
    points, count = np.empty(_FINE_POINTS.shape, np.float32), 0
    for k in range(_FINE_POINTS.shape[1]):
        u, v, w = _FINE_POINTS[0, k], _FINE_POINTS[1, k], _FINE_POINTS[2, k]
        points[0, count], points[1, count], points[2, count] = u, v, w
        count += turn[2, 0] * u + turn[2, 1] * v + turn[2, 2] * w > _MIN_FACING
    scratch, tried = np.empty((5, count), np.float32), np.empty((4, 3))
    own, other, scores = scratch[3], scratch[4], tried[3]
    _sample(first, points, _STILL, scratch, own)
    for iteration in range(3 * len(_STEPS)):
        axis = iteration % 3
        step = _STEPS[iteration // 3] * (_SPIN_STEPS if axis == 2 else 1.0)
        for side in range(3):
            _rotate_about(turn, axis, (side - 1) * step, tried)
            _sample(second, points, tried, scratch, other)
            scores[side] = _dot(own, other) / np.sqrt(_dot(other, other) + 1)
        # To the top of the parabola through the three, but no further than was tried.
        slope, bend = (scores[2] - scores[0]) / 2, 2 * scores[1] - scores[0] - scores[2]
        _rotate_about(turn, axis, step * slope / max(bend, abs(slope), 1e-9), turn)
    return float(scores[1] * np.sqrt(count / _FINE_POINTS.shape[1] / (_dot(own, own) + 1)))
