"""Train the finder's network on simulated scenes. This needs PyTorch."""

from itertools import pairwise
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gradingd.capture.finder import LOOK_PX, shrink
from gradingd.capture.images import Pixels
from gradingd.learning.training.torch_training import Report, export, fit
from hwsim.render.camera import random_camera
from hwsim.render.scenes import Stock, random_scene

# At full size:
_PEELS, _SCENES, _STEPS = 400, 20_000, 8_500
_BATCH = 24
_SCENE_PX = 128
_CELLS = LOOK_PX // 2
_WIDTHS = (24, 32, 48)  # from the finest level to the coarsest
_SWAPPED_SHARE = 0.06  # of pictures, have red and blue swapped
# A core is a fruit, and a cover is no defect, only if its chance reaches this somewhere.
_SURE_CORE, _SURE_COVER = 0.85, 0.8


class Examples(NamedTuple):
    pictures: Pixels  # count × LOOK_PX × LOOK_PX × RGB
    maps: Pixels  # count × _CELLS × _CELLS × (body, core, cover), as shares of 255


def train_finder(seed: int, size: float = 1.0, report: Report | None = None) -> bytes:
    """Return a new finder.onnx. `size` scales the work, so that a test can do it all."""
    examples = render_examples(seed, max(round(size * _PEELS), 2), max(round(size * _SCENES), 4))
    return fit_finder(examples, seed, max(round(size * _STEPS), 2), report)


def render_examples(seed: int, peels: int, count: int) -> Examples:
    stock, rng, cameras = Stock(seed, peels), np.random.default_rng([seed, 1]), Random(seed)
    pictures = np.empty((count, LOOK_PX, LOOK_PX, 3), np.uint8)
    maps = np.empty((count, _CELLS, _CELLS, 3), np.uint8)
    for number in range(count):
        scene = random_scene(stock, _SCENE_PX, rng)
        picture = random_camera(cameras, 0.4).take(scene.pixels(), rng)
        pictures[number] = shrink(picture, LOOK_PX, LOOK_PX)
        truth = cv2.merge([scene.body, scene.core, scene.cover])
        maps[number] = np.rint(
            255 * cv2.resize(truth, maps.shape[1:3], interpolation=cv2.INTER_AREA)
        )
    return Examples(pictures, maps)


def fit_finder(examples: Examples, seed: int, steps: int, report: Report | None = None) -> bytes:
    torch.manual_seed(seed)
    rng = np.random.default_rng([seed, 2])
    network = _UNet().to(memory_format=torch.channels_last)

    def batch_loss() -> Tensor:
        pictures, maps = _batch(examples, rng)
        return _loss(network(pictures).contiguous(), maps)

    fit(network, batch_loss, steps, report=report)
    example = {"picture": torch.from_numpy(examples.pictures[:1])}
    return export(
        _Chances(network),
        example,
        ["body", "core", "cover", "sure_core", "sure_cover"],
        {"picture": (1, 2)},
    )


def _layer(
    inputs: int, outputs: int, side: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Module:
    padding = dilation * ((side - stride + 1) // 2)
    convolution = nn.Conv2d(inputs, outputs, side, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _UNet(nn.Module):
    """From pictures to the logits of the three maps, at half their size."""

    def __init__(self) -> None:
        super().__init__()
        finest, *_, coarsest = _WIDTHS
        steps = list(pairwise(_WIDTHS))
        self.first = _layer(3, finest, side=6, stride=4)
        self.down = nn.ModuleList(
            nn.Sequential(_layer(fine, coarse, stride=2), _layer(coarse, coarse))
            for fine, coarse in steps
        )
        self.wide = nn.ModuleList(
            nn.Sequential(_layer(coarsest, coarsest, dilation=2), _layer(coarsest, coarsest))
            for _ in range(2)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in steps[::-1])
        self.up = nn.ModuleList(_layer(fine, fine) for fine, _ in steps[::-1])
        self.last = nn.Sequential(nn.Conv2d(finest, 3 * 4, 1), nn.PixelShuffle(2))

    def forward(self, picture: Tensor) -> Tensor:
        levels = picture.float().permute(0, 3, 1, 2)
        # A dark picture is searched as a bright one is, and refused later by name.
        brightest = levels.amax(dim=(1, 2, 3), keepdim=True)
        features = self.first(levels * (2 / (brightest + 8)) - 1)
        skips = []
        for down in self.down:
            skips.append(features)
            features = down(features)
        for wide in self.wide:
            features = features + wide(features)
        for narrow, up in zip(self.narrow, self.up, strict=True):
            larger = functional.interpolate(narrow(features), scale_factor=2, mode="bilinear")
            features = up(larger + skips.pop())
        logits: Tensor = self.last(features)
        return logits


class _Chances(nn.Module):
    """The graph that is shipped."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, picture: Tensor) -> tuple[Tensor, ...]:
        body, core, cover = self.network(picture).sigmoid().unbind(1)
        return body, core, cover, core > _SURE_CORE, cover > _SURE_COVER


def _batch(examples: Examples, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Return some examples, turned, mirrored and in a slightly different light."""
    chosen = rng.integers(len(examples.pictures), size=_BATCH)
    turns, mirror = int(rng.integers(4)), rng.choice([1, -1])
    pictures, maps = (
        np.ascontiguousarray(np.rot90(each[chosen, ::mirror], turns, (1, 2))) for each in examples
    )
    for picture in pictures:
        mix = np.exp(rng.normal(0, 0.15)) * (np.eye(3) + rng.normal(0, 0.035, (3, 3)))
        picture[:] = cv2.transform(picture, mix[::-1] if rng.random() < _SWAPPED_SHARE else mix)
    return torch.from_numpy(pictures), torch.from_numpy(maps).permute(0, 3, 1, 2).contiguous() / 255


def _loss(logits: Tensor, maps: Tensor) -> Tensor:
    """Cross-entropy that stresses outlines, and Dice's loss, by which a small fruit counts too."""
    body, cover = maps[:, :1], maps[:, 2:]
    nearby = functional.avg_pool2d(body, 3, 1, 1, count_include_pad=False)
    edge = 4 * nearby * (1 - nearby)
    # Peel that is left out is never searched, so it costs more than background that is taken in.
    # A holder can be told from any other bar only where it meets a fruit.
    weights = torch.cat(
        [1 + 5 * edge + 1.5 * nearby**4, 1 + 2 * edge, 0.5 + 1.5 * body + 0.5 * cover], dim=1
    )
    entropy = functional.binary_cross_entropy_with_logits(logits, maps, weights)
    core, true_core = logits[:, 1].sigmoid(), maps[:, 1]
    missed = ((core - true_core) ** 2).sum((1, 2)) / ((core**2 + true_core**2).sum((1, 2)) + 4)
    return 3 * entropy + 0.5 * missed.mean()
