import re
from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pytest
from PIL import Image

from gradingd.config.records import Records
from gradingd.records.budget import DiskBudget
from gradingd.records.kept import views_name, write_views
from gradingd.records.ledger import Entry
from gradingd.records.ledger_writer import LedgerWriter
from gradingd.streams.grader import Grader
from gradingd.streams.inputs import Problems, read_inputs
from tests.cli.commands import gradingd, save
from tests.drawn import drawn_fruit
from tests.records.made import rules_of


def explain(tmp_path, *arguments):
    """Return the outcome, and the words in the picture."""
    with mpl.rc_context({"svg.fonttype": "none"}):
        outcome = gradingd("explain", *arguments, "--out", tmp_path / "why.svg")
    assert outcome.status == 0, outcome.err
    return outcome, re.findall(r">([^<]+)</text>", (tmp_path / "why.svg").read_text())


def test_a_fruit_of_a_stream_shows_its_six_views_and_the_deciding_limit(stream, graded, tmp_path):
    record = next(one for one in graded.records if one["reason"] == "defect_area")

    outcome, words = explain(tmp_path, stream, "--fruit", record["fruit"])

    assert record["limit"] in outcome.out
    assert record["limit"].replace(">", "&gt;") in words
    assert f"Grade {record['grade']}, lane {record['lane']}" in words
    assert {f"view {view}" for view in range(6)} <= set(words)
    tiles = [word for word in words if word.startswith("flagged tiles")]
    assert all("none" not in tiles[mark["view"]] for mark in record["marks"])


def test_a_photos_name_stays_text_and_an_empty_photo_shows_its_reason(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "$x_{$ 橙.png", drawn_fruit())
    save(tmp_path / "empty.png", np.full((99, 99, 3), 200, np.uint8))
    assert "$x_{$ 橙.png" in explain(tmp_path, "$x_{$ 橙.png")[1]
    assert "not inspected: no fruit" in explain(tmp_path, "empty.png")[1]
    assert gradingd("explain", "empty.png").status == 0
    with Image.open("explain.png") as picture:
        assert picture.format == "PNG"


def test_kept_views_are_drawn_with_the_ledgers_verdict(stream, tmp_path, monkeypatch):
    grader = Grader()
    fruit = next(read_inputs([stream], grader.config, Problems()))
    views, inspection = grader.inspect(fruit.capture())
    decision, rules = grader.decide(fruit, inspection), rules_of(grader.recipe)
    verdict = replace(decision.verdict, limit="as logged")
    decision = replace(decision, lot="north", verdict=verdict, model_hash=rules.model_hash)
    writer = LedgerWriter(tmp_path)
    writer.add_rules(rules)
    writer.add(Entry(0.0, decision, 3, views_name(fruit.fruit)))
    writer.close()
    write_views(tmp_path, DiskBudget(tmp_path, Records()), fruit.fruit, views.buffer)
    monkeypatch.setenv("GRADINGD_STATE_DIR", str(tmp_path))

    outcome, words = explain(tmp_path, "--lot=north", "--fruit=1")

    assert {"lot north, line 1, fruit 1", "as logged", "view 5"} <= set(words)
    assert f"graded by model {rules.model_hash}" in outcome.err


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [(["--fruit=99"], 1, "no such fruit"), (["--out=a.txt"], 2, ".png"), (["--lot=a"], 2, "kept")],
)
def test_explain_refuses_with_the_way_out(stream, options, status, message):
    outcome = gradingd("explain", stream, *options)
    assert (outcome.status, message in outcome.err) == (status, True)
