"""One running service, used by feeders, operators, and a machine of plain pyzmq and msgpack."""

import json
import re
import stat
import subprocess
import sys
import time
from pathlib import Path

import msgpack
import numpy as np
import pytest
import tomli_w
import zmq
from PIL import Image

from gradingd.capture.images import MirrorCapture
from gradingd.config.chamber import Chamber
from gradingd.fruit import Reason
from gradingd.protocol.link import Link
from gradingd.protocol.machine import BeltReport, Decided, Hello, StopFeeding, ValveCommand
from gradingd.streams.stream_reader import StreamReader
from gradingd.streams.video import VideoWriter
from hwsim.fruit.body import grow
from hwsim.render.optics import Conditions, render
from tests.calibration.rigs import OTHER_RIG, frames
from tests.drawn import drawn_fruit
from tests.service.running import PROGRAMS, Machine, Service, capture, gradingd, wait_for

MEASURED = ("grade", "lane", "diameter_mm", "mass_g", "defect_pct", "marks", "source")


@pytest.fixture(scope="module")
def service():
    config = "service.workers = {camera = 2, neuro = 2}\nrecords.record_streams = true"
    with Service(config + "\nrecords.reserve_mb = 0") as service:
        yield service.start()


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    path = tmp_path_factory.mktemp("stream") / "fruit.mcap"
    subprocess.run(
        [PROGRAMS / "hwsim", "record", "--count=24", "--seed=9", "--out", path], check=True
    )
    return path


def measured(events):
    return [[event[key] for key in MEASURED] for event in events if event["event"] == "decision"]


def graded_offline(path):
    return measured(map(json.loads, gradingd("grade", path, "--json").stdout.splitlines()))


def test_feed_and_the_replay_of_its_recording_give_the_same_grades_as_grade(service, stream):
    result = gradingd("feed", stream, "--speed", 2, "--lot", "same")

    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("Fed 24 fruit")
    expected = graded_offline(stream)
    assert len({row[0] for row in expected}) > 1
    assert measured(service.decisions(24, lot="same")) == expected
    [recording] = service.state.rglob("*same*.mcap")
    wait_for(lambda: graded_offline(recording) == expected, 60)


def test_feed_plays_a_folder_of_photos_and_names_the_unreadable(service, tmp_path):
    for name, spots in [("a2.png", ()), ("a10.jpg", [(200, 150, 25, (70, 45, 25))])]:
        Image.fromarray(drawn_fruit(spots=spots)).save(tmp_path / name)
    (tmp_path / "a5.jpg").write_text("not a photo")
    result = gradingd("feed", tmp_path, "--lot", "photos", "--line", 200, "--json")

    assert result.returncode == 1 and "a5.jpg" in result.stderr
    assert json.loads(result.stdout.splitlines()[-1])["fruit"] == 2
    assert measured(service.decisions(2, lot="photos", line=200)) == graded_offline(tmp_path)


def test_feed_plays_a_folders_video_and_its_views(service, tmp_path):
    (tmp_path / "views").mkdir()
    for number in range(7):
        Image.fromarray(drawn_fruit()).save(tmp_path / "views" / f"{number}.bmp")
    with VideoWriter(tmp_path / "belt.mp4", 30) as out:
        for x in range(-80, 500, 12):
            spot = (x, 150, 15, (70, 45, 25))
            out.write(drawn_fruit(centre=(x, 150), half_axes=(70, 68), spots=[spot]))

    options = ("--views", "--mm-per-px=0.4", "--speed=1000", "--lot=video", "--line=201")
    result = gradingd("feed", tmp_path, *options)

    assert (result.returncode, result.stdout[:11]) == (0, "Fed 2 fruit")
    filmed, viewed = service.decisions(2, lot="video")
    assert filmed["diameter_mm"] == pytest.approx(56, abs=2) and filmed["defect_count"] == 1
    left = -80 + 12 * filmed["frames"][0] - 70
    assert filmed["box"] == pytest.approx([left, 82, 140, 136], abs=3)
    assert viewed["source"] == str(tmp_path / "views")
    assert "lost_frames" not in service.alarms()


def test_a_link_ends_the_frames_of_each_of_its_cameras(service):
    with Link(Hello((202, 203), 2, frames="camera", ejects=False)) as link:
        for line in (202, 203):
            link.send_frame(line, 0, time.monotonic_ns(), drawn_fruit())
        decided = [each for each in link.finish() if isinstance(each, Decided)]

    assert sorted(each.line for each in decided) == [202, 203]


