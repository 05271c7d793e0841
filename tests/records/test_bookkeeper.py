import fcntl
import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from gradingd.config.chamber import Chamber
from gradingd.config.records import Records
from gradingd.errors import InputError
from gradingd.fruit import FruitId, Reason
from gradingd.protocol.events import BeltRead, Captured, Gap, Graded, Notice
from gradingd.protocol.machine import BeltReport, Frame, Image
from gradingd.records import log_writer
from gradingd.records.budget import DiskBudget
from gradingd.records.kept import find_kept, write_views
from gradingd.streams.stream_reader import StreamReader
from tests.records.made import RECIPE, Office, decision, full_disk, query, report_json
from tests.service.running import wait_for


def gaps(state):
    return query(state, "SELECT record, sum(count) FROM gaps GROUP BY record")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def alarm(office, name):
    return wait_for(lambda: office.take([]) or office.books.alarms()[name], 60)


def test_downgraded_fruit_and_an_even_sample_of_each_line_are_kept(tmp_path):
    sound = [decision(number, line=line) for number in range(1, 9) for line in (1, 2)]
    with Office(tmp_path, sample_pct=25) as office:
        office.take(map(office.graded, [*sound, decision(9, light_mm2=200)]))
    kept = query(tmp_path, "SELECT line, fruit FROM decisions WHERE views NOTNULL")
    assert kept == [(1, 4), (2, 4), (1, 8), (2, 8), (1, 9)]
    found = find_kept(tmp_path, "a", 2, 4)
    assert (found.decision, found.recipe) == (decision(4, line=2), RECIPE)
    assert found.buffer.tolist() == [4] * 1000
    assert find_kept(tmp_path, None, None, None).decision.fruit.number == 9


def test_views_that_cannot_be_had_are_explained(tmp_path):
    with Office(tmp_path, budget_mb=0.0035) as office:
        downgraded = [decision(number, light_mm2=200) for number in range(2, 7)]
        office.take(map(office.graded, [decision(1), *downgraded]))
    views = tmp_path / "views"
    assert names(views) == ["1-1-4.views", "1-1-5.views", "1-1-6.views"]
    whole = (views / "1-1-6.views").read_bytes()
    (views / "1-1-4.views").write_bytes(whole[:500])
    (views / "1-1-5.views").write_bytes(whole[:8] + b"\x09" + whole[9:])
    for fruit, words in {
        1: r"\(grade I, sound\) has no kept views",
        2: "no longer has its views",
        4: "cut off",
        5: "format 9",
        10**30: "has no fruit 1000",
    }.items():
        with pytest.raises(InputError, match=words):
            find_kept(tmp_path, None, 1, fruit)


def test_views_beyond_the_rate_or_overwritten_are_counted_but_raise_no_alarm(tmp_path):
    with Office(tmp_path, views_mb_per_s=1) as office:
        overwritten = office.graded(decision(0, light_mm2=200))
        for _ in range(2):
            office.share(np.zeros(3 << 20, np.uint8))
        large = office.graded(decision(1, light_mm2=200), 4_000_000)
        office.take([overwritten, large, Graded(decision(2, light_mm2=200), 0, large.views)])
    assert query(tmp_path, "SELECT fruit FROM decisions WHERE views NOTNULL") == [(1,)]
    assert gaps(tmp_path) == [("views", 2)]
    assert sum(event["count"] for event in office.logged("shed")) == 2
    assert not any(office.books.alarms().values())


def test_budget_outlives_a_restart_and_spares_files_that_are_not_ours(tmp_path):
    (tmp_path / "streams").mkdir()
    precious = tmp_path / "streams" / "mine.mcap"
    precious.write_bytes(bytes(9000))
    for number in range(5):
        budget = DiskBudget(tmp_path, Records(budget_mb=0.0025, reserve_mb=0))
        write_views(tmp_path, budget, FruitId(1, 1, number), np.zeros(1000, np.uint8))
        os.utime(tmp_path / "views" / f"1-1-{number}.views", (number, number))
    assert names(tmp_path / "views") == ["1-1-3.views", "1-1-4.views"]
    assert precious.exists()


def test_reserve_deletes_our_oldest_and_then_raises_an_alarm(tmp_path, monkeypatch):
    views, disk = tmp_path / "views", SimpleNamespace(room=1_002_500)

    def usage(_):
        return SimpleNamespace(free=disk.room - sum(p.stat().st_size for p in views.iterdir()))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    with Office(tmp_path, reserve_mb=1) as office:
        office.take(office.graded(decision(number, decay_mm2=1)) for number in range(4))
        wait_for((views / "1-1-3.views").exists)
        assert names(views) == ["1-1-2.views", "1-1-3.views"]
        disk.room = 900_000
        office.take([office.graded(decision(4, decay_mm2=1))])
        assert "records.reserve_mb" in alarm(office, "views")
    assert names(views) == []
    assert query(tmp_path, "SELECT count(*) FROM decisions") == [(5,)]


