"""Following fruit by its carrier, where an encoder tells how far the chain has moved.

`chain` is the chain's position in pitches: carrier k is under the camera when it is k. The finder
scans once for each new carrier. In between, each outline is fitted from where it should be.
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
from gradingd.capture.rollers.lighting import check_blank, is_dim, sample_of
from gradingd.capture.rollers.scan import CLEAR_OF_BORDER, neighbours, scan, whole_outline
from gradingd.capture.rollers.track import MIN_COVERAGE_PCT, Track
from gradingd.capture.turning.peel import JoinedBody
from gradingd.capture.views import Doubles
from gradingd.config.roller_camera import RollerCamera
from gradingd.fruit import NOMINAL_DIAMETER_MM, Measurements, Reason
from gradingd.inspection import Inspection

_NOMINAL_RADIUS_MM = NOMINAL_DIAMETER_MM / 2
_SCAN_INSET = 0.3  # in pitches: the finder scans when a new carrier is so far inside the frame
_SCAN_LENGTH = 3.2  # in pitches: it scans only so much of the frame, where fruit enters
_FULL_SCAN_PITCHES = 1.5  # after a fruit was out of its place, it scans whole frames for so long
# In pitches from its carrier's middle: a fruit may have been pushed by another, or leave that cup.
_UNSEATED, _MAX_OFF_SEAT = 0.14, 0.27
_MAX_LOST_SCANS = 2
_MAX_ASIDE_MM = 80  # from a line; what lies further off is not on it
_MIN_MOVE = 0.02  # in pitches; a frame after less is not used


@dataclass(slots=True, eq=False)
class _Fruit:
    track: Track
    spots: FixedSpots
    line: int
    place: float  # on the chain, where it was last seen, since a fruit may hop
    aside: float = 0.0  # from its line, in pitches
    found: int = 1  # in so many scans
    missed: int = 0  # in so many, though it should have been wholly in the frame
    lost: int = 0  # scans in a row in which it had no outline and was not found
    outline: Outline | None = None  # in this frame
    had_outline: bool = False  # in the frame before
    has_left_seat: bool = False  # it hops, or lies on a fruit that the finder does not see

    @property
    def off_seat(self) -> float:
        """How far it lies from the middle of the nearest carrier, in pitches."""
        return math.hypot(self.place - round(self.place), self.aside)

    def place_at(self, outline: Outline, place: float, aside: float) -> None:
        self.outline, self.track.ellipse, self.lost = outline, outline.ellipse, 0
        gain = 0.5 if self.track.boxes else 1.0  # smooths out a bounce
        self.place += gain * (place - self.place)
        self.aside += gain * (aside - self.aside)
        self.has_left_seat |= self.off_seat > _MAX_OFF_SEAT


@dataclass(slots=True)
class _Carrier:
    scans: int = 0  # that took it in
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
        self._last_reported = -sys.maxsize  # the last carrier that has left
        self._last_scanned: int | None = None  # the last that the finder scanned for
        self._full_scans_until = -math.inf
        self._chain: float | None = None  # at the last frame
        self._sample: Pixels = np.empty(0, np.uint8)  # of that frame

    def see(self, pixels: Pixels, chain: float, frame: int) -> list[Followed]:
        """Take a frame, which is not kept, and return the carriers that have left."""
        left, at = self.advance(chain), chain + self._offset
        if self._chain is not None and chain - self._chain < _MIN_MOVE:
            return left
        for number in range(self._last_reported + 1, math.floor(at + self._reach) + 1):
            self._carriers.setdefault(number, _Carrier())
        if fault := self._fault(pixels):
            for carrier in self._carriers.values():
                carrier.bad_frames[fault] += 1
            return left
        if is_dim(self._sample):
            for carrier in self._carriers.values():
                carrier.was_dim = True
        photo = Photo(np.ascontiguousarray(pixels))
        moved, self._chain = 0 if self._chain is None else chain - self._chain, chain
        for fruit in self._fruit:
            fruit.outline, fruit.had_outline = None, bool(fruit.outline)
            fruit.track.ellipse = self._moved(fruit.track.ellipse, moved)
        newest = math.floor(at + self._reach - _SCAN_INSET)
        self._fit_outlines(photo.pixels, at)
        missing = [each for each in self._fruit if _is_missing(each, pixels)]
        if missing or any(each.off_seat > _UNSEATED for each in self._fruit):
            self._full_scans_until = chain + _FULL_SCAN_PITCHES
        if newest != self._last_scanned or any(each.had_outline for each in missing):
            everywhere = chain < self._full_scans_until or self._last_scanned != newest - 1
            self._scan(photo.pixels, at, everywhere)
            self._last_scanned = newest
            self._fit_outlines(photo.pixels, at)
        ellipses = [fruit.track.ellipse for fruit in self._fruit]
        for fruit in self._fruit:
            if fruit.outline:
                fruit.track.add_box(frame, fruit.outline.ellipse.box())
                fruit.spots.see(photo.pixels, fruit.outline.ellipse)
            if fruit.outline and not fruit.track.has_turned_fully:
                others = neighbours(fruit.track.ellipse, ellipses)
                fruit.track.add_view(photo, frame, fruit.outline, others, chain)
        return left

    def advance(self, chain: float) -> list[Followed]:
        """Return the carriers that have left, now that the chain has come so far."""
        gone = [each for each in self._carriers if chain + self._offset - each > self._reach]
        last = math.ceil(chain + self._offset - self._reach) - 1
        self._last_reported = max(last, self._last_reported)
        return self._report(gone)

    def finish(self) -> list[Followed]:
        """Return the carriers that are still in the picture."""
        self._last_reported = max(self._carriers, default=self._last_reported)
        return self._report(list(self._carriers))

    def _fault(self, pixels: Pixels) -> Reason | None:
        if pixels.shape != (self._camera.height, self._camera.width, 3) or pixels.dtype != np.uint8:
            return Reason.BAD_FRAME
        before, self._sample = self._sample, sample_of(pixels)
        is_stale = before.tobytes() == self._sample.tobytes()
        return check_blank(pixels, self._sample) or (Reason.STALE if is_stale else None)

    def _magnification(self, radius_px: float) -> float:
        """Return how much larger a fruit looks because its centre lies above a 73 mm fruit's."""
        rise_mm = radius_px * self._camera.mm_per_px - _NOMINAL_RADIUS_MM
        return 1 + rise_mm / (self._camera.distance_mm + _NOMINAL_RADIUS_MM)

    def _moved(self, ellipse: Ellipse, pitches: float) -> Ellipse:
        step = self._sign * pitches * self._pitch_px * self._magnification(ellipse.radius)
        return ellipse.moved(0, step) if self._axis else ellipse.moved(step, 0)

    def _scan(self, pixels: Pixels, at: float, everywhere: bool) -> None:
        """Let the finder confirm the fruit that is known, and add what is new."""
        span = 2 * self._reach if everywhere else min(_SCAN_LENGTH, 2 * self._reach)
        for number, each in self._carriers.items():
            each.scans += _SCAN_INSET <= at - number + self._reach <= span - _SCAN_INSET
        length_px = round(span * self._pitch_px)
        start = 0 if self._sign > 0 else pixels.shape[1 - self._axis] - length_px
        corner, along = (0, start) if self._axis else (start, 0), slice(start, start + length_px)
        part = pixels[along] if self._axis else pixels[:, along]
        known = self._fruit.copy()
        ellipses = [each.outline.ellipse for each in known if each.outline]
        for seen in scan(part, _NOMINAL_RADIUS_MM / self._camera.mm_per_px):
            rough = seen.moved(*corner)
            fruit = min(known, key=lambda each: rough.distance_to(each.track.ellipse), default=None)
            if fruit and rough.is_same_fruit(fruit.track.ellipse):
                known.remove(fruit)
                fruit.found, fruit.lost = fruit.found + 1, 0
                if not fruit.outline:
                    fruit.track.ellipse = rough
            elif not any(rough.distance_to(each) < each.radius for each in ellipses):
                self._add(rough, at)
        for fruit in known:
            if fruit.track.ellipse.moved(-corner[0], -corner[1]).border_gap(part) > 0:
                fruit.missed += 1
                fruit.lost = 0 if fruit.outline else fruit.lost + 1
        self._fruit = [fruit for fruit in self._fruit if fruit.lost < _MAX_LOST_SCANS]

    def _place(self, ellipse: Ellipse, at: float) -> float:
        along = self._sign * (ellipse[self._axis] - self._middle[self._axis]) / self._pitch_px
        return at - along / self._magnification(ellipse.radius)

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

    def _fit_outlines(self, pixels: Pixels, at: float) -> None:
        """Find the outline of each fruit that is whole, and about where it should be."""
        outlined = [fruit.track.ellipse for fruit in self._fruit if fruit.outline]
        for fruit in self._fruit:
            if fruit.outline:
                continue
            outline = whole_outline(pixels, fruit.track.ellipse, is_close=fruit.had_outline)
            if outline and not any(map(outline.ellipse.is_same_fruit, outlined)):
                aside_px = outline.ellipse[1 - self._axis] - self._camera.lines_px[fruit.line]
                fruit.place_at(outline, self._place(outline.ellipse, at), aside_px / self._pitch_px)
                outlined.append(outline.ellipse)

    def _report(self, numbers: list[int]) -> list[Followed]:
        reported = []
        for number in sorted(numbers):
            carrier = self._carriers.pop(number)
            for line in range(len(self._camera.lines_px)):
                fruit = self._outcome(carrier, self._unload(number, line))
                reported.append(replace(fruit, line=line, carrier=number))
        return reported

    def _unload(self, number: int, line: int) -> list[_Fruit]:
        """Return what a carrier holds, and forget it."""
        on_line = [fruit for fruit in self._fruit if fruit.line == line]
        confirmed = [fruit for fruit in on_line if 2 * fruit.found > fruit.missed]
        # Two fruit push each other off the seat, and one may then be nearer to the next carrier.
        unseated = [each for each in confirmed if each.off_seat > _UNSEATED]
        for one, other in pairwise(sorted(unseated, key=lambda each: each.place)):
            middle = (one.place + other.place) / 2
            if other.place - one.place < 0.9 and abs(middle - round(middle)) < _MAX_OFF_SEAT:
                one.place = other.place = round(middle)
        held = [fruit for fruit in on_line if round(fruit.place) <= number]
        self._fruit = [fruit for fruit in self._fruit if fruit not in held]
        return [fruit for fruit in held if fruit in confirmed]

    def _outcome(self, carrier: _Carrier, held: list[_Fruit]) -> Followed:
        fault = next((reason for reason, _ in carrier.bad_frames.most_common(1)), None)
        if not held:
            unfit = Reason.NO_FRUIT if carrier.scans else fault or Reason.NO_FRAME
            return Followed(None, Inspection(Measurements(), unfit=unfit))
        track = held[0].track
        if len(held) > 1:
            fruit = track.unfit(Reason.DOUBLE)
        elif held[0].lost or held[0].has_left_seat:
            fruit = track.unfit(Reason.UNTRACKED)
        else:
            fruit = track.finish(self._measure, MIN_COVERAGE_PCT, self._without_perspective)
        if fruit.look:
            return replace(fruit, look=replace(fruit.look, spots=held[0].spots.as_bits()))
        if not (fault or carrier.was_dim):
            return fruit
        # Bad frames explain whatever else seems wrong with the fruit.
        return track.unfit(fault or Reason.DARK, fruit.inspection.measurements)

    def _without_perspective(self, centres: Doubles, outlines: Doubles) -> Doubles:
        """Take out the stretch of a ball that lies off the lens's axis."""
        slopes = (centres - self._middle) / self._focal_px
        secants = np.sqrt(1 + (slopes**2).sum(axis=1))[:, None, None]
        shrink = np.eye(2) - slopes[:, :, None] * slopes[:, None] / (secants * (1 + secants))
        return np.asarray(shrink @ outlines)

    def _measure(self, whole: JoinedBody, brightness: float) -> Measurements:
        mm_per_px = self._camera.mm_per_px / self._magnification(sum(whole.semi_axes) / 3)
        return whole.measure(mm_per_px, self._density, brightness)


def _is_missing(fruit: _Fruit, pixels: Pixels) -> bool:
    """Tell whether a fruit is missing from where it should be, well inside the frame."""
    return not fruit.outline and fruit.track.ellipse.border_gap(pixels) > CLEAR_OF_BORDER
