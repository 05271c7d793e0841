"""What a lens, a sensor and a camera's software do to a picture."""

from random import Random
from typing import Annotated

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from gradingd.capture.images import Pixels
from gradingd.config.table import Table
from hwsim.fruit.traits import Log, Sometimes, Traits, draw, pick

Gain = Annotated[float, Field(ge=0.2, le=5)]

_TO_GREY = np.tile([0.3, 0.59, 0.11], (3, 1))
# How a bare sensor's broad filters mix the colours that a display keeps apart.
_FILTER_OVERLAP = np.array([[0.62, 0.33, 0.05], [0.2, 0.65, 0.15], [0.12, 0.23, 0.65]])
_PEEL_LEVEL = 0.8  # the exposure holds this level, whatever the tone curve
_PEEL_LIGHT = np.array([0.8, 0.35, 0.01])  # and it holds the brightest colour of peel


class Camera(Table):
    """The defaults leave a picture as it was drawn."""

    crosstalk: float = Field(default=0.0, ge=0, le=1)  # 1 is a sensor with no colour correction
    white_balance: tuple[Gain, Gain, Gain] = (1.0, 1.0, 1.0)  # times the pixel values
    gamma: float = Field(default=2.0, ge=0.5, le=4)  # 1 is linear
    contrast: float = Field(default=0.0, ge=0, le=1)  # the strength of an S-shaped tone curve
    saturation: float = Field(default=1.0, ge=0, le=2)
    flare: float = Field(default=0.0, ge=0, le=0.5)  # a veil, as a share of white
    resolution: float = Field(default=1.0, ge=0.1, le=1)  # as a share of the picture's
    bayer: bool = False
    noise: float = Field(default=0.0, ge=0, le=30)  # σ, in levels
    sharpening: float = Field(default=0.0, ge=0, le=3)
    jpeg_quality: int = Field(default=0, ge=0, le=100)  # 0 is lossless

    def take(self, pixels: Pixels, rng: np.random.Generator) -> Pixels:
        """Return the picture that this camera gives of a drawn one, at the same size."""
        return self.sample(self.tone(pixels), rng)

    def sample(self, pixels: Pixels, rng: np.random.Generator) -> Pixels:
        """Do what touches the detail: resolution, noise, Bayer sampling, sharpening and JPEG."""
        height, width = pixels.shape[:2]
        size = (max(round(width * self.resolution), 4), max(round(height * self.resolution), 4))
        image = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        if self.noise:
            grain = rng.standard_normal(image.shape[:2] + (1,) * self.bayer, np.float32)
            grain = grain if self.bayer else np.dstack([grain, grain[::-1], grain[:, ::-1]])
            image = cv2.convertScaleAbs(np.maximum(image + self.noise * grain, 0))
        if self.bayer:
            mosaic = image[..., 1].copy()
            mosaic[::2, ::2], mosaic[1::2, 1::2] = image[::2, ::2, 0], image[1::2, 1::2, 2]
            image = cv2.cvtColor(mosaic, cv2.COLOR_BayerRGGB2RGB)
        if amount := self.sharpening:
            image = cv2.addWeighted(
                image, 1 + amount, cv2.GaussianBlur(image, (5, 5), 1.1), -amount, 0
            )
        if self.jpeg_quality:
            options = [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality]
            _, data = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)
            image = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB))
        return np.asarray(
            cv2.resize(image, (width, height), interpolation=cv2.INTER_CUBIC), np.uint8
        )

    def tone(self, pixels: Pixels) -> Pixels:
        """Do what touches the colours."""
        # Drawn values go with the square root of light.
        light = cv2.LUT(pixels, np.linspace(0, 1, 256, dtype=np.float32) ** 2)
        filters = _towards(_FILTER_OVERLAP, self.crosstalk)
        filters *= _PEEL_LIGHT.max() / (filters @ _PEEL_LIGHT).max()
        root = cv2.convertScaleAbs(cv2.sqrt(cv2.transform(light, filters)), alpha=255)
        levels = np.linspace(0, 1, 256)[:, None]
        curve = _PEEL_LEVEL * (levels / _PEEL_LEVEL) ** (2 / self.gamma)
        # A curve that would stop short of white is bent up to it, as a highlight still clips.
        curve = np.minimum((curve + max(1 - curve.max(), 0) * levels**8) * self.white_balance, 1)
        curve += self.contrast * curve * (1 - curve) * (2 * curve - 1)
        curve += self.flare * (1 - curve)
        toned = cv2.LUT(root, np.rint(255 * curve).astype(np.uint8)[None])
        return np.asarray(cv2.transform(toned, _towards(_TO_GREY, 1 - self.saturation)), np.uint8)


def _towards(matrix: NDArray[np.float64], share: float) -> NDArray[np.float64]:
    return np.eye(3) + share * (matrix - np.eye(3))


_ANY: Traits = {
    "flare": Sometimes(0.4, 0.0, 0.2),
    "resolution": Sometimes(0.5, 0.0, 1.0),  # how far towards the lowest
    "noise": Log(0.4, 3.5),
}
# `imbalance` is the scatter of each colour's gain.
_KINDS: dict[str, Traits] = {
    "industrial": {
        "crosstalk": (0.3, 1.0),
        "imbalance": 0.08,
        "gamma": Log(0.8, 1.3),
        "saturation": (0.8, 1.15),
        "bayer": 0.7,
        "sharpening": Sometimes(0.2, 0.2, 0.8),
        "jpeg_quality": Sometimes(0.25, 45, 96),
    },
    "consumer": {
        "crosstalk": Sometimes(0.2, 0.0, 0.1),
        "imbalance": 0.04,
        "gamma": Log(1.6, 2.4),
        "contrast": Sometimes(0.6, 0.0, 0.45),
        "saturation": (0.9, 1.25),
        "flare": Sometimes(0.25, 0.0, 0.1),
        "bayer": 0.1,
        "sharpening": Sometimes(0.6, 0.2, 1.2),
        "jpeg_quality": Sometimes(0.8, 45, 96),
    },
    "badly set": {
        "crosstalk": Sometimes(0.2, 0.0, 0.2),
        "imbalance": 0.09,
        "gamma": Log(1.1, 3.1),
        "contrast": Sometimes(0.4, 0.0, 0.45),
        "saturation": (0.55, 1.2),
        "bayer": 0.3,
        "sharpening": Sometimes(0.4, 0.2, 1.2),
        "jpeg_quality": Sometimes(0.6, 40, 90),
    },
}
_KIND_SHARES = {"industrial": 0.28, "consumer": 0.37, "badly set": 0.35}


def random_camera(rng: Random, lowest_resolution: float = 0.6) -> Camera:
    """Return any camera: linear or tone-curved, pale or vivid, and with any white balance."""
    drawn = draw(_ANY | _KINDS[pick(_KIND_SHARES, rng)], rng)
    imbalance = drawn.pop("imbalance")
    drawn["white_balance"] = tuple(rng.lognormvariate(0, imbalance) for _ in range(3))
    drawn["resolution"] = 1 - drawn["resolution"] * (1 - lowest_resolution)
    drawn["bayer"] = rng.random() < drawn["bayer"]
    drawn["jpeg_quality"] = int(drawn["jpeg_quality"])
    return Camera(**drawn)
