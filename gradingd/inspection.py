"""How far one fruit has come through the cascade, and which step it needs next."""

from dataclasses import dataclass
from enum import StrEnum

from gradingd.fruit import Measurements, Reason


class Step(StrEnum):
    """The steps that follow view extraction, cheapest first."""

    HISTOGRAM = "histogram"  # runs in dsp
    MASKS = "masks"  # runs in neuro
    STEM = "stem"  # runs in neuro


@dataclass(frozen=True, slots=True)
class Inspection:
    """All that a stateless worker needs, beside the model and the views, to take the next step."""

    measurements: Measurements
    unfit: Reason | None = None  # why this capture cannot be inspected at all
    flagged_views: tuple[int, ...] | None = None  # awaiting the masks; None before the histograms
    tiles: bytes = b""  # those that the masks found, as records of `vision.tiles.TILE`


def next_step(inspection: Inspection) -> Step | None:
    """Return the step that this fruit needs next, or None when there is nothing left to learn."""
    if inspection.unfit or inspection.measurements.complete:
        return None
    if inspection.flagged_views is None:
        return Step.HISTOGRAM
    return Step.MASKS if inspection.flagged_views else Step.STEM
