"""Regions and stems as measurements: areas, marks and the true equator."""

import math
from dataclasses import replace

import numpy as np
from numba import float32

from gradingd.capture.body import equatorial_diameter_mm
from gradingd.capture.views import Floats, Records, Views
from gradingd.fruit import NOMINAL_DIAMETER_MM, Measurements
from gradingd.kernel import kernel, reads, single
from gradingd.vision.marks import draw_marks
from gradingd.vision.regions import REGION, join_tiles

_SURFACE_MM2 = math.pi * NOMINAL_DIAMETER_MM**2


@kernel(reads(REGION, 1), reads(float32, 3))
def _areas(regions: Records, area_mm2: Floats) -> tuple[float, float, float, float]:
    """Return the light, severe and decayed areas, and their share of the surface in per cent."""
    by_view = np.zeros((3, len(area_mm2)))
    for region in regions:
        by_view[0, region["view"]] += region["light_mm2"]
        by_view[1, region["view"]] += region["severe_mm2"]
        by_view[2, region["view"]] += region["decay_mm2"]
    inspected = single(1e-6)
    for tile_mm2 in area_mm2.reshape(-1):
        inspected += single(tile_mm2)
    # Several photos may show the same peel twice, but a fruit has at least what any one shows.
    once = 1.0 if inspected < 1.02 * _SURFACE_MM2 else _SURFACE_MM2 / inspected
    light, severe, decay = [max(row.sum() * once, row.max()) for row in by_view]
    return light, severe, decay, min(100 * (light + severe + decay) / (inspected * once), 100.0)


def with_areas(known: Measurements, views: Views, defects: Records) -> Measurements:
    """Return partial measurements, given regions that are defects whatever else is found."""
    light, severe, decay, share = _areas(defects, views.area_mm2)
    return replace(known, light_mm2=light, severe_mm2=severe, decay_mm2=decay, defect_pct=share)


def completed(known: Measurements, views: Views, tiles: Floats, stems: Records) -> Measurements:
    """Return the final measurements, given the stems and the blemished tiles that remain."""
    defects, owners = join_tiles(views, tiles)
    light, severe, decay, share = _areas(defects, views.area_mm2)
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
        marks=draw_marks(views, tiles, owners, stems),
    )
