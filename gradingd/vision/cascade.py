"""The cascade after view extraction: histograms, masks and the stem, one step at a time."""

from dataclasses import replace

import numpy as np

from gradingd.capture.views import Floats, Records, Views
from gradingd.fruit import Measurements
from gradingd.inspection import Inspection, Step, next_step
from gradingd.vision import findings, masks, score
from gradingd.vision.candidates import choose_candidates, tiles_under, without_stems
from gradingd.vision.ends import at_their_widest, find_ends
from gradingd.vision.histogram import Histograms
from gradingd.vision.model import Model
from gradingd.vision.regions import REGION, join_tiles
from gradingd.vision.review import find_blemishes

# So many blemished tiles may settle the grade before the stem is known. With fewer, the masks go
# straight on to the stem, which takes less time than asking the supervisor would.
_TELLING_TILES = 150
_NO_TILES = np.empty((0, masks.STEM + 1), np.float32)
_NO_STEMS = np.empty(0, REGION)


def take_step(model: Model, views: Views, inspection: Inspection) -> Inspection:
    """Take the step that the fruit needs next."""
    match next_step(inspection):
        case Step.HISTOGRAM:
            return _clear_sound_views(model, views, inspection)
        case Step.MASKS:
            return _search_flagged_views(model, views, inspection)
        case Step.STEM:
            tiles = blemished_tiles(inspection)
            candidates = stem_candidates(model, views, tiles)
            return _find_stem(model, views, inspection.measurements, tiles, candidates)
    return inspection


def finish(model: Model, views: Views, inspection: Inspection) -> Inspection:
    """Take every step that is left."""
    while next_step(inspection):
        inspection = take_step(model, views, inspection)
    return inspection


def blemished_tiles(inspection: Inspection) -> Floats:
    """Return the tiles that the masks found, in the columns of `masks.apply_masks`."""
    return np.frombuffer(inspection.notes, np.float32).reshape(-1, masks.STEM + 1)


def flag_views(model: Model, histograms: Histograms) -> tuple[int, ...]:
    """Return the views that the histogram network does not clear."""
    features = histograms.features
    if model.worst:
        features = model.worst.pool(features, histograms.worst)
    logits = model.histogram(features).tolist()
    return tuple(view for view, (sound, blemished) in enumerate(logits) if not sound > blemished)


def stem_candidates(model: Model, views: Views, tiles: Floats) -> Records:
    """Return the regions that this model's stem network is asked about."""
    return choose_candidates(views, tiles, masks.sees_stems(model.masks))


def _clear_sound_views(model: Model, views: Views, inspection: Inspection) -> Inspection:
    histograms = Histograms(views, model.screen)
    flagged = flag_views(model, histograms)
    known = replace(inspection.measurements, green_pct=histograms.green_pct)
    if flagged:
        for view in set(range(views.count)).difference(flagged):
            histograms.suspect[view] = False
        suspects = np.flatnonzero(histograms.suspect).astype(np.int16)
        return Inspection(known, flagged_views=flagged, notes=suspects.tobytes())
    return Inspection(_conclude(model, views, known, _NO_TILES, _NO_STEMS), flagged_views=())


def _search_flagged_views(model: Model, views: Views, inspection: Inspection) -> Inspection:
    suspects = np.frombuffer(inspection.notes, np.int16).astype(np.int64)
    tiles = find_blemishes(views, suspects, model.masks, model.review)
    candidates = stem_candidates(model, views, tiles)
    if len(tiles) < _TELLING_TILES or not len(candidates):
        return _find_stem(model, views, inspection.measurements, tiles, candidates)
    regions, owners = join_tiles(views, tiles)
    # Regions that no candidate touches are defects whichever is the stem: a lower bound.
    certain = np.ones(len(regions), bool)
    certain[owners[tiles_under(views, tiles, at_their_widest(candidates))]] = False
    known = findings.with_areas(inspection.measurements, views, regions.compress(certain))
    return Inspection(known, flagged_views=(), notes=tiles.tobytes())


def _find_stem(
    model: Model, views: Views, known: Measurements, tiles: Floats, candidates: Records
) -> Inspection:
    stems, ends = find_ends(model, views, candidates)
    final = _conclude(model, views, known, without_stems(views, tiles, ends), stems)
    return Inspection(final, flagged_views=(), notes=tiles.tobytes())


def _conclude(
    model: Model, views: Views, known: Measurements, defects: Floats, stems: Records
) -> Measurements:
    final = findings.completed(known, views, defects, stems)
    if model.head is None:
        return final
    return replace(final, score=model.head(score.describe(views, final)[None]).item())
