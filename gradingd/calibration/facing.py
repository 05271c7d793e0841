"""Work out which side of the fruit each window shows, and which way up.

The top view is the largest and the underside the smallest. Those two are reflected twice and the
sides once, which leaves 24,576 arrangements. A ball that moves between frames moves alike in all
six views, and that rules out all but two: outlines cannot tell the near side from the far side.
Frames of fruit can, because neighbouring views show the same peel along their seam.
"""

from collections.abc import Sequence
from itertools import combinations, permutations, product
from typing import NamedTuple, get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from gradingd.capture.images import Pixels
from gradingd.config.chamber import Axis, Chamber, unit_vector

Floats = NDArray[np.float64]
Choices = NDArray[np.intp]  # arrangements × windows, as indices into _FACINGS


class Facing(NamedTuple):
    """A window's three axes in the chamber."""

    side: Axis
    right: Axis
    down: Axis


def _is_possible(facing: Facing) -> bool:
    side, right, down = np.array([unit_vector(axis) for axis in facing])
    return bool(np.cross(right, down) @ side == (-1 if side[2] else 1))


_FACINGS = [
    one for one in map(Facing._make, product(get_args(Axis), repeat=3)) if _is_possible(one)
]
_AXES = np.array([[unit_vector(axis) for axis in facing] for facing in _FACINGS])
_REFERENCE = [_FACINGS.index(Facing(one.side, one.right, one.down)) for one in Chamber().windows]
_REFERENCE_TOP, _REFERENCE_UNDERSIDE = 1, 4
_SEAM_ANGLES = np.radians(np.linspace(-35, 35, 15))
_SETTLE = "Add --fruit with 20 or more frames of ordinary fruit from this rig to settle it."


def solve_facings(
    centres_px: Floats, mm_per_px: Floats, seams: Sequence[Floats]
) -> tuple[list[Facing], list[str]]:
    """Return each window's facing, and what had to be assumed.

    `centres_px` is frames × windows × 2, with the windows in reading order.
    """
    doubts = []
    order = np.argsort(mm_per_px)
    top, underside = int(order[0]), int(order[-1])
    steps = np.diff(np.log(mm_per_px[order]))
    if min(steps[0], steps[-1]) < 0.01:
        top, underside = _REFERENCE_TOP, _REFERENCE_UNDERSIDE
        doubts.append(
            "No views are clearly the largest and the smallest, so the second is taken for the top "
            "and the fifth for the underside. Correct side, right and down if that is wrong."
        )
    choices = _arrangements(top, underside)
    misfit_mm = _motion_misfit_mm(choices, (centres_px - centres_px.mean(0)) * mm_per_px[:, None])
    if misfit_mm.min() > 0.5:
        doubts.append(
            f"The six views disagree by {misfit_mm.min():.1f} mm on how the ball moved. "
            "Check that every mirror's image is square to the frame."
        )
    choices = choices[misfit_mm <= 1.5 * misfit_mm.min() + 0.03]
    if seams:
        best, is_clear = _best_on_seams(choices, np.array(seams))
        if not is_clear:
            doubts.append("The fruit does not settle how the views face. Give more frames of it.")
    else:
        best = _most_usual(choices, centres_px.mean(0))
        doubts.append(
            "A plain ball cannot show which way up the side views are. The fruit's top is taken "
            f"to point away from the middle of the frame. {_SETTLE}"
            if len(choices) <= 2
            else "The ball moved too little between these frames to show how the views face, so "
            f"side, right and down are a guess. {_SETTLE}"
        )
    return [_FACINGS[index] for index in best], doubts


