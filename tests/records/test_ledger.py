import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from gradingd.errors import InputError
from gradingd.fruit import Mark, Measurements, Reason, ValveOutcome, lane_reached
from gradingd.records.ledger import ENTRY_COLUMNS, LEDGER, Entry, read_ledger, row_to_entry
from gradingd.records.ledger_writer import LedgerWriter
from tests.records.made import START_S, decision, full_disk, query, report_json, rules_of, store
from tests.service.running import wait_for

ROOT = Path(__file__).parents[2]
FORMAT_1 = ROOT / "tests" / "samples" / "ledger-v1.sqlite"


def on_lap(decided, lap):
    return replace(decided, fruit=decided.fruit._replace(lap=lap))


def test_every_field_comes_back(tmp_path):
    defect = Mark("defect", 3, 1.5, 2.5, 4.0, "severe", 12.5, (0, 1, 4, 1, 2, 5))
    marks = (defect, Mark("stem", 0, 1.0, 2.0, 3.0))
    measured = Measurements(True, *map(float, range(1, 12)), marks, 12, 13.0, 14.0)
    stored = [
        replace(
            decision(1, "'; DROP TABLE x", light_mm2=200), measurements=measured, source="é.png"
        ),
        on_lap(decision(1, None, unfit=Reason.NO_FRAME), 1),
    ]
    store(tmp_path, stored)
    with read_ledger(tmp_path) as ledger:
        ledger.row_factory = sqlite3.Row
        rows = ledger.execute(f"SELECT {ENTRY_COLUMNS} FROM decisions").fetchall()
    assert [row_to_entry(row).decision for row in rows] == stored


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
        ("PRAGMA user_version = 3", "has format 3.*Upgrade"),
        ("PRAGMA application_id = 0", "not a gradingd ledger"),
    ],
)
def test_foreign_ledger_is_neither_read_nor_changed(tmp_path, change, words):
    path = tmp_path / LEDGER
    store(tmp_path, [decision(1)])
    with closing(sqlite3.connect(path)) as ledger:
        ledger.execute(change)
    before = path.read_bytes()
    with pytest.raises(InputError, match=words):
        report_json(tmp_path)
    writer = LedgerWriter(tmp_path)
    writer.add(Entry(0, decision(2), 3))
    writer.close()
    assert writer.fault and path.read_bytes() == before


def test_lane_reached_is_where_the_fruit_went(tmp_path):
    store(tmp_path, [decision(n, valve=valve) for n, valve in enumerate(ValveOutcome)])
    rows = dict(query(tmp_path, "SELECT valve, lane_reached FROM decisions"))
    assert rows == {valve: lane_reached(1, valve, 3) for valve in ValveOutcome}
    assert (rows["confirmed"], rows["crowded"], rows["fault"]) == (1, 3, None)


def everything(state):
    """Return each table's columns and rows, as a reader sees them."""
    with read_ledger(state) as ledger:
        tables = ["decisions", "recipes", "models", "gaps", "lots", "alarms", "stoppages", "runs"]
        cursors = {table: ledger.execute(f"SELECT * FROM {table}") for table in tables}
        return {table: (each.description, each.fetchall()) for table, each in cursors.items()}


def test_format_1_reads_the_same_before_and_after_its_upgrade(tmp_path):
    shutil.copy(FORMAT_1, tmp_path / LEDGER)
    report, before = report_json(tmp_path), everything(tmp_path)
    assert {name: grade["count"] for name, grade in report["grades"].items()} == dict.fromkeys(
        ("I", "II", "III"), 1
    )
    assert (tmp_path / LEDGER).read_bytes() == FORMAT_1.read_bytes()
    LedgerWriter(tmp_path).close()
    assert query(tmp_path, "PRAGMA user_version") == [(2,)]
    assert query(tmp_path, "PRAGMA integrity_check") == [("ok",)]
    assert (report_json(tmp_path), everything(tmp_path)) == (report, before)
    store(tmp_path, [on_lap(decision(9, "sample"), lap) for lap in (0, 1, 1)])
    assert report_json(tmp_path)["count"] == 6


def test_upgraded_ledger_has_the_layout_of_a_new_one(tmp_path):
    def layout(state):
        LedgerWriter(state).close()
        return query(
            state,
            "SELECT m.name, iif(m.type = 'index', m.sql, NULL), c.* FROM sqlite_master AS m "
            "LEFT JOIN pragma_table_xinfo(m.name) AS c ORDER BY m.name, c.cid",
        )

    shutil.copy(FORMAT_1, tmp_path / LEDGER)
    assert layout(tmp_path) == layout(tmp_path / "new")


def test_upgrade_that_fails_leaves_format_1_whole(tmp_path):
    shutil.copy(FORMAT_1, tmp_path / LEDGER)
    before = everything(tmp_path)
    writer = LedgerWriter(tmp_path)
    with full_disk(FORMAT_1.stat().st_size):
        writer.commit()
    assert writer.fault and query(tmp_path, "PRAGMA user_version") == [(1,)]
    assert everything(tmp_path) == before


@pytest.mark.parametrize("files", ["format 1", "ledger.sqlite", "ledger.sqlite ledger.sqlite-wal"])
def test_backup_in_a_read_only_folder_is_read(tmp_path, files):
    with tempfile.TemporaryDirectory() as folder:
        if files == "format 1":
            shutil.copy(FORMAT_1, Path(folder, LEDGER))
        else:
            writer = LedgerWriter(tmp_path)
            for number in range(4):
                writer.add(Entry(START_S, decision(number), 3))
            writer.commit() if "wal" in files else writer.close()
            for name in files.split():
                shutil.copy(tmp_path / name, folder)
        for path in (*Path(folder).iterdir(), Path(folder)):
            path.chmod(0o555)
        program = (
            "import os, pathlib, sys, urllib.request\n"  # Python's folder may be closed to nobody
            "from gradingd.records import ledger_file\n"
            "history = ledger_file._script('history')\n"  # the checkout may be closed to nobody
            "ledger_file._script = lambda name: history\n"
            "if os.getuid() == 0: os.setuid(65534)\n"
            "with ledger_file.read_ledger(pathlib.Path(sys.argv[1])) as ledger:\n"
            "    print(*ledger.execute('SELECT count(lap) FROM decisions').fetchone())"
        )
        assert subprocess.check_output([sys.executable, "-c", program, folder], cwd=ROOT) == b"4\n"
