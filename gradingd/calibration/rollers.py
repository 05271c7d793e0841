"""From frames of a ball that rides the rollers to a RollerCamera."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from gradingd.calibration.ball import middle_colour, round_patches
from gradingd.calibration.frames import ChainFrame
from gradingd.calibration.rig import neutral_gains, other_size
from gradingd.capture.finder import shipped_finder
from gradingd.capture.images import Pixels
from gradingd.capture.photo_views import NO_GAINS, warp
from gradingd.capture.rollers.edges import Ellipse
from gradingd.capture.rollers.scan import whole_outline
from gradingd.capture.turning import turns
from gradingd.capture.turning.texture import texture_of
from gradingd.capture.views import Doubles, Views, Words
from gradingd.config.roller_camera import RollerCamera
from gradingd.config.rollers import RollerRig
from gradingd.config.table import describe
from gradingd.errors import InputError
from gradingd.fruit import NOMINAL_DIAMETER_MM

_ENOUGH_FRAMES = 100  # that show the ball
_MIN_STEPS = 6  # from one frame to the next, of any ball
_MAX_AXIS_RATIO = 1.25  # a ball that is seen 37° off the lens's axis
_MAX_SCATTER = 0.015  # of the radii, as one ball gives them
_MAX_SKEW_DEG = 4
_MIN_STRETCH = 0.01  # of a ball at the frame's end; less does not tell the distance
_MIN_TURN_SCORE = 0.4


class _Ball(NamedTuple):
    ellipse: Ellipse
    colour: Doubles
    texture: Words
    chain: float | None


@dataclass(frozen=True, slots=True)
class MeasuredRollers:
    """What calibration found, with one frame to draw it on."""

    camera: RollerCamera
    doubts: list[str]
    frames: int
    frame: Pixels
    balls: list[Ellipse]  # in that frame


def measure_rollers(
    frames: Iterable[ChainFrame], ball_mm: float, known: RollerRig, skip: Callable[[str], None]
) -> MeasuredRollers:
    """Measure a camera from frames in their order. What they cannot tell stays as it is `known`."""
    frame, by_frame = _find_balls(frames, skip)
    height, width, _ = frame.shape
    balls, steps = [ball for each in by_frame for ball in each], _steps(by_frame)
    axis, sign = _travel(steps)
    middle, pitch_mm = np.array([width, height]) / 2, 1000 * known.rollers.pitch_m
    offsets = np.array([ball.ellipse[:2] for ball in balls]) - middle
    radius_px, focal_px = _lens(balls, offsets)
    gains, doubts = neutral_gains(np.array([ball.colour for ball in balls]))

    ball_mm_per_px, old = ball_mm / 2 / radius_px, known.camera
    rise_mm = (ball_mm - NOMINAL_DIAMETER_MM) / 2  # of its centre, over that of a 73 mm fruit
    if focal_px is None:
        focal_px = (old.distance_mm - rise_mm) / ball_mm_per_px
        doubts.append(f"The lens's distance does not show, so it stays {old.distance_mm:g} mm.")
    mm_per_px = ball_mm_per_px + rise_mm / focal_px
    across = offsets[:, 1 - axis] * ball_mm_per_px / mm_per_px + middle[1 - axis]
    found = {
        "width": width,
        "height": height,
        "mm_per_px": round(mm_per_px, 5),
        "distance_mm": round(focal_px * mm_per_px),
        "travel": "-+"[sign > 0] + "xy"[axis],
        "lines_px": _lines(across, radius_px),
        "gains": gains,
    }
    chains = np.array([ball.chain for ball in balls], float)
    if np.isnan(chains).all():
        doubts.append(f"Only a stream has encoder counts, so offset_mm stays {old.offset_mm:g}.")
    else:
        ahead_mm = sign * offsets[:, axis] * ball_mm_per_px - chains * pitch_mm - old.offset_mm
        # All carriers look alike, so it is the offset that is nearest to the old one.
        phase = np.angle(np.nansum(np.exp(2j * np.pi * ahead_mm / pitch_mm))) / (2 * np.pi)
        found["offset_mm"] = round(old.offset_mm + float(phase) * pitch_mm, 1)
    if (turn_per_px := _turn_per_px(steps, axis)) is None:
        doubts.append(f"No marks show the ball's turn, so turn_deg stays {old.turn_deg:g}.")
    else:
        turn = (turn_per_px - 1 / focal_px) * pitch_mm / ball_mm_per_px
        found["turn_deg"] = round(math.degrees(turn) * ball_mm / NOMINAL_DIAMETER_MM, 1)
    try:
        camera = RollerCamera.model_validate(old.model_dump() | found)
    except ValidationError as error:
        raise InputError(f"this rig cannot be used: {describe(error)} Check --ball-mm.") from error
    if len(camera.lines_px) != len(old.lines_px):
        doubts.append(
            f"The ball rode on {len(camera.lines_px)} of the camera's lines, and the config had "
            f"{len(old.lines_px)}. Fruit on any other line will not be seen."
        )
    shown = [ball.ellipse for ball in max(by_frame, key=len)]
    return MeasuredRollers(camera, doubts, sum(map(bool, by_frame)), frame, shown)


def _find_balls(
    frames: Iterable[ChainFrame], skip: Callable[[str], None]
) -> tuple[Pixels, list[list[_Ball]]]:
    """Return the first frame with the most balls, and the whole balls of every frame."""
    best, by_frame = None, list[list[_Ball]]()
    for name, pixels, chain in frames:
        if best is not None and pixels.shape != best.shape:
            skip(f"{name}: {other_size(pixels, best)}")
            continue
        pixels = np.ascontiguousarray(pixels)
        whole = (
            each.ellipse for guess in _guesses(pixels) if (each := whole_outline(pixels, guess))
        )
        balls = [_ball(pixels, each, chain) for each in whole if _is_ball(each, pixels)]
        best = pixels if len(balls) > max(map(len, by_frame), default=-1) else best
        by_frame.append(balls)
        if sum(map(bool, by_frame)) == _ENOUGH_FRAMES:
            break
    if best is None or not any(by_frame):
        raise InputError("no frame shows a whole ball on the rollers, so nothing was written.")
    return best, by_frame


def _guesses(pixels: Pixels) -> list[Ellipse]:
    """The finder knows only what looks like fruit, and brightness alone needs dark rollers."""
    found = [Ellipse.around(each.outline) for each in shipped_finder().every_fruit(pixels)]
    return found or [Ellipse(x, y, r, 0.0, r) for x, y, r in round_patches(pixels, _MAX_AXIS_RATIO)]


def _semi_axes(ellipse: Ellipse) -> Doubles:
    to_source = [[ellipse.across, ellipse.shear], [0, ellipse.down]]
    return np.asarray(np.linalg.svdvals(to_source), float)


def _is_ball(ellipse: Ellipse, pixels: Pixels) -> bool:
    long, short = _semi_axes(ellipse)
    return bool(long < _MAX_AXIS_RATIO * short and ellipse.border_gap(pixels) > 0.05)


def _ball(pixels: Pixels, ellipse: Ellipse, chain: float | None) -> _Ball:
    view = Views.blank(1)
    ellipse.set_pose(view.poses)
    warp(view, 0, pixels, ellipse.box(), NO_GAINS)
    texture = texture_of(view.pixels[0], np.ones_like(view.facing[0]))
    return _Ball(
        ellipse, middle_colour(pixels, ellipse.x, ellipse.y, ellipse.radius), texture, chain
    )


def _steps(by_frame: list[list[_Ball]]) -> list[tuple[_Ball, _Ball]]:
    """Pair each ball with itself in the next frame."""
    steps = []
    for before, after in pairwise(by_frame):
        for ball in before if after else ():
            same = min(after, key=lambda each: each.ellipse.distance_to(ball.ellipse))
            if 0.05 < same.ellipse.distance_to(ball.ellipse) / ball.ellipse.radius < 3:
                steps.append((ball, same))
    if len(steps) < _MIN_STEPS:
        raise InputError(
            "the ball does not move through these frames. Give every frame of its way, in order."
        )
    return steps


def _travel(steps: list[tuple[_Ball, _Ball]]) -> tuple[int, int]:
    """Return the axis of the frame along which the balls move, and which way."""
    moves = np.array([np.subtract(b.ellipse[:2], a.ellipse[:2]) for a, b in steps])
    usual = np.median(moves, axis=0)
    move = moves[np.hypot(*(moves - usual).T) <= np.hypot(*usual) / 2].sum(axis=0)
    axis = int(np.abs(move).argmax())
    skew_deg = math.degrees(math.atan2(abs(move[1 - axis]), abs(move[axis])))
    if skew_deg > _MAX_SKEW_DEG or not move.any():
        raise InputError(
            f"the lines run {skew_deg:.0f}° askew in the frame. Turn the camera square to them."
        )
    return axis, int(np.sign(move[axis]))


def _lens(balls: list[_Ball], offsets: Doubles) -> tuple[float, float | None]:
    """Return the ball's radius on the lens's axis, and the focal length, both in pixels.

    Off that axis a ball keeps its width, and is drawn out away from the axis by the secant.
    """
    long, short = np.array([_semi_axes(ball.ellipse) for ball in balls]).T
    radius_px = float(np.median(short))
    if np.median(np.abs(short / radius_px - 1)) > _MAX_SCATTER:
        raise InputError("what rides the rollers differs in size. Use only balls of one size.")
    squares, stretches = (offsets**2).sum(axis=1), (long / short) ** 2 - 1
    slope = float(squares @ stretches / (squares @ squares))
    return radius_px, slope**-0.5 if slope * squares.max() > 2 * _MIN_STRETCH else None


def _lines(across: Doubles, radius_px: float) -> tuple[float, ...]:
    places = np.sort(across)
    lines = np.split(places, 1 + np.flatnonzero(np.diff(places) > radius_px))
    return tuple(round(float(line.mean()), 1) for line in lines if len(line) > 2)


def _turn_per_px(steps: list[tuple[_Ball, _Ball]], axis: int) -> float | None:
    """Return how far the ball's top is seen to roll forwards as it travels, in radians."""
    rates = []
    for before, after in steps:
        match = turns.measure_turn(before.texture, after.texture, None, turns.LITTLE_SPIN)
        if match.score >= _MIN_TURN_SCORE and turns.tilt_deg(match.turn) > turns.MAX_STILL_DEG:
            rolled = math.atan2(match.turn[axis, 2], match.turn[2, 2])
            rates.append(rolled / (after.ellipse[axis] - before.ellipse[axis]))
    return float(np.median(rates)) if 3 * len(rates) >= len(steps) else None
