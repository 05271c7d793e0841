import math

import numpy as np
import pytest

from gradingd.capture.images import Label
from gradingd.capture.views import RADIUS_PX
from gradingd.config.settings import Config
from gradingd.learning.training.labelled_streams import has_label_images, read_examples
from gradingd.protocol.machine import BeltReport
from gradingd.streams.inputs import Problems
from gradingd.streams.stream_reader import StreamReader
from gradingd.streams.video import VideoReader
from hwsim.mirrors.chamber import expose
from hwsim.mirrors.impeller import launches
from hwsim.record import record_stream, record_video
from hwsim.rollers.overhead import Overhead
from tests.cli.commands import hwsim
from tests.hwsim.rigs import rig, rollers


def record(machine, path, labels=False, on_fruit=lambda: None):
    record_stream(machine, path, labels, None, on_fruit)
    return path


def test_a_recording_holds_each_lines_frames_with_their_truth(tmp_path):
    machine = rig(count=3, lines=(1, 2), specimens=None, config={"density_g_cm3": 0.6})
    with StreamReader(record(machine, tmp_path / "a.mcap", labels=True)) as reader:
        stored = list(reader.fruit_with_truth())
    assert (list(reader.chambers), reader.warning) == ([1, 2], None)
    assert len({truth.measurements.mass_g for _, truth in stored}) == 6
    for (fruit, truth), launch in zip(stored, launches(machine), strict=True):
        assert (fruit.trigger.line, fruit.trigger.at_ns) == (launch.line, launch.at_ns)
        assert (fruit.capture().frame == expose(machine, launch).pixels).all()
        assert truth.measurements == launch.truth
        assert launch.specimen.crop.density_g_cm3 == 0.6
        assert len(truth.labels) == 1024 * 768
        assert Label.PEEL in truth.labels


def test_a_roller_recording_teaches_with_labels_that_lie_on_its_views(tmp_path):
    path = record(rollers(count=1, crop={"shares": (0, 1, 0)}), tmp_path / "a.mcap", labels=True)
    assert has_label_images(path)
    examples = list(read_examples(path, Config(), Problems()))
    assert len(examples) == 2
    for example in examples:
        areas = (example.labels > 0).sum(axis=(1, 2))
        assert areas == pytest.approx(math.pi * RADIUS_PX**2, rel=0.03)
        assert np.isin(example.labels, (Label.LIGHT, Label.SEVERE)).any()


def test_a_video_holds_every_frame_that_is_not_lost(tmp_path):
    lost = {"kind": "dropped_frames", "share": 1, "start_s": 0.79}
    machine = rollers(lost, count=1)
    record_video(machine, tmp_path / "a.mp4", None, lambda: None)
    with VideoReader(tmp_path / "a.mp4") as reader:
        frames = [frame.pixels for frame in reader.frames()]
    assert len(frames) == 9
    assert np.abs(frames[-1].astype(int) - Overhead(machine, (1, 2)).expose(23).pixels).mean() < 3


def test_faults_are_recorded_and_the_same_seed_gives_the_same_file(tmp_path):
    drift = {"kind": "belt_drift", "ramp_s": 0.1}
    machine = rig(drift, {"kind": "dropped_frames", "share": 1, "start_s": 0.55}, count=2)
    path = record(machine, tmp_path / "a.mcap")
    with StreamReader(path) as reader:
        events = list(reader.events())
    belts = [event for event in events if isinstance(event, BeltReport)]
    assert belts[-1].speed_m_s == pytest.approx(3.4)
    assert [event.packed is None for event in events if event not in belts] == [False, True]
    assert path.read_bytes() == record(machine, tmp_path / "b.mcap").read_bytes()


def test_an_interrupted_recording_leaves_the_old_file(tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    path = tmp_path / "a.mcap"
    path.write_text("precious")
    with pytest.raises(KeyboardInterrupt):
        record(rig(count=3), path, on_fruit=interrupt)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "precious")]


def test_a_ball_of_no_size_is_wrong_usage(tmp_path):
    assert hwsim("record", "--ball-mm=nan", "--out", tmp_path / "a.mcap").status == 2
