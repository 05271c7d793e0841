"""Whole pictures for the finder: any number of fruit among other things, and where each one is."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from gradingd.capture.images import Pixels
from hwsim.render import sprites
from hwsim.render.backgrounds import (
    Image,
    background,
    clouds,
    log_uniform,
    over,
    shaded,
    slope,
    with_plate,
)
from hwsim.render.sprites import Sprite

Point = NDArray[np.float64]

_CORE = 0.55  # of a fruit's radius
_SEAM = 1 / 36  # of the picture's side
_SPRITES_PER_PEEL = 6


@dataclass(frozen=True)
class Place:
    """Where a sprite lies, in pixels. It is stretched along its own x axis, and then turned."""

    centre: Point
    radius_px: float
    turn: float = 0.0
    stretch: float = 1.0

    def draw(self, plane: Pixels, side: int) -> Image:
        """Return a sprite's colours or alpha as they lie in the scene, from 0 to 1."""
        cos, sin = math.cos(self.turn), math.sin(self.turn)
        linear = np.array([[cos, -sin], [sin, cos]]) * (self.stretch**0.5, self.stretch**-0.5)
        linear *= self.radius_px / sprites.RADIUS_PX
        while np.linalg.det(linear) < 0.3 and len(plane) % 2 == 0:
            plane, linear = np.asarray(cv2.resize(plane, None, fx=0.5, fy=0.5)), 2 * linear
        matrix = np.column_stack([linear, self.centre - linear.sum(axis=1) * (len(plane) - 1) / 2])
        return cv2.warpAffine(plane, matrix, (side, side)) * np.float32(1 / 255)

    def moved(self, by: Point, scale: float = 1.0) -> Place:
        """Return this place shifted by so many of its radii."""
        centre = self.centre + by * self.radius_px
        return Place(centre, self.radius_px * scale, self.turn, self.stretch)


class Scene:
    """A picture that is painted from the back, with the maps that the finder learns."""

    def __init__(self, ground: Image) -> None:
        self.image, self.side = ground, len(ground)
        # Fruit, whether seen or under a leaf, less a seam around any fruit in front of it.
        self.body: Image = np.zeros((self.side, self.side), np.float32)
        self.core = self.body.copy()  # the middle of each fruit, which no other core touches
        self.cover = self.body.copy()  # leaves and holders

    def add_fruit(self, sprite: Sprite, place: Place) -> None:
        alpha = self._paint(sprite, place)
        if self.body.any():
            seam = 2 * round(min(_SEAM * self.side, 0.35 * place.radius_px)) + 1
            disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (seam, seam))
            self.body *= 1 - cv2.dilate(alpha, disc)
        self.body = np.maximum(self.body, alpha)
        core = place.moved(np.zeros(2), _CORE).draw(sprite.alpha, self.side)
        self.core = np.maximum(self.core * self.body * (1 - alpha), core)
        self.cover *= 1 - alpha

    def add_cover(self, sprite: Sprite, place: Place) -> None:
        self.cover = np.maximum(self.cover, self._paint(sprite, place))

    def add_shadow(self, sprite: Sprite, place: Place, blur: float, darkness: Image) -> None:
        """Darken each channel by so much under a sprite. `blur` is a share of its radius."""
        width = 2 * round(blur * place.radius_px) + 1
        shadow = cv2.stackBlur(place.draw(sprite.alpha, self.side), (width, width))
        self.image *= 1 - shaded(np.asarray(shadow, np.float32), darkness)

    def add_reflection(self, sprite: Sprite, place: Place, strength: float) -> None:
        """Mirror a fruit in the glossy floor below it."""
        below = place.moved(np.array([0, 1.85]))
        depth = (np.arange(self.side, dtype=np.float32) - float(place.centre[1])) / place.radius_px
        fading = strength * np.clip(2 - depth, 0, 1)[:, None]
        alpha = cv2.blur(below.draw(sprite.alpha, self.side), (5, 5)) * fading
        self.image = over(self.image, below.draw(sprite.colours, self.side), alpha)

    def _paint(self, sprite: Sprite, place: Place) -> Image:
        sharpening = max(1.0, place.radius_px / sprites.RADIUS_PX)
        alpha = np.clip((place.draw(sprite.alpha, self.side) - 0.5) * sharpening + 0.5, 0, 1)
        self.image = over(self.image, place.draw(sprite.colours, self.side), alpha)
        return alpha

    def outside_px(self, points: Image) -> Image:
        """Return how far each point lies outside the fruit, where pixel k spans k to k + 1."""
        inside = np.pad(self.body > 0.5, 1)
        within, beyond = (
            cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
            for mask in (inside, ~inside)
        )
        distance = np.where(inside, 0.5 - within, beyond - 0.5)
        return np.asarray(
            cv2.remap(distance, points[None] + 0.5, None, cv2.INTER_LINEAR)[0], np.float32
        )

    def pixels(self) -> Pixels:
        return np.asarray(cv2.convertScaleAbs(np.maximum(self.image, 0), alpha=255), np.uint8)


