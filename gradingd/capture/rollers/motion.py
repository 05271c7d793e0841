"""Following fruit by its motion, in a video of which nothing else is known.

Frames carry no time. The shift from one to the next is the one that best lays the fruit of the
first onto fruit of the same size and hue in the second, so a frame may be lost or come twice.
"""

import math
from collections import deque
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np

from gradingd.capture.finder import shipped_finder
from gradingd.capture.images import Photo, Pixels
from gradingd.capture.rollers.edges import Ellipse, Outline
from gradingd.capture.rollers.followed import Followed
from gradingd.capture.rollers.scan import (
    CLEAR_OF_BORDER,
    neighbours,
    outline_by_finder,
    overlap,
    refuse_crowd,
    scan,
    whole_outline,
)
from gradingd.capture.rollers.track import MIN_COVERAGE_PCT, Track
from gradingd.capture.turning.peel import JoinedBody
from gradingd.capture.views import Doubles
from gradingd.fruit import Measurements, Reason

# How far a fruit may differ from one frame to the next, as a standard deviation.
_PLACE_SIGMA, _SIZE_SIGMA, _HUE_SIGMA = 0.3, 0.07, 0.12  # in radii, then two logarithms
_PROPOSERS, _PROPOSALS = 6, 16  # the fruit that propose a shift, and how many each proposes
_MAX_PLACE_ERROR = 0.9  # in radii, from where a fruit should be
_MIN_TRAVEL = 4  # in radii; a fruit that has moved so far is passing through
_MAX_UNSEEN_FRAMES = 5
_MAX_MISSES = 3  # of the finder, for each time that it saw a fruit; with more, that is none
_MAX_OVERLAP = 0.3  # in radii; fruit that lies deeper in another's outline rides on it
_MIN_MOVE = 0.02  # in radii; a shift of less is none
_FULL_TURN_DEG = 300  # across the picture; fruit that rolls so far shows well over 75% of its peel
_RECENT_FRUIT = 15


class _Seen(NamedTuple):
    """A fruit in this frame. It has an outline only if it is whole."""

    ellipse: Ellipse
    outline: Outline | None


@dataclass(slots=True, eq=False)
class _Fruit:
    track: Track
    start: Ellipse
    travel: float = 0.0  # in radii, from there to where it was last seen
    hue: float | None = None  # known while it is whole
    step: Doubles | None = None  # its own last move, between frames in which it was whole
    progress: float = 0.0
    found: int = 0  # frames in which the finder saw it
    missed: int = 0  # in which it did not, though it should have
    unseen: int = 0  # frames in a row
    overlap_votes: int = 0  # frames in which a neighbour overlapped it, less the others


