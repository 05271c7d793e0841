"""scripts/hardware-loop, on slow machines with distant outlets, for loaded computers."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from gradingd.config.settings import Config
from hwsim.mirrors.impeller import launches
from hwsim.rig import Rig
from hwsim.scenario import Scenario

pytest.importorskip("pymodbus")
pytest.importorskip("pypylon")

SCRIPT = Path(__file__).parents[2] / "scripts" / "hardware-loop"
MIRRORS = """
belt.fruit_per_s = 5
jets = [{distance_m = 4, lead_ms = 100}, {distance_m = 4.4, lead_ms = 100}]
attach.plc = {address = "127.0.0.1", watchdog_ms = 600, poll_ms = 10}
service.hang_s = 5
"""
ROLLERS = """
kind = "rollers"
belt.fruit_per_s = 4
rollers.cups = 4
load_cell.distance_m = 0.5
outlets = [{distance_m = 1.2}, {distance_m = 1.3}, {distance_m = 1.4}]
service.hang_s = 5
[attach.plc]
address = "127.0.0.1"
word_order = "low_first"
first_register = 1000
watchdog_ms = 2000
"""


def loop(folder, machine, *arguments):
    """Return the landings and the decisions, having seen that no fruit went astray."""
    (folder / "machine.toml").write_text(machine)
    command = [sys.executable, SCRIPT, "--json", "--seed=3", "--config=machine.toml", "--log=log"]
    done = subprocess.run([*command, *arguments], cwd=folder, capture_output=True, timeout=900)
    assert done.returncode == 0, done.stderr.decode()
    landings = json.loads(done.stdout)
    log = map(json.loads, (folder / "log").read_text().splitlines())
    decisions = [one for one in log if one["event"] == "decision"]

    assert landings["as_commanded"] == landings["fruit"]
    for lane in (1, 2):
        valves = [one["valve"] for one in decisions if one["lane"] == lane]
        landed = sum(lanes[str(lane)] for lanes in landings["lanes"].values())
        assert 0 <= landed - valves.count("confirmed") <= valves.count("unconfirmed")
    return landings, decisions


def test_mirrors_come_through_failed_buffers_and_every_mishap(tmp_path):
    (tmp_path / "failing.toml").write_text('faults = [{kind = "dropped_frames", share = 0.1}]')
    mishaps = ("dropped-connection", "plc-restart", "attach-frozen", "attach-killed")
    options = (f"--mishap={mishap}" for mishap in mishaps)
    landings, decisions = loop(tmp_path, MIRRORS, "--count=40", "--scenario=failing.toml", *options)

    assert landings["fruit"] == 40
    assert {"no_frame", "plc_restarted", "plc_timeout", "machine_lost"} <= set(landings["alarms"])
    connections = [one["connection"] for one in decisions if one["valve"] == "confirmed"]
    assert len(set(connections)) == 2  # both attaches sorted fruit
    # Each picture was of its own fruit. The numbers count up to 2³², and from 1 after the restart.
    rig = Rig(Config(), Scenario(), 3, count=40)
    sizes_mm = [launch.truth.diameter_mm for launch in launches(rig)]
    first = decisions[0]["fruit"]
    seen = [(one["fruit"], one["diameter_mm"]) for one in decisions if one["diameter_mm"]]
    restart = 40 - decisions[-1]["fruit"]
    for number, size_mm in seen:
        place = number - first if number >= first else restart + number - 1
        assert size_mm == pytest.approx(sizes_mm[place], abs=2)


def test_rollers_are_weighed_and_tipped_while_the_counters_wrap(tmp_path):
    landings, decisions = loop(tmp_path, ROLLERS, "--count=6")

    assert (landings["fruit"], landings["missed"], len(decisions)) == (12, 0, 12)
    assert sum(one["valve"] == "confirmed" and one["weighed"] for one in decisions) >= 8
    assert not {"encoder", "feed_stopped"} & set(landings["alarms"])
