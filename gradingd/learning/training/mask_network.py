"""The mask network, a small U-Net over one view, and its training."""

import math
from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from gradingd.capture.images import Pixels
from gradingd.capture.views import SIDE_PX, TILE_PX, TILES, Floats
from gradingd.learning.training.examples import Example, require
from gradingd.learning.training.torch_training import Report, export, fit
from gradingd.vision.masks import mask_inputs, unused_edges
from gradingd.vision.tiles import KINDS, STEM

_BATCH_TILES = 36_000  # about 60 views of a frame, or 35 photos
_EPOCHS = 20
_RATE, _DECAY = 0.004, 0.02
# A photo's clean peel counts for more, since real light makes more of it look blemished than a
# studio's does.
_CLEAN_WEIGHT = 1.7
_SOUND_VIEW_CHANCE = 0.3  # against a blemished one, of a frame: the histograms clear most of them
_BEYOND_SEAM_WEIGHT = 0.4
_WIDE_BLEMISH_TILES = 30  # each tile of a wider one counts for less
_AREA_WEIGHT, _AREA_FLOOR_MM2 = 3.0, 12.0
_PRESENCE_WEIGHT = 0.5
_DECISIVENESS = 2.5  # times the log odds that a tile is blemished at all


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2)
    nn.init.kaiming_normal_(convolution.weight, a=0.5)
    return nn.Sequential(convolution, nn.ReLU())


def _split_layer(planes: int, between: int) -> nn.Module:
    """Do a 3×3 layer's work down the columns and then along the rows, for half of its cost."""
    down = nn.Conv2d(planes, between, (3, 1), padding=(1, 0), bias=False)
    along = nn.Conv2d(between, planes, (1, 3), padding=(0, 1))
    nn.init.kaiming_normal_(down.weight, nonlinearity="linear")
    nn.init.kaiming_normal_(along.weight, a=0.5)
    return nn.Sequential(down, along, nn.ReLU())


class MaskNetwork(nn.Module):
    """Gives each tile's share of sound peel and of each of KINDS.

    It reads pixels as differences from the view's own colour. That colour only tells it how strong
    a difference this camera would give, and whether it can be peel at all.

    It says whether a tile is blemished apart from how much of it is. Otherwise a small chance of a
    wide blemish, as under glare, would count as a sure thin one.
    """

    def __init__(self) -> None:
        super().__init__()
        self.camera = nn.Sequential(_layer(4, 24, 1), _layer(24, 16, 1))
        self.gains = nn.Conv2d(16, 3, 1)
        self.tiles = nn.Sequential(_layer(3, 8, 4, 2), _layer(8, 16, 4, 2))
        self.patches = nn.Sequential(_layer(16, 32, 3, 2), _split_layer(32, 24))
        self.regions = nn.Sequential(_layer(32, 48, 3, 2), _split_layer(48, 32))
        self.whole = nn.Sequential(_layer(48 + 16, 48, 1), nn.Conv2d(48, 48, 1))
        self.to_patches = nn.Sequential(_layer(48, 64, 1), nn.Conv2d(64, 32, 1))
        self.to_tiles = nn.Sequential(_layer(32, 48, 1), nn.Conv2d(48, 16, 1))
        last = nn.Conv2d(24, 2 + len(KINDS), 1)
        last.bias = nn.Parameter(torch.tensor([-3.0] + [0.0] * (1 + len(KINDS))))  # most is sound
        each_plane = nn.Conv2d(24, 24, 3, padding=1, groups=24, bias=False)
        nn.init.dirac_(each_plane.weight, groups=24)  # it starts by passing its planes on
        self.classes = nn.Sequential(nn.Sequential(_layer(16, 24, 1), each_plane, nn.ReLU()), last)

    def logits(self, deviations: Tensor, colour: Tensor) -> Tensor:
        """Return planes of tiles: whether each is blemished, how much of it, and by which kind."""
        bright = colour.mean(1, keepdim=True) + 8
        camera = self.camera(torch.cat([3 * (colour / bright - 1), 2 * (bright / 110).log()], 1))
        tiles = self.tiles(deviations * (6 * torch.sigmoid(self.gains(camera)) / bright))
        patches = self.patches(tiles)
        regions = self.regions(patches)
        whole = torch.cat([functional.adaptive_avg_pool2d(regions, 1), camera], 1)
        patches = patches + _doubled(self.to_patches(regions + self.whole(whole)))
        logits: Tensor = self.classes(tiles + _doubled(self.to_tiles(patches)))
        return logits

    def forward(self, deviations: Tensor, colour: Tensor) -> Tensor:
        covered = _covered(self.logits(deviations, colour))
        return torch.cat([1 - covered.sum(1, keepdim=True), covered], 1)


def _covered(logits: Tensor) -> Tensor:
    """Return each tile's share under each of KINDS."""
    # ONNX Runtime's own softmax is five times slower across planes.
    odds = logits[:, 2:].clamp(-30, 30).exp()
    cover = torch.sigmoid(_DECISIVENESS * logits[:, :1]) * torch.sigmoid(logits[:, 1:2])
    return odds * (cover / odds.sum(1, keepdim=True))


def _doubled(planes: Tensor) -> Tensor:
    doubled: Tensor = functional.interpolate(planes, scale_factor=2.0)
    return doubled


