"""Where a mark lies: in its view, and on the fruit."""

import numpy as np

from gradingd.capture.views import RADIUS_PX, SIDE_PX, Doubles, Views
from gradingd.fruit import Mark

COLOURS = {
    "light": "#ffe119",
    "severe": "#e6194b",
    "decay": "#b04cf0",
    "stem": "#3cc85a",
    "blossom": "#4f9dff",
}


def colour_of(mark: Mark) -> str:
    """Return the colour in which every picture draws this kind of mark."""
    return COLOURS[mark.defect_class or "stem"]


def outline_in_view(views: Views, mark: Mark) -> Doubles:
    """Return x and y of each corner on the view's picture, where pixel k spans k to k + 1."""
    to_source = views.to_source(mark.view)
    offsets = np.reshape(mark.outline, (-1, 2)) - to_source[:, 2]
    return np.linalg.solve(to_source[:, :2], offsets.T).T + 0.5


def outline_on_fruit(views: Views, mark: Mark) -> Doubles:
    """Return the direction of each corner from the fruit's centre, in its view's axes."""
    flat = (outline_in_view(views, mark) - SIDE_PX / 2) / RADIUS_PX
    depth = np.sqrt(np.maximum(1 - (flat**2).sum(axis=1), 0))
    return unit(np.column_stack([flat, depth]) @ views.poses[mark.view]["shape"].T)


def unit(vectors: Doubles) -> Doubles:
    """Scale vectors, which lie along the last axis, to a length of one."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
