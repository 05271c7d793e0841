import csv
import json
import random
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from gradingd.cli.report import report
from gradingd.config.machine import Exits
from gradingd.control.recipe import load_recipe
from gradingd.errors import InputError
from gradingd.fruit import Reason, TaughtGrades, ValveOutcome
from gradingd.records.ledger import LEDGER, Entry, Missing
from gradingd.records.ledger_writer import LedgerWriter
from tests.cli.commands import gradingd
from tests.records.made import (
    AWKWARD_LOTS,
    RECIPE,
    START_S,
    decision,
    report_json,
    rules_of,
    run,
    store,
)

EU_PATH = Path(__file__).parents[2] / "config" / "eu-sizes.toml"
EU = load_recipe(EU_PATH)


def counts(tallies):
    return {name: tally["count"] for name, tally in tallies.items() if tally["count"]}


@pytest.fixture
def state(tmp_path):
    decisions = [
        decision(0, "earlier"),
        decision(1, mass_g=150),
        decision(2, line=2, light_mm2=80, valve=ValveOutcome.UNCONFIRMED),
        decision(3, light_mm2=300, mass_g=250),
        decision(4, light_mm2=900, complete=False),
        decision(5, decay_mm2=9, complete=False),
        decision(6, unfit=Reason.DOUBLE),
    ]
    store(tmp_path, decisions, gaps=[Missing("log", "unread", "a", 1, START_S, START_S + 2, 2)])
    return tmp_path


def other_recipe(folder, *changes):
    text = RECIPE.text
    for old, new in changes:
        text = text.replace(old, new)
    (folder / "other.toml").write_text(text)
    return folder / "other.toml"


def test_pack_out_of_the_latest_lot(state):
    found = report_json(state)
    assert (found["lot"], found["count"], found["mass_kg"], found["lines"]) == ("a", 6, 1.0, [1, 2])
    assert found["grades"] == {
        "I": {"count": 2, "mass_kg": 0.35},
        "II": {"count": 1, "mass_kg": 0.25},
        "III": {"count": 2, "mass_kg": 0.4},
    }
    assert counts(found["lanes"]) == {"1": 1, "2": 1, "3": 3, "unknown": 1}
    assert counts(found["downgraded"]) == {"defect_area": 2, "decay": 1}
    assert counts(found["not_inspected"]) == {"double": 1}
    assert counts(found["jet_not_confirmed"]) == {"unconfirmed": 1}
    assert found["stopped_early"]["count"] == 2
    assert [period["grades"]["I"] for period in found["trend"]] == [1, 1, 0, 0, 0, 0]


def test_lot_and_line_can_be_chosen_and_listed(state):
    assert report_json(state, "--lot", "earlier")["grades"]["II"] == {"count": 0, "mass_kg": 0}
    assert report_json(state, "--line", 2)["count"] == 1
    listed = map(json.loads, run(report, "--list", "--json", state=state).stdout.splitlines())
    assert [(lot["lot"], lot["count"]) for lot in listed] == [("earlier", 1), ("a", 6)]


def test_fruit_in_no_lot_has_a_report_too(tmp_path):
    store(tmp_path, [decision(1, None, mass_g=None), decision(2)])
    found = report_json(tmp_path, "--lot", "")
    assert (found["lot"], found["grades"]["I"]) == (None, {"count": 1, "mass_kg": None})


def test_table_shows_the_counts_and_the_gap(state):
    lines = [" ".join(line.split()) for line in run(report, state=state).stdout.splitlines()]
    assert lines[0] == "Lot a: 6 fruit, about 1.0 kg"
    assert f"Graded with model model and recipe reference ({RECIPE.hash})." in lines
    assert {
        "III 2 33.3% 0.4",
        "Not inspected 1 16.7% -",
        "Rot or mould (decay) 1 16.7% 0.2 0 1",
        "75–80 mm 5 83.3% 1.0 0.3 0.2 0.4",
        "Lane not known 1 16.7% 0.2",
    } <= set(lines)
    assert any(line.startswith("Gap: 2 fruit of line 1 missing from the log") for line in lines)


def test_what_if_shows_the_moves_and_does_not_guess(state):
    other = other_recipe(state, ("= 100", "= 50"), ("= 794", "= 1000"))
    found = report_json(state, "--recipe", other)
    assert counts(found["grades"]) == {"I": 1, "II": 2, "III": 1}
    assert counts(found["not_inspected"]) == {"double": 1}
    what_if = found["what_if"]
    assert counts(what_if["grades_before"]) == {"I": 2, "II": 1, "III": 2}
    assert (what_if["moved"], what_if["unknown"]["count"]) == (1, 1)
    [move] = what_if["moves"]
    assert (move["from"], move["to"]) == ({"grade": "I", "lane": 1}, {"grade": "II", "lane": 2})
    text = run(report, "--recipe", other, state=state).stdout
    assert "I (lane 1) -> II (lane 2)" in text and "Cannot tell" in text


