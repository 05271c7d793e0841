"""Seeded schedules of faults, each held to the scheduler's promises. scripts/soak plays more."""

from gradingd.fruit import Reason, ValveOutcome
from tests.control.roller_schedules import RollerSchedule
from tests.control.schedules import Schedule

SCHEDULES, ROLLER_SCHEDULES = 900, 400
FAULTS = (
    *(Reason.NO_FRAME, Reason.LATE, Reason.OVERLOAD, Reason.STAGE_FAULT),
    *(Reason.STALE, Reason.UNTRACKED, Reason.SAME_NUMBER, Reason.RESTART),
)


def test_promises_hold_under_any_faults():
    seen = set()
    for seed in range(SCHEDULES):
        schedule = Schedule(seed)
        schedule.check()
        for decision in schedule.world.decisions:
            seen |= {decision.verdict.reason, f"valve {decision.valve}"}

    assert seen >= set(FAULTS)
    assert seen >= {f"valve {end}" for end in ("confirmed", "unconfirmed", "crowded", "cancelled")}


def test_promises_hold_on_rollers():
    seen = set()
    for seed in range(ROLLER_SCHEDULES):
        schedule = RollerSchedule(seed)
        schedule.check()
        for decision in schedule.world.decisions:
            seen |= {decision.verdict.reason, decision.valve, decision.measurements.weighed}

    assert seen >= set(FAULTS) - {Reason.SAME_NUMBER}
    assert seen >= {True, ValveOutcome.NO_OUTLET, ValveOutcome.STUCK, ValveOutcome.CANCELLED}
