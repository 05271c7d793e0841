"""What the shipped networks learn from: labelled views from both machines and from a studio.

Drawing a fruit takes far longer than learning from it. So each is drawn once, with one camera's
noise and resolution, and gets the colours of another camera each time that it is shown.
"""

from functools import partial
from itertools import chain
from multiprocessing import get_context
from random import Random
from typing import Literal

import cv2
import numpy as np

from gradingd.capture.images import Label, MirrorCapture, Photo, Pixels
from gradingd.capture.mirrors import extract_mirrors
from gradingd.capture.photo_views import fill_view
from gradingd.capture.views import Views
from gradingd.config.chamber import Chamber
from gradingd.fruit import NOMINAL_SURFACE_MM2, Reason
from gradingd.learning.training.examples import Example, label_views
from hwsim.fruit.body import MIN_DECAY_MM2, Fruit, build
from hwsim.fruit.crop import RIPE_VARIETIES, Crop
from hwsim.fruit.growth import STEM_END, Array, draw_defect, near
from hwsim.fruit.traits import Drawn, Log, draw_one
from hwsim.render.backgrounds import Image, background, over, shaded
from hwsim.render.camera import random_camera
from hwsim.render.optics import Conditions, render
from hwsim.render.sprites import leaf
from hwsim.render.studio import Facing, photograph
from hwsim.training.roller_lessons import rolled

Kind = Literal["frame", "photo", "glare", "limb", "patch", "stem", "rare", "scarred", "rollers"]

# Far more blemished than any crop, since sound peel teaches little. Each is a class, the chance of
# one such defect, and its area in mm².
_DEFECTS = (
    (Label.LIGHT, 0.8, Log(8, 1200)),
    (Label.LIGHT, 0.6, Log(30, 250)),
    (Label.SEVERE, 0.6, Log(4, 250)),
    (Label.SEVERE, 0.4, Log(10, 80)),
    (Label.DECAY, 0.25, Log(MIN_DECAY_MM2, 500)),
    (Label.DECAY, 0.08, Log(500, 1.5 * NOMINAL_SURFACE_MM2)),
)
# The same with the classes in about an orchard's proportions, and areas around the usual limits.
_SCARS = (
    (Label.LIGHT, 0.9, Log(25, 1200)),
    (Label.LIGHT, 0.8, Log(40, 200)),
    (Label.LIGHT, 0.6, Log(15, 150)),
    (Label.SEVERE, 0.55, Log(10, 180)),
    (Label.SEVERE, 0.4, Log(8, 60)),
    (Label.DECAY, 0.15, Log(MIN_DECAY_MM2, 250)),
)
_CROP = Crop(varieties=(*Crop().varieties * 3, *RIPE_VARIETIES))
_UNRIPE_SHARE, _BY_THE_STEM_SHARE = 0.1, 0.08
# The rest keep the reference machine's own camera.
_OTHER_CAMERA_SHARE = {
    "frame": 0.45,
    "photo": 0.93,
    "glare": 0.6,
    "limb": 0.7,
    "patch": 0.6,
    "stem": 0.8,
    "rare": 0.3,
    "scarred": 0.3,
    "rollers": 0.5,
}
# Some photos are picked for small spots, for what looks like a stem or crowds round it, and for
# a defect that no crop has, which looks much like a harmless fold.
_PICKED: tuple[tuple[Facing | None, str | None], ...] = (
    ("blemish", "canker"),
    ("blemish", "black spot"),
    ("blemish", "fresh split"),
    ("stem", "black spot"),
    *[(None, None)] * 26,
)
# The light under which sound peel looks most like a scar or a soft patch.
_GLARING = ("lit walls", "light box", "lit walls", "flash", "light box", "white tent", "hard lamp")
# Mould at the limb must not pass for background, nor a rare defect in the chamber for a scar.
_AT_THE_LIMB = ("felt", "felt", "felt", "white mould", "green mould", "dark rot", None)
_RARE = (
    (Label.SEVERE, "fresh split", Log(50, 300)),
    (Label.SEVERE, "scab", Log(30, 250)),
    (Label.DECAY, "felt", Log(MIN_DECAY_MM2, 2000)),
    (Label.DECAY, "white mould", Log(MIN_DECAY_MM2, 2000)),
)
_OUTLINE_ERROR_PX = Log(1.0, 3.0)
_LEAF_SHARE = 0.05  # of photos, have a leaf that the finder is taken to have missed


def _blemished_fruit(rng: Random, lesson: Kind) -> Fruit:
    def blemish(peel: Drawn, _: Array) -> list[Drawn]:
        blemishes = []
        for label, kind, area_mm2 in rng.sample(_RARE, 2) if lesson == "rare" else ():
            blemishes += draw_defect(label, draw_one(area_mm2, rng), peel, rng, kind)
        for label, chance, area_mm2 in _SCARS if lesson == "scarred" else _DEFECTS:
            if rng.random() < chance:
                place = near(STEM_END, 0.2, rng) if rng.random() < _BY_THE_STEM_SHARE else None
                blemishes += draw_defect(label, draw_one(area_mm2, rng), peel, rng, place=place)
        return blemishes

    return build(_CROP, rng.random() < _UNRIPE_SHARE, blemish, rng)


