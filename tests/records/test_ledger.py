import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from gradingd.errors import InputError
from gradingd.fruit import Mark, Measurements, Reason
from gradingd.records.ledger import ENTRY_COLUMNS, LEDGER, Entry, read_ledger, row_to_entry
from gradingd.records.ledger_writer import LedgerWriter
from tests.records.made import START_S, decision, full_disk, query, report_json, rules_of, store
from tests.service.running import wait_for

ROOT = Path(__file__).parents[2]


def test_every_field_comes_back(tmp_path):
    measured = Measurements(True, *map(float, range(1, 12)), (Mark("defect", 3, 1.5, 2.5, 4.0),))
    stored = [
        replace(
            decision(1, "'; DROP TABLE x", light_mm2=200), measurements=measured, source="é.png"
        ),
        decision(2, None, unfit=Reason.NO_FRAME),
    ]
    store(tmp_path, stored)
    with read_ledger(tmp_path) as ledger:
        ledger.row_factory = sqlite3.Row
        rows = ledger.execute(f"SELECT {ENTRY_COLUMNS} FROM decisions").fetchall()
    assert [row_to_entry(row).decision for row in rows] == stored
    # A what-if passes these columns as Measurements' arguments.
    assert Measurements(*rows[0][-12:]) == replace(measured, marks=())


def test_batch_that_is_sent_again_is_stored_once(tmp_path):
    store(tmp_path, [decision(1), decision(2)])
    store(tmp_path, [decision(2), decision(3)])
    assert query(tmp_path, "SELECT fruit FROM decisions") == [(1,), (2,), (3,)]


def test_kill_9_loses_nothing_that_was_committed(tmp_path):
    program = """
import itertools, pathlib, sys
from tests.records.made import Entry, LedgerWriter, decision
writer = LedgerWriter(pathlib.Path(sys.argv[1]))
for number in itertools.count(1):
    writer.add(Entry(0, decision(number), 3))
    if number % 50 == 0:
        writer.commit()
        print(number, flush=True)
"""
    command = [sys.executable, "-c", program, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as writer:
        while int(writer.stdout.readline()) < 2000:
            pass
        writer.kill()
        committed = int([2000, *writer.stdout.read().split()][-1])
    assert query(tmp_path, "PRAGMA integrity_check") == [("ok",)]
    [(count, last)] = query(tmp_path, "SELECT count(*), max(fruit) FROM decisions")
    assert count == last >= committed


def test_rows_wait_out_a_full_disk_and_the_rest_is_a_gap(tmp_path):
    writer = LedgerWriter(tmp_path, max_waiting=3)
    writer.commit()
    with full_disk():
        writer.add_rules(rules_of())
        for number in range(1, 6):
            writer.add(Entry(START_S + number, decision(number), 3))
            writer.commit()
    assert "cannot be written" in writer.fault
    wait_for(lambda: writer.commit() or writer.fault is None)
    writer.close()
    report = report_json(tmp_path)
    assert (report["count"], report["grades"]["I"]["count"]) == (3, 3)
    assert [(gap["record"], gap["count"]) for gap in report["gaps"]] == [("ledger", 2)]


def test_reader_finds_the_files_that_it_may_not_create(tmp_path):
    store(tmp_path, [decision(1)])
    assert {f"{LEDGER}-wal", f"{LEDGER}-shm"} <= {path.name for path in tmp_path.iterdir()}
    assert (tmp_path / f"{LEDGER}-wal").stat().st_size == 0  # so the main file alone is a backup


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("PRAGMA user_version = 2", "has format 2.*Upgrade"),
        ("PRAGMA application_id = 0", "not a gradingd ledger"),
        (None, "not a database"),
    ],
)
def test_foreign_ledger_is_neither_read_nor_changed(tmp_path, change, words):
    path = tmp_path / LEDGER
    if change:
        store(tmp_path, [decision(1)])
        with closing(sqlite3.connect(path)) as ledger:
            ledger.execute(change)
    else:
        path.write_text("Dear diary, " * 100)
    before = path.read_bytes()
    with pytest.raises(InputError, match=words):
        report_json(tmp_path)
    writer = LedgerWriter(tmp_path)
    writer.add(Entry(0, decision(2), 3))
    writer.close()
    assert writer.fault and path.read_bytes() == before


def test_stored_sample_of_format_1_is_read_and_added_to(tmp_path):
    shutil.copy(ROOT / "tests" / "samples" / "ledger-v1.sqlite", tmp_path / LEDGER)
    report = report_json(tmp_path)
    assert report["grades"] == {name: {"count": 1, "mass_kg": 0.2} for name in ("I", "II", "III")}
    assert report["not_inspected"] == {"no_frame": {"count": 1, "mass_kg": None}}
    store(tmp_path, [decision(9, "sample")])
    assert report_json(tmp_path)["count"] == 5
