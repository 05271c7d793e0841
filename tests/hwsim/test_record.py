import subprocess
import sys

import pytest

from gradingd.capture.images import Label
from gradingd.protocol.machine import BeltReport
from gradingd.streams.stream_reader import StreamReader
from hwsim.mirrors.chamber import expose
from hwsim.mirrors.impeller import launches
from hwsim.record import record_stream
from tests.hwsim.rigs import rig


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
    command = [sys.executable, "-m", "hwsim", "record", "--ball-mm=nan"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 2
