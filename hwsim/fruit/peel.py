"""The surface of a fruit as functions of a point on it, and the true areas of what they draw.

Points are in the body's axes, with the stem on +z, in millimetres on a fruit of the nominal size.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import from_dtype
from numpy.typing import NDArray

from gradingd.capture.images import Label
from gradingd.fruit import Vector
from gradingd.kernel import inlined, kernel, reads
from gradingd.vision.colour import (
    GREEN_RULES,
    INDEX_BINS,
    colour_index,
    index_bin,
    light,
    share_of_green,
)
from hwsim.fruit import defects, looks
from hwsim.fruit.noise import CLOUDS, DOTS, texture
from hwsim.fruit.traits import Record, Records, record_type
from hwsim.fruit.vectors import cross, dot, ease, mix, plus, ramp, scaled, times, triple, unit

# `origin` is where the textures are read, so that no two things look the same.
PEEL = record_type(looks.PEEL, vectors=["semi_axes", "origin", "ripe_side", "fold_normal"])
END = record_type(looks.END, ["turn"], ["origin", "lean"])
BLEMISH = record_type(
    defects.BLEMISH, ["label", "length_mm", "width_mm"], ["centre", "heading", "origin"]
)
SURFACE_TYPES = (from_dtype(PEEL), reads(from_dtype(END), 1), reads(from_dtype(BLEMISH), 1))

# In radii of a blemish: nothing is labelled beyond the first, or drawn beyond the second.
LABEL_REACH = 1.5
PAINT_REACH = 2.2
END_REACH_MM = 30.0

_RIPENING = np.array(looks.RIPENING)
_ORANGE = looks.RIPENING[6]
_BLUSH, _SOOT = (196.0, 58.0, 28.0), (80.0, 72.0, 45.0)
_PEEL, _STEM, _BLOSSOM = int(Label.PEEL), int(Label.STEM), int(Label.BLOSSOM)
_COARSEST_MM = 30.0
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class Skin(NamedTuple):
    """One point of the surface, before it is lit."""

    colour: Vector
    slope: Vector
    gloss: float


class Frame(NamedTuple):
    """A blemish's own axes."""

    along: Vector
    across: Vector
    up: Vector


@inlined
def _hump(distance: float) -> float:
    """Fall smoothly from 1 at no distance to 0 at a distance of 1."""
    fall = max(1.0 - distance * distance, 0.0)
    return fall * fall


@inlined
def _darker(colour: Vector, depth: float) -> Vector:
    """Light scatters in the peel, so its pits and furrows lose less red than green."""
    return times(colour, (1.0 - 0.6 * depth, 1.0 - depth, 1.0 - 1.2 * depth))


@inlined
def _ripe_colour(peel: Record, end: Record, point: Vector, cloud: float, mottle: float) -> Vector:
    ripeness = peel.ripeness + peel.ripeness_tilt * dot(point, triple(peel.ripe_side))
    ripeness += peel.ripeness_clouds * cloud + peel.ripeness_mottle * mottle
    ripeness += end.ripening * max(1.0 - (point[0] ** 2 + point[1] ** 2) / 250.0, 0.0) ** 3
    ripeness = min(max(ripeness, 0.0), len(_RIPENING) - 1.001)
    step = int(ripeness)
    colour = mix(
        (_RIPENING[step, 0], _RIPENING[step, 1], _RIPENING[step, 2]),
        (_RIPENING[step + 1, 0], _RIPENING[step + 1, 1], _RIPENING[step + 1, 2]),
        ripeness - step,
    )
    if peel.blush > 0.0:
        sunny = 0.3 + dot(point, triple(peel.ripe_side)) + 0.25 * cloud + 0.08 * mottle
        colour = mix(colour, _BLUSH, peel.blush * ease(sunny))
    grey = max(colour[0], colour[1])
    return scaled(mix(colour, (grey, grey, grey), peel.pallor), peel.tone)


