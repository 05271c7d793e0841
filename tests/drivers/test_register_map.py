import re
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradingd.drivers.plc.registers import (
    COMMAND_SLOTS,
    CONTROL_AT,
    EVENT_SLOTS,
    LONG_WRAP,
    WIDTHS,
    Action,
    Command,
    Control,
    Event,
    Kind,
    Refusal,
    Status,
    ahead,
    command_address,
    pack,
    size,
    unpack,
)
from gradingd.drivers.plc.session import PlcError, read_status
from tests.drivers.bench import World

ORDERS = st.sampled_from(["high_first", "low_first"])
STEPS = st.lists(st.sampled_from(["fruit"] * 6 + ["freeze", "restart", "zombie"]), max_size=30)


@pytest.fixture
def world():
    world = World()
    world.start_button = True
    world.run(30)
    world.start_button = False
    assert world.program.feeding == 1
    return world


def answers(world):
    kinds = (Kind.ACCEPTED, Kind.REFUSED)
    return [(one.number, one.kind, one.value) for one in world.events if one.kind in kinds]


def test_a_long_number_takes_two_registers_in_either_order():
    command = Command(Action.FIRE, 1, 2, 0x0001_0002, 0xFFFF_0004, 60, 7, 8, 9)
    assert pack(command, "high_first") == [1, 1, 2, 1, 2, 65535, 4, 60, 7, 8, 9, 65441]
    assert pack(command, "low_first") == [1, 1, 2, 2, 1, 4, 65535, 60, 7, 8, 9, 65441]
    assert unpack(Command, pack(command, "low_first"), "low_first") == command
    assert unpack(Command, [0] * size(Command), "low_first") is None


@given(ORDERS, st.integers(0, 1 << 30), st.integers(-40_000, 0), STEPS)
def test_a_half_written_or_stale_command_never_fires(order, seed, first_count, steps):
    world = World(order, seed, first_count)
    world.run(20)
    world.trouble, submitted = 1.0, {}
    for fruit, step in enumerate(steps):
        if step == "fruit":
            command = world.command(fruit, in_ms=world.rng.choice([5, 300, 60_000]))
            status = world.session.status
            submitted[fruit] = command._replace(boot=status.boot, session=status.session)
            world.session.submit(command)
        elif step == "freeze":
            world.wait(600)
        elif step == "restart":
            world.restart()
        elif world.delayed:
            with suppress(PlcError):
                world.write(*world.delayed.pop(0))
        world.run(world.rng.choice([0, 5, 40]))
    world.trouble = 0
    world.run(700)

    for command, count in world.accepted:
        assert command._replace(sequence=0) == submitted.pop(command.fruit)
        assert ahead(command.at_count, count) > 0
    # Once the network is well again, so is the driver.
    world.session.submit(world.command(1000, in_ms=50))
    world.run(60)
    assert 1000 in world.fired


@given(st.integers(0, 1 << 30))
def test_a_bad_network_loses_and_repeats_no_event_and_no_answer(seed):
    world = World(seed=seed)
    world.run(20)
    world.trouble = 0.3
    for fruit in range(12):
        world.trigger(fruit)
        world.session.submit(world.command(fruit))
        world.run(5)
    world.trouble = 0
    world.run(100)

    assert [one.number for one in world.events if one.kind == Kind.TRIGGER] == list(range(12))
    answered = [fruit for fruit, *_ in answers(world)] + [one.fruit for one in world.refused]
    assert sorted(answered) == list(range(12))


def test_a_command_that_is_whole_but_not_published_is_not_taken(world):
    command = world.command(1)._replace(sequence=1, boot=1, session=0)
    world.write(command_address(1), pack(command, "high_first"))
    world.run(50)
    assert not world.accepted

    world.write(CONTROL_AT, pack(Control(1, 0, world.session.driver, 0, 500, 1, 1), "high_first"))
    world.scan()
    assert [one for one, _ in world.accepted] == [command]


@pytest.mark.parametrize("stale", [{"boot": 0}, {"session": 65535}, {"sequence": 65505}])
def test_a_published_slot_with_an_old_command_is_not_taken(world, stale):
    command = world.command(1)._replace(sequence=1, boot=1, session=0)._replace(**stale)
    world.write(command_address(1), pack(command, "high_first"))
    world.write(CONTROL_AT, pack(Control(1, 0, world.session.driver, 0, 500, 1, 1), "high_first"))
    world.scan()
    assert not world.accepted


