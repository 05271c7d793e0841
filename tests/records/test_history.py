import time

import pytest

from gradingd.protocol.events import Alarm, Ending, Graded, Notice
from gradingd.protocol.stages import Checkpoint
from gradingd.records.history import KILLED
from gradingd.records.ledger import choose_lot, read_ledger
from gradingd.service.parent.state_files import AlarmStore
from tests.records.made import Office, decision, query

STUCK = Alarm("valve_1", 2, "It is stuck. Mend it.", 0, Ending.PERSON)


def notice(event, **fields):
    return Notice(0, event, "info", fields)


SHIFT = [
    notice("lot", lot="north", line=2),
    notice("alarm", name="valve_1", line=2, text="Stuck.", advice=False),
    notice("stopped", line=2, cause="feed_stopped", text="Stopped."),
    notice("cleared", name="valve_1", line=2, acknowledged=True),
    notice("resumed", line=2),
    notice("alarm", name="valve_1", line=2, text="Again.", advice=False),
    notice("alarm", name="log", text="Unread.", advice=False),
    notice("stopped", line=2, cause="belt_stopped", text="Stands."),
]


def work_shift(office):
    for at_s, event in enumerate(SHIFT, 1):
        office.take([event], at_s=at_s)


def test_history_is_stored_once_even_if_a_new_recorder_gets_it_again(tmp_path):
    for _ in range(2):
        with Office(tmp_path).begin(run=1) as office:
            work_shift(office)
    assert query(tmp_path, "SELECT * FROM alarms") == [
        (1, "valve_1", 2, "north", "Stuck.", 0, 2, 4, 1),
        (2, "valve_1", 2, "north", "Again.", 0, 6, None, 0),
        (3, "log", None, None, "Unread.", 0, 7, None, 0),
    ]
    assert query(tmp_path, "SELECT line, lot, cause, first_s, last_s FROM stoppages") == [
        (2, "north", "feed_stopped", 3, 5),
        (2, "north", "belt_stopped", 8, None),
    ]
    assert query(tmp_path, "SELECT * FROM lots") == [("north", 2, 1)]
    with read_ledger(tmp_path) as ledger:
        assert choose_lot(ledger, "north") == "north"


@pytest.mark.parametrize("ending", ["stopped", "killed"])
def test_run_leaves_only_alarms_that_wait_and_a_gap_if_it_was_killed(tmp_path, ending):
    with Office(tmp_path).begin(run=1) as office:
        work_shift(office)
        office.take([Graded(decision(1), 0)], {(1, "a"): 7})
        if ending == "stopped":
            office.books.history.end(Checkpoint(1, alarms=(STUCK,)), in_order=True)
            office.take([])
    ended_s = time.time()
    for _ in range(2):
        with Office(tmp_path).begin(run=2, alarms=(STUCK,)):
            pass
    assert query(tmp_path, "SELECT id, ending FROM runs") == [(1, ending), (2, None)]
    assert query(tmp_path, "SELECT text FROM alarms WHERE cleared_s IS NULL") == [("Again.",)]
    assert query(tmp_path, "SELECT last_s FROM stoppages")[1][0] <= ended_s
    lost = query(tmp_path, "SELECT cause, lot, line, count FROM gaps")
    assert lost == ([(KILLED, "a", 1, 7)] if ending == "killed" else [])


def test_alarm_that_waits_keeps_its_age_through_a_reboot(tmp_path, monkeypatch):
    an_hour_ago_ns = time.monotonic_ns() - 3600 * 10**9
    stuck = Alarm(STUCK.name, 2, STUCK.text, an_hour_ago_ns, Ending.PERSON)
    AlarmStore(tmp_path).save([stuck, Alarm("late", 2, "Late.", 0, Ending.QUIET)])
    monkeypatch.setattr(time, "monotonic_ns", lambda: 0)

    [restored] = AlarmStore(tmp_path).restored
    assert (restored.name, restored.text, restored.ending) == ("valve_1", STUCK.text, Ending.PERSON)
    assert restored.since_ns / 1e9 == pytest.approx(-3600, abs=60)
    AlarmStore(tmp_path).save([])
    assert AlarmStore(tmp_path).restored == ()