def test_what_if_can_try_a_machine_with_another_lane(state):
    machine = state / "machine.toml"
    machine.write_text("jets = [{distance_m = 2}, {distance_m = 3}, {distance_m = 4}]")
    found = report_json(state, "--recipe", other_recipe(state), "--config", machine)
    assert counts(found["lanes"]) == {"1": 1, "2": 1, "4": 3, "unknown": 1}


@pytest.mark.parametrize("seconds_apart", [1, 40, 100_000])
def test_totals_add_up_and_an_unchanged_recipe_moves_nothing(tmp_path, seconds_apart):
    rng, decisions = random.Random(1), []
    for number in range(400):
        light_mm2 = rng.choice([100.0, 100.00000001, rng.uniform(0, 1000)])
        found = {"light_mm2": light_mm2, "diameter_mm": rng.uniform(50, 112)}
        found["complete"] = light_mm2 <= 794 or rng.random() < 0.5
        unfit = Reason.LATE if rng.random() < 0.05 else None
        decisions.append(decision(number * seconds_apart, recipe=EU, unfit=unfit, **found))
    store(tmp_path, decisions, rules_of(EU))
    plain, again = report_json(tmp_path), report_json(tmp_path, "--recipe", EU_PATH)
    verdicts = [each.verdict for each in decisions]
    assert counts(plain["grades"]) == Counter(each.grade for each in verdicts if each.grade)
    assert counts(plain["sizes"]) == Counter(each.size for each in verdicts if each.size)
    assert counts(plain["grade_sizes"]["II"]) == Counter(
        each.size for each in verdicts if each.grade == "II"
    )
    assert sum(each["mass_kg"] for each in plain["grade_diameters"]["I"].values()) == pytest.approx(
        plain["grades"]["I"]["mass_kg"]
    )
    assert counts(plain["lanes"]) == Counter(str(each.lane) for each in verdicts)
    assert sum(period["count"] for period in plain["trend"]) == 400
    assert len(plain["trend"]) <= 24
    assert (again["what_if"]["moves"], again["what_if"]["unknown"]["count"]) == ([], 0)
    assert {**again, "what_if": None} == plain


def test_table_of_many_grades_is_not_cut_off(state):
    better = (f"{{name = 'class {n}', lane = 1, max_light_mm2 = {n}}}" for n in range(15))
    (state / "many.toml").write_text(f"grades = [{', '.join(better)}, {{name = 'the last'}}]")
    lines = run(report, "--recipe", state / "many.toml", state=state).stdout.splitlines()
    [sizes] = [line.split() for line in lines if line.startswith("75–80 mm")]
    assert list(map(float, sizes[5:])) == pytest.approx([0.15, *[0] * 14, 0.65], abs=0.06)


def test_what_if_knows_a_taught_models_cut_points(tmp_path):
    taught = TaughtGrades(("sell", "bin"), (0.5,))
    own = load_recipe(None, taught)
    scored = [decision(n, recipe=own, taught=taught, score=n / 10 + 0.01) for n in range(10)]
    store(tmp_path, scored, rules_of(own, taught))
    other = tmp_path / "other.toml"
    for cut, moved in (("", 0), (", min_score = 0.8", 3)):
        other.write_text(f"grades = [{{name = 'sell', lane = 1{cut}}}, {{name = 'bin'}}]")
        assert report_json(tmp_path, "--recipe", other)["what_if"]["moved"] == moved
    with pytest.raises(InputError, match="the model was taught sell, bin"):
        report_json(tmp_path, "--recipe", EU_PATH)


@pytest.mark.parametrize("lot", [*AWKWARD_LOTS, "[bold]x:smile:", "-rf", "長" * 200])
def test_lot_stays_plain_text_in_the_table_the_csv_and_file_names(tmp_path, lot):
    store(tmp_path, [decision(1, lot)])
    out = tmp_path / "deep" / "out"
    out.mkdir(parents=True)
    run(report, f"--lot={lot}", "--csv", out, "--html", out, state=tmp_path)
    written = sorted(path for path in out.parent.rglob("*") if path.is_file())
    assert [(path.parent, path.suffix) for path in written] == [(out, ".csv"), (out, ".html")]
    assert written[0].stem.replace("_", "a").isalnum()
    with written[0].open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["lot"] for row in rows} == {f"'{lot}" if lot[0] in "=-" else lot}
    assert [rows[1][key] for key in ("section", "name", "count", "mass_kg")] == [
        *("grade", "I", "1", "0.2")
    ]
    [row] = csv.DictReader(run(report, "--fruit-csv", "-", state=tmp_path).stdout.splitlines())
    assert row["lot"] == rows[0]["lot"]
    assert f"Lot {lot}: 1 fruit" in run(report, state=tmp_path).stdout


