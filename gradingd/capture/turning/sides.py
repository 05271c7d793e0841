"""Photos of one fruit: those that overlap make one side, and any other is a side by itself."""

import numpy as np

from gradingd.capture.turning.peel import Whole, choose_views, fit_body, join_views
from gradingd.capture.turning.texture import texture_of
from gradingd.capture.turning.turns import ANY_SPIN, STILL, close_loop, measure_turn
from gradingd.capture.views import MAX_VIEWS, Doubles, Views, Words

# A false match would hide peel, while a missed one only counts it twice, so this is set high.
_MIN_CREDIT = 0.3
_PARTNERS = 5  # of the photos before it, against which each is tried

Side = dict[int, Doubles]  # each view's frame


def find_sides(textures: list[Words]) -> list[Side]:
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
            if min(match.score, match.credit) >= _MIN_CREDIT:
                last = match.turn if before == view - 1 else last
                between = joined[before] @ match.turn.T @ own[view].T
                for member, frame in own.items():
                    joined[member], sides[member] = between @ frame, joined
    distinct = (dict(sorted(side.items())) for view, side in enumerate(sides) if view == min(side))
    return sorted(distinct, key=len, reverse=True)


def register(views: Views) -> Whole | None:
    """Let each piece of peel count once on its side. Return the fruit, if it has only one side.

    A view that adds nothing is left with no area.
    """
    textures = list(map(texture_of, views.pixels, views.facing))
    sides, whole = find_sides(textures), None
    for side in sides:
        if len(side) == 1:
            break
        members, frames = np.array(list(side)), np.array(list(side.values()))
        close_loop([textures[view] for view in side], frames)
        picks = choose_views(views.facing[members], frames, MAX_VIEWS)
        spare = np.delete(members, picks)
        views.facing[spare] = views.area_mm2[spare] = 0
        if len(picks) > 1:  # one view shows no depth, and stays as it is
            to_body = fit_body(views.poses["to_source"][members].astype(float), frames)
            whole = join_views(views, members, frames, to_body)
        if side is not sides[0]:  # there is only one set of axes, which the largest side has
            views.poses["axes"][members] = 0
    return whole if len(sides) == 1 else None
