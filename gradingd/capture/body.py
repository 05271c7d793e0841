"""The fruit as an ellipsoid: its size, and how each view's tiles lie on it.

An ellipsoid is held as its spread, the 3×3 matrix whose eigenvalues are its squared semi-axes.
A silhouette is a 2×2 block of that matrix, so views along three axes give all of it.
"""

import math

import numpy as np
from numba import float32, float64, int64

from gradingd.capture.silhouette import WINDOW
from gradingd.capture.views import POSE, RADIUS_PX, TILE_PX, TILES, Doubles, Floats, Records
from gradingd.fruit import NOMINAL_SURFACE_MM2, Measurements
from gradingd.kernel import inlined, kernel, reads, single, writes

Triple = tuple[float, float, float]

_THOMSEN = 1.6075
_BETWEEN_SIDES_MM = 1000.0
TILE_STEP = TILE_PX / RADIUS_PX  # in u and v
# Near a seam, as differences between two views' cosines: how far both views share the peel, and
# how far a view is searched beyond its share, so that it sees a stem on the seam whole.
SEAM_BLEND = 0.05
SEAM_MARGIN = 0.2


def area_scale(semi_axes: Triple) -> float:
    """Return an ellipsoid's surface over that of the nominal fruit, by Thomsen's formula."""
    a, b, c = (axis**_THOMSEN for axis in semi_axes)
    surface: float = 4 * math.pi * ((a * b + a * c + b * c) / 3) ** (1 / _THOMSEN)
    return surface / NOMINAL_SURFACE_MM2


def measure_body(semi_axes_mm: Triple, density_g_cm3: float, brightness: float) -> Measurements:
    """Return the size of a fruit with these semi-axes, which are in rising order."""
    short, middle, long = semi_axes_mm
    # Until the stem is found, the polar axis is taken to be the one least like the other two.
    equatorial = long if long - middle <= middle - short else middle
    return Measurements(
        diameter_mm=2 * equatorial,
        mass_g=4 / 3 * math.pi * short * middle * long / 1000 * density_g_cm3,
        area_scale=area_scale(semi_axes_mm),
        axis_ratio=long / short,
        brightness=brightness,
    )


@kernel(reads(POSE, 1), reads(WINDOW, 1), writes(float64, 2))
def fit_spread(poses: Records, windows: Records, spread: Doubles) -> float:
    """Fill in the spread in mm², and return the largest relative disagreement between views."""
    seen = np.zeros((len(poses), 3, 3))
    for view in range(len(poses)):
        axes, to_source = windows[view]["axes"], poses[view]["to_source"]
        in_mm = np.zeros((3, 2))
        for i, j, k in np.ndindex(3, 2, 2):
            in_mm[i, j] += axes[i, k] * to_source[k, j] * windows[view]["mm_per_px"]
        for i, j, k in np.ndindex(3, 3, 2):
            seen[view, i, j] += in_mm[i, k] * in_mm[j, k]
    for i, j in np.ndindex(3, 3):
        spread[i, j] = seen[:, i, j].sum() / (4 if i == j else 2)
    worst = 0.0
    for view, i in np.ndindex(len(poses), 3):
        if seen[view, i, i] > 0:
            worst = max(worst, float(abs(np.sqrt(seen[view, i, i] / spread[i, i]) - 1)))
    return worst


@kernel(reads(float64, 2))
def squared_semi_axes(spread: Doubles) -> Triple:
    """Return the eigenvalues in rising order, by the cubic's trigonometric solution."""
    mean = np.trace(spread) / 3
    d = spread - mean * np.eye(3)
    size = np.sqrt((d * d).sum() / 6) + 1e-12
    determinant = d[0, 0] * d[1, 1] * d[2, 2] + 2 * d[0, 1] * d[1, 2] * d[0, 2]
    determinant -= d[0, 0] * d[1, 2] ** 2 + d[1, 1] * d[0, 2] ** 2 + d[2, 2] * d[0, 1] ** 2
    angle = np.arccos(min(max(determinant / (2 * size**3), -1.0), 1.0)) / 3
    low, high = 2 * size * np.cos(angle + 2 * np.pi / 3), 2 * size * np.cos(angle)
    return mean + low, mean - low - high, mean + high


@inlined
def tile_centre(tile: float) -> float:
    """Return the u or v of a tile's column or row."""
    return (tile + (1 - TILES) / 2) * TILE_STEP


@inlined
def normal(shape: Floats, u: float, v: float, w: float) -> Triple:
    """Return the outward unit normal at a point of the peel, in its view's axes."""
    z = w / shape[2, 2]
    x = (u - shape[2, 0] * z) / shape[0, 0]
    y = (v - shape[2, 1] * z - shape[0, 1] * x) / shape[1, 1]
    length = np.sqrt(x * x + y * y + z * z)
    return x / length, y / length, z / length


@inlined
def flat_tile_mm2(pose: np.void) -> float:
    """Return the area of a tile that faces the camera."""
    return float(pose["shape"][0, 0] * pose["shape"][1, 1] * TILE_STEP**2)


