"""Score a model and a recipe on fruit whose truth is known."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from gradingd.control.recipe import judge
from gradingd.errors import InputError
from gradingd.fruit import Decision
from gradingd.learning.confusion import Confusion
from gradingd.learning.sorted_fruit import Place, Result, true_grade
from gradingd.streams.grader import Grader
from gradingd.streams.inputs import Input


@dataclass(frozen=True, slots=True)
class Evaluation:
    """The errors of size are None unless the truth and the model both give it."""

    confusion: Confusion
    wrong: list[Result]
    models: tuple[str, ...]  # their hashes: several only if the fruit's lines have their own
    diameter_rms_mm: float | None
    mass_rms_pct: float | None


def score_decisions(
    grader: Grader, grades: tuple[str, ...], decided: Iterable[tuple[Input, Decision]]
) -> Evaluation:
    """Compare decisions with their truth."""
    confusion, models, diameter_errors, mass_errors = Confusion(grades), set(), [], []
    wrong = []
    for fruit, decision in decided:
        rules = grader.on_line(fruit.fruit.line)
        names = pair_off(rules.grades, grades)
        models.add(rules.model.hash)
        assert fruit.truth is not None
        grade, true, measured = fruit.truth.grade, fruit.truth.measurements, decision.measurements
        # Where the true areas are known, the true grade is what this recipe makes of them.
        known = not rules.model.taught and rules.recipe.can_judge(true)
        if known and (verdict := judge(rules.recipe, true, None)):
            grade = names.get(verdict.grade or "", grade)
        grade, given = true_grade(fruit, grade, grades), names.get(decision.verdict.grade or "")
        confusion.add(grade, given)
        if given != grade:
            wrong.append(Result(Place.of(fruit), grade, given))
        if true.diameter_mm and true.mass_g and measured.diameter_mm and measured.mass_g:
            diameter_errors.append(measured.diameter_mm - true.diameter_mm)
            mass_errors.append(100 * (measured.mass_g / true.mass_g - 1))
    if not confusion.counts:
        raise InputError("no fruit could be read, so there is nothing to score.")
    errors = _rms(diameter_errors), _rms(mass_errors)
    return Evaluation(confusion, wrong, tuple(sorted(models)), *errors)


@cache
def pair_off(own: tuple[str, ...], grades: tuple[str, ...]) -> dict[str, str]:
    """Return the true grade that each of a recipe's own stands for.

    They pair off by name if they can, and else in order. One that is left over counts as the next
    worse true grade, or as the last.
    """
    if len(grades) > len(own):
        raise InputError(
            f"--grades lists {len(grades)} grades, but this model and recipe give only "
            f"{', '.join(own)}. List {len(own)} at most, or teach a model with gradingd train."
        )
    if set(grades) <= set(own):
        return {
            name: next((worse for worse in own[rank:] if worse in grades), grades[-1])
            for rank, name in enumerate(own)
        }
    return {name: grades[min(rank, len(grades) - 1)] for rank, name in enumerate(own)}


def _rms(errors: list[float]) -> float | None:
    return math.hypot(*errors) / math.sqrt(len(errors)) if errors else None
