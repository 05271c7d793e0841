"""Where fruit lies in a frame, roughly, and which of it lies on top of another."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from gradingd.capture.finder import LOOK_PX, shipped_finder
from gradingd.capture.images import Pixels
from gradingd.capture.rollers.edges import Ellipse, Outline, fit_outline, outline_from
from gradingd.capture.rollers.followed import MAX_FRUIT_IN_FRAME
from gradingd.errors import InputError

_RADIUS_ON_LOOK_PX = 9  # the finder knows fruit from 0.4 to 6 times as large
_MAX_LOOK_PX = 640
_MIN_SHARE = 0.3  # of the usual radius; anything smaller is a crumb
_MIN_BORDER_GAP = -0.02  # in radii: the border may take the rim, which is not searched anyway
CLEAR_OF_BORDER = 0.1  # a rough outline with so much room is surely whole
_MAX_GROWTH = 1.4  # of a radius, from a guess to the edge that is found
_CLOSE = 0.06  # in radii, from a guess that was close
_CLOSE_MARGIN = 0.6  # in radii
MAX_CUT_SHARE = 0.1  # of an outline, on the border: a cap a twentieth of the radius deep
_TOUCHING = 0.05  # in radii: outlines that overlap by less hide nothing that is searched


def scan(pixels: Pixels, radius_px: float) -> list[Ellipse]:
    """Return every fruit of about this size, from one quick look."""
    side_px = math.sqrt(pixels.shape[0] * pixels.shape[1])
    look_px = min(max(round(side_px * _RADIUS_ON_LOOK_PX / radius_px), LOOK_PX // 2), _MAX_LOOK_PX)
    least_px = math.pi * (_MIN_SHARE * radius_px) ** 2
    outlines = shipped_finder().glance(pixels, look_px)
    return [Ellipse.around(each) for each in outlines if cv2.contourArea(each) > least_px]


def refuse_crowd(count: int) -> None:
    """Raise InputError if a picture holds too many fruit."""
    if count > MAX_FRUIT_IN_FRAME:
        raise InputError(
            f"a picture may hold {MAX_FRUIT_IN_FRAME} fruit, and this has {count}. Move closer."
        )


def whole_outline(pixels: Pixels, guess: Ellipse, is_close: bool = False) -> Outline | None:
    """Return the outline of the fruit that lies about here, if all of it is in the frame."""
    if guess.border_gap(pixels) < -0.3:
        return None
    outline = fit_outline(pixels, guess, is_close) if is_close else None
    if outline is None or outline.ellipse.distance_to(guess) > _CLOSE * guess.radius:
        # The finder's outline of a fruit between two others is dented, and a circle is nearer.
        outline = fit_outline(pixels, guess) or fit_outline(pixels, guess.as_circle())
    if outline is None or outline.ellipse.border_gap(pixels) < _MIN_BORDER_GAP:
        return None
    growth = outline.ellipse.radius / guess.radius
    return outline if 1 / _MAX_GROWTH < growth < _MAX_GROWTH else None


def outline_by_finder(pixels: Pixels, guess: Ellipse) -> Outline | None:
    """Do as `whole_outline` does, by the finder. It is far slower, but knows rot from shadow."""
    left, top, width, height = guess.box()
    margin = round(_CLOSE_MARGIN * guess.radius)
    x, y = max(left - margin, 0), max(top - margin, 0)
    part = pixels[y : top + height + margin, x : left + width + margin]
    for found in shipped_finder().every_fruit(part, min_share=0.5):
        outline = outline_from(pixels, found.outline + np.array([x, y], np.float32))
        if outline.ellipse.is_same_fruit(guess) and found.cut_share(part) <= MAX_CUT_SHARE:
            return outline
    return None


def overlap(one: Ellipse, other: Ellipse) -> float:
    """Return how deep two outlines run into each other, in radii of the smaller."""
    apart = one.distance_to(other) + 1e-9
    dx, dy = (other.x - one.x + 1e-9) / apart, (other.y - one.y) / apart
    reach = one.reach(dx, dy) + other.reach(dx, dy)
    return (reach - apart) / min(one.radius, other.radius)


def neighbours(own: Ellipse, others: Iterable[Ellipse]) -> list[Ellipse]:
    """Return the other outlines that run into this one."""
    x, y, across, _, down = own
    return [
        each
        for each in others
        if abs(each.x - x) < 1.3 * (each.across + across)
        and abs(each.y - y) < each.down + down
        and each is not own
        and overlap(own, each) > _TOUCHING
        and not own.is_same_fruit(each)
    ]