def seam_colours(view: Pixels) -> Floats | None:
    """Return the peel's colour along a view's seams: [across x or y][low or high side][place]."""
    grey = view.max(axis=2)
    moments = cv2.moments(cv2.threshold(grey, 0, 255, cv2.THRESH_OTSU)[1], binaryImage=True)
    if not 0.02 < moments["m00"] / grey.size < 0.9:
        return None
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    radii_px = 2 * np.sqrt(np.array([moments["mu20"], moments["mu02"]]) / moments["m00"])
    across, along = np.cos(_SEAM_ANGLES) / np.sqrt(2), np.sin(_SEAM_ANGLES)
    points = np.array([[(sign * across, along)[::turn] for sign in (-1, 1)] for turn in (1, -1)])
    x, y = np.moveaxis(np.moveaxis(points, 2, 3) * radii_px + centre, 3, 0).astype(int)
    # Fruit is no sphere, so the seams are only roughly in place.
    soft = cv2.blur(view, (int(radii_px.mean() / 6) + 1,) * 2)
    red, green, _ = np.moveaxis(
        soft[y.clip(0, len(view) - 1), x.clip(0, view.shape[1] - 1)] + 4.0, 3, 0
    )
    return np.asarray(np.log(green / red))


def _arrangements(top: int, underside: int) -> Choices:
    """The top keeps the reference facing, since turning the whole chamber changes nothing."""
    turns = {
        side: [index for index, facing in enumerate(_FACINGS) if facing.side == side]
        for side in get_args(Axis)
    }
    rows = [
        row
        for sides in permutations(("+x", "-x", "+y", "-y"))
        for row in product([_REFERENCE[_REFERENCE_TOP]], turns["-z"], *(turns[s] for s in sides))
    ]
    windows = [top, underside, *(window for window in range(6) if window not in (top, underside))]
    return np.array(rows)[:, np.argsort(windows)]


def _motion_misfit_mm(choices: Choices, shifts_mm: Floats) -> Floats:
    """Return how far the views disagree on the ball's shift, RMS. Four views see each axis."""
    moves = np.einsum("fwi,oia->wofa", shifts_mm, _AXES[:, 1:]).reshape(6, len(_FACINGS), -1)
    products = np.einsum("wok,vpk->wovp", moves, moves)
    agreed = sum(
        products[w, choices[:, w], v, choices[:, v]] for w, v in product(range(6), repeat=2)
    )
    return np.asarray(np.sqrt(np.maximum(np.sum(shifts_mm**2) - agreed / 4, 0) / shifts_mm.size))


def _best_on_seams(choices: Choices, seams: Floats) -> tuple[Choices, bool]:
    """Return the arrangement whose seams match best, and whether the fruit agrees on it."""
    misfit = np.zeros((len(choices), len(seams)), np.float32)
    for one, other in combinations(range(6), 2):
        table = np.zeros((len(_FACINGS), len(_FACINGS), len(seams)), np.float32)
        for first, second in product(np.unique(choices[:, one]), np.unique(choices[:, other])):
            if _AXES[first, 0] @ _AXES[second, 0] == 0:
                mine = _seam(seams[:, one], first, second)
                theirs = _seam(seams[:, other], second, first)
                table[first, second] = np.abs(mine - theirs).mean(axis=1)
        misfit += table[choices[:, one], choices[:, other]]
    best, runner_up = np.argsort(misfit.sum(axis=1))[:2]
    lead = misfit[runner_up] - misfit[best]
    is_clear = len(lead) >= 5 and lead.mean() > 3 * lead.std() / np.sqrt(len(lead))
    return choices[best], bool(is_clear)


def _seam(seams: Floats, facing: int, neighbour: int) -> Floats:
    """Return the seam towards a neighbour, running along the chamber's positive axis."""
    towards = _AXES[facing, 1:] @ _AXES[neighbour, 0]
    across = int(towards[1] != 0)
    return seams[:, across, int(towards[across] > 0), :: int(_AXES[facing, 2 - across].sum())]


def _most_usual(choices: Choices, centres_px: Floats) -> Choices:
    """Mirrors that stand round the fruit, seen from above, show its top pointing outwards."""
    if (choices == _REFERENCE).all(axis=1).any():
        return np.array(_REFERENCE)
    outwards = np.einsum("cwi,wi->c", _AXES[choices][:, :, 1:, 2], centres_px - centres_px.mean(0))
    return np.asarray(choices[np.argmax(outwards)])
