"""A recipe in words, and what in it is allowed but may not be meant."""

from itertools import combinations
from math import inf

from gradingd.control.recipe import Recipe
from gradingd.control.routes import in_turn
from gradingd.fruit import TaughtGrades


def describe_grades(recipe: Recipe, taught: TaughtGrades | None) -> list[str]:
    """Return one line for each grade."""
    lines = []
    for rank, grade in enumerate(recipe.grades):
        limits = [
            f"{limit.field} >= {limit.low:g}"
            if limit.high == inf
            else f"{limit.field} <= {limit.high:g}"
            for limit in grade.limits
        ]
        if taught and rank < len(taught.cuts):
            limits.append(f"score >= {grade.cut(taught.cuts[rank]):.4g}")
        route = grade.route
        lanes = [f"lane {in_turn(route.lanes)}"]
        for own in sorted(set(route.size_lanes.values()) - {route.lanes}):
            sizes = [size for size in recipe.sizes if route.of_size(size) == own]
            lanes.append(f"lane {in_turn(own)} for size {', '.join(sizes)}")
        lines.append(f"{grade.name} ({'; '.join(lanes)}): {', '.join(limits) or 'all the rest'}")
    return lines


def find_doubts(recipe: Recipe, taught: TaughtGrades | None) -> list[str]:
    """Return warnings. Whatever cannot be right was refused when the recipe was loaded."""
    doubts = []
    # A taught score has its own idea of a defect, so it needs no limit beside it.
    if taught is None:
        for grade in recipe.grades[:-1]:
            limited = {limit.field for limit in grade.limits}
            if "decay_mm2" not in limited:
                doubts.append(f"grade {grade.name} has no max_decay_mm2, so it takes decay.")
        best = recipe.grades[0]
        limited = {limit.field for limit in best.limits}
        for field in ("severe_mm2", "light_mm2"):
            if not {field, "defect_pct"} & limited:
                doubts.append(f"grade {best.name} has no max_{field}, so it takes any such area.")
    for upper, lower in combinations(recipe.grades, 2):
        for lane in upper.route.lanes:
            if lane != recipe.default_lane and lane in lower.route.every_lane:
                doubts.append(f"grade {lower.name} joins grade {upper.name} in lane {lane}.")
    used = {lane for grade in recipe.grades for lane in grade.route.every_lane}
    if not recipe.exits.recirculates:  # a sizer has more outlets than most recipes need
        doubts += [
            f"no fruit goes to lane {lane}."
            for lane in range(1, recipe.default_lane)
            if lane not in used
        ]
    if recipe.default_lane in (best := recipe.grades[0]).route.every_lane:
        doubts.append(
            f"some of grade {best.name} goes to lane {recipe.default_lane}, "
            "where uninspected fruit also rolls."
        )
    return doubts + _unsized(recipe)


def _unsized(recipe: Recipe) -> list[str]:
    if not recipe.sizes:
        return []
    grade = recipe.grades[-2]  # the most lenient that has limits
    limits = [limit for limit in grade.limits if limit.field == recipe.size_field]
    low, *_, high = recipe.size_edges
    outside = []
    if max([0, *(limit.low for limit in limits)]) < low:
        outside.append(f"below {low:g} {recipe.size_unit}")
    if min([inf, *(limit.high for limit in limits)]) > high:
        outside.append(f"above {high:g} {recipe.size_unit}")
    return [f"fruit {where} has no size, but can be grade {grade.name}." for where in outside]
