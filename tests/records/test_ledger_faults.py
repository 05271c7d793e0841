"""Whatever happens to the ledger's file, the cause is named and later fruit is kept."""

import shutil
import sqlite3
from contextlib import closing
from itertools import product

import pytest

from gradingd.errors import InputError
from gradingd.protocol.events import Graded
from gradingd.records import ledger_guard
from gradingd.records.ledger import LEDGER
from tests.records.made import Office, decision, full_disk, query, store
from tests.service.running import wait_for


def grade(office, *numbers):
    office.take(Graded(decision(number), 0) for number in numbers)


def fruit(state):
    return [number for (number,) in query(state, "SELECT fruit FROM decisions")]


@pytest.mark.parametrize(
    ("fate", "pattern"),
    [*product(["removed", "moved"], [LEDGER, f"{LEDGER}*"]), ("emptied", LEDGER)],
)
def test_ledger_that_is_taken_away_is_followed_by_a_new_one(tmp_path, pattern, fate):
    (archive := tmp_path / "archive").mkdir()
    store(tmp_path, [decision(1)])
    with Office(tmp_path) as office:
        grade(office, 2)
        for path in tmp_path.glob(pattern):
            if fate == "moved":
                path.rename(archive / path.name)
            elif fate == "removed":
                path.unlink()
            else:
                path.write_bytes(b"")
        grade(office, 3)
        assert f"{tmp_path}/" in office.books.ledger_file.replaced
        assert fruit(tmp_path) == [3]
    assert query(tmp_path, "SELECT count(*) FROM recipes") == [(1,)]
    if fate == "moved":
        assert fruit(archive) == [1, 2]


def test_backup_that_is_put_in_its_place_is_added_to(tmp_path):
    store(tmp_path / "backup", [decision(1)])
    with Office(tmp_path) as office:
        grade(office, 2)
        (tmp_path / "backup" / LEDGER).rename(tmp_path / LEDGER)
        grade(office, 3)
    assert fruit(tmp_path) == [1, 3]
    assert query(tmp_path, "PRAGMA integrity_check") == [("ok",)]


def test_no_row_is_lost_with_the_wal(tmp_path):
    with Office(tmp_path) as office:
        grade(office, 1)
        (tmp_path / f"{LEDGER}-wal").unlink()
        grade(office, 2)
        assert (fruit(tmp_path), office.books.ledger_file.replaced) == ([1, 2], None)


@pytest.mark.parametrize("page", [0, 1])
def test_damaged_ledger_is_set_aside_whole(tmp_path, page):
    store(tmp_path, [decision(1)])
    with (tmp_path / LEDGER).open("r+b") as file:
        file.seek(4096 * page)
        file.write(bytes(4096))
    damaged = (tmp_path / LEDGER).read_bytes()
    with pytest.raises(InputError, match="Restore a backup"):
        query(tmp_path, "SELECT * FROM decisions")
    with Office(tmp_path) as office:
        grade(office, 2)
        [aside] = tmp_path.glob(f"damaged-*/{LEDGER}")
        assert f"damaged, so it is now in {aside.parent}" in office.books.ledger_file.replaced
    assert fruit(tmp_path) == [2]
    assert aside.read_bytes()[:8192] == damaged[:8192]


def test_writer_in_the_way_is_named_and_the_rows_wait_for_it(tmp_path):
    with Office(tmp_path) as office, closing(sqlite3.connect(tmp_path / LEDGER)) as admin:
        admin.execute("BEGIN IMMEDIATE")
        grade(office, 1)
        assert "Another program is writing" in office.books.alarms()["ledger"]
        admin.rollback()
    assert fruit(tmp_path) == [1]


def test_reader_that_makes_the_wal_grow_raises_an_alarm_until_it_leaves(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger_guard, "MAX_WAL_BYTES", 200_000)
    monkeypatch.setattr(ledger_guard, "_CHECKPOINT_S", 0)
    with Office(tmp_path) as office:
        with closing(sqlite3.connect(tmp_path / LEDGER)) as admin:
            admin.execute("BEGIN")
            admin.execute("SELECT * FROM decisions")
            grade(office, *range(2000))
            assert "keeps a transaction open" in office.books.alarms()["ledger_reader"]
        wait_for(lambda: office.take([]) or not office.books.alarms()["ledger_reader"], 10)
        assert (tmp_path / f"{LEDGER}-wal").stat().st_size == 0


def test_rows_that_die_with_the_recorder_on_a_full_disk_become_a_gap(tmp_path):
    first = Office(tmp_path).begin(run=1)
    grade(first, 0)
    with full_disk():
        for number in range(1, 101):
            grade(first, number)
            unsaved = first.books.unsaved()
    shutil.copytree(tmp_path, state := tmp_path / "after the kill")
    with Office(state).begin(run=1, unsaved=unsaved) as second:
        grade(second, 101)
    assert fruit(state) == [0, 101]
    assert query(state, "SELECT lot, line, count FROM gaps WHERE record = 'ledger'") == [
        ("a", 1, 100)
    ]