@inlined
def sound_skin(peel: Record, end: Record, point: Vector) -> Skin:
    """Return the bare peel. `end` is the nearer one."""
    place = plus(point, triple(peel.origin), 1.0)
    cloud, cloud_slope = texture(CLOUDS, place, peel.cloud_mm)
    mottle, mottle_slope = texture(CLOUDS, place, peel.mottle_mm)
    pebble, pebble_slope = texture(CLOUDS, place, peel.pebble_mm)
    gland, gland_slope = texture(DOTS, place, peel.gland_mm)
    slope = plus(scaled(cloud_slope, peel.cloud_relief), mottle_slope, peel.mottle_relief)
    slope = plus(plus(slope, pebble_slope, peel.pebble_relief), gland_slope, -peel.gland_relief)
    depth = peel.gland_tint * gland - peel.mottle_tint * mottle - 0.1 * peel.pebble_relief * pebble
    depth += peel.freckles * ramp(gland + 0.8 * pebble - 3.6)
    if peel.creases > 0.0:
        furrow = peel.creases * _hump(mottle / 0.6) * ramp(cloud)
        slope = plus(slope, mottle_slope, 4.0 * mottle * furrow)
        depth += 0.2 * furrow
    if peel.fold > 0.0:
        aside = (dot(point, triple(peel.fold_normal)) + 0.7 * cloud) / (2.0 * peel.fold_mm)
        ridge = peel.fold * _hump(aside) * ramp(point[0] / 10.0)
        slope = plus(slope, triple(peel.fold_normal), -3.5 * aside * ridge)
        depth += ridge * (2.0 * aside * aside - 0.1)
    colour = _ripe_colour(peel, end, point, cloud, mottle + 0.4 * pebble)
    return Skin(_darker(colour, depth), slope, peel.gloss)


@inlined
def _end_outline_mm(end: Record, point: Vector) -> float:
    """Return the radius of a calyx, socket or navel in the direction of a point."""
    wobble, _ = texture(CLOUDS, plus(triple(end.origin), point, 1.0), 0.7 * end.radius_mm)
    phase = int(end.lobes) * (math.atan2(point[1], point[0]) + end.turn) + 0.4 * wobble
    between_lobes = abs(math.sin(phase / 2))
    return float(end.radius_mm * (1.0 - end.notch * between_lobes) * (1.0 + end.ragged * wobble))


@inlined
def shape_around_end(skin: Skin, end: Record, point: Vector, radius_mm: float) -> Skin:
    """Add the hollow, the grooves, the areole and the soot."""
    outwards = (point[0] / radius_mm, point[1] / radius_mm, 0.0)
    bowl = radius_mm / (1.5 * end.hollow_mm)
    ring = (radius_mm - end.areole_mm) / 2.5
    furrow = end.areole * _hump(ring)
    slope = plus(skin.slope, outwards, 3.5 * (end.hollow * bowl * _hump(bowl) + ring * furrow))
    depth = 0.15 * furrow
    strength = end.grooves * _hump(radius_mm / end.groove_mm) * ramp(radius_mm / 4.0)
    if strength > 0.0:
        spoke = plus((outwards[0], outwards[1], 0.03 * radius_mm), skin.slope, 0.15)
        height, rise = texture(CLOUDS, plus(triple(end.origin), spoke, 1.0), end.groove_angle)
        around = (-outwards[1], outwards[0], 0.0)
        slope = plus(slope, around, 1.5 * strength * dot(rise, around))
        depth += 0.7 * strength * max(-height - 0.3, 0.0)
    colour = mix(skin.colour, _SOOT, end.soot * _hump(radius_mm / end.soot_mm))
    return Skin(_darker(colour, depth), slope, skin.gloss)


