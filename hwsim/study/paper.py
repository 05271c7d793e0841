"""The claim of Recce et al.: delayed decisions lend the time saved on clean fruit to hard fruit.

Both machines have the same stage costs, on one processor, so that nothing is gained by running
stages side by side. They differ only in when a grade is due.
"""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import pairwise

from gradingd.config.machine import LARGEST_FRUIT_M
from gradingd.config.service import Workers
from gradingd.fruit import NS_PER_MS
from hwsim.crop import Crop
from hwsim.impeller import FIRST_TRIGGER_S, Impeller
from hwsim.rig import Launch, Rig
from hwsim.scenario import BadFruit
from hwsim.score import Counts
from hwsim.study.settings import SETTINGS, Study
from hwsim.study.sweep import Point, vary
from hwsim.study.virtual import Grader, VirtualRun

MEAN_COST_MS = 100  # the paper's best rate, ten fruit a second, with no time to spare
RUN_LENGTHS = (1, 2, 4, 8, 16, 32, 64)

_RATE_AXIS, _RUN_AXIS = SETTINGS[Study.PAPER].label, "difficult fruit in a row"
_DELAYED, _SLOT, _UNHURRIED = "delayed decisions", "fixed time slot", "unhurried"
_SAME_ACCURACY = 0.01
_RUN_LOAD = 0.9  # runs are tried at this share of the rate that delayed decisions sustain
_BROKEN = 0.05  # of a run's fruit is late
_RUNS = 30
_RECOVERY_FRUIT = 40
# No grade III, which can be given up early: each of these needs every step on every view.
_DIFFICULT = Crop(shares=(0.5, 0.5, 0), every_view_blemished=True)
_AMPLE = 8


@dataclass
class PaperStudy:
    """Go through `points`, and then read the `conclusions`."""

    rig: Rig
    grader: Grader
    conclusions: tuple[str, ...] = ()

    def points(self, rates: Sequence[float]) -> Iterator[Point]:
        """Yield both machines at each rate, and then the runs of difficult fruit."""
        rig = replace(self.rig, lines=self.rig.lines[:1])
        costs_ms = self._costs_ms(rig, rig.scenario.crop)
        slowdown = MEAN_COST_MS * len(costs_ms) / sum(costs_ms)
        grader = replace(self.grader, slowdown=slowdown, cores=1)
        unhurried = VirtualRun(rig, replace(grader, slowdown=0)).run().total
        yield Point(_RATE_AXIS, _UNHURRIED, None, unhurried)

        limits = {}
        for series in (_SLOT, _DELAYED):
            shares = []
            for rate in sorted(rates):
                trial = vary(Study.FEED_RATE, rate, rig, grader)
                counts = VirtualRun(*(_slotted(*trial) if series == _SLOT else trial)).run().total
                shares.append((rate, counts.right / counts.fruit))
                yield Point(_RATE_AXIS, series, rate, counts)
            limits[series] = _last_rate(shares, unhurried.right / unhurried.fruit - _SAME_ACCURACY)

        hard_ms = self._costs_ms(rig, _DIFFICULT)
        self.conclusions = (
            f"Stage costs are {slowdown:.0f} times this computer's, on one processor: "
            f"{MEAN_COST_MS} ms for the mean fruit, {slowdown * max(costs_ms):.0f} ms for the "
            f"worst, and {slowdown * sum(hard_ms) / len(hard_ms):.0f} ms for a difficult one.",
        )
        slot, delayed = limits[_SLOT], limits[_DELAYED]
        if slot is None or delayed is None:
            self.conclusions += ("These rates do not span both limits. Widen --values.",)
            return
        self.conclusions += (
            f"Within one point of the unhurried accuracy, a fixed time slot sustains {slot:.1f} "
            f"fruit a second, and delayed decisions {delayed:.1f}: {delayed / slot - 1:+.0%}.",
        )
        yield from self._runs(*vary(Study.FEED_RATE, round(_RUN_LOAD * delayed, 1), rig, grader))

    def _runs(self, rig: Rig, grader: Grader) -> Iterator[Point]:
        rate, broken = rig.config.belt.fruit_per_s, None
        for length in RUN_LENGTHS:
            period = _RECOVERY_FRUIT + length
            faults = tuple(
                BadFruit(
                    kind="bad_fruit",
                    crop=_DIFFICULT,
                    start_s=FIRST_TRIGGER_S + (run * period + _RECOVERY_FRUIT - 0.5) / rate,
                    duration_s=length / rate,
                )
                for run in range(_RUNS)
            )
            scenario = rig.scenario.model_copy(update={"faults": faults})
            score = VirtualRun(replace(rig, scenario=scenario, count=_RUNS * period), grader).run()
            counts = Counts(*map(sum, zip(*map(astuple, score.by_fault), strict=True)))
            if broken is None and counts.late > _BROKEN * counts.fruit:
                broken = length
            yield Point(_RUN_AXIS, f"{_DELAYED} at {rate:g} a second", length, counts)
        breaks = f"a run of {broken}" if broken else f"no run of up to {RUN_LENGTHS[-1]}"
        self.conclusions += (
            f"At {rate:g} a second, {breaks} difficult fruit is over {_BROKEN:.0%} late.",
        )

    def _costs_ms(self, rig: Rig, crop: Crop) -> list[float]:
        """Return the unscaled time of the whole cascade on each of a run's fruit."""
        rig = replace(rig, scenario=rig.scenario.model_copy(update={"crop": crop}))
        launches = (event for event in Impeller(rig).play_out() if isinstance(event, Launch))
        traces = (self.grader.trace(rig, launch) for launch in launches)
        return [sum(step.cost_ns for step in trace) / NS_PER_MS for trace in traces]


def _slotted(rig: Rig, grader: Grader) -> tuple[Rig, Grader]:
    """Make each grade due when the next fruit comes, by bringing the jets forward.

    A fixed slot is cut off at its end, so no fruit may hold up the next: each gets a processor.
    """
    belt, jet = rig.config.belt, rig.config.jets[0]
    ahead_s = 1 / belt.fruit_per_s + (jet.delay_ms + jet.lead_ms) / 1000
    distance_m = belt.speed_m_s * ahead_s + LARGEST_FRUIT_M / 2
    rig, grader = vary(Study.JET_DISTANCE, distance_m, rig, grader)
    workers = Workers(camera=_AMPLE, dsp=_AMPLE, neuro=_AMPLE)
    service = rig.config.service.model_copy(update={"workers": workers})
    config = rig.config.model_copy(update={"service": service})
    return replace(rig, config=config), replace(grader, cores=3 * _AMPLE)


def _last_rate(shares: list[tuple[float, float]], least: float) -> float | None:
    """Return the rate at which the right-lane share first falls through a level."""
    for (slower, higher), (faster, lower) in pairwise(shares):
        if higher >= least > lower:
            return slower + (faster - slower) * (higher - least) / (higher - lower)
    return None
