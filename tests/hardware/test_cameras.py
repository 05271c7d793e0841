"""Cameras with no PLC, through `gradingd attach` and a real service."""

import json
import shutil
import signal
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import tomli_w

from gradingd.config.attach import Camera
from gradingd.drivers.cameras.interface import load_driver
from gradingd.drivers.grabber import Grabber
from gradingd.drivers.plc.registers import Event, Kind
from gradingd.drivers.plc.session import TimedEvent
from gradingd.errors import InputError
from tests.service.running import PROGRAMS, Service, wait_for

FAKE_CAMERA = "arv-fake-gv-camera-0.8"
GIGE = {
    "driver": "aravis",
    "address": "127.0.0.1",
    "pixel_format": "BayerRG8",
    "region": [8, 4, 192, 128],
    "frames_per_s": 30,
    "exposure_us": 500,
    "features": {"GainRaw": 1},
}
FRAMES_TO_WRAP = 135  # it starts at 65,401


def frames_on_the_wire():
    """Count UDP packets, of which a frame has 21 and loses 1%. Commands add a few more."""
    names, counts = (
        row.split()
        for row in Path("/proc/net/snmp").read_text().splitlines()
        if row.startswith("Udp:")
    )
    return int(counts[names.index("OutDatagrams")]) / (21 * 0.99)


@contextmanager
def fake_camera(lost_per_thousand=0):
    pytest.importorskip("gi")
    if not shutil.which(FAKE_CAMERA):
        pytest.skip("needs aravis-tools")
    with subprocess.Popen([FAKE_CAMERA, "-i", "127.0.0.1", "-r", str(lost_per_thousand)]) as camera:
        try:
            yield camera
        finally:
            camera.kill()


def test_gige_frames_are_accounted_for_through_lost_packets_a_wrap_and_an_unplugging(tmp_path):
    config = tmp_path / "camera.toml"
    config.write_text(tomli_w.dumps({"attach": {"cameras": [GIGE]}}))
    command = [PROGRAMS / "gradingd", "attach", "--json", "--config", config]
    with fake_camera(10) as camera, Service("monitor.enabled = false") as service:
        service.start()
        before = frames_on_the_wire()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as attach:
            try:
                wait_for(lambda: frames_on_the_wire() > before + FRAMES_TO_WRAP + 30, 120)
                camera.kill()
                wait_for(lambda: "camera_lost" in service.alarms(), 60)
                with fake_camera(400):
                    wait_for(lambda: "broken_frames" in service.alarms(), 60)
                    assert "camera_lost" not in service.alarms()
                    attach.send_signal(signal.SIGINT)
                    output, _ = attach.communicate(timeout=60)
            finally:
                attach.kill()

    [frames] = (one for one in map(json.loads, output.splitlines()) if one["event"] == "frames")
    assert FRAMES_TO_WRAP < frames["taken"] < 2 * (frames_on_the_wire() - before)
    assert frames["taken"] == sum(frames[fate] for fate in ("sent", "broken", "missing", "shed"))
    assert frames["sent"] > FRAMES_TO_WRAP / 2


def test_gige_camera_takes_software_triggers_and_names_what_it_refuses():
    with fake_camera():
        settings = Camera(**GIGE, trigger="software")
        with closing(Grabber(settings, triggered=True, stale_ns=10**10)) as grabber:
            wait_for(lambda: grabber.is_open, 30)
            asked, answers = [], []

            def has_three_answers():
                """A busy computer can spoil a frame, which then answers no trigger."""
                event = Event(Kind.TRIGGER, 1, 0, len(asked), 0, 0)
                asked.append(TimedEvent(event, 0, time.monotonic_ns()))
                grabber.ask(asked[-1])
                time.sleep(0.3)
                answers.extend(shot for shot in grabber.take() if shot.asked_by)
                return len(answers) >= 3

            wait_for(has_three_answers, 60)
        places = [asked.index(shot.asked_by) for shot in answers]
        assert places == sorted(set(places))
        for shot in answers:
            assert shot.frame.arrived_ns > shot.asked_by.at_ns
            assert shot.frame.pixels.shape == (128, 192, 3) and shot.frame.camera_ns
        for features, cause in (({"Zoom": 2}, "no feature Zoom"), ({"GainAuto": "x"}, "refuses")):
            with pytest.raises(InputError, match=cause):
                load_driver("aravis").open_camera(Camera(**GIGE | {"features": features}), False)
