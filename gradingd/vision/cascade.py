"""The cascade: view extraction, then histograms, masks and the stem, one step at a time."""

from dataclasses import replace

import numpy as np

from gradingd.capture import Capture, MirrorCapture, Pixels
from gradingd.fruit import Measurements, Reason
from gradingd.inspection import Inspection, Step, next_step
from gradingd.vision import calyx, findings, masks, score, stem
from gradingd.vision.candidates import choose_candidates, tiles_under, without_stems
from gradingd.vision.histogram import Histograms
from gradingd.vision.mirrors import extract_mirrors
from gradingd.vision.model import Model
from gradingd.vision.regions import REGION, join_tiles
from gradingd.vision.review import find_blemishes
from gradingd.vision.views import Floats, Records, Views

# The log odds that make the best candidate the stem. Six views must show it, so they need little
# proof. A photo may not, and a defect taken for a stem would send a fruit up.
_LEAST_ODDS_ALL_ROUND, _LEAST_ODDS_IN_PHOTO = -3.0, 1.5
_NO_TILES = np.empty((0, masks.STEM + 1), np.float32)
_NO_STEMS = np.empty(0, REGION)


def extract(
    capture: Capture, density_g_cm3: float, out: Pixels | None = None
) -> tuple[Views | None, Inspection]:
    """Return a capture's views, written into `out` if it is given, and the fruit's size."""
    if isinstance(capture, MirrorCapture):
        result = extract_mirrors(capture, density_g_cm3, out)
    else:
        # Only photos need OpenCV, which would add to the memory of every stage.
        from gradingd.vision.photo_views import extract_photos

        result = extract_photos(capture, density_g_cm3, out)
    if isinstance(result, Reason):
        return None, Inspection(Measurements(), unfit=result)
    return result[0], Inspection(result[1])


def take_step(model: Model, views: Views, inspection: Inspection) -> Inspection:
    """Take the step that the fruit needs next."""
    match next_step(inspection):
        case Step.HISTOGRAM:
            return _clear_sound_views(model, views, inspection)
        case Step.MASKS:
            return _search_flagged_views(model, views, inspection)
        case Step.STEM:
            return _find_stem(model, views, inspection)
    return inspection


def finish(model: Model, views: Views, inspection: Inspection) -> Inspection:
    """Take every step that is left."""
    while next_step(inspection):
        inspection = take_step(model, views, inspection)
    return inspection


def inspect(model: Model, capture: Capture, density_g_cm3: float) -> Inspection:
    """Run the whole cascade in this process."""
    views, inspection = extract(capture, density_g_cm3)
    return finish(model, views, inspection) if views else inspection


def blemished_tiles(inspection: Inspection) -> Floats:
    """Return the tiles that the masks found, in the columns of `masks.apply_masks`."""
    return np.frombuffer(inspection.notes, np.float32).reshape(-1, masks.STEM + 1)


def flag_views(model: Model, histograms: Histograms) -> tuple[int, ...]:
    """Return the views that the histogram network does not clear."""
    logits = model.histogram(histograms.features).tolist()
    return tuple(view for view, (sound, blemished) in enumerate(logits) if not sound > blemished)


def stem_candidates(model: Model, views: Views, tiles: Floats) -> Records:
    """Return the regions that this model's stem network is asked about."""
    return choose_candidates(views, tiles, masks.sees_stems(model.masks))


def stem_odds(model: Model, views: Views, candidates: Records) -> list[float]:
    """Return each candidate's log odds of being a stem and not a defect."""
    if model.stored.stem_features == "calyx":
        features = calyx.calyx_features(views, candidates, model.stored.calyx_crowding)
    else:
        features = stem.zernike_features(views, candidates)
    logits = model.stem(features).tolist()
    return [row[-1] - sum(row[:-1]) for row in logits]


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
    if len(candidates):
        regions, owners = join_tiles(views, tiles)
        # Regions that no candidate touches are defects whichever is the stem: a lower bound.
        certain = np.ones(len(regions), bool)
        certain[owners[tiles_under(views, tiles, candidates)]] = False
        known = findings.with_areas(inspection.measurements, views, regions.compress(certain))
    else:
        known = _conclude(model, views, inspection.measurements, tiles, _NO_STEMS)
    return Inspection(known, None, (), len(candidates), tiles.tobytes())


def _find_stem(model: Model, views: Views, inspection: Inspection) -> Inspection:
    tiles = blemished_tiles(inspection)
    candidates = stem_candidates(model, views, tiles)
    odds = stem_odds(model, views, candidates)
    # A fruit has one stem, the likeliest candidate of all. Each photo may show it again.
    sights = [0] * len(odds) if views.from_mirrors else candidates["view"].tolist()
    least = _LEAST_ODDS_ALL_ROUND if views.from_mirrors else _LEAST_ODDS_IN_PHOTO
    best = {sights[k]: k for k in sorted(range(len(odds)), key=odds.__getitem__) if odds[k] > least}
    stems = candidates.take(np.array(list(best.values()), int))
    defects = without_stems(views, tiles, stems)
    known = _conclude(model, views, inspection.measurements, defects, stems)
    return Inspection(known, None, (), 0, inspection.notes)


def _conclude(
    model: Model, views: Views, known: Measurements, defects: Floats, stems: Records
) -> Measurements:
    final = findings.completed(known, views, defects, stems)
    if model.head is None:
        return final
    return replace(final, score=model.head(score.describe(views, final)[None]).item())
