"""Draws one lit fruit from one side, in parallel projection, with a label for each pixel."""

import math
from typing import NamedTuple

import numpy as np
from numba import from_dtype, uint8
from numpy.typing import NDArray

from gradingd.capture.images import Label, Pixels
from gradingd.fruit import Vector
from gradingd.kernel import inlined, kernel, reads, writes
from hwsim.fruit.body import Fruit
from hwsim.fruit.peel import (
    PAINT_REACH,
    SURFACE_TYPES,
    Skin,
    blemish_frame,
    skin_at,
)
from hwsim.fruit.traits import Drawn, Record, Records, pack, record_type
from hwsim.fruit.vectors import dot, mix, plus, ramp, scaled, times, triple, unit

# A lamp's `towards` is in the view's axes: right, down, and out at the camera. Its glare falls to
# a quarter where the surface tilts `spread` radians from the mirror angle. A tube or a softbox
# mirrors over `length` more radians, either way `along`; a ring light, at `ring` radians all round.
_LAMP = record_type(
    {},
    ["strength", "wrap", "glare", "spread", "sheen", "length", "ring"],
    ["towards", "halfway", "along"],
)
_VIEW = record_type(
    {},
    [
        "x",
        "y",
        "mm_per_px",
        "left",
        "top",
        "right",
        "bottom",
        "ambient",
        "front",
        "glow",
        "relief",
        "glare_blue",
        "rim",
    ],
    ["across", "down", "out", "gains", "table"],
)
_ROUND = {"length": 0.0, "ring": 0.0}
_SHEEN = 1 / 0.3**2  # the broad lustre around any glare
_STEM = int(Label.STEM)
_TYPES = (from_dtype(_VIEW), reads(from_dtype(_LAMP), 1), writes(uint8, 3), writes(uint8, 2))


class Picture(NamedTuple):
    """An RGB image, and the Label of each of its pixels if those were asked for."""

    pixels: Pixels
    labels: Pixels | None


