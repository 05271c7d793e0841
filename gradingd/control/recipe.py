"""A recipe turns measurements into a grade and a lane. `judge` is the only place that does so."""

import hashlib
from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from pathlib import Path
from typing import NamedTuple

import tomli_w

from gradingd.config.machine import Exits
from gradingd.config.recipe import GradeTable, RecipeTable
from gradingd.config.table import parse_table, read_text
from gradingd.control.routes import Route, lay_routes, with_machine, without_machine
from gradingd.errors import InputError
from gradingd.fruit import UNFAMILIAR_ABOVE, Measurements, Reason, TaughtGrades, Verdict

REFERENCE_RECIPE = Path(__file__).with_name("reference_recipe.toml")
REFERENCE_DEFAULT_LANE = 3
# Its file names no name, since an edited copy would go on calling itself the reference.
_REFERENCE_TEXT = read_text(REFERENCE_RECIPE)
_NEAR_SCORE = 0.2  # of the step from one grade to the next


class Limit(NamedTuple):
    """The range within which one measurement must lie."""

    field: str
    low: float
    high: float
    optional: bool
    grows: bool
    reason: Reason
    label: str
    near: float

    def is_met(self, value: float | None) -> bool:
        """Tell whether a measurement passes. One that is missing fails, unless it is optional."""
        return self.optional if value is None else self.low <= value <= self.high

    def in_words(self, value: float | None) -> str:
        """Hold a measurement against this limit, as in "nominal_light_mm2 131 > 100"."""
        if value is None:
            return f"{self.label} not measured"
        bound, signs = (self.low, ("<", ">=")) if self.high == inf else (self.high, (">", "<="))
        shown, bound_shown = f"{value:.4g}", f"{bound:.4g}"
        if shown == bound_shown or value >= 1e4:  # four digits would not do
            shown, bound_shown = f"{value:.9g}", f"{bound:.9g}"
        return f"{self.label} {shown} {signs[self.is_met(value)]} {bound_shown}"


# A taught score means little on fruit that is unlike all that taught it.
_FAMILIAR = Limit("novelty", -inf, UNFAMILIAR_ABOVE, True, False, Reason.UNFAMILIAR, "novelty", 0.1)


@dataclass(frozen=True, slots=True)
class Grade:
    """One grade, laid out so that judging is quick."""

    name: str
    route: Route
    limits: tuple[Limit, ...]
    min_score: float | None

    @property
    def lane(self) -> int:
        """Its first choice, for a size with no lanes of its own."""
        return self.route.lanes[0]

    def cut(self, models_cut: float) -> float:
        """Return the lowest score for this grade: the recipe's, or else the taught model's own."""
        return models_cut if self.min_score is None else self.min_score

    def score_limit(self, models_cut: float) -> Limit:
        """Return the cut as a limit like the others."""
        cut = self.cut(models_cut)
        return Limit("score", cut, inf, False, False, Reason.SCORE, "score", _NEAR_SCORE)


@dataclass(frozen=True, slots=True)
class Recipe:
    """A checked recipe, fitted to one machine's lanes."""

    text: str
    hash: str
    name: str | None
    grades: tuple[Grade, ...]  # best first
    sizes: tuple[str, ...]  # smallest first
    size_edges: tuple[float, ...]  # one more than there are sizes, or none
    size_unit: str  # "mm" of diameter or "g" of mass
    exits: Exits
    default_lane: int
    # No jet may fire for a fruit that was only partly inspected, so an early verdict
    # needs a worst grade that rolls into the default lane whatever its size.
    may_stop_early: bool

    def no_grade(self, reason: Reason) -> Verdict:
        """Return the verdict on a fruit that could not be inspected."""
        return Verdict(None, self.default_lane, reason)

    @property
    def size_field(self) -> str:
        """The measurement that gives a fruit its size."""
        return "mass_g" if self.size_unit == "g" else "diameter_mm"

    def lanes_of(self, verdict: Verdict) -> tuple[int, ...]:
        """Return every lane that takes a fruit of this grade and size, in order of choice."""
        for grade in self.grades:
            if grade.name == verdict.grade:
                return grade.route.of_size(verdict.size)
        return (self.default_lane,)

    def limits_of(self, rank: int, taught: TaughtGrades | None) -> tuple[Limit, ...]:
        """Return all that a fruit must meet for one grade, gravest first."""
        grade = self.grades[rank]
        if taught and rank < len(taught.cuts):
            return (*grade.limits, grade.score_limit(taught.cuts[rank]), _FAMILIAR)
        return grade.limits

    def can_judge(self, measurements: Measurements) -> bool:
        """Tell whether a stored record has all that the limits need. Older ones have less."""
        return all(
            limit.optional or getattr(measurements, limit.field) is not None
            for limit in self.grades[0].limits  # no other grade has a limit that this one lacks
        )


def judge(
    recipe: Recipe, measurements: Measurements, taught: TaughtGrades | None
) -> Verdict | None:
    """Return the fruit's verdict, or None while further inspection could still change it.

    `taught` must be what the recipe was loaded with.
    """
    if not measurements.complete:
        return _judge_partial(recipe, measurements) if recipe.may_stop_early else None
    failed: Limit | None = None
    for rank in range(len(recipe.grades)):
        limit = _first_failed(recipe.limits_of(rank, taught), measurements)
        if limit is None:
            break
        failed = limit
    return _verdict(recipe, recipe.grades[rank], failed, measurements)