class _Lesson(NamedTuple):
    """One view, cut as the cascade cuts it."""

    example: Example
    view: int
    edge: int
    counts: Pixels  # classes × tiles: the pixels under each

    def turned(self, rng: Random) -> tuple[Pixels, Floats]:
        """Return its pixels, and its tiles' shares, weights and areas, in any of eight ways up."""
        views, inner = self.example.views, slice(self.edge, TILES - self.edge)
        middle = slice(self.edge * TILE_PX, SIDE_PX - self.edge * TILE_PX)
        pixels = views.pixels[[self.view], :, middle, middle]
        pixels = self.example.recolour(pixels, rng) if self.example.recolour else pixels
        area_mm2, searched = views.area_mm2[self.view], views.facing[self.view] > 0
        weights = np.where(area_mm2 > 0, 1, _BEYOND_SEAM_WEIGHT * searched)
        if views.count == 1:
            near = cv2.dilate(TILE_PX**2 - self.counts[0], np.ones((3, 3), np.uint8))
            weights = np.where(near, weights, _CLEAN_WEIGHT * weights)
        truth = np.concatenate([self.counts / TILE_PX**2, [weights, area_mm2]], dtype=np.float32)
        down, across, swap = (rng.getrandbits(1) for _ in range(3))
        turned: list[NDArray[Any]] = [
            planes[:, :: 1 - 2 * down, :: 1 - 2 * across].swapaxes(1, 1 + swap)
            for planes in (pixels[0], truth[:, inner, inner])
        ]
        return turned[0], turned[1]


def _loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Return the tiles' cross-entropy, and the error of the areas by which the fruit is graded."""
    shares, weights, area_mm2 = truth[:, :-2], truth[:, -2:-1], truth[:, -1:]
    cover = 1 - shares[:, :1]
    present = (cover > 0).float()
    dilution = (1 + (cover * weights).sum((2, 3), keepdim=True) / _WIDE_BLEMISH_TILES) ** -0.7
    weights = weights * (1 + present * (dilution - 1))
    entropy = functional.binary_cross_entropy_with_logits
    tile_error = (
        _PRESENCE_WEIGHT * entropy(logits[:, :1], present, weights, reduction="sum")
        + entropy(logits[:, 1:2], cover, weights * present, reduction="sum")
        - (weights * shares[:, 1:] * logits[:, 2:].log_softmax(1)).sum()
    )
    # The defects' areas by class and together, and then the stem's.
    found, true = ((each * area_mm2).sum((2, 3)) for each in (_covered(logits), shares[:, 1:]))
    found, true = (
        (torch.cat([each[:, : STEM + 1], each[:, :STEM].sum(1, True)], 1) + _AREA_FLOOR_MM2).log()
        for each in (found, true)
    )
    area_error = functional.smooth_l1_loss(found, true, reduction="sum", beta=0.15)
    return tile_error + _AREA_WEIGHT * area_error


def train_masks(
    examples: Sequence[Example], seed: int, report: Report, steps: int | None = None
) -> bytes:
    """Return the mask network's graph. By default the steps go by the number of views."""
    torch.manual_seed(seed)
    network, rng = MaskNetwork(), Random(seed)
    by_edge: dict[int, list[_Lesson]] = {}
    tiles = np.zeros(len(KINDS), int)
    for example in examples:
        edge = min(unused_edges(example.views.area_mm2))  # square, so that it can be turned
        for view in range(example.views.count):
            counts = (example.cover(view).T * TILE_PX**2).astype(np.uint8).reshape(-1, TILES, TILES)
            by_edge.setdefault(edge, []).append(_Lesson(example, view, edge, counts))
            tiles += np.count_nonzero(counts[1:], axis=(1, 2))
    for kind in range(STEM + 1):
        require(f"tiles of class {KINDS[kind]}", tiles[kind])
    # Views of one size share a pass through the network, and every step has some of each size.
    chances = {
        edge: np.array([_chance(one) for one in lessons]) for edge, lessons in by_edge.items()
    }
    load = sum(each.sum() * (TILES - 2 * edge) ** 2 for edge, each in chances.items())
    sizes = {edge: round(each.sum() * _BATCH_TILES / load) for edge, each in chances.items()}
    ladders = {edge: np.cumsum(each) / each.sum() for edge, each in chances.items() if sizes[edge]}

    def batch_loss() -> Tensor:
        total = torch.zeros(())
        for edge, ladder in ladders.items():
            chosen = ladder[:-1].searchsorted([rng.random() for _ in range(sizes[edge])])
            shown = (by_edge[edge][k].turned(rng) for k in chosen)
            pixels, truth = zip(*shown, strict=True)
            inputs = {
                name: torch.from_numpy(each).contiguous(memory_format=torch.channels_last)
                for name, each in mask_inputs(
                    np.array(pixels), np.arange(len(pixels)), 0, 0
                ).items()
            }
            logits = network.logits(**inputs).contiguous()
            total = total + _loss(logits, torch.from_numpy(np.array(truth)))
        return total / sum(sizes.values())

    steps = steps or math.ceil(_EPOCHS * load / _BATCH_TILES)
    fit(network, batch_loss, steps, _RATE, _DECAY, report)
    blank = {"deviations": torch.zeros(1, 3, SIDE_PX, SIDE_PX), "colour": torch.zeros(1, 3, 1, 1)}
    return export(network, blank, ["shares"], {"deviations": (2, 3)})


def _chance(lesson: _Lesson) -> float:
    sound = not lesson.counts[1:, lesson.example.views.facing[lesson.view] > 0].any()
    return _SOUND_VIEW_CHANCE if sound and lesson.example.views.count > 1 else 1.0
