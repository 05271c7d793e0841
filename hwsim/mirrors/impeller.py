"""The feed, the two acceleration steps and the throw. No I/O: it is given the time."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from random import Random

import numpy as np

from gradingd.fruit import Vector
from gradingd.protocol.machine import BeltReport
from hwsim.mirrors.flight import GRAVITY_M_S2, Array, Flight, State, Step, accelerate
from hwsim.parts.encoder import Encoder, fruit_number
from hwsim.parts.supply import bounded_error, grown, pick
from hwsim.rig import COMMITTED_NS, FIRST_TRIGGER_S, Launch, Rig, Specimen
from hwsim.scenario import (
    BeltStop,
    Doubles,
    DroppedFrames,
    FrozenCamera,
)

_REPORT_S = 0.1
_IN_SIGHT_M = 0.2  # a neighbour that is any nearer shows in a mirror
_FRICTION_M_S2 = 0.6 * GRAVITY_M_S2  # of peel on the landing belt
_LINE_TO_CHAMBER = np.array([[1, -1, 0], [1, 1, 0], [0, 0, math.sqrt(2)]]) / math.sqrt(2)


def first_launch(rig: Rig) -> Launch:
    """Return the first fruit of the first line."""
    return next(_throws(rig, rig.lines[0]))


def launches(rig: Rig) -> Iterator[Launch]:
    """Yield all the fruit that a rig throws, with no clock."""
    return (event for event in Impeller(rig).play_out() if isinstance(event, Launch))


class Impeller:
    """Gives out every line's launches and belt reports in order, `COMMITTED_NS` ahead of time."""

    def __init__(self, rig: Rig) -> None:
        self.feeding = set(rig.lines)
        self._rig = rig
        self._encoders = {line: Encoder(rig, line) for line in rig.lines}
        self._events = heapq.merge(
            *map(self._launches, rig.lines),
            *(encoder.reports(_REPORT_S) for encoder in self._encoders.values()),
            key=lambda one: one.at_ns,
        )
        self._next = next(self._events)

    @property
    def next_ns(self) -> int:
        """When there is next something to give out."""
        return self._next.at_ns - COMMITTED_NS

    def stop(self, line: int) -> None:
        """Feed no more fruit on a line. Its belt runs on."""
        self.feeding.discard(line)

    def advance(self, now_ns: int) -> Iterator[Launch | BeltReport]:
        """Yield what has become certain by now."""
        while self.next_ns <= now_ns:
            event, self._next = self._next, next(self._events)
            if self._rig.seconds(event.at_ns) >= self._rig.killed_s:
                self.feeding.clear()
            elif isinstance(event, BeltReport):
                if not self._encoders[event.line].is_silent(self._rig.seconds(event.at_ns)):
                    yield event
            elif event.line in self.feeding:
                if event.place == self._rig.count:
                    self.stop(event.line)
                yield event

    def play_out(self) -> Iterator[Launch | BeltReport]:
        """Yield everything up to the last fruit, with no clock and nobody to stop the feed."""
        while self.feeding:
            yield from self.advance(self.next_ns)

    def _launches(self, line: int) -> Iterator[Launch | BeltReport]:
        throws = islice(_throws(self._rig, line), self._rig.count)
        ahead, launch, shown = None, next(throws, None), None
        while launch and line in self.feeding:
            behind = next(throws, None)
            sightings = (_sighting(launch, other) for other in (ahead, behind) if other)
            seen = replace(launch, neighbours=tuple(filter(None, sightings)))
            if shown and any(self._rig.faults(FrozenCamera, line, self._rig.seconds(seen.at_ns))):
                yield replace(seen, frozen_on=shown)
            else:
                yield (shown := seen)
            ahead, launch = launch, behind


def _throws(rig: Rig, line: int) -> Iterator[Launch]:
    """The feed and the impeller are geared to the belt, so places are belt positions."""
    settings, mechanics, belt = rig.config.belt, rig.scenario.mechanics, rig.belts[line]
    pitch_m = settings.pitch_m
    phase = rig.random("phase", line).random() if line != rig.lines[0] else 0
    slots_m = count(belt.position_m(FIRST_TRIGGER_S) + phase * pitch_m, pitch_m)
    # The feed is switched off while the belt stops, stands and starts.
    fed_m = (at_m for at_m in slots_m if not any(rig.faults(BeltStop, line, belt.time_s(at_m))))
    on_time_s = _through_impeller(rig, mechanics.grip_g).took_s
    tail_m = 0.0  # where the fruit ahead ends
    for number, slot_m in enumerate(fed_m, start=1):
        rng, slot_s = rig.random("throw", line, number), belt.time_s(slot_m)
        specimen = pick(rig, line, number, slot_s, rng)
        fruit = grown(rig.seed, specimen)
        length_m = 2 * math.hypot(*_LINE_TO_CHAMBER[:, 0] @ fruit.orientation * fruit.semi_axes_mm)
        length_m /= 1000
        passage = _through_impeller(
            rig, mechanics.grip_g * (1 + bounded_error(rng, mechanics.grip_error_pct) / 100)
        )
        jitter_m = (
            bounded_error(rng, mechanics.feed_jitter_mm) / 1000 * pitch_m / settings.feed_pitch_m
        )
        place_m = slot_m + jitter_m + (passage.took_s - on_time_s) * settings.speed_m_s
        doubled = any(rng.random() < fault.share for fault in rig.faults(Doubles, line, slot_s))
        touching_m = tail_m + length_m / 2
        place_m = (
            touching_m if doubled and slot_m - tail_m < 2 * pitch_m else max(place_m, touching_m)
        )
        tail_m = place_m + length_m / 2
        yield _throw(rig, line, number, specimen, length_m, belt.time_s(place_m), passage, rng)


