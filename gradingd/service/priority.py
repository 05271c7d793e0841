"""Who runs first when the cores are short. Threads inherit this from the one that starts them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

SUPERVISOR_PRIORITY = 10
MESSENGER_PRIORITY = 5
_NICENESS = 4  # any more, and an overloaded service would leave too little time for its records


@contextmanager
def real_time(priority: int) -> Iterator[None]:
    """Run ahead of all ordinary threads, where the system allows it."""
    before = os.sched_getscheduler(0), os.sched_getparam(0)
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
    try:
        yield
    finally:
        with suppress(PermissionError):
            os.sched_setscheduler(0, *before)


def give_way() -> None:
    """Never take a core from a fruit that is being graded, but keep a fair share of the time."""
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        os.nice(_NICENESS)
