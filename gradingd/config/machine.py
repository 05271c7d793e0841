"""The moving parts of a line: its belt, ejectors and lanes. The defaults are the reference."""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, ValidationError, model_validator

from gradingd.config.rollers import LoadCell, Rollers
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


class Encoder(Table):
    """The counter that follows the belt. It counts up to one less than `wrap`, and then from 0."""

    counts_per_m: float = Field(default=10_000.0, ge=100, le=1e8)
    wrap: int = Field(default=1 << 32, ge=256, le=1 << 62)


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


class Outlet(Table):
    """A place at which cups are tipped. The first is lane 1, the second lane 2, and so on."""

    name: LaneName = ""  # for people and for recipes
    distance_m: float = Field(gt=0, le=100)  # along the chain, from the camera
    window_mm: float = Field(default=25.0, ge=1, le=200)  # a cup tips within this, either way
    delay_ms: float = Field(default=10.0, ge=0, le=200)  # from the fire time until it would tip
    lead_ms: float = Field(default=50.0, ge=1, le=2000)  # the least that a command is sent ahead


class Exits(NamedTuple):
    """What a recipe must know of a machine."""

    names: tuple[str, ...]  # from lane 1 to the default lane; "" where a lane has none
    recirculates: bool = False  # what reaches the default lane goes round, so no grade may

    @property
    def default_lane(self) -> int:
        """The last lane, which has no ejector."""
        return len(self.names)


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


_JETS = (Jet(distance_m=2.0), Jet(distance_m=2.4))
_OUTLETS = tuple(Outlet(distance_m=round(2 + 0.6 * place, 1)) for place in range(7))
_CARRIERS_PER_S = 10.0


class Machine(Table):
    """What the grader and the simulator both need to know of the mechanics."""

    kind: Literal["mirrors", "rollers"] = "mirrors"
    rollers: Rollers = Rollers()
    belt: Belt = Belt()
    encoder: Encoder = Encoder()
    jets: tuple[Jet, ...] = _JETS
    outlets: tuple[Outlet, ...] = _OUTLETS
    load_cell: LoadCell = LoadCell()
    lanes: Lanes = Lanes()

    @property
    def ejectors(self) -> tuple[Jet | Outlet, ...]:
        """The jet or the outlet of each lane but the default one."""
        return self.outlets if self.kind == "rollers" else self.jets

    @property
    def default_lane(self) -> int:
        """The last lane, which has no ejector."""
        return len(self.ejectors) + 1

    @property
    def lane_names(self) -> tuple[str, ...]:
        """The name of each lane, from lane 1 to the default lane. It is "" where there is none."""
        return (*(ejector.name for ejector in self.ejectors), self.lanes.default_name)

    @property
    def exits(self) -> Exits:
        """The lanes, as a recipe sees them."""
        return Exits(self.lane_names, self.kind == "rollers")

    @model_validator(mode="before")
    @classmethod
    def _gear_the_chain(cls, keys: Any) -> Any:
        """Carriers lie one pitch apart, so either their speed or their rate gives the other."""
        if not isinstance(keys, dict) or keys.get("kind") != "rollers":
            return keys
        try:
            pitch_m = Rollers.model_validate(keys.get("rollers", {})).pitch_m
            belt = Belt.model_validate(keys.get("belt", {}))
        except ValidationError:
            return keys  # to be named by the table's own check
        given = belt.model_dump(exclude_unset=True)
        rate = belt.speed_m_s / pitch_m if "speed_m_s" in given else _CARRIERS_PER_S
        rate = given.get("fruit_per_s", rate)
        return keys | {"belt": {"fruit_per_s": rate, "speed_m_s": rate * pitch_m} | given}

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        rollers = self.kind == "rollers"
        for key in ("jets",) if rollers else ("rollers", "outlets", "load_cell"):
            self._refuse_part(key)
        if rollers:
            self._check_chain()
        self._check_ejectors("outlets" if rollers else "jets")
        return self

    def _refuse_part(self, key: str) -> None:
        if getattr(self, key) != type(self).model_fields[key].default:
            raise ValueError(
                f'{key} is set, but kind is "{self.kind}", which has no such part. '
                "Remove it, or change kind."
            )

    def _check_chain(self) -> None:
        belt, pitch_m = self.belt, self.rollers.pitch_m
        if not math.isclose(belt.pitch_m, pitch_m, rel_tol=1e-3):
            raise ValueError(
                f"belt.speed_m_s and belt.fruit_per_s put carriers {belt.pitch_m:.3g} m apart, but "
                f"rollers.pitch_m is {pitch_m:g}. Give only one of the two."
            )
        for number, outlet in enumerate(self.outlets):
            if outlet.window_mm >= 1000 * pitch_m / 2:
                raise ValueError(
                    f"outlets.{number}.window_mm is {outlet.window_mm:g}, so the next cup would "
                    "tip too. It must be less than half of rollers.pitch_m."
                )
        if self.outlets and self.load_cell.distance_m >= self.outlets[0].distance_m:
            raise ValueError(
                f"load_cell.distance_m is {self.load_cell.distance_m:g}, but the first outlet is "
                f"at {self.outlets[0].distance_m:g}. Fruit must be weighed before it."
            )

    def _check_ejectors(self, key: str) -> None:
        one = key.removesuffix("s")
        if not self.ejectors:
            raise ValueError(f"{key} is empty, so no fruit could be sorted. Add a [[{key}]] table.")
        landing_m = self.belt.flight_m / 2
        for number, ejector in enumerate(self.ejectors):
            where = f"{key}.{number}.distance_m is {ejector.distance_m:g}"
            if isinstance(ejector, Jet) and ejector.distance_m <= landing_m:
                raise ValueError(
                    f"{where}, but a fruit lands {landing_m:g} m after the camera. "
                    "Move the jet further along."
                )
            warning_ms = ejector.lead_ms + ejector.delay_ms
            blind_m = self.belt.speed_m_s * warning_ms / 1000 + LARGEST_FRUIT_M / 2
            if ejector.distance_m <= blind_m:
                raise ValueError(
                    f"{where}, but its command must leave {blind_m:.3g} m ahead, which leaves no "
                    f"time to grade. Move the {one} further along, or shorten its lead_ms."
                )
        for number, (earlier, ejector) in enumerate(pairwise(self.ejectors), start=1):
            if ejector.distance_m - earlier.distance_m < LARGEST_FRUIT_M - 1e-9:
                raise ValueError(
                    f"{key}.{number}.distance_m is {ejector.distance_m:g}, but {key}.{number - 1} "
                    f"is at {earlier.distance_m:g}. List the {key} in belt order, at least "
                    f"{LARGEST_FRUIT_M:g} m apart."
                )