class Stock:
    """Sprites to choose from, since each is slow to draw."""

    def __init__(self, seed: int, peels: int) -> None:
        rng = np.random.default_rng(seed)
        self.fruit = [
            sprites.fruit(peel, rng)
            for peel in (sprites.studio_peel(seed, number) for number in range(peels))
            for _ in range(_SPRITES_PER_PEEL)
        ]
        self.leaves = [sprites.leaf(rng) for _ in range(2 * peels)]
        self.holders = [sprites.holder(rng) for _ in range(peels)]


def random_scene(stock: Stock, side: int, rng: Generator) -> Scene:
    """Return a scene of no fruit, one, a heap or a row, before any camera has seen it."""
    return _scene(stock, side, _places(side, rng), rng)


def lone_fruit(stock: Stock, side: int, radius_px: float, rng: Generator) -> Scene:
    """Return such a scene with one fruit of this size."""
    return _scene(stock, side, [_anywhere(side, radius_px, rng)], rng)


def _scene(stock: Stock, side: int, places: list[Place], rng: Generator) -> Scene:
    ground = background(side, rng)
    first = places[0] if places else _anywhere(side, side * rng.uniform(0.1, 0.35), rng)
    if rng.random() < 0.17:
        centre = first.centre + rng.normal(0, 0.2, 2) * first.radius_px
        ground = with_plate(ground, centre, first.radius_px * rng.uniform(1.15, 2.4), rng)
    scene, lamp = Scene(ground), _Lamp(rng)

    for _ in range(
        rng.choice([0] * 9 + [1, 2, 5]) if places else rng.choice([0, 0, 0, 1, 1, 1, 2])
    ):
        sprite = _one_of(stock.leaves if rng.random() < 0.9 else stock.holders, rng)
        place = _anywhere(side, side * rng.uniform(0.2, 0.55), rng)
        lamp.cast(scene, sprite, place, 0.3)
        scene.add_cover(sprite, place)
    alike = _one_of(stock.fruit, rng) if rng.random() < 0.45 else None  # the hardest to part
    for place in places:
        sprite = alike or _one_of(stock.fruit, rng)
        if len(places) == 1 and rng.random() < 0.12:
            scene.add_reflection(sprite, place, rng.uniform(0.15, 0.6))
        lamp.cast(scene, sprite, place, 1.0 if len(places) < 3 else 0.5)
        scene.add_fruit(sprite, place)
    if places and rng.random() < 0.26:
        kind = stock.leaves if rng.random() < 0.8 else stock.holders
        for _ in range(rng.choice([1, 1, 2, 3])):
            sprite, place = _one_of(kind, rng), _across_limb(places[-1], rng)
            lamp.cast(scene, sprite, place, 0.2)
            scene.add_cover(sprite, place)

    if rng.random() < 0.5:
        light = np.exp(rng.uniform(0, 0.2) * clouds(side, 1, rng))
        if rng.random() < 0.25:  # the shadow of something else
            edge = (slope(side, rng) + 0.2 * clouds(side, 2, rng)) * log_uniform(2, 15, rng)
            light *= 1 - rng.uniform(0.2, 0.6) * np.clip(edge, 0, 1)
        scene.image = shaded(light, scene.image)
    return scene


