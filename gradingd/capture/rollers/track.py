"""One fruit on its way through the picture: the views taken of it, and the turns between them."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gradingd.capture.checks import check_picture, look_at
from gradingd.capture.exposure import PHOTO_WASHED_LEVEL, check_exposure
from gradingd.capture.images import Photo, PhotoCapture
from gradingd.capture.photo_views import NO_GAINS
from gradingd.capture.rollers.edges import Ellipse, Outline
from gradingd.capture.rollers.followed import MAX_FOLLOWED_VIEWS, Followed
from gradingd.capture.rollers.view import copy_peel, take_view
from gradingd.capture.turning import turns
from gradingd.capture.turning.peel import JoinedBody, choose_views, fit_body, join_views
from gradingd.capture.turning.texture import texture_of
from gradingd.capture.views import MAX_VIEWS, Doubles, Floats, Views, Words
from gradingd.fruit import Box, Measurements, Reason
from gradingd.inspection import Inspection

MIN_COVERAGE_PCT = 75  # of a fruit that should have made a whole turn
_MAX_BOXES = 1000
_MIN_TILT_DEG = 10  # a view that has turned less from the last one is not kept
_WHOLE_TURN_DEG = 345  # the first and the last view close the gap
_ASSUMED_TURN = turns.rotation(np.radians([0, 30, 0]))  # where nothing tells how it has turned
_MAX_WAIT_FRAMES, _MAX_WAIT_RADII = 6, 0.75  # in a video, before that turn is assumed
_SAME_STEP = 0.005  # an encoder rounds equal steps to slightly different counts
_NO_SIZE, _NO_PHOTOS = Measurements(), PhotoCapture(())


@dataclass(slots=True)
class _TrackedView:
    """One view of a fruit, not yet registered with the others."""

    view: Views
    outline: Outline
    texture: Words
    frame_number: int
    orientation: Doubles  # from its (u, v, w) to the fruit's own sphere


class Track:
    """Gathers one fruit's views. `progress` is any measure that grows as the fruit is turned."""

    def __init__(
        self, ellipse: Ellipse, nominal: Doubles | None = None, gains: Floats = NO_GAINS
    ) -> None:
        self.ellipse = ellipse  # where it was last seen, or is expected
        self.boxes: dict[int, Box] = {}
        self.nominal = nominal  # the `rate` to expect, until its own has been measured
        self._measured: tuple[Doubles, float] | None = None  # its last turn, in so much progress
        self._is_on_rollers, self._gains = nominal is not None, gains
        self._views: list[_TrackedView] = []
        self._progress = 0.0  # at the last of them
        self._refusals: Counter[Reason] = Counter()
        self._has_unknown_turn = False
        self._swept_deg = 0.0
        self._start, self._travel = ellipse, 0.0  # its first view's place, and radii from there

    @property
    def is_measured(self) -> bool:
        """Whether its rate is its own."""
        return self._measured is not None

    @property
    def rate(self) -> Doubles | None:
        """Its rotation vector for one unit of progress."""
        if self._measured is None:
            return self.nominal
        turn, progress = self._measured
        return turns.rotation_vector(turn) / progress

    @property
    def has_turned_fully(self) -> bool:
        """Tell whether it has rolled so far that more views would show the same peel."""
        return self._swept_deg > _WHOLE_TURN_DEG

    @property
    def radius(self) -> float:
        """That of the whole fruit. Its `ellipse` shrinks where the border cuts it."""
        return self._start.radius

    @property
    def roll_deg(self) -> float | None:
        """How far it turns as it moves on by one radius, once it has moved that far."""
        return self._swept_deg / self._travel if self._travel > 1 else None

    def add_box(self, number: int, box: Box) -> None:
        """Note where the whole fruit is in a frame. Of a long stay, only some frames are kept."""
        if len(self.boxes) >= _MAX_BOXES:
            viewed = {each.frame_number for each in self._views}
            for frame in set(list(self.boxes)[1:-1:2]) - viewed:
                del self.boxes[frame]
        self.boxes[number] = box

    def add_view(
        self, photo: Photo, number: int, outline: Outline, others: list[Ellipse], progress: float
    ) -> None:
        """Take a view of the fruit, which lies wholly in this frame, but may touch others."""
        view = take_view(photo, outline, self._gains, others)
        if isinstance(view, Reason):
            self._refusals[view] += 1
            return
        texture, orientation = texture_of(view.pixels[0], view.facing[0]), turns.STILL
        self._start = self._start if self._views else outline.ellipse
        self._travel = outline.ellipse.distance_to(self._start) / outline.ellipse.radius
        if self._views:
            last = self._views[-1]
            moved = outline.ellipse.distance_to(last.outline.ellipse) / outline.ellipse.radius
            turn = self._turn(last.texture, texture, progress - self._progress, moved)
            if turn is None:
                turn, self._has_unknown_turn = _ASSUMED_TURN, True
            elif (tilt_deg := turns.tilt_deg(turn)) < _MIN_TILT_DEG:
                return
            else:
                self._swept_deg += tilt_deg
            orientation = last.orientation @ turn.T
        self._views.append(_TrackedView(view, outline, texture, number, orientation))
        self._progress = progress
        if len(self._views) > MAX_VIEWS:
            directions = np.array([each.orientation[:, 2] for each in self._views[:-1]])
            del self._views[int(np.tril(directions @ directions.T, -1).max(axis=1).argmax())]

    def _turn(self, before: Words, texture: Words, progress: float, moved: float) -> Doubles | None:
        """Return the turn since the last view: measured, or as it has turned so far, or None.

        The fruit has `moved` by so many radii since then.
        """
        guess = self._expected_turn(progress)
        match = turns.measure_turn(before, texture, guess, turns.LITTLE_SPIN)
        # On rollers, even a weak match with no turn is believed: a stalled fruit must not pass as
        # covered. In a video, a fruit that may have turned gets another view.
        if max(match.confidence, match.score * self._is_on_rollers) >= turns.MIN_SCORE:
            self._measured = match.turn, progress
            return match.turn
        if self._is_on_rollers or turns.tilt_deg(guess) >= _MIN_TILT_DEG:
            return guess
        # At a high frame rate a turn is too slight to tell from glare, until a few frames later.
        may_be_slight = match.score >= turns.MIN_SCORE or self.rate is not None
        can_wait = progress < _MAX_WAIT_FRAMES and moved < _MAX_WAIT_RADII
        return turns.STILL if may_be_slight and can_wait else None

    def _expected_turn(self, progress: float) -> Doubles:
        if self._measured and math.isclose(progress, self._measured[1], rel_tol=_SAME_STEP):
            return self._measured[0]  # the usual case, which needs no conversion
        return turns.STILL if (rate := self.rate) is None else turns.rotation(rate * progress)

    @property
    def refusal(self) -> Reason | None:
        """Why most of its pictures could not be believed, if so."""
        if self._refusals.total() > len(self._views):
            return self._refusals.most_common(1)[0][0]
        return None

    def unfit(self, reason: Reason, known: Measurements = _NO_SIZE) -> Followed:
        """Return it as a fruit that cannot be inspected."""
        return Followed(None, Inspection(known, unfit=reason), self.boxes)

    def finish(
        self,
        measure: Callable[[JoinedBody, float], Measurements],
        min_coverage_pct: float,
        without_perspective: Callable[[Doubles, Doubles], Doubles] = lambda _, outlines: outlines,
    ) -> Followed:
        """Return the fruit, with its best views registered.

        `measure` gives its size from its body and brightness. `without_perspective` corrects its
        outlines, given their centres.
        """
        seen = self._views
        if not seen:
            return self.unfit(self.refusal or Reason.CLIPPED)
        orientations = np.array([each.orientation for each in seen])
        turns.close_loop([each.texture for each in seen], orientations)
        facing = np.array([each.view.facing[0] for each in seen])
        picks = choose_views(facing, orientations, MAX_FOLLOWED_VIEWS)
        centres, outlines = (
            np.array([each.view.poses[name][0] for each in seen], float)
            for name in ("centre", "to_source")
        )
        to_body = fit_body(without_perspective(centres, outlines), orientations)
        views = Views.blank(len(picks))
        views.facing[:], views.area_mm2[:] = facing[picks], 0
        views.poses["centre"], views.poses["to_source"] = centres[picks], outlines[picks]
        for view, pick in enumerate(picks):
            copy_peel(seen[pick].view.pixels[0], seen[pick].outline.radii, views.pixels[view])
        whole = join_views(views, np.arange(len(picks)), orientations[picks], to_body)
        if len(picks) == 1:
            views.poses["axes"] = 0  # one view shows no depth
        brightness = check_exposure(views, PHOTO_WASHED_LEVEL)
        if isinstance(brightness, Reason) or not views.area_mm2.any():
            return self.unfit(brightness if isinstance(brightness, Reason) else Reason.DOUBLE)
        size = measure(whole, brightness)
        if self._has_unknown_turn:
            size = replace(size, coverage_pct=None)
        if unfit := check_picture(_NO_PHOTOS, views, size):
            return self.unfit(unfit)
        if whole.coverage_pct < min_coverage_pct:
            return self.unfit(self.refusal or Reason.LOW_COVERAGE, size)
        numbers = tuple(seen[pick].frame_number for pick in picks)
        look = look_at(_NO_PHOTOS, views, None)
        return Followed(views, Inspection(size), self.boxes, numbers, look)
