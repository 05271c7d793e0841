"""From frames of a plain ball to a Chamber: its windows, their scales and the colour gains."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from pydantic import ValidationError

from gradingd.calibration.ball import Sighting, find_ball
from gradingd.calibration.facing import Floats, seam_colours, solve_facings
from gradingd.capture.images import Pixels
from gradingd.config.chamber import Chamber, Window
from gradingd.config.table import describe
from gradingd.errors import InputError

NamedFrames = Iterable[tuple[str, Pixels]]

_REACH_MM = 80  # from a window's centre: the largest fruit, its stalk and its scatter
_NEEDED_REACH_MM = 55
_MAX_GAIN_RATIO = 2.5


@dataclass(frozen=True, slots=True)
class Rig:
    """What calibration found, with one frame to draw it on."""

    chamber: Chamber
    doubts: list[str]
    frames: int
    frame: Pixels
    sightings: list[Sighting]  # in that frame, window by window


def measure_rig(
    ball_frames: NamedFrames, ball_mm: float, fruit_frames: NamedFrames, skip: Callable[[str], None]
) -> Rig:
    """Measure a rig. `skip` is told of each frame that cannot be used, and why."""
    frame, tracks = _track(ball_frames, skip)
    height, width, _ = frame.shape
    centres_px = np.array([[(seen.x, seen.y) for seen in track] for track in tracks])
    radii_px = np.median([[seen.radius_px for seen in track] for track in tracks], axis=0)
    mm_per_px = ball_mm / 2 / radii_px
    boxes, doubts = _boxes(centres_px.mean(axis=0), mm_per_px, (width, height))
    seams = []
    for name, pixels in fruit_frames:
        if pixels.shape != frame.shape:
            skip(f"{name}: {other_size(pixels, frame)}")
            continue
        views = [seam_colours(pixels[y : y + h, x : x + w]) for x, y, w, h in boxes]
        if all(view is not None for view in views):
            seams.append(np.array(views))
    facings, facing_doubts = solve_facings(centres_px, mm_per_px, seams)
    gains, colour_doubts = neutral_gains(
        np.array([seen.colour for track in tracks for seen in track])
    )
    try:
        windows = tuple(
            Window(x=x, y=y, width=w, height=h, mm_per_px=round(scale, 5), **facing._asdict())
            for (x, y, w, h), scale, facing in zip(boxes, mm_per_px.tolist(), facings, strict=True)
        )
        chamber = Chamber(width=width, height=height, gains=gains, windows=windows)
    except ValidationError as error:
        raise InputError(f"this rig cannot be used: {describe(error)} Check --ball-mm.") from error
    return Rig(chamber, doubts + colour_doubts + facing_doubts, len(tracks), frame, tracks[0])


def _track(frames: NamedFrames, skip: Callable[[str], None]) -> tuple[Pixels, list[list[Sighting]]]:
    """Return the first usable frame, and every frame's sightings in reading order."""
    first = None
    tracks: list[list[Sighting]] = []
    for name, frame in frames:
        try:
            if first is not None and frame.shape != first.shape:
                raise InputError(other_size(frame, first))
            sightings = find_ball(frame)
            tracks.append(_matched(sightings, tracks[0]) if tracks else _reading_order(sightings))
        except InputError as error:
            skip(f"{name}: {error}")
            continue
        first = frame if first is None else first
    if first is None:
        raise InputError("no frame shows the ball in all six mirrors, so nothing was written.")
    return first, tracks


def other_size(frame: Pixels, first: Pixels) -> str:
    """Say that a frame is not of the first one's size."""
    sizes = [f"{pixels.shape[1]}×{pixels.shape[0]}" for pixels in (frame, first)]
    return f"this frame is {sizes[0]}, but the first is {sizes[1]}. Give frames of one rig."


def _reading_order(sightings: list[Sighting]) -> list[Sighting]:
    rows: list[list[Sighting]] = []
    for seen in sorted(sightings, key=lambda seen: seen.y):
        if not rows or seen.y - rows[-1][0].y > seen.radius_px:
            rows.append([])
        rows[-1].append(seen)
    return [seen for row in rows for seen in sorted(row, key=lambda seen: seen.x)]


def _matched(sightings: list[Sighting], first: list[Sighting]) -> list[Sighting]:
    matched = [
        min(sightings, key=lambda seen: np.hypot(seen.x - x, seen.y - y)) for x, y, *_ in first
    ]
    growth = [
        seen.radius_px / before.radius_px for seen, before in zip(matched, first, strict=True)
    ]
    if len({seen[:2] for seen in matched}) < 6 or not 0.95 < min(growth) <= max(growth) < 1.05:
        raise InputError("the views are not those of the first frame. Use one ball and one rig.")
    return matched


def _boxes(
    centres_px: Floats, mm_per_px: Floats, size: tuple[int, int]
) -> tuple[list[tuple[int, int, int, int]], list[str]]:
    """Share out the frame, so that neighbouring windows get equal room in millimetres."""
    reach_px = _REACH_MM / mm_per_px[:, None]
    low, high = np.maximum(centres_px - reach_px, 0), np.minimum(centres_px + reach_px, size)
    for one, other in permutations(range(6), 2):
        gap = centres_px[other] - centres_px[one]
        axis = np.argmax(np.abs(gap))
        if gap[axis] > 0:
            share = mm_per_px[other] / (mm_per_px[one] + mm_per_px[other])
            border = centres_px[one, axis] + share * gap[axis]
            high[one, axis] = min(high[one, axis], border)
            low[other, axis] = max(low[other, axis], border)
    room_mm = (np.minimum(centres_px - low, high - centres_px) * mm_per_px[:, None]).min()
    doubts = []
    if room_mm < _NEEDED_REACH_MM:
        doubts.append(
            f"The tightest window reaches only {room_mm:.0f} mm from the ball's centre, so fruit "
            f"near {2 * room_mm:.0f} mm across will be clipped and get no grade."
        )
    corners = zip(low.astype(int).tolist(), high.astype(int).tolist(), strict=True)
    return [(x, y, right - x, bottom - y) for (x, y), (right, bottom) in corners], doubts


def neutral_gains(colours: Floats) -> tuple[tuple[float, float, float], list[str]]:
    """Make the ball neutral. Green keeps its level, since the ball's own shade is unknown."""
    usable = colours[~np.isnan(colours[:, 0])]
    if not len(usable):
        return (1, 1, 1), ["The ball is burnt out, so the gains stay at 1. Use a greyer ball."]
    colour = usable.mean(axis=0)
    if colour.max() > _MAX_GAIN_RATIO * colour.min():
        return (1, 1, 1), ["The ball is coloured, so the gains stay at 1. Use a grey ball."]
    red, green, blue = np.round(colour[1] / colour, 3).tolist()
    return (red, green, blue), []
