"""Seeded schedules of faults, each held to the scheduler's promises. scripts/soak plays more."""

from gradingd.fruit import Reason
from tests.control.schedules import Schedule

SCHEDULES = 1200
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
