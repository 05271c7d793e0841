"""One fruit's way from its frame, through the cascade and past its ejector, to its decision."""

import heapq
from collections.abc import Callable
from dataclasses import replace

from gradingd.config.machine import Machine
from gradingd.control.ejectors.pulse import LONGEST_FRUIT_M
from gradingd.control.outputs import Output
from gradingd.control.recipe import judge
from gradingd.control.scheduling.dealer import Dealer
from gradingd.control.scheduling.tracking import Fruit, Picture
from gradingd.control.scheduling.valves import Valves
from gradingd.fruit import NS_PER_MS, Reason, ValveOutcome, Verdict
from gradingd.inspection import Inspection, next_step
from gradingd.protocol.events import Captured, Provisional, Withdrawn
from gradingd.protocol.jobs import Result

_MAX_CRASHES = 2
_LAST_WEIGHT_NS = 50 * NS_PER_MS  # ahead of its deadline, a fruit goes on without its weight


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
        self._provide_for(fruit)
        fruit.line.add(fruit)
        self.count += 1
        position_m = fruit.position_m
        for other in fruit.line.between(position_m - LONGEST_FRUIT_M, position_m + LONGEST_FRUIT_M):
            if other.command and not other.valve:
                self.tend(other, now_ns)  # its pulse could touch the newcomer
        if fruit.unseen:
            fruit.refusal, refusal = refusal, None
        if refusal or (fruit.deadline_ns is not None and fruit.deadline_ns <= now_ns):
            self.give_up(fruit, refusal or Reason.LATE, now_ns)
        else:
            self.tend(fruit, now_ns)

    def inspect(self, fruit: Fruit, picture: Picture) -> None:
        """Start the cascade on a fruit whose frame has come."""
        fruit.picture = picture
        self._dealer.enqueue(fruit)

    def sight(self, fruit: Fruit, result: Result, now_ns: int) -> None:
        """Start the cascade on the fruit that a camera has followed."""
        fruit.unseen = False
        if fruit.refusal:
            self.give_up(fruit, fruit.refusal, now_ns)
        else:
            self.take_result(fruit, result, now_ns)

    def sight_nothing(self, fruit: Fruit, blank: Reason, now_ns: int) -> None:
        """Note that a camera found a carrier empty, or was blind. Its weight may know better."""
        fruit.blank = blank
        if fruit.line.belt.error_m(now_ns) > fruit.line.pitch_m / 2:
            fruit.refusal = fruit.refusal or Reason.UNTRACKED
        if blank is Reason.NO_FRUIT:
            self._outputs.append(Withdrawn(fruit.id))
        if not fruit.awaits_weight:
            self.give_up(fruit, blank, now_ns)

    def weigh(self, fruit: Fruit, gross_g: float | None, now_ns: int) -> None:
        """Take a carrier's weight, or with None stop waiting for it."""
        fruit.gross_g, fruit.awaits_weight = gross_g, False
        if fruit.unseen and fruit.blank:
            self.give_up(fruit, fruit.blank, now_ns)
        elif fruit.inspecting and fruit.inspection and not next_step(fruit.inspection):
            self._judge(fruit, fruit.inspection, now_ns)
            self.tend(fruit, now_ns)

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
        step, had_verdict = next_step(inspection), bool(fruit.verdict)
        if not fruit.awaits_weight:
            self._judge(fruit, inspection, now_ns)
        if not had_verdict and (fruit.verdict or (fruit.awaits_weight and not step)):
            self._dealer.learn(fruit, now_ns)
        if step and fruit.inspecting:
            fruit.step = step
            self._dealer.enqueue(fruit)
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
        if fruit.unseen:
            self._settle_carrier(fruit)
            reason = fruit.refusal or fruit.blank or reason
        if fruit.verdict is None:
            fruit.verdict = fruit.grading.recipe.no_grade(reason)
        self.tend(fruit, now_ns)

    def refuse(self, fruit: Fruit, reason: Reason, now_ns: int) -> None:
        """Take away a fruit's grade and its pulse, unless its way is already settled."""
        if fruit.unseen:
            fruit.refusal = fruit.refusal or reason
        elif fruit.valve is None and not self._valves.has_fired(fruit, now_ns):
            self._valves.cancel(fruit)
            fruit.verdict = fruit.graded_ns = fruit.slack_ns = None
            self.give_up(fruit, reason, now_ns)
        elif fruit.inspecting:  # only for the record, and its deadline may now never come
            self.give_up(fruit, reason, now_ns)

    def void(self, fruit: Fruit, at_ns: int, now_ns: int) -> None:
        """Give up a fruit whose machine had lost its commands and its place by `at_ns`."""
        if fruit.command and fruit.valve is None:
            if self._valves.has_fired(fruit, at_ns):
                fruit.valve = ValveOutcome.UNCONFIRMED
            self.abandon(fruit, Reason.UNTRACKED, now_ns)
        else:
            self.refuse(fruit, Reason.UNTRACKED, now_ns)

    def abandon(self, fruit: Fruit, reason: Reason, now_ns: int) -> None:
        """Decide a fruit at once, with no pulse."""
        if fruit.verdict and fruit.valve is None:
            self._valves.cancel(fruit)
            fruit.valve = ValveOutcome.CANCELLED
        self.give_up(fruit, reason, now_ns)

    def tend(self, fruit: Fruit, now_ns: int) -> None:
        """Do what is due for one fruit, and note when to look at it again."""
        wake_ns = fruit.deadline_ns if fruit.inspecting else None
        if wake_ns is not None and fruit.awaits_weight:
            wake_ns -= _LAST_WEIGHT_NS
            if now_ns >= wake_ns:
                self.weigh(fruit, None, now_ns)
                wake_ns = fruit.deadline_ns if fruit.inspecting else None
        if wake_ns is not None and now_ns >= wake_ns:
            if fruit.verdict is None:
                self._dealer.learn(fruit, now_ns)
            self._run_out_of_time(fruit, _why_unfinished(fruit), now_ns)
            return
        if fruit.verdict and fruit.valve is None:
            if fruit.verdict.lane == self._default_lane:
                fruit.valve = ValveOutcome.NONE
            else:
                wake_ns = self._valves.tend(fruit, fruit.verdict, now_ns)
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

    def _judge(self, fruit: Fruit, inspection: Inspection, now_ns: int) -> None:
        rules, recipe = fruit.grading
        measured = fruit.line.scale.weigh(inspection.measurements, fruit.cup, fruit.gross_g)
        if measured is None:
            fruit.verdict, fruit.inspecting = recipe.no_grade(Reason.WRONG_WEIGHT), False
            return
        if measured is not inspection.measurements:
            fruit.inspection = replace(inspection, measurements=measured)
        verdict = judge(recipe, measured, rules.taught)
        if verdict and not fruit.line.hello.ejects:
            verdict = replace(verdict, lane=self._default_lane)
        if fruit.verdict:
            # An early verdict keeps its grade and lane, but later steps may find a graver reason.
            fruit.verdict = verdict or fruit.verdict
        elif verdict and (fruit.deadline_ns is None or now_ns <= fruit.deadline_ns):
            _settle(fruit, verdict, now_ns)
        if fruit.verdict and not next_step(inspection):
            fruit.inspecting = False

    def _settle_carrier(self, fruit: Fruit) -> None:
        looks_empty = fruit.blank is Reason.NO_FRUIT
        cup = None if fruit.refusal else fruit.cup  # it may not be the cup that it is taken for
        # With the chain's place in doubt, the camera may have spoken of another carrier.
        blank = None if fruit.refusal is Reason.UNTRACKED else fruit.blank
        fruit.unseen, fruit.empty = False, fruit.line.scale.is_empty(blank, cup, fruit.gross_g)
        if fruit.empty and not looks_empty:
            self._outputs.append(Withdrawn(fruit.id))
        elif looks_empty and not fruit.empty:
            self._provide_for(fruit)

    def _provide_for(self, fruit: Fruit) -> None:
        lost = fruit.record(fruit.grading.recipe.no_grade(Reason.RESTART), ValveOutcome.NONE)
        self._outputs.append(Provisional(lost))

    def _run_out_of_time(self, fruit: Fruit, reason: Reason, now_ns: int) -> None:
        has_failed = fruit.crashes or self._dealer.is_impaired(now_ns)
        self.give_up(fruit, Reason.STAGE_FAULT if has_failed else reason, now_ns)


def _why_unfinished(fruit: Fruit) -> Reason:
    if not fruit.is_pictured:
        return Reason.NO_FRAME
    return Reason.LATE if fruit.step in fruit.dealt_ns else Reason.OVERLOAD


def _settle(fruit: Fruit, verdict: Verdict, now_ns: int) -> None:
    fruit.verdict, fruit.graded_ns = verdict, now_ns
    if fruit.deadline_ns is not None:
        fruit.slack_ns = fruit.deadline_ns - now_ns
