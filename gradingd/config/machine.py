"""The moving parts of a line: its belt, jets and lanes. The defaults are the reference machine."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from gradingd.config.table import Table

LARGEST_FRUIT_M = 0.1
MAX_FRUIT_PER_S = 100

LaneName = Annotated[str, Field(max_length=40)]


class Belt(Table):
    """The feed, the flight through the chamber, and the belt on which fruit lands."""

    speed_m_s: float = Field(default=4.0, ge=0.1, le=10)
    fruit_per_s: float = Field(default=10.0, ge=0.1, le=MAX_FRUIT_PER_S)
    feed_pitch_m: float = Field(default=0.1, ge=0.02, le=1)  # before the two accelerations
    flight_m: float = Field(default=0.25, ge=0.1, le=2)  # the camera looks at its middle
    scatter_mm: float = Field(default=5.0, ge=0, le=50)  # σ of a fruit's position at the jets
    geared_feed: bool = True  # its rate follows the belt's speed, so it can check the encoder

    @property
    def pitch_m(self) -> float:
        """How far apart fruit flies and rides."""
        return self.speed_m_s / self.fruit_per_s


class Jet(Table):
    """One air jet. The first serves lane 1, the second lane 2, and so on."""

    name: LaneName = ""  # of its lane, for people
    distance_m: float = Field(gt=0, le=100)  # along the belt, from the camera
    thrust_n: float = Field(default=19.0, ge=1, le=500)  # at `pressure_bar`
    pressure_bar: float = Field(default=5.0, ge=0.5, le=20)
    delay_ms: float = Field(default=12.0, ge=0, le=200)  # from the fire time to the first air
    jitter_ms: float = Field(default=0.5, ge=0, le=50)  # σ of that delay
    rise_ms: float = Field(default=2.0, ge=0, le=50)  # from the first air to full thrust
    lead_ms: float = Field(default=50.0, ge=1, le=2000)  # how far ahead a command is sent


class Lanes(Table):
    """The sideways speeds that a lane accepts. Slower fruit stays on; faster fruit overshoots."""

    slowest_m_s: float = Field(default=0.3, gt=0, le=10)
    fastest_m_s: float = Field(default=0.8, gt=0, le=10)
    default_name: LaneName = ""  # of the default lane, for people

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.slowest_m_s >= self.fastest_m_s:
            raise ValueError(
                f"slowest_m_s is {self.slowest_m_s:g}, but fastest_m_s is {self.fastest_m_s:g}, "
                "so no fruit could enter a lane. Widen the range."
            )
        return self


class Machine(Table):
    """What the grader and the simulator both need to know of the mechanics."""

    belt: Belt = Belt()
    jets: tuple[Jet, ...] = (Jet(distance_m=2.0), Jet(distance_m=2.4))
    lanes: Lanes = Lanes()

    @property
    def default_lane(self) -> int:
        """The last lane, which has no jet."""
        return len(self.jets) + 1

    @property
    def lane_names(self) -> tuple[str, ...]:
        """The name of each lane, from lane 1 to the default lane. It is "" where there is none."""
        return (*(jet.name for jet in self.jets), self.lanes.default_name)

    @model_validator(mode="after")
    def _jets_fit(self) -> Self:
        if not self.jets:
            raise ValueError("jets is empty, so no fruit could be sorted. Add a [[jets]] table.")
        landing_m = self.belt.flight_m / 2
        for number, jet in enumerate(self.jets):
            where = f"jets.{number}.distance_m is {jet.distance_m:g}"
            if jet.distance_m <= landing_m:
                raise ValueError(
                    f"{where}, but a fruit lands {landing_m:g} m after the camera. "
                    "Move the jet further along."
                )
            warning_ms = jet.lead_ms + jet.delay_ms
            blind_m = self.belt.speed_m_s * warning_ms / 1000 + LARGEST_FRUIT_M / 2
            if jet.distance_m <= blind_m:
                raise ValueError(
                    f"{where}, but its command must leave {blind_m:.3g} m ahead, which leaves no "
                    "time to grade. Move the jet further along, or shorten its lead_ms."
                )
        for number, (earlier, jet) in enumerate(pairwise(self.jets), start=1):
            if jet.distance_m - earlier.distance_m < LARGEST_FRUIT_M - 1e-9:
                raise ValueError(
                    f"jets.{number}.distance_m is {jet.distance_m:g}, but jets.{number - 1} is at "
                    f"{earlier.distance_m:g}. List the jets in belt order, at least "
                    f"{LARGEST_FRUIT_M:g} m apart."
                )
        return self
