"""Short simulated runs on rollers."""

from functools import cache

from gradingd.config.settings import Config
from hwsim.rig import Rig
from hwsim.rollers.overhead import Overhead
from hwsim.rollers.truth import passage
from hwsim.scenario import Scenario


class Run:
    """The frames of one camera, and the truth of each loaded carrier by line index and number."""

    def __init__(self, seed, count, camera=None, ball_mm=None, frames_per_pitch=3, **rollers):
        config = Config(
            kind="rollers", camera=camera or {}, rollers={"frames_per_pitch": frames_per_pitch}
        )
        self.camera, lines = config.camera, tuple(range(1, len(config.camera.lines_px) + 1))
        scenario = Scenario.model_validate(
            {"rollers": {"double_share": 0, "stalled_share": 0} | rollers}
        )
        overhead = Overhead(Rig(config, scenario, seed, lines, count), lines, ball_mm)
        first = min(carriers.frames(carriers.first).start for carriers in overhead.lines.values())
        numbers = overhead.frames()[first:]
        self.frames = {number: overhead.expose(number).pixels for number in numbers}
        self.truth = {
            (line - 1, carrier): passage(overhead, line, carrier)
            for line, carriers in overhead.lines.items()
            for carrier in range(carriers.first, carriers.last + 1)
            if carriers.load(carrier)
        }

    def crops(self, key):
        """Return a photo of one fruit from each frame that shows it whole."""
        return [
            self.frames[number][
                int(top) - 4 : int(bottom) + 5, max(int(left) - 4, 0) : int(right) + 5
            ]
            for number, (left, top, right, bottom) in self.truth[key].boxes.items()
        ]


@cache
def usual_run():
    return Run(seed=3, count=6, single_share=0.7)
