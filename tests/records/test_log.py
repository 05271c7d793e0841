import json
import shlex
from dataclasses import replace
from datetime import datetime

import pytest
import structlog

from gradingd.fruit import Mark, Reason, ValveOutcome
from gradingd.records.log import log_decision, set_up_logging
from tests.records.made import AWKWARD_LOTS, decision


def line_of(decided, as_json=False):
    lines = []
    set_up_logging(as_json, lines.append)
    log_decision(decided, datetime(2030, 1, 2, 12, 4, 31, 207500).timestamp())
    [line] = lines
    return line


def test_decision_line():
    found = {"diameter_mm": 78.43, "mass_g": 231.2, "defect_pct": 1.77, "light_mm2": 300}
    assert line_of(decision(412, "demo", **found)) == (
        "12:04:31.207 decision lot=demo line=1 fruit=412 lane=2 grade=II reason=defect_area "
        "diameter_mm=78.4 mass_g=231 defect_pct=1.8 slack_ms=431"
    )


def test_line_shows_a_photos_file_and_a_jet_that_failed():
    decided = replace(decision(1, valve=ValveOutcome.LATE), source="my photo.jpg")
    assert line_of(decided).endswith('slack_ms=431 source="my photo.jpg" valve=late')


def test_json_gives_marks_and_the_areas_on_the_fruit_itself():
    marks = (Mark("defect", 2, 10.04, 20.0, 5.0, "light", 50.04, (5, 20, 15, 18, 12, 25)),)
    record = json.loads(line_of(decision(1, light_mm2=50, area_scale=1.5, marks=marks), True))
    assert record["event"] == "decision"
    assert (record["light_mm2"], record["nominal_light_mm2"]) == (75, 50)
    assert record["marks"] == [
        {"kind": "defect", "view": 2, "x": 10, "y": 20, "radius_px": 5}
        | {"class": "light", "area_mm2": 50, "outline": [[5, 20], [15, 18], [12, 25]]}
    ]


def test_what_was_not_measured_is_null():
    unscaled = json.loads(line_of(decision(1, diameter_mm=None, area_scale=None), True))
    assert (unscaled["diameter_mm"], unscaled["light_mm2"]) == (None, None)
    assert "lane=3 grade=null reason=dark diameter_mm=null" in line_of(
        decision(1, unfit=Reason.DARK)
    )


@pytest.mark.parametrize("lot", [*AWKWARD_LOTS, "a grade=I", "back\\"])
def test_lot_stays_one_field(lot):
    assert shlex.split(line_of(decision(1, lot)))[2:4] == [f"lot={lot}", "line=1"]
    assert json.loads(line_of(decision(1, lot), True))["lot"] == lot


@pytest.mark.parametrize("text", ["a\nb", "\x1b[2J", "\u2028", "bad\udcff.jpg"])
def test_control_characters_are_escaped(text):
    assert line_of(replace(decision(1, text), source=text)).isprintable()


def test_other_events_keep_all_their_fields():
    lines = []
    set_up_logging(False, lines.append)
    structlog.get_logger().warning("summary", grades={"I": 7, "II": 2}, text="two words")
    assert lines[0][13:] == 'summary grades=I:7,II:2 text="two words"'
