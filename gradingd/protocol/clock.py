"""The monotonic clock's times as people's."""

import time

from gradingd.fruit import NS_PER_S


def wall_s(at_ns: int) -> float:
    """Return a time of the monotonic clock in Unix seconds."""
    return time.time() - (time.monotonic_ns() - at_ns) / NS_PER_S
