"""What a carrier really held, and how much of that the camera could have seen."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gradingd.capture.images import Label, Truth
from gradingd.control.recipe import judge, load_recipe
from hwsim.fruit.growth import Array
from hwsim.rollers.overhead import Overhead, Pose
from hwsim.rollers.peel_map import LABEL_BYTE, grid

_IN_VIEW = math.cos(math.radians(60))
_AREAS = {Label.LIGHT: "light_mm2", Label.SEVERE: "severe_mm2", Label.DECAY: "decay_mm2"}
_COVERAGE_SIDE = 16
_RECIPE = load_recipe(None)


@dataclass(frozen=True)
class Passage:
    """One loaded carrier's way under the camera. Of a double, it describes the lower fruit."""

    line: int
    carrier: int
    truth: Truth
    stalled: bool
    # The frames that show the whole fruit: its left, top, right and bottom, and its turn.
    boxes: dict[int, tuple[float, float, float, float]]
    turns: dict[int, Array]
    # The peel that came within 60° of face on in those frames.
    coverage_pct: float
    seen_grade: str


def passage(overhead: Overhead, line: int, carrier: int) -> Passage:
    """Return the truth of a loaded carrier. Boxes and turns are as if fruit moved along +x."""
    carriers, lens = overhead.lines[line], overhead.lens
    ride = carriers.rides(carrier)[0]
    fruit, boxes, poses = ride.fruit, {}, {}
    for frame in carriers.frames(carrier):
        pose = next(overhead.poses(line, carrier, frame))
        box = lens.outline_box(pose.turn * fruit.semi_axes_mm, pose.centre_mm)
        whole = min(box) >= 0 and box[2] <= lens.width - 1 and box[3] <= lens.height - 1
        if whole and overhead.shown(frame) == frame and not overhead.is_lost(frame):
            boxes[frame], poses[frame] = box, pose

    labels = overhead.peel_map(fruit)[..., LABEL_BYTE]
    views, truth = list(poses.values()), fruit.measurements
    seen_mm2 = {
        name: (area := getattr(truth, name))
        and area * _share_in_view(labels == label, fruit.semi_axes_mm, views)
        for label, name in _AREAS.items()
    }
    verdict = judge(_RECIPE, replace(truth, **seen_mm2), None)
    assert verdict and verdict.grade, "truth is complete"
    everywhere = np.ones((6, _COVERAGE_SIDE, _COVERAGE_SIDE), bool)
    return Passage(
        line,
        carrier,
        fruit.truth(),
        stalled=ride.stalled,
        boxes=boxes,
        turns={frame: pose.turn for frame, pose in poses.items()},
        coverage_pct=100 * _share_in_view(everywhere, fruit.semi_axes_mm, views),
        seen_grade=verdict.grade,
    )


def _share_in_view(texels: NDArray[np.bool_], axes_mm: Array, poses: list[Pose]) -> float:
    """Return the share of the chosen texels' area that faced the lens in any of the poses."""
    on_sphere, solid_angles = (each[texels] for each in grid(texels.shape[1]))
    normals = on_sphere / axes_mm
    stretch = np.linalg.norm(normals, axis=1)
    in_view = np.zeros(len(normals), bool)
    for pose in poses:
        to_lens = -pose.centre_mm @ pose.turn - on_sphere * axes_mm
        facing = np.einsum("ij,ij->i", normals, to_lens)
        in_view |= facing > _IN_VIEW * stretch * np.linalg.norm(to_lens, axis=1)
    areas = solid_angles * stretch
    return float(areas[in_view].sum() / areas.sum()) if len(areas) else 0.0
