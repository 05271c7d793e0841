"""What each carrier of a line holds, and how that rolls along. Any carrier can be asked for.

The chain's position counts in pitches, and carrier k is under the camera when it is k. Axes are
the frame's: x along the line, y across it, and z down, from the centre of a seated 73 mm fruit.
"""

import math
import sys
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import count, islice
from random import Random

import cv2
import numpy as np

from gradingd.config.roller_camera import RollerCamera
from gradingd.fruit import NOMINAL_DIAMETER_MM
from hwsim.fruit.body import Fruit, ball
from hwsim.fruit.growth import Array
from hwsim.parts.supply import bounded_error, grown, pick
from hwsim.rig import FIRST_TRIGGER_S, Rig
from hwsim.scenario import Doubles, SkippingFruit, StalledFruit

_OVERHANG_MM = 130  # nothing that a carrier holds reaches further from its middle
_WOBBLE_DECAY = 0.75  # how much of a wobble is left a step later
_STALLED_TURN = 0.1  # of the rollers' turn: a stalled fruit only rocks
_SKIP_MM = 7.0
_HOP_PITCHES = 1.0  # the chain's travel while a fruit falls back by one carrier
_BALL_EVERY = 3  # carriers


def half_frame_mm(camera: RollerCamera) -> float:
    """Return how far a camera sees along the lines, from the middle of its frame."""
    return (camera.width if camera.travel[1] == "x" else camera.height) * camera.mm_per_px / 2


@dataclass(frozen=True)
class Ride:
    """One fruit's way under the camera, with a pose for each frame."""

    fruit: Fruit
    turns: Array  # each takes the body's axes to the frame's
    places_mm: Array  # of its centre, from the middle of its carrier
    stalled: bool

    @cached_property
    def reach_mm(self) -> Array:
        """How far it reaches from its centre along x, y and z, in each frame."""
        return np.asarray(np.linalg.norm(self.turns * self.fruit.semi_axes_mm, axis=2))


