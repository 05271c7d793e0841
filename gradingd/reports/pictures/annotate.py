"""A copy of a video, with each fruit's number, grade and defects drawn on it."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import matplotlib as mpl
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gradingd.capture.images import Photo
from gradingd.capture.rollers.followed import MAX_FRUIT_IN_FRAME, Followed
from gradingd.capture.views import Doubles, Views
from gradingd.errors import InputError
from gradingd.fruit import Decision, Mark, Reason
from gradingd.reports.pictures.marks import colour_of, outline_on_fruit, unit
from gradingd.streams.video import VideoReader, VideoWriter

_BEST, _MIDDLE, _WORST, _NO_GRADE = "#1e8e3e", "#b06000", "#c4161c", "#5f6368"
_SHOWN_BY_AREAS = (Reason.SOUND, Reason.DEFECT_AREA, Reason.SEVERE_DEFECT, Reason.DECAY)
_MIN_FACING = 0.3  # an outline that lies nearer to the limb is not drawn
_CLEARANCE = 0.02  # of the fruit's radius, so that an outline does not hide what it shows
_FONT = Path(mpl.get_data_path(), "fonts", "ttf", "DejaVuSans-Bold.ttf")
_FONT_SHARE, _MIN_FONT_PX = 1 / 10, 10  # of a fruit's width

Ring = tuple[str, list[list[float]]]  # a colour, and corners in source pixels


class _Drawing(NamedTuple):
    """One fruit in one frame."""

    text: str
    colour: str
    box: list[float]
    rings: list[Ring]


class Annotations:
    """Takes the decisions on a video's fruit, and then writes the copy."""

    def __init__(self) -> None:
        # A fruit is graded after its last frame. Until all are, the drawings wait on the disk.
        self._drawings = sqlite3.connect("")
        self._drawings.execute("CREATE TABLE drawings (frame INTEGER, drawing TEXT)")
        self._drawings.execute("CREATE INDEX by_frame ON drawings (frame)")

    def add(self, followed: Followed, decision: Decision, grades: Sequence[str]) -> None:
        """Note what to draw in each frame that shows this fruit."""
        colours = {None: _NO_GRADE, grades[-1]: _WORST, grades[0]: _BEST}
        label = _label(decision), colours.get(decision.verdict.grade, _MIDDLE)
        marks = decision.measurements.marks
        rows = (
            (frame, json.dumps(_Drawing(*label, box, rings)))
            for frame, box, rings in _follow(followed, marks)
        )
        self._drawings.executemany("INSERT INTO drawings VALUES (?, ?)", rows)

    def write(self, video: Path, out: Path) -> None:
        """Read the video again, and write it upright, frame for frame."""
        query = "SELECT drawing FROM drawings WHERE frame = ?"
        with (
            VideoReader(video) as reader,
            VideoWriter(out, reader.frames_per_s) as writer,
            suppress(InputError),  # grading has named any damage, and the copy ends there too
        ):
            for number, frame in enumerate(reader.frames()):
                rows = self._drawings.execute(query, (number,))
                drawings = [_Drawing(*json.loads(row)) for (row,) in rows]
                writer.write(np.asarray(_draw(frame, reader.quarter_turns, drawings)))

    def close(self) -> None:
        """Give back the disk."""
        self._drawings.close()


def _label(decision: Decision) -> str:
    verdict, measured = decision.verdict, decision.measurements
    reason = verdict.reason.replace("_", " ")
    if verdict.grade is None:
        return f"#{decision.fruit.number}  {reason}"
    areas = {
        "decay": measured.decay_mm2,
        "severe": measured.severe_mm2,
        "light": measured.light_mm2,
    }
    defects = (f"{name} {area:.0f} mm²" for name, area in areas.items() if area)
    why = [] if verdict.reason in _SHOWN_BY_AREAS else [reason]
    return "\n".join([f"#{decision.fruit.number}  {verdict.grade}", *why, *defects])


