"""A scenario file: the crop, the parts of the machine that the grader cannot see, and faults."""

from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from gradingd.config.chamber import Axis
from gradingd.config.machine import Machine
from gradingd.config.service import LineNumber
from gradingd.config.table import Table, load_table
from gradingd.errors import InputError
from hwsim.fruit.crop import Crop, Share
from hwsim.render.camera import Camera

Gain = Annotated[float, Field(ge=0, le=10)]
Seconds = Annotated[float, Field(gt=0, le=1e6)]


class Mechanics(Table):
    """How well the impeller works. Each error is a standard deviation."""

    feed_jitter_mm: float = Field(default=5.0, ge=0, le=100)  # before the accelerations
    step_m: float = Field(default=1.0, ge=0.05, le=5)  # the length of each acceleration step
    grip_g: float = Field(default=1.5, ge=0.1, le=20)  # how hard a step can pull on a fruit
    grip_error_pct: float = Field(default=8.0, ge=0, le=25)
    speed_error_pct: float = Field(default=1.0, ge=0, le=10)
    aim_error_deg: float = Field(default=0.3, ge=0, le=3)
    spin_error_rad_s: float = Field(default=5.0, ge=0, le=200)
    trigger_error_mm: float = Field(default=1.7, ge=0, le=50)  # never more than three times this


class Rollers(Table):
    """How well a roller machine works. Each error is a standard deviation."""

    single_share: Share = 0.85  # of carriers
    double_share: Share = 0.01
    stalled_share: Share = 0.01  # of fruit
    seat_error_mm: float = Field(default=3.0, ge=0, le=10)  # from the middle of the carrier
    slip_pct: float = Field(default=6.0, ge=0, le=30)  # of each fruit, and again of each step
    wobble_deg: float = Field(default=7.0, ge=0, le=30)  # of the axis that a fruit turns about
    tare_g: float = Field(default=180.0, ge=0, le=2000)
    tare_error_g: float = Field(default=6.0, ge=0, le=100)  # from cup to cup
    empty_laps: int = Field(default=0, ge=0, le=10)  # before the feed starts, to learn the tares

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if not 0.01 <= self.single_share + self.double_share <= 1:
            raise ValueError("single_share and double_share must add up to between 0.01 and 1.")
        return self


class Optics(Table):
    """The camera and the lamps when nothing is wrong."""

    exposure_us: float | None = Field(default=None, ge=0, le=5000)  # None: the reference's
    lamp_colour: tuple[Gain, Gain, Gain] = (1.0, 1.0, 1.0)
    camera: Camera | Literal["random"] | None = None  # "random": one for each line and seed

    @field_validator("camera", mode="before")
    @classmethod
    def _is_a_table_or_random(cls, camera: object) -> object:
        if isinstance(camera, str) and camera != "random":
            raise ValueError(f'{camera!r:.60} is no camera. Write "random", or a table.')
        return camera


class Fault(Table):
    """When and where a fault acts. Times count from the start of the run."""

    start_s: float = Field(default=0.0, ge=0, le=1e6)
    duration_s: Seconds | None = None  # None: to the end
    line: LineNumber | None = None  # None: every line

    @property
    def end_s(self) -> float:
        return self.start_s + (self.duration_s or float("inf"))

    def acts(self, first_s: float, last_s: float) -> bool:
        """Tell whether the fault acts at any time within a span."""
        return self.start_s <= last_s and first_s < self.end_s


class Ramped(Fault):
    """A fault that builds up over `ramp_s` from its start, and fades as slowly from its end."""

    ramp_s: Seconds = 1.0

    def acts(self, first_s: float, last_s: float) -> bool:
        return self.start_s <= last_s and first_s < self.end_s + self.ramp_s

    def strength(self, at_s: float) -> float:
        """Return how far it has built up, from 0 to 1."""
        risen, fallen = (
            min(max((at_s - since_s) / self.ramp_s, 0), 1) for since_s in (self.start_s, self.end_s)
        )
        return risen - fallen

    def towards(self, factor: float, at_s: float) -> float:
        """Return how far a quantity has gone from 1 towards a factor."""
        return 1 + (factor - 1) * self.strength(at_s)


class StuckValve(Fault):
    kind: Literal["stuck_valve"]
    lane: int = Field(default=1, ge=1)
    open: bool = False  # False: it never opens. True: after its next pulse it never closes


class SlowValve(Fault):
    kind: Literal["slow_valve"]
    lane: int = Field(default=1, ge=1)
    extra_ms: float = Field(default=10.0, ge=0, le=500)


class LowPressure(Ramped):
    kind: Literal["low_pressure"]
    factor: Share = 0.5


class StuckCup(Fault):
    kind: Literal["stuck_cup"]
    cups: tuple[int, ...] = Field(default=(20,), min_length=1)  # counted from the index pulse
    sensed: bool = True  # whether the outlets report that it did not tip


class FullOutlet(Fault):
    kind: Literal["full_outlet"]
    lane: int = Field(default=1, ge=1)


class LoadCellDrift(Ramped):
    kind: Literal["load_cell_drift"]
    by_g: float = Field(default=15.0, ge=-1000, le=1000)


class LampFailure(Fault):
    kind: Literal["lamp_failure"]
    sides: tuple[Axis, ...] = Field(default=get_args(Axis), min_length=1)


class LampDrift(Ramped):
    kind: Literal["lamp_drift"]
    factor: Gain = 0.6
    colour: tuple[Gain, Gain, Gain] = (1.0, 1.0, 1.0)


class DirtyMirror(Fault):
    kind: Literal["dirty_mirror"]
    side: Axis = "-z"
    dirt: Share = 0.5


