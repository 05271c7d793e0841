"""Which lanes of a machine take each grade and size of a recipe."""

from itertools import chain, pairwise
from typing import NamedTuple

import tomli_w

from gradingd.config.machine import Exits
from gradingd.config.recipe import GradeTable, RecipeTable
from gradingd.config.table import parse_table
from gradingd.errors import InputError

_MACHINE_NOTE = "\n# The machine that this recipe was loaded for.\n"


class Route(NamedTuple):
    """The lanes of one grade, in order of choice: a fruit takes the first that is not full."""

    lanes: tuple[int, ...]
    size_lanes: dict[str, tuple[int, ...]]

    def of_size(self, size: str | None) -> tuple[int, ...]:
        """Return the lanes for one size."""
        return self.lanes if size is None else self.size_lanes.get(size, self.lanes)

    @property
    def every_lane(self) -> set[int]:
        """All the lanes that some fruit of the grade may go to."""
        return {*self.lanes, *chain(*self.size_lanes.values())}


def in_turn(lanes: tuple[int, ...]) -> str:
    """Return a choice of lanes in words."""
    return " or ".join(map(str, lanes))


def with_machine(text: str, name: str, exits: Exits) -> str:
    """Return a recipe's text, with the machine's lanes if it means more than their numbers."""
    text = without_machine(text)
    table = parse_table(RecipeTable, text, name)
    if table.machine:
        raise InputError(
            f"{name}: machine is not a key of a recipe. Name lanes in the machine file."
        )
    if exits.recirculates or any(
        isinstance(lane, str) for grade in table.grades for lane in _given(grade)
    ):
        return text + _MACHINE_NOTE + tomli_w.dumps({"machine": exits._asdict()})
    return text


def without_machine(text: str) -> str:
    """Return a recipe's text as its author wrote it."""
    own, note, rest = text.rpartition(_MACHINE_NOTE)
    return own if note and "[[" not in rest else text


def lay_routes(table: RecipeTable, name: str, exits: Exits) -> list[Route]:
    """Return each grade's route, or refuse a recipe that does not fit the machine."""
    try:
        return _lay_routes(table.grades, exits)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _lay_routes(grades: tuple[GradeTable, ...], exits: Exits) -> list[Route]:
    default_lane, routes = exits.default_lane, []
    for grade in grades:
        sizes = {size: _numbers(grade, given, exits) for size, given in grade.size_lanes.items()}
        lanes = _numbers(grade, grade.lane, exits) if grade.lane else (default_lane,)
        if exits.recirculates and not grade.lane:
            lanes = (_spare_outlet(grades, exits),)
        routes.append(Route(lanes, sizes))
    for (upper, above), (lower, below) in pairwise(zip(grades, routes, strict=True)):
        if above.lanes == (default_lane,) != below.lanes:
            raise InputError(
                f"grade {upper.name} goes to lane {default_lane}, where uninspected fruit also "
                f"rolls, while the worse grade {lower.name} has a jet. Swap their lanes."
            )
    return routes


def _given(grade: GradeTable) -> tuple[int | str, ...]:
    return (*(grade.lane or ()), *chain(*grade.size_lanes.values()))


def _numbers(grade: GradeTable, given: tuple[int | str, ...], exits: Exits) -> tuple[int, ...]:
    """Return lanes by their numbers. A name stands for every lane that bears it."""
    default_lane, lanes = exits.default_lane, []
    for lane in given:
        found = [n for n, name in enumerate(exits.names, start=1) if lane in (n, name)]
        if not found and isinstance(lane, int):
            raise InputError(
                f"grade {grade.name} goes to lane {lane}, but the machine has lanes 1 to "
                f"{default_lane}. Choose one of those, or add "
                f"{'an outlet' if exits.recirculates else 'a jet'} to the machine file."
            )
        if not found:
            raise InputError(
                f"grade {grade.name} goes to {lane!r:.60}, but no lane has that name. "
                "Correct it, or give the machine file that names it with --config."
            )
        lanes += found
    if default_lane in lanes and exits.recirculates:
        raise InputError(
            f"grade {grade.name} goes to lane {default_lane}, so it would go round for ever. "
            "Give it an outlet."
        )
    if default_lane in lanes and len(set(lanes)) > 1:
        raise InputError(
            f"grade {grade.name} lists lane {default_lane}, which takes whatever finds its other "
            "lanes full anyway. Leave it out."
        )
    return tuple(dict.fromkeys(lanes))


def _spare_outlet(grades: tuple[GradeTable, ...], exits: Exits) -> int:
    """Return the first outlet that no grade names, for a worst grade that names none."""
    used = {lane for grade in grades for lane in _numbers(grade, _given(grade), exits)}
    for lane in range(1, exits.default_lane):
        if lane not in used:
            return lane
    raise InputError(
        f"grade {grades[-1].name} has no lane, and the other grades take every outlet, so it "
        "would go round for ever. Give it an outlet."
    )