@inlined
def paint_end(skin: Skin, end: Record, point: Vector, radius_mm: float) -> tuple[Skin, bool]:
    """Lay a calyx, socket or navel over the skin, and tell whether it covers the point."""
    outline_mm = _end_outline_mm(end, point)
    inside_mm = outline_mm - radius_mm
    grain, grain_slope = texture(CLOUDS, plus(triple(end.origin), point, 1.0), 0.9)
    reach = radius_mm / end.radius_mm
    reach += 0.25 * end.ragged * grain + 0.2 * (radius_mm / outline_mm - reach)
    colour = mix(triple(end.outer), triple(end.tips), ease(1.0 - inside_mm / 0.9 + 0.3 * grain))
    colour = mix(colour, triple(end.ring), ease(0.5 + 8.0 * (end.ring_share - reach)))
    colour = mix(colour, triple(end.centre), ease(0.5 + 8.0 * (end.centre_share - reach)))
    lines = _hump((reach - end.ring_share) / 0.13) + 0.6 * _hump((reach - end.centre_share) / 0.1)
    colour = scaled(colour, 1.0 + end.grain * grain)
    shadow = end.shadow * _hump(inside_mm / (0.3 * end.radius_mm)) * ramp(0.7 + 0.3 * grain)
    cover = ease(0.5 + inside_mm / end.edge_mm)
    colour = mix(_darker(skin.colour, shadow), colour, cover * end.opacity)
    dome = ramp(4.0 * (reach - end.centre_share)) * end.lines / radius_mm
    slope = plus(scaled(grain_slope, 1.5 * end.grain), (point[0], point[1], 0.0), -dome)
    return Skin(
        _darker(colour, min(end.lines * lines * ramp(0.85 + 0.25 * grain), 0.8)),
        mix(skin.slope, slope, cover),
        skin.gloss * (1.0 - 0.75 * cover),
    ), inside_mm > 0.0


@inlined
def blemish_frame(blemish: Record) -> Frame:
    """Return a blemish's axes. Its heading is stored at right angles to its normal."""
    along = triple(blemish.heading)
    across = unit(cross(triple(blemish.centre), along))
    return Frame(along, across, cross(along, across))


@inlined
def blemish_place(blemish: Record, frame: Frame, point: Vector) -> tuple[Vector, float]:
    """Return a point in a blemish's axes, and its squared distance in radii."""
    offset = plus(point, triple(blemish.centre), -1.0)
    along, up = dot(offset, frame.along), dot(offset, frame.up)
    across = dot(offset, frame.across) + blemish.bend * along * along / blemish.length_mm
    if blemish.wander > 0.0 and abs(across) < PAINT_REACH * blemish.width_mm + 4 * blemish.wander:
        stray, _ = texture(CLOUDS, plus(triple(blemish.origin), (along, 0.0, 0.0), 1.0), 9.0)
        across += min(blemish.wander, 0.08 * blemish.length_mm) * stray
    squared = (along * along + up * up) / blemish.length_mm**2 + (across / blemish.width_mm) ** 2
    return (along, across, up), squared


@inlined
def blemish_depth(blemish: Record, place: Vector, distance: float) -> tuple[float, float, Vector]:
    """Return how deep in a blemish a place is, and the fine texture's value and slope there."""
    origin = triple(blemish.origin)
    lobe_mm = min(blemish.lobe * blemish.width_mm, _COARSEST_MM)
    coarse, _ = texture(CLOUDS, plus(origin, place, 1.0), lobe_mm)
    stretched = (place[0] / blemish.streak, place[1], place[2])
    fine, slope = texture(CLOUDS, plus(origin, stretched, -1.0), blemish.fray_mm)
    pattern = fine + blemish.net * (1.1 - 2.0 * abs(fine) - fine)
    depth = min(1.0 - distance, blemish.solid) + blemish.ragged * coarse + blemish.fray * pattern
    return min(depth, 2.0 * (LABEL_REACH - distance)), fine, slope


