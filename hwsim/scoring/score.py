"""Counts each fruit by its true grade and by the lane that it reached."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from gradingd.control.recipe import Recipe, judge
from gradingd.fruit import Reason, ValveOutcome
from gradingd.protocol.machine import Decided, Empty
from hwsim.rig import FLOOR, Carried, Landing, Launch, Rig
from hwsim.scenario import BadEncoder, BeltFault, SorterFault

DOUBLE = "double"  # in place of the true grade of a carrier that holds two


@dataclass(slots=True)
class Counts:
    """Each fruit is `right`, `too_high`, `too_low` or `overshot`. The other counts overlap."""

    fruit: int = 0
    right: int = 0
    too_high: int = 0  # in the lane of a better grade
    too_low: int = 0  # in the lane of a worse grade, or of another size
    overshot: int = 0
    late: int = 0  # its grade or its command missed the jets
    ungraded: int = 0
    as_commanded: int = 0


@dataclass(slots=True)
class _Record:
    launch: Launch | Carried
    decided: Decided | Empty | None = None
    landing: Landing | None = None


@dataclass
class Score:
    """`recipes` give each line's true grades. A fruit is counted once it is decided and landed."""

    rig: Rig
    recipes: Mapping[int, Recipe]
    total: Counts = field(default_factory=Counts)
    lanes: dict[str, Counter[int]] = field(init=False)  # by true grade
    by_fault: list[Counts] = field(init=False)  # the fruit that each one could have touched
    faultless: Counts = field(default_factory=Counts)
    feed_stops: dict[int, str] = field(default_factory=dict)  # why the grader stopped each line
    hardest_impact_m_s: float = 0.0
    frames_behind: int = 0  # frames that the simulator itself had not rendered by their trigger
    missed: int = 0  # loaded carriers that the grader took for empty
    imagined: int = 0  # empty carriers that it gave a grade
    _open: dict[tuple[int, int], _Record] = field(default_factory=dict)

    def __post_init__(self) -> None:
        grades = (grade for recipe in self.recipes.values() for grade in recipe.grades)
        self.lanes = {grade.name: Counter() for grade in grades}
        if self.rig.cameras:
            self.lanes[DOUBLE] = Counter()
        self.by_fault = [Counts() for _ in self.rig.scenario.faults]

    @property
    def is_waiting(self) -> bool:
        """Whether some fruit has yet to land or be decided."""
        return bool(self._open)

    def note(self, event: Launch | Carried | Decided | Empty | Landing) -> None:
        """Take a fruit's arrival, its decision or its landing."""
        key = (event.line, event.fruit)
        if isinstance(event, Launch | Carried):
            self._open[key] = _Record(event)
        elif not (record := self._open.get(key)):
            self.imagined += isinstance(event, Decided) and event.grade is not None
        else:
            if isinstance(event, Landing):
                record.landing = event
            else:
                record.decided = event
            if record.decided and record.landing:
                self._count(self._open.pop(key).launch, record.decided, record.landing)

    def close(self) -> None:
        """Count the fruit that landed but was never decided, as when the supervisor died."""
        while self._open:
            _, record = self._open.popitem()
            if record.landing:
                self._count(record.launch, None, record.landing)

    def _count(
        self, launch: Launch | Carried, answer: Decided | Empty | None, landing: Landing
    ) -> None:
        recipe, default_lane = self.recipes[launch.line], self.rig.config.default_lane
        decided = answer if isinstance(answer, Decided) else None
        self.missed += isinstance(answer, Empty)
        if isinstance(launch, Launch):
            self.hardest_impact_m_s = max(self.hardest_impact_m_s, launch.impact_m_s)

        lanes: tuple[int, ...]
        if len(launch.held) > 1:
            grade, lanes, better = DOUBLE, (default_lane,), recipe.grades
        else:
            verdict = judge(recipe, launch.held[0], None)
            assert verdict and verdict.grade, "truth is complete"
            grade, lanes = verdict.grade, recipe.lanes_of(verdict)
            better = recipe.grades[: [each.name for each in recipe.grades].index(grade)]
        self.lanes[grade][landing.lane] += 1
        right = any(landing.lane == min(lane, default_lane) for lane in lanes)
        too_high = (
            not right
            and landing.lane != default_lane
            and any(landing.lane in each.route.every_lane for each in better)
        )
        late = decided is not None and (
            decided.reason in (Reason.LATE, Reason.OVERLOAD) or decided.valve is ValveOutcome.LATE
        )
        for counts in (self.total, *(self._exposures(launch, landing) or [self.faultless])):
            counts.fruit += 1
            counts.right += right
            counts.too_high += too_high
            counts.too_low += not (right or too_high or landing.lane == FLOOR)
            counts.overshot += landing.lane == FLOOR
            counts.late += late
            counts.ungraded += decided is None or decided.grade is None
            counts.as_commanded += landing.lane == landing.commanded_lane

    def _exposures(self, launch: Launch | Carried, landing: Landing) -> list[Counts]:
        seen_s, landed_s = self.rig.seconds(launch.at_ns), self.rig.seconds(landing.at_ns)
        exposures = []
        for fault, counts in zip(self.rig.scenario.faults, self.by_fault, strict=True):
            on_the_way = isinstance(fault, SorterFault | BeltFault | BadEncoder)
            last_s = landed_s if on_the_way else seen_s
            if self.rig.hits(fault, launch.line) and fault.acts(seen_s, last_s):
                exposures.append(counts)
        return exposures
