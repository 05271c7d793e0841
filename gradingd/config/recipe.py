"""The tables of a recipe file, and the gaps and contradictions that it may not hold."""

import unicodedata
from itertools import pairwise
from math import inf
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from gradingd.config.machine import Exits
from gradingd.config.table import Table
from gradingd.fruit import Reason

MAX_NAME_LENGTH = 100


class Measure(NamedTuple):
    """How one key of a grade's table limits one measurement."""

    key: str
    reason: Reason
    label: str  # its name in a decision's JSON
    near: float  # a fruit within this of the limit might as well have fallen on its other side
    grows: bool = False  # a partial inspection gives a lower bound
    optional: bool = False  # some captures cannot give it, and are not held to it

    @property
    def is_maximum(self) -> bool:
        """Tell whether the key sets an upper limit."""
        return self.key.startswith("max_")

    @property
    def field(self) -> str:
        """Return the name of the measurement."""
        return self.key[len("max_") :]


# Gravest first: a fruit's reason is the first of these that it fails.
MEASURES = (
    Measure("max_decay_mm2", Reason.DECAY, "nominal_decay_mm2", 30, grows=True),
    Measure("max_severe_mm2", Reason.SEVERE_DEFECT, "nominal_severe_mm2", 8, grows=True),
    Measure("max_light_mm2", Reason.DEFECT_AREA, "nominal_light_mm2", 15, grows=True),
    Measure("max_defect_pct", Reason.DEFECT_AREA, "defect_pct", 0.2),
    Measure("max_defect_count", Reason.DEFECT_COUNT, "defect_count", 1, grows=True),
    Measure("max_green_pct", Reason.COLOUR, "green_pct", 4, grows=True),
    Measure("min_colour_index", Reason.COLOUR, "colour_index", 0.7),
    Measure("max_colour_index", Reason.COLOUR, "colour_index", 0.7),
    Measure("min_brightness", Reason.COLOUR, "brightness", 0.02),
    Measure("max_axis_ratio", Reason.SHAPE, "axis_ratio", 0.02, optional=True),
    Measure("min_diameter_mm", Reason.SIZE, "diameter_mm", 1, optional=True),
    Measure("max_diameter_mm", Reason.SIZE, "diameter_mm", 1, optional=True),
    Measure("min_mass_g", Reason.SIZE, "mass_g", 6, optional=True),
    Measure("max_mass_g", Reason.SIZE, "mass_g", 6, optional=True),
)


def _printable(name: str) -> str:
    if any(unicodedata.category(each) == "Cc" for each in name) or name != name.strip():
        raise ValueError(f"{name!r} has a control character or an outer space. Remove it.")
    return name


def _lanes(given: object) -> list[object]:
    lanes = given if isinstance(given, list) else [given]
    for lane in lanes or [given]:
        if not ((type(lane) is int and lane >= 1) or (isinstance(lane, str) and lane)):
            raise ValueError(
                f"{lane!r:.60} is not a lane. Give a number from 1, a name, or a list of them."
            )
    return lanes


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(_printable)]
Lanes = Annotated[tuple[int | str, ...], BeforeValidator(_lanes)]
# Strict, so that `true` is not read as 1.
Amount = Annotated[float, Field(ge=0, strict=True)]
Number = Annotated[float, Field(strict=True)]
Percent = Annotated[float, Field(ge=0, le=100, strict=True)]


class SizeTable(Table):
    """A band of diameters or of masses. Where two meet, the larger has the edge."""

    model_config = ConfigDict(coerce_numbers_to_str=True)  # size codes are numbers

    name: Name
    min_mm: Amount = 0
    max_mm: Amount = inf
    min_g: Amount = 0
    max_g: Amount = inf

    @property
    def unit(self) -> Literal["mm", "g"]:
        """Return what the band is stated in."""
        return "g" if self.model_fields_set & {"min_g", "max_g"} else "mm"

    @property
    def low(self) -> float:
        """Return its lower edge."""
        return max(self.min_mm, self.min_g)

    @property
    def high(self) -> float:
        """Return its upper edge."""
        return min(self.max_mm, self.max_g)

    @model_validator(mode="after")
    def _holds_fruit(self) -> Self:
        unit = self.unit
        if unit == "g" and self.model_fields_set & {"min_mm", "max_mm"}:
            raise ValueError("it has limits in both mm and g. Size by one of the two.")
        if self.low >= self.high:
            raise ValueError(
                f"min_{unit} is {self.low:g}, not below max_{unit}. Swap or widen them."
            )
        return self


