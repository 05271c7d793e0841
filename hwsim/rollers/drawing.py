"""Draws one fruit from its peel map, in perspective, under the lamps of a roller grader.

Axes are the frame's: x to the right, y down, and z from the camera towards the rollers. Each row
takes three passes in single precision, so that the first and the last can be vectorised.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numba import float32, int64, uint8
from numpy.typing import NDArray

from gradingd.capture.images import Label, Pixels
from gradingd.fruit import Vector
from gradingd.kernel import inlined, kernel, reads, single, unsigned, writes
from hwsim.fruit.body import Fruit
from hwsim.fruit.growth import Array
from hwsim.fruit.vectors import cross, dot, plus, scaled, times, triple
from hwsim.rollers.peel_map import (
    LABEL_BYTE,
    LEVELS_PER_COLOUR,
    LEVELS_PER_GLOSS,
    LEVELS_PER_SLOPE,
    locate,
)

Singles = NDArray[np.float32]
Integers = NDArray[np.int32]

# Light comes from the tunnel all round, and from a tube along each side of the lines.
_AMBIENT, _OVERHEAD = 0.17, 0.66
_RELIEF = 0.6  # how much of the fine relief shows in the shading
_GLOW = 0.15  # light that seeps through the peel deepens its colour in the shade
_GLARE, _SHEEN = 0.04, 0.02
_TUBE_TILT, _TUBE_SPREAD, _TUBE_LENGTH = 0.27, 0.14, 0.3  # of the peel that mirrors one, in radians
_VECTOR = 8  # pixels; those of a row that are left over would cost as much as all the rest
_LOW_BYTES, _HALVES = 0x00FF00FF00FF00FF, 0x0040004000400040


class Lens(NamedTuple):
    """A pinhole at the origin, whose axis passes through the middle of the frame."""

    width: int
    height: int
    focal_px: float

    def project(self, point_mm: Array) -> tuple[float, float]:
        """Return the column and the row in which a point shows."""
        x, y, z = point_mm.tolist()
        scale = self.focal_px / z
        return (self.width - 1) / 2 + x * scale, (self.height - 1) / 2 + y * scale

    def outline_box(self, body: Array, centre_mm: Array) -> tuple[float, float, float, float]:
        """Return the left, top, right and bottom of the unit sphere times `body`, at a place."""
        cone = (np.outer(centre_mm, centre_mm) - body @ body.T).tolist()
        spans = []
        for axis, size in enumerate((self.width, self.height)):
            middle = cone[axis][2] / cone[2][2]
            half = math.sqrt(middle**2 - cone[axis][axis] / cone[2][2])
            spans.append([(size - 1) / 2 + self.focal_px * (middle + end) for end in (-half, half)])
        (left, right), (top, bottom) = spans
        return left, top, right, bottom


@inlined
def _span(rays: Singles, row: int, radius_px: float) -> tuple[int, int]:
    """Return the first column of a row that the body may cover, and the one after its last."""
    eye, across = triple(rays[0]), triple(rays[1])
    first = plus(triple(rays[3]), triple(rays[2]), float(row))
    # A ray passes the centre at the length of its cross product with the eye, over its own.
    at_first, per_column, reach = cross(eye, first), cross(eye, across), (1 + 1 / radius_px) ** 2
    square = dot(per_column, per_column) - reach * dot(across, across)
    middle = (reach * dot(first, across) - dot(at_first, per_column)) / square
    rest = (dot(at_first, at_first) - reach * dot(first, first)) / square
    half = math.sqrt(max(middle * middle - rest, 0.0))
    return int(middle - half), int(middle + half) + 1


@inlined
def _trace(
    rays: Singles, row: int, left: int, count: int, side: float, radius_px: float, traced: Singles
) -> None:
    """Find each pixel's cover, texel and normal, where the body is the unit sphere."""
    eye, across, shrink = triple(rays[0]), triple(rays[1]), triple(rays[4])
    first = plus(plus(triple(rays[3]), triple(rays[2]), single(row)), across, single(left))
    one, zero = single(1), single(0)
    for index in range(count):
        ray = plus(first, across, single(np.int32(index)))
        ray = scaled(ray, one / math.sqrt(dot(ray, ray)))
        nearest = plus(eye, ray, -dot(eye, ray))
        squared = dot(nearest, nearest)
        x, y, z = plus(nearest, ray, -math.sqrt(max(one - squared, zero)))
        normal = times((x, y, z), shrink)
        normal = scaled(normal, one / math.sqrt(dot(normal, normal)))
        traced[0, index] = min(single(0.5) + (one - squared) * radius_px * single(0.5), one)
        traced[1, index], traced[2, index] = locate(x, y, z, side)
        traced[3, index], traced[4, index], traced[5, index] = normal


