import mahotas
import numpy as np
import pytest
from scipy import ndimage
from scipy.special import eval_jacobi

from gradingd.capture.views import RADIUS_PX, SIDE_PX
from gradingd.vision.patches import PATCH_RADIUS_MM, sample_patches
from gradingd.vision.stem import stem_inputs
from gradingd.vision.zernike import (
    BASIS,
    DISC,
    ORDER,
    ORDERS,
    PATCH_PX,
    RIM_FADE,
    radial,
    zernike_moments,
)
from tests.vision.literal import ball_views, candidate_at, colour_planes

X, Y = DISC.astype(float)
_NOISE = np.random.default_rng(2).normal(size=(3, SIDE_PX, SIDE_PX))
MOTTLED = np.clip(130 + 300 * ndimage.gaussian_filter(_NOISE, (0, 2.5, 2.5)), 0, 255)
MOTTLED = MOTTLED.astype(np.uint8)


def literal_radial(n, m, r):
    """By way of the Jacobi polynomials, which shares no slip with the sum of factorials."""
    return (-1) ** ((n - m) // 2) * r**m * eval_jacobi((n - m) // 2, m, 0, 1 - 2 * r**2)


def test_radial_polynomials():
    r = np.linspace(0, 1, 50)
    np.testing.assert_allclose(radial(4, 0, r), 6 * r**4 - 6 * r**2 + 1, atol=1e-12)
    for n, m in ORDERS:
        np.testing.assert_allclose(radial(n, m, r), literal_radial(n, m, r), atol=1e-9)


def test_moduli_agree_with_mahotas():
    image = np.random.default_rng(0).uniform(1, 255, (PATCH_PX, PATCH_PX))
    middle = (PATCH_PX - 1) / 2
    samples = image[tuple(np.rint(DISC[::-1] * PATCH_PX / 2 + middle).astype(int))]

    ours = np.hypot(*(BASIS @ samples).reshape(2, -1))

    theirs = mahotas.features.zernike_moments(image, PATCH_PX / 2, ORDER, cm=(middle, middle))
    # mahotas divides by the patch's sum and by pi, and we by the number of samples.
    np.testing.assert_allclose(ours / (np.pi * samples.mean()), theirs, atol=1e-6)


@pytest.mark.parametrize(("u", "v"), [(0, 0), (0.6, 0), (-0.4, 0.55)])
def test_patches_lie_on_the_plane_that_touches_the_peel(u, v):
    views = ball_views(MOTTLED)

    [patch] = sample_patches(views.pixels, views.poses, candidate_at(u, v, 4), DISC)

    # Tip the disc from facing the camera to the sphere's normal, by the shortest turn.
    normal = np.array([u, v, np.sqrt(1 - u * u - v * v)])
    tipped = DISC - np.outer(normal[:2], normal[:2] @ DISC) / (1 + normal[2])
    places = (tipped * PATCH_RADIUS_MM / 36.5 + [[u], [v]]) * RADIUS_PX + (SIDE_PX - 1) / 2
    expected = [ndimage.map_coordinates(plane, places[::-1], float, order=1) for plane in MOTTLED]
    np.testing.assert_allclose(patch, expected, atol=0.5)


@pytest.mark.parametrize("plane", range(3))
def test_moments_are_the_literal_sums_over_a_patch_of_unit_contrast(plane):
    views, candidate = ball_views(MOTTLED), candidate_at(0.2, -0.3)
    [patch] = sample_patches(views.pixels, views.poses, candidate, DISC)

    found = zernike_moments(views, candidate)

    values = colour_planes(patch.astype(float))[plane]
    values = (values - values.mean()) / (values.std() + 0.002) * RIM_FADE
    r, angle = np.hypot(X, Y), np.arctan2(Y, X)
    moments = [
        (n + 1) * np.mean(values * literal_radial(n, m, r) * np.exp(-1j * m * angle))
        for n, m in ORDERS
    ]
    np.testing.assert_allclose(
        found.real[0, plane] + 1j * found.imaginary[0, plane], moments, atol=1e-3
    )


def test_only_what_the_stem_network_reads_survives_a_quarter_turn():
    both = [
        (ball_views(one), candidate_at(0, 0)) for one in (MOTTLED, np.rot90(MOTTLED, axes=(1, 2)))
    ]
    upright, turned = (stem_inputs(*one) for one in both)
    for name in upright:
        np.testing.assert_allclose(turned[name], upright[name], atol=0.01)
    assert abs(zernike_moments(*both[0]).real - zernike_moments(*both[1]).real).max() > 0.5


@pytest.mark.parametrize("degrees", [20, 45, 143])
def test_moduli_of_a_lobed_spot_survive_any_turn(degrees):
    y, x = np.indices((SIDE_PX, SIDE_PX)) - (SIDE_PX - 1) / 2

    def moduli(turn):
        spot = np.exp(-((np.hypot(x, y) / (6 + 2 * np.cos(3 * (np.arctan2(y, x) - turn)))) ** 2))
        views = ball_views([230 - 150 * spot, 140 - 30 * spot, 20 + 0 * spot])
        return stem_inputs(views, candidate_at(0, 0))["moments"][0, 0]

    before, after = moduli(0), moduli(np.radians(degrees))
    assert before[ORDERS.index((5, 3))] > 0.2
    assert np.linalg.norm(after - before) < 0.03 * np.linalg.norm(before)
