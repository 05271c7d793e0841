import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from gradingd.config.attach import Camera
from gradingd.drivers.grabber import Grabber
from gradingd.errors import InputError
from gradingd.streams.video import VideoWriter
from tests.service.running import wait_for


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "belt.mkv"
    with VideoWriter(path, 50) as writer:
        for level in range(0, 200, 20):
            writer.write(np.full((48, 64, 3), (level, 100, 50), np.uint8))
    return path


def grabber(address, **settings):
    return closing(Grabber(Camera(driver="video", address=str(address), **settings), False, 0))


def test_a_file_plays_at_its_own_pace_and_ends(video):
    shots, started_ns = [], time.monotonic_ns()
    with grabber(video, region=(8, 4, 32, 16)) as camera:
        wait_for(lambda: shots.extend(camera.take()) or camera.has_ended, 30)

    frames = [shot.frame for shot in shots]
    assert [(one.number, one.pixels.shape) for one in frames] == [
        (number, (16, 32, 3)) for number in range(1, 11)
    ]
    assert [one.pixels[0, 0, 0] for one in frames] == pytest.approx(range(0, 200, 20), abs=4)
    assert frames[-1].arrived_ns - started_ns >= 180_000_000


def test_a_live_source_that_ends_is_lost_and_opened_again(video):
    with grabber(f"file://{video}") as camera:
        wait_for(lambda: camera.trouble == "its stream ended", 30)
        assert camera.take()[3].frame.pixels[0, 0].tolist() == pytest.approx([60, 100, 50], abs=4)
        wait_for(lambda: camera.counts.taken >= 20, 30)


def test_a_region_outside_the_picture_and_a_missing_file_are_errors(video):
    with grabber(video, region=(40, 0, 32, 16)) as camera, pytest.raises(InputError, match="64×48"):
        wait_for(camera.take, 30)
    with grabber(video.with_stem("none")) as camera, pytest.raises(FileNotFoundError):
        wait_for(camera.take, 30)


@pytest.mark.parametrize("triggered", [False, True])
def test_a_camera_that_sends_nothing_is_silent_unless_it_waits_for_triggers(monkeypatch, triggered):
    polls = []
    device = SimpleNamespace(grab=lambda _: polls.append(time.sleep(0.01)), close=lambda: None)
    monkeypatch.setattr("gradingd.drivers.cameras.video.open_camera", lambda *_: device)
    monkeypatch.setattr("gradingd.drivers.grabber._SILENCE_S", 0.02)

    with closing(Grabber(Camera(driver="video", address="/dev/video0"), triggered, 0)) as camera:
        wait_for(lambda: len(polls) > 3, 30)
        assert camera.is_silent is not triggered
