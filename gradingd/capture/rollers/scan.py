"""Where fruit lies in a frame, roughly, and which of it lies on top of another."""

import math

from gradingd.capture.finder import LOOK_PX, shipped_finder
from gradingd.capture.images import Pixels
from gradingd.capture.rollers.edges import Ellipse, Outline, lock
from gradingd.capture.rollers.followed import MAX_FRUIT_IN_FRAME
from gradingd.errors import InputError

_RADIUS_ON_LOOK_PX = 9  # the finder knows fruit from 0.4 to 6 times as large
_MAX_LOOK_PX = 384
_MIN_SHARE = 0.3  # of the usual radius; anything smaller is a crumb
MIN_ROOM = -0.02  # in radii: the border may take the rim, which is not searched anyway
_MAX_GROWTH = 1.3  # of a radius, from a guess to the edge that is found
_MAX_OVERLAP = 0.25  # of the smaller radius; neighbours that touch overlap a little in perspective


def scan(pixels: Pixels, radius_px: float) -> list[Ellipse]:
    """Return every fruit of about this size, from one quick look."""
    side_px = math.sqrt(pixels.shape[0] * pixels.shape[1])
    look_px = min(max(round(side_px * _RADIUS_ON_LOOK_PX / radius_px), LOOK_PX // 2), _MAX_LOOK_PX)
    least_px = math.pi * (_MIN_SHARE * radius_px) ** 2
    found = [each for each in shipped_finder().glance(pixels, look_px) if each.area_px > least_px]
    return [Ellipse.around(each.outline) for each in found]


def refuse_crowd(count: int) -> None:
    """Raise InputError if a picture holds too many fruit."""
    if count > MAX_FRUIT_IN_FRAME:
        raise InputError(
            f"a picture may hold {MAX_FRUIT_IN_FRAME} fruit, and this has {count}. Move closer."
        )


def whole_outline(pixels: Pixels, guess: Ellipse) -> Outline | None:
    """Return the outline of the fruit that lies about here, if all of it is in the frame."""
    outline = lock(pixels, guess) if guess.room(pixels) > -0.3 else None
    if outline is None or outline.ellipse.room(pixels) < MIN_ROOM:
        return None
    return (
        outline if 1 / _MAX_GROWTH < outline.ellipse.radius / guess.radius < _MAX_GROWTH else None
    )


def overlap(one: Ellipse, other: Ellipse) -> bool:
    """Tell whether one of two fruit hides a part of the other."""
    apart = one.apart(other)
    if apart > 2 * (one.radius + other.radius):
        return False
    dx, dy = (other.x - one.x) / (apart + 1e-9), (other.y - one.y) / (apart + 1e-9)
    reach = sum(math.hypot(e.across * dx, e.shear * dx + e.down * dy) for e in (one, other))
    return reach - apart > _MAX_OVERLAP * min(one.radius, other.radius) or not apart
