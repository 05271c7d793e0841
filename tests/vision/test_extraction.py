import numpy as np
import pytest
from scipy.special import elliprg

from gradingd.capture.body import equatorial_diameter_mm
from gradingd.capture.extraction import extract
from gradingd.capture.images import MirrorCapture
from gradingd.capture.resample import resample
from gradingd.capture.views import POSE, RADIUS_PX, SIDE_PX, TILE_PX, TILES
from tests.vision.literal import CHAMBER, ball_views, ellipsoid_frame, outline_of, spread_of

BODIES = {
    "small sphere": (27.5, 27.5, 27.5),
    "large sphere": (50, 50, 50),
    "oblate": (30, 40, 40),
    "elongated": (35, 35, 45.5),
    "triaxial": (30, 35, 41),
}
OFFSET_MM = (3.1, -2.3, 1.7)
PIXEL_CENTRES = (np.arange(SIDE_PX) + 0.5 - SIDE_PX / 2) / RADIUS_PX
TILE_CENTRES = PIXEL_CENTRES.reshape(TILES, TILE_PX).mean(axis=1)


def surface_mm2(a, b, c):
    return 4 * np.pi * a * b * c * elliprg(a**-2.0, b**-2.0, c**-2.0)


@pytest.fixture(scope="module", params=BODIES)
def body(request):
    semi_axes = BODIES[request.param]
    spread = spread_of(semi_axes, seed=3)
    views, inspection = extract(MirrorCapture(ellipsoid_frame(spread, OFFSET_MM), CHAMBER), 0.9)
    return semi_axes, spread, views, inspection.measurements


def test_outlines_fit_to_a_fifth_of_a_pixel(body):
    _, spread, views, _ = body
    for window, pose in zip(CHAMBER.windows, views.poses, strict=True):
        centre, outline = outline_of(spread, window, OFFSET_MM)
        rows_stay_rows = np.linalg.cholesky(outline[::-1, ::-1])[::-1, ::-1]
        assert pose["centre"] == pytest.approx(centre, abs=0.2)
        assert pose["to_source"] == pytest.approx(rows_stay_rows, abs=0.2)


def test_outline_bridges_dark_rot_and_ignores_a_stalk():
    spread, window = spread_of(BODIES["large sphere"]), CHAMBER.windows[0]
    frame = ellipsoid_frame(spread)
    centre, _ = outline_of(spread, window, (0, 0, 0))
    x, y = centre.astype(int)
    frame[y - 15 : y + 15, x - 130 : x - 105] = 8
    frame[y + 40 : y + 50, x + 100 : x + 145] = (90, 120, 40)

    pose = extract(MirrorCapture(frame, CHAMBER), 1.0)[0].poses[0]

    assert pose["centre"] == pytest.approx(centre, abs=0.2)
    assert pose["to_source"] == pytest.approx(125 * np.eye(2), abs=0.2)


def test_size_is_that_of_the_ellipsoid(body):
    (a, b, c), _, _, measured = body
    assert measured.mass_g == pytest.approx(0.9 * 4 / 3 * np.pi * a * b * c / 1000, rel=0.003)
    assert measured.axis_ratio == pytest.approx(c / a, rel=0.003)
    assert measured.area_scale == pytest.approx(surface_mm2(a, b, c) / (np.pi * 73**2), rel=0.003)
    assert measured.diameter_mm == pytest.approx(2 * b, abs=0.1)


def test_equator_lies_across_the_axis_that_ends_at_the_stem(body):
    (a, b, c), spread, views, measured = body
    _, directions = np.linalg.eigh(spread)
    for axis, length, across in ((0, a, c), (2, c, b)):
        pole_mm = directions[:, axis] * length / measured.area_scale**0.5
        seen = [np.linalg.solve(pose["shape"], pose["axes"].T @ pole_mm) for pose in views.poses]
        view = int(np.argmax([w for _, _, w in seen]))
        nominal_mm = equatorial_diameter_mm(views.poses, view, *seen[view][:2])
        assert nominal_mm * measured.area_scale**0.5 == pytest.approx(2 * across, abs=0.15)


