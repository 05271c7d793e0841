"""The commands on fruit that shares its pictures: videos, roller streams, and photos of many."""

import av
import cv2
import numpy as np
import pytest

from gradingd.streams.stream_reader import StoredFrame, StreamReader
from gradingd.streams.video import VideoReader, VideoWriter
from tests.cli.commands import gradingd, recorded, save
from tests.cli.test_explain import explain
from tests.drawn import GREY, drawn_fruit


@pytest.fixture(scope="module")
def rollers(tmp_path_factory):
    """A stream of a few fruit on two lines, a third in each grade."""
    folder = tmp_path_factory.mktemp("rollers")
    (folder / "crop.toml").write_text("crop.shares = [0.34, 0.33, 0.33]")
    (folder / "machine.toml").write_text("kind = 'rollers'")
    files = ("--scenario", folder / "crop.toml", "--config", folder / "machine.toml")
    return recorded(folder / "run.mcap", "--count=4", "--seed=3", *files)


@pytest.fixture(scope="module")
def video(rollers):
    path = rollers.with_suffix(".mp4")
    with StreamReader(rollers) as reader, VideoWriter(path, 30) as out:
        for event in reader.camera_events():
            if isinstance(event, StoredFrame):
                out.write(event.pixels())
    return path


@pytest.fixture(scope="module")
def records(video):
    return gradingd("grade", video, "--json", "--mm-per-px=0.5").records


def measured(records):
    return [[one[key] for key in ("grade", "box", "frames", "marks")] for one in records]


def test_a_roller_stream_is_scored_and_its_video_gives_the_same_fruit(rollers, records, tmp_path):
    [score] = gradingd("evaluate", rollers, "--json", "--sheet", tmp_path / "a.html").records
    carried = gradingd("grade", rollers, "--json").records

    assert score["count"] == len(carried) == len(records) > 4
    assert score["diameter_rms_mm"] < 1.5
    assert [one["fruit"] for one in records] == list(range(1, len(records) + 1))
    sizes = [sorted(one["diameter_mm"] for one in each) for each in (carried, records)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.06)
    assert all(one["coverage_pct"] > 70 for one in carried)


def test_tags_and_times_change_nothing_and_the_annotated_copy_is_upright(video, records, tmp_path):
    with av.open(video) as source, av.open(tmp_path / "phone.mkv", "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(90)
        for packet in source.demux():
            if packet.size:
                packet.pts, packet.dts = (t + t * abs(t) // 4000 for t in (packet.pts, packet.dts))
                packet.stream = stream
                copy.mux(packet)

    options = ("--json", "--mm-per-px=0.5", "--annotate", tmp_path / "out.mp4")
    outcome = gradingd("grade", tmp_path / "phone.mkv", *options)

    assert measured(outcome.records) == measured(records)
    assert "cut off" not in outcome.err
    left, top, width, height = records[0]["box"]
    with VideoReader(video) as plain, VideoReader(tmp_path / "out.mp4") as drawn:
        for number, (before, after) in enumerate(zip(plain.frames(), drawn.frames(), strict=True)):
            if number == records[0]["frames"][0]:
                change = np.abs(np.rot90(after.pixels, -1).astype(int) - before.pixels).max(axis=2)
    assert np.median(change) < 5
    assert np.median(change[top : top + 3, left : left + width].max(axis=0)) > 40
    assert np.median(change[top : top + height, left : left + 3].max(axis=1)) > 40


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_video_that_breaks_off_grades_only_the_fruit_that_had_turned(
    video, records, tmp_path, is_damaged
):
    with av.open(video) as container:
        places = [packet.pos for packet in container.demux() if packet.size]
    content, end = video.read_bytes(), places[records[-1]["frames"][0] + 7] + 5
    (tmp_path / "cut.mp4").write_bytes(content[:end].ljust(is_damaged * len(content), b"\xff"))

    outcome = gradingd("grade", tmp_path / "cut.mp4", "--json", "--mm-per-px=0.5")

    assert (outcome.status, len(outcome.records)) == (is_damaged, len(records))
    assert ("damaged after" if is_damaged else f"cut off after {len(records)} whole") in outcome.err
    assert measured(outcome.records[:1]) == measured(records[:1])
    assert outcome.records[-1]["reason"] == "low_coverage"
    assert all(one["coverage_pct"] >= 75 for one in outcome.records if one["grade"])


def test_explain_unrolls_a_fruit_that_turned(video, records, tmp_path):
    _, words = explain(tmp_path, video, "--mm-per-px=0.5")
    assert {"the whole peel, unrolled", "not seen within 60° of face on"} <= set(words)
    assert f"Grade {records[0]['grade']}, lane {records[0]['lane']}" in words


@pytest.mark.parametrize("out", ["run.mp4", "a.png", "missing/a.mp4"])
def test_a_copy_that_cannot_be_written_is_refused_before_the_work(video, out):
    outcome = gradingd("grade", video, "--annotate", video.parent / out)
    assert (outcome.status, outcome.out) == (2, "")


def test_each_fruit_of_a_photo_is_graded_on_request(tmp_path):
    spotted = drawn_fruit(behind=GREY, spots=[(240, 120, 24, (50, 30, 20))])
    row = np.hstack([drawn_fruit(behind=GREY), spotted, drawn_fruit(behind=GREY)[:, :240]])
    photo = save(tmp_path / "tray.png", row)

    alone, many = gradingd("grade", photo), gradingd("grade", photo, "--many", "--json")

    assert ("reason=double" in alone.out, "--many" in alone.err) == (True, True)
    sound, faulty, cut = many.records
    assert (sound["grade"], faulty["grade"] in ("II", "III")) == ("I", True)
    assert (cut["grade"], cut["reason"]) == (None, "clipped")
    assert faulty["box"] == pytest.approx([500, 55, 200, 190], abs=5)
    assert "not inspected: clipped" in explain(tmp_path, photo, "--many", "--fruit=3")[1]


def test_a_full_tray_loses_no_fruit_and_one_past_the_limit_is_refused(tmp_path):
    one = cv2.resize(drawn_fruit(behind=GREY)[20:280, 70:330], (130, 130))
    save(tmp_path / "full.bmp", np.tile(one, (8, 10, 1)))
    save(tmp_path / "over.bmp", np.tile(one, (14, 15, 1)))

    outcome = gradingd("grade", tmp_path, "--many", "--json")

    assert (outcome.status, len(outcome.records)) == (1, 80)
    assert "over.bmp: a picture may hold 200 fruit, and this has 210" in outcome.err
