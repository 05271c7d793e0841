"""The cascade after view extraction: histograms, masks and the stem, one step at a time."""

from dataclasses import replace
from typing import Any

import numpy as np

from gradingd.capture.body import equatorial_diameter_mm
from gradingd.capture.views import Records, Views
from gradingd.fruit import Measurements
from gradingd.inspection import Inspection, Step, next_step
from gradingd.vision.colour import measure_colour
from gradingd.vision.defects import join_tiles, sure_defects, total_areas
from gradingd.vision.marks import draw_marks
from gradingd.vision.model import Model
from gradingd.vision.score import describe
from gradingd.vision.tiles import CANDIDATE, TILE

# With fewer blemished tiles, the masks go straight on to the stem, which takes less time than
# asking the supervisor whether the grade is settled already.
_MIN_TILES_FOR_EARLY_VERDICT = 150
_NO_TILES, _NO_CANDIDATES = np.empty(0, TILE), np.empty(0, CANDIDATE)


def take_step(model: Model, views: Views, inspection: Inspection) -> Inspection:
    """Take the step that the fruit needs next."""
    known = inspection.measurements
    match next_step(inspection):
        case Step.HISTOGRAM:
            green_pct, index = measure_colour(views, model.green_rules)
            known = replace(known, green_pct=green_pct, colour_index=index)
            if flagged := model.steps.flag_views(views):
                return Inspection(known, flagged_views=flagged)
            return _conclude(model, views, known, _NO_TILES, _NO_CANDIDATES)
        case Step.MASKS:
            tiles = model.steps.find_tiles(views, inspection.flagged_views or ())
            candidates = model.steps.find_candidates(views, tiles)
            if len(tiles) < _MIN_TILES_FOR_EARLY_VERDICT or not len(candidates):
                return _conclude(model, views, known, tiles, candidates)
            sure = sure_defects(views, join_tiles(model.defect_rules, views, tiles), candidates)
            return Inspection(_with_areas(known, views, sure), None, (), tiles.tobytes())
        case Step.STEM:
            tiles = blemished_tiles(inspection)
            return _conclude(model, views, known, tiles, model.steps.find_candidates(views, tiles))
    return inspection


def finish(model: Model, views: Views, inspection: Inspection) -> Inspection:
    """Take every step that is left."""
    while next_step(inspection):
        inspection = take_step(model, views, inspection)
    return inspection


def blemished_tiles(inspection: Inspection) -> Records:
    """Return the tiles that the masks found."""
    return np.frombuffer(inspection.tiles, TILE)


def _with_areas(known: Measurements, views: Views, defects: Records, **more: Any) -> Measurements:
    light, severe, decay, share, count = total_areas(views, defects)
    return replace(
        known,
        light_mm2=light,
        severe_mm2=severe,
        decay_mm2=decay,
        defect_pct=share,
        defect_count=count,
        **more,
    )


def _conclude(
    model: Model, views: Views, known: Measurements, tiles: Records, candidates: Records
) -> Inspection:
    left, stems = tiles, _NO_CANDIDATES
    if len(candidates):
        left, stems = model.steps.remove_ends(views, tiles, candidates)
    diameter_mm = known.diameter_mm
    if len(stems) and known.area_scale and views.registered:
        view, u, v = stems[0].item()[:3]
        diameter_mm = equatorial_diameter_mm(views.poses, view, u, v) * known.area_scale**0.5
    defects = join_tiles(model.defect_rules, views, left)
    marks = draw_marks(views, defects, stems)
    final = _with_areas(
        known, views, defects.each, complete=True, diameter_mm=diameter_mm, marks=marks
    )
    if model.head:
        said = model.head(peel=describe(views, final)[None])
        novelty = said["novelty"].item() if "novelty" in said else None
        final = replace(final, score=said["score"].item(), novelty=novelty)
    return Inspection(final, None, (), tiles.tobytes())
