"""A picture is checked before it is believed: is it sharp, and could this be a citrus?

Sharpness is judged at the outline, since a smooth fruit has no other detail.
"""

from functools import lru_cache

import numpy as np
from numba import float64, int64, uint8

from gradingd.capture.exposure import VIEW_MIDDLE
from gradingd.capture.images import Capture, MirrorCapture, Pixels
from gradingd.capture.views import POSE, Indices, Records, Views
from gradingd.config.chamber import Chamber
from gradingd.fruit import Measurements, Reason
from gradingd.kernel import inlined, kernel, reads, unsigned, writes
from gradingd.look import SPOT_BYTES, Look

_SMALLEST_MM, _LARGEST_MM = 20, 250  # a kumquat and a pomelo
_MAX_BLUE = 1.3  # over red or green; even blue mould is only grey
_MIN_CHROMA = 0.25  # in levels: less is a picture with no colour at all

# A ray crosses the outline in steps of this share of the radius: 0.8 mm on a 73 mm fruit.
_STEP = 1 / 45
_REACH = 10  # steps on either side of the outline
_FLANK = 4  # steps on either side of its steepest one, which span the whole edge
_MIN_EDGE = 40  # in R + G + B; a fainter edge says nothing
# The steepest step's share of the edge. This is a blur of about σ 1.1 mm, or 3.5 mm of motion,
# which takes half of the contrast from a spot of 2.5 mm.
_MIN_STEEPNESS = 0.25
_MAX_HALO = 0.08  # the fruit's light just outside it, in a chamber that should be dark
_MAX_VEIL = 0.6  # the level of that chamber, over the peel's
_CLEAR_RAYS = 2  # with neither, in a mirror that is not fogged
# Each row has the rays that may speak for one direction, since a stalk or a shadow can spoil some.
_ANGLES = np.pi * (np.arange(4)[:, None] / 4 + [0, 1, 1 / 12, 1 - 1 / 12])
_COSINES, _SINES = np.cos(_ANGLES), np.sin(_ANGLES)

_GRID = 24  # points along one side
SPOT_RING = 2  # a spot is darker than the points so far off on both sides
SPOT_PITCH_MM = 2.4
_SPOT_PITCHES = 32  # across a photo
_SPOT_LEVEL = 0.92
_SPOT_NOISE = 6
_SPOT_REACH = 0.85  # of the outline
assert _GRID * _GRID == 8 * SPOT_BYTES


@inlined
def _level(image: Pixels, y: int, x: int) -> int:
    row, column = unsigned(y), unsigned(x)
    return int(image[row, column, 0]) + int(image[row, column, 1]) + int(image[row, column, 2])


@inlined
def _difference(ray: Indices, first: int, second: int) -> int:
    total = 0
    for channel in range(3):
        total += np.abs(ray[first, channel] - ray[second, channel])
    return total


@inlined
def _cross(
    image: Pixels, pose: np.void, scale: float, u: float, v: float, ray: Indices
) -> tuple[float, int, int]:
    """Return an edge's steepness, or -1 if there is no edge, and the levels inside and outside."""
    centre, to_source = pose["centre"], pose["to_source"]
    across, down = to_source[0, 0] * u + to_source[0, 1] * v, to_source[1, 1] * v
    steepest, place = 0, 0
    for k in range(len(ray)):
        radius = 1 + (k - _REACH) * _STEP
        x = min(max(int((centre[0] + across * radius) * scale), 0), image.shape[1] - 1)
        y = min(max(int((centre[1] + down * radius) * scale), 0), image.shape[0] - 1)
        for channel in range(3):
            ray[k, channel] = image[unsigned(y), unsigned(x), channel]
    for k in range(1, len(ray)):
        step = _difference(ray, k - 1, k)
        if step > steepest:
            steepest, place = step, k
    inner, outer = max(place - 1 - _FLANK, 0), min(place + _FLANK, len(ray) - 1)
    edge = _difference(ray, inner, outer)
    inside = ray[inner, 0] + ray[inner, 1] + ray[inner, 2]
    outside = ray[outer, 0] + ray[outer, 1] + ray[outer, 2]
    return (steepest / edge if edge >= _MIN_EDGE else -1.0), inside, outside


