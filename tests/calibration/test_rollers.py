from functools import cache

import cv2
import numpy as np
import pytest

from gradingd.calibration.frames import ChainFrame, chain_frames
from gradingd.calibration.rollers import measure_rollers
from gradingd.config.rollers import RollerRig
from gradingd.config.settings import Config, load_config
from gradingd.errors import InputError
from gradingd.streams.inputs import Problems
from gradingd.streams.stream_format import CameraCalibration
from gradingd.streams.stream_writer import StreamWriter
from gradingd.streams.video import VideoWriter
from hwsim.rig import Rig
from hwsim.rollers.recording import messages
from hwsim.scenario import Scenario
from tests.capture.rolled import Run
from tests.cli.commands import gradingd
from tests.drawn import ellipse

OTHER_CAMERA = {
    "width": 560,
    "height": 800,
    "mm_per_px": 0.7,
    "distance_mm": 800,
    "travel": "-y",
    "lines_px": [90, 270, 460],
    "offset_mm": 22,
    "turn_deg": -55,
}


@cache
def ball_frames():
    run = Run(seed=1, count=1, camera=OTHER_CAMERA, ball_mm=60, seat_error_mm=1)
    tint = np.diag([1.08, 1, 0.78])
    return [ChainFrame(str(k), cv2.transform(each, tint), k / 3) for k, each in run.frames.items()]


def test_a_few_balls_give_the_lens_the_lines_and_the_gains():
    rig = measure_rollers(ball_frames(), 60, RollerRig(), pytest.fail)

    camera = rig.camera
    assert (camera.width, camera.height, camera.travel) == (560, 800, "-y")
    assert camera.mm_per_px == pytest.approx(0.7, rel=0.005)
    assert camera.distance_mm == pytest.approx(800, rel=0.1)
    assert camera.lines_px == pytest.approx((90, 270, 460), abs=2)
    assert camera.offset_mm == pytest.approx(22, abs=2)
    assert camera.gains == pytest.approx((1 / 1.08, 1, 1 / 0.78), rel=0.02)
    assert camera.turn_deg == 72
    assert "on 3 of the camera's lines" in rig.doubts[-1]


def test_a_stream_of_a_ball_calibrates_the_camera_that_recorded_it(tmp_path):
    true = OTHER_CAMERA | {"width": 200, "lines_px": [110]}
    scenario = Scenario.model_validate({"rollers": {"seat_error_mm": 0.5}})
    stream, out = tmp_path / "ball.mcap", tmp_path / "rig.toml"
    rig = Rig(Config(kind="rollers", camera=true), scenario, seed=1, count=1)
    # The stream must not give the answer away, so it declares the reference camera.
    with StreamWriter(
        stream, CameraCalibration((((1,), RollerRig()),), rig.config.encoder)
    ) as writer:
        for message in messages(rig, False, 60, lambda: None):
            writer.write(message() if callable(message) else message)

    assert gradingd("calibrate", stream, "--ball-mm=60", "--out", out).status == 0

    config = load_config(out)
    assert (config.kind, config.camera.travel, config.camera.height) == ("rollers", "-y", 800)
    assert config.camera.mm_per_px == pytest.approx(0.7, rel=0.01)
    assert config.camera.lines_px == pytest.approx((110,), abs=2)
    assert config.camera.offset_mm == pytest.approx(22, abs=2)
    assert out.with_suffix(".png").is_file()


def test_a_large_video_is_measured_in_the_pixels_of_its_camera(tmp_path):
    with VideoWriter(tmp_path / "ball.mp4", 10) as video:
        video.write(np.zeros((96, 2448, 3), np.uint8))
    [frame] = chain_frames([tmp_path / "ball.mp4"], 0.1, Problems())
    assert frame.pixels.shape == (96, 2448, 3)


def test_marks_on_a_ball_give_the_turn():
    camera = OTHER_CAMERA | {"width": 200, "lines_px": [100]}
    run = Run(seed=4, count=1, camera=camera, slip_pct=0)  # a roundish fruit does for one
    [true] = run.truth.values()
    frames = [ChainFrame(str(k), each) for k, each in run.frames.items()]

    rig = measure_rollers(frames, 73 * true.truth.measurements.area_scale**0.5, RollerRig(), print)

    assert rig.camera.turn_deg == pytest.approx(-55, rel=0.1)


def test_what_the_frames_cannot_tell_stays_as_it_was_and_is_named():
    rng = np.random.default_rng(0)
    frames = [
        ChainFrame("", (150 * ball + rng.integers(0, 6, (200, 300, 3))).astype(np.uint8))
        for x in range(70, 240, 20)
        for ball in [ellipse((300, 200), (x, 100), (50, 50))[..., None] < 1]
    ]
    rig = measure_rollers(frames, 73, RollerRig(), pytest.fail)

    assert rig.camera.mm_per_px == pytest.approx(0.73, rel=0.01)
    for kept in ("stays 1000 mm", "offset_mm stays 0", "turn_deg stays 72"):
        assert any(kept in each for each in rig.doubts)


def askew(frames):
    turn = cv2.getRotationMatrix2D((280, 400), 8, 1)
    return [each._replace(pixels=cv2.warpAffine(each.pixels, turn, (560, 800))) for each in frames]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda frames: frames[:1], "no frame shows a whole ball"),
        (lambda frames: [frames[20]] * 5, "does not move"),
        (lambda frames: askew(frames[18:24]), "8° askew"),
    ],
)
def test_frames_that_cannot_calibrate_are_refused_by_their_cause(spoil, cause):
    with pytest.raises(InputError, match=cause):
        measure_rollers(spoil(ball_frames()), 60, RollerRig(), pytest.fail)