class FoggedMirrors(Ramped):
    kind: Literal["fogged_mirrors"]
    sides: tuple[Axis, ...] = Field(default=get_args(Axis), min_length=1)
    fog: Share = 0.6  # of the light, which the mirror scatters


class Defocus(Ramped):
    kind: Literal["defocus"]
    sigma_px: float = Field(default=4.0, ge=0, le=50)


class LongExposure(Fault):
    kind: Literal["long_exposure"]
    exposure_us: float = Field(default=2000.0, ge=0, le=10_000)  # the gain makes up for it


class SwappedChannels(Fault):
    kind: Literal["swapped_channels"]


class FrozenCamera(Fault):
    kind: Literal["frozen_camera"]


class WrongScale(Fault):
    kind: Literal["wrong_scale"]
    mm_per_px: float = Field(default=10.0, ge=1e-4, le=1e4)  # of one view, sent as a photo


class DroppedFrames(Fault):
    kind: Literal["dropped_frames"]
    share: Share = 0.3


class Doubles(Fault):
    kind: Literal["doubles"]
    share: Share = 0.2  # of fruit that touches the one ahead, or shares its carrier


class StalledFruit(Fault):
    kind: Literal["stalled_fruit"]
    share: Share = 0.3


class SkippingFruit(Fault):
    """It bounces, so that it turns by fits and starts."""

    kind: Literal["skipping_fruit"]
    share: Share = 0.3
    hop_share: Share = 0.2  # of those behind an empty carrier, which start in it and fall back


class BeltDrift(Ramped):
    kind: Literal["belt_drift"]
    factor: float = Field(default=0.85, ge=0.5, le=1.5)


class BeltStop(Ramped):
    kind: Literal["belt_stop"]
    duration_s: Seconds = 3.0


class BadEncoder(Fault):
    """Only the reports are wrong. The belt runs as it did."""

    kind: Literal["bad_encoder"]
    position: float = Field(default=1.0, ge=-10, le=10)  # times its steps; 0 is frozen
    speed: float = Field(default=1.0, ge=0, le=5)  # times the speed
    jump_m: float = Field(default=0.0, ge=-1e6, le=1e6)
    silent: bool = False


class CounterWrap(Fault):
    kind: Literal["counter_wrap"]
    bits: int = Field(default=16, ge=8, le=61)  # the numbers start so that they wrap at start_s


class CounterJump(Fault):
    kind: Literal["counter_jump"]
    by: int = Field(default=1_000_000, ge=1, le=1 << 50)


class ProgramKilled(Fault):
    kind: Literal["program_killed"]
    line: None = None  # one program runs them all


class BadFruit(Fault):
    kind: Literal["bad_fruit"]
    crop: Crop = Crop(shares=(0, 0.5, 0.5), every_view_blemished=True)


ValveFault = StuckValve | SlowValve
OpticalFault = LampFailure | LampDrift | DirtyMirror | FoggedMirrors | Defocus | LongExposure
CameraFault = SwappedChannels | FrozenCamera | WrongScale | DroppedFrames
BeltFault = BeltDrift | BeltStop
ProgramFault = BadEncoder | CounterWrap | CounterJump | ProgramKilled
FeedFault = Doubles | BadFruit | StalledFruit | SkippingFruit
CupFault = StuckCup | FullOutlet | LoadCellDrift
SorterFault = ValveFault | LowPressure | CupFault
AnyFault = SorterFault | OpticalFault | CameraFault | BeltFault | ProgramFault | FeedFault
_NOT_ON_MACHINE = {
    "mirrors": CupFault | StalledFruit | SkippingFruit,
    "rollers": ValveFault | LowPressure | DirtyMirror | FoggedMirrors | WrongScale,
}


class Scenario(Table):
    """The defaults are the reference machine on a good day."""

    crop: Crop = Crop()
    mechanics: Mechanics = Mechanics()
    rollers: Rollers = Rollers()
    optics: Optics = Optics()
    faults: tuple[Annotated[AnyFault, Field(discriminator="kind")], ...] = Field((), max_length=200)


def load_scenario(path: Path | None, machine: Machine, lines: tuple[int, ...]) -> Scenario:
    """Read a scenario, and refuse a fault in a part that the machine does not have."""
    scenario = Scenario() if path is None else load_table(Scenario, path)
    ejectors, cups = len(machine.ejectors), machine.rollers.cups
    table = "rollers" if machine.kind == "mirrors" else "mechanics"
    if getattr(scenario, table) != getattr(Scenario(), table):
        raise InputError(
            f'{path}: {table} is set, but the machine\'s kind is "{machine.kind}". '
            "Remove it, or give another machine with --config."
        )
    for number, fault in enumerate(scenario.faults):
        if isinstance(fault, _NOT_ON_MACHINE[machine.kind]):
            raise InputError(
                f"{path}: faults.{number} is {fault.kind}, but the machine's kind is "
                f'"{machine.kind}". Remove it, or give another machine with --config.'
            )
        if isinstance(fault, ValveFault | FullOutlet) and fault.lane > ejectors:
            raise InputError(
                f"{path}: faults.{number}.lane is {fault.lane}, but only lanes 1 to {ejectors} "
                f"have {'a valve' if machine.kind == 'mirrors' else 'an outlet'}. "
                "Choose one of those."
            )
        if isinstance(fault, StuckCup) and not all(0 <= cup < cups for cup in fault.cups):
            raise InputError(
                f"{path}: faults.{number}.cups names a cup that the chain does not have. "
                f"Choose from 0 to {cups - 1}."
            )
        if fault.line is not None and fault.line not in lines:
            raise InputError(
                f"{path}: faults.{number}.line is {fault.line}, but that line is not running. "
                "Change it, or run more lines with --lines."
            )
    return scenario
