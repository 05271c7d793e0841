"""Each fault of a scenario against the real scheduler, in virtual time."""

from dataclasses import replace
from pathlib import Path

import pytest

from gradingd.config.settings import Config
from gradingd.errors import InputError
from gradingd.inspection import Inspection
from gradingd.vision.model import load_model
from hwsim.fruit.body import grow
from hwsim.mirrors.impeller import launches
from hwsim.scenario import Scenario, load_scenario
from hwsim.scoring.summary import print_summary
from hwsim.study.command import load_grader
from hwsim.study.costs import Tracer
from hwsim.study.virtual import VirtualRun, Worked
from tests.hwsim.rigs import KNOWING, KNOWING_ROLLERS, knowing_rollers, rig, rollers, run

SCENARIOS = Path(__file__).parents[2] / "config" / "scenarios"
MIRRORS, ROLLERS = Config(), Config(kind="rollers")


def test_fruit_of_every_size_lands_in_the_commanded_lane():
    score, alarms = run(rig(count=2000, specimens=300))
    assert score.total.fruit == 2000
    assert score.total.as_commanded >= 1998
    assert score.total.right >= 1998
    assert (score.total.late, score.total.too_high, alarms) == (0, 0, set())


@pytest.mark.parametrize(
    ("fault", "alarm", "words"),
    [
        ({"kind": "stuck_valve"}, "valve_1", "did not open"),
        ({"kind": "stuck_valve", "lane": 2, "open": True}, "valve_2", "stuck open"),
        ({"kind": "slow_valve"}, "valve_1", "ms to open"),
        ({"kind": "low_pressure", "factor": 0.4}, "pressure", "bar"),
    ],
)
def test_a_valve_fault_raises_an_alarm_and_stops_that_lines_feed(fault, alarm, words):
    score, alarms = run(rig(fault | {"start_s": 2, "line": 2}, lines=(1, 2)))
    assert alarms == {alarm, "feed_stopped"}
    assert list(score.feed_stops) == [2]
    assert words in score.feed_stops[2]
    assert 115 < score.total.fruit < 160
    assert score.by_fault[0].right < score.by_fault[0].fruit
    assert score.faultless.right == score.faultless.fruit


def test_a_valve_stuck_open_sends_heavy_bad_fruit_too_high():
    weak = {"jets": [{"distance_m": 2, "thrust_n": 8}, {"distance_m": 2.4}]}
    stuck = {"kind": "stuck_valve", "open": True, "start_s": 1}
    score, _ = run(rig(stuck, config=weak, crop={"shares": (0.3, 0, 0.7)}))
    assert score.by_fault[0].too_high == score.lanes["III"][1] > 0
    assert score.faultless.too_high == 0


@pytest.mark.parametrize(
    ("fault", "alarm"),
    [
        ({"kind": "low_pressure", "factor": 0.75}, "pressure"),
        ({"kind": "belt_drift", "factor": 0.8}, "belt_speed"),
        ({"kind": "belt_drift", "factor": 1.2}, "belt_speed"),
        ({"kind": "belt_stop", "duration_s": 30, "ramp_s": 0.5}, "belt_stopped"),
        ({"kind": "bad_fruit", "crop": {"shares": (0, 0, 1)}}, "bad_run"),
    ],
)
def test_the_grader_rides_out_a_fault_with_an_alarm(fault, alarm):
    score, alarms = run(rig(fault | {"start_s": 3}))
    assert alarm in alarms
    assert score.by_fault[0].fruit >= 4
    assert (score.total.fruit, score.total.too_high, score.feed_stops) == (100, 0, {})
    # A fruit that comes to rest right at its jet cannot be timed when the belt starts again.
    assert score.total.right >= 100 - (fault["kind"] == "belt_stop")


def test_abrupt_stops_send_nothing_too_high():
    stops = [{"kind": "belt_stop", "start_s": 1 + 4.03 * n, "ramp_s": 0.05} for n in range(20)]
    score, _ = run(rig(*stops, count=250))
    assert (score.total.fruit, score.total.too_high) == (250, 0)
    assert score.total.right >= 235


def test_fruit_with_no_frame_rolls_to_the_default_lane():
    score, alarms = run(rig({"kind": "dropped_frames", "share": 1, "start_s": 2, "duration_s": 2}))
    [dropped] = score.by_fault
    assert alarms == {"no_frame", "unsorted"}
    assert 19 <= dropped.fruit == dropped.ungraded == score.total.ungraded <= 21
    assert dropped.too_high == 0


def test_no_pulse_for_one_of_two_touching_fruit_takes_the_other():
    score, alarms = run(rig({"kind": "doubles", "share": 0.3}, count=400))
    assert "feed" in alarms
    assert score.total.too_low > 30
    assert (score.total.too_high, score.total.as_commanded) == (0, 400)


