from dataclasses import replace

import pytest

from gradingd.control.scheduling.alarms import Alarms
from gradingd.fruit import NS_PER_S, Decision, FruitId, Measurements, Reason, Verdict
from gradingd.protocol.events import Gap, Graded, Notice, Provisional
from gradingd.protocol.stages import Checkpoint
from gradingd.service import journal, outbox
from gradingd.service.outbox import Inbox, Outbox, recall


@pytest.fixture
def shared(tmp_path):
    with (tmp_path / journal.JOURNAL).open("wb") as file:
        file.truncate(journal.JOURNAL_BYTES)
    return journal.Journal(tmp_path)


def graded(number, reason=Reason.NO_FRAME, source=None):
    verdict = Verdict(None, 3, reason)
    return Graded(Decision(FruitId(1, 2, number), "lot", verdict, Measurements(), source=source), 0)


def turn(box, *events, now_ns=0):
    for event in events:
        box.add(event, now_ns)
    box.commit(lambda: Checkpoint(now_ns), now_ns)


def read(inbox):
    return [event for batch in inbox.batches() for _, event in batch]


def test_successor_finds_each_fruit_decided_or_in_flight_and_never_both(shared):
    box = Outbox(shared, Alarms([], {}))
    first, second = graded(1, Reason.RESTART), graded(2, Reason.RESTART)
    turn(box, Provisional(first), Provisional(second), Provisional(graded(3)))
    turn(box, graded(1), Provisional(commanded := replace(second, trigger_ns=5)), now_ns=7)
    box.add(graded(2), 8)  # it dies in the middle of this turn

    past = recall(shared)
    assert (past.checkpoint, past.undecided) == (Checkpoint(7), (commanded, graded(3)))
    assert past.unrecorded == {(2, "lot"): 2}
    turn(Outbox(shared, Alarms([], {})), *past.undecided)
    assert read(Inbox(shared)) == [graded(1), commanded, graded(3)]
    assert recall(shared).undecided == ()


def test_new_recorder_gets_the_note_and_the_batch_that_was_never_taken(shared):
    box, inbox = Outbox(shared, Alarms([], {})), Inbox(shared)
    turn(box, graded(1))
    assert read(inbox) == [graded(1)]
    inbox.take(b"unsaved")
    turn(box, graded(2))
    assert read(inbox) == [graded(2)] and read(inbox) == []

    successor = Inbox(shared)
    assert (successor.left, read(successor)) == (b"unsaved", [graded(2)])


def test_events_come_whole_and_in_order_round_and_round_the_queue(shared):
    box, inbox = Outbox(shared, Alarms([], {})), Inbox(shared)
    for lap in range(8):
        events = [graded(number, source=str(lap) * 9001) for number in range(600)]
        turn(box, *events)
        assert read(inbox) == events
        inbox.take(b"")
        turn(box, now_ns=NS_PER_S)
    assert inbox.journal.taken.read()[0] > 2 * journal.QUEUE_BYTES


def test_stalled_recorder_costs_an_alarm_and_a_gap_that_outlives_the_supervisor(
    shared, monkeypatch
):
    box, inbox = Outbox(shared, alarms := Alarms([], shed := {})), Inbox(shared)
    turn(box, graded(0))
    monkeypatch.setattr(outbox, "MAX_FRUIT_BYTES", 10 * inbox.journal.written.read()[0])
    turn(box, *map(graded, range(1, 25)), notice := Notice(0, "alarm"), now_ns=2 * NS_PER_S)
    assert [alarm.name for alarm in alarms.standing] == ["recorder_behind"]
    assert shed == {"recorder_behind": 15}

    assert read(inbox) == [*map(graded, range(10)), notice]
    inbox.take(b"")
    turn(Outbox(shared, alarms))
    assert read(inbox) == [Gap(0, "recorder_behind", 15, 2, "lot")]
