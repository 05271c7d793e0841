"""The claim of Recce et al.: delayed decisions lend the time saved on clean fruit to hard fruit.

Both machines have the same stage costs, on one processor, so that nothing is gained by running
stages side by side. They differ only in when a grade is due.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from heapq import nlargest
from itertools import pairwise
from statistics import fmean

from gradingd.config.machine import LARGEST_FRUIT_M
from gradingd.config.service import Workers
from gradingd.control.recipe import judge
from gradingd.fruit import NS_PER_MS
from hwsim.mirrors.impeller import launches
from hwsim.rig import FIRST_TRIGGER_S, Launch, Rig
from hwsim.scenario import BadFruit
from hwsim.scoring.score import Counts
from hwsim.study.settings import SETTINGS, Study
from hwsim.study.sweep import Point, vary
from hwsim.study.virtual import Grader, VirtualRun

MEAN_COST_MS = 100  # the paper's best rate, ten fruit a second, with no time to spare

_RATE_AXIS, _RUN_AXIS = SETTINGS[Study.PAPER].label, "difficult fruit in a row"
_DELAYED, _SLOT, _UNHURRIED = "delayed decisions", "fixed time slot", "unhurried"
_LOSSES_PCT = (1, 3)  # of the unhurried right-lane share, at which the machines are compared
_MAX_LATE_SHARE = 0.1  # of a run's fruit; with more, the run is too long
_RECOVERY_FRUIT = 40
_DIFFICULT_SHARE = 0.05
_SPARE_WORKERS = 8


@dataclass
class PaperStudy:
    """Go through `points`, and then read the `conclusions`."""

    rig: Rig
    grader: Grader
    run_lengths: tuple[int, ...] = (1, 2, 4, 8, 16, 32)  # of difficult fruit
    run_rates: tuple[float, ...] = (8, 9)  # ordinary fruit keeps the processor 80% and 90% busy
    repeats: int = 30  # of each run
    conclusions: tuple[str, ...] = ()

    def points(self, rates: Sequence[float]) -> Iterator[Point]:
        """Yield both machines at each rate, and then the runs of difficult fruit."""
        scenario = self.rig.scenario.model_copy(update={"faults": ()})
        rig = self.rig = replace(self.rig, scenario=scenario, lines=self.rig.lines[:1])
        thrown = list(launches(rig))
        difficult = self._difficult(thrown)
        rig = replace(rig, bad_specimens=tuple(launch.specimen.number for launch in difficult))
        slowdown = MEAN_COST_MS / fmean(map(self._cost_ms, thrown))
        grader = replace(self.grader, slowdown=slowdown, cores=1)
        unhurried = VirtualRun(rig, replace(grader, slowdown=0)).run().total
        yield Point(_RATE_AXIS, _UNHURRIED, None, unhurried)

        curves: dict[str, list[tuple[float, float]]] = {_SLOT: [], _DELAYED: []}
        for series, shares in curves.items():
            for rate in sorted(rates):
                trial = vary(Study.FEED_RATE, rate, rig, grader)
                counts = VirtualRun(*(_slotted(*trial) if series == _SLOT else trial)).run().total
                shares.append((rate, counts.right / counts.fruit))
                yield Point(_RATE_AXIS, series, rate, counts)

        difficult_ms = slowdown * fmean(map(self._cost_ms, difficult))
        self.conclusions = (
            f"Stage costs are {slowdown:.0f} times this computer's, on one processor: "
            f"{MEAN_COST_MS} ms for the mean fruit, and {difficult_ms:.0f} ms for a difficult one.",
        )
        for loss_pct in _LOSSES_PCT:
            least = unhurried.right / unhurried.fruit - loss_pct / 100
            slot, delayed = (_last_rate(shares, least) for shares in curves.values())
            finding = "these rates do not span both limits. Widen --values"
            if slot and delayed:
                finding = (
                    f"a fixed time slot sustains {slot:.1f} fruit a second, "
                    f"and delayed decisions {delayed:.1f}: {delayed / slot - 1:+.0%}"
                )
            self.conclusions += (f"With {least:.1%} in the right lane, {finding}.",)
        for rate in self.run_rates:
            yield from self._runs(*vary(Study.FEED_RATE, rate, rig, grader))

    def _runs(self, rig: Rig, grader: Grader) -> Iterator[Point]:
        rate, broken = rig.config.belt.fruit_per_s, None
        for length in self.run_lengths:
            period = _RECOVERY_FRUIT + length
            faults = tuple(
                BadFruit(
                    kind="bad_fruit",
                    crop=rig.scenario.crop,
                    start_s=FIRST_TRIGGER_S + (run * period + _RECOVERY_FRUIT - 0.5) / rate,
                    duration_s=length / rate,
                )
                for run in range(self.repeats)
            )
            scenario = rig.scenario.model_copy(update={"faults": faults})
            score = VirtualRun(
                replace(rig, scenario=scenario, count=self.repeats * period), grader
            ).run()
            counts = Counts(*map(sum, zip(*map(astuple, score.by_fault), strict=True)))
            if broken is None and counts.late > _MAX_LATE_SHARE * counts.fruit:
                broken = length
            yield Point(_RUN_AXIS, f"{_DELAYED} at {rate:g} a second", length, counts)
        breaks = f"a run of {broken}" if broken else f"no run of up to {self.run_lengths[-1]}"
        self.conclusions += (
            f"At {rate:g} a second, {breaks} difficult fruit is over {_MAX_LATE_SHARE:.0%} late.",
        )

    def _cost_ms(self, launch: Launch) -> float:
        """Return the unscaled time of the whole cascade on a fruit."""
        return sum(step.cost_ns for step in self.grader.trace(self.rig, launch)) / NS_PER_MS

    def _difficult(self, thrown: list[Launch]) -> list[Launch]:
        """Return the costliest fruit that needs a jet, since the rest lands right even if late."""
        recipe = self.grader.true_recipe
        wanted = [
            launch
            for launch in thrown
            if (verdict := judge(recipe, launch.truth, None))
            and verdict.lane != recipe.default_lane
        ] or thrown
        return nlargest(math.ceil(_DIFFICULT_SHARE * len(wanted)), wanted, key=self._cost_ms)


def _slotted(rig: Rig, grader: Grader) -> tuple[Rig, Grader]:
    """Make each grade due when the next fruit comes, by bringing the jets forward.

    A fixed slot is cut off at its end, so no fruit may hold up the next: each gets a processor.
    """
    belt, jet = rig.config.belt, rig.config.jets[0]
    ahead_s = 1 / belt.fruit_per_s + (jet.delay_ms + jet.lead_ms) / 1000
    distance_m = belt.speed_m_s * ahead_s + LARGEST_FRUIT_M / 2
    rig, grader = vary(Study.JET_DISTANCE, distance_m, rig, grader)
    workers = Workers(camera=_SPARE_WORKERS, dsp=_SPARE_WORKERS, neuro=_SPARE_WORKERS)
    service = rig.config.service.model_copy(update={"workers": workers})
    config = rig.config.model_copy(update={"service": service})
    return replace(rig, config=config), replace(grader, cores=3 * _SPARE_WORKERS)


def _last_rate(shares: list[tuple[float, float]], least: float) -> float | None:
    """Return the rate at which the right-lane share first falls through a level."""
    for (slower, higher), (faster, lower) in pairwise(shares):
        if higher >= least > lower:
            return slower + (faster - slower) * (higher - least) / (higher - lower)
    return None