def test_unread_log_raises_an_alarm_and_the_report_counts_its_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(log_writer, "LIMIT_BYTES", 20_000)
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)  # so that the queue alone can fill it
    with Office(tmp_path, writing) as office:
        office.patience_s = 0.01
        office.take(Graded(decision(number), 0) for number in range(500))
        assert "not being read" in alarm(office, "log")
        wait_for(lambda: office.books._log.fault, 60)  # the pipe is full
    lines = os.read(reading, 1 << 20).splitlines()
    logged = [json.loads(line)["event"] for line in lines].count("decision")
    report = report_json(tmp_path)
    assert report["count"] == 500 > logged > 0
    assert {gap["record"] for gap in report["gaps"]} == {"log"}
    assert sum(gap["count"] for gap in report["gaps"]) == 500 - logged


def test_log_whose_reader_has_left_is_a_gap(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    with Office(tmp_path, writing) as office:
        office.take([Graded(decision(1), 0)])
        assert "Broken pipe" in alarm(office, "log")
    assert gaps(tmp_path) == [("log", 1)]


def test_supervisors_gap_is_logged_and_reported(tmp_path):
    with Office(tmp_path) as office:
        lost = Gap(0, "supervisor_restart", 4, 1, "a", 2, 5)
        office.take([Graded(decision(1), 0), lost, Graded(decision(6, "b"), 0)])
    [logged] = office.logged("gap")
    assert (logged["first"], logged["last"], logged["count"]) == (2, 5, 4)
    [gap] = report_json(tmp_path, "--lot", "a")["gaps"]
    assert (gap["record"], gap["cause"], gap["count"]) == ("ledger", "supervisor_restart", 4)
    assert report_json(tmp_path, "--lot", "b")["gaps"] == []


def noise(number):
    return np.random.default_rng(number).integers(0, 256, 100 * 100 * 3, np.uint8)


def captured(office, number, lot="a", lap=0):
    frame = Frame(1, 1, number, (Image(100, 100),), "photos")
    pixels = office.share(noise(number))
    return Captured(FruitId(1, 1, number, lap), lot, number * 1000, frame, Chamber(), pixels)


def recorded(state):
    """Return each file's fruit numbers, which are negative for fruit with no frame."""
    found = []
    for path in sorted((state / "streams").iterdir()):
        found.append([])
        with StreamReader(path) as reader:
            for fruit in reader.fruit():
                number, capture = fruit.trigger.fruit, fruit.capture()
                assert not capture or (capture.photos[0].pixels.ravel() == noise(number)).all()
                found[-1].append(number if capture else -number)
    return found


def test_recording_is_in_order_with_lost_frames_and_a_file_for_each_lot(tmp_path):
    decided = [decision(1), decision(2), decision(3, unfit=Reason.NO_FRAME), decision(4)]
    with Office(tmp_path, record_streams=True) as office:
        frames = [captured(office, number) for number in (2, 1, 4)]
        office.take([*frames, captured(office, 5, "../x")])
        office.take(Graded(each, 0) for each in decided)
        office.take([Notice(0, "disconnected", "info", {"connection": 1})])
        wait_for(
            lambda: any(ends_whole(path) for path in tmp_path.glob("streams/*line1-___x.mcap"))
        )
    assert recorded(tmp_path) == [[1, 2, -3, 4], [5]]


def test_recording_goes_on_when_the_numbers_wrap(tmp_path):
    with Office(tmp_path, record_streams=True) as office:
        office.take(captured(office, n, lap=lap) for n, lap in [(254, 0), (1, 1), (255, 0)])
    assert (recorded(tmp_path), gaps(tmp_path)) == ([[254, 255, 1]], [])


def ends_whole(path):
    return path.read_bytes().endswith(b"MCAP0\r\n") and path.stat().st_size > 8


def test_recordings_stay_within_the_budget(tmp_path):
    with Office(tmp_path, record_streams=True, budget_mb=0.4) as office:
        for number in range(1, 41):
            office.take([captured(office, number), Graded(decision(number), 0)])
    numbers = [number for file in recorded(tmp_path) for number in file]
    assert len(numbers) >= 8 and numbers == list(range(41 - len(numbers), 41))
    assert sum(path.stat().st_size for path in tmp_path.glob("streams/*")) <= 400_000
    assert gaps(tmp_path) == []


def test_recording_goes_on_after_a_full_disk(tmp_path):
    with (
        Path(os.devnull).open("wb") as log,
        Office(tmp_path, log.fileno(), record_streams=True) as office,
    ):
        with full_disk(100):
            office.take([captured(office, 1), Graded(decision(1), 0)])
            assert "File too large" in alarm(office, "stream")
            assert office.books.alarms()["ledger"]
        office.take([captured(office, 2), Graded(decision(2), 0)])
    assert recorded(tmp_path) == [[2]]
    assert gaps(tmp_path) == [("stream", 1)]
    assert report_json(tmp_path)["count"] == 2


def test_belt_readings_are_recorded_in_their_place_among_the_fruit(tmp_path):
    first, second = (BeltRead(1, BeltReport(1, at_ns, at_ns / 1e3, 4.0)) for at_ns in (500, 1500))
    with Office(tmp_path, record_streams=True) as office:
        office.take([first, captured(office, 1), second, captured(office, 2)])
    [path] = (tmp_path / "streams").iterdir()
    with StreamReader(path) as reader:
        events = list(reader.events())
    assert events[::2] == [first.report, second.report]
    assert [fruit.trigger.fruit for fruit in events[1::2]] == [1, 2]
