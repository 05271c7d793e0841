"""Whatever a machine sends is refused as malformed, or is safe to give to the scheduler."""

from contextlib import suppress

import msgpack
from hypothesis import given, settings
from hypothesis import strategies as st

from gradingd.protocol.codec import MalformedError
from gradingd.protocol.events import EVENTS, Event
from gradingd.protocol.machine import FROM_MACHINE, TO_MACHINE, ToMachine, Trigger, read_message
from tests.control.world import World

GOOD = {
    "Trigger": {"line": 1, "fruit": 2, "at_ns": 100_000_000},
    "BeltReport": {"line": 1, "at_ns": 100_000_000, "position_m": 3.0, "speed_m_s": 4.0},
    "Frame": {"connection": 1, "line": 1, "fruit": 1, "images": [{"width": 9, "height": 9}]},
    "ValveAck": {"line": 1, "fruit": 1, "fire_ns": 0, "accepted": True},
    "ValveReport": {"line": 1, "fruit": 1, "lane": 1, "delay_ns": 0, "pressure_bar": 5.0},
}
VALUES = st.one_of(
    st.integers(-(1 << 63), (1 << 64) - 1),
    st.sampled_from([0, 1, (1 << 62) - 1, 0.01, 1e10, -1e10, None, [], {}, "x", b"x"]),
    st.floats(),
)


@st.composite
def damaged(draw):
    name = draw(st.sampled_from(list(GOOD)))
    changes = draw(st.dictionaries(st.sampled_from(list(GOOD[name])), VALUES, max_size=2))
    return msgpack.packb([name, GOOD[name] | changes])


@settings(max_examples=300)
@given(st.lists(damaged(), max_size=6))
def test_damaged_fields_never_break_the_scheduler(messages):
    world = World()
    world.fruit(0, 1)
    for packed in messages:
        with suppress(MalformedError):
            world.at(100, world.say, read_message(memoryview(packed)))
    world.at(200, world.scheduler.disconnect, 1, "gone", 200_000_000)

    assert world.run().decisions[0].fruit.number == 1
    for codec, family in ((EVENTS, Event), (TO_MACHINE, ToMachine)):
        assert all(codec.decode(codec.encode(each)) == each for each in world.sent(family))


@given(st.integers(0, 60), st.binary(max_size=4))
def test_damaged_bytes_are_refused_or_read_as_a_valid_message(place, noise):
    packed = FROM_MACHINE.encode(Trigger(1, 2, 3))
    with suppress(MalformedError):
        message = read_message(memoryview(packed[:place] + noise + packed[place + 1 :]))
        assert 1 <= message.line <= 256 and min(message.fruit, message.at_ns) >= 0