def _through_impeller(rig: Rig, grip_g: float) -> Step:
    """Both steps multiply the speed by the same factor."""
    belt, step_m = rig.config.belt, rig.scenario.mechanics.step_m
    feed_m_s, grip_m_s2 = belt.fruit_per_s * belt.feed_pitch_m, grip_g * GRAVITY_M_S2
    first = accelerate(feed_m_s, math.sqrt(feed_m_s * belt.speed_m_s), step_m, grip_m_s2)
    second = accelerate(first.speed_m_s, belt.speed_m_s, step_m, grip_m_s2)
    return Step(second.speed_m_s, first.took_s + second.took_s)


def _throw(
    rig: Rig,
    line: int,
    number: int,
    specimen: Specimen,
    length_m: float,
    centred_s: float,
    passage: Step,
    rng: Random,
) -> Launch:
    """Fly a fruit that would be at the camera, x = 0, at `centred_s` if nothing erred."""
    settings, mechanics, belt = rig.config.belt, rig.scenario.mechanics, rig.belts[line]
    fruit, half_m = grown(rig.seed, specimen), settings.flight_m / 2
    # The camera and the landing belt are set up for a level throw at the belt's nominal speed.
    half_drop_m = GRAVITY_M_S2 / 2 * (half_m / settings.speed_m_s) ** 2
    gearing = max(belt.speed_m_s(centred_s) / settings.speed_m_s, 0.5)
    speed_m_s = (
        gearing * passage.speed_m_s * (1 + bounded_error(rng, mechanics.speed_error_pct) / 100)
    )
    aim = [1, *(math.radians(bounded_error(rng, mechanics.aim_error_deg)) for _ in "yz")]
    spin_rad_s = tuple(bounded_error(rng, mechanics.spin_error_rad_s) for _ in "xyz")
    flight = Flight(fruit.diameter_mm / 2000, fruit.mass_g / 1000, spin_rad_s)

    start_m = np.array([-half_m, 0, half_drop_m])
    thrown = State(centred_s - half_m / speed_m_s, start_m, speed_m_s * np.array(aim))
    seen = flight.reaching(thrown, bounded_error(rng, mechanics.trigger_error_mm) / 1000)
    landed = flight.falling_to(seen, -3 * half_drop_m)
    forward_m_s, sideways_m_s, down_m_s = landed.velocity_m_s.tolist()
    skid_m_s = forward_m_s - belt.speed_m_s(landed.at_s)
    skid_m = skid_m_s * abs(skid_m_s) / (2 * _FRICTION_M_S2)
    # Rolling on the belt makes up whatever of the scatter the trigger and the throw leave over.
    throw_error_mm = half_m * mechanics.speed_error_pct * 10
    roll_mm2 = settings.scatter_mm**2 - mechanics.trigger_error_mm**2 - throw_error_mm**2
    rest_m = float(landed.position_m[0]) + skid_m + rng.gauss(0, max(roll_mm2, 0) ** 0.5) / 1000
    drops = rig.faults(DroppedFrames, line, seen.at_s)
    return Launch(
        line=line,
        fruit=fruit_number(rig, line, number, seen.at_s),
        place=number,
        at_ns=rig.time_ns(seen.at_s),
        specimen=specimen,
        truth=fruit.measurements,
        offset_mm=_in_chamber(1000 * seen.position_m),
        velocity_m_s=_in_chamber(seen.velocity_m_s),
        impact_m_s=math.hypot(skid_m_s, sideways_m_s, down_m_s),
        rides_at_m=belt.position_m(landed.at_s) - rest_m,
        mass_kg=fruit.mass_g / 1000,
        length_m=length_m,
        imaged=not any(rng.random() < fault.share for fault in drops),
    )


def _sighting(launch: Launch, other: Launch) -> tuple[Specimen, Vector] | None:
    """Return where another fruit is while this one is imaged, if it is in sight."""
    moved_m = np.multiply(other.velocity_m_s, (launch.at_ns - other.at_ns) / 1e9)
    if math.hypot(*moved_m) > _IN_SIGHT_M:
        return None
    x, y, z = (other.offset_mm + 1000 * moved_m).tolist()
    return other.specimen, (x, y, z)


def _in_chamber(vector: Array) -> Vector:
    x, y, z = (_LINE_TO_CHAMBER @ vector).tolist()
    return x, y, z