@inlined
def _blend(one: int, other: int, weight: int) -> int:
    return ((one * (128 - weight) + other * weight + _HALVES) >> 7) & _LOW_BYTES


@inlined
def _look_up(texels: NDArray[np.int64], column: float, row: float) -> int:
    """Interpolate a texel's even bytes together, and then its odd ones."""
    x, y = int(column * single(128)), int(row * single(128))
    left, top, right, bottom = x >> 7, y >> 7, (x >> 7) + 1, (y >> 7) + 1
    a, b = texels[unsigned(top), unsigned(left)], texels[unsigned(top), unsigned(right)]
    c, d = texels[unsigned(bottom), unsigned(left)], texels[unsigned(bottom), unsigned(right)]
    found = 0
    for shift in (0, 8):
        upper = _blend(a >> shift & _LOW_BYTES, b >> shift & _LOW_BYTES, x & 127)
        lower = _blend(c >> shift & _LOW_BYTES, d >> shift & _LOW_BYTES, x & 127)
        found |= _blend(upper, lower, y & 127) << shift
    return found


@inlined
def _bytes(word: int) -> Vector:
    low, middle, high = np.int32(word & 255), np.int32(word >> 8 & 255), np.int32(word >> 16 & 255)
    return single(low), single(middle), single(high)


@inlined
def _level(value: float) -> np.int32:
    return np.int32(min(value, single(255)) + single(0.5))


@inlined
def _shade(lamps: Singles, count: int, traced: Singles, words: Integers, colours: Integers) -> None:
    up, along, aside, gains = triple(lamps[0]), triple(lamps[1]), triple(lamps[2]), triple(lamps[3])
    one, zero = single(1), single(0)
    for index in range(count):
        red, green, blue = scaled(_bytes(words[0, index]), single(1 / LEVELS_PER_COLOUR))
        gloss = single(np.int32(words[0, index] >> 24 & 255)) * single(255**2 / LEVELS_PER_GLOSS)
        slope = plus(_bytes(words[1, index]), (one, one, one), single(-128))
        normal = (traced[3, index], traced[4, index], traced[5, index])
        matt = plus(normal, slope, single(-_RELIEF / LEVELS_PER_SLOPE))
        light = single(_AMBIENT) + single(_OVERHEAD) * max(dot(matt, up), zero)

        shiny = plus(normal, slope, single(-1 / LEVELS_PER_SLOPE))
        shiny = scaled(shiny, one / math.sqrt(dot(shiny, shiny)))
        forward, beside = abs(dot(shiny, along)), abs(dot(shiny, aside)) - single(_TUBE_TILT)
        beyond = max(forward - single(_TUBE_LENGTH), zero)
        miss = (beside * beside + beyond * beyond) * single(1 / _TUBE_SPREAD**2)
        sharp, broad = one + miss * miss, one + (beside * beside + forward * forward) * single(11)
        glare = gloss * (single(_GLARE) / (sharp * sharp) + single(_SHEEN) / (broad * broad))

        # Pixel values go with the square root of light.
        seeping = single(_GLOW / 100) * max(one - light, zero) * (red - green)
        red *= red * light * (one + single(0.7) * seeping)
        green *= green * light * (one - single(0.3) * seeping)
        blue *= blue * light * (one - seeping)
        colours[0, index] = _level(gains[0] * math.sqrt(red + glare))
        colours[1, index] = _level(gains[1] * math.sqrt(green + glare))
        colours[2, index] = _level(gains[2] * math.sqrt(blue + glare))


@kernel(
    *(reads(int64, 2), reads(float32, 2), reads(float32, 2), float32),
    *(int64, int64, int64, int64, writes(uint8, 3), writes(uint8, 2)),
)
def _draw_body(
    texels: NDArray[np.int64],
    rays: Singles,
    lamps: Singles,
    radius_px: float,
    left: int,
    top: int,
    right: int,
    bottom: int,
    pixels: Pixels,
    labels: Pixels,
) -> None:
    room = right - left + _VECTOR
    traced, colours = np.empty((6, room), np.float32), np.empty((3, room), np.int32)
    words = np.zeros((2, room), np.int32)
    for row in range(top, bottom):
        first, last = _span(rays, row, radius_px)
        first = max(first, left)
        count = min(last, right) - first
        whole_vectors = (count + _VECTOR - 1) // _VECTOR * _VECTOR
        _trace(rays, row, first, whole_vectors, single(texels.shape[1]), radius_px, traced)
        for index in range(count):
            if traced[0, index] > 0:
                texel = _look_up(texels, traced[1, index], traced[2, index])
                words[0, index], words[1, index] = texel, texel >> 32
        _shade(lamps, whole_vectors, traced, words, colours)
        line = pixels[row, first:]
        for index in range(count):
            cover = traced[0, index]
            if cover >= 1:
                for channel in range(3):
                    line[index, channel] = colours[channel, index]
            elif cover > 0:
                for channel in range(3):
                    behind = line[index, channel] * (1 - cover)
                    line[index, channel] = int(behind + cover * colours[channel, index] + 0.5)
        for index in range(count if len(labels) else 0):
            if traced[0, index] >= 0.5:
                texel = texels[int(traced[2, index] + 0.5), int(traced[1, index] + 0.5)]
                labels[row, first + index] = texel >> 8 * LABEL_BYTE


