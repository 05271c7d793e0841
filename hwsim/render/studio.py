"""Single photographs of citrus under many lights, for training. A `Camera` may then take them.

All that varies in the chamber varies far more here, so that a network learns the fruit and not
the rig. Outlines are warped too, so these pictures have labels but no true areas.
"""

import math
from random import Random
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from gradingd.capture.images import Label, Pixels
from gradingd.fruit import NOMINAL_SURFACE_MM2
from hwsim.fruit import looks
from hwsim.fruit.body import MIN_DECAY_MM2, Fruit
from hwsim.fruit.defects import KINDS
from hwsim.fruit.growth import (
    STEM_END,
    Array,
    assemble,
    draw_defect,
    draw_end,
    draw_ends,
    draw_peel,
    facing_rotation,
    near,
)
from hwsim.fruit.traits import Drawn, Log, Sometimes, Traits, direction, draw, draw_one, pick
from hwsim.render.shading import Box, Picture, draw_fruit
from hwsim.render.studio_light import SCENE, SCENES, draw_lighting

Image = NDArray[np.float32]
Facing = Literal["stem", "limb stem", "blossom", "blemish", "limb blemish", "any"]

VARIETY_SHARES = {
    "valencia": 2.0,
    "navel": 2.0,
    "shamouti": 0.5,
    "blood": 1.0,
    "mandarin": 4.0,
    "tropical": 3.5,
    "lemon": 3.0,
    "grapefruit": 0.7,
    "lime": 1.0,
}
_UNRIPE_SHARE = 0.1
_ROUGHNESS = Log(0.7, 1.9)  # times the variety's fine relief
# Of photographs, where the caller leaves it to chance. A long fruit rests on its side, with both
# ends at the limb.
_STEM_SHARE, _BLOSSOM_SHARE, _RESTING_SHARE = 0.36, 0.17, 0.6
_SOUND_SHARE = 0.3
# For each class, how many defects a blemished fruit has on average, and their areas in mm².
_DEFECTS = {
    Label.LIGHT: (1.0, Log(8, 2500)),
    Label.SEVERE: (0.8, Log(5, 400)),
    Label.DECAY: (0.3, Log(MIN_DECAY_MM2, 2 * NOMINAL_SURFACE_MM2)),
}

# Real blemishes are often fainter than the tables make them.
_FADING = {
    Label.LIGHT: Sometimes(0.5, 0.1, 0.4),
    Label.SEVERE: Sometimes(0.2, 0.1, 0.25),
    Label.DECAY: Sometimes(0.5, 0.05, 0.35),
}
# How often a stem is no more than a ring, or a calyx is very small or has lost its outline in its
# own shadow; and how often a blossom end is a wide smudge in a dimple, or a green tip.
_RING: Traits = {"opacity": (0.15, 0.6), "lines": (0.2, 0.45), "shadow": (0.1, 0.4)}
_SMALL: Traits = {"radius_mm": (2.0, 3.4), "centre_share": (0.25, 0.5), "stalk_mm": 0.0}
_BLURRED: Traits = {"edge_mm": (0.8, 2.5), "ragged": (0.08, 0.25), "opacity": (0.6, 1.0)}
_SMUDGE: Traits = {"radius_mm": (1.0, 2.8), "edge_mm": (1.0, 3.0), "grooves": (0.05, 0.25)}
_CLOSED_NAVEL: Traits = {"radius_mm": (1.8, 4.0), "opacity": (0.5, 0.9), "ragged": (0.08, 0.2)}
_CLOSED_NAVEL |= dict.fromkeys(
    ("outer", "tips", "ring"), looks.DARK_GREENS[::2] + looks.GREENS[::2]
)
_ODD_ENDS = (
    (0, 0.07, looks.STEMS["green"] | _SMALL),
    (0, 0.07, looks.STEMS["pale"] | _SMALL),
    (0, 0.06, looks.STEMS["green"] | _BLURRED | {"outer": looks.DARK_GREENS + looks.GREENS}),
    (0, 0.06, looks.STEMS["dark"] | _BLURRED),
    (0, 0.1, looks.STEMS["faint socket"] | _RING),
    (0, 0.06, looks.STEMS["faint socket"]),
    (
        0,
        0.04,
        looks.STEMS["brown socket"] | _SMUDGE | {"radius_mm": (2.2, 3.6), "grooves": (0.1, 0.3)},
    ),
    (1, 0.3, looks.BLOSSOMS["dot"] | _SMUDGE),
    (1, 0.12, looks.BLOSSOMS["dot"] | _SMUDGE | _CLOSED_NAVEL),
    (1, 0.1, looks.BLOSSOMS["dot"] | {"ripening": (-3.0, -0.8), "hollow": (-0.5, 0.1)}),
)

