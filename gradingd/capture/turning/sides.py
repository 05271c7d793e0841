"""Photos of one fruit: those that overlap make one side, and any other is a side by itself."""

import cv2
import numpy as np

from gradingd.capture.images import Pixels
from gradingd.capture.turning.peel import JoinedBody, choose_views, fit_body, join_views
from gradingd.capture.turning.texture import texture_of
from gradingd.capture.turning.turns import (
    ANY_SPIN,
    MAX_STILL_DEG,
    STILL,
    Match,
    close_loop,
    measure_turn,
    tilt_deg,
)
from gradingd.capture.views import MAX_VIEWS, RADIUS_PX, SIDE_PX, Doubles, Views, Words

# A false match would hide peel, while a missed one only counts it twice, so this is set high.
_MIN_CONFIDENCE = 0.33
_PARTNERS = 5  # of the photos before it, against which each is tried
_MAX_CHANGE = 0.15  # in the logarithm of a level
_REACH = 0.88  # of the radius, within which that is judged

Side = dict[int, Doubles]  # each view's orientation


def _has_changed(first: Pixels, second: Pixels, turn: Doubles) -> bool:
    """Tell whether either view has a patch that the other lacks, though both are lit alike."""
    u, v = np.meshgrid(*2 * [(np.arange(SIDE_PX) + (1 - SIDE_PX) / 2) / RADIUS_PX])
    points = np.array([u, v, np.sqrt(np.maximum(1 - u * u - v * v, 0))])
    x, y = (np.tensordot(turn[:2], points, 1) * RADIUS_PX + (SIDE_PX - 1) / 2).astype(np.float32)
    one, other = (
        np.log(cv2.GaussianBlur(np.dstack([red, green]).astype(np.float32), (0, 0), 1.5) + 30)
        for red, green, _ in (first, second)
    )
    other, inside = cv2.remap(other, x, y, cv2.INTER_LINEAR), np.hypot(u, v) < _REACH
    other = other + np.median((one - other)[inside], axis=0)
    nearby = np.ones((7, 7), np.uint8)
    beyond = (
        np.maximum(a - cv2.dilate(b, nearby), cv2.erode(b, nearby) - a)
        for a, b in ((one, other), (other, one))
    )
    return any(each[inside].max() > _MAX_CHANGE for each in beyond)


def _is_reliable(match: Match, first: Pixels, second: Pixels) -> bool:
    if min(match.score, match.confidence) < _MIN_CONFIDENCE:
        return False
    # Of two views from one direction only one is searched, so they must agree all over.
    return tilt_deg(match.turn) >= MAX_STILL_DEG or not _has_changed(first, second, match.turn)


def _find_sides(pixels: Pixels, textures: list[Words]) -> list[Side]:
    """Return the sets of views that hang together, largest first."""
    sides = [{view: STILL} for view in range(len(textures))]  # the one that each view is in
    last = None
    for view, texture in enumerate(textures):
        guess, last = last, None
        for before in range(view - 1, max(view - 1 - _PARTNERS, -1), -1):
            joined, own = sides[before], sides[view]
            if joined is own:
                continue
            match = measure_turn(textures[before], texture, guess, ANY_SPIN)
            guess = None
            if _is_reliable(match, pixels[before], pixels[view]):
                last = match.turn if before == view - 1 else last
                between = joined[before] @ match.turn.T @ own[view].T
                for member, orientation in own.items():
                    joined[member], sides[member] = between @ orientation, joined
    distinct = (dict(sorted(side.items())) for view, side in enumerate(sides) if view == min(side))
    return sorted(distinct, key=len, reverse=True)


def register(views: Views) -> JoinedBody | None:
    """Let each piece of peel count once on its side. Return the fruit, if it has only one side.

    A view that adds nothing is left with no area.
    """
    textures = list(map(texture_of, views.pixels, views.facing, strict=True))
    sides, whole = _find_sides(views.pixels, textures), None
    for side in sides:
        if len(side) == 1:
            break
        members, orientations = np.array(list(side)), np.array(list(side.values()))
        close_loop([textures[view] for view in side], orientations)
        picks = choose_views(views.facing[members], orientations, MAX_VIEWS)
        spare = np.delete(members, picks)
        views.facing[spare] = views.area_mm2[spare] = 0
        if len(picks) > 1:  # one view shows no depth, and stays as it is
            to_body = fit_body(views.poses["to_source"][members].astype(float), orientations)
            whole = join_views(views, members, orientations, to_body)
        if side is not sides[0]:  # there is only one set of axes, which the largest side has
            views.poses["axes"][members] = 0
    return whole if len(sides) == 1 else None