def _follow(
    followed: Followed, marks: Sequence[Mark]
) -> Iterator[tuple[int, list[float], list[Ring]]]:
    """Yield each frame from a fruit's first to its last, with its box and its visible outlines."""
    views, known = followed.views, np.array(list(followed.boxes), float)
    sides = np.array(list(followed.boxes.values()), float).T.copy()
    outlines = [
        (mark, _widened(outline_on_fruit(views, mark))) for mark in marks if views and mark.outline
    ]
    for frame in range(min(followed.boxes, default=0), max(followed.boxes, default=-1) + 1):
        left, top, width, height = box = [float(np.interp(frame, known, side)) for side in sides]
        rings = [
            (colour_of(mark), ((left, top) + (1 + points) * (width, height) / 2).round(1).tolist())
            for mark, points in (
                _facing(views, followed.view_frames, outlines, frame) if views else ()
            )
        ]
        yield frame, box, rings


def _facing(
    views: Views, view_frames: Sequence[int], outlines: list[tuple[Mark, Doubles]], frame: int
) -> Iterator[tuple[Mark, Doubles]]:
    """Yield the outlines that face the camera in a frame, in radii from the fruit's middle."""
    axes, nearest = views.poses["axes"], np.abs(np.subtract(view_frames, frame)).argmin()
    turn = _turn_at(views, view_frames, frame) if axes[nearest].any() else None
    for mark, points in outlines:
        if turn is not None and axes[mark.view].any():
            points = points @ axes[mark.view].T @ turn
        elif mark.view != nearest:
            continue
        if points[:, 2].mean() > _MIN_FACING:
            yield mark, points[points[:, 2] > 0, :2]


def _widened(outline: Doubles) -> Doubles:
    return unit(outline + _CLEARANCE * unit(outline - outline.mean(axis=0) + 1e-9))


def _turn_at(views: Views, view_frames: Sequence[int], frame: int) -> Doubles:
    """Return a frame's `axes`, as if the fruit turned evenly between the views on either side."""
    known = {
        at: axes for at, axes in zip(view_frames, views.poses["axes"], strict=True) if axes.any()
    }
    frames = sorted(known)
    if len(frames) == 1:
        return np.asarray(known[frames[0]], float)
    after = min(max(int(np.searchsorted(frames, frame)), 1), len(frames) - 1)
    start, end = frames[after - 1 : after + 1]
    step = cv2.Rodrigues(known[start].T @ known[end])[0]
    return np.asarray(
        known[start] @ cv2.Rodrigues(step * (frame - start) / (end - start))[0], float
    )


def _draw(frame: Photo, quarter_turns: int, drawings: list[_Drawing]) -> Image.Image:
    image = Image.fromarray(np.rot90(frame.pixels, quarter_turns))
    stored_middle, middle = np.divide(frame.pixels.shape[1::-1], 2), np.divide(image.size, 2)
    turn = np.linalg.matrix_power([[0, -1], [1, 0]], quarter_turns)

    def upright(points: Sequence[Sequence[float]]) -> Doubles:
        return np.asarray(
            (np.divide(points, frame.source_px_per_px) - stored_middle) @ turn + middle
        )

    pen = ImageDraw.Draw(image)
    for text, colour, (x, y, width, height), rings in drawings:
        (left, top), (right, bottom) = np.sort(upright([(x, y), (x + width, y + height)]), axis=0)
        font_px = max(round(_FONT_SHARE * max(right - left, bottom - top)), _MIN_FONT_PX)
        line_px = round(font_px / 8)
        pen.rectangle((left, top, right, bottom), outline=colour, width=line_px)
        for ring_colour, corners in rings:
            pen.line(upright([*corners, corners[0]]).ravel().tolist(), ring_colour, line_px)
        tag = _tag(text, colour, font_px)
        image.paste(tag, (round(left), max(round(top) - tag.height, 0)))
    return image


@lru_cache(maxsize=2 * MAX_FRUIT_IN_FRAME)
def _tag(text: str, colour: str, font_px: int) -> Image.Image:
    font, margin = ImageFont.truetype(_FONT, font_px), font_px // 4
    *_, right, bottom = ImageDraw.Draw(Image.new("1", (1, 1))).textbbox(
        (margin, margin), text, font
    )
    tag = Image.new("RGB", (round(right) + margin, round(bottom) + margin), colour)
    ImageDraw.Draw(tag).text((margin, margin), text, "white", font)
    return tag