_OVERSAMPLING = 1.1
_MARGIN = 1.3
_OUTLINE: Traits = {
    "across_px": (185, 225),
    "lumps": Log(0.002, 0.016),  # as a share of the radius
    "squareness": Sometimes(0.4, 0.0, 0.035),
    "neck": Sometimes(0.2, 0.03, 0.14),
    "tip": Sometimes(0.06, 0.03, 0.1),
}
_POINTED: Traits = {"neck": Sometimes(0.6, 0.03, 0.14), "tip": Sometimes(0.9, 0.05, 0.2)}


def photograph(
    seed: int,
    number: int,
    facing: Facing | None = None,
    scene: str | None = None,
    kind: str | None = None,
    stem: str | None = None,
) -> Picture:
    """Return one fruit on black, with its labels. Whatever is not given is left to chance.

    `scene` is one of SCENES, `kind` is the one kind of defect that the fruit may have, and `stem`
    is one of `looks.STEMS`.
    """
    rng = Random(f"photograph {seed} {number}")
    variety = pick(VARIETY_SHARES, rng)
    fruit = _pose(variety, facing, kind, stem, rng)
    weights = {name: draw_one(traits.get("weight", 1.0), rng) for name, traits in SCENES.items()}
    traits = SCENES[scene or pick(weights, rng)]
    settings, outline = draw(SCENE | traits, rng), draw(_OUTLINE, rng)
    if "tip" in looks.BLOSSOM_SHARES.get(variety, {}):
        outline |= draw(_POINTED, rng)
    noise = np.random.default_rng(rng.getrandbits(64))

    side = round(outline["across_px"] * _MARGIN)
    large = round(side * _OVERSAMPLING)
    pixels, labels = np.zeros((large, large, 3), np.uint8), np.zeros((large, large), np.uint8)
    mm_per_px = 2 * float(fruit.semi_axes_mm.max()) * _MARGIN / large
    centre, whole = ((large - 1) / 2,) * 2, Box(0, 0, large, large)
    lighting = draw_lighting(traits, settings, rng)
    draw_fruit(fruit, np.eye(3), centre, mm_per_px, lighting, whole, pixels, labels)

    warp = cv2.resize(
        _warp(outline, fruit.orientation[:2, 2], noise), (side, side), interpolation=cv2.INTER_CUBIC
    )
    warp += np.dstack(np.meshgrid(*[np.linspace(-1, 1, side, dtype=np.float32)] * 2))
    x, y = cv2.split((warp + 1) * (large - 1) / 2)
    shown = np.asarray(cv2.remap(labels, x, y, cv2.INTER_NEAREST), np.uint8)
    image = _expose(np.asarray(cv2.remap(pixels, x, y, cv2.INTER_CUBIC)), settings, noise)
    return Picture(np.asarray(cv2.bitwise_and(image, image, mask=shown), np.uint8), shown)


def _pose(
    variety: str, facing: Facing | None, kind: str | None, stem: str | None, rng: Random
) -> Fruit:
    unripe = looks.UNRIPE if rng.random() < _UNRIPE_SHARE else {}
    peel = draw_peel(looks.VARIETIES[variety] | unripe, rng, flattening=rng.uniform(0, 0.06))
    roughness = draw_one(_ROUGHNESS, rng)
    peel |= {name: peel[name] * roughness for name in ("gland_relief", "pebble_relief")}
    chance = rng.random()
    if facing == "stem" or (facing is None and chance < _STEM_SHARE):
        front = near(STEM_END, rng.uniform(0, 1), rng)
    elif facing == "limb stem":
        tilt, turn = rng.uniform(0.6, 1.35), rng.uniform(0, math.tau)
        front = np.array([math.cos(turn), math.sin(turn), 1 / math.tan(tilt)]) * math.sin(tilt)
    elif facing == "blossom" or (facing is None and chance > 1 - _BLOSSOM_SHARE):
        front = near(-STEM_END, rng.uniform(0, 0.8), rng)
    else:
        front = direction(rng)
    if facing is None and peel["polar_ratio"] > 1.1 and rng.random() < _RESTING_SHARE:
        front = near(direction(rng) * (1, 1, 0.01), 0.2, rng)
    if kind and not any(kind in kinds for kinds in KINDS.values()):
        raise KeyError(kind)
    blemishes: list[Drawn] = []
    blemished = facing in ("blemish", "limb blemish") or rng.random() > _SOUND_SHARE
    while blemished and not blemishes:
        for label, (mean_count, area_mm2) in _DEFECTS.items():
            if kind and kind not in KINDS[label]:
                continue
            for _ in range(sum(rng.random() < mean_count / 3 for _ in range(3))):
                place = near(front, 0.6 if facing == "blemish" else 0.9, rng)
                if facing == "limb blemish":
                    place = near(np.cross(front, direction(rng)) + 0.15 * front, 0.1, rng)
                blemishes += draw_defect(label, draw_one(area_mm2, rng), peel, rng, kind, place)
    fading = {label: draw_one(trait, rng) for label, trait in _FADING.items()}
    for blemish in blemishes:
        blemish["opacity"] *= 1 - fading[blemish["label"]]
    ends = draw_ends(variety, rng)
    for end, share, traits in _ODD_ENDS:
        if rng.random() < share:
            ends[end] = draw_end(traits, rng)
    if stem:
        ends[0] = draw_end(looks.STEMS[stem], rng)
    surface = assemble(peel, ends, blemishes)
    return Fruit(surface, 1.0, facing_rotation(front, rng), 1.0)


