"""Runs the machine once for each value of a setting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from gradingd.config.settings import Config
from gradingd.config.table import describe
from gradingd.errors import InputError
from hwsim.rig import Rig
from hwsim.scoring.score import Counts
from hwsim.study.settings import SETTINGS, Study
from hwsim.study.virtual import Grader, VirtualRun

_LEAST_RUN_S = 10  # in a shorter run, the fruit that waits on the belt would hide an overload


@dataclass(frozen=True)
class Point:
    """One run. `series` tells the runs apart that share an axis."""

    axis: str
    series: str
    value: float | None  # None for a run that the others are compared with
    counts: Counts


def sweep(study: Study, values: Sequence[float], rig: Rig, grader: Grader) -> Iterator[Point]:
    """Yield a point for each value. An impossible value is refused before anything runs."""
    axis = SETTINGS[study].label
    trials = [vary(study, value, rig, grader) for value in values]
    if study is Study.FIXED_PULSE:
        yield Point(axis, "shaped pulses", None, VirtualRun(rig, grader).run().total)
    for value, trial in zip(values, trials, strict=True):
        yield Point(axis, study.value, value, VirtualRun(*trial).run().total)


def vary(study: Study, value: float, rig: Rig, grader: Grader) -> tuple[Rig, Grader]:
    """Return the machine and the grader with one setting changed."""
    config: dict[str, Any] = rig.config.model_dump()
    ejectors = config["outlets" if rig.cameras else "jets"]
    match study:
        case Study.FEED_RATE:
            config["belt"]["fruit_per_s"] = value
            if rig.cameras:
                del config["belt"]["speed_m_s"]  # the chain gears it to the rate
        case Study.LINES:
            least = round(_LEAST_RUN_S * rig.config.belt.fruit_per_s)
            count = max(round((rig.count or 0) / value), least)
            rig = replace(rig, lines=tuple(range(1, round(value) + 1)), count=count)
        case Study.JET_DISTANCE:
            first_m = rig.config.ejectors[0].distance_m
            for ejector in ejectors:
                ejector["distance_m"] += value - first_m
            if rig.cameras:
                config["load_cell"]["distance_m"] *= value / first_m
        case Study.BAD_SHARE:
            _, second, third = rig.scenario.crop.shares
            worst = third / (second + third) if second + third else 0.5
            shares = (1 - value, value * (1 - worst), value * worst)
            crop = rig.scenario.crop.model_copy(update={"shares": shares})
            rig = replace(rig, scenario=rig.scenario.model_copy(update={"crop": crop}))
        case Study.VALVE_DELAY:
            # The grader allows for the delay, but a slower valve is also less punctual.
            for ejector in ejectors:
                if "jitter_ms" in ejector and ejector["delay_ms"]:
                    ejector["jitter_ms"] *= value / ejector["delay_ms"]
                ejector["delay_ms"] = value
        case Study.SLOWDOWN:
            grader = replace(grader, slowdown=value)
        case Study.FIXED_PULSE:
            grader = replace(grader, fixed_pulse_s=value / 1000)
    try:
        return replace(rig, config=Config.model_validate(config)), grader
    except ValidationError as error:
        raise InputError(f"{study} {value:g}: {describe(error)}") from error
