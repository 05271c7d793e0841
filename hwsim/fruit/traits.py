"""Tables of traits that vary by chance, and the records in which kernels get what was drawn.

In a table, a number is fixed, a pair is a uniform range, and a list of RGB colours stands for
one of them, shifted some way towards another.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Log:
    """A range that is uniform in the logarithm."""

    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Sometimes:
    """Zero, but for a share of draws, which fall in the range."""

    share: float
    low: float
    high: float


type Colours = list[tuple[int, int, int]]
type Trait = float | tuple[float, float] | Log | Sometimes | Colours
type Traits = dict[str, Trait]
type Drawn = dict[str, Any]
type Record = Any  # one item of Records, whose fields kernels read as attributes
type Records = NDArray[np.void]


def draw_one(trait: Trait, rng: Random) -> Any:
    """Return a number or a colour."""
    if isinstance(trait, tuple):
        return rng.uniform(*trait)
    if isinstance(trait, Log):
        return trait.low * (trait.high / trait.low) ** rng.random()
    if isinstance(trait, Sometimes):
        return rng.uniform(trait.low, trait.high) if rng.random() < trait.share else 0.0
    if isinstance(trait, list):
        one, other, shift = rng.choice(trait), rng.choice(trait), rng.random() / 2
        return [a + shift * (b - a) for a, b in zip(one, other, strict=True)]
    return trait


def draw(traits: Traits, rng: Random) -> Drawn:
    """Return a value for every trait."""
    return {name: draw_one(trait, rng) for name, trait in traits.items()}


def pick(weights: Mapping[str, float], rng: Random) -> str:
    """Return one name, with chances in proportion to the weights."""
    return rng.choices(list(weights), list(weights.values()))[0]


def direction(rng: Random) -> NDArray[np.float64]:
    """Return a unit vector that points anywhere."""
    vector = np.array([rng.gauss(), rng.gauss(), rng.gauss()])
    return np.asarray(vector / np.sqrt(vector @ vector))


def record_type(
    traits: Traits, numbers: Iterable[str] = (), vectors: Iterable[str] = ()
) -> np.dtype[np.void]:
    """Return the record that holds a table's traits, and some more fields."""
    shapes = {name: (3,) if isinstance(trait, list) else () for name, trait in traits.items()}
    shapes |= dict.fromkeys(numbers, ()) | dict.fromkeys(vectors, (3,))
    return np.dtype([(name, np.float64, shape) for name, shape in shapes.items()], align=True)


def pack(kind: np.dtype[np.void], rows: Iterable[Drawn]) -> Records:
    """Return drawn values as an array of records."""
    names = kind.names or ()
    return np.array([tuple(row[name] for name in names) for row in rows], kind)