def test_several_lots_are_counted_together_and_apart(state):
    found = report_json(state, "--lot", "earlier", "--lot", "a", "--lot", "a")
    assert (found["lot"], found["count"], counts(found["grades"])["I"]) == (None, 7, 3)
    assert [(lot["lot"], lot["count"], counts(lot["grades"])) for lot in found["lots"]] == [
        ("earlier", 1, {"I": 1}),
        ("a", 6, {"I": 2, "II": 1, "III": 2}),
    ]


def test_fruit_that_got_no_jet_is_credited_to_the_default_lane(tmp_path):
    valves = [ValveOutcome.CONFIRMED, ValveOutcome.CROWDED, ValveOutcome.LATE, ValveOutcome.FAULT]
    store(tmp_path, [decision(number, valve=valve) for number, valve in enumerate(valves)])
    found = report_json(tmp_path)
    assert counts(found["lanes"]) == {"1": 1, "3": 2, "unknown": 1}
    assert found["missed_lane"] == {"count": 2, "mass_kg": 0.4}
    assert report_json(tmp_path, "--recipe", other_recipe(tmp_path))["lanes"] == found["lanes"]


def test_on_rollers_what_goes_round_is_in_no_grade_and_weighed_masses_are_told(tmp_path):
    recipe = load_recipe(EU_PATH.with_name("recipe.toml"), None, Exits(("a", "b", "c", ""), True))
    writer = LedgerWriter(tmp_path)
    writer.add_rules(rules_of(recipe))
    for number, valve in enumerate(["confirmed", "confirmed", "no_outlet", "stuck"]):
        one = decision(number, valve=ValveOutcome(valve), recipe=recipe, weighed=number > 0)
        writer.add(Entry(START_S, one, 4))
    writer.close()

    found = report_json(tmp_path)
    assert (counts(found["grades"]), counts(found["lanes"])) == ({"I": 2}, {"1": 2, "4": 2})
    assert counts(found["went_round"]) == {"no_outlet": 1, "stuck": 1}
    text = run(report, state=tmp_path).stdout
    assert "weighed for 3 fruit, and estimated from size for 1" in text and "Lane 1, a" in text
    (named := tmp_path / "named.toml").write_text(RECIPE.text.replace("lane = 1", "lane = 'c'"))
    assert counts(report_json(tmp_path, "--recipe", named)["lanes"]) == {"3": 2, "4": 2}


def test_renaming_grades_moves_no_fruit(state):
    renames = [(f'"{old}"', f'"{new}"') for old, new in (("I", "A"), ("II", "B"), ("III", "C"))]
    for changes, moved in ((renames, 0), ([*renames, ("= 100", "= 50")], 1)):
        other = other_recipe(state, *changes)
        what_if = report_json(state, "--recipe", other)["what_if"]
        assert (what_if["moved"], what_if["changed_lane"]) == (moved, moved)
    page = run(report, "--recipe", other, "--html", "-", state=state).stdout
    assert "Light marks at most 50 mm²" in page and "Light marks at most 100 mm²" in page


def test_what_if_does_not_guess_what_an_old_record_lacks(state):
    other = other_recipe(
        state, ("max_light_mm2 = 100", "max_defect_count = 3\nmax_light_mm2 = 100")
    )
    what_if = report_json(state, "--recipe", other)["what_if"]
    assert (what_if["moved"], what_if["unknown"]["count"]) == (0, 3)


def add_rows(state, table, columns, *rows):
    with closing(sqlite3.connect(state / LEDGER)) as ledger, ledger:
        places = ", ".join("?" * len(rows[0]))
        ledger.executemany(f"INSERT INTO {table} ({columns}) VALUES ({places})", rows)