@inlined
def paint_blemish(
    skin: Skin, blemish: Record, frame: Frame, place: Vector, distance: float
) -> tuple[Skin, bool]:
    """Lay a blemish over the skin, and tell whether it covers the point."""
    depth, fine, fine_slope = blemish_depth(blemish, place, distance)
    halo = blemish.halo_opacity * ease(1.0 + depth / blemish.halo_depth)
    colour = mix(skin.colour, triple(blemish.halo), halo)
    cover = ease(0.5 + depth / blemish.soft)
    if cover == 0.0:
        return Skin(colour, skin.slope, skin.gloss), False
    grain, grain_slope = texture(CLOUDS, plus(triple(blemish.origin), place, 1.0), blemish.grain_mm)
    blotch, blotch_slope = texture(
        CLOUDS, plus(triple(blemish.origin), place, -1.0), blemish.blotch_mm
    )
    inwards = depth + 0.5 * blemish.grain * grain + blemish.blotches * blotch
    paint = mix(triple(blemish.rim), triple(blemish.body), ease(inwards / blemish.rim_depth - 0.3))
    paint = mix(paint, triple(blemish.core), ease(0.5 + 3.5 * (inwards - blemish.core_depth)))
    paint = mix(paint, triple(blemish.fleck), blemish.flecks * ramp(0.5 * fine - grain - 0.3))
    furrow = blemish.wrinkle * _hump(fine / 0.4) * ramp(0.6 + blotch)
    paint = _darker(scaled(paint, 1.0 + blemish.grain * grain), 0.6 * blemish.blotches * blotch)
    own = (skin.colour[0] / _ORANGE[0], skin.colour[1] / _ORANGE[1], skin.colour[0] / _ORANGE[0])
    paint = mix(paint, times(paint, own), blemish.adapt)
    colour = _darker(mix(colour, paint, cover * blemish.opacity), 0.5 * furrow * cover)

    outwards = (place[0] / blemish.length_mm, place[1] / blemish.width_mm, 0.0)
    local = plus(scaled(grain_slope, blemish.rough), outwards, blemish.sunken)
    local = plus(local, fine_slope, 0.7 * blemish.wrinkle * min(max(3.0 * fine, -1.0), 1.0))
    local = plus(local, blotch_slope, 0.4 * blemish.wrinkle)
    slope = plus(plus(skin.slope, frame.along, cover * local[0]), frame.across, cover * local[1])
    slope = plus(slope, frame.up, cover * local[2])
    return Skin(colour, slope, skin.gloss * (1.0 + cover * (blemish.gloss - 1.0))), depth > 0.0


@inlined
def skin_at(
    peel: Record,
    ends: Records,
    blemishes: Records,
    frames: list[Frame],
    nearby: NDArray[np.int64],
    point: Vector,
) -> tuple[Skin, int]:
    """Return the finished skin and its Label. `nearby` lists the blemishes that may reach it."""
    at_stem = point[2] > 0.0
    end, label = ends[int(not at_stem)], _PEEL
    skin = sound_skin(peel, end, point)
    radius_mm = math.sqrt(point[0] ** 2 + point[1] ** 2) + 1e-6
    if radius_mm < END_REACH_MM:
        skin = shape_around_end(skin, end, point, radius_mm)
    for index in nearby:
        blemish, frame = blemishes[index], frames[index]
        place, distance = blemish_place(blemish, frame, point)
        if distance < PAINT_REACH**2:
            skin, covered = paint_blemish(skin, blemish, frame, place, math.sqrt(distance))
            label = int(blemish.label) if covered else label
    if radius_mm < 2.0 * end.radius_mm:
        skin, covered = paint_end(skin, end, point, radius_mm)
        if covered and (at_stem or label == _PEEL):
            label = _STEM if at_stem else _BLOSSOM
    return skin, label


@inlined
def _stretch(axes: Vector, on_sphere: Vector) -> float:
    """Return the ellipsoid's area for each unit of area on the unit sphere."""
    normal = times(on_sphere, (axes[1] * axes[2], axes[0] * axes[2], axes[0] * axes[1]))
    return math.sqrt(dot(normal, normal))


@inlined
def _turned(x: float, y: float) -> tuple[float, float]:
    """Go on to the next point of a sunflower spiral, which covers a cap evenly."""
    cosine, sine = math.cos(_GOLDEN_ANGLE), math.sin(_GOLDEN_ANGLE)
    return x * cosine - y * sine, x * sine + y * cosine