def _warp(outline: Drawn, stem: Array, noise: np.random.Generator) -> NDArray[np.float32]:
    """Return a coarse grid of shifts, in half-widths of the picture, that make a fruit lumpy."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, 48)] * 2)
    angle = np.arctan2(y, x) - math.atan2(stem[1], stem[0])
    orders = np.arange(3, 10)[:, None, None]
    waves = noise.normal(0, (3 / orders) ** 1.6) * np.cos(
        orders * angle + noise.uniform(0, 7, orders.shape)
    )
    end_on = outline["neck"] * np.exp(14 * (np.cos(angle) - 1))
    end_on += outline["tip"] * np.exp(-noise.uniform(20, 60) * (np.cos(angle) + 1))
    bulge = outline["lumps"] * waves.sum(0)
    bulge += (stem @ stem) * (end_on - outline["squareness"] * np.cos(4 * angle))
    bulge *= np.minimum((x * x + y * y) * _MARGIN**2, 1)
    return np.dstack([-x * bulge, -y * bulge]).astype(np.float32)


def _mix_light(image: Image, strength: float, noise: np.random.Generator) -> Image:
    """Light two sides of the fruit in other colours, as a window, a shadow or a floor would."""
    x, y = np.meshgrid(*[np.linspace(-_MARGIN, _MARGIN, 40)] * 2)
    normals = np.dstack([x, y, np.sqrt(np.maximum(1 - x * x - y * y, 0))])
    gains, haze = np.ones_like(normals), np.zeros_like(normals)
    for _ in range(2):
        towards = noise.normal(0, (1, 1, 0.5))
        past = normals @ towards / np.linalg.norm(towards) - noise.uniform(-0.1, 0.7)
        side = strength / (1 + np.exp(-past[..., None] / noise.uniform(0.04, 0.3)))
        colour = noise.normal(0, 0.06) * np.array([1, -0.4, -2.5]) + noise.normal(0, (0, 0.04, 0.2))
        gains *= np.exp(side * (colour - noise.uniform(-0.1, 0.7)))
        haze += side * noise.exponential(7) * (1 - 0.7 * normals[..., 2:])
    gains /= np.quantile(gains[normals[..., 2] > 0, 1], 0.75)  # the camera makes up for the shade
    wide = [cv2.resize(each.astype(np.float32), image.shape[:2]) for each in (gains, haze)]
    return np.asarray(image * wide[0] + wide[1], np.float32)


def _expose(pixels: Pixels, settings: Drawn, noise: np.random.Generator) -> Pixels:
    """Add what happens before the sensor: stray light, a shaking hand and a soft lens."""
    image: cv2.typing.MatLike = pixels
    if settings["mixed_light"]:
        image = _mix_light(np.asarray(image, np.float32), settings["mixed_light"], noise)
    if settings["shake_px"]:
        reach = np.rint(settings["shake_px"] / 2 * np.exp(1j * noise.uniform(0, math.pi)))
        x, y = int(reach.real), int(reach.imag)
        streak = cv2.line(np.zeros((11, 11), np.float32), (5 - x, 5 - y), (5 + x, 5 + y), 1.0)
        image = cv2.filter2D(image, -1, streak / streak.sum())
    if settings["defocus_px"]:
        image = cv2.GaussianBlur(image, (0, 0), settings["defocus_px"])
    return np.asarray(image.clip(0, 255), np.uint8)
