from gradingd.control.alarms import Alarms
from gradingd.fruit import NS_PER_S, Decision, FruitId, Measurements, Reason, Verdict
from gradingd.protocol.events import EVENTS, Gap, Graded
from gradingd.service import outbox
from tests.control.world import rules


def graded(number):
    verdict = Verdict(None, 3, Reason.NO_FRAME)
    return Graded(Decision(FruitId(1, 2, number), "lot", verdict, Measurements()), 0)


def events(batch):
    return [EVENTS.decode(packed) for packed in batch]


def test_new_recorder_gets_the_rules_and_the_batch_that_was_never_taken():
    box = outbox.Outbox(Alarms([], {}))
    box.add(graded(1), 0)
    assert events(box.next_batch(0)) == [graded(1)]
    box.add(graded(2), 0)
    assert box.next_batch(NS_PER_S) is None

    box.start_again([rules()])
    assert events(box.next_batch(NS_PER_S)) == [rules(), graded(1), graded(2)]
    box.taken(NS_PER_S)
    assert box.all_taken


def test_stalled_recorder_costs_bounded_memory_an_alarm_and_a_counted_gap(monkeypatch):
    monkeypatch.setattr(outbox, "MAX_BYTES", 10 * len(EVENTS.encode(graded(0))))
    box = outbox.Outbox(alarms := Alarms([], shed := {}))
    for number in range(25):
        box.add(graded(number), 0)
    assert len(box.next_batch(0)) == 10
    box.next_batch(2 * NS_PER_S)
    assert [alarm.name for alarm in alarms.standing] == ["recorder_behind"]

    box.taken(0)
    assert events(box.next_batch(3 * NS_PER_S)) == [Gap(0, "recorder_behind", 15, 2, "lot")]
    assert shed == {"recorder_behind": 15}
