import pytest

from gradingd.config.settings import Config
from gradingd.drivers.plc.registers import UNKNOWN, Event, Kind
from gradingd.drivers.plc.relay import Relay
from gradingd.drivers.plc.session import MAX_CANCELS
from gradingd.protocol.machine import (
    Eject,
    EjectAck,
    Empty,
    EncoderReport,
    Fired,
    Trigger,
    ValveReport,
    Voided,
    Weight,
)
from tests.drivers.bench import World


class Rig(World):
    def __init__(self, kind):
        super().__init__()
        self.sent, self.undecided = [], set()
        self.relay = Relay(Config(kind=kind), (1,), self.session, self.sent.append)
        self.turn(20)

    def turn(self, ms):
        for _ in range(ms // 5):
            self.scan()
            self.relay.poll(self.undecided)
            self.relay.flush([1])

    def eject(self, fruit):
        self.relay.obey(order := Eject(1, fruit, 2, self.count + 4000, 6_040_000))
        return order

    def told(self):
        return [one for one in self.sent if not isinstance(one, EncoderReport)]


def test_an_order_becomes_a_pulse_and_its_answers():
    rig = Rig("mirrors")
    order = rig.eject(7)
    rig.turn(150)

    assert [command.length_100us for command, _ in rig.accepted] == [60]
    assert rig.told() == [EjectAck(1, 7, order.count), Fired(1, 7, 2, order.count)]
    assert rig.sent[0] == EncoderReport(1, 10_000_000, 400, 4.0)


@pytest.mark.parametrize(
    ("machine", "kind", "value", "messages"),
    [
        ("mirrors", Kind.TRIGGER, 0, [Trigger(1, 9, 25_000_000, 77)]),
        ("mirrors", Kind.FIRED, 121, [ValveReport(1, 9, 2, 12_100_000), Fired(1, 9, 2, 77)]),
        ("mirrors", Kind.STUCK_SHUT, UNKNOWN, [ValveReport(1, 9, 2, None), Fired(1, 9, 2, 77)]),
        ("rollers", Kind.TRIGGER, 0, []),
        ("rollers", Kind.CARRIER, 12, [Trigger(1, 9, 25_000_000, 77, 12)]),
        ("rollers", Kind.CARRIER, UNKNOWN, [Trigger(1, 9, 25_000_000, 77)]),
        ("rollers", Kind.WEIGHT, 3125, [Weight(1, 9, 312.5)]),
        ("rollers", Kind.STUCK_SHUT, UNKNOWN, [Fired(1, 9, 2, 77, stuck=True)]),
        ("rollers", 99, 0, []),
    ],
)
def test_events_of_our_own_lines_become_messages(machine, kind, value, messages):
    rig = Rig(machine)
    for line in (1, 2):
        rig.program.latch(Event(kind, line, 2, 9, 77, rig.clock_us, value))
    rig.turn(5)
    assert rig.told() == messages


def test_an_order_for_fruit_from_before_a_restart_is_refused_and_its_namesake_is_not():
    rig = Rig("rollers")
    rig.undecided.add((1, 1))
    rig.restart()
    rig.turn(20)
    stale = rig.eject(1)
    rig.relay.obey(Empty(1, 1))
    rig.turn(150)
    assert rig.told() == [Voided(1, 35_000_000), EjectAck(1, 1, stale.count, accepted=False)]
    assert (rig.fired, list(rig.relay.faults)) == ([], ["plc_restarted"])

    rig.start_button = True
    rig.eject(1)
    rig.turn(150)
    assert (rig.fired, rig.relay.faults) == ([1], {})


def test_silence_is_an_alarm_that_leaves_another_until_the_feed_runs():
    rig = Rig("mirrors")
    rig.is_plugged = False
    rig.turn(600)
    assert rig.relay.faults == {"plc_silent": "The PLC at 127.0.0.1:502 does not answer."}
    rig.is_plugged = True
    rig.turn(50)
    assert list(rig.relay.faults) == ["plc_timeout"]


def test_a_plc_that_answers_but_takes_no_writes_is_an_alarm(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Rig, "write", lambda *_: None)
        rig = Rig("mirrors")
        rig.turn(900)
        assert not rig.relay.faults
        rig.turn(200)
        assert list(rig.relay.faults) == ["plc_ignores"]
    rig.turn(100)
    assert not rig.relay.faults


def test_orders_do_not_pile_up_while_the_plc_is_out_of_reach():
    rig = Rig("mirrors")
    rig.is_plugged = False
    rig.turn(600)
    for fruit in range(2 * MAX_CANCELS):
        rig.eject(fruit)
    rig.is_plugged = True
    rig.turn(1500)

    assert sum(isinstance(one, EjectAck) for one in rig.sent) == 2 * MAX_CANCELS
    assert (rig.session.status.commands_taken, rig.fired) == (MAX_CANCELS, [])
