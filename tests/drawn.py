"""Drawn fruit, for tests that need a known outline and no simulator."""

import cv2
import numpy as np

ORANGE, LEMON, LIME, ROTTEN = (240, 140, 20), (225, 205, 60), (60, 110, 25), (110, 65, 30)
WHITE, GREY, BLUE, BLACK = (245, 245, 245), (128, 128, 130), (30, 70, 170), (5, 5, 5)


def ellipse(size, centre, half_axes):
    y, x = np.ogrid[: size[1], : size[0]]
    return np.hypot((x - centre[0]) / half_axes[0], (y - centre[1]) / half_axes[1])


def drawn_fruit(
    peel=ORANGE, behind=BLACK, size=(400, 300), centre=(200, 150), half_axes=(100, 95), spots=()
):
    """A shaded fruit with its shadow. A spot is (x, y, radius, colour)."""
    radius = ellipse(size, centre, half_axes)
    shadow = ellipse(size, (centre[0] + 0.25 * half_axes[0], centre[1]), half_axes) < 1
    ground = (1 - 0.6 * cv2.blur(shadow.astype(np.float32), (21, 21)))[..., None] * behind
    skin = np.full((size[1], size[0], 3), peel, np.float32)
    for x, y, radius_px, colour in spots:
        cv2.circle(skin, (x, y), radius_px, colour, cv2.FILLED)
    skin *= (0.7 + 0.3 * np.sqrt(np.clip(1 - radius**2, 0, 1)))[..., None]
    noise = np.random.default_rng(0).normal(0, 1.5, radius.shape)[..., None]
    return np.clip(np.where(radius[..., None] < 1, skin, ground) + noise, 0, 255).astype(np.uint8)
