"""Slow and plain formulas, and scenes with known answers, to check the kernels against."""

from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from gradingd.capture.extraction import extract
from gradingd.capture.images import MirrorCapture
from gradingd.capture.views import Views
from gradingd.config.chamber import Chamber, unit_vector
from gradingd.learning.training.examples import make_example
from gradingd.vision.tiles import CANDIDATE
from hwsim.fruit.body import grow
from hwsim.fruit.crop import Crop
from hwsim.render.optics import Conditions, render
from tests.drawn import ORANGE

CHAMBER = Chamber()


def spread_of(semi_axes_mm, seed=0):
    """The matrix whose eigenvalues are the squared semi-axes, turned at random."""
    turn = Rotation.random(random_state=seed).as_matrix()
    return turn @ np.diag(np.square(semi_axes_mm)) @ turn.T


def outline_of(spread, window, offset_mm):
    """The centre and 2×2 spread of an ellipsoid's silhouette, in the frame's pixels."""
    to_px = np.array([unit_vector(window.right), unit_vector(window.down)]) / window.mm_per_px
    middle = np.array([window.x + window.width / 2, window.y + window.height / 2])
    return middle + to_px @ offset_mm, to_px @ spread @ to_px.T


def ellipsoid_frame(spread, offset_mm=(0, 0, 0)):
    """Six flat orange silhouettes, with soft edges as a camera gives them."""
    frame = np.full((CHAMBER.height, CHAMBER.width, 3), 8, np.uint8)
    for window in CHAMBER.windows:
        box = np.s_[window.y : window.y + window.height, window.x : window.x + window.width]
        centre, outline = outline_of(spread, window, offset_mm)
        offsets = np.moveaxis(np.mgrid[box][::-1], 0, -1) + 0.5 - centre
        outward = offsets @ np.linalg.inv(outline)
        radius = np.sqrt((outward * offsets).sum(axis=-1)) + 1e-9
        depth_px = (1 - radius) * radius / (np.linalg.norm(outward, axis=-1) + 1e-9)
        covered = np.clip(depth_px + 0.5, 0, 1)[..., None]
        frame[box] = np.rint(8 + covered * np.subtract(ORANGE, 8))
    return frame


@cache
def _ball():
    return extract(MirrorCapture(ellipsoid_frame(spread_of([36.5] * 3)), CHAMBER), 1.0)[0]


def ball_views(pixels=None):
    """The views of a round fruit of the nominal size, perhaps painted over."""
    views = Views(_ball().buffer.copy())
    if pixels is not None:
        views.pixels[:] = pixels
    return views


@cache
def simulated(number, crop=Crop(shares=(0.4, 0.5, 0.1))):  # noqa: B008
    """A labelled fruit. Copy its views before changing them."""
    fruit, rng = grow(31, number, crop), np.random.default_rng(number)
    pixels, labels = render([(fruit, (0, 0, 0))], CHAMBER, Conditions(), rng, labels=True)
    return make_example(MirrorCapture(pixels, CHAMBER), labels)


def candidate_at(u, v, view=0):
    return np.array([(view, u, v, 1, (0, 50, 0, 0, 0), 0)], CANDIDATE)


def colour_planes(rgb):
    """Red share, green share and lightness, of an array whose first axis is R, G and B."""
    rgb = rgb + 6.0
    total = rgb.sum(axis=0)
    return np.array([*(rgb[:2] / total), 2 * ((total / 300) ** 0.25 - (total / 300) ** -0.25)])


def block_means(image, side):
    *rest, height, width = image.shape
    return image.reshape(*rest, height // side, side, width // side, side).mean(axis=(-3, -1))


def cell_planes(pixels):
    """The colour planes of a view's 2×2 cells, and their roughness."""
    grey = pixels.sum(axis=0, dtype=float)
    steps = abs(grey[::2, ::2] - grey[1::2, 1::2]) + abs(grey[1::2, ::2] - grey[::2, 1::2])
    roughness = np.sqrt(steps / (4 * block_means(grey, 2) + 72))
    return np.array([*colour_planes(block_means(pixels, 2)), roughness])


def square_around(plane, tile_y, tile_x, cells):
    """The square of cells that is centred on a tile, with the view's edge repeated."""
    rows, columns = (
        np.clip(2 * tile + 1 - cells // 2 + np.arange(cells), 0, len(plane) - 1)
        for tile in (tile_y, tile_x)
    )
    return plane[np.ix_(rows, columns)]
