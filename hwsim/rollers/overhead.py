"""The camera over the rollers. A frame follows from its number alone, so any can be asked for."""

import math
from collections.abc import Collection, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from gradingd.capture.images import Pixels
from hwsim.fruit.body import Fruit
from hwsim.fruit.growth import Array
from hwsim.parts.exposure import optics_at, through_camera
from hwsim.render.optics import sense, smear_filter
from hwsim.render.shading import Picture
from hwsim.rig import Rig, Shot
from hwsim.rollers.background import ROLLERS, draw_rollers
from hwsim.rollers.carriers import Carriers
from hwsim.rollers.chain import is_lost
from hwsim.rollers.drawing import Lens, draw_fruit
from hwsim.rollers.peel_map import bake
from hwsim.scenario import FrozenCamera

_ROLLERS_BELOW_MM = 40  # the centre of a seated 73 mm fruit
_VIGNETTE = 0.12  # the share of its brightness that a fruit loses at the ends of the frame
_LEAST_BLUR_PX = 1.0  # a shorter smear is less than the peel map's own


class Pose(NamedTuple):
    """Where a fruit is in one frame, from the lens."""

    fruit: Fruit
    turn: Array
    centre_mm: Array


class Overhead:
    """One camera and the lines under it. It draws as if fruit moved along +x, and then turns."""

    def __init__(self, rig: Rig, lines: tuple[int, ...], ball_mm: float | None = None) -> None:
        self._rig, self._line = rig, lines[0]
        setup = rig.cameras[lines]
        self.lines = {line: Carriers(rig, line, lines, ball_mm) for line in lines}
        self._chain = self.lines[self._line]
        self.camera = camera = setup.camera
        self.frames_per_pitch = setup.rollers.frames_per_pitch
        self._pitch_mm = 1000 * setup.rollers.pitch_m
        width, height = (camera.width, camera.height)[:: 1 if camera.travel[1] == "x" else -1]
        self.lens = Lens(width, height, camera.distance_mm / camera.mm_per_px)
        self._aside_mm = {
            line: (row - (height - 1) / 2) * camera.mm_per_px
            for line, row in zip(lines, camera.lines_px, strict=False)
        }
        self.peel_map = lru_cache(maxsize=len(lines) * 4 * self._chain.sight)(self._bake)

    def frames(self) -> range:
        """Return the frames of a whole run, which must have a count."""
        return range(max(one.frames(one.last).stop for one in self.lines.values()))

    def time_s(self, frame: int) -> float:
        """Return when the encoder triggers a frame."""
        return self._chain.time_s(frame / self.frames_per_pitch)

    def is_lost(self, frame: int) -> bool:
        """Tell whether a frame never leaves the camera."""
        return is_lost(self._rig, self._line, frame, self.time_s(frame))

    def shown(self, frame: int) -> int:
        """Return the frame whose picture is sent as this one: an earlier one, if it is frozen."""
        for fault in self._rig.faults(FrozenCamera, self._line, self.time_s(frame)):
            frozen_mm = 1000 * self._rig.belts[self._line].position_m(fault.start_s)
            return int(frozen_mm / self._pitch_mm * self.frames_per_pitch)
        return frame

    def in_sight(self, line: int, frame: int) -> Iterator[int]:
        """Yield the carriers of the run that may show in a frame."""
        chain, carriers = frame / self.frames_per_pitch, self.lines[line]
        near = range(math.ceil(chain - carriers.sight), math.floor(chain + carriers.sight) + 1)
        return filter(carriers.is_in_run, near)

    def poses(self, line: int, carrier: int, frame: int) -> Iterator[Pose]:
        """Yield what a carrier holds, as it lies in one of its frames."""
        carriers = self.lines[line]
        step = carriers.frames(carrier).index(frame)
        along_mm = (frame / self.frames_per_pitch - carrier) * self._pitch_mm
        middle = (along_mm + self.camera.offset_mm, self._aside_mm[line], self.camera.distance_mm)
        for ride in carriers.rides(carrier):
            yield Pose(ride.fruit, ride.turns[step], ride.places_mm[step] + middle)

    def expose(
        self, frame: int, labels: bool = False, unfed: Collection[tuple[int, int]] = ()
    ) -> Picture:
        """Return a frame. `unfed` gives the line and place of carriers that were left empty."""
        rig, lens, frame = self._rig, self.lens, self.shown(frame)
        at_s, chain = self.time_s(frame), frame / self.frames_per_pitch
        rng = np.random.default_rng([rig.seed, self._line, frame])
        speed_m_s = rig.belts[self._line].speed_m_s(at_s)
        conditions = optics_at(rig, self._line, at_s, (speed_m_s, 0, 0))
        working = math.sqrt(1 - len(set(conditions.failed_lamps)) / 6)
        gains = conditions.gains(rng) * working

        pixels = self._empty(chain, conditions.lamp_gain * working)
        truth = np.zeros(pixels.shape[:2], np.uint8) if labels else None
        in_sight = [
            pose
            for line in self.lines
            for carrier in self.in_sight(line, frame)
            if (line, carrier) not in unfed
            for pose in self.poses(line, carrier, frame)
        ]
        for fruit, turn, centre_mm in sorted(in_sight, key=lambda one: -math.hypot(*one.centre_mm)):
            off_centre = centre_mm[0] / self.camera.mm_per_px / (lens.width / 2)
            lit = gains * (1 - _VIGNETTE * min(off_centre**2, 2))
            draw_fruit(fruit, self.peel_map(fruit), turn, centre_mm, lens, lit, pixels, truth)
        if (blur_px := conditions.blur_mm[0] / self.camera.mm_per_px) >= _LEAST_BLUR_PX:
            cv2.filter2D(pixels, -1, smear_filter(np.array([blur_px, 0])), dst=pixels)
        sense(pixels, conditions, rng)
        pixels = through_camera(rig, self._line, at_s, self._turned(pixels), rng)
        return Picture(pixels, None if truth is None else self._turned(truth))

    def shoot(self, shot: Shot) -> Pixels:
        """Return the frame that the chain has triggered."""
        return self.expose(shot.place, unfed=shot.unfed).pixels

    def labels(self, pose: Pose) -> Pixels:
        """Return the Label of each pixel of a frame that shows only this fruit."""
        labels = np.zeros((self.lens.height, self.lens.width), np.uint8)
        unused = np.empty((*labels.shape, 3), np.uint8)
        fruit, turn, centre_mm = pose
        draw_fruit(
            fruit, self.peel_map(fruit), turn, centre_mm, self.lens, np.ones(3), unused, labels
        )
        return self._turned(labels)

    def _bake(self, fruit: Fruit) -> Pixels:
        return bake(fruit, self.camera.mm_per_px)

    def _turned(self, image: Pixels) -> Pixels:
        sign, axis = self.camera.travel
        image = image[:, ::-1] if sign == "-" else image
        return np.ascontiguousarray(image.swapaxes(0, 1) if axis == "y" else image)

    def _empty(self, chain: float, gain: float) -> Pixels:
        pitch_px, strip = self._rollers
        moved_px = (chain + self.camera.offset_mm / self._pitch_mm) * pitch_px
        left = round(-self.lens.width / 2 - moved_px) % (ROLLERS * pitch_px)
        rollers = strip[:, left : left + self.lens.width]
        if gain == 1:
            return rollers.copy()
        return np.asarray(cv2.convertScaleAbs(rollers, alpha=gain), np.uint8)

    @cached_property
    def _rollers(self) -> tuple[int, Pixels]:
        width, height, focal_px = self.lens
        mm_per_px = (self.camera.distance_mm + _ROLLERS_BELOW_MM) / focal_px
        nearer = self.camera.mm_per_px / mm_per_px
        rows = [height / 2 + (row - height / 2) * nearer for row in self.camera.lines_px]
        pitch_px = round(self._pitch_mm / mm_per_px)
        return pitch_px, draw_rollers(width, height, pitch_px, mm_per_px, rows, self._line)