def test_feed_of_a_cut_off_stream_plays_every_whole_fruit(service, stream, tmp_path):
    cut = tmp_path / "cut.mcap"
    cut.write_bytes(stream.read_bytes()[: stream.stat().st_size // 7])
    result = gradingd("feed", cut, "--lot", "cut")

    assert "cut off after 3 whole fruit" in result.stderr
    assert len(service.decisions(3, lot="cut")) == 3


def test_taken_line_is_refused_until_its_feeder_is_killed(service, stream):
    command = [PROGRAMS / "gradingd", "feed", stream, "--speed=0.01", "--line=3"]
    with subprocess.Popen(command) as slow:
        try:
            service.decisions(1, line=3)
            refused = gradingd("feed", stream, "--line", 3)
        finally:
            slow.kill()

    assert refused.returncode == 1 and "Line 3 is already being fed" in refused.stderr
    with Machine(3) as machine:
        machine.throw()
        assert machine.finish()[0].grade
    wait_for(lambda: not list((service.runtime / "frame-files").iterdir()), 30)


def test_second_service_is_refused_and_the_first_goes_on(service):
    second = gradingd("run")

    assert second.returncode == 1 and "already running" in second.stderr
    with Machine(frame_file_bytes=0) as machine:
        machine.throw()
        assert machine.finish()[0].grade


def test_unfit_captures_get_no_jet(service):
    good, pair = capture(0).frame, [(grow(1, n), (x, x, 0)) for n, x in ((1, -22), (2, 22))]
    frames = {
        Reason.NO_FRUIT: [],
        Reason.DOUBLE: pair,
        Reason.CLIPPED: [(grow(1, 1), (35, 35, 0))],
    }
    rng = np.random.default_rng(0)
    frames = {
        key: render(fruit, Chamber(), Conditions(), rng).pixels for key, fruit in frames.items()
    }
    frames |= {Reason.DARK: good // 6, Reason.WASHED_OUT: np.minimum(good, 51) * 5}
    with Machine(4) as machine:
        for frame in frames.values():
            machine.throw(MirrorCapture(frame, Chamber()))
        decided = machine.finish()

    assert {(each.grade, each.lane) for each in decided} == {(None, 3)}
    assert {each.reason for each in decided} <= set(frames)
    assert not machine.told(ValveCommand)


def test_status_shows_every_worker_and_imports_nothing_heavy(service):
    assert gradingd("lot", "<b>\n", "--line", 5).returncode == 0
    command = [sys.executable, "-X", "importtime", PROGRAMS / "gradingd", "status"]

    def status():
        result = subprocess.run(command, capture_output=True, text=True)
        return r"'<b>\n'" in result.stdout and result

    result = wait_for(status, 60)
    assert re.search(r"^neuro-2 +up +\d+ +0$", result.stdout, re.MULTILINE)
    assert not re.search(r"\b(numpy|numba|cv2|matplotlib)\b", result.stderr)
    stages = json.loads(gradingd("status", "--json").stdout)["stages"]
    assert [stage["up"] for stage in stages] == [True] * 8


def test_only_the_group_may_use_the_sockets(service):
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in service.runtime.iterdir()}

    assert stat.S_IMODE(service.runtime.stat().st_mode) == 0o750
    assert {modes[f"{name}.sock"] for name in ("machine", "frames", "control")} == {0o660}
    assert (modes["gradingd-own"], modes["frame-files"]) == (0o700, 0o1770)


def test_example_in_the_protocol_page_works(service, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "frame.rgb").write_bytes(capture(0, (1, 0, 0)).frame.tobytes())
    output = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, timeout=60)

    assert "gradingd" not in re.findall(r"import (\w+)", example)
    assert b"ValveCommand" in output and b"'valve': 'confirmed'" in output


class PlainMachine:
    def __init__(self, service):
        self.context = zmq.Context()
        self.socket, self.frames = self.context.socket(zmq.DEALER), self.context.socket(zmq.PUSH)
        self.socket.connect(f"ipc://{service.runtime}/machine.sock")
        self.frames.connect(f"ipc://{service.runtime}/frames.sock")
        self.unread = []

    def send(self, name, **fields):
        self.socket.send(msgpack.packb([name, fields]))

    def expect(self, wanted):
        while True:
            while not self.unread:
                assert self.socket.poll(60_000)
                self.unread = self.socket.recv_multipart()
            name, fields = msgpack.unpackb(self.unread.pop(0))
            if name == wanted:
                return fields


@pytest.fixture
def plain(service):
    machine = PlainMachine(service)
    yield machine
    machine.context.destroy(linger=0)


def test_bad_messages_are_logged_and_harm_nothing(service, plain):
    plain.send("Trigger", line=6, fruit=1, at_ns=0)
    plain.expect("Stranger")
    plain.send("Hello", lines=[6], version=3)
    assert "version 3" in plain.expect("Goodbye")["reason"]
    plain.send("Hello", lines=[6])
    connection = plain.expect("Welcome")["connection"]
    plain.socket.send_multipart([b"", b"\xc1", bytes(100_000)])
    plain.send("Trigger", line=6, fruit=-1, at_ns=0)
    plain.send("Hello", lines=[6], frame_file="../lock")
    plain.frames.send(b"junk")
    plain.send("Trigger", line=6, fruit=1, at_ns=time.monotonic_ns())
    images = [{"width": 1024, "height": 768}]
    header = {"connection": connection, "line": 6, "fruit": 1, "images": images}
    plain.frames.send_multipart([msgpack.packb(["Frame", header]), b"too short"])

    assert plain.expect("Decided")["reason"] == "bad_frame"
    wait_for(lambda: service.events("dropped", cause="malformed"), 60)
    shed = lambda: json.loads(gradingd("status", "--json").stdout)["totals"]["shed"]  # noqa: E731
    wait_for(lambda: shed().get("malformed") == 6, 60)
    assert not service.events("stage_died")


def test_frame_file_that_is_too_short_is_a_bad_frame(service, plain):
    short = service.runtime / "frame-files" / "short"
    short.touch()
    plain.send("Hello", lines=[7], frame_file="short")
    plain.send("Trigger", line=7, fruit=1, at_ns=time.monotonic_ns())
    images = [{"width": 1024, "height": 768}]
    plain.send("Frame", connection=0, line=7, fruit=1, images=images, offset=1 << 61)

    assert plain.expect("Decided")["reason"] == "bad_frame"
    assert not service.events("stage_died")
    short.unlink()


def test_hello_whose_frame_file_is_missing_is_refused(service, plain):
    plain.send("Hello", lines=[8], frame_file="gone")

    assert "frame file" in plain.expect("Goodbye")["reason"]


def test_frozen_camera_and_lost_machine_show_in_the_status_until_acknowledged(service, plain):
    def line(*options):
        status = json.loads(gradingd("status", "--json", *options).stdout)
        [health] = [each["health"] for each in status["lines"] if each["line"] == 9]
        return health, {alarm["name"] for alarm in status["alarms"] if alarm["line"] == 9}

    with Machine(9) as machine:
        for _ in range(4):
            machine.throw(capture(0, (1, 0, 0)))
        reasons = sorted(decided.reason for decided in machine.finish())
        machine.listen_until(lambda: machine.told(StopFeeding))
    assert reasons == [Reason.SOUND, Reason.STALE, Reason.STALE, Reason.STALE]

    connection = machine.link.connection
    wait_for(lambda: service.events("disconnected", connection=connection), 60)
    plain.send("Hello", lines=[9])
    plain.expect("Welcome")
    plain.socket.close(linger=0)
    health, alarms = wait_for(lambda: (seen := line()) and "machine_lost" in seen[1] and seen, 60)
    assert health == "faulty" and "feed_stopped" in alarms
    assert not line("--acknowledge")[1] & {"feed_stopped", "machine_lost"}


def test_feed_plays_a_stream_whose_numbers_wrap(service, tmp_path):
    scenario, path = tmp_path / "wrap.toml", tmp_path / "wrap.mcap"
    scenario.write_text('faults = [{kind = "counter_wrap", start_s = 0.7}]')
    command = [PROGRAMS / "hwsim", "record", "--count=4", "--seed=9", "--scenario", scenario]
    subprocess.run([*command, "--out", path], check=True)

    assert gradingd("feed", path, "--lot", "wrap", "--line", 10).returncode == 0
    assert [each["fruit"] for each in service.decisions(4, lot="wrap")] == [65534, 65535, 0, 1]
    wait_for(lambda: service.ledger("SELECT count(*) FROM decisions WHERE lot = 'wrap'") == [(4,)])


def test_feed_plays_a_folder_of_frames_with_the_calibration_of_their_line(service, tmp_path):
    fruit = [grow(5, number) for number in range(3)]
    for name, pixels in frames(fruit, OTHER_RIG, Conditions()):
        Image.fromarray(pixels).save(tmp_path / f"{name}.bmp")
    config = tmp_path / "rig.toml"
    config.write_text(tomli_w.dumps({"lines": [{"number": 77, "chamber": OTHER_RIG.model_dump()}]}))

    result = gradingd("feed", tmp_path, "--lot", "frames", "--line", 77, "--config", config)

    assert (result.returncode, result.stderr) == (0, "")
    masses_g = [decision["mass_g"] for decision in service.decisions(3, lot="frames")]
    assert masses_g == pytest.approx([one.mass_g for one in fruit], rel=0.08)


def test_a_recording_holds_the_belts_readings(service):
    with Machine(line=78, lot="belt") as machine:
        report = BeltReport(78, time.monotonic_ns(), 12.5, 4.0)
        machine.link.send(report)
        machine.throw()
        machine.finish()
    path = wait_for(lambda: next(service.state.rglob("*belt*.mcap"), None))
    wait_for(lambda: graded_offline(path), 60)

    with StreamReader(path) as reader:
        assert next(reader.events()) == report
