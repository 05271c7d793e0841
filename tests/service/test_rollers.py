"""A roller machine's stream through real processes, and back out of the service's recording."""

import json
import signal
import subprocess
import sys

from gradingd.config.settings import load_config
from gradingd.streams.stream_carriers import carried_fruit
from gradingd.streams.stream_reader import StreamReader
from tests.service.running import Service, gradingd

# Slow, and with far outlets, for loaded computers.
CONFIG = """
kind = "rollers"
belt.fruit_per_s = 6
rollers.cups = 3
load_cell.distance_m = 0.4
outlets = [{distance_m = 1.6, name = "export"}, {distance_m = 1.7}, {distance_m = 1.8}]
monitor.enabled = false
service.hang_s = 3
records.record_streams = true
"""


def essence(decisions):
    keys = ("line", "fruit", "grade", "lane", "mass_g", "weighed", "coverage_pct", "box", "frames")
    return sorted(tuple(decision[key] for key in keys) for decision in decisions)


def test_the_service_sorts_and_weighs_as_grade_does_and_records_what_it_saw():
    with Service() as service:
        service.config.write_text(CONFIG)
        (scenario := service.folder / "lap.toml").write_text("rollers.empty_laps = 2")
        stream, machine = service.folder / "lot.mcap", ("--config", service.config)
        service.launch()
        record = ("record", "--count=3", "--seed=3", "--scenario", scenario, "--out", stream)
        subprocess.run([sys.executable, "-m", "hwsim", *record, *machine], check=True)
        graded = list(
            map(json.loads, gradingd("grade", stream, "--json", *machine).stdout.splitlines())
        )

        assert gradingd("feed", stream, "--lot=rolled", *machine).returncode == 0
        decisions = service.decisions(len(graded))
        assert service.end(signal.SIGTERM)[0] == 0

        assert essence(decisions) == essence(graded) and len(graded) == 6
        assert {(each["weighed"], each["valve"]) for each in decisions} == {(True, "confirmed")}
        [recording] = (service.state / "streams").iterdir()
        with StreamReader(recording) as reader:
            again = list(carried_fruit(reader, load_config(service.config)))
        masses_g = [round(each.followed.inspection.measurements.mass_g or 0) for each in again]
        assert again
        if not service.events("shed", record="stream"):  # a loaded computer sheds frames
            assert masses_g == [each["mass_g"] for each in graded]