def test_night_shift_across_a_change_of_the_clocks(tmp_path, in_madrid):
    night_s, hour_s = int(datetime(2027, 10, 30, 22).timestamp()), 3600
    hourly = [night_s - START_S + hour * hour_s for hour in range(-2, 12)]
    store(tmp_path, [decision(second, "ab"[at > 5]) for at, second in enumerate(hourly)])
    stop = (1, "b", "belt", night_s + 8 * hour_s, night_s + 10 * hour_s)
    add_rows(tmp_path, "stoppages", "line, lot, cause, first_s, last_s", stop)
    shift = ("--since", "2027-10-30 22:00", "--until", "06:00")
    found = report_json(tmp_path, *shift)
    assert [(lot["lot"], lot["count"]) for lot in found["lots"]] == [("a", 4), ("b", 5)]
    assert (found["since"][11:], found["until"][11:]) == ("22:00:00+02:00", "06:00:00+01:00")
    after = report_json(tmp_path, "--since", "2027-10-31 06:00")
    assert after["count"] == 3
    assert [each["stoppages"][0]["seconds"] for each in (found, after)] == [hour_s, hour_s]
    assert report_json(tmp_path, "--lot", "b", *shift)["count"] == 5
    text = run(report, *shift, state=tmp_path).stdout
    assert "02:00 CEST" in text and "02:00 CET" in text
    assert "No fruit in this time" in run(report, "--until", "2020-01-01", state=tmp_path).stdout


def test_lot_has_the_alarms_of_its_own_line_and_time(tmp_path):
    store(tmp_path, [decision(10), decision(110, "between"), decision(210)])
    starts = [(lot, 1, START_S + at) for lot, at in (("a", 0), ("between", 100), ("a", 200))]
    add_rows(tmp_path, "lots", "lot, line, started_s", *starts)
    alarms = [("ours", 1, 20), ("ours", 1, 40), ("other_line", 2, 20), ("other_lot", 1, 120)]
    add_rows(
        tmp_path,
        "alarms",
        "advice, name, line, text, raised_s, cleared_s",
        *(
            (0, name, line, "It is dark. Look.", START_S + at, START_S + at + 5)
            for name, line, at in alarms
        ),
        (0, "service", None, "The disk is full.", START_S + 150, None),
    )
    found = report_json(tmp_path, "--lot", "a")
    assert [alarm["name"] for alarm in found["alarms"]] == ["ours", "ours", "service"]
    [row] = [row for row in run(report, state=tmp_path).stdout.splitlines() if "dark" in row]
    assert row.split()[-3:] == ["2", "10", "s"]


def test_lot_that_was_only_started_has_no_fruit_yet(state):
    add_rows(state, "lots", "lot, line, started_s", ("next", 2, START_S + 50))
    for form in ([], ["--line", 2], ["--html", "-"]):
        assert "No fruit yet" in run(report, "--lot", "next", *form, state=state).stdout
    found = report_json(state, "--lot", "next")
    assert (found["lot"], found["count"], found["first"]) == ("next", 0, None)
    assert run(report, "--lot", "next", "--csv", "-", state=state).exit_code == 0
    last = run(report, "--list", "--json", state=state).stdout.splitlines()[-1]
    assert (json.loads(last)["lot"], json.loads(last)["count"]) == ("next", 0)


def test_csv_has_one_row_for_each_fruit(state):
    other = other_recipe(state, ("= 100", "= 50"), ("= 794", "= 1000"))
    arguments = ("--lot", "a", "--lot", "earlier", "--recipe", other, "--fruit-csv", "-")
    rows = csv.DictReader(run(report, *arguments, state=state).stdout.splitlines())
    shown = ("fruit", "grade", "lane", "lane_reached", "nominal_light_mm2", "what_if_grade")
    assert [[row[name] for name in shown] for row in rows] == [
        ["0", "I", "1", "1", "0.0", "I"],
        ["1", "I", "1", "1", "0.0", "I"],
        ["2", "I", "1", "", "80.0", "II"],
        ["3", "II", "2", "2", "300.0", "II"],
        ["4", "III", "3", "3", "900.0", ""],
        ["5", "III", "3", "3", "0.0", "III"],
        ["6", "", "3", "3", "", ""],
    ]


def test_wrong_use_gets_one_message(state, tmp_path_factory):
    for arguments, words in (
        (["--lot", "b"], "no lot named 'b'. See gradingd report --list"),
        (["--lot", "bad\udcff"], "no lot named"),
        (["--line", 7], "no fruit on line 7"),
        (["--recipe", "none.toml"], "none.toml: No such file"),
    ):
        with pytest.raises(InputError, match=words):
            run(report, *arguments, state=state)
    with pytest.raises(InputError, match="no ledger yet"):
        run(report, state=tmp_path_factory.mktemp("empty"))
    assert run(report, "--json", "--csv", "-", state=state).exit_code == 2


def test_a_machine_file_with_no_recipe_is_refused_and_not_ignored():
    outcome = gradingd("report", "--config", "machine.toml")
    assert (outcome.status, "--recipe" in outcome.err) == (2, True)
