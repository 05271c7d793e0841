"""Following fruit by its carrier, where an encoder tells how far the chain has moved.

`chain` is the chain's position in pitches: carrier k is under the camera when it is k. The finder
looks once for each new carrier. In between, each outline is locked on to from where it should be.
"""

import math
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from gradingd.capture.images import Photo, Pixels
from gradingd.capture.rollers.edges import Ellipse, Outline
from gradingd.capture.rollers.followed import Followed
from gradingd.capture.rollers.lens import FixedSpots
from gradingd.capture.rollers.lighting import check_blank, is_dim
from gradingd.capture.rollers.scan import PLAIN_SIGHT, neighbours, scan, whole_outline
from gradingd.capture.rollers.track import MIN_COVERAGE_PCT, Track
from gradingd.capture.turning.peel import Whole
from gradingd.capture.views import Doubles
from gradingd.config.roller_camera import RollerCamera
from gradingd.fruit import NOMINAL_DIAMETER_MM, Measurements, Reason
from gradingd.inspection import Inspection

_NOMINAL_RADIUS_MM = NOMINAL_DIAMETER_MM / 2
_ENTERED = 0.3  # in pitches: the finder looks when a carrier is so far inside the frame
_ENTRY = 3.2  # in pitches: it looks no further in than this,
_WARY = 1.5  # but for so many pitches after any fruit was out of its place
# In pitches from its carrier's middle: a fruit may have been pushed by another, or leave that cup.
_UNSEATED, _MAX_OFF_SEAT = 0.14, 0.27
_MAX_LOST_LOOKS = 2
_MAX_ASIDE_MM = 80  # from a line; what lies further off is not on it
_MIN_MOVE = 0.02  # in pitches; a frame after less is not used


@dataclass(slots=True, eq=False)
class _Fruit:
    track: Track
    spots: FixedSpots
    line: int
    place: float  # on the chain, where it was last seen, since a fruit may hop
    aside: float = 0.0  # from its line, in pitches
    found: int = 1  # in so many looks of the finder
    missed: int = 0  # in so many, though it should have been in plain sight
    lost: int = 0  # looks in a row in which it was neither found nor locked on to
    outline: Outline | None = None  # in this frame
    was_locked: bool = False  # in the frame before
    has_left_seat: bool = False  # it hops, or lies on a fruit that the finder does not see

    @property
    def off_seat(self) -> float:
        """How far it lies from the middle of the nearest carrier, in pitches."""
        return math.hypot(self.place - round(self.place), self.aside)

    def lock_on(self, outline: Outline, place: float, aside: float) -> None:
        self.outline, self.track.ellipse, self.lost = outline, outline.ellipse, 0
        gain = 0.5 if self.track.boxes else 1.0  # one bounce says little
        self.place += gain * (place - self.place)
        self.aside += gain * (aside - self.aside)
        self.has_left_seat |= self.off_seat > _MAX_OFF_SEAT


@dataclass(slots=True)
class _Carrier:
    looks: int = 0  # of the finder, while it was in plain sight
    bad_frames: Counter[Reason] = field(default_factory=Counter)
    was_dim: bool = False  # which is no fault while the frame shows only empty black rollers


