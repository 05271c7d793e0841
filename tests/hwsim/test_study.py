import csv
from dataclasses import replace

import pytest
from PIL import Image

from gradingd.errors import InputError
from gradingd.vision.model import load_model
from hwsim.rig import Carried
from hwsim.rollers.chain import Chain
from hwsim.study.costs import Tracer
from hwsim.study.paper import PaperStudy
from hwsim.study.settings import Study
from hwsim.study.sweep import sweep
from tests.cli.commands import hwsim
from tests.hwsim.rigs import KNOWING, KNOWING_ROLLERS, rig, rollers


def shares(name, study, values, slowdown=1, **settings):
    grader = replace(KNOWING, slowdown=slowdown)
    points = sweep(study, values, rig(count=200, **settings), grader)
    return [getattr(point.counts, name) / point.counts.fruit for point in points]


@pytest.mark.parametrize(
    ("study", "easy", "hard", "slowdown"),
    [
        (Study.FEED_RATE, 5, 20, 30),
        (Study.LINES, 1, 6, 10),
        (Study.JET_DISTANCE, 2, 0.31, 1),
        (Study.SLOWDOWN, 1, 60, 1),
    ],
)
def test_fruit_goes_late_as_a_setting_tightens(study, easy, hard, slowdown):
    none, many = shares("late", study, (easy, hard), slowdown)
    assert none == 0
    assert many > 0.2


@pytest.mark.parametrize(
    ("study", "easy", "hard"), [(Study.FEED_RATE, 5, 40), (Study.JET_DISTANCE, 1, 0.3)]
)
def test_fruit_on_rollers_is_missed_as_a_setting_tightens(study, easy, hard):
    grader = replace(KNOWING_ROLLERS, slowdown=3)
    every, few = sweep(study, (easy, hard), rollers(count=40), grader)
    assert every.counts.right == 80 > 1.5 * few.counts.right


def test_a_replayed_round_gives_each_carrier_its_own_fruit():
    machine = rollers(count=6, lines=(1, 2, 3), specimens=4, rollers={"stalled_share": 0})
    tracer, chain = Tracer(load_model(None), tries=1), Chain(machine)
    loaded = [one for one in chain.advance(10**10) if isinstance(one, Carried) and one.held]
    assert len(loaded) == 18
    assert [tracer(machine, one)[-1].inspection.measurements.diameter_mm for one in loaded] == [
        pytest.approx(one.held[0].diameter_mm, abs=1) for one in loaded
    ]


def test_more_bad_fruit_is_more_work():
    few, many = shares("late", Study.BAD_SHARE, (0, 1), slowdown=30)
    assert many > few + 0.05


def test_a_slow_valve_is_allowed_for_until_its_jitter_misses_the_fruit():
    quick, slow, erratic = shares("as_commanded", Study.VALVE_DELAY, (12, 24, 200))
    assert quick == slow == 1
    assert erratic < 0.9


def test_no_fixed_pulse_suits_all_sizes():
    shaped, *fixed = shares("as_commanded", Study.FIXED_PULSE, (3, 5, 6, 7, 10))
    assert shaped == 1
    assert 0.5 < max(fixed) < 0.95


def test_an_impossible_value_is_refused_before_any_run():
    with pytest.raises(InputError, match=r"^jet-distance 0\.1: jets\.0\.distance_m is 0\.1"):
        next(sweep(Study.JET_DISTANCE, (2, 0.1), rig(), KNOWING))


def test_a_slot_must_fit_the_worst_fruit_but_a_delay_only_the_mean():
    study = PaperStudy(rig(count=300), KNOWING, run_lengths=(1, 32), run_rates=(9,), repeats=3)
    late = {
        (point.series.split()[0], point.value): point.counts.late / point.counts.fruit
        for point in study.points((7, 8.5, 9.5, 11))
    }
    # About six fruit in ten have a defect and cost 5 units, the rest 2: the worst is 130 ms.
    assert late["fixed", 7] == late["delayed", 7] == late["delayed", 8.5] == 0
    assert late["fixed", 8.5] > 0.5
    assert late["delayed", 11] > 0.05
    assert "fixed time slot sustains 7.0" in study.conclusions[1]
    assert late["delayed", 1] == 0
    assert late["delayed", 32] > 0.05
    assert "a run of 32 difficult fruit" in study.conclusions[3]


def test_the_command_writes_a_table_and_a_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = ("--values", "1,5000", "--count", "40", "--specimens", "6", "--json")
    result = hwsim("study", "slowdown", *options)
    quick, slow = result.records
    assert (quick["fruit"], quick["late"]) == (40, 0)
    assert slow["ungraded_share"] > 0.5
    with (tmp_path / "study-slowdown.csv").open() as file:
        assert [int(row["late"]) for row in csv.DictReader(file)] == [0, slow["late"]]
    assert Image.open(tmp_path / "study-slowdown.png").format == "PNG"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (("study", "lines", "--values", "1,2.5"), 2, "1,4,16"),
        (("record", "--out", "a.mp4"), 1, "a video shows one camera over rollers"),
        (("record", "--out", "missing/a.mcap"), 1, "missing: there is no such folder"),
    ],
)
def test_bad_usage_gets_one_message(tmp_path, monkeypatch, arguments, status, words):
    monkeypatch.chdir(tmp_path)
    result = hwsim(*arguments)
    assert (result.status, words in result.err) == (status, True)