class Box(NamedTuple):
    """A rectangle of pixels, without its right and bottom edges."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)


class Lighting(NamedTuple):
    """The light of one view. Strengths are linear, and `gains` multiply the pixel values."""

    ambient: float  # from all around
    front: float  # from around the camera, so that it fades towards the limb
    glow: float  # light that seeps through the peel deepens its colour in the shade
    relief: float  # how much of the fine relief shows in the shading
    glare_blue: float  # below 1, glare is yellowish, as some cameras show it
    gains: Vector
    lamps: list[Drawn]
    rim: float = 0.0  # a pale table or backdrop, mirrored at the limb
    table: Vector = (0.0, 0.0, 0.0)  # the side on which that is strongest


@inlined
def _lit(skin: Skin, normal: Vector, view: Record, lamps: Records) -> Vector:
    slope = plus(skin.slope, normal, -dot(skin.slope, normal))
    matt, shiny = plus(normal, slope, -view.relief), unit(plus(normal, slope, -1.0))
    light = view.ambient + view.front * max(dot(matt, triple(view.out)), 0.0)
    grazing = min(max(1.0 - dot(shiny, triple(view.out)), 0.0), 0.8)
    glare = view.rim * grazing**3 * max(1.0 + dot(normal, triple(view.table)), 0.0)
    for index in range(len(lamps)):
        lamp = lamps[index]
        facing = dot(matt, triple(lamp.towards))
        facing += lamp.wrap * (1.0 - facing)
        # No lamp is a point, so the edge of its shadow is soft.
        light += lamp.strength * max(facing, min(max(facing + 0.3, 0.0), 0.6) ** 2 / 1.2)
        tilt = 2.0 * (1.0 - dot(shiny, triple(lamp.halfway)))  # squared, in radians
        miss = tilt
        if lamp.length > 0.0:
            along = abs(dot(shiny, triple(lamp.along)))
            miss = max(miss - along**2, 0.0) + max(along - lamp.length, 0.0) ** 2
        if lamp.ring > 0.0:
            miss = (math.sqrt(max(miss, 0.0)) - lamp.ring) ** 2
        miss /= lamp.spread**2
        glare += lamp.glare / (1.0 + miss * miss) ** 2 + lamp.sheen / (1.0 + _SHEEN * tilt) ** 2
    light = max(light, 0.002)
    seeping = view.glow * max(1.0 - light, 0.0) * (skin.colour[0] - skin.colour[1]) / 100.0
    glare *= skin.gloss * 255.0**2
    # Pixel values go with the square root of light.
    red, green, blue = skin.colour
    return times(
        triple(view.gains),
        (
            math.sqrt(red * red * light * (1.0 + 0.7 * seeping) + glare),
            math.sqrt(green * green * light * max(1.0 - 0.3 * seeping, 0.3) + glare),
            math.sqrt(blue * blue * light * max(1.0 - seeping, 0.1) + glare * view.glare_blue),
        ),
    )


@inlined
def _blend(pixels: Pixels, row: int, column: int, colour: Vector, cover: float) -> None:
    for channel in range(3):
        behind = float(pixels[row, column, channel])
        value = behind + cover * (min(colour[channel], 255.0) - behind)
        pixels[row, column, channel] = int(value + 0.5)


@kernel(*SURFACE_TYPES, *_TYPES)
def _draw_body(
    peel: Record,
    ends: Records,
    blemishes: Records,
    view: Record,
    lamps: Records,
    pixels: Pixels,
    labels: Pixels,
) -> None:
    # Rays are traced where the body is the unit sphere.
    axes = triple(peel.semi_axes)
    shrink = (1.0 / axes[0], 1.0 / axes[1], 1.0 / axes[2])
    out = unit(times(triple(view.out), shrink))
    across = scaled(times(triple(view.across), shrink), view.mm_per_px)
    down = scaled(times(triple(view.down), shrink), view.mm_per_px)
    across, down = plus(across, out, -dot(across, out)), plus(down, out, -dot(down, out))
    frames = [blemish_frame(blemishes[index]) for index in range(len(blemishes))]
    in_row = np.empty(len(blemishes), np.int64)
    for row in range(int(view.top), int(view.bottom)):
        count = 0
        for index in range(len(blemishes)):
            centre, reach_mm = triple(blemishes[index].centre), blemishes[index].length_mm
            reach_mm *= PAINT_REACH
            if (
                abs(dot(centre, triple(view.down)) - (row - view.y) * view.mm_per_px) < reach_mm
                and dot(times(centre, shrink), out) * min(axes) > -reach_mm
            ):
                in_row[count] = index
                count += 1
        nearby = in_row[:count]
        for column in range(int(view.left), int(view.right)):
            flat = plus(scaled(down, row - view.y), across, column - view.x)
            squared, cover = dot(flat, flat), 1.0
            if squared > 1.5:
                continue
            if squared > 0.8:
                radius = math.sqrt(squared)
                steepness = math.sqrt(dot(flat, across) ** 2 + dot(flat, down) ** 2) / radius
                cover = ramp(0.5 + (1.0 - radius) / steepness)
                if cover == 0.0:
                    continue
                flat = scaled(flat, min(1.0 / radius, 1.0))
            point = times(plus(flat, out, math.sqrt(max(1.0 - squared, 0.0))), axes)

            skin, label = skin_at(peel, ends, blemishes, frames, nearby, point)
            normal = unit(times(point, times(shrink, shrink)))
            _blend(pixels, row, column, _lit(skin, normal, view, lamps), cover)
            if cover >= 0.5:
                labels[row, column] = label


@kernel(*SURFACE_TYPES[:2], *_TYPES)
def _draw_stalk(
    peel: Record, ends: Records, view: Record, lamps: Records, pixels: Pixels, labels: Pixels
) -> None:
    """Draw the stalk as a stack of discs, of which the last is its cut face."""
    stem = ends[0]
    across, down, out = triple(view.across), triple(view.down), triple(view.out)
    heading = unit(plus((0.0, 0.0, 1.0), triple(stem.lean), 0.3))
    radius_px = (stem.centre_share + 0.04) * stem.radius_mm / view.mm_per_px
    slices = int(2.0 * stem.stalk_mm / view.mm_per_px) + 1
    tip_x, tip_y, facing = dot(heading, across), dot(heading, down), dot(heading, out)
    for index in range(slices + 1):
        centre = plus((0.0, 0.0, peel.semi_axes[2]), heading, stem.stalk_mm * index / slices)
        x = view.x + dot(centre, across) / view.mm_per_px
        y = view.y + dot(centre, down) / view.mm_per_px
        cut = index == slices and facing > 0.0
        colour = triple(stem.centre) if cut else mix(triple(stem.outer), triple(stem.ring), 0.5)
        for row in range(
            int(max(y - radius_px, view.top)), int(min(y + radius_px + 2, view.bottom))
        ):
            for column in range(
                int(max(x - radius_px, view.left)), int(min(x + radius_px + 2, view.right))
            ):
                if out[2] < 0.0 and labels[row, column] not in (0, _STEM):
                    continue
                dx, dy = column - x, row - y
                lift = (dx * tip_x + dy * tip_y) / max(abs(facing), 0.3)
                cover = ramp(0.5 + radius_px - math.sqrt(dx * dx + dy * dy + lift * lift))
                side = plus(plus(scaled(out, 0.6 * radius_px), across, dx), down, dy)
                skin = Skin(colour, (0.0, 0.0, 0.0), 0.2)
                _blend(
                    pixels,
                    row,
                    column,
                    _lit(skin, heading if cut else unit(side), view, lamps),
                    cover,
                )
                if cover >= 0.5:
                    labels[row, column] = _STEM


def draw_fruit(
    fruit: Fruit,
    axes: NDArray[np.float64],
    centre_px: tuple[float, float],
    mm_per_px: float,
    lighting: Lighting,
    within: Box,
    pixels: Pixels,
    labels: Pixels,
) -> None:
    """Draw a fruit over what is there. The rows of `axes` are the view's, in the chamber."""
    height, width = labels.shape
    if pixels.shape != (height, width, 3) or min(within) < 0:
        raise ValueError("The pixels, the labels and the box do not match.")
    within = within._replace(right=min(within.right, width), bottom=min(within.bottom, height))
    in_body = axes @ fruit.orientation
    lamps = []
    for lamp in lighting.lamps:
        towards = lamp["towards"] @ in_body
        halfway = towards + in_body[2]
        halfway /= math.hypot(*halfway) + 1e-9
        turn = lamp.get("turn", 0.0)
        along = np.cross(halfway, math.cos(turn) * in_body[0] + math.sin(turn) * in_body[1])
        along /= math.hypot(*along) + 1e-9
        lamps.append(_ROUND | lamp | {"towards": towards, "halfway": halfway, "along": along})
    view = lighting._asdict() | within._asdict()
    view |= dict(zip(("across", "down", "out"), in_body, strict=True))
    view["table"] = lighting.table @ in_body
    view |= {"x": centre_px[0], "y": centre_px[1], "mm_per_px": mm_per_px / fruit.scale}
    target = (pack(_VIEW, [view])[0], pack(_LAMP, lamps), pixels, labels)
    peel, ends, blemishes = fruit.surface
    _draw_body(peel, ends, blemishes, *target)
    if ends[0]["stalk_mm"] > 0:
        _draw_stalk(peel, ends, *target)
