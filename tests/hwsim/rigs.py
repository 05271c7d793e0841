"""Rigs, and a grader that knows the truth, for testing the mechanics apart from the vision."""

from dataclasses import replace
from random import Random

from gradingd.config.settings import Config
from gradingd.control.recipe import load_recipe
from gradingd.fruit import NS_PER_MS, Measurements, Reason
from gradingd.inspection import Inspection
from gradingd.protocol.events import Rules
from hwsim.rig import Rig
from hwsim.scenario import Scenario
from hwsim.study.virtual import Grader, VirtualRun, Worked

RECIPE = load_recipe(None)


def rig(*faults, count=100, config=None, lines=(1,), specimens=200, **scenario):
    scenario = Scenario.model_validate({"faults": faults, **scenario})
    return Rig(Config.model_validate(config or {}), scenario, 7, lines, count, 0, specimens)


def rollers(*faults, config=None, lines=(1, 2), **options):
    return rig(*faults, config={"kind": "rollers"} | (config or {}), lines=lines, **options)


def knowing(rig, launch):
    """Size takes 1 ms, with the mass 3% out. The rest takes 1 ms, or 4 ms with any defect."""
    truth = launch.truth
    truth = replace(truth, mass_g=truth.mass_g * Random(launch.fruit).gauss(1, 0.03))
    sized = Measurements(diameter_mm=truth.diameter_mm, mass_g=truth.mass_g)
    return (
        Worked(Inspection(sized), NS_PER_MS),
        Worked(Inspection(truth), (4 if truth.defect_pct else 1) * NS_PER_MS),
    )


KNOWING = Grader(Rules("truth", None, RECIPE.hash, RECIPE.text, 3), RECIPE, knowing, cores=2)


def knowing_rollers(rig, carried):
    """Following takes 10 ms, and the cascade 5."""
    if len(carried.held) != 1:
        unfit = Reason.DOUBLE if carried.held else Reason.NO_FRUIT
        return (Worked(Inspection(Measurements(), unfit=unfit), 10 * NS_PER_MS),)
    [truth] = carried.held
    sized = Measurements(diameter_mm=truth.diameter_mm, mass_g=truth.mass_g)
    return Worked(Inspection(sized), 10 * NS_PER_MS), Worked(Inspection(truth), 5 * NS_PER_MS)


OUTLETS = load_recipe(None, None, Config(kind="rollers").exits)
KNOWING_ROLLERS = Grader(
    Rules("truth", None, OUTLETS.hash, OUTLETS.text, 8), OUTLETS, knowing_rollers, cores=2
)


def run(rig, grader=KNOWING):
    """Return the score, and the names of the alarms that rose."""
    virtual = VirtualRun(rig, grader)
    score = virtual.run()
    return score, {notice.fields["name"] for notice in virtual.notices if notice.event == "alarm"}