@kernel(reads(uint8, 3), reads(POSE, 1), float64, reads(int64, 2))
def _is_blurred(image: Pixels, poses: Records, scale: float, windows: Indices) -> bool:
    """Tell whether any outline is soft in any direction, or fogged if it lies in a window."""
    ray = np.empty((2 * _REACH + 1, 3), np.int64)
    for view in range(len(poses)):
        dark, clear = 0.0, 0
        if len(windows):
            x, y, width, height = windows[view]
            for corner in range(4):
                row, column = y + (height - 1) * (corner // 2), x + (width - 1) * (corner % 2)
                dark += _level(image, row, column) / 4
        for direction in range(4):
            best = -1.0
            for each in range(4):
                u, v = _COSINES[direction, each], _SINES[direction, each]
                steepness, inside, outside = _cross(image, poses[view], scale, u, v, ray)
                has_halo = outside - dark > _MAX_HALO * (inside - dark)
                clear += not has_halo and dark <= _MAX_VEIL * inside
                best = max(best, steepness)
                if best >= _MIN_STEEPNESS:
                    break
            if 0 <= best < _MIN_STEEPNESS:
                return True
        if len(windows) and clear < _CLEAR_RAYS:
            return True
    return False


@kernel(reads(uint8, 4))
def _mean_colour(pixels: Pixels) -> tuple[float, float, float]:
    red = green = blue = count = 0
    for view in range(len(pixels)):
        for y in range(*VIEW_MIDDLE):
            for x in range(*VIEW_MIDDLE):
                red += pixels[view, 0, y, x]
                green += pixels[view, 1, y, x]
                blue += pixels[view, 2, y, x]
                count += 1
    return red / count, green / count, blue / count


@kernel(reads(uint8, 4))
def _fingerprint(pixels: Pixels) -> int:
    """Sum the green planes, eight pixels to a word. A sensor's noise alone changes the sum."""
    total = np.int64(0)
    for view in range(len(pixels)):
        total += pixels[view, 1].reshape(-1).view(np.int64).sum()
    return int(total)


@inlined
def is_on_peel(pose: np.void, x: float, y: float) -> bool:
    """Tell whether a source pixel lies well inside an outline."""
    v = (y - pose["centre"][1]) / pose["to_source"][1, 1]
    u = (x - pose["centre"][0] - pose["to_source"][0, 1] * v) / pose["to_source"][0, 0]
    return bool(u * u + v * v < _SPOT_REACH**2)


@inlined
def is_dark_spot(level: int, left: int, right: int, above: int, below: int) -> bool:
    """Compare a point's red plus green with that of the points `SPOT_RING` away from it."""
    around = max(min(left, right), min(above, below))
    return bool(level < np.float32(_SPOT_LEVEL) * around - _SPOT_NOISE)


@kernel(reads(uint8, 3), reads(POSE, 1), float64, reads(int64, 2), writes(uint8, 2))
def _find_spots(image: Pixels, poses: Records, scale: float, grids: Indices, out: Pixels) -> None:
    """Set a bit for each dark spot on the peel. A grid is its middle's x and y, and its pitch."""
    side = _GRID + 2 * SPOT_RING
    levels, columns = np.empty((side, side), np.int16), np.empty(side, np.uint64)
    is_spot = np.empty(_GRID, np.bool_)
    for view in range(len(poses)):
        middle_x, middle_y, pitch = grids[view]
        left, top = middle_x - side // 2 * pitch, middle_y - side // 2 * pitch
        for k in range(side):
            columns[k] = min(max(left + k * pitch, 0), image.shape[1] - 1)
        for j in range(side):
            row = image[min(max(top + j * pitch, 0), image.shape[0] - 1)]
            for k in range(side):
                levels[j, k] = np.int16(row[columns[k], 0]) + np.int16(row[columns[k], 1])
        for j in range(_GRID):
            above, here, below = levels[j], levels[j + SPOT_RING], levels[j + 2 * SPOT_RING]
            for k in range(_GRID):
                at = k + SPOT_RING
                is_spot[k] = is_dark_spot(
                    here[at], here[k], here[at + SPOT_RING], above[at], below[at]
                )
            for k in range(_GRID):
                x, y = left + (k + SPOT_RING) * pitch, top + (j + SPOT_RING) * pitch
                if is_spot[k] and is_on_peel(poses[view], x / scale, y / scale):
                    out[view, (j * _GRID + k) // 8] |= 1 << k % 8


_NO_WINDOWS = np.empty((0, 4), np.int64)


@lru_cache(maxsize=256)
def _layout(chamber: Chamber) -> tuple[Indices, Indices]:
    """Return each window's rectangle, and its grid."""
    windows = np.array([(w.x, w.y, w.width, w.height) for w in chamber.windows])
    pitches = [max(round(SPOT_PITCH_MM / w.mm_per_px), 1) for w in chamber.windows]
    return windows, np.column_stack([windows[:, :2] + windows[:, 2:] // 2, pitches])


def check_picture(capture: Capture, views: Views, size: Measurements) -> Reason | None:
    """Return why a picture cannot be believed, if it cannot, whatever came before it."""
    red, green, blue = _mean_colour(views.pixels)
    if blue > _MAX_BLUE * red:
        return Reason.SWAPPED_CHANNELS
    if blue > _MAX_BLUE * green or max(red, green, blue) - min(red, green, blue) < _MIN_CHROMA:
        return Reason.WRONG_COLOUR
    if size.diameter_mm is not None and not _SMALLEST_MM <= size.diameter_mm <= _LARGEST_MM:
        return Reason.WRONG_SIZE
    if isinstance(capture, MirrorCapture):
        frame = np.ascontiguousarray(capture.frame)
        blurred = _is_blurred(frame, views.poses, 1.0, _layout(capture.chamber)[0])
    else:
        blurred = any(
            _is_blurred(
                np.ascontiguousarray(photo.pixels),
                views.poses[view : view + 1],
                1 / photo.source_px_per_px,
                _NO_WINDOWS,
            )
            for view, photo in enumerate(capture.photos)
        )
    return Reason.BLURRED if blurred else None


def look_at(capture: Capture, views: Views, source: str | None) -> Look | None:
    """Return what to remember of a camera's picture. A photo from a file has no history."""
    spots = np.zeros((views.count, SPOT_BYTES), np.uint8)
    if isinstance(capture, MirrorCapture):
        frame = np.ascontiguousarray(capture.frame)
        _find_spots(frame, views.poses, 1.0, _layout(capture.chamber)[1], spots)
    elif source is None:
        for view, photo in enumerate(capture.photos):
            image, own = np.ascontiguousarray(photo.pixels), slice(view, view + 1)
            height, width, _ = image.shape
            grid = np.array(
                [[width // 2, height // 2, max(min(width, height) // _SPOT_PITCHES, 1)]]
            )
            _find_spots(image, views.poses[own], 1 / photo.source_px_per_px, grid, spots[own])
    else:
        return None
    size_px = views.poses["to_source"].item(0)
    return Look(_fingerprint(views.pixels), size_px, _mean_colour(views.pixels), spots.tobytes())
