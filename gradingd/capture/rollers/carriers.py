"""Following fruit by its carrier, where an encoder tells how far the chain has moved.

`chain` is the chain's position in pitches: carrier k is under the camera when it is k. The finder
looks once for each new carrier. In between, each outline is locked on to from where it should be.
"""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from gradingd.capture.images import Photo, Pixels
from gradingd.capture.rollers.edges import Ellipse
from gradingd.capture.rollers.followed import Followed
from gradingd.capture.rollers.scan import overlap, scan, whole_outline
from gradingd.capture.rollers.track import Track
from gradingd.capture.turning.peel import Whole
from gradingd.capture.views import Doubles
from gradingd.config.roller_camera import RollerCamera
from gradingd.fruit import NOMINAL_DIAMETER_MM, Measurements, Reason
from gradingd.inspection import Inspection

_NOMINAL_RADIUS_MM = NOMINAL_DIAMETER_MM / 2
_ENTERED = 0.3  # in pitches: the finder looks when a carrier is so far inside the frame
_SAME_FRUIT = 0.6  # in radii, between two centres
_MAX_LOST_LOOKS = 2
_MAX_ASIDE_MM = 80  # from a line; what lies further off is not on it
_MIN_MOVE = 0.02  # in pitches; a frame after less is not used


@dataclass(slots=True, eq=False)
class _Fruit:
    track: Track
    line: int
    carrier: int  # where it was last seen, since a fruit may hop
    found: int = 1  # in so many looks of the finder
    missed: int = 0  # in so many, though it should have been in plain sight
    lost: int = 0  # looks in a row in which it was neither found nor locked on to
    covered: int = 0  # by a neighbour, in so many frames
    is_locked: bool = False


@dataclass(slots=True)
class _Carrier:
    looks: int = 0  # of the finder, while it was in plain sight
    bad_frames: Counter[Reason] = field(default_factory=Counter)


