"""Measurements and decisions: the types that all parts share.

Nothing here holds pixels or imports NumPy, so the supervisor can use all of it.
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

NS_PER_MS = 1_000_000
NS_PER_S = 1_000_000_000

# Recipes state areas as on a round fruit of this size, and a photo with no scale is judged at it.
NOMINAL_DIAMETER_MM = 73.0
NOMINAL_SURFACE_MM2 = math.pi * NOMINAL_DIAMETER_MM**2
UNFAMILIAR_ABOVE = 1.0  # in novelty

Vector = tuple[float, float, float]
DefectClass = Literal["light", "severe", "decay"]


class FruitId(NamedTuple):
    """The grader's own name for a fruit. The machine's `number` alone may come round again."""

    connection: int
    line: int
    number: int
    lap: int = 0  # how often the line's numbers have failed to rise, in this connection


class Box(NamedTuple):
    """Where a fruit lies in its source image, in that image's pixels."""

    left: int
    top: int
    width: int
    height: int


class Reason(StrEnum):
    """Why a fruit has its grade, or has none."""

    SOUND = "sound"
    DEFECT_AREA = "defect_area"
    SEVERE_DEFECT = "severe_defect"
    DEFECT_COUNT = "defect_count"
    DECAY = "decay"
    COLOUR = "colour"
    SHAPE = "shape"
    SIZE = "size"
    SCORE = "score"
    # The capture shows no single, whole, well-lit fruit.
    NO_FRUIT = "no_fruit"
    DOUBLE = "double"
    CLIPPED = "clipped"
    DARK = "dark"
    WASHED_OUT = "washed_out"
    BAD_FRAME = "bad_frame"
    LOW_COVERAGE = "low_coverage"  # it did not turn enough to show its peel
    WRONG_WEIGHT = "wrong_weight"  # its cup does not hold what the camera saw
    # The picture cannot be believed.
    STALE = "stale"
    BLURRED = "blurred"
    WRONG_SIZE = "wrong_size"
    WRONG_COLOUR = "wrong_colour"
    SWAPPED_CHANNELS = "swapped_channels"
    FIXED_MARK = "fixed_mark"
    UNFAMILIAR = "unfamiliar"  # unlike all the fruit that a taught model has seen
    # The service could not finish the inspection.
    NO_FRAME = "no_frame"
    LATE = "late"
    OVERLOAD = "overload"
    STAGE_FAULT = "stage_fault"
    STOPPING = "stopping"
    RESTART = "restart"
    # The service cannot be sure where the fruit is, or which it is.
    UNTRACKED = "untracked"
    SAME_NUMBER = "same_number"


@dataclass(frozen=True, slots=True)
class Mark:
    """One stem or one defect, placed in the pixels of the source image that shows most of it."""

    kind: Literal["stem", "defect"]
    view: int
    x: float
    y: float
    radius_px: float
    defect_class: DefectClass | None = None  # None for a stem
    area_mm2: float | None = None  # of the whole defect, in the measurements' terms
    outline: tuple[int, ...] = ()  # x and y of each corner in turn; the last joins the first


@dataclass(frozen=True, slots=True)
class Measurements:
    """What is known of one fruit. Whatever was not measured is None.

    Areas are corrected for viewing angle and scaled to a fruit of the nominal diameter; times
    `area_scale`, they are the areas on the fruit itself. Until `complete`, the areas and
    `green_pct` are lower bounds, and the other values may still move either way.
    """

    complete: bool = False
    diameter_mm: float | None = None  # the largest equatorial diameter
    mass_g: float | None = None
    area_scale: float | None = None  # this fruit's surface over the nominal fruit's
    axis_ratio: float | None = None  # longest axis over shortest
    brightness: float | None = None  # of the peel, 0 to 1; it follows the lamps
    green_pct: float | None = None
    light_mm2: float | None = None
    severe_mm2: float | None = None
    decay_mm2: float | None = None
    defect_pct: float | None = None  # all three, as a share of the inspected surface
    score: float | None = None  # a taught model's quality score: higher is better
    marks: tuple[Mark, ...] = ()
    defect_count: int | None = None
    colour_index: float | None = None  # 1000 a / (L b) in Hunter Lab: green is below zero
    novelty: float | None = None  # how unlike a taught model's fruit it is: higher is stranger
    coverage_pct: float | None = None  # of the peel, seen within 60° of face on
    weighed: bool = False  # whether `mass_g` is a load cell's, or was estimated from the size


@dataclass(frozen=True, slots=True)
class TaughtGrades:
    """A taught model's grades, best first, and the lowest score of each but the last."""

    names: tuple[str, ...]
    cuts: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a recipe makes of measurements. Fruit that could not be inspected has no grade."""

    grade: str | None
    lane: int
    reason: Reason
    size: str | None = None  # the recipe's size band
    limit: str | None = None  # the deciding limit in words, such as "light_mm2 131 > 100"


class ValveOutcome(StrEnum):
    """What became of the pulse of a fruit's jet or cup."""

    NONE = "none"  # bound for the default lane
    CONFIRMED = "confirmed"
    UNCONFIRMED = "unconfirmed"  # commanded, but never acknowledged
    LATE = "late"
    CROWDED = "crowded"  # withheld, because it could have touched another fruit
    CANCELLED = "cancelled"
    FAULT = "fault"
    NO_OUTLET = "no_outlet"  # every outlet for its grade and size was full
    STUCK = "stuck"  # its cup did not tip


@dataclass(frozen=True, slots=True)
class Decision:
    """The one record that every trigger ends in."""

    fruit: FruitId
    lot: str | None
    verdict: Verdict
    measurements: Measurements
    valve: ValveOutcome = ValveOutcome.NONE
    slack_ns: int | None = None
    model_hash: str | None = None
    recipe_hash: str | None = None
    source: str | None = None  # the file, for photos
    box: Box | None = None  # for one of many fruit in a picture
    frames: tuple[int, ...] = ()  # of a video: the one that each view is from, and `box` the first


def lane_reached(lane: int, valve: ValveOutcome, default_lane: int) -> int | None:
    """Return where a fruit that was meant for `lane` really went, or None if nobody knows."""
    if valve in (ValveOutcome.NONE, ValveOutcome.CONFIRMED):
        return lane
    return None if valve in (ValveOutcome.UNCONFIRMED, ValveOutcome.FAULT) else default_lane
