"""A fruit's way from the feed to the landing belt. x runs along the line, and z points up."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

GRAVITY_M_S2 = 9.81
AIR_KG_M3 = 1.2
DRAG_COEFFICIENT = 0.44
LIFT_PER_SPIN = 0.5  # the lift coefficient, over the ratio of surface speed to flight speed

_LONGEST_STEP_S = 0.04

Array = NDArray[np.float64]


class Step(NamedTuple):
    """How a fruit leaves one acceleration step."""

    speed_m_s: float
    took_s: float


def accelerate(speed_m_s: float, step_m_s: float, length_m: float, grip_m_s2: float) -> Step:
    """A fruit slips until it has the step's speed, or until the step ends."""
    pull_m_s2 = math.copysign(grip_m_s2, step_m_s - speed_m_s)
    slip_m = min((step_m_s**2 - speed_m_s**2) / (2 * pull_m_s2), length_m)
    exit_m_s = math.sqrt(speed_m_s**2 + 2 * pull_m_s2 * slip_m)
    return Step(exit_m_s, (exit_m_s - speed_m_s) / pull_m_s2 + (length_m - slip_m) / exit_m_s)


class State(NamedTuple):
    """A fruit in the air."""

    at_s: float
    position_m: Array
    velocity_m_s: Array


class Flight:
    """A spinning sphere under gravity, drag and the Magnus force."""

    def __init__(
        self,
        radius_m: float,
        mass_kg: float,
        spin_rad_s: tuple[float, ...] = (0, 0, 0),
        air_kg_m3: float = AIR_KG_M3,
        gravity_m_s2: float = GRAVITY_M_S2,
    ) -> None:
        air_per_m = air_kg_m3 * math.pi * radius_m**2 / (2 * mass_kg)
        x, y, z = spin_rad_s
        spin_cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        self._drag_per_m = air_per_m * DRAG_COEFFICIENT
        self._lift_per_s = air_per_m * LIFT_PER_SPIN * radius_m * spin_cross
        self._gravity_m_s2: Array = np.array([0, 0, -gravity_m_s2])

    def after(self, state: State, seconds: float) -> State:
        """Fly on for a time, by the midpoint rule, which is exact for gravity alone."""
        steps = math.ceil(abs(seconds) / _LONGEST_STEP_S)
        position, velocity = state.position_m, state.velocity_m_s
        for _ in range(steps):
            step_s = seconds / steps
            halfway = velocity + self._acceleration(velocity) * (step_s / 2)
            position = position + halfway * step_s
            velocity = velocity + self._acceleration(halfway) * step_s
        return State(state.at_s + seconds, position, velocity)

    def reaching(self, state: State, x_m: float) -> State:
        """Fly on to a plane across the line. The second pass makes up for the drag in the first."""
        for _ in range(2):
            state = self.after(state, float((x_m - state.position_m[0]) / state.velocity_m_s[0]))
        return state

    def falling_to(self, state: State, z_m: float) -> State:
        """Fly on until the fruit has come down to a height. It stays where it is if it has."""
        rising_m_s, gravity_m_s2 = state.velocity_m_s[2], -float(self._gravity_m_s2[2])
        height_m = max(state.position_m[2] - z_m, 0)
        falling_m_s = math.sqrt(rising_m_s**2 + 2 * gravity_m_s2 * height_m)
        return self.after(state, float((rising_m_s + falling_m_s) / gravity_m_s2))

    def _acceleration(self, velocity_m_s: Array) -> Array:
        drag_per_s = self._drag_per_m * math.hypot(*velocity_m_s.tolist())
        air_m_s2: Array = self._lift_per_s @ velocity_m_s - drag_per_s * velocity_m_s
        return self._gravity_m_s2 + air_m_s2
