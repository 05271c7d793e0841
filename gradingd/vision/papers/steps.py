"""The published methods as steps of the cascade. They differ only in what tells the stem."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from gradingd.capture.views import Floats, Records, Views
from gradingd.network import Network
from gradingd.vision.defects import DefectRules
from gradingd.vision.papers import histogram, masks, stem
from gradingd.vision.papers.calyx import calyx_features
from gradingd.vision.papers.stem import StemRules
from gradingd.vision.tiles import Steps

CLEAR_COVER = 0.3  # of a tile that is plainly blemished

# The thresholds that new models of these methods are given. Upgraded models get them too, so a
# change here moves the grades of released models.
DEFECT_RULES = DefectRules(
    min_tile_cover=0.06,
    min_peak_cover=0.0,
    min_defect_mm2=0.0,
    severe_weight=1.5,
    decay_weight=1.5,
    min_decay_share=0.65,
    min_decay_mm2=52.0,
)
STEM_RULES = StemRules(
    min_stem_mm2=4.0,
    max_stem_mm2=260.0,
    min_stem_odds=-4.5,
    min_photo_stem_odds=1.5,
    decisive_mm2=80.0,
    rim_mm=2.2,
    shadow_mm=8.0,
    shadow_cover=CLEAR_COVER,
)
THRESHOLDS: dict[str, float] = {
    "clear_cover": CLEAR_COVER,
    "sound_below": 0.0,
    **DEFECT_RULES._asdict(),
    **STEM_RULES._asdict(),
}


def stem_odds(
    method: str, network: Network, limits: Mapping[str, float]
) -> Callable[[Views, Records], Floats]:
    """Return what gives each candidate's log odds of being a stem, and not a defect."""

    def by_moments(views: Views, candidates: Records) -> Floats:
        defect, found = network(moments=stem.zernike_inputs(views, candidates))["logits"].T
        return np.asarray(found - defect)

    def by_calyx(views: Views, candidates: Records) -> Floats:
        features = calyx_features(views, candidates, round(limits["crowding"]))
        defect, found = network(calyx=features)["logits"].T
        return np.asarray(found - defect)

    return {"recce": by_moments, "fisher": by_moments, "ingrassia": by_calyx}[method]


def paper_steps(method: str, networks: Mapping[str, Network], limits: Mapping[str, float]) -> Steps:
    """Return the steps of "recce", "fisher" or "ingrassia"."""
    stems = StemRules(*(limits[name] for name in StemRules._fields))
    return Steps(
        partial(histogram.flag_views, networks["histogram"], limits["sound_below"]),
        partial(
            masks.find_tiles, networks["masks"], limits["min_tile_cover"], limits["clear_cover"]
        ),
        partial(stem.find_candidates, stems),
        partial(stem.remove_stems, stem_odds(method, networks["stem"], limits), stems),
    )