def test_counters_wrap_and_a_burst_waits_for_free_slots():
    world = World(first_count=LONG_WRAP - 8000)
    world.program._events = world.program._taken = 65530
    world.run(20)
    fruits = range(3 * COMMAND_SLOTS)
    for fruit in fruits:
        world.session.submit(world.command(fruit))
    world.run(800)

    assert world.fired == list(fruits)
    assert [one.number for one in world.events if one.kind == Kind.FIRED] == list(fruits)
    assert not any(news.lost_track for news in world.news)
    assert [news.at_ns for news in world.news] == [5_000_000 * n for n in range(2, 166)]


def test_a_command_is_replaced_cancelled_or_refused(world):
    for command in (
        world.command(1),
        world.command(1, lane=2),
        world.command(2),
        world.command(2)._replace(action=Action.CANCEL),
        world.command(3, in_ms=0),
        world.command(4, lane=8),
        world.command(5)._replace(action=Action.TEST),
    ):
        world.session.submit(command)
    world.run(400)

    assert [(one.number, one.lane) for one in world.events if one.kind == Kind.FIRED] == [(1, 2)]
    assert [(fruit, why) for fruit, kind, why in answers(world) if kind == Kind.REFUSED] == [
        (3, Refusal.PASSED),
        (4, Refusal.NO_SUCH_OUTLET),
        (5, Refusal.FRUIT_RUNS),
    ]


def test_in_silence_accepted_commands_fire_no_others_do_and_the_feed_stops(world):
    world.session.submit(world.command(1, in_ms=800))
    world.run(20)
    world.is_plugged = False
    world.session.submit(world.command(2, in_ms=2000))
    world.run(1000)
    assert (world.fired, world.program.feeding, world.session.is_silent) == ([1], 0, True)

    world.session.submit(world.command(3, in_ms=2000))
    world.is_plugged = True
    world.run(2500)
    assert (world.fired, sorted(one.fruit for one in world.refused)) == ([1], [2, 3])
    assert world.session.is_obeyed
    assert not world.program.feeding  # that takes an operator


def test_a_plc_that_answers_but_does_not_scan_gets_no_heartbeat(world):
    world.now_ms += 600
    before = list(world.program.registers)
    assert world.session.poll() is None
    world.session.flush([1])
    assert world.program.registers == before
    assert "has no heartbeat" in world.session.explain_silence()


def test_a_restart_voids_the_queue_and_is_noticed(world):
    world.session.submit(world.command(1))
    world.run(20)
    world.session.submit(world.command(2))
    world.restart()
    world.trigger(1)
    world.run(400)

    assert not world.fired
    [news] = (news for news in world.news if news.lost_track)
    assert (news.lost_track, len(news.triggers_of(1))) == ("has restarted", 1)


def test_overwritten_events_are_noticed(world):
    for number in range(EVENT_SLOTS + 1):
        world.trigger(number)
    world.run(5)
    assert (world.events, "overwritten" in world.news[-1].lost_track) == ([], True)


def test_a_stopped_feed_is_permitted_again_once_it_has_stopped(world):
    world.session.stop_feed(1)
    world.run(30)
    assert not world.program.feeding
    world.start_button = True
    world.run(5)
    assert world.program.feeding == 1


def test_a_second_driver_waits_until_the_first_has_gone(world):
    second = world.new_session()
    for _ in range(110):
        world.run(5)
        world.run(5, session=second)
    assert (world.session.is_obeyed, second.is_shut_out) == (True, True)
    world.run(600, session=second)
    assert second.is_obeyed


def test_a_wrong_word_order_or_first_register_is_named(world):
    swapped = world.settings.model_copy(update={"word_order": "low_first"})
    with pytest.raises(PlcError, match='Set word_order = "high_first"'):
        read_status(world, swapped)
    world.program.registers.insert(0, 0)
    with pytest.raises(PlcError, match="Check first_register"):
        read_status(world, world.settings)


@pytest.mark.parametrize("kind", [Status, Control, Command, Event])
def test_the_manual_gives_every_field_its_place(kind):
    manual = (Path(__file__).parents[2] / "docs" / "plc.md").read_text()
    section = manual.split(f"\n## {kind.__name__}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (\d+) \| (\d) \| `(\w+)`", section, re.MULTILINE)
    fields = WIDTHS[kind] | {"check": 1}
    places = zip(accumulate(fields.values(), initial=0), fields.values(), fields, strict=False)
    assert rows == [tuple(map(str, place)) for place in places]