def _frame(seed: int, number: int, kind: Kind) -> Example | None:
    rng, chamber = Random(f"frame {seed} {number}"), Chamber()
    noise = np.random.default_rng(rng.getrandbits(64))
    placed = [(_blemished_fruit(rng, kind), noise.normal(0, 1.7, 3))]
    pixels, labels = render(placed, chamber, Conditions(blur_mm=(0.4, 0, 0)), noise, labels=True)
    if rng.random() < _OTHER_CAMERA_SHARE["frame"]:
        pixels = random_camera(rng).sample(pixels, noise)
    found = extract_mirrors(MirrorCapture(pixels, chamber), 1.0, None)
    return None if isinstance(found, Reason) or labels is None else label_views(found[0], labels)


def _under_leaf(image: Image, labels: Pixels, noise: np.random.Generator) -> Image:
    """Lay a leaf and its shadow over the fruit's edge, and take what it hides out of the labels."""
    sprite, side = leaf(noise), len(labels)
    middle, zoom = len(sprite.alpha) / 2, noise.uniform(0.4, 1) * side / len(sprite.alpha)
    place = cv2.getRotationMatrix2D((middle, middle), noise.uniform(0, 360), zoom)
    towards = noise.normal(size=2)
    place[:, 2] += (
        side / 2 - middle + towards / np.hypot(*towards) * side * noise.uniform(0.25, 0.45)
    )
    colours, alpha = (
        cv2.warpAffine(each, place, labels.shape) / np.float32(255) for each in sprite
    )
    labels[(alpha > 0.5) & (labels > 0)] = Label.PEEL
    shadow = cv2.GaussianBlur(np.roll(alpha, noise.integers(-8, 9, 2), (0, 1)), (0, 0), 4)
    return over(shaded(1 - noise.uniform(0, 0.5) * shadow, image), colours, alpha)


def _photo(
    seed: int,
    number: int,
    facing: Facing | None,
    kind: str | None,
    scene: str | None = None,
    stem: str | None = None,
) -> Example | None:
    """No outline is found exactly, so this one strays into some background and out of it."""
    rng = Random(f"photo {seed} {number}")
    noise = np.random.default_rng(rng.getrandbits(64))
    pixels, labels = photograph(seed, number, facing, scene, kind, stem)
    assert labels is not None
    inside = np.float32(255) * (labels > 0)
    behind = np.asarray(cv2.resize(background(64, noise), labels.shape), np.float32)
    alpha = np.asarray(cv2.blur(cv2.erode(inside, np.ones((3, 3))), (2, 2)), np.float32) / 255
    image = over(behind, pixels / np.float32(255), alpha)
    if rng.random() < _LEAF_SHARE:
        image = _under_leaf(image, labels, noise)
    pixels = (255 * image).clip(0, 255).astype(np.uint8)
    pixels = random_camera(rng, lowest_resolution=0.45).sample(pixels, noise)
    stray = cv2.resize(noise.normal(0, 0.12, (7, 7)).astype(np.float32), labels.shape)
    blurred = cv2.GaussianBlur(inside, (0, 0), 2 * draw_one(_OUTLINE_ERROR_PX, rng))
    mask = blurred > 255 * (0.5 + stray).clip(0.1)
    views = Views.blank(1)
    fill_view(views, 0, Photo(pixels), mask.astype(np.uint8) * np.uint8(255))
    return label_views(views, labels)


def _draw(seed: int, kind: Kind, number: int) -> list[tuple[Pixels, Pixels]]:
    # Each kind has numbers of its own, so that it is of other fruit.
    match kind:
        case "rollers":
            return [(each.views.buffer, each.labels) for each in rolled(seed, number)]
        case "frame":
            example = _frame(seed, number, kind)
        case "photo":
            example = _photo(seed, number, *_PICKED[number % len(_PICKED)])
        case "glare":
            scene = _GLARING[number % len(_GLARING)]
            example = _photo(seed, -1 - number, *_PICKED[(-1 - number) % len(_PICKED)], scene)
        case "limb":
            defect = _AT_THE_LIMB[number % len(_AT_THE_LIMB)]
            example = _photo(seed, -(10**9) - number, "limb blemish", defect)
        case "patch":
            example = _photo(
                seed, -2 * 10**9 - number, "blemish" if number % 3 else "limb blemish", "black rot"
            )
        case "stem":
            facing: Facing = "limb stem" if number % 2 else "stem"
            stem = "dead" if number % 5 < 2 else None
            example = _photo(seed, -3 * 10**9 - number, facing, None, stem=stem)
        case "rare":
            example = _frame(seed, -1 - number, kind)
        case "scarred":
            example = _frame(seed, -(10**9) - number, kind)
    return [(example.views.buffer, example.labels)] if example else []


def recolour(share: float, planes: Pixels, rng: Random) -> Pixels:
    """Give views × RGB × rows × columns the colours of a random camera, so often."""
    if rng.random() >= share:
        return planes
    camera = random_camera(rng)
    return np.array([cv2.split(camera.tone(np.asarray(cv2.merge(list(view))))) for view in planes])


def lessons(seed: int, kind: Kind, count: int) -> list[Example]:
    """Return the examples of so many pictures or roller runs of one kind, drawn on all cores."""
    colours = partial(recolour, _OTHER_CAMERA_SHARE[kind])
    with get_context("fork").Pool() as pool:
        drawn = pool.imap(partial(_draw, seed, kind), range(count))
        return [Example(Views(buffer), labels, colours) for buffer, labels in chain(*drawn)]
