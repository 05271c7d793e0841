"""Seeded fruit, each with its known truth."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from random import Random

import numpy as np

from gradingd.capture.images import Label, Pixels, Truth
from gradingd.control.recipe import Recipe, judge, load_recipe
from gradingd.fruit import NOMINAL_SURFACE_MM2, Measurements
from hwsim.fruit import looks
from hwsim.fruit.crop import Crop
from hwsim.fruit.growth import (
    Array,
    assemble,
    draw_defect,
    draw_end,
    draw_ends,
    draw_peel,
    facing_rotation,
)
from hwsim.fruit.peel import Surface, green_share
from hwsim.fruit.traits import Drawn, Log, direction, draw_one

REFERENCE_CROP = Crop()
MIN_AXIS_MM, MAX_AXIS_MM = 55.0, 100.0
MIN_DECAY_MM2 = 60.0

# How often an orchard's fruit has each class of defect, and the log-normal spread of its area.
# Fruit of a wanted grade is sampled from this, so areas run smoothly across the limits.
_ORCHARD = {Label.LIGHT: (0.54, 60.0, 1.35), Label.SEVERE: (0.24, 21.0, 1.3)}
_DECAY_SHARE = 0.05
_DECAY_MM2 = Log(MIN_DECAY_MM2, 1.5 * NOMINAL_SURFACE_MM2)  # the largest take the whole fruit
_UNRIPE_SHARE = 0.09
_AIM = 1.7  # a defect nearly always comes out within this factor of the area that was planned


@dataclass(frozen=True, eq=False)
class Fruit:
    """A triaxial ellipsoid with its stem on the third axis."""

    surface: Surface  # as on a fruit of the nominal area
    scale: float  # its lengths over those of that fruit
    orientation: Array  # turns the body's axes into the chamber's
    density_g_cm3: float

    @property
    def semi_axes_mm(self) -> Array:
        return np.asarray(self.surface.peel["semi_axes"] * self.scale)

    @property
    def diameter_mm(self) -> float:
        """The largest equatorial diameter."""
        return 2 * float(self.semi_axes_mm[0])

    @property
    def mass_g(self) -> float:
        return 4 / 3 * math.pi * float(self.semi_axes_mm.prod()) / 1000 * self.density_g_cm3

    @cached_property
    def measurements(self) -> Measurements:
        areas = self.surface.areas_mm2()
        return Measurements(
            complete=True,
            diameter_mm=self.diameter_mm,
            mass_g=self.mass_g,
            area_scale=self.scale**2,
            axis_ratio=float(self.semi_axes_mm.max() / self.semi_axes_mm.min()),
            green_pct=100 * green_share(self.surface.peel, self.surface.ends),
            light_mm2=areas[Label.LIGHT],
            severe_mm2=areas[Label.SEVERE],
            decay_mm2=areas[Label.DECAY],
            defect_pct=min(100 * sum(areas.values()) / NOMINAL_SURFACE_MM2, 100.0),
        )

    def truth(self, labels: Pixels | None = None) -> Truth:
        """Return what the fruit really is, with the labels of a picture of it if there are any."""
        x, y, z = self.orientation[:, 2].tolist()
        return Truth(
            grade=_recipe().grades[_rank(self.measurements)].name,
            measurements=self.measurements,
            stem=(x, y, z),
            labels=None if labels is None else labels.tobytes(),
        )


def grow(seed: int, number: int, crop: Crop = REFERENCE_CROP) -> Fruit:
    """Return the same fruit for the same arguments, whatever was grown before."""
    rng = Random(f"fruit {seed} {number}")
    [wanted] = rng.choices(range(len(crop.shares)), crop.shares)
    while True:
        areas, unripe = _plan(rng), rng.random() < _UNRIPE_SHARE
        if not _bound(areas, 1 / _AIM, 0.0) <= wanted <= _bound(areas, _AIM, 100.0 * unripe):
            continue
        fruit = build(crop, unripe, partial(_planned_blemishes, crop, areas, rng), rng)
        decay_mm2 = fruit.measurements.decay_mm2 or 0.0
        if _rank(fruit.measurements) == wanted and not 0 < decay_mm2 < MIN_DECAY_MM2:
            return fruit


def ball(diameter_mm: float) -> Fruit:
    """Return a plain, matt, neutral grey ball, for calibration."""
    rng = Random(0)
    peel = draw_peel(looks.BALL, rng, flattening=0.0)
    surface = assemble(peel, [draw_end(looks.NO_END, rng)] * 2, [])
    return Fruit(surface, diameter_mm / 2 / float(peel["semi_axes"][0]), np.eye(3), 1.0)


@cache
def _recipe() -> Recipe:
    return load_recipe(None)


def _rank(measurements: Measurements) -> int:
    verdict = judge(_recipe(), measurements, None)
    assert verdict is not None  # the measurements are complete
    return [grade.name for grade in _recipe().grades].index(verdict.grade or "")


def _bound(areas: dict[Label, float], factor: float, green_pct: float) -> int:
    """Return the rank of a plan that comes out larger by a factor. It spares most building."""
    light, severe, decay = (
        factor * areas.get(label, 0.0) for label in (Label.LIGHT, Label.SEVERE, Label.DECAY)
    )
    return _rank(
        Measurements(True, green_pct=green_pct, light_mm2=light, severe_mm2=severe, decay_mm2=decay)
    )


def _plan(rng: Random) -> dict[Label, float]:
    areas = {
        label: min(max(rng.lognormvariate(math.log(median_mm2), sigma), 2.0), 5000.0)
        for label, (share, median_mm2, sigma) in _ORCHARD.items()
        if rng.random() < share
    }
    if rng.random() < _DECAY_SHARE:
        areas[Label.DECAY] = draw_one(_DECAY_MM2, rng)
    return areas


def _planned_blemishes(
    crop: Crop, areas: dict[Label, float], rng: Random, peel: Drawn, orientation: Array
) -> list[Drawn]:
    blemishes: list[Drawn] = []
    for label, area in areas.items():
        if label is Label.LIGHT and crop.every_view_blemished:
            continue
        second = rng.uniform(0.2, 0.5) if label is not Label.DECAY and rng.random() < 0.3 else 0.0
        for share in filter(None, (1 - second, second)):
            blemishes += draw_defect(label, share * area, peel, rng)
    if crop.every_view_blemished:
        area = max(areas.get(Label.LIGHT, 0.0) / 6, rng.uniform(10, 16))
        for side in (*orientation, *-orientation):
            blemishes += draw_defect(Label.LIGHT, area, peel, rng, "oil spot", _off_stem(side))
    return blemishes


def build(
    crop: Crop, unripe: bool, blemish: Callable[[Drawn, Array], list[Drawn]], rng: Random
) -> Fruit:
    """Return a fruit of any grade. `blemish` draws its defects, given its peel and orientation."""
    variety = rng.choice(crop.varieties)
    traits = looks.VARIETIES[variety] | (looks.UNRIPE if unripe else {})
    peel = draw_peel(traits, rng, flattening=rng.uniform(0, 0.038))
    orientation = facing_rotation(direction(rng), rng)
    blemishes = blemish(peel, orientation)
    smallest = MIN_AXIS_MM / 2 / peel["semi_axes"].min()
    largest = MAX_AXIS_MM / 2 / peel["semi_axes"].max()
    scale = float(smallest + (largest - smallest) * rng.betavariate(1.5, 1.9))
    density = crop.density_g_cm3 * rng.gauss(1, crop.density_scatter)
    return Fruit(assemble(peel, draw_ends(variety, rng), blemishes), scale, orientation, density)


def _off_stem(place: Array) -> Array:
    """Move a place on the unit sphere just far enough that the calyx cannot hide it."""
    height = min(place[2], 0.95)
    return np.array([*place[:2] * math.sqrt(1 - height**2) / math.hypot(*place[:2]), height])
