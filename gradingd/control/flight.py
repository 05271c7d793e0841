"""One fruit's way from its frame, through the cascade and past its jet, to its decision."""

import heapq
from collections.abc import Callable

from gradingd.config.machine import Machine
from gradingd.control.dealer import Dealer
from gradingd.control.outputs import Output
from gradingd.control.recipe import judge
from gradingd.control.tracking import Fruit, Picture
from gradingd.control.valves import Valves
from gradingd.fruit import Reason, ValveOutcome, Verdict
from gradingd.inspection import next_step
from gradingd.protocol.events import Captured, Provisional
from gradingd.protocol.jobs import Result

_MAX_CRASHES = 2


class Flight:
    """Moves fruit on. `tend` may be called at any time, and does only what is due."""

    def __init__(
        self,
        machine: Machine,
        outputs: list[Output],
        dealer: Dealer,
        valves: Valves,
        decide: Callable[[Fruit, Verdict, ValveOutcome, int], None],
    ) -> None:
        self.count = 0
        self._default_lane = machine.default_lane
        self._outputs = outputs
        self._dealer = dealer
        self._valves = valves
        self._decide = decide
        self._wakes: list[tuple[int, int, Fruit]] = []

    @property
    def next_wake_ns(self) -> int | None:
        """When some fruit next needs tending."""
        while self._wakes and self._wakes[0][2].wake_ns != self._wakes[0][0]:
            heapq.heappop(self._wakes)
        return self._wakes[0][0] if self._wakes else None

    def advance(self, now_ns: int) -> None:
        """Tend the fruit whose time has come, and deal out the work."""
        while (wake_ns := self.next_wake_ns) is not None and wake_ns <= now_ns:
            fruit = heapq.heappop(self._wakes)[2]
            fruit.wake_ns = None
            self.tend(fruit, now_ns)
        self._dealer.deal(
            now_ns, lambda fruit: self._run_out_of_time(fruit, Reason.OVERLOAD, now_ns)
        )

    def launch(self, fruit: Fruit, refusal: Reason | None, now_ns: int) -> None:
        """Take a new fruit. One that is refused is still a neighbour to the others."""
        lost = fruit.record(fruit.grading.recipe.no_grade(Reason.RESTART), ValveOutcome.NONE)
        self._outputs.append(Provisional(lost))
        commanded = [other for other in fruit.line.in_flight if other.pulse]
        fruit.line.add(fruit)
        self.count += 1
        for other in commanded:
            self.tend(other, now_ns)  # its pulse could touch the newcomer
        if refusal or (fruit.deadline_ns is not None and fruit.deadline_ns <= now_ns):
            self.give_up(fruit, refusal or Reason.LATE, now_ns)
        else:
            self.tend(fruit, now_ns)

    def inspect(self, fruit: Fruit, picture: Picture) -> None:
        """Start the cascade on a fruit whose frame has come."""
        fruit.picture = picture
        self._dealer.enqueue(fruit)

    def take_result(self, fruit: Fruit, result: Result, now_ns: int) -> None:
        """Learn what a worker found, and ask for the next step."""
        if result.pixels and fruit.picture:
            frame, chamber = fruit.picture.frame, fruit.line.chamber
            self._outputs.append(
                Captured(fruit.id, fruit.lot, fruit.trigger_ns, frame, chamber, result.pixels)
            )
        if not fruit.inspecting:
            return
        inspection = result.inspection
        if inspection is None:
            self._run_out_of_time(fruit, Reason.OVERLOAD, now_ns)
            return
        fruit.inspection, fruit.views = inspection, result.views or fruit.views
        if inspection.unfit:
            self.give_up(fruit, inspection.unfit, now_ns)
            return
        rules, recipe = fruit.grading
        verdict = judge(recipe, inspection.measurements, rules.taught)
        if fruit.verdict:
            # An early verdict keeps its grade and lane, but later steps may find a graver reason.
            fruit.verdict = verdict or fruit.verdict
        elif verdict and (fruit.deadline_ns is None or now_ns <= fruit.deadline_ns):
            self._dealer.learn(fruit, now_ns)
            _settle(fruit, verdict, now_ns)
        if step := next_step(inspection):
            fruit.step = step
            self._dealer.enqueue(fruit)
        elif fruit.verdict:
            fruit.inspecting = False
        self.tend(fruit, now_ns)

    def retry(self, fruit: Fruit, now_ns: int) -> None:
        """Deal a dead worker's job again, unless this fruit may be what kills workers."""
        fruit.crashes += 1
        if fruit.crashes >= _MAX_CRASHES:
            self.give_up(fruit, Reason.STAGE_FAULT, now_ns)
        elif fruit.inspecting:
            self._dealer.enqueue(fruit)

    def give_up(self, fruit: Fruit, reason: Reason, now_ns: int) -> None:
        """End a fruit's inspection. With no grade yet, it gets none, for this reason."""
        fruit.inspecting = False
        if fruit.verdict is None:
            fruit.verdict = fruit.grading.recipe.no_grade(reason)
        self.tend(fruit, now_ns)

    def refuse(self, fruit: Fruit, reason: Reason, now_ns: int) -> None:
        """Take away a fruit's grade and its jet, unless its way is already settled."""
        if fruit.valve is None and not self._valves.has_fired(fruit, now_ns):
            self._valves.cancel(fruit)
            fruit.verdict = fruit.graded_ns = fruit.slack_ns = None
            self.give_up(fruit, reason, now_ns)

    def abandon(self, fruit: Fruit, reason: Reason, now_ns: int) -> None:
        """Decide a fruit at once, with no jet."""
        if fruit.verdict and fruit.valve is None:
            self._valves.cancel(fruit)
            fruit.valve = ValveOutcome.CANCELLED
        self.give_up(fruit, reason, now_ns)

    def tend(self, fruit: Fruit, now_ns: int) -> None:
        """Do what is due for one fruit, and note when to look at it again."""
        if fruit.inspecting and fruit.deadline_ns is not None and now_ns >= fruit.deadline_ns:
            if fruit.verdict is None:
                self._dealer.learn(fruit, now_ns)
            self._run_out_of_time(fruit, _why_unfinished(fruit), now_ns)
            return
        wake_ns = fruit.deadline_ns if fruit.inspecting else None
        if fruit.verdict and fruit.valve is None:
            if fruit.verdict.lane == self._default_lane:
                fruit.valve = ValveOutcome.NONE
            else:
                wake_ns = self._valves.tend(fruit, fruit.verdict.lane, now_ns)
        if wake_ns is None:
            fruit.wake_ns = None
        # To wake early is harmless, and spares the heap an entry for every belt report.
        elif fruit.wake_ns is None or wake_ns < fruit.wake_ns:
            fruit.wake_ns = wake_ns
            heapq.heappush(self._wakes, (wake_ns, fruit.key, fruit))
        # Decisions leave in the order of their line's triggers.
        in_flight = fruit.line.in_flight
        while in_flight and (first := in_flight[0]).verdict and first.valve:
            if first.inspecting:
                break
            fruit.line.remove_first()
            self.count -= 1
            self._decide(first, first.verdict, first.valve, now_ns)

    def _run_out_of_time(self, fruit: Fruit, reason: Reason, now_ns: int) -> None:
        has_failed = fruit.crashes or self._dealer.is_impaired(now_ns)
        self.give_up(fruit, Reason.STAGE_FAULT if has_failed else reason, now_ns)


def _why_unfinished(fruit: Fruit) -> Reason:
    if fruit.picture is None:
        return Reason.NO_FRAME
    return Reason.LATE if fruit.step in fruit.dealt_ns else Reason.OVERLOAD


def _settle(fruit: Fruit, verdict: Verdict, now_ns: int) -> None:
    fruit.verdict, fruit.graded_ns = verdict, now_ns
    if fruit.deadline_ns is not None:
        fruit.slack_ns = fruit.deadline_ns - now_ns