def _judge_partial(recipe: Recipe, measurements: Measurements) -> Verdict | None:
    # Each grade's limits lie within those of the next, so to fail this one is to fail them all.
    for limit in recipe.grades[-2].limits:
        if limit.grows:
            value = getattr(measurements, limit.field)
            if value is None and limit.reason == Reason.DECAY:
                return None  # mould is green too, and must not be put down to colour
            if (value or 0) > limit.high:
                return _verdict(recipe, recipe.grades[-1], limit, measurements)
    return None


def _first_failed(limits: tuple[Limit, ...], measurements: Measurements) -> Limit | None:
    for limit in limits:
        if not limit.is_met(getattr(measurements, limit.field)):
            return limit
    return None


def _verdict(
    recipe: Recipe, grade: Grade, failed: Limit | None, measurements: Measurements
) -> Verdict:
    size, edges = None, recipe.size_edges
    value = getattr(measurements, recipe.size_field) if edges else None
    if value is not None and edges[0] <= value <= edges[-1]:
        size = recipe.sizes[bisect_right(edges, value, hi=len(recipe.sizes)) - 1]
    lane = grade.route.of_size(size)[0]
    if failed is None:
        return Verdict(grade.name, lane, Reason.SOUND, size)
    words = failed.in_words(getattr(measurements, failed.field))
    return Verdict(grade.name, lane, failed.reason, size, words)


def load_recipe(
    path: Path | None,
    taught: TaughtGrades | None = None,
    exits: Exits | int = REFERENCE_DEFAULT_LANE,
) -> Recipe:
    """Read a recipe, and refuse one that does not fit the model or the machine.

    With no path this is the reference recipe, or a taught model's own grades. A number stands
    for the default lane of a machine with jets.
    """
    exits = Exits(("",) * exits) if isinstance(exits, int) else exits
    if path is None and taught:
        return fit_recipe(_own_grades(taught, exits), "the model", taught, exits)
    path = path or REFERENCE_RECIPE
    return fit_recipe(read_text(path), str(path), taught, exits)


def fit_recipe(text: str, name: str, taught: TaughtGrades | None, exits: Exits) -> Recipe:
    """Check the text of a user's recipe against a machine. `name` stands for it in errors."""
    return parse_recipe(with_machine(text, name, exits), name, taught, exits.default_lane)


def parse_recipe(text: str, name: str, taught: TaughtGrades | None, default_lane: int) -> Recipe:
    """Make a recipe of the `text` that it had when it was loaded."""
    table = parse_table(RecipeTable, text, name)
    exits = table.machine or Exits(("",) * default_lane)
    grades = tuple(map(_lay_out, table.grades, lay_routes(table, name, exits), strict=True))
    if misfit := _model_misfit(grades, taught):
        raise InputError(f"{name}: {misfit}")
    sizes = table.sizes_ascending
    return Recipe(
        text=text,
        hash=hashlib.sha256(text.encode()).hexdigest()[:12],
        name="reference" if without_machine(text) == _REFERENCE_TEXT else table.name,
        grades=grades,
        sizes=tuple(size.name for size in sizes),
        size_edges=(*(size.low for size in sizes), sizes[-1].high) if sizes else (),
        size_unit=sizes[0].unit if sizes else "mm",
        exits=exits,
        default_lane=default_lane,
        may_stop_early=grades[-1].route.every_lane == {default_lane},
    )


def _own_grades(taught: TaughtGrades, exits: Exits) -> str:
    # Where grades outnumber the lanes, the lower ones share the last.
    last = exits.default_lane - exits.recirculates
    better = [
        {"name": name, "lane": min(rank + 1, last), "min_score": float(cut)}
        for rank, (name, cut) in enumerate(zip(taught.names, taught.cuts, strict=False))
    ]
    worst = {"lane": min(len(taught.names), last)} if exits.recirculates else {}
    return tomli_w.dumps({"grades": [*better, {"name": taught.names[-1], **worst}]})


def _lay_out(grade: GradeTable, route: Route) -> Grade:
    limits = []
    for measure, value in grade.limits.items():
        low, high = (-inf, value) if measure.is_maximum else (value, inf)
        limits.append(
            Limit(
                measure.field,
                low,
                high,
                measure.optional,
                measure.grows,
                measure.reason,
                measure.label,
                measure.near,
            )
        )
    return Grade(grade.name, route, tuple(limits), grade.min_score)


def _model_misfit(grades: tuple[Grade, ...], taught: TaughtGrades | None) -> str | None:
    if taught is None:
        if any(grade.min_score is not None for grade in grades):
            return "min_score needs a taught model. Give one with --model, or remove the key."
        cuts = [0.0] * len(grades)
    elif (names := tuple(grade.name for grade in grades)) != taught.names:
        return (
            f"its grades are {', '.join(names)}, but the model was taught "
            f"{', '.join(taught.names)}. Use the model's names in that order, or give no recipe."
        )
    else:
        cuts = [grade.cut(cut) for grade, cut in zip(grades, (*taught.cuts, -inf), strict=True)]
    for (upper, upper_cut), (lower, lower_cut) in pairwise(zip(grades, cuts, strict=True)):
        if upper_cut < lower_cut:
            return (
                f"grade {lower.name} needs a score of {lower_cut:g}, but the better grade "
                f"{upper.name} needs only {upper_cut:g}. Let min_score fall from grade to grade."
            )
        # Training may leave two cut points together, and that is not the recipe's fault.
        model_ties = taught is not None and len(set(taught.cuts)) < len(taught.cuts)
        if upper_cut == lower_cut and upper.limits == lower.limits and not model_ties:
            return (
                f"no fruit can get grade {lower.name}, because {upper.name} has the same limits "
                f"and comes first. Tighten {upper.name}, or remove one of them."
            )
    return None