def test_weighted_faces_sum_to_the_surface(body):
    semi_axes, _, views, measured = body
    total_mm2 = views.area_mm2.sum() * measured.area_scale
    assert total_mm2 == pytest.approx(surface_mm2(*semi_axes), rel=0.005)


def test_each_piece_of_peel_goes_to_the_view_that_faces_it_best(body):
    _, spread, views, measured = body
    v, u = np.meshgrid(TILE_CENTRES, TILE_CENTRES, indexing="ij")
    for view, (window, pose) in enumerate(zip(CHAMBER.windows, views.poses, strict=True)):
        # Follow each tile's line of sight to the near side of the body.
        form = np.linalg.inv(pose["axes"].T @ spread @ pose["axes"])
        to_mm = pose["to_source"] * window.mm_per_px
        across = np.stack([u, v], axis=-1)[np.hypot(u, v) < 0.97] @ to_mm.T
        half, rest = across @ form[:2, 2], ((across @ form[:2, :2]) * across).sum(axis=1) - 1
        depth = (np.sqrt(half**2 - form[2, 2] * rest) - half) / form[2, 2]
        normals = np.column_stack([across, depth]) @ form
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        cosine, lead = normals[:, 2], normals[:, 2] - abs(normals[:, :2]).max(axis=1)
        flat_mm2 = np.linalg.det(to_mm) * (TILE_PX / RADIUS_PX) ** 2 / measured.area_scale

        facing, area_mm2 = (m[view][np.hypot(u, v) < 0.97] for m in (views.facing, views.area_mm2))
        assert facing[lead > -0.1] == pytest.approx(cosine[lead > -0.1], abs=0.003)
        assert area_mm2[lead > 0.1] == pytest.approx(flat_mm2 / cosine[lead > 0.1], rel=0.005)
        assert not area_mm2[lead < -0.1].any()


def test_a_sphere_has_six_equal_faces():
    faces_mm2 = ball_views().area_mm2.sum(axis=(1, 2))
    assert faces_mm2 == pytest.approx([np.pi * 73**2 / 6] * 6, rel=0.005)


@pytest.mark.parametrize(
    ("centre", "to_source", "gains", "reach"),
    [
        ((150.3, 120.6), [[90.2, 11.7], [0, 101.4]], (1, 1, 1), 0.97),
        ((140.9, 130.2), [[41.3, -6.1], [0, 37.9]], (1.25, 0.75, 3.5), 0.97),
        ((250.4, 220.7), [[70.6, 3.3], [0, 66.2]], (1, 1, 1), 2.0),  # past the last pixel
        ((30.1, 20.2), [[70.6, -3.3], [0, 66.2]], (1, 1, 1), 2.0),  # before the first
    ],
)
def test_resampling_averages_the_four_nearest_pixels(centre, to_source, gains, reach):
    image = np.random.default_rng(0).integers(0, 256, (251, 301, 3), np.uint8)
    poses, out = np.zeros(1, POSE), np.zeros((1, 3, SIDE_PX, SIDE_PX), np.uint8)
    poses["centre"], poses["to_source"] = centre, to_source

    resample(image, poses, np.array(gains, np.float32), reach, out)

    v, u = np.meshgrid(PIXEL_CENTRES, PIXEL_CENTRES, indexing="ij")
    v = np.clip(v, -0.99 * reach, 0.99 * reach)
    u = np.clip(u, -np.sqrt(reach**2 - v**2), np.sqrt(reach**2 - v**2))
    places = np.stack([u, v], axis=-1) @ np.transpose(to_source) + centre - 0.5
    x, y = np.moveaxis(np.clip(np.floor(places), 0, (299, 249)).astype(int), -1, 0)
    mean = np.mean([image[y + dy, x + dx] for dy in (0, 1) for dx in (0, 1)], axis=0)
    wrong = abs(out[0].transpose(1, 2, 0) - np.minimum(mean * gains, 255)) > 0.5 + max(gains) / 2
    # Fixed-point steps pick the next pixel where a place is within a hair of it.
    on_a_line = abs(places[..., 0] - np.rint(places[..., 0])) < 0.005
    assert not wrong[~on_a_line].any()
