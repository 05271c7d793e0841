"""Training the stem network on turned copies of the candidates that the masks give it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gradingd.capture.images import Label
from gradingd.capture.views import Doubles, Floats, Indices, Records
from gradingd.learning.examples import Example
from gradingd.learning.fitting import Design, Fitted, fit_pooled, require
from gradingd.vision import sectors, stem

STEM = Design(stem.INVARIANT_FEATURES, (64, 32), epochs=14, decay=1.6)
SECTORS = Design(tuple(range(sectors.FEATURES)), (128, 64))

# One copy for each. A real stem is only roughly on the body's axis, so the copies are told that it
# lies this far from its place, in radii of the fruit. The last learns to do without the axis.
_STRAYS = (0.0, 0.03, 0.1, 0.5)
# Of a stem and of any other candidate. A missed stem costs more, since of the others only the
# likeliest can win. Photos count more because they are fewer, and more like real fruit.
_CHAMBER_WEIGHTS, _PHOTO_WEIGHTS = (3, 1.3), (12, 6)
# A ring of rot covers this share of the samples near the stem, and less further out. A wider rot is
# left to the masks: from a patch alone it cannot be told from dull peel.
_RING_SHARE, _RING_MM, _BEYOND_RING_MM = 0.1, 7.5, 11.0
_WHEEL_MM = np.hypot(*sectors.WHEEL) * stem.PATCH_RADIUS_MM


class Copy(NamedTuple):
    """One fruit's candidates, with a way to turn, scale and shift their patches."""

    example: Example
    candidates: Records
    is_stem: list[bool]
    move: Callable[[Floats], Floats]
    strayed: Records


def turned_candidates(
    examples: Sequence[Example], candidates_in: Callable[[Example], Records], seed: int
) -> Iterator[Copy]:
    """Yield each fruit's candidates several times."""
    rng, stems, others = np.random.default_rng(seed), 0, 0
    for example in examples:
        candidates = candidates_in(example)
        is_stem = [example.is_stem(each) for each in candidates]
        stems, others = stems + is_stem.count(True), others + is_stem.count(False)
        for stray in _STRAYS if is_stem else ():
            angle, flip = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1])
            cos, sin = rng.uniform(0.85, 1.15) * np.array([np.cos(angle), np.sin(angle)])
            turn = np.array([[cos, -sin * flip], [sin, cos * flip]])
            move, strayed = partial(_moved, turn, rng.normal(0, 0.04, (2, 1))), candidates.copy()
            for axis in ("stem_u", "stem_v"):
                strayed[axis] += rng.normal(0, stray, len(strayed))
            yield Copy(example, candidates, is_stem, move, strayed)
    require("stems", stems)
    require("stem-sized defects", others)


def _moved(turn: Doubles, shift: Doubles, points: Floats) -> Floats:
    return (turn @ points + shift).astype(np.float32)


def _stem_classes(example: Example, candidates: Records, wheel: Floats) -> Indices:
    """Return which of REACHES_MM fits each candidate's stem, or one more for a ring of rot."""
    labels = example.labels
    kinds = np.stack([labels == kind for kind in (Label.STEM, Label.DECAY, Label.PEEL)], axis=1)
    patches = stem.sample_patches(kinds.view(np.uint8), example.views.poses, candidates, wheel)
    on_stem, rot, _ = patches.swapaxes(0, 1)
    reaches_mm = ((on_stem > 0.5) * _WHEEL_MM).max(axis=1, keepdims=True)
    sizes = np.abs(reaches_mm - sectors.REACHES_MM).argmin(axis=1)
    inner, outer = rot[:, _WHEEL_MM < _RING_MM], rot[:, _WHEEL_MM > _BEYOND_RING_MM]
    ringed = (inner.mean(axis=1) >= _RING_SHARE) & (outer.mean(axis=1) < _RING_SHARE)
    return np.where(ringed, len(sectors.REACHES_MM), sizes)


def train_stem(
    examples: Sequence[Example], candidates_in: Callable[[Example], Records], seed: int
) -> tuple[Fitted, Fitted]:
    """Fit the stem network, and the one that reads a candidate's sectors for it."""
    rows, wedges, shares = [], [], []
    classes = np.eye(sectors.STEM_OUTPUTS, dtype=np.float32)
    for example, candidates, is_stem, move, strayed in turned_candidates(
        examples, candidates_in, seed
    ):
        views, wheel = example.views, move(sectors.WHEEL)
        rows.append(stem.zernike_features(views, candidates, move(stem.DISCS)).astype(np.float16))
        wedges.append(sectors.sector_features(views, candidates, wheel, strayed).astype(np.float16))
        of_stem, of_other = _CHAMBER_WEIGHTS if views.from_mirrors else _PHOTO_WEIGHTS
        kinds = _stem_classes(example, candidates, wheel)
        shares += [
            of_stem * classes[2 + kind]
            if found
            else of_other * classes[int(example.is_blossom(each))]
            for each, found, kind in zip(candidates, is_stem, kinds, strict=True)
        ]
    features, parts = np.concatenate(rows), np.concatenate(wedges)
    del rows, wedges
    return fit_pooled(STEM, features, SECTORS, parts, np.array(shares), seed)
