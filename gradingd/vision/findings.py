"""Regions and stems as measurements: areas, marks in the source image, and the true equator."""

import math
from dataclasses import replace

import numpy as np
from numba import boolean, float32

from gradingd.fruit import NOMINAL_DIAMETER_MM, Mark, Measurements
from gradingd.vision.body import Doubles, equatorial_diameter_mm
from gradingd.vision.kernel import inlined, kernel, reads
from gradingd.vision.regions import REGION
from gradingd.vision.stem import stem_radius_mm
from gradingd.vision.views import POSE, Floats, Records, Views

MAX_MARKS = 64  # the largest defects get them; all count towards the areas
_MIN_MARK_MM2 = 1.0
_SURFACE_MM2 = math.pi * NOMINAL_DIAMETER_MM**2


@kernel(reads(REGION, 1), reads(float32, 3))
def _areas(regions: Records, area_mm2: Floats) -> tuple[float, float, float, float]:
    """Return the light, severe and decayed areas, and their share of the surface in per cent."""
    by_view = np.zeros((3, len(area_mm2)))
    for region in regions:
        by_view[0, region["view"]] += region["light_mm2"]
        by_view[1, region["view"]] += region["severe_mm2"]
        by_view[2, region["view"]] += region["decay_mm2"]
    inspected = float32(1e-6)
    for tile_mm2 in area_mm2.reshape(-1):
        inspected += tile_mm2
    # Several photos may show the same peel twice, but a fruit has at least what any one shows.
    once = 1.0 if inspected < 1.02 * _SURFACE_MM2 else _SURFACE_MM2 / inspected
    light, severe, decay = [max(row.sum() * once, row.max()) for row in by_view]
    return light, severe, decay, min(100 * (light + severe + decay) / (inspected * once), 100.0)


@inlined
def _place(pose: np.void, u: float, v: float, radius: float, out: Doubles) -> None:
    to_source = pose["to_source"]
    out[1] = pose["centre"][0] + to_source[0, 0] * u + to_source[0, 1] * v
    out[2] = pose["centre"][1] + to_source[1, 1] * v
    out[3] = radius * np.sqrt(to_source[0, 0] * to_source[1, 1])


@kernel(reads(REGION, 1), reads(POSE, 1), boolean)
def _circles(regions: Records, poses: Records, stems: bool) -> Doubles:
    """Return a row of view, x, y and radius for each region that is worth a mark."""
    owned = np.array([r["light_mm2"] + r["severe_mm2"] + r["decay_mm2"] for r in regions])
    out, count = np.empty((len(regions), 4)), 0
    for k in np.argsort(-owned)[:MAX_MARKS]:
        region, pose = regions[k], poses[regions[k]["view"]]
        out[count, 0] = region["view"]
        if stems:
            radius = stem_radius_mm(region) / (NOMINAL_DIAMETER_MM / 2)
            _place(pose, region["stem_u"], region["stem_v"], radius, out[count])
        else:
            _place(pose, region["u"], region["v"], region["radius"], out[count])
        count += stems or owned[k] >= _MIN_MARK_MM2
    return np.rint(out[:count] * 10) / 10


def with_areas(known: Measurements, views: Views, defects: Records) -> Measurements:
    """Return partial measurements, given regions that are defects whatever else is found."""
    light, severe, decay, share = _areas(defects, views.area_mm2)
    return replace(known, light_mm2=light, severe_mm2=severe, decay_mm2=decay, defect_pct=share)


def completed(known: Measurements, views: Views, defects: Records, stems: Records) -> Measurements:
    """Return the final measurements."""
    light, severe, decay, share = _areas(defects, views.area_mm2)
    marks = [Mark("stem", int(v), *at) for v, *at in _circles(stems, views.poses, True).tolist()]
    marks += [
        Mark("defect", int(v), *at) for v, *at in _circles(defects, views.poses, False).tolist()
    ]
    diameter_mm = known.diameter_mm
    if len(stems) and known.area_scale and views.from_mirrors:
        pole = stems[0]
        nominal_mm = equatorial_diameter_mm(
            views.poses, pole["view"], pole["stem_u"], pole["stem_v"]
        )
        diameter_mm = nominal_mm * known.area_scale**0.5
    return replace(
        known,
        complete=True,
        diameter_mm=diameter_mm,
        light_mm2=light,
        severe_mm2=severe,
        decay_mm2=decay,
        defect_pct=share,
        marks=tuple(marks),
    )
