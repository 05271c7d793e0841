"""Solid textures: a value and its slope at any point in space, so that all views agree.

A voxel holds the value and three slopes as bytes, in the four 16-bit lanes of one integer. One
trilinear look-up then interpolates all four at once.
"""

import numpy as np
from numpy.typing import NDArray

from gradingd.fruit import Vector
from gradingd.kernel import inlined
from hwsim.fruit.vectors import dot

_SIDE = 32  # both volumes then fit the second-level cache
_ROW = _SIDE + 1  # the first layer is repeated, so that a voxel's neighbours never wrap
_LAYER = _ROW * _ROW
_VOXELS_PER_FEATURE = 3.6
_LEVELS_PER_SIGMA = 36.0
_LOW_BYTES = 0x00FF00FF00FF00FF
# An oblique cut through a tiled volume does not repeat.
_SKEW = ((0.7891, -0.4524, 0.4155), (0.5799, 0.7718, -0.2608), (-0.2027, 0.4468, 0.8714))


def _blur(volume: NDArray[np.float64], sigma_voxels: float) -> NDArray[np.float64]:
    squares = np.fft.fftfreq(_SIDE) ** 2
    frequencies = squares[:, None, None] + squares[:, None] + squares
    response = np.exp(-2 * (np.pi * sigma_voxels) ** 2 * frequencies)
    return np.fft.ifftn(np.fft.fftn(volume) * response).real


def _pack(volume: NDArray[np.float64]) -> NDArray[np.int64]:
    slopes = [np.roll(volume, -1, axis) - np.roll(volume, 1, axis) for axis in range(3)]
    packed = np.zeros(volume.shape, np.int64)
    for lane, plane in enumerate([volume, *np.tensordot(np.transpose(_SKEW), slopes, 1)]):
        levels = 128 + _LEVELS_PER_SIGMA * (plane - plane.mean()) / plane.std()
        packed |= levels.round().clip(0, 255).astype(np.int64) << 16 * lane
    return np.pad(packed, (0, 1), "wrap").ravel()


def _volumes() -> NDArray[np.int64]:
    white = np.random.default_rng(0).standard_normal((2, _SIDE, _SIDE, _SIDE))
    # The peaks of band-passed noise keep their distance from each other, as oil glands do.
    band = _blur(white[1], 0.6) - _blur(white[1], 0.9)
    peaks = np.ones(band.shape, bool)
    for shift in np.ndindex(3, 3, 3):
        peaks &= band >= np.roll(band, np.subtract(shift, 1), (0, 1, 2))
    return np.concatenate([_pack(_blur(white[0], 1.05)), _pack(_blur(peaks * band, 0.75))])


_VOLUMES = _volumes()
CLOUDS = 0  # smooth and Gaussian
DOTS = _ROW**3  # separate peaks on a level floor


@inlined
def _blend(one: int, other: int, weight: int) -> int:
    return ((one * (256 - weight) + other * weight) >> 8) & _LOW_BYTES


@inlined
def _along_row(index: int, weight: int) -> int:
    return _blend(_VOLUMES[np.uint64(index)], _VOLUMES[np.uint64(index + 1)], weight)


@inlined
def texture(volume: int, point: Vector, feature_size: float) -> tuple[float, Vector]:
    """Return the value and the slope, each of unit variance, of CLOUDS or DOTS."""
    steps = 256 * _VOXELS_PER_FEATURE / feature_size
    x = int(dot(point, _SKEW[0]) * steps)
    y = int(dot(point, _SKEW[1]) * steps)
    z = int(dot(point, _SKEW[2]) * steps)
    last = _SIDE - 1
    near = volume + (x >> 8 & last) * _LAYER + (y >> 8 & last) * _ROW + (z >> 8 & last)
    far = near + _LAYER
    x, y, z = x & 255, y & 255, z & 255
    lanes = _blend(
        _blend(_along_row(near, z), _along_row(near + _ROW, z), y),
        _blend(_along_row(far, z), _along_row(far + _ROW, z), y),
        x,
    )
    # Each of the three blends rounds down by half a level, and they smooth a tenth away.
    zero, gain = 126.5, 1.1 / _LEVELS_PER_SIGMA
    return ((lanes & 255) - zero) * gain, (
        ((lanes >> 16 & 255) - zero) * gain,
        ((lanes >> 32 & 255) - zero) * gain,
        ((lanes >> 48) - zero) * gain,
    )
