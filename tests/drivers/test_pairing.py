import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradingd.drivers.cameras.interface import BROKEN, Frame
from gradingd.drivers.clock import ForeignClock
from gradingd.drivers.grabber import FrameCounts
from gradingd.drivers.pairing import Pairing, Shot
from gradingd.drivers.plc.registers import LONG_WRAP, Event, Kind
from gradingd.drivers.plc.session import TimedEvent

MS = 1_000_000
FATES = ["whole"] * 5 + ["lost", "missed", "noise", "held up"]


def trigger(place, at_ns):
    return TimedEvent(
        Event(Kind.TRIGGER, 1, 0, (place - 5) % LONG_WRAP, 0, 0), at_ns + 77 * MS, at_ns
    )


def frame(shows, number, taken_ns, arrived_ns):
    camera_ns = None if taken_ns is None else round(taken_ns * 1.00005) + 10**12
    return Frame(np.array(shows), number, camera_ns, arrived_ns)


def play(fates, has_clock=True, opened_after=0):
    """Trigger a camera 30 times a second, and return the fruit of each pair, and its picture."""
    pairing, number, arrived_ns, pairs = Pairing(by_wire=True), 900, 0, []
    opened_ns = opened_after * 33 * MS - 20 * MS

    def expose(shows, taken_ns, delay_ms):
        nonlocal number, arrived_ns
        number += 1
        if delay_ms:
            arrived_ns = max(arrived_ns, taken_ns + delay_ms * MS)
            taken = frame(shows, number, taken_ns if has_clock else None, arrived_ns)
            pairing.add_shot(Shot(taken, opened_ns))

    for place, fate in enumerate([*fates, *["missed"] * 4]):
        at_ns = place * 33 * MS
        pairing.add_trigger(trigger(place, at_ns))
        if fate != "missed":
            expose(place, at_ns, {"lost": None, "held up": 80}.get(fate, 12))
        if fate == "noise":
            expose(-1, at_ns + 15 * MS, 12)
        pairs += pairing.pairs(at_ns + 32 * MS)
    return [(one.at_ns // (33 * MS), int(picture.pixels)) for one, picture in pairs]


@given(st.lists(st.sampled_from(FATES), max_size=40))
def test_no_mishap_shifts_a_frame_or_costs_more_than_its_own_fruit(fates):
    fates = ["whole", *fates]
    came = [place for place, fate in enumerate(fates) if fate not in ("lost", "missed")]
    assert play(fates) == [(place, place) for place in came]


def test_a_camera_whose_first_frame_is_lost_is_paired_from_the_third_that_agrees():
    assert play(["lost"] + ["whole"] * 5) == [(3, 3), (4, 4), (5, 5)]


def test_triggers_from_before_the_camera_was_opened_get_no_frame():
    assert play(["missed"] * 3 + ["whole"] * 2, opened_after=3) == [(3, 3), (4, 4)]


@pytest.mark.parametrize(
    ("mishap", "paired"),
    [("lost", [0, 2, 3, 4, 5]), ("missed", [0, 4, 5]), ("held up", [0, 3, 4, 5])],
)
def test_a_camera_with_no_clock_loses_more_but_is_not_shifted(mishap, paired):
    pairs = play(["whole", mishap, *["whole"] * 4], has_clock=False)
    assert pairs == [(place, place) for place in paired]


def test_a_software_frame_that_comes_after_the_next_trigger_is_dropped():
    pairing, first, second = Pairing(by_wire=False), trigger(0, 0), trigger(1, 100 * MS)
    for one, arrived_ms in ((first, 120), (second, 140)):
        pairing.add_trigger(one)
        pairing.add_shot(Shot(frame(0, 1, None, arrived_ms * MS), 0, one))

    assert not list(pairing.pairs(110 * MS))  # the PLC has yet to speak of that time
    assert ([one for one, _ in pairing.pairs(150 * MS)], pairing.unpaired) == ([second], 1)


def test_frames_are_counted_across_a_wrap_that_skips_zero():
    counts = FrameCounts()
    for number in (65533, None, 65535, 1, None, 5):
        counts.count(BROKEN if number is None else frame(0, number, None, 0))
    assert (counts.taken, counts.whole, counts.broken, counts.missing) == (8, 4, 2, 2)


@pytest.mark.parametrize("rate", [0.9999, 1.0001])
def test_a_foreign_clock_is_followed_through_drift_and_delays(rate):
    clock, rng = ForeignClock(), np.random.default_rng(0)
    for host_ns in range(0, 100_000 * MS, 20 * MS):
        clock.note(round(host_ns * rate) - 5000 * MS, host_ns + round(rng.exponential(5 * MS)))
    assert clock.host_ns(round(host_ns * rate) - 5000 * MS) == pytest.approx(host_ns, abs=MS)