@kernel(*SURFACE_TYPES[:2])
def green_share(peel: Record, ends: Records) -> float:
    """Return the share of the surface whose peel is green, under any blemishes too."""
    samples, axes = 1500, triple(peel.semi_axes)
    x, y, areas = 1.0, 0.0, np.zeros(INDEX_BINS)
    for sample in range(samples):
        x, y = _turned(x, y)
        z = 1.0 - (2 * sample + 1) / samples
        on_sphere = (x * math.sqrt(1.0 - z * z), y * math.sqrt(1.0 - z * z), z)
        red, green, blue = sound_skin(peel, ends[int(z < 0.0)], times(on_sphere, axes)).colour
        index = colour_index(light(min(red, 255)), light(min(green, 255)), light(min(blue, 255)))
        areas[index_bin(index)] += _stretch(axes, on_sphere)
    return share_of_green(areas, GREEN_RULES)


@kernel(*SURFACE_TYPES)
def blemish_areas_mm2(peel: Record, ends: Records, blemishes: Records) -> NDArray[np.float64]:
    """Return the area of each blemish that neither the stem nor a later blemish covers."""
    axes, stem = triple(peel.semi_axes), ends[0]
    frames = [blemish_frame(blemishes[index]) for index in range(len(blemishes))]
    areas = np.zeros(len(blemishes))
    rivals = np.empty(len(blemishes), np.int64)
    for index in range(len(blemishes)):
        blemish, count = blemishes[index], 0
        for later in range(index, len(blemishes)):
            gap = plus(triple(blemish.centre), triple(blemishes[later].centre), -1.0)
            if (
                dot(gap, gap)
                < (PAINT_REACH * (blemish.length_mm + blemishes[later].length_mm)) ** 2
            ):
                rivals[count] = later
                count += 1
        # A cap of the unit sphere that holds the whole blemish.
        pole = times(triple(blemish.centre), (1.0 / axes[0], 1.0 / axes[1], 1.0 / axes[2]))
        east = unit(cross(pole, frames[index].along))
        north = cross(pole, east)
        reach_mm = LABEL_REACH * blemish.length_mm * (1.0 + abs(blemish.bend))
        height = min((reach_mm / min(axes)) ** 2 / 2, 2.0)
        samples = int(min(400 + 25 * reach_mm**2, 9000 * blemish.length_mm / blemish.width_mm))
        x, y = 1.0, 0.0
        for sample in range(samples):
            x, y = _turned(x, y)
            z = 1.0 - height * (sample + 0.5) / samples
            on_sphere = plus(scaled(pole, z), plus(scaled(east, x), north, y), math.sqrt(1 - z * z))
            point = times(on_sphere, axes)
            shown = False
            for slot in range(count):
                other = blemishes[rivals[slot]]
                place, squared = blemish_place(other, frames[rivals[slot]], point)
                covers = (
                    squared < LABEL_REACH**2
                    and blemish_depth(other, place, math.sqrt(squared))[0] > 0.0
                )
                shown = covers == (slot == 0)
                if not shown:
                    break
            if shown and point[2] > 0.0:
                radius_mm = math.sqrt(point[0] ** 2 + point[1] ** 2)
                shown = radius_mm > 2 * stem.radius_mm or radius_mm > _end_outline_mm(stem, point)
            if shown:
                areas[index] += _stretch(axes, on_sphere) * 2 * math.pi * height / samples
    return areas


class Surface(NamedTuple):
    """All that the kernels need to know of one fruit."""

    peel: Record
    ends: Records  # the stem, then the blossom end
    blemishes: Records  # each lies over those before it

    def areas_mm2(self) -> dict[Label, float]:
        """Return the area that each class of defect shows."""
        areas, labels = blemish_areas_mm2(*self), self.blemishes["label"]
        return {label: float(areas[labels == label.value].sum()) for label in defects.KINDS}
