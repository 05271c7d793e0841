"""The settings that a study can sweep. The command line lists them, so this imports nothing."""

from enum import StrEnum
from typing import NamedTuple


class Study(StrEnum):
    """A setting to sweep, or the paper's claim."""

    FEED_RATE = "feed-rate"
    LINES = "lines"
    JET_DISTANCE = "jet-distance"
    BAD_SHARE = "bad-share"
    VALVE_DELAY = "valve-delay"
    SLOWDOWN = "slowdown"
    FIXED_PULSE = "fixed-pulse"
    PAPER = "paper"


class Setting(NamedTuple):
    """What a sweep's values mean, their range, and those that it tries by default."""

    label: str
    least: float
    most: float
    values: tuple[float, ...]


_RATE = "fruit a second"
SETTINGS = {
    Study.FEED_RATE: Setting(f"{_RATE} on each line", 0.1, 100, (5, 10, 15, 20, 25)),
    Study.LINES: Setting("lines", 1, 256, (1, 4, 16, 32, 64)),
    Study.JET_DISTANCE: Setting("first jet's distance, m", 0, 100, (0.3, 0.35, 0.5, 1, 2, 3)),
    Study.BAD_SHARE: Setting("share of grades II and III", 0, 1, (0, 0.25, 0.5, 0.75, 1)),
    Study.VALVE_DELAY: Setting("valve delay, ms", 0, 200, (6, 12, 24, 48, 72, 96)),
    Study.SLOWDOWN: Setting("times slower than this computer", 0, 1e6, (1, 50, 100, 200, 400)),
    Study.FIXED_PULSE: Setting("fixed pulse, ms", 0.1, 1000, (3, 4, 5, 6, 7, 8, 10, 12)),
    Study.PAPER: Setting(_RATE, 1, 20, (2, 3, *(half / 2 for half in range(8, 23)))),
}
# A fruit on rollers takes longer to pass the camera, and more work.
ROLLER_VALUES = {
    Study.LINES: (2, 4, 8, 16, 32),
    Study.JET_DISTANCE: (0.4, 0.5, 0.6, 1, 2),
    Study.SLOWDOWN: (1, 2, 4, 8, 16),
}
JETS_ONLY = (Study.FIXED_PULSE, Study.PAPER)
