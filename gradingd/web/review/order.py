"""Which fruit a review shows first, and why."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from math import inf
from typing import NamedTuple

import numpy as np

from gradingd.fruit import UNFAMILIAR_ABOVE
from gradingd.learning.evaluation import pair_off
from gradingd.reports import words
from gradingd.web.review.cases import Case

_NEAR_IN_A_ROW = 3
# With no taught model to say what is familiar, a fruit is held against the others in these.
_TRAITS = ("axis_ratio", "diameter_mm", "colour_index", "green_pct", "brightness")
_UNUSUAL_SPREADS = 2


class Offer(NamedTuple):
    """A fruit, and why it is worth a look."""

    case: Case
    why: str = ""


def given_grade(case: Case, grades: tuple[str, ...]) -> str | None:
    """Return the grader's answer among the grades of the review, where they can be paired."""
    given = case.decision.verdict.grade
    if given is None or given in grades or len(grades) > len(case.grades):
        return given
    return pair_off(case.grades, grades)[given]


def most_informative_first(cases: Sequence[Case], grades: tuple[str, ...]) -> list[Offer]:
    """Fruit at odds with its folder, then unfamiliar fruit, then mostly the nearest to a limit."""
    measured = sorted((case for case in cases if case.margin), key=_distance)
    near = (Offer(case, _nearest_limit(case)) for case in measured)
    unfamiliar, unusual = _strange(cases)
    # A model that was taught on hard cases alone would not know an ordinary fruit.
    drawn = sorted(_shuffled(cases), key=lambda case: not case.in_sample)
    ordinary = (Offer(case, "Drawn at random") for case in drawn)
    mixed = chain.from_iterable(zip_longest(*[near] * _NEAR_IN_A_ROW, unusual, ordinary))
    offers: dict[str, Offer] = {}
    for offer in chain(_at_odds(cases, grades), unfamiliar, mixed):
        if offer:
            offers.setdefault(offer.case.file_name, offer)
    return list(offers.values())


def random_sample(cases: Sequence[Case], size: int) -> list[Offer]:
    """Draw the same fruit in the same order each time, so that an audit can be taken up again."""
    return [Offer(case) for case in _shuffled(cases)[:size]]


def _shuffled(cases: Sequence[Case]) -> list[Case]:
    return sorted(cases, key=lambda case: hashlib.sha256(os.fsencode(case.file_name)).digest())


def _distance(case: Case) -> float:
    return case.margin.distance if case.margin else inf


def _nearest_limit(case: Case) -> str:
    near = case.margin
    return f"Near a limit. {words.limit(near.limit)}" if near and near.is_near else ""


def _at_odds(cases: Sequence[Case], grades: tuple[str, ...]) -> Iterator[Offer]:
    """The widest and the surest disagreements come first."""
    found = []
    for case in cases:
        above = case.path.absolute().parents if case.path else ()
        folder = next((each.name for each in above if each.name in grades), None)
        given = given_grade(case, grades)
        if folder and given in grades and given != folder:
            steps = abs(grades.index(folder) - grades.index(given))
            found.append((steps, _distance(case), Offer(case, f"Its folder says {folder}")))
    return (offer for *_, offer in sorted(found, key=lambda each: each[:2], reverse=True))


def _strange(cases: Sequence[Case]) -> tuple[list[Offer], list[Offer]]:
    """Return the fruit that a taught model does not know, and the other least familiar fruit."""
    novel = [(case.decision.measurements.novelty or 0, case) for case in cases]
    novel = sorted((each for each in novel if each[0]), key=lambda each: -each[0])
    if not novel:
        return [], _unusual([case for case in cases if case.decision.measurements.complete])
    return (
        [Offer(case, words.reason("unfamiliar")) for at, case in novel if at > UNFAMILIAR_ABOVE],
        [Offer(case, "Among the least familiar") for _, case in novel[: len(novel) // 10]],
    )


def _unusual(cases: Sequence[Case]) -> list[Offer]:
    if not cases:
        return []
    measured = (case.decision.measurements for case in cases)
    values = np.array([[getattr(each, trait) or 0 for trait in _TRAITS] for each in measured])
    spreads = np.abs(values - np.median(values, axis=0)) / (values.std(axis=0) + 1e-6)
    return [
        Offer(cases[row], f"Unusual: {words.measure(_TRAITS[spreads[row].argmax()]).lower()}")
        for row in np.argsort(-spreads.max(axis=1))
        if spreads[row].max() > _UNUSUAL_SPREADS
    ]
