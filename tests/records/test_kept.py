import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from gradingd.config.records import Records
from gradingd.records.budget import DiskBudget
from gradingd.records.kept import find_kept, kept_fruit, read_views, store_views
from gradingd.records.ledger import LEDGER, read_ledger
from gradingd.records.pictures.audit_sample import AuditSample
from tests.records.made import Office, decision


def kept(state, **chosen):
    with read_ledger(state) as ledger:
        return kept_fruit(state, ledger, **chosen)


def sampled(state, lot):
    return {each.entry.decision.fruit.number for each in kept(state, lots=[lot]) if each.in_sample}


def test_views_are_found_beside_a_ledger_of_format_1(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "samples" / "ledger-v1.sqlite", tmp_path / LEDGER)
    store_views(tmp_path / "views" / "1-1-2.views", np.arange(9, dtype=np.uint8))
    for number in (None, 2):
        found = find_kept(tmp_path, None, None, number)
        assert (found.decision.fruit.number, found.buffer.size) == (2, 9)


def test_top_grade_fruit_is_kept_only_near_a_limit(tmp_path):
    with Office(tmp_path, sample_pct=0) as office:
        office.take(office.graded(decision(mm2, light_mm2=mm2)) for mm2 in (0, 40, 95, 200))
    found = [each.entry.decision for each in kept(tmp_path)]
    assert [(each.fruit.number, each.verdict.grade) for each in found] == [(95, "I"), (200, "II")]


def test_numbers_that_come_round_again_keep_their_own_views(tmp_path):
    first = decision(7, light_mm2=200)
    again = replace(first, fruit=first.fruit._replace(lap=1))
    with Office(tmp_path) as office:
        office.take([office.graded(first, 10), office.graded(again, 20)])
    found = [(each.entry.decision, read_views(each.path).size) for each in kept(tmp_path)]
    assert found == [(first, 10), (again, 20)]
    time_s = kept(tmp_path)[0].entry.time_s
    assert [len(kept(tmp_path, **{end: time_s})) for end in ("since_s", "until_s")] == [2, 0]


def test_sample_has_its_size_whatever_the_budget_and_a_restart_do(tmp_path):
    def run(state, *batches):
        state.mkdir()
        for numbers in batches:
            with Office(state, audit_fruit=10, budget_mb=0.003) as office:
                office.take(office.graded(decision(n, light_mm2=200)) for n in numbers)
        return sampled(state, "a")

    whole = run(tmp_path / "whole", range(100))
    assert len(whole) == 10 and min(whole) < 50
    assert len(kept(tmp_path / "whole")) <= 12
    assert run(tmp_path / "restarted", range(60), range(50, 100)) == whole
    assert find_kept(tmp_path / "whole", "a", 1, min(whole)).buffer[0] == min(whole)


def test_every_part_of_a_lot_is_as_likely_to_be_in_its_sample(tmp_path):
    settings = Records(audit_fruit=20)
    sample, quarters = AuditSample(tmp_path, settings, DiskBudget(tmp_path, settings)), Counter()
    for line in range(1, 51):
        lot = [decision(number, f"lot {line}", line) for number in range(100)]
        admitted = [each for each in lot if sample.admits(each)]
        quarters.update(each.fruit.number // 25 for each in admitted if sample.admits(each))
    assert quarters.total() == 1000
    assert all(210 < quarters[quarter] < 290 for quarter in range(4))  # 3 σ


def test_oldest_lots_sample_goes_whole_when_their_room_is_full(tmp_path):
    with Office(tmp_path, audit_fruit=3, audit_mb=0.007, sample_pct=0) as office:
        for line, lot in enumerate(["../x", "__/x", "c"], 1):
            office.take(office.graded(decision(n, lot, line)) for n in range(9))
    assert [len(sampled(tmp_path, lot)) for lot in ("../x", "__/x", "c")] == [0, 3, 3]
    assert len(list((tmp_path / "audit").iterdir())) == 2
