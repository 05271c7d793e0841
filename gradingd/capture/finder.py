"""Find every fruit in a picture, with its outline.

A small network (finder.onnx) maps a shrunken picture to three chances: `body`, that a cell is
fruit, seen or not; `core`, that it is the middle of one; and `cover`, that it is a leaf or a
holder. `sure_core` and `sure_cover` mark where those pass the graph's own thresholds. Each core is
one fruit. One that is small in the picture is looked at again from close by, which confirms it and
gives a finer outline.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from gradingd.capture.images import Pixels
from gradingd.capture.outline import mend, refine, restore_cap, trace
from gradingd.capture.views import Floats
from gradingd.fruit import Reason
from gradingd.network import Network

Maps = dict[str, NDArray[Any]]
Point = tuple[float, float]

SHIPPED_FINDER = Path(__file__).with_name("finder.onnx")
LOOK_PX = 96  # the side of a square picture, as the network learnt them
STRIDE_PX = 16  # of the network's lowest level, which must divide both sides
_FINE_LOOK_PX = 224  # for fruit that is too small for the first look
_CROWD_LOOKS_PX = (448, 640)  # fruit among many is missed unless it looks larger
_CROWD, _CROWD_SHARE = 12, 1 / 100  # so many fruit, or one so small, may be part of a crowd
_FIRST_LOOK_SHARE = 1 / 40  # of a picture's area; the first look misses no fruit that is larger
_CLOSE_RADIUS_CELLS = 10.0  # a fruit that is smaller on the maps is looked at from closer by
_CLOSE_MARGIN = 0.25  # around a fruit in that look, as a share of its size
_EDGE_REACH_CELLS = 1.0
_MIN_RADIUS_PX = 10
_COVER_ZOOM = 4
_MIN_COVER_OUTSIDE = 0.2  # of its outline, off the fruit

# Against the area of a photo's largest fruit: a second one, whole or cut off, makes it a double.
_RIVAL_SHARE, _CUT_RIVAL_SHARE = 0.25, 0.6
_CUT_OFF = 0.15  # of an outline, on the picture's border
_BORDER = 0.004  # of a picture's side
_MIN_EDGE_POINTS = 3


@dataclass(frozen=True)
class Found:
    """One fruit in a picture. Points are x and y, where pixel k spans k to k + 1."""

    outline: Floats  # it passes under leaves and holders, but stops at a fruit in front
    covers: tuple[Floats, ...] = ()  # the outlines of the leaves and holders near it

    @cached_property
    def area_px(self) -> float:
        return cv2.contourArea(self.outline)

    def holds(self, x: float, y: float) -> bool:
        return cv2.pointPolygonTest(self.outline, (x, y), measureDist=False) >= 0

    def cut_share(self, pixels: Pixels) -> float:
        """Return how much of the outline is the border of its picture."""
        cut = self._is_cut(pixels)
        lengths = np.hypot(*(np.roll(self.outline, 1, axis=0) - self.outline).T)
        return float(lengths[cut & np.roll(cut, 1)].sum() / lengths.sum())

    def is_mostly_outside(self, pixels: Pixels) -> bool:
        """Tell whether the picture shows only a rim of the fruit, or none of its edge."""
        edge = self.outline[~self._is_cut(pixels)]
        if len(edge) < _MIN_EDGE_POINTS:
            return True
        size = np.array(pixels.shape[1::-1])
        if self.holds(*(size / 2).tolist()):
            return False  # a close-up, whose few corners say little of its centre
        # The circle that fits the edge best (Kåsa, 1976).
        terms = np.column_stack([2 * edge, np.ones(len(edge))])
        centre = np.linalg.lstsq(terms, (edge**2).sum(axis=1))[0][:2]
        return bool(np.any((centre < 0) | (centre > size)))

    def _is_cut(self, pixels: Pixels) -> NDArray[np.bool_]:
        size = np.array(pixels.shape[1::-1])
        return np.asarray((np.abs(self.outline / size - 0.5) > 0.5 - _BORDER).any(axis=1))


@dataclass(frozen=True)
class _Sighting:
    """A fruit as one look of the network shows it, in the pixels of the whole picture."""

    rough: Found
    cell_px: float

    @cached_property
    def centre(self) -> Point:
        x, y = self.rough.outline.mean(axis=0).tolist()
        return x, y

    @property
    def is_close(self) -> bool:
        return self.rough.area_px > math.pi * (_CLOSE_RADIUS_CELLS * self.cell_px) ** 2


class Finder:
    """Finds fruit with one network. Threads may share it."""

    def __init__(self, onnx_bytes: bytes) -> None:
        self._network = Network(onnx_bytes)

    def every_fruit(self, pixels: Pixels, min_share: float = 0.0) -> list[Found]:
        """Return a picture's fruit, largest first, down to about this share of the first's area."""
        pixels = np.ascontiguousarray(pixels)
        height, width = pixels.shape[:2]
        found: list[Found] = []
        if min(height, width) < 2 * _MIN_RADIUS_PX:
            return found
        min_area_px = math.pi * _MIN_RADIUS_PX**2
        for look_px in (LOOK_PX, _FINE_LOOK_PX, *_CROWD_LOOKS_PX):
            if look_px in _CROWD_LOOKS_PX and (
                min_share or not _may_be_crowd(found, width * height)
            ):
                break
            for seen in self._look(pixels, (0, 0, width, height), look_px):
                if seen.rough.area_px < min_area_px or _is_known(seen, found):
                    continue
                if seen.is_close and look_px > LOOK_PX:
                    continue  # larger than the network knows, and no earlier look saw fruit there
                for close in [seen] if seen.is_close else self._look_closer(pixels, seen):
                    if close.rough.area_px >= min_area_px and not _is_known(close, found):
                        reach_px = _EDGE_REACH_CELLS * close.cell_px
                        outline = restore_cap(pixels, refine(pixels, close.rough.outline, reach_px))
                        found.append(Found(outline, close.rough.covers))
                        min_area_px = max(min_area_px, min_share * close.rough.area_px)
            if found and min_area_px > _RIVAL_SHARE * _FIRST_LOOK_SHARE * height * width:
                break
        return sorted(found, key=lambda fruit: -fruit.area_px)

    def one_fruit(self, pixels: Pixels) -> Found | Reason:
        """Return the fruit that a photo is of. Small or cut-off ones may lie around it."""
        found = self.every_fruit(pixels, 0.8 * _RIVAL_SHARE)
        if not found:
            return Reason.NO_FRUIT
        main, *others = found
        for other in others:
            share = _CUT_RIVAL_SHARE if other.cut_share(pixels) > _CUT_OFF else _RIVAL_SHARE
            if other.area_px > share * main.area_px:
                return Reason.DOUBLE
        return Reason.CLIPPED if main.is_mostly_outside(pixels) else main

    def glance(self, pixels: Pixels, look_px: int) -> list[Floats]:
        """Return rough, unmended outlines from one look, at the area of a square of this side."""
        maps = self._maps(pixels, look_px)
        cell = np.divide(pixels.shape[1::-1], maps["body"].shape[::-1], dtype=np.float32)
        centres = _sure_patches(maps, "core")[1]
        return [cell * trace(maps["body"], maps["core"], x, y) for x, y in centres]

    def _maps(self, pixels: Pixels, look_px: int) -> Maps:
        wide = min(max(math.sqrt(pixels.shape[1] / pixels.shape[0]), 1 / 3), 3)
        across, down = (STRIDE_PX * round(look_px * k / STRIDE_PX) for k in (wide, 1 / wide))
        picture = shrink(pixels, across, down)
        return {name: each[0] for name, each in self._network(picture=picture[None]).items()}

    def _look_closer(self, pixels: Pixels, seen: _Sighting) -> Iterator[_Sighting]:
        left, top, across, down = cv2.boundingRect(seen.rough.outline)
        margin = round(_CLOSE_MARGIN * max(across, down) + seen.cell_px)
        right = min(left + across + margin, pixels.shape[1])
        bottom = min(top + down + margin, pixels.shape[0])
        box = (max(left - margin, 0), max(top - margin, 0), right, bottom)
        return (each for each in self._look(pixels, box, LOOK_PX) if seen.rough.holds(*each.centre))

    def _look(
        self, pixels: Pixels, box: tuple[int, int, int, int], look_px: int
    ) -> list[_Sighting]:
        """Return what the network sees in a box, shrunk to the area of this square."""
        left, top, right, bottom = box
        maps = self._maps(pixels[top:bottom, left:right], look_px)
        rows, columns = maps["body"].shape
        cell_x, cell_y = (right - left) / columns, (bottom - top) / rows
        origin, cell = np.array([(left, top), (cell_x, cell_y)], np.float32)
        covers = tuple(origin + cell * each for each in _covers(maps))
        taken, sightings = np.maximum(maps["body"], maps["cover"]), []
        for x, y in _sure_patches(maps, "core")[1]:
            for outline in mend(trace(maps["body"], maps["core"], x, y), taken):
                rough = Found(origin + cell * outline, covers)
                sightings.append(_Sighting(rough, math.sqrt(cell_x * cell_y)))
        return sorted(sightings, key=lambda seen: -seen.rough.area_px)


@cache
def shipped_finder() -> Finder:
    return Finder(SHIPPED_FINDER.read_bytes())


def shrink(pixels: Pixels, width: int, height: int) -> Pixels:
    """Resize a picture, with enough averaging to calm its noise."""
    # Averaging is quick only by whole factors, so it goes from exactly twice the size.
    if pixels.shape[1] > 2 * width:
        pixels = np.asarray(cv2.resize(pixels, (2 * width, 2 * height)))
    return np.asarray(cv2.resize(pixels, (width, height)))


def _may_be_crowd(found: list[Found], area_px: int) -> bool:
    return len(found) >= _CROWD or any(fruit.area_px < _CROWD_SHARE * area_px for fruit in found)


def _is_known(seen: _Sighting, found: list[Found]) -> bool:
    return any(fruit.holds(*seen.centre) for fruit in found)


def _sure_patches(maps: Maps, name: str) -> tuple[Pixels, list[Point]]:
    """Return the patches of a map that the network is sure of somewhere, and their centres."""
    likely = (maps[name] > 0.5).view(np.uint8)
    count, numbers, _, centres = cv2.connectedComponentsWithStats(likely)
    patches = np.asarray(numbers, np.int32)
    sure = np.bincount(patches[maps[f"sure_{name}"]], minlength=count) > 0
    return sure[np.asarray(patches, np.int32)].view(np.uint8), [
        (x, y) for x, y in (centres[sure] + 0.5).tolist()
    ]


def _covers(maps: Maps) -> list[Floats]:
    """Return the outlines, in cells, of what lies over fruit.

    A leaf or a holder reaches in from outside. What lies wholly on the peel may be rot, and is
    left to be searched.
    """
    if not maps["sure_cover"].any():
        return []
    patches = cv2.dilate(_sure_patches(maps, "cover")[0], np.ones((3, 3), np.uint8))
    fine = cv2.resize(maps["cover"] * patches, None, fx=_COVER_ZOOM, fy=_COVER_ZOOM) > 0.5
    rings, _ = cv2.findContours(fine.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outlines = []
    for ring in rings:
        x, y = ring[:, 0].T // _COVER_ZOOM
        if np.mean(maps["body"][y, x] < 0.5) > _MIN_COVER_OUTSIDE:
            outlines.append((ring[:, 0].astype(np.float32) + 0.5) / _COVER_ZOOM)
    return outlines