@inlined
def position_mm(pose: np.void, u: float, v: float) -> Triple:
    """Return a point of the peel in its view's axes."""
    shape, w = pose["shape"], np.sqrt(max(1 - u * u - v * v, 0.0))
    depth = shape[2, 0] * u + shape[2, 1] * v + shape[2, 2] * w
    return shape[0, 0] * u + shape[0, 1] * v, shape[1, 1] * v, depth


@inlined
def is_registered(pose: np.void) -> bool:
    """Tell whether it is known how a view lies to the others, and how deep the body is."""
    axes = pose["axes"]
    return bool(axes[0, 0] != 0 or axes[0, 1] != 0 or axes[0, 2] != 0)


@inlined
def side_of(poses: Records, view: int) -> int:
    """Return a number that registered views share. Any other view is a side by itself."""
    return 0 if is_registered(poses[view]) else 1 + view


@inlined
def on_peel(poses: Records, view: int, u: float, v: float) -> Triple:
    """Return a point of a view in mm, in axes that all views of its side share.

    Separate sides lie far apart, so nothing on one is ever near to anything on another.
    """
    axes, (x, y, z) = poses[view]["axes"], position_mm(poses[view], u, v)
    side = side_of(poses, view)
    if side:
        return x + side * _BETWEEN_SIDES_MM, y, z
    return (
        axes[0, 0] * x + axes[0, 1] * y + axes[0, 2] * z,
        axes[1, 0] * x + axes[1, 1] * y + axes[1, 2] * z,
        axes[2, 0] * x + axes[2, 1] * y + axes[2, 2] * z,
    )


@inlined
def _set_shape(pose: np.void, spread: Doubles) -> None:
    """Factor the spread, seen along the view's axes, so that rows stay rows."""
    axes, shape, seen = pose["axes"], pose["shape"], np.zeros((3, 3))
    for i, j, k, m in np.ndindex(3, 3, 3, 3):
        seen[i, j] += axes[k, i] * spread[k, m] * axes[m, j]
    shape[1, 1] = np.sqrt(seen[1, 1])
    shape[0, 1], shape[2, 1] = seen[0, 1] / shape[1, 1], seen[2, 1] / shape[1, 1]
    shape[0, 0] = np.sqrt(seen[0, 0] - shape[0, 1] ** 2)
    shape[2, 0] = (seen[2, 0] - shape[2, 1] * shape[0, 1]) / shape[0, 0]
    shape[2, 2] = np.sqrt(seen[2, 2] - shape[2, 0] ** 2 - shape[2, 1] ** 2)


@inlined
def claim(cosine: float, best: float) -> float:
    """Return a view's weight on a piece of peel, given its cosine and the best view's."""
    return max(single(1) + (cosine - best) * single(1 / SEAM_BLEND), single(0))


@kernel(
    reads(float64, 2), reads(WINDOW, 1), writes(POSE, 1), writes(float32, 3), writes(float32, 3)
)
def cut_unique_regions(
    spread: Doubles, windows: Records, poses: Records, facing: Floats, area_mm2: Floats
) -> None:
    """Give each piece of peel to the view that faces it best, weighted by 1 / cos θ.

    On a sphere these regions are the projected faces of a cube (Recce et al., section 2.2).
    """
    for view in range(len(poses)):
        pose = poses[view]
        for i, j in np.ndindex(3, 3):  # to assign one array to another takes 2 s more to compile
            pose["axes"][i, j] = windows[view]["axes"][i, j]
        _set_shape(pose, spread)
        shape, flat = pose["shape"].copy(), single(flat_tile_mm2(pose))
        cosines, areas = facing[view].reshape(-1), area_mm2[view].reshape(-1)
        for tile in range(TILES * TILES):
            u, v = single(tile_centre(tile % TILES)), single(tile_centre(tile // TILES))
            x, y, z = normal(shape, u, v, np.sqrt(max(single(1) - u * u - v * v, single(1e-6))))
            best = max(abs(x), abs(y), z)
            share = claim(z, best) / (claim(abs(x), best) + claim(abs(y), best) + claim(z, best))
            cosines[tile] = z if z > best - single(SEAM_MARGIN) else single(0)
            areas[tile] = flat * share / z


@kernel(reads(POSE, 1), int64, float64, float64)
def equatorial_diameter_mm(poses: Records, view: int, u: float, v: float) -> float:
    """Return the largest diameter across the axis that ends at the stem, at (u, v) in a view."""
    pole, across = position_mm(poses[view], u, v), poses[view]["shape"].astype(np.float64)
    pole_mm2 = pole[0] ** 2 + pole[1] ** 2 + pole[2] ** 2
    for j in range(3):
        along = (
            pole[0] * across[0, j] + pole[1] * across[1, j] + pole[2] * across[2, j]
        ) / pole_mm2
        for i in range(3):
            across[i, j] -= pole[i] * along
    trace = squares = 0.0
    for i, j in np.ndindex(3, 3):
        entry = across[i, 0] * across[j, 0] + across[i, 1] * across[j, 1]
        entry += across[i, 2] * across[j, 2]
        trace, squares = trace + entry * (i == j), squares + entry * entry
    # The larger of two eigenvalues, from their sum and the sum of their squares.
    return float(2 * np.sqrt((trace + np.sqrt(max(2 * squares - trace * trace, 0.0))) / 2))
