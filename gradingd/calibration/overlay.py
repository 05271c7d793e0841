"""The picture by which a person checks a calibration."""

from collections.abc import Iterable

import cv2
import numpy as np

from gradingd.calibration.rig import Rig
from gradingd.capture.images import Pixels
from gradingd.config.roller_camera import RollerCamera

_WINDOW_COLOUR, _BALL_COLOUR = (80, 200, 255), (255, 200, 40)
_NAMES = {"+z": "top", "-z": "underside"}


def draw_overlay(rig: Rig) -> Pixels:
    """Draw the windows and the ball's outline on a frame, with the gains applied."""
    picture = _with_gains(rig.frame, rig.chamber.gains)
    for number, (window, ball) in enumerate(zip(rig.chamber.windows, rig.sightings, strict=True)):
        size = min(window.width, window.height) / 640
        pen = max(1, round(size * 1.5))
        box = (window.x, window.y, window.width, window.height)
        cv2.rectangle(picture, box, _WINDOW_COLOUR, pen)
        _draw_ball(picture, ball.x, ball.y, ball.radius_px, pen)
        lines = (
            f"{number}: {_NAMES.get(window.side, 'side')} {window.side}, {window.mm_per_px} mm/px",
            f"right {window.right}, down {window.down}",
        )
        for row, line in enumerate(lines, 1):
            corner = (window.x + round(14 * size), window.y + round(38 * size * row))
            font = cv2.FONT_HERSHEY_SIMPLEX
            cv2.putText(picture, line, corner, font, size, _WINDOW_COLOUR, pen, cv2.LINE_AA)
    return picture


def draw_lines(
    camera: RollerCamera, frame: Pixels, balls: Iterable[tuple[float, float, float]]
) -> Pixels:
    """Draw an arrow along each line of rollers, and a circle for each ball's x, y and radius."""
    picture, size = _with_gains(frame, camera.gains), min(camera.width, camera.height) / 1000
    pen, order = max(1, round(2 * size)), 1 if camera.travel[1] == "x" else -1
    length = (camera.width, camera.height)[::order][0]
    for number, across in enumerate(map(round, camera.lines_px), 1):
        ends = [(along, across)[::order] for along in (20, length - 20)]
        tail, head = ends if camera.travel[0] == "+" else ends[::-1]
        cv2.arrowedLine(picture, tail, head, _WINDOW_COLOUR, pen, cv2.LINE_AA, tipLength=0.02)
        corner, font = (ends[0][0] + 8, ends[0][1] + round(40 * size)), cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(picture, f"line {number}", corner, font, size, _WINDOW_COLOUR, pen, cv2.LINE_AA)
    for ball in balls:
        _draw_ball(picture, *ball, pen)
    return picture


def _with_gains(frame: Pixels, gains: tuple[float, float, float]) -> Pixels:
    return np.asarray(np.clip(frame * np.array(gains), 0, 255), np.uint8)


def _draw_ball(picture: Pixels, x: float, y: float, radius_px: float, pen: int) -> None:
    centre = round(16 * x), round(16 * y)
    cv2.circle(picture, centre, round(16 * radius_px), _BALL_COLOUR, pen, cv2.LINE_AA, shift=4)