def draw_fruit(
    fruit: Fruit,
    peel_map: Pixels,
    turn: Array,
    centre_mm: Array,
    lens: Lens,
    gains: Array,
    pixels: Pixels,
    labels: Pixels | None,
) -> None:
    """Draw a fruit over what is there. `turn` takes the body's axes to the frame's."""
    size = (lens.height, lens.width)
    if pixels.shape != (*size, 3) or (labels is not None and labels.shape != size):
        raise ValueError("The pixels, the labels and the lens do not match.")
    axes_mm = fruit.semi_axes_mm
    left, top, right, bottom = lens.outline_box(turn * axes_mm, centre_mm)
    box = (
        max(int(left), 0),
        max(int(top), 0),
        min(int(right) + 2, lens.width),
        min(int(bottom) + 2, lens.height),
    )
    if box[0] >= box[2] or box[1] >= box[3]:
        return
    to_sphere = turn / axes_mm
    corner = np.array([(1 - lens.width) / 2, (1 - lens.height) / 2, lens.focal_px])
    rays = [-centre_mm @ to_sphere, *to_sphere[:2], corner @ to_sphere, 1 / axes_mm]
    # A tube runs on past the frame, so its image follows the fruit's bearing from the camera.
    x, y, _ = (centre_mm / centre_mm[2]).tolist()
    lamps = [-turn[2], turn[0] - x / 2 * turn[2], turn[1] - y / 2 * turn[2], gains]
    stalk_in_front = turn[:, 2] @ centre_mm < 0
    if not stalk_in_front:
        _draw_stalk(fruit, turn, centre_mm, lens, gains, pixels, labels)
    _draw_body(
        peel_map.view(np.int64).reshape(-1, peel_map.shape[1]),
        np.array(rays, np.float32),
        np.array(lamps, np.float32),
        (right - left + bottom - top) / 4,
        *box,
        pixels,
        np.empty((0, 0), np.uint8) if labels is None else labels,
    )
    if stalk_in_front:
        _draw_stalk(fruit, turn, centre_mm, lens, gains, pixels, labels)


def _draw_stalk(
    fruit: Fruit,
    turn: Array,
    centre_mm: Array,
    lens: Lens,
    gains: Array,
    pixels: Pixels,
    labels: Pixels | None,
) -> None:
    stem, bits = fruit.surface.ends[0], 4
    if stem["stalk_mm"] <= 0:
        return
    heading = turn @ (0.3 * stem["lean"] + (0, 0, 1))
    heading /= math.hypot(*heading)
    foot_mm = centre_mm + turn[:, 2] * fruit.semi_axes_mm[2]
    foot, tip = (
        [round(along * (1 << bits)) for along in lens.project(foot_mm + heading * length_mm)]
        for length_mm in (0, stem["stalk_mm"] * fruit.scale)
    )
    radius_mm = (stem["centre_share"] + 0.04) * stem["radius_mm"] * fruit.scale
    radius_px = radius_mm * lens.focal_px / foot_mm[2]
    width_px = max(round(2 * radius_px) - 1, 1)
    side = (stem["outer"] + stem["ring"]) / 2 * gains * math.sqrt(_AMBIENT + _OVERHEAD / 2)
    cv2.line(pixels, foot, tip, side.tolist(), width_px, cv2.LINE_AA, bits)
    if labels is not None:
        cv2.line(labels, foot, tip, [Label.STEM], width_px, cv2.LINE_8, bits)
    if (facing := -heading[2]) > 0:
        cut = stem["centre"] * gains * math.sqrt(_AMBIENT + _OVERHEAD * facing)
        radii = [round(max(radius_px - 0.3, 0) * share * (1 << bits)) for share in (facing, 1)]
        bearing_deg = math.degrees(math.atan2(heading[1], heading[0]))
        cv2.ellipse(pixels, tip, radii, bearing_deg, 0, 360, cut.tolist(), -1, cv2.LINE_AA, bits)
