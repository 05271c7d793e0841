"""One view of a fruit in a frame, with nothing in it but that fruit's own peel."""

from collections.abc import Sequence

import numpy as np
from numba import float32, uint8

from gradingd.capture.body import TILE_STEP
from gradingd.capture.checks import check_picture
from gradingd.capture.exposure import PHOTO_WASHED_LEVEL, check_exposure
from gradingd.capture.images import Photo, PhotoCapture, Pixels
from gradingd.capture.photo_views import MIN_DEPTH_PX, warp
from gradingd.capture.resample import resample
from gradingd.capture.rollers.edges import RAYS, Ellipse, Outline
from gradingd.capture.views import RADIUS_PX, SIDE_PX, TILES, Floats, Indices, Views
from gradingd.fruit import Measurements, Reason
from gradingd.kernel import kernel, reads, single, unsigned, writes

_PLAIN_RADII_PX = (55, 140)  # as in the mirrors; other fruit is resized before it is warped
_REACH = 0.985
_RIM_PX = 3.2  # wider than a photo's, since video and Bayer filters keep colour at half the detail
_NEIGHBOUR_REACH = 1.08  # of its outline, which takes in its shadow
_NO_SIZE = Measurements()


def _polar(side: int, step: float) -> tuple[Floats, Indices]:
    """Return the radius and the nearest ray of each point of a square grid."""
    x, y = np.meshgrid(*2 * [(np.arange(side) + (1 - side) / 2) * step])
    rays = np.rint(np.arctan2(y, x) * RAYS / (2 * np.pi)).astype(np.int64) % RAYS
    return np.hypot(x, y).astype(np.float32), rays


_TILE_RADII, _TILE_RAYS = _polar(TILES, TILE_STEP)
_TILE_REACH = _TILE_RADII + MIN_DEPTH_PX / RADIUS_PX
_U, _V = np.meshgrid(*2 * [(np.arange(TILES) + (1 - TILES) / 2) * TILE_STEP])
_RADII, _RAYS = _polar(SIDE_PX, 1 / RADIUS_PX)


def take_view(
    photo: Photo, outline: Outline, gains: Floats, others: Sequence[Ellipse]
) -> Views | Reason:
    """Return one view of a whole fruit, or why the picture of it cannot be believed.

    Its facing is 1 where its peel shows, and is not within the outline of one of the others.
    """
    view, ellipse = Views.blank(1), outline.ellipse
    x, y, across, shear, down = ellipse
    ellipse.set_pose(view.poses)
    if _PLAIN_RADII_PX[0] <= ellipse.radius <= _PLAIN_RADII_PX[1]:
        resample(photo.pixels, view.poses, gains, _REACH, view.pixels)
    else:
        warp(view, 0, photo.pixels, ellipse.box(), gains)
    view.facing[0] = outline.radii.take(_TILE_RAYS) > _TILE_REACH
    for other in others:
        v = (y + down * _V - other.y) / other.down
        u = (x + across * _U + shear * _V - other.x - other.shear * v) / other.across
        view.facing[0] *= u * u + v * v > _NEIGHBOUR_REACH**2
    if photo.source_px_per_px != 1:
        view.poses["centre"] *= photo.source_px_per_px
        view.poses["to_source"] *= photo.source_px_per_px
    exposure = check_exposure(view, PHOTO_WASHED_LEVEL)
    if isinstance(exposure, Reason):
        return exposure
    return check_picture(PhotoCapture((photo,)), view, _NO_SIZE) or view


@kernel(reads(uint8, 3), reads(float32, 1), writes(uint8, 3))
def copy_peel(planes: Pixels, radii: Floats, out: Pixels) -> None:
    """Copy a view's pixels, and repeat its peel outwards from just inside the edge."""
    source, target = planes.reshape(3, -1), out.reshape(3, -1)
    for channel in range(3):
        for place in range(SIDE_PX * SIDE_PX):
            target[channel, place] = source[channel, place]
    clear = single(radii.min()) - single(_RIM_PX / RADIUS_PX)  # within this, all is peel
    for y in range(SIDE_PX):
        down = single(y + (1 - SIDE_PX) / 2)
        half_chord = np.sqrt(max(clear * clear * RADIUS_PX**2 - down * down, 0.0))
        for inset in range(SIDE_PX // 2 - int(half_chord)):
            for x in (inset, SIDE_PX - 1 - inset):
                edge = radii[unsigned(_RAYS[y, unsigned(x)])] - single(_RIM_PX / RADIUS_PX)
                inwards = min(edge / _RADII[y, unsigned(x)], single(1))
                row = np.int32(single(SIDE_PX / 2) + down * inwards)
                column = np.int32(single(SIDE_PX / 2) + single(x + (1 - SIDE_PX) / 2) * inwards)
                inner, outer = unsigned(row * SIDE_PX + column), unsigned(y * SIDE_PX + x)
                for channel in range(3):
                    target[channel, outer] = source[channel, inner]