class CarrierFollower:
    """Takes one camera's frames, and gives every carrier of every line once, as it leaves."""

    def __init__(
        self,
        camera: RollerCamera,
        pitch_mm: float,
        density_g_cm3: float,
        min_coverage_pct: float = 75,
    ) -> None:
        self._camera, self._density, self._min_coverage = camera, density_g_cm3, min_coverage_pct
        self._gains = np.array(camera.gains, np.float32)
        self._axis, self._sign = "xy".index(camera.travel[1]), int(f"{camera.travel[0]}1")
        self._middle = camera.width / 2, camera.height / 2
        self._pitch_px = pitch_mm / camera.mm_per_px
        self._offset = camera.offset_mm / pitch_mm
        self._reach = self._middle[self._axis] / self._pitch_px  # of the frame, in pitches
        self._carriers: dict[int, _Carrier] = {}
        self._fruit: list[_Fruit] = []
        self._done: int | None = None  # the last carrier that has left
        self._looked: int | None = None  # the last that the finder looked for
        self._chain: float | None = None  # at the last frame
        self._sample = b""  # of that frame

    def see(self, pixels: Pixels, chain: float, frame: int) -> list[Followed]:
        """Take a frame, which is not kept, and return the carriers that have left."""
        left, at = self.advance(chain), chain + self._offset
        if self._chain is not None and chain - self._chain < _MIN_MOVE:
            return left
        first = math.ceil(at - self._reach) if self._done is None else self._done + 1
        for number in range(first, math.floor(at + self._reach) + 1):
            self._carriers.setdefault(number, _Carrier())
        if fault := self._fault(pixels):
            for carrier in self._carriers.values():
                carrier.bad_frames[fault] += 1
            return left
        photo = Photo(np.ascontiguousarray(pixels))
        moved, self._chain = 0 if self._chain is None else chain - self._chain, chain
        for fruit in self._fruit:
            fruit.is_locked = False
            self._move(fruit.track, moved)
        newest = math.floor(at + self._reach - _ENTERED)
        self._lock(photo, frame, chain, self._fruit)
        if newest != self._looked or any(_has_strayed(each, frame, pixels) for each in self._fruit):
            self._looked = newest
            self._look(photo.pixels, at)
            self._lock(photo, frame, chain, [each for each in self._fruit if not each.is_locked])
        locked = [fruit for fruit in self._fruit if fruit.is_locked]
        for one, other in combinations(locked, 2):
            if overlap(one.track.ellipse, other.track.ellipse):
                one.covered, other.covered = one.covered + 1, other.covered + 1
        return left

    def advance(self, chain: float) -> list[Followed]:
        """Return the carriers that have left, now that the chain has come so far."""
        gone = [each for each in self._carriers if chain + self._offset - each > self._reach]
        last = math.ceil(chain + self._offset - self._reach) - 1
        self._done = last if self._done is None else max(last, self._done)
        return self._give(gone)

    def finish(self) -> list[Followed]:
        """Return the carriers that are still in the picture."""
        self._done = max(self._carriers, default=self._done)
        return self._give(list(self._carriers))

    def _fault(self, pixels: Pixels) -> Reason | None:
        if pixels.shape != (self._camera.height, self._camera.width, 3) or pixels.dtype != np.uint8:
            return Reason.BAD_FRAME
        before, self._sample = self._sample, pixels[7::31, 7::31].tobytes()
        return Reason.STALE if before == self._sample else None

    def _nearness(self, radius_px: float) -> float:
        """Return how much larger a fruit looks because its centre lies above a 73 mm fruit's."""
        rise_mm = radius_px * self._camera.mm_per_px - _NOMINAL_RADIUS_MM
        return 1 + rise_mm / (self._camera.distance_mm + _NOMINAL_RADIUS_MM)

    def _move(self, track: Track, pitches: float) -> None:
        step = self._sign * pitches * self._pitch_px * self._nearness(track.ellipse.radius)
        track.ellipse = track.ellipse.moved(*((0, step) if self._axis else (step, 0)))

    def _look(self, pixels: Pixels, at: float) -> None:
        """Let the finder confirm the fruit that is known, and add what is new."""
        for number, each in self._carriers.items():
            each.looks += abs(at - number) <= self._reach - _ENTERED
        known = self._fruit.copy()
        for rough in scan(pixels, _NOMINAL_RADIUS_MM / self._camera.mm_per_px):
            fruit = min(known, key=lambda each: rough.apart(each.track.ellipse), default=None)
            if fruit and _is_same(rough, fruit.track.ellipse):
                known.remove(fruit)
                fruit.found, fruit.lost = fruit.found + 1, 0
                if not fruit.is_locked:
                    fruit.track.ellipse = rough
            else:
                self._add(rough, at)
        for fruit in known:
            if fruit.track.ellipse.room(pixels) > 0:
                fruit.missed += 1
                fruit.lost = 0 if fruit.is_locked else fruit.lost + 1
        self._fruit = [fruit for fruit in self._fruit if fruit.lost < _MAX_LOST_LOOKS]

    def _carrier_of(self, ellipse: Ellipse, at: float) -> int:
        along = self._sign * (ellipse[self._axis] - self._middle[self._axis]) / self._pitch_px
        return round(at - along / self._nearness(ellipse.radius))

    def _add(self, rough: Ellipse, at: float) -> None:
        aside = [abs(rough[1 - self._axis] - each) for each in self._camera.lines_px]
        carrier = self._carrier_of(rough, at)
        if carrier not in self._carriers or min(aside) * self._camera.mm_per_px > _MAX_ASIDE_MM:
            return
        # The camera sees a fruit from further and further behind, which adds to its turn.
        turn = math.radians(self._camera.turn_deg) * _NOMINAL_RADIUS_MM / rough.radius
        turn = turn / self._camera.mm_per_px + self._pitch_px / self._focal_px
        rate = np.array([-turn, 0, 0] if self._axis else [0, turn, 0]) * self._sign
        self._fruit.append(_Fruit(Track(rough, rate), aside.index(min(aside)), carrier))

    @property
    def _focal_px(self) -> float:
        return self._camera.distance_mm / self._camera.mm_per_px

    def _lock(self, photo: Photo, frame: int, chain: float, some: list[_Fruit]) -> None:
        """Take a view of each of these fruit that is whole, and about where it should be."""
        for fruit in some:
            outline = whole_outline(photo.pixels, fruit.track.ellipse)
            if outline is None or any(
                each.is_locked and _is_same(outline.ellipse, each.track.ellipse)
                for each in self._fruit
            ):
                continue
            fruit.is_locked, fruit.lost, fruit.track.ellipse = True, 0, outline.ellipse
            fruit.carrier = self._carrier_of(outline.ellipse, chain + self._offset)
            fruit.track.boxes[frame] = outline.ellipse.box()
            fruit.track.see(photo, outline, frame, chain, self._gains)

    def _give(self, numbers: list[int]) -> list[Followed]:
        given = []
        for number in sorted(numbers):
            carrier = self._carriers.pop(number)
            held = [fruit for fruit in self._fruit if fruit.carrier <= number]
            self._fruit = [fruit for fruit in self._fruit if fruit not in held]
            for line in range(len(self._camera.lines_px)):
                real = [each for each in held if each.line == line and 2 * each.found > each.missed]
                given.append(replace(self._judge(carrier, real), line=line, carrier=number))
        return given

    def _judge(self, carrier: _Carrier, held: list[_Fruit]) -> Followed:
        fault = next((reason for reason, _ in carrier.bad_frames.most_common(1)), None)
        if not held:
            unfit = Reason.NO_FRUIT if carrier.looks else fault or Reason.NO_FRAME
            return Followed(None, Inspection(Measurements(), unfit=unfit))
        track = held[0].track
        if len(held) > 1 or 2 * held[0].covered > len(track.boxes):
            return track.unfit(Reason.DOUBLE)
        if held[0].lost:
            return track.unfit(Reason.UNTRACKED)
        fruit = track.finish(self._measure, self._straighten)
        size = fruit.inspection.measurements
        if fruit.views and (size.coverage_pct or 0) < self._min_coverage:
            return track.unfit(fault or track.refusal or Reason.LOW_COVERAGE, size)
        return fruit

    def _straighten(self, centres: Doubles, outlines: Doubles) -> Doubles:
        """Take out the stretch of a ball that lies off the lens's axis."""
        slopes = (centres - self._middle) / self._focal_px
        secants = np.sqrt(1 + (slopes**2).sum(axis=1))[:, None, None]
        shrink = np.eye(2) - slopes[:, :, None] * slopes[:, None] / (secants * (1 + secants))
        return np.asarray(shrink @ outlines)

    def _measure(self, whole: Whole, brightness: float) -> Measurements:
        mm_per_px = self._camera.mm_per_px / self._nearness(sum(whole.semi_axes) / 3)
        return whole.measure(mm_per_px, self._density, brightness)


def _is_same(one: Ellipse, other: Ellipse) -> bool:
    return one.apart(other) < _SAME_FRUIT * max(one.radius, other.radius)


def _has_strayed(fruit: _Fruit, frame: int, pixels: Pixels) -> bool:
    """Tell whether a fruit of the last frame is missing from where it should be in plain sight."""
    was_seen = frame - 1 in fruit.track.boxes
    return was_seen and not fruit.is_locked and fruit.track.ellipse.room(pixels) > 0.1
