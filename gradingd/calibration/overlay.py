"""The picture by which a person checks a calibration."""

import cv2
import numpy as np

from gradingd.calibration.rig import Rig
from gradingd.capture.images import Pixels

_WINDOW_COLOUR, _BALL_COLOUR = (80, 200, 255), (255, 200, 40)
_NAMES = {"+z": "top", "-z": "underside"}


def draw_overlay(rig: Rig) -> Pixels:
    """Draw the windows and the ball's outline on a frame, with the gains applied."""
    picture: Pixels = np.clip(rig.frame * np.array(rig.chamber.gains), 0, 255).astype(np.uint8)
    for number, (window, ball) in enumerate(zip(rig.chamber.windows, rig.sightings, strict=True)):
        size = min(window.width, window.height) / 640
        pen = max(1, round(size * 1.5))
        box = (window.x, window.y, window.width, window.height)
        cv2.rectangle(picture, box, _WINDOW_COLOUR, pen)
        x, y, radius = (round(16 * value) for value in (ball.x, ball.y, ball.radius_px))
        cv2.circle(picture, (x, y), radius, _BALL_COLOUR, pen, cv2.LINE_AA, shift=4)
        lines = (
            f"{number}: {_NAMES.get(window.side, 'side')} {window.side}, {window.mm_per_px} mm/px",
            f"right {window.right}, down {window.down}",
        )
        for row, line in enumerate(lines, 1):
            corner = (window.x + round(14 * size), window.y + round(38 * size * row))
            font = cv2.FONT_HERSHEY_SIMPLEX
            cv2.putText(picture, line, corner, font, size, _WINDOW_COLOUR, pen, cv2.LINE_AA)
    return picture