class _Lamp:
    """The shadows of one scene, which all fall the same way. Peel tints them."""

    def __init__(self, rng: Generator) -> None:
        self._lit = rng.random() < 0.75
        self._offset, self._size = rng.normal(0, 0.16, 2), rng.uniform(0.9, 1.22)
        self._blur = log_uniform(0.05, 0.5, rng)
        tint = rng.uniform(0, 0.2) * np.array([1, rng.uniform(0, 0.6), 0])
        self._darkness = (rng.uniform(0.02, 1) ** 0.5 * (1 - tint)).astype(np.float32)

    def cast(self, scene: Scene, sprite: Sprite, place: Place, height: float) -> None:
        if self._lit:
            shadow = place.moved(height * self._offset, self._size**height)
            scene.add_shadow(sprite, shadow, height * self._blur, self._darkness)


def _one_of(kind: list[Sprite], rng: Generator) -> Sprite:
    return kind[rng.integers(len(kind))]


def _towards(turn: float) -> Point:
    return np.array([math.cos(turn), math.sin(turn)])


def _at(centre: Point, radius_px: float, rng: Generator) -> Place:
    return Place(centre, radius_px, rng.uniform(0, math.tau), math.exp(rng.normal(0.1, 0.17)))


def _anywhere(side: int, radius_px: float, rng: Generator) -> Place:
    spread = max(0.5 * side - 0.8 * radius_px, 0.12 * side) * rng.choice([0.3, 1, 1.3])
    return _at(side / 2 + rng.uniform(-spread, spread, 2), radius_px, rng)


def _across_limb(fruit: Place, rng: Generator) -> Place:
    turn, size = rng.uniform(0, math.tau), rng.uniform(0.45, 1.2)
    centre = fruit.centre + fruit.radius_px * rng.uniform(0.75, 1.1 + 0.5 * size) * _towards(turn)
    return Place(
        centre, size * fruit.radius_px, turn + rng.normal(0, 0.8) + math.pi * rng.integers(2)
    )


def _places(side: int, rng: Generator) -> list[Place]:
    """Lay out fruit from the back to the front."""
    match rng.choice(["none", "one", "close", "heap", "rows"], p=[0.21, 0.42, 0.05, 0.26, 0.06]):
        case "none":
            return []
        case "one":
            radius = rng.uniform(0.2, 0.52) if rng.random() < 0.8 else log_uniform(0.035, 0.2, rng)
            return [_anywhere(side, side * radius, rng)]
        case "close":
            return [_anywhere(side, side * rng.uniform(0.48, 0.68), rng)]
        case "heap":
            places = [_anywhere(side, side * rng.uniform(0.15, 0.42), rng)]
            for _ in range(rng.choice([1, 1, 1, 1, 2, 3, 5])):
                other = places[rng.integers(len(places))]
                radius_px = places[0].radius_px * rng.uniform(0.7, 1.2)
                apart = (radius_px + other.radius_px) * rng.uniform(0.52, 1.08)
                places += _if_free(
                    _at(other.centre + apart * _towards(rng.uniform(0, 7)), radius_px, rng), places
                )
        case _:
            places, radius_px = [], side * log_uniform(0.04, 0.14, rng)
            for y in rng.uniform(0, side, rng.integers(1, 4)):
                xs = np.cumsum(radius_px * rng.uniform(1.5, 3.6, 5)) + rng.uniform(-0.1, 0.4) * side
                for x in xs[xs < side + radius_px]:
                    centre = np.array([x, y + rng.normal(0, 0.2) * radius_px])
                    places += _if_free(_at(centre, radius_px * rng.uniform(0.8, 1.2), rng), places)
    return [places[number] for number in rng.permutation(len(places))]


def _if_free(place: Place, others: list[Place]) -> list[Place]:
    free = all(
        math.dist(place.centre, other.centre) > 0.5 * (place.radius_px + other.radius_px)
        for other in others
    )
    return [place] if free else []