def test_a_grader_that_passes_everything_is_scored_as_too_high(capsys):
    def blind(_, launch):
        clean = replace(launch.truth, light_mm2=0, severe_mm2=0, decay_mm2=0, green_pct=0)
        return (Worked(Inspection(clean), 1000),)

    bad_run = {"kind": "bad_fruit", "start_s": 2.45, "duration_s": 1}
    score, _ = run(
        rig(bad_run, count=40, crop={"shares": (1, 0, 0)}), replace(KNOWING, trace=blind)
    )
    print_summary(score, as_json=False)
    text = " ".join(capsys.readouterr().out.split())
    assert "Right lane: 30 of 40 (75.0%). Too high: 10. Too low: 0. Late: 0." in text
    assert "bad_fruit from 2.45 s 10 0 10 0 0 no fault 30 30 0 0 0" in text


@pytest.fixture(scope="module")
def seeing():
    return replace(load_grader(rig(), None, None, cores=2), trace=Tracer(load_model(None), tries=1))


@pytest.mark.parametrize(
    ("fault", "alarm", "stops"),
    [
        ({"kind": "lamp_failure"}, "unsorted", False),
        ({"kind": "dirty_mirror", "dirt": 1}, "unsorted", False),
        ({"kind": "doubles", "share": 1}, "unsorted", False),
        ({"kind": "defocus", "start_s": 0, "ramp_s": 0.1}, "blurred", False),
        ({"kind": "long_exposure"}, "blurred", False),
        ({"kind": "fogged_mirrors", "sides": ["+z"], "fog": 0.7, "ramp_s": 0.1}, "blurred", False),
        ({"kind": "swapped_channels"}, "swapped_channels", False),
        ({"kind": "wrong_scale"}, "wrong_size", False),
        ({"kind": "frozen_camera"}, "stale", True),
    ],
)
def test_spoilt_frames_get_no_grade_and_raise_their_alarm(seeing, fault, alarm, stops):
    score, alarms = run(rig(fault, count=16, specimens=4), seeing)
    assert alarm in alarms
    assert score.total.ungraded >= score.total.fruit - 1 >= 5
    assert bool(score.feed_stops) == stops


def test_one_failed_lamp_raises_an_alarm_and_sends_nothing_too_high(seeing):
    score, alarms = run(
        rig({"kind": "lamp_failure", "sides": ["+x"]}, count=30, specimens=8), seeing
    )
    assert alarms
    assert score.total.too_high == 0


def test_dirty_mirror_is_named_within_thirty_fruit(seeing):
    virtual = VirtualRun(rig({"kind": "dirty_mirror", "side": "-z"}, count=30), seeing)
    assert virtual.run().total.ungraded >= 10
    texts = {n.fields["name"]: n.fields["text"] for n in virtual.notices if n.event == "alarm"}
    assert "the -z mirror" in texts["fixed_mark"]


@pytest.mark.parametrize(
    ("drift", "alarms"),
    [
        ({"factor": 0.97}, set()),
        ({"factor": 0.7}, {"lamp_drift"}),
        ({"factor": 1, "colour": (1, 0.75, 0.7)}, {"lamp_drift", "feed_stopped"}),
    ],
)
def test_lamps_that_dim_raise_an_alarm_and_a_tint_stops_the_feed(seeing, drift, alarms):
    fault = {"kind": "lamp_drift", "start_s": 5.4, "ramp_s": 0.01} | drift
    ripe = {"shares": (1, 0, 0)}
    assert run(rig(fault, count=80, specimens=12, crop=ripe), seeing)[1] == alarms


@pytest.mark.parametrize(
    ("fault", "alarm"),
    [
        ({"kind": "bad_encoder", "position": 1.25}, "encoder"),
        ({"kind": "bad_encoder", "position": 1.25, "speed": 1.25}, "encoder"),
        ({"kind": "bad_encoder", "position": -1}, "encoder"),
        ({"kind": "bad_encoder", "jump_m": 0.4}, "encoder"),
        ({"kind": "bad_encoder", "silent": True}, "encoder"),
        ({"kind": "program_killed"}, "machine_lost"),
    ],
)
def test_machine_that_cannot_be_believed_ends_the_run_with_nothing_too_high(fault, alarm):
    score, alarms = run(rig(fault | {"start_s": 3.05}, crop={"shares": (0.5, 0, 0.5)}))
    assert alarm in alarms
    assert score.total.too_high == 0
    assert 24 <= score.total.fruit <= 45


@pytest.mark.parametrize("fault", [{"kind": "counter_wrap"}, {"kind": "counter_jump"}])
def test_counter_may_wrap_or_jump(fault):
    machine = rig(fault | {"start_s": 3}, count=50)
    score, alarms = run(machine)
    numbers = [launch.fruit for launch in launches(machine)]
    assert max(numbers) - min(numbers) > 65_000
    assert (score.total.right, alarms) == (50, set())


