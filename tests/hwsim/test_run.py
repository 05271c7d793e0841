"""`hwsim run` as real processes, against a real service."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from tests.service.running import PROGRAMS, Service, is_gone, wait_for


@pytest.fixture(scope="module")
def service():
    with Service("belt.fruit_per_s = 6\n") as service:
        yield service.start()


@contextmanager
def machine(service, lot, *arguments, env=None):
    """Start hwsim, and afterwards see that none of its processes is left."""
    command = [PROGRAMS / "hwsim", "run", "--json", "--seed", "3", "--config", service.config]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--lot", lot, *arguments], env=env, **pipes) as process:
        try:
            wait_for(lambda: service.events("lot", lot=lot) or process.poll() is not None)
            children = {one.cmdline()[-1]: one for one in psutil.Process(process.pid).children()}
            yield process, children
        finally:
            process.kill()
    wait_for(lambda: all(is_gone(child.pid) for child in children.values()), 30)
    wait_for(lambda: len(service.events("connected")) == len(service.events("disconnected")))


def score(process):
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, errors) == (0, "")
    return json.loads(output)


def test_two_lines_land_where_the_service_decided(service):
    with machine(service, "two", "--lines", "2", "--count", "5") as (process, children):
        landings = score(process)
    assert set(children) == {"impeller", "chamber-1", "sorter"}
    decisions = service.decisions(10, lot="two")
    assert sorted((one["line"], one["fruit"]) for one in decisions) == [
        (line, fruit) for line in (1, 2) for fruit in range(1, 6)
    ]
    assert (landings["event"], landings["fruit"]) == ("landings", 10)
    blown = [str(one["lane"]) for one in decisions if one["valve"] == "confirmed"]
    assert blown
    for lane in "12":
        assert sum(lanes[lane] for lanes in landings["lanes"].values()) == blown.count(lane)


def test_fruit_on_rollers_lands_where_the_service_decided():
    config = """
        kind = "rollers"
        monitor.port = 0
        belt.fruit_per_s = 6
        rollers.cups = 4
        load_cell.distance_m = 0.5
        outlets = [{distance_m = 1.0}, {distance_m = 1.1}, {distance_m = 1.2}]
    """
    with Service() as service:
        service.config.write_text(config)
        with machine(service.start(), "cups", "--count", "3") as (hwsim, _):
            output, errors = hwsim.communicate(timeout=120)
        decisions, landings = service.decisions(6, lot="cups"), json.loads(output)
    assert (hwsim.returncode, landings["fruit"], landings["imagined"]) == (0, 6, 0)
    assert errors == "The chain runs one empty lap of 1 s, to tare its cups.\n"
    tipped = [str(one["lane"]) for one in decisions if one["valve"] == "confirmed"]
    for lane in "123":
        assert sum(lanes[lane] for lanes in landings["lanes"].values()) == tipped.count(lane)


def test_ctrl_c_lands_the_fruit_in_flight_and_gives_the_score(service):
    with machine(service, "interrupted") as (process, _):
        service.decisions(1, lot="interrupted")
        process.send_signal(signal.SIGINT)
        landings = score(process)
    assert landings["fruit"] == len(service.events("decision", lot="interrupted")) > 1


def test_a_stuck_valve_ends_the_run(service, tmp_path):
    (tmp_path / "stuck.toml").write_text('faults = [{kind = "stuck_valve"}]')
    with machine(service, "stuck", "--scenario", tmp_path / "stuck.toml") as (process, _):
        landings = score(process)
    assert "did not open" in landings["feed_stops"]["1"]
    assert landings["lanes"]["I"]["1"] == 0
    assert landings["faults"][0]["fruit"] == landings["fruit"]


def test_a_killed_program_is_an_alarm_and_a_long_tmpdir_is_no_trouble(service, tmp_path):
    scenario, deep = tmp_path / "killed.toml", tmp_path / ("long" * 30)
    scenario.write_text('faults = [{kind = "program_killed", start_s = 1}]')
    deep.mkdir()
    env = os.environ | {"TMPDIR": str(deep)}
    with machine(service, "killed", "--scenario", scenario, env=env) as (process, _):
        assert score(process)["faults"][0]["kind"] == "program_killed"
    wait_for(lambda: "machine_lost" in service.alarms(), 30)


def test_a_dead_chamber_is_named_and_leaves_no_process(service):
    with machine(service, "crash") as (process, children):
        children["chamber-1"].kill()
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, "chamber-1 process died" in errors) == (1, True)


def test_a_killed_parent_leaves_no_process(service):
    with machine(service, "orphans") as (_, children):
        assert len(children) == 3
