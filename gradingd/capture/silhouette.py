"""Finding a fruit's outline against the dark of one mirror window.

Only every few rows are read. An ellipse's chords have midpoints that are linear in the row, and
squared lengths that are quadratic in it, so two small fits give the outline to a tenth of a pixel.
They bridge dark rot at the limb and ignore a stalk.
"""

import numpy as np
from numba import uint8

from gradingd.capture.images import Pixels
from gradingd.capture.views import POSE, Doubles, Records
from gradingd.kernel import inlined, kernel, prefetch, reads, unsigned, writes

WINDOW = np.dtype(
    [
        ("x", np.int64),
        ("y", np.int64),
        ("width", np.int64),
        ("height", np.int64),
        ("mm_per_px", np.float64),
        ("axes", np.float32, (3, 3)),
    ],
    align=True,
)

# What a window shows, in rising order of precedence.
WHOLE, EMPTY, CLIPPED, DOUBLE, BRIGHT = range(5)

_ROWS = 40
_AHEAD = 3
_BACKGROUND_LIMIT = 330  # R + G + B
_EDGE_CONTRAST = 24


@inlined
def _level(frame: Pixels, y: int, x: int) -> int:
    row, column = unsigned(y), unsigned(x)
    return int(frame[row, column, 0]) + int(frame[row, column, 1]) + int(frame[row, column, 2])


@inlined
def _background(frame: Pixels, window: np.void) -> float:
    """Return the level of the second darkest corner; fruit may cover two of them."""
    darkest = second = 3 * 255.0
    for corner in range(4):
        y = window["y"] + (window["height"] - 2) * (corner // 2)
        x = window["x"] + (window["width"] - 8) * (corner % 2)
        level = 0.0
        for k in range(16):
            level += _level(frame, y + k // 8, x + k % 8) / 16
        darkest, second = min(darkest, level), min(second, max(darkest, level))
    return second


@inlined
def _edge(frame: Pixels, y: int, start: int, stop: int, stride: int, dark: float) -> float:
    """Return where a row first enters the fruit on its way from start to stop, or -1."""
    step = 1 if stride > 0 else -1
    threshold = int(dark * 1.25) + _EDGE_CONTRAST
    for x in range(start, stop - stride - 2 * step, stride):
        # Two bright samples in a row, so that dust is not fruit.
        if _level(frame, y, x) > threshold and _level(frame, y, x + stride) > threshold:
            first = x
            while first != start and _level(frame, y, first - step) > threshold:
                first -= step
            inside = max(_level(frame, y, first + 2 * step), threshold) - dark
            covered = 0.0
            for k in range(2):
                covered += min(max(_level(frame, y, first + k * step) - dark, 0) / inside, 1.0)
            return first + 0.5 + step * (1.5 - covered)
    return -1.0


@inlined
def _fit(ys: Doubles, lefts: Doubles, rights: Doubles, weights: Doubles, pose: np.void) -> bool:
    """Set the pose's centre and axes from the chords, and tell whether they make an ellipse."""
    total = weights.sum()
    if total < 5:
        return False
    mean_y = 0.0
    for k in range(len(ys)):
        mean_y += weights[k] * ys[k] / total
    y2 = y3 = y4 = middle = slope = h0 = h1 = h2 = 0.0
    for k in range(len(ys)):
        w, y = weights[k] / total, ys[k] - mean_y
        mid, half2 = (lefts[k] + rights[k]) / 2, (rights[k] - lefts[k]) ** 2 / 4
        y2, y3, y4 = y2 + w * y**2, y3 + w * y**3, y4 + w * y**4
        middle, slope = middle + w * mid, slope + w * mid * y
        h0, h1, h2 = h0 + w * half2, h1 + w * half2 * y, h2 + w * half2 * y**2
    curve = (h2 - h0 * y2 - h1 * y3 / y2) / (y4 - y2 * y2 - y3 * y3 / y2)
    if not curve < 0:
        return False
    tilt = (h1 - curve * y3) / y2
    widest = -tilt / (2 * curve)
    width2 = h0 - curve * y2 + tilt * widest / 2
    height = np.sqrt(-width2 / curve)
    pose["centre"][0], pose["centre"][1] = middle + slope / y2 * widest, mean_y + widest
    pose["to_source"][0, 0], pose["to_source"][0, 1] = np.sqrt(width2), slope / y2 * height
    pose["to_source"][1, 1] = height
    return True


@inlined
def _stray(pose: np.void, x: float, y: float) -> float:
    """Return how far a point lies off the outline, as a share of the radius."""
    v = (y - pose["centre"][1]) / pose["to_source"][1, 1]
    u = (x - pose["centre"][0] - pose["to_source"][0, 1] * v) / pose["to_source"][0, 0]
    return float(abs(np.sqrt(u * u + v * v) - 1))


@inlined
def _row(window: np.void, row: int) -> int:
    return int(window["y"] + row * (window["height"] - 1) // (_ROWS - 1))


@inlined
def _outline(frame: Pixels, window: np.void, pose: np.void) -> int:
    dark = _background(frame, window)
    if dark > _BACKGROUND_LIMIT:
        return BRIGHT
    first, last = window["x"], window["x"] + window["width"] - 1
    stride = max(2, window["width"] // 42)
    ys, lefts, rights = np.empty(_ROWS), np.empty(_ROWS), np.empty(_ROWS)
    count, touches = 0, 0
    for row in range(_ROWS):
        y = _row(window, row)
        for ahead in range(row + _AHEAD if row else 0, min(row + _AHEAD + 1, _ROWS)):
            start = (_row(window, ahead) * frame.shape[1] + first) * 3
            prefetch(frame, start, start + 3 * window["width"])
        left = _edge(frame, y, first, last, stride, dark)
        right = _edge(frame, y, last, first, -stride, dark) if left >= 0 else -1.0
        if right > left:
            ys[count], lefts[count], rights[count] = y + 0.5, left, right
            count += 1
            touches += left < first + 1 or right > last or row == 0 or row == _ROWS - 1
    if count < 6:
        return EMPTY
    if touches:
        return CLIPPED
    weights = np.ones(count)
    for tolerance in (0.08, 0.03, 0.015):
        if not _fit(ys[:count], lefts, rights, weights, pose):
            return DOUBLE
        far = 0
        for k in range(count):
            stray = max(_stray(pose, lefts[k], ys[k]), _stray(pose, rights[k], ys[k]))
            weights[k] = 1.0 if stray < tolerance else (tolerance / stray) ** 3
            far += stray > 0.1
    return WHOLE if far <= count // 4 and _fit(ys[:count], lefts, rights, weights, pose) else DOUBLE


@kernel(reads(uint8, 3), reads(WINDOW, 1), writes(POSE, 1))
def find_outlines(frame: Pixels, windows: Records, poses: Records) -> int:
    """Fill in each pose's centre and `to_source`, and return the worst that a window shows."""
    worst, empty = WHOLE, 0
    for view in range(len(windows)):
        shown = _outline(frame, windows[view], poses[view])
        worst, empty = max(worst, shown), empty + (shown == EMPTY)
    # A fruit that is missing from only some of its windows has strayed out of them.
    return CLIPPED if worst == EMPTY and empty < len(windows) else worst