@pytest.mark.parametrize(
    ("fault", "alarm", "goes_round"),
    [
        ({"kind": "counter_wrap", "start_s": 2}, None, False),
        ({"kind": "doubles", "share": 0.4}, "feed", False),
        ({"kind": "stuck_cup", "cups": [8, 9]}, "stuck_cup", True),
        ({"kind": "full_outlet", "start_s": 3, "duration_s": 1}, "outlets_full", True),
        ({"kind": "load_cell_drift", "start_s": 2}, "load_cell_drift", False),
        ({"kind": "belt_stop", "start_s": 3, "duration_s": 1}, "belt_stopped", False),
        ({"kind": "bad_encoder", "start_s": 3, "position": 1.25}, "encoder", True),
    ],
)
def test_a_fault_on_rollers_is_named_and_sends_nothing_too_high(fault, alarm, goes_round):
    machine = rollers(fault, count=40, config={"rollers": {"cups": 12}})
    score, alarms = run(machine, KNOWING_ROLLERS)
    assert alarm in alarms if alarm else not alarms
    assert (score.total.too_high, score.total.too_low > 0) == (0, goes_round)
    assert (score.missed, score.imagined, score.total.late) == (0, 0, 0)


def test_failed_lamps_over_rollers_raise_their_alarm_and_no_fruit_passes_as_empty(seeing):
    narrow = {"camera": {"width": 400, "height": 256, "lines_px": [128]}}
    machine = rollers({"kind": "lamp_failure"}, count=4, specimens=2, lines=(1,), config=narrow)
    score, alarms = run(machine, replace(KNOWING_ROLLERS, trace=seeing.trace))
    assert "lamp" in alarms
    assert (score.total.ungraded, score.missed) == (4, 0)


def test_a_double_or_an_empty_carrier_that_is_graded_counts_against_the_grader():
    def blind(rig, carried):
        held = () if len(carried.held) == 1 else (replace(grow(1, 1).measurements, mass_g=None),)
        return knowing_rollers(rig, replace(carried, held=held))

    score, _ = run(rollers({"kind": "doubles"}, count=5), replace(KNOWING_ROLLERS, trace=blind))
    assert score.total.too_high == score.lanes["double"].total() > 0
    assert score.imagined > 0


def test_the_reference_scenarios_state_the_defaults():
    mirrors = load_scenario(SCENARIOS / "reference.toml", MIRRORS, (1,))
    assert mirrors.model_dump() == Scenario().model_dump()
    rollers = load_scenario(SCENARIOS / "rollers.toml", ROLLERS, (1,)).rollers
    assert rollers.model_dump(exclude_unset=True) == Scenario().rollers.model_dump()


def test_the_examples_show_every_kind_of_fault():
    kinds = {
        fault.kind
        for path in SCENARIOS.iterdir()
        for fault in load_scenario(
            path, ROLLERS if path.stem == "rollers" else MIRRORS, (1,)
        ).faults
    }
    schema = Scenario.model_json_schema()["properties"]["faults"]["items"]
    assert kinds == set(schema["discriminator"]["mapping"])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ('kind = "stuck_valve"\nlane = 3', "faults.0.lane is 3, but only lanes 1 to 2"),
        ('kind = "doubles"\nline = 2', "faults.0.line is 2, but that line is not running"),
        ('kind = "doubles"\nshares = 1', "shares is not a known key"),
        ('kind = "flood"', "'stuck_valve', 'slow_valve'"),
        ("start_s = 1", "faults.0.kind is missing"),
        ('kind = "doubles"\n[optics]\ncamera = "RANDOM"', 'is no camera. Write "random"'),
        ('kind = "stuck_cup"', 'faults.0 is stuck_cup, but the machine.s kind is "mirrors"'),
        ('kind = "doubles"\n[rollers]\ntare_g = 1', "rollers is set, but the machine's kind"),
    ],
)
def test_a_bad_fault_gets_one_message(tmp_path, fault, message):
    assert_refused(tmp_path, fault, MIRRORS, message)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ('kind = "dirty_mirror"', 'faults.0 is dirty_mirror, but the machine.s kind is "rollers"'),
        ('kind = "full_outlet"\nlane = 8', "only lanes 1 to 7 have an outlet"),
        ('kind = "stuck_cup"\ncups = [130]', "Choose from 0 to 129"),
        ('kind = "doubles"\n[rollers]\nsingle_share = 1', "must add up to between 0.01 and 1"),
    ],
)
def test_a_bad_fault_on_rollers_gets_one_message(tmp_path, fault, message):
    assert_refused(tmp_path, fault, ROLLERS, message)


def assert_refused(folder, fault, machine, message):
    path = folder / "bad.toml"
    path.write_text(f"[[faults]]\n{fault}")
    with pytest.raises(InputError, match=message):
        load_scenario(path, machine, (1,))