class MotionFollower:
    """Takes a video's frames in order, and gives each fruit once, when it has left."""

    def __init__(self, density_g_cm3: float, mm_per_px: float | None = None) -> None:
        self._density, self._mm_per_px = density_g_cm3, mm_per_px
        self._fruit: list[_Fruit] = []
        self._frame = -1
        self._sample = b""  # of the last frame
        self._shift: Doubles | None = None  # the usual one, from frame to frame
        self._size = (0, 0)  # of the frames
        self._rolls_deg: deque[float] = deque(maxlen=_RECENT_FRUIT)  # of the fruit that has left

    def see(self, photo: Photo, number: int | None = None) -> list[Followed]:
        """Take the next frame, which is not kept, and return the fruit that has left."""
        last, self._frame = self._frame, self._frame + 1 if number is None else number
        pixels = np.ascontiguousarray(photo.pixels)
        before, self._sample = self._sample, pixels[3::7, 3::7, 1].tobytes()
        if before == self._sample:
            for track in (fruit.track for fruit in self._fruit):
                if box := track.boxes.get(last):
                    track.add_box(self._frame, box)
            return []
        self._size = pixels.shape[1], pixels.shape[0]
        seen = self._find(pixels)
        shift = self._best_shift(seen, pixels)
        steps = self._count_steps(shift)
        matches = self._match(seen, shift)
        for fruit in self._fruit:
            # Where the finder missed a fruit or dented it, its edge may still be where it should.
            if not (each := matches.get(fruit)) or not each.outline:
                self._search(fruit, pixels, shift, matches)
        for each in seen:
            if not any(_is_part(each, known) for known in matches.values()):
                self._fruit.append(_Fruit(Track(each.ellipse), each.ellipse, found=1))
                matches[self._fruit[-1]] = each
        photo = Photo(pixels, photo.source_px_per_px)
        ellipses = [each.ellipse for each in matches.values()]
        for fruit in self._fruit:
            fruit.progress += steps
            if fruit in matches:
                self._update(fruit, photo, matches[fruit], ellipses)
            else:
                fruit.track.ellipse = fruit.track.ellipse.moved(*shift.tolist())
                fruit.hue, fruit.unseen = None, fruit.unseen + 1
        gone = [
            fruit
            for fruit in self._fruit
            if fruit.unseen > _MAX_UNSEEN_FRAMES
            or (fruit.unseen and fruit.track.ellipse.border_gap(pixels) < -1.5)
        ]
        self._fruit = [fruit for fruit in self._fruit if fruit not in gone]
        return self._report(gone)

    def finish(self) -> list[Followed]:
        """Return the fruit that is still in the picture, if it has been seen whole."""
        gone, self._fruit = self._fruit, []
        return self._report(gone)

    def _find(self, pixels: Pixels) -> list[_Seen]:
        radii = [fruit.track.ellipse.radius for fruit in self._fruit if fruit.track.boxes]
        if radii:
            rough = scan(pixels, median(radii))
        else:
            rough = [Ellipse.around(each.outline) for each in shipped_finder().every_fruit(pixels)]
        refuse_crowd(len(rough))
        seen: list[_Seen] = []
        for guess in rough:
            outline = whole_outline(pixels, guess)
            if (
                not outline
                and guess.border_gap(pixels) > CLEAR_OF_BORDER
                and not _touches(guess, rough)
            ):
                outline = outline_by_finder(pixels, guess)
            ellipse = outline.ellipse if outline else guess
            if not any(ellipse.is_same_fruit(each.ellipse) for each in seen):
                seen.append(_Seen(ellipse, outline))
        return seen

    def _best_shift(self, seen: list[_Seen], pixels: Pixels) -> Doubles:
        """Return how far the fruit as a whole has moved since the last frame."""
        usual = np.zeros(2) if self._shift is None else self._shift
        old = _features([(each.track.ellipse, each.hue) for each in self._fruit])
        new = _features([(each.ellipse, each.outline and each.outline.hue) for each in seen])
        if not len(old) or not len(new):
            return usual
        radius = float(old[:, 2].mean())
        moves = new[None, :, :2] - old[:, None, :2]
        proposed = moves[np.linspace(0, len(old) - 1, min(len(old), _PROPOSERS)).astype(int)]
        nearest = np.argsort(((proposed - usual) ** 2).sum(axis=2))[:, :_PROPOSALS, None]
        shifts = np.vstack([usual, *np.take_along_axis(proposed, nearest, axis=1)])
        mismatch = (np.log(new[None, :, 2] / old[:, None, 2]) / _SIZE_SIGMA) ** 2
        mismatch += ((new[None, :, 3] - old[:, None, 3]) / _HUE_SIGMA) ** 2
        offsets = ((moves - shifts[:, None, None]) ** 2).sum(axis=3) / (_PLACE_SIGMA * radius) ** 2
        fits = np.exp(-(offsets + mismatch).min(axis=2) / 2)
        # A shift loses score for each fruit that it leaves in the frame with no match.
        places, margins = old[:, :2] + shifts[:, None], 1.15 * old[:, 2:3]
        inside = ((margins < places) & (places < pixels.shape[1::-1] - margins)).all(axis=2)
        scores = (1.5 * fits - 0.5 * inside).sum(axis=1) - self._shift_costs(shifts, radius)
        best = int(scores.argmax())
        weights = np.exp(-offsets[best] / 2)
        if weights.max() < 0.1:
            return usual
        return np.asarray((moves * weights[..., None]).sum(axis=(0, 1)) / weights.sum())

    def _shift_costs(self, shifts: Doubles, radius: float) -> Doubles:
        """Return the cost of each shift: little for lost frames, and much for another way."""
        if self._shift is None:
            return np.asarray(0.2 * np.hypot(*shifts.T) / radius)
        steps = np.clip(shifts @ self._shift / (self._shift @ self._shift), 0, 6)
        aside = np.hypot(*(shifts - steps[:, None] * self._shift).T)
        return np.asarray((0.25 * np.hypot(*(shifts - self._shift).T) + aside) / radius)

    def _count_steps(self, shift: Doubles) -> float:
        """Return how many of the usual frames a shift stands for, and learn from it."""
        radii = [fruit.track.ellipse.radius for fruit in self._fruit]
        if not radii or math.hypot(*shift) < _MIN_MOVE * median(radii):
            return 1.0
        if self._shift is None:
            self._shift = shift
        steps = math.hypot(*shift) / math.hypot(*self._shift)
        # The usual shift is that of one frame, so it follows a shorter one faster.
        self._shift = shift / steps ** (0.9 if steps > 1 else 0.3)
        return min(steps, 6)

    def _match(self, seen: list[_Seen], shift: Doubles) -> dict[_Fruit, _Seen]:
        """Pair fruit with what is seen, nearest first. Each may also have moved in its own way."""
        if not seen or not self._fruit:
            return {}
        new = np.array([(e.x, e.y, e.radius) for e, _ in seen])
        old = np.array([(e.x, e.y, e.radius) for e in (f.track.ellipse for f in self._fruit)])
        own = np.array([shift if fruit.step is None else fruit.step for fruit in self._fruit])
        moves, radii = new[:, :2] - old[:, None, :2], np.maximum(old[:, None, 2], new[:, 2])
        errors = np.minimum(
            np.linalg.norm(moves - shift, axis=2) / radii,
            np.linalg.norm(moves - own[:, None], axis=2) / radii + _MAX_PLACE_ERROR / 2,
        )
        matches = {}
        while errors.min() < _MAX_PLACE_ERROR:
            fruit, each = divmod(int(errors.argmin()), len(seen))
            matches[self._fruit[fruit]] = seen[each]
            self._fruit[fruit].found += 1
            errors[fruit] = errors[:, each] = np.inf
        return matches

    def _search(
        self, fruit: _Fruit, pixels: Pixels, shift: Doubles, matches: dict[_Fruit, _Seen]
    ) -> None:
        guess = fruit.track.ellipse.moved(*shift.tolist())
        fruit.missed += fruit not in matches and guess.border_gap(pixels) > 0
        outline = whole_outline(pixels, guess) if fruit.missed < _MAX_MISSES * fruit.found else None
        others = (each.ellipse for other, each in matches.items() if other is not fruit)
        if outline and not any(map(outline.ellipse.is_same_fruit, others)):
            matches[fruit] = _Seen(outline.ellipse, outline)

    def _update(self, fruit: _Fruit, photo: Photo, seen: _Seen, ellipses: list[Ellipse]) -> None:
        track, (ellipse, outline) = fruit.track, seen
        if outline and fruit.hue is not None:
            fruit.step = np.subtract(ellipse[:2], track.ellipse[:2])
        track.ellipse, fruit.hue, fruit.unseen = ellipse, outline.hue if outline else None, 0
        fruit.travel = fruit.start.distance_to(ellipse) / ellipse.radius
        others = neighbours(ellipse, ellipses)
        if outline:
            fruit.overlap_votes += (
                1 if any(overlap(ellipse, e) > _MAX_OVERLAP for e in others) else -1
            )
            if not track.is_measured:
                track.nominal = self._usual_rate(ellipse.radius)
            track.add_box(self._frame, ellipse.box(photo.source_px_per_px))
            # One that stays in its place may yet be turned another way.
            if not track.has_turned_fully or fruit.travel < _MIN_TRAVEL:
                track.add_view(photo, self._frame, outline, others, fruit.progress)
        elif ellipse.border_gap(photo.pixels) > CLEAR_OF_BORDER or _holds_middle(
            ellipse, photo.pixels
        ):
            fruit.overlap_votes += 1 if _touches(ellipse, ellipses) else -1  # too little edge shows
            track.add_box(self._frame, ellipse.box(photo.source_px_per_px))

    def _usual_rate(self, radius: float) -> Doubles | None:
        """Return how a fruit of this size should turn, going by the others in the picture."""
        tracks = (fruit.track for fruit in self._fruit if fruit.track.is_measured)
        rolled = [rate * each.radius for each in tracks if (rate := each.rate) is not None]
        return np.asarray(np.median(rolled, axis=0)) / radius if rolled else None

    def _report(self, gone: list[_Fruit]) -> list[Followed]:
        self._rolls_deg.extend(_rolls_deg(gone))
        reported = []
        for fruit in gone:
            track = fruit.track
            if fruit.missed >= _MAX_MISSES * fruit.found:
                continue
            if fruit.overlap_votes > 0:
                reported.append(track.unfit(Reason.DOUBLE))
            # One that never came wholly into the picture counts if it ran along the border.
            elif track.boxes or fruit.travel > _MIN_TRAVEL:
                reported.append(track.finish(self._measure, self._min_coverage_pct(track)))
        return reported

    def _min_coverage_pct(self, track: Track) -> float:
        """Ask for a machine's coverage, if this video's fruit rolls right round as it passes.

        Elsewhere one side is all that any fruit shows, and it is graded as a photo would be.
        """
        rolls_deg = [*self._rolls_deg, *_rolls_deg(self._fruit)]
        if self._shift is None or not rolls_deg:
            return 0
        way_px = self._size[np.abs(self._shift).argmax()]
        turn_deg = median(rolls_deg) * (way_px / track.radius - 2)
        return MIN_COVERAGE_PCT if turn_deg >= _FULL_TURN_DEG else 0

    def _measure(self, whole: JoinedBody, brightness: float) -> Measurements:
        return whole.measure(self._mm_per_px, self._density, brightness)


def _rolls_deg(fruit: list[_Fruit]) -> list[float]:
    return [roll for each in fruit if (roll := each.track.roll_deg) is not None]


def _touches(own: Ellipse, every: list[Ellipse]) -> bool:
    """Tell whether a rough outline, which stops at the seam, lies against another."""
    return any(overlap(own, each) > -_MAX_OVERLAP for each in every if each != own)


def _holds_middle(ellipse: Ellipse, pixels: Pixels) -> bool:
    """Tell whether a fruit is what the picture is of, even if the border cuts it."""
    height, width = pixels.shape[:2]
    return math.hypot(ellipse.x - width / 2, ellipse.y - height / 2) < ellipse.radius / 2


def _is_part(seen: _Seen, known: _Seen) -> bool:
    """Tell whether what is seen is a fruit that is known, or a piece of it."""
    inside = not seen.outline and seen.ellipse.distance_to(known.ellipse) < known.ellipse.radius
    return inside or seen.ellipse.is_same_fruit(known.ellipse)


def _features(fruit: list[tuple[Ellipse, float | None]]) -> Doubles:
    """Return x, y, radius and hue of those that are whole."""
    return np.array([(e.x, e.y, e.radius, hue) for e, hue in fruit if hue is not None])
