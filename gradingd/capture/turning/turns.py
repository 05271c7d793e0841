"""How a fruit turned from one view to another, measured on the pattern of its peel."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from gradingd.capture.turning.texture import best_tilt, refine_turn, sample_turns
from gradingd.capture.views import Doubles, Words

STILL = np.eye(3)
# Unrelated peel scores up to about 0.25, and neighbouring views of real oranges 0.4 to 0.8.
MIN_SCORE = 0.26
_CLEAR_SCORE = 0.35  # needs no search for a better one
_GUESS_BONUS = 0.14  # a false match is rarer in the small search around a guess
# Glare and shade stay put while a fruit turns, so a turn of less than this must score more.
MAX_STILL_DEG, _STILL_PENALTY = 7, 0.25
_GRID_DEG = 3
_TRIED_PEAKS = 4
_MAX_LOOP_GAP_DEG, _MIN_LOOP_DEG = 45, 270


def rotation(vector: Doubles) -> Doubles:
    """Return the turn about a vector, by as many radians as it is long."""
    return np.asarray(cv2.Rodrigues(vector)[0], float)


def rotation_vector(turn: Doubles) -> Doubles:
    """Return a turn's axis, as long as its angle in radians."""
    return np.asarray(cv2.Rodrigues(turn)[0], float).ravel()


def tilt_deg(turn: Doubles) -> float:
    """Return how far a turn moves the line of sight over the peel."""
    return math.degrees(math.acos(min(max(turn.item(2, 2), -1), 1)))


def _tilts(reach_deg: int) -> Doubles:
    """Return a grid of turns about axes in the picture's plane, smallest first."""
    steps = range(-reach_deg, reach_deg + 1, _GRID_DEG)
    pairs = [(x, y, 0) for x in steps for y in steps if math.hypot(x, y) <= reach_deg + 1]
    pairs.sort(key=lambda pair: math.hypot(*pair))
    return np.array([rotation(each) for each in np.radians(pairs)])


_NEAR, _WIDE = _tilts(12), _tilts(51)
# A clear peak is the highest once the tilts around it have been tried too.
_NEAR_DEG = np.array([tilt_deg(each) for each in _NEAR])
_NEAR_ENDS = np.searchsorted(_NEAR_DEG, _NEAR_DEG + 1.5 * _GRID_DEG)
_MOVED = np.array([tilt_deg(each) > MAX_STILL_DEG for each in _WIDE])
ANY_SPIN = np.array([rotation(np.radians([0, 0, deg])) for deg in range(0, 360, 5)])
LITTLE_SPIN = ANY_SPIN[[0, 1, 2, -2, -1]]


class Match(NamedTuple):
    """A turn that takes points of one view to the next, and how well the textures then agree."""

    turn: Doubles
    score: float
    confidence: float  # the score, less for a slight turn, or more for an expected one


def measure_turn(first: Words, second: Words, guess: Doubles | None, spins: Doubles) -> Match:
    """Return the likeliest turn between two textures. A good guess saves most of the work.

    Far from the guess, it tries every tilt up to 51° after each of these spins in the plane.
    """
    matches = []
    if guess is not None:
        matches.append(_search_near(first, second, guess, _GUESS_BONUS))
        if matches[-1].confidence >= _CLEAR_SCORE:
            return matches[-1]
    scores = sample_turns(second, _WIDE) @ sample_turns(first, spins.transpose(0, 2, 1).copy()).T
    best, spin = scores.max(axis=1), scores.argmax(axis=1)
    left = ~_MOVED
    for peak in range(1 + _TRIED_PEAKS):
        tilt = np.where(left, best, -1).argmax()
        matches.append(_refined(first, second, _WIDE[tilt] @ spins[spin[tilt]]))
        if matches[-1].confidence >= _CLEAR_SCORE:
            break
        apart = _WIDE[:, 2] @ _WIDE[tilt, 2] < math.cos(math.radians(1.5 * _GRID_DEG))
        left = left & apart if peak else _MOVED
    likeliest = max(matches, key=lambda match: match.confidence)
    return likeliest if likeliest.confidence >= MIN_SCORE else max(matches, key=lambda m: m.score)


def _refined(first: Words, second: Words, turn: Doubles, bonus: float = 0.0) -> Match:
    score = refine_turn(first, second, turn)
    return Match(
        turn, score, score + (-_STILL_PENALTY if tilt_deg(turn) < MAX_STILL_DEG else bonus)
    )


def _search_near(first: Words, second: Words, guess: Doubles, bonus: float = 0.0) -> Match:
    turn = best_tilt(first, second, guess, _NEAR, _NEAR_ENDS, _CLEAR_SCORE)
    return _refined(first, second, turn, bonus)


def close_loop(textures: Sequence[Words], orientations: Doubles) -> None:
    """Spread out the error of a chain of turns, if it comes round to peel that it has seen.

    A view's orientation takes its points to the fruit's own sphere. They are corrected in place.
    """
    directions = orientations[:, :, 2]
    cosines = directions @ directions.T
    steps = np.arccos(np.r_[1, cosines.diagonal(1)].clip(-1, 1))
    swept_deg = np.degrees(steps.cumsum())
    cosines[swept_deg[None] - swept_deg[:, None] < _MIN_LOOP_DEG] = -1
    start, end = divmod(int(cosines.argmax()), len(orientations))
    if cosines[start, end] < math.cos(math.radians(_MAX_LOOP_GAP_DEG)):
        return
    match = _search_near(textures[end], textures[start], orientations[start].T @ orientations[end])
    if match.score >= MIN_SCORE:
        error = rotation_vector(orientations[start] @ match.turn @ orientations[end].T)
        for view in range(start + 1, len(orientations)):
            orientations[view] = (
                rotation(error * min((view - start) / (end - start), 1)) @ orientations[view]
            )
