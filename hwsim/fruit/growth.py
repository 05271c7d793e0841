"""Draws one fruit's surface from the tables: its peel, its two ends and its blemishes."""

import math
from collections.abc import Sequence
from random import Random
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from gradingd.capture.images import Label
from gradingd.fruit import NOMINAL_DIAMETER_MM, NOMINAL_SURFACE_MM2
from hwsim.fruit import defects, looks
from hwsim.fruit.peel import BLEMISH, END, PEEL, Surface
from hwsim.fruit.traits import Drawn, Traits, direction, draw, draw_one, pack, pick

Array = NDArray[np.float64]

_MAX_SPOTS = 60
STEM_END = np.array([0.0, 0.0, 1.0])


def area_mm2(semi_axes_mm: Sequence[float]) -> float:
    """Return an ellipsoid's surface by Thomsen's formula, which is within 0.1% for citrus."""
    a, b, c = (axis**1.6 for axis in semi_axes_mm)
    return float(4 * math.pi * ((a * b + a * c + b * c) / 3) ** (1 / 1.6))


def _origin(rng: Random) -> list[float]:
    return [rng.uniform(500, 2000) for _ in range(3)]


def draw_peel(traits: Traits, rng: Random, flattening: float) -> Drawn:
    """Return a peel on a body of the nominal area. One equatorial axis is flattened by a share."""
    peel = draw(looks.PEEL | traits, rng)
    shape = (1.0, 1.0 - flattening, peel["polar_ratio"])
    if shape[2] > 1:  # the ratio is of the longest axis to the shortest
        shape = (1.0, shape[1], shape[2] * shape[1])
    turn = rng.uniform(1.0, 2.1)
    return peel | {
        "semi_axes": np.multiply(shape, math.sqrt(NOMINAL_SURFACE_MM2 / area_mm2(shape))),
        "origin": _origin(rng),
        "ripe_side": direction(rng) * 2 / NOMINAL_DIAMETER_MM,
        "fold_normal": (math.cos(turn), math.sin(turn), 0.0),
    }


def draw_end(traits: Traits, rng: Random) -> Drawn:
    """Return a stem or a blossom end."""
    place = {"origin": _origin(rng), "turn": rng.uniform(0, math.tau), "lean": direction(rng)}
    return draw(looks.END | traits, rng) | place


def draw_ends(variety: str, rng: Random) -> list[Drawn]:
    """Return the stem and the blossom end."""
    blossom = pick(looks.BLOSSOM_SHARES.get(variety, {"dot": 1.0}), rng)
    stem = pick(looks.STEM_SHARES, rng)
    return [draw_end(looks.STEMS[stem], rng), draw_end(looks.BLOSSOMS[blossom], rng)]


def near(place: Array, radians: float, rng: Random) -> Array:
    moved = place + direction(rng) * radians * rng.uniform(0.3, 1.6)
    return np.asarray(moved / math.hypot(*moved))


def _spot(look: Drawn, area: float, on_sphere: Array, heading: Array, peel: Drawn) -> Drawn:
    """Size and place one blemish so that it covers about the area."""
    fill = NormalDist().cdf(look["solid"] / math.hypot(look["ragged"], look["fray"]))
    area = min(area, 0.9 * NOMINAL_SURFACE_MM2)
    width_mm = math.sqrt(area / (math.pi * look["aspect"] * fill))
    # Rot that has all but taken the fruit goes on to take the rest.
    width_mm *= 1 + (area / NOMINAL_SURFACE_MM2) ** 4
    normal = on_sphere / peel["semi_axes"]
    heading = heading - normal * (heading @ normal) / (normal @ normal)
    return look | {
        "centre": on_sphere * peel["semi_axes"],
        "heading": heading / math.hypot(*heading),
        "width_mm": width_mm,
        "length_mm": width_mm * look["aspect"],
    }


def draw_defect(
    label: Label,
    area: float,
    peel: Drawn,
    rng: Random,
    kind: str | None = None,
    place: Array | None = None,
) -> list[Drawn]:
    """Return the blemishes of one defect of about an area, in mm², around a place on the sphere."""
    kinds = defects.KINDS[label]
    weights = {name: draw_one(traits.get("weight", 1.0), rng) for name, traits in kinds.items()}
    while True:
        look = draw(defects.BLEMISH | kinds[kind or pick(weights, rng)], rng)
        count = math.ceil(area / look["spot_mm2"])
        if kind or (count <= _MAX_SPOTS and area >= look["least_mm2"]):
            break
    count, area = min(count, _MAX_SPOTS), min(max(area, look["least_mm2"]), look["most_mm2"])
    if place is None:
        place = near(STEM_END, 0.06, rng) if rng.random() < look["at_stem"] else direction(rng)
    sizes = [rng.lognormvariate(0, 0.6) for _ in range(count)]
    grain, spots = direction(rng), []
    for index, size in enumerate(sizes):
        where = near(place, look["scatter"], rng) if index else place
        spot = _spot(look, area * size / sum(sizes), where, near(grain, 0.4, rng), peel)
        spots.append(spot | {"label": label, "origin": _origin(rng)})
    return spots


def assemble(peel: Drawn, ends: list[Drawn], blemishes: list[Drawn]) -> Surface:
    """Return a surface on which worse defects lie over lighter ones."""
    ordered = sorted(blemishes, key=lambda blemish: blemish["label"])
    return Surface(pack(PEEL, [peel])[0], pack(END, ends), pack(BLEMISH, ordered))


def facing_rotation(place: Array, rng: Random) -> Array:
    """Return a rotation, at any roll, that turns a unit vector to +z."""
    across = direction(rng)
    across -= place * (across @ place)
    across /= math.hypot(*across)
    return np.array([across, np.cross(place, across), place])
