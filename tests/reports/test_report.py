import csv
import json
import random
from collections import Counter
from pathlib import Path

import pytest

from gradingd.cli.report import report
from gradingd.control.recipe import load_recipe
from gradingd.errors import InputError
from gradingd.fruit import Reason, TaughtGrades, ValveOutcome
from gradingd.records.ledger import Missing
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
    assert counts(found["lanes"]) == {"1": 2, "2": 1, "3": 3}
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
    assert lines[0] == "Lot a: 6 fruit, 1.0 kg"
    assert {"III 2 33.3% 0.4", "not inspected 1 16.7% -", "unconfirmed 1 16.7% 0.2"} <= set(lines)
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
    assert "I (lane 1) -> II (lane 2)" in text and "unknown: stopped early" in text


def test_what_if_can_try_a_machine_with_another_lane(state):
    machine = state / "machine.toml"
    machine.write_text("jets = [{distance_m = 2}, {distance_m = 3}, {distance_m = 4}]")
    found = report_json(state, "--recipe", other_recipe(state), "--config", machine)
    assert counts(found["lanes"]) == {"1": 2, "2": 1, "4": 3}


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
    assert counts(plain["lanes"]) == Counter(str(each.lane) for each in verdicts)
    assert sum(period["count"] for period in plain["trend"]) == 400
    assert len(plain["trend"]) <= 24
    assert (again["what_if"]["moves"], again["what_if"]["unknown"]["count"]) == ([], 0)
    assert {**again, "what_if": None} == plain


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
    assert f"Lot {lot}: 1 fruit" in run(report, state=tmp_path).stdout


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