class CarrierFollower:
    """Takes one camera's frames, and gives every carrier of every line once, as it leaves."""

    def __init__(self, camera: RollerCamera, pitch_mm: float, density_g_cm3: float) -> None:
        self._camera, self._density = camera, density_g_cm3
        self._gains = np.array(camera.gains, np.float32)
        self._axis, self._sign = "xy".index(camera.travel[1]), int(f"{camera.travel[0]}1")
        self._middle = camera.width / 2, camera.height / 2
        self._pitch_px = pitch_mm / camera.mm_per_px
        self._offset = camera.offset_mm / pitch_mm
        self._reach = self._middle[self._axis] / self._pitch_px  # of the frame, in pitches
        self._carriers: dict[int, _Carrier] = {}
        self._fruit: list[_Fruit] = []
        self._done = -sys.maxsize  # the last carrier that has left
        self._looked: int | None = None  # the last that the finder looked for
        self._wary_until = -math.inf
        self._chain: float | None = None  # at the last frame
        self._sample = b""  # of that frame

    def see(self, pixels: Pixels, chain: float, frame: int) -> list[Followed]:
        """Take a frame, which is not kept, and return the carriers that have left."""
        left, at = self.advance(chain), chain + self._offset
        if self._chain is not None and chain - self._chain < _MIN_MOVE:
            return left
        for number in range(self._done + 1, math.floor(at + self._reach) + 1):
            self._carriers.setdefault(number, _Carrier())
        if fault := self._fault(pixels):
            for carrier in self._carriers.values():
                carrier.bad_frames[fault] += 1
            return left
        if is_dim(pixels):
            for carrier in self._carriers.values():
                carrier.was_dim = True
        photo = Photo(np.ascontiguousarray(pixels))
        moved, self._chain = 0 if self._chain is None else chain - self._chain, chain
        for fruit in self._fruit:
            fruit.outline, fruit.was_locked = None, bool(fruit.outline)
            fruit.track.ellipse = self._moved(fruit.track.ellipse, moved)
        newest = math.floor(at + self._reach - _ENTERED)
        self._lock(photo.pixels, at)
        astray = [each for each in self._fruit if _is_astray(each, pixels)]
        if astray or any(each.off_seat > _UNSEATED for each in self._fruit):
            self._wary_until = chain + _WARY
        if newest != self._looked or any(each.was_locked for each in astray):
            everywhere = chain < self._wary_until or self._looked != newest - 1
            self._look(photo.pixels, at, everywhere)
            self._looked = newest
            self._lock(photo.pixels, at)
        ellipses = [fruit.track.ellipse for fruit in self._fruit]
        for fruit in self._fruit:
            if fruit.outline:
                fruit.track.note(frame, fruit.outline.ellipse.box())
                fruit.spots.see(photo.pixels, fruit.outline.ellipse)
            if fruit.outline and not fruit.track.has_come_round:
                others = neighbours(fruit.track.ellipse, ellipses)
                fruit.track.see(photo, frame, fruit.outline, others, chain)
        return left

    def advance(self, chain: float) -> list[Followed]:
        """Return the carriers that have left, now that the chain has come so far."""
        gone = [each for each in self._carriers if chain + self._offset - each > self._reach]
        last = math.ceil(chain + self._offset - self._reach) - 1
        self._done = max(last, self._done)
        return self._give(gone)

    def finish(self) -> list[Followed]:
        """Return the carriers that are still in the picture."""
        self._done = max(self._carriers, default=self._done)
        return self._give(list(self._carriers))

    def _fault(self, pixels: Pixels) -> Reason | None:
        if pixels.shape != (self._camera.height, self._camera.width, 3) or pixels.dtype != np.uint8:
            return Reason.BAD_FRAME
        before, self._sample = self._sample, pixels[7::31, 7::31].tobytes()
        return check_blank(pixels) or (Reason.STALE if before == self._sample else None)

    def _nearness(self, radius_px: float) -> float:
        """Return how much larger a fruit looks because its centre lies above a 73 mm fruit's."""
        rise_mm = radius_px * self._camera.mm_per_px - _NOMINAL_RADIUS_MM
        return 1 + rise_mm / (self._camera.distance_mm + _NOMINAL_RADIUS_MM)

    def _moved(self, ellipse: Ellipse, pitches: float) -> Ellipse:
        step = self._sign * pitches * self._pitch_px * self._nearness(ellipse.radius)
        return ellipse.moved(0, step) if self._axis else ellipse.moved(step, 0)

    def _look(self, pixels: Pixels, at: float, everywhere: bool) -> None:
        """Let the finder confirm the fruit that is known, and add what is new."""
        span = 2 * self._reach if everywhere else min(_ENTRY, 2 * self._reach)
        for number, each in self._carriers.items():
            each.looks += _ENTERED <= at - number + self._reach <= span - _ENTERED
        length_px = round(span * self._pitch_px)
        start = 0 if self._sign > 0 else pixels.shape[1 - self._axis] - length_px
        corner, along = (0, start) if self._axis else (start, 0), slice(start, start + length_px)
        part = pixels[along] if self._axis else pixels[:, along]
        known = self._fruit.copy()
        ellipses = [each.outline.ellipse for each in known if each.outline]
        for seen in scan(part, _NOMINAL_RADIUS_MM / self._camera.mm_per_px):
            rough = seen.moved(*corner)
            fruit = min(known, key=lambda each: rough.apart(each.track.ellipse), default=None)
            if fruit and rough.is_about(fruit.track.ellipse):
                known.remove(fruit)
                fruit.found, fruit.lost = fruit.found + 1, 0
                if not fruit.outline:
                    fruit.track.ellipse = rough
            elif not any(rough.apart(each) < each.radius for each in ellipses):
                self._add(rough, at)
        for fruit in known:
            if fruit.track.ellipse.moved(-corner[0], -corner[1]).room(part) > 0:
                fruit.missed += 1
                fruit.lost = 0 if fruit.outline else fruit.lost + 1
        self._fruit = [fruit for fruit in self._fruit if fruit.lost < _MAX_LOST_LOOKS]

    def _place(self, ellipse: Ellipse, at: float) -> float:
        along = self._sign * (ellipse[self._axis] - self._middle[self._axis]) / self._pitch_px
        return at - along / self._nearness(ellipse.radius)

    def _add(self, rough: Ellipse, at: float) -> None:
        aside = [abs(rough[1 - self._axis] - each) for each in self._camera.lines_px]
        place = self._place(rough, at)
        if (
            round(place) not in self._carriers
            or min(aside) * self._camera.mm_per_px > _MAX_ASIDE_MM
        ):
            return
        # The camera sees a fruit from further and further behind, which adds to its turn.
        turn = math.radians(self._camera.turn_deg) * _NOMINAL_RADIUS_MM / rough.radius
        turn = turn / self._camera.mm_per_px + self._pitch_px / self._focal_px
        rate = np.array([-turn, 0, 0] if self._axis else [0, turn, 0]) * self._sign
        track, line = Track(rough, rate, self._gains), aside.index(min(aside))
        self._fruit.append(_Fruit(track, FixedSpots(self._camera), line, place))

    @property
    def _focal_px(self) -> float:
        return self._camera.distance_mm / self._camera.mm_per_px

    def _lock(self, pixels: Pixels, at: float) -> None:
        """Find the outline of each fruit that is whole, and about where it should be."""
        locked = [fruit.track.ellipse for fruit in self._fruit if fruit.outline]
        for fruit in self._fruit:
            if fruit.outline:
                continue
            outline = whole_outline(pixels, fruit.track.ellipse, is_close=fruit.was_locked)
            if outline and not any(map(outline.ellipse.is_about, locked)):
                aside_px = outline.ellipse[1 - self._axis] - self._camera.lines_px[fruit.line]
                fruit.lock_on(outline, self._place(outline.ellipse, at), aside_px / self._pitch_px)
                locked.append(outline.ellipse)

    def _give(self, numbers: list[int]) -> list[Followed]:
        given = []
        for number in sorted(numbers):
            carrier = self._carriers.pop(number)
            for line in range(len(self._camera.lines_px)):
                fruit = self._judge(carrier, self._unload(number, line))
                given.append(replace(fruit, line=line, carrier=number))
        return given

    def _unload(self, number: int, line: int) -> list[_Fruit]:
        """Return what a carrier holds, and forget it."""
        on_line = [fruit for fruit in self._fruit if fruit.line == line]
        real = [fruit for fruit in on_line if 2 * fruit.found > fruit.missed]
        # Two fruit push each other off the seat, and one may then be nearer to the next carrier.
        unseated = [each for each in real if each.off_seat > _UNSEATED]
        for one, other in pairwise(sorted(unseated, key=lambda each: each.place)):
            middle = (one.place + other.place) / 2
            if other.place - one.place < 0.9 and abs(middle - round(middle)) < _MAX_OFF_SEAT:
                one.place = other.place = round(middle)
        held = [fruit for fruit in on_line if round(fruit.place) <= number]
        self._fruit = [fruit for fruit in self._fruit if fruit not in held]
        return [fruit for fruit in held if fruit in real]

    def _judge(self, carrier: _Carrier, held: list[_Fruit]) -> Followed:
        fault = next((reason for reason, _ in carrier.bad_frames.most_common(1)), None)
        if not held:
            unfit = Reason.NO_FRUIT if carrier.looks else fault or Reason.NO_FRAME
            return Followed(None, Inspection(Measurements(), unfit=unfit))
        track = held[0].track
        if len(held) > 1:
            fruit = track.unfit(Reason.DOUBLE)
        elif held[0].lost or held[0].has_left_seat:
            fruit = track.unfit(Reason.UNTRACKED)
        else:
            fruit = track.finish(self._measure, MIN_COVERAGE_PCT, self._straighten)
        if fruit.look:
            return replace(fruit, look=replace(fruit.look, spots=held[0].spots.as_bits()))
        if not (fault or carrier.was_dim):
            return fruit
        # Bad frames explain whatever else seems wrong with the fruit.
        return track.unfit(fault or Reason.DARK, fruit.inspection.measurements)

    def _straighten(self, centres: Doubles, outlines: Doubles) -> Doubles:
        """Take out the stretch of a ball that lies off the lens's axis."""
        slopes = (centres - self._middle) / self._focal_px
        secants = np.sqrt(1 + (slopes**2).sum(axis=1))[:, None, None]
        shrink = np.eye(2) - slopes[:, :, None] * slopes[:, None] / (secants * (1 + secants))
        return np.asarray(shrink @ outlines)

    def _measure(self, whole: Whole, brightness: float) -> Measurements:
        mm_per_px = self._camera.mm_per_px / self._nearness(sum(whole.semi_axes) / 3)
        return whole.measure(mm_per_px, self._density, brightness)


def _is_astray(fruit: _Fruit, pixels: Pixels) -> bool:
    """Tell whether a fruit is missing from where it should be in plain sight."""
    return not fruit.outline and fruit.track.ellipse.room(pixels) > PLAIN_SIGHT