class GradeTable(Table):
    """The limits that a fruit must meet for one grade, and where it then goes."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Name
    lane: Lanes | None = None  # in order of choice; None leaves it to the machine
    size_lanes: dict[str, Lanes] = Field(default_factory=dict)
    max_decay_mm2: Amount | None = None
    max_severe_mm2: Amount | None = None
    max_light_mm2: Amount | None = None
    max_defect_pct: Percent | None = None
    max_defect_count: Annotated[int, Field(ge=0, le=10_000, strict=True)] | None = None
    max_green_pct: Percent | None = None
    min_colour_index: Number | None = None
    max_colour_index: Number | None = None
    min_brightness: Annotated[Amount, Field(le=1)] | None = None
    max_axis_ratio: Annotated[Amount, Field(ge=1)] | None = None
    min_diameter_mm: Amount | None = None
    max_diameter_mm: Amount | None = None
    min_mass_g: Amount | None = None
    max_mass_g: Amount | None = None
    min_score: Number | None = None

    @property
    def limits(self) -> dict[Measure, float]:
        """Return the limits that are set, apart from the score."""
        values = {measure: getattr(self, measure.key) for measure in MEASURES}
        return {measure: value for measure, value in values.items() if value is not None}

    @model_validator(mode="after")
    def _holds_fruit(self) -> Self:
        for field in ("colour_index", "diameter_mm", "mass_g"):
            low, high = getattr(self, f"min_{field}"), getattr(self, f"max_{field}")
            if low is not None and high is not None and low >= high:
                raise ValueError(f"min_{field} is {low:g}, not below max_{field}. Swap them.")
        return self


class RecipeTable(Table):
    """Grades, best first, and size bands in any order."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Name | None = None
    grades: tuple[GradeTable, ...] = Field(min_length=2, max_length=16)
    sizes: tuple[SizeTable, ...] = Field(default=(), max_length=64)
    machine: Exits | None = None  # added when it is loaded, so that its text stands alone on record

    @property
    def sizes_ascending(self) -> list[SizeTable]:
        """Return the size bands, smallest first."""
        return sorted(self.sizes, key=lambda size: size.low)

    @model_validator(mode="after")
    def _names_are_clear(self) -> Self:
        sizes = [size.name for size in self.sizes]
        for kind, names in (("grades", [grade.name for grade in self.grades]), ("sizes", sizes)):
            if twice := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"two {kind} are named {twice[0]}. Rename one.")
        for grade in self.grades:
            if unknown := [name for name in grade.size_lanes if name not in sizes]:
                raise ValueError(
                    f"grade {grade.name} has a lane for size {unknown[0]!r}, "
                    "but no [[sizes]] table has that name. Add one, or correct the name."
                )
        return self

    @model_validator(mode="after")
    def _grades_widen(self) -> Self:
        *better, worst = self.grades
        if worst.limits or worst.min_score is not None:
            raise ValueError(
                f"the last grade, {worst.name}, has limits, so a fruit that fails them would "
                "have no grade. Remove them, or add a grade below it."
            )
        for grade in better:
            if grade.lane is None:
                raise ValueError(f"grade {grade.name} has no lane. Only the last may leave it out.")
        for upper, lower in pairwise(better):
            for measure, value in lower.limits.items():
                above = upper.limits.get(measure)
                if above is None or (above > value if measure.is_maximum else above < value):
                    theirs = "no such limit" if above is None else f"{above:g}"
                    raise ValueError(
                        f"grade {lower.name} has {measure.key} = {value:g}, but the better grade "
                        f"{upper.name} has {theirs}. Make {upper.name} at least as strict."
                    )
        return self

    @model_validator(mode="after")
    def _sizes_meet(self) -> Self:
        for small, large in pairwise(self.sizes_ascending):
            pair, unit = f"sizes {small.name} and {large.name}", small.unit
            if unit != large.unit:
                raise ValueError(
                    f"{pair} are in {unit} and in {large.unit}. Size by one of the two."
                )
            if small.high < large.low:
                raise ValueError(
                    f"{pair} leave a gap from {small.high:g} to {large.low:g} {unit}. "
                    "End one where the next begins."
                )
            if small.high > large.low:
                raise ValueError(
                    f"{pair} overlap from {large.low:g} {unit}. End one where the next begins."
                )
        return self