class Carriers:
    """The carriers of one of a camera's `lines`. With `ball_mm`, only a few hold a plain ball."""

    def __init__(self, rig: Rig, line: int, lines: tuple[int, ...], ball_mm: float | None) -> None:
        self._rig, self._line, self._row, setup = rig, line, lines.index(line), rig.cameras[lines]
        self._ball = ball(ball_mm) if ball_mm else None
        self._camera, self._frames_per_pitch = setup.camera, setup.rollers.frames_per_pitch
        self._pitch_mm = 1000 * setup.rollers.pitch_m
        sight_mm = half_frame_mm(self._camera) + abs(self._camera.offset_mm) + _OVERHANG_MM
        self.sight = math.ceil(sight_mm / self._pitch_mm)  # in pitches, either side of the camera
        start_mm = 1000 * rig.belts[line].position_m(FIRST_TRIGGER_S)
        self.start = math.ceil(start_mm / self._pitch_mm)  # the first carrier to be triggered
        self.first = self.start + self.sight + rig.scenario.rollers.empty_laps * setup.rollers.cups
        self.round = rig.specimens and math.ceil(rig.specimens / len(self._camera.lines_px))
        remember = lru_cache(maxsize=8 * self.sight)
        self.load, self.rides = remember(self._load), remember(self._rides)
        self._alone = remember(self._rides_alone)
        self._loaded = islice(filter(self._fruit_count, count(self.first)), rig.count)
        self._latest = 0  # of those that have been drawn

    @property
    def last(self) -> int:
        """The carrier that takes the last fruit of the run, which must have a count."""
        self.is_in_run(sys.maxsize)
        return self._latest

    def is_in_run(self, carrier: int) -> bool:
        """Tell whether the run's last fruit is in this carrier or a later one."""
        while self._latest < carrier and (later := next(self._loaded, None)):
            self._latest = later
        return carrier <= self._latest

    def time_s(self, chain: float) -> float:
        """Return when the chain reaches a position."""
        return self._rig.belts[self._line].time_s(chain * self._pitch_mm / 1000)

    def frames(self, carrier: int) -> range:
        """Return the frames in which a carrier's rides have a pose."""
        first, last = ((carrier + end * self.sight) * self._frames_per_pitch for end in (-1, 1))
        return range(first, last + 1)

    def _fruit_count(self, carrier: int) -> int:
        if carrier < self.first:
            return 0
        if self._ball:
            return int(carrier % _BALL_EVERY == 0)
        rng, rollers = self._random("load", carrier), self._rig.scenario.rollers
        loaded_share, chance = rollers.single_share + rollers.double_share, rng.random()
        if self.round and carrier % self.round == 0:
            chance *= loaded_share  # however short a round is, it has some fruit
        if chance >= loaded_share:
            return 0
        faults = self._rig.faults(Doubles, self._line, self.time_s(carrier))
        return 1 + (chance < rollers.double_share or any(rng.random() < f.share for f in faults))

    def _load(self, carrier: int) -> tuple[Fruit, ...]:
        rig, rng, at_s = self._rig, self._random("fruit", carrier), self.time_s(carrier)
        return tuple(
            self._ball or grown(rig.seed, pick(rig, self._line, 2 * carrier + slot, at_s, rng))
            for slot in range(self._fruit_count(carrier))
        )

    def _random(self, purpose: str, carrier: int) -> Random:
        """With few specimens, all cameras see the same round of carriers again and again."""
        if self.round:
            return self._rig.random(purpose, self._row, carrier % self.round)
        return self._rig.random(purpose, self._line, carrier)

    def _rides(self, carrier: int) -> tuple[Ride, ...]:
        """Neighbours that would overlap push each other apart, and so touch."""
        rides = self._alone(carrier)
        if len(rides) != 1:
            return rides
        [ride], places_mm = rides, rides[0].places_mm.copy()
        early, late = slice(-self._frames_per_pitch), slice(self._frames_per_pitch, None)
        for side, ours, theirs in ((1, early, late), (-1, late, early)):
            if len(others := self._alone(carrier - side)) == 1:
                [other] = others
                apart_mm = other.places_mm[theirs] - ride.places_mm[ours]
                apart_mm[:, 0] += side * self._pitch_mm
                touching_mm = other.reach_mm[theirs, 0] + ride.reach_mm[ours, 0]
                overlap_mm = np.maximum(touching_mm - np.linalg.norm(apart_mm, axis=1), 0)
                places_mm[ours, 0] -= side * overlap_mm / 2
        return (replace(ride, places_mm=places_mm),)

    def _rides_alone(self, carrier: int) -> tuple[Ride, ...]:
        rng = self._random("ride", carrier)
        rides = [self._roll(fruit, carrier, rng) for fruit in self.load(carrier)]
        if len(rides) == 2:
            # The second rides up on the first, and the pair shares the carrier.
            bearing, rise = rng.uniform(-0.9, 0.9) + rng.choice([0, math.pi]), rng.uniform(0.3, 0.8)
            towards = np.array([math.cos(bearing), math.sin(bearing), -math.tan(rise)])
            apart_mm = towards * math.cos(rise) * sum(one.reach_mm.mean() for one in rides)
            rides[0].places_mm[:, :2] -= apart_mm[:2] / 2
            rides[1].places_mm[:] = rides[0].places_mm + apart_mm
        return tuple(rides)

    def _roll(self, fruit: Fruit, carrier: int, rng: Random) -> Ride:
        rollers, where = self._rig.scenario.rollers, (self._line, self.time_s(carrier))
        stalled = not self._ball and (
            rng.random() < rollers.stalled_share
            or any(rng.random() < one.share for one in self._rig.faults(StalledFruit, *where))
        )
        skips = [one for one in self._rig.faults(SkippingFruit, *where) if rng.random() < one.share]
        steps, noise = len(self.frames(carrier)), np.random.default_rng(rng.getrandbits(64))
        sway = noise.standard_normal((steps, 4)).clip(-3, 3)
        for step in range(1, steps):
            sway[step] = (
                _WOBBLE_DECAY * sway[step - 1] + math.sqrt(1 - _WOBBLE_DECAY**2) * sway[step]
            )

        slip = rollers.slip_pct / 100
        grip = 1 - abs(bounded_error(rng, slip)) + slip * noise.standard_normal(steps)
        tilts = math.radians(rollers.wobble_deg) * sway[:, :2]
        if stalled:
            grip = _STALLED_TURN * np.diff(sway[:, 0], prepend=0)
        elif skips:
            grip *= noise.choice([0.0, 0.4, 1.0, 2.2], steps)
            tilts += noise.normal(0, 0.4, (steps, 2))
        axes = np.column_stack([tilts[:, 0], -np.ones(steps), tilts[:, 1]])
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        # The rollers move every fruit's peel equally far, so a small one turns further.
        peel_mm = math.radians(self._camera.turn_deg) * NOMINAL_DIAMETER_MM / 2
        turns, turn, semi_axes_mm = [], fruit.orientation, fruit.semi_axes_mm
        for axis, moved_mm in zip(axes, grip * peel_mm / self._frames_per_pitch, strict=True):
            turn = cv2.Rodrigues(axis * moved_mm / math.hypot(*turn[2] * semi_axes_mm))[0] @ turn
            turns.append(turn)

        ride = Ride(fruit, np.array(turns), np.zeros((steps, 3)), stalled)
        seat = np.array([bounded_error(rng, 1), bounded_error(rng, 0.6)]) + 0.4 * sway[:, 2:]
        ride.places_mm[:, :2] = rollers.seat_error_mm * seat
        ride.places_mm[:, 2] = NOMINAL_DIAMETER_MM / 2 - ride.reach_mm[:, 2]
        if skips:
            ride.places_mm[:] += _SKIP_MM * noise.uniform((-1, -0.5, -1), (1, 0.5, 0), (steps, 3))
            if rng.random() < skips[0].hop_share and not self.load(carrier - 1):
                since = np.linspace(-self.sight, self.sight, steps) - rng.uniform(-3, 1)
                ride.places_mm[:, 0] += self._pitch_mm * (1 - since / _HOP_PITCHES).clip(0, 1)
        return ride
