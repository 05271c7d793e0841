from itertools import islice

import numpy as np

from gradingd.capture.images import Photo, PhotoCapture
from gradingd.config.machine import Encoder
from gradingd.protocol.machine import (
    CancelValve,
    Eject,
    EjectAck,
    EncoderReport,
    Fired,
    Trigger,
    Weight,
)
from gradingd.service.feed.arrivals import within_limit
from gradingd.service.feed.chain import ReplayedChain, run_out

ENCODER = Encoder(counts_per_m=10_000, wrap=1000)


def test_a_replayed_chain_fires_at_the_count_across_its_wrap():
    chain = ReplayedChain(ENCODER)
    list(chain.play(last := EncoderReport(1, 0, 700, 1.0)))
    commands = [Eject(1, 1, 2, 690, 1), Eject(1, 2, 2, 100, 1), Eject(1, 3, 2, 150, 1)]
    answers = [each for sent in (*commands, CancelValve(1, 3)) for each in chain.answer(sent)]

    said = [list(chain.play(report))[1:] for report in islice(run_out([last], ENCODER, 1), 3)]

    assert answers == [EjectAck(1, 1, 690, False), EjectAck(1, 2, 100), EjectAck(1, 3, 150)]
    assert said == [[], [Fired(1, 2, 2, 100)], []]


def test_a_stopped_chain_takes_no_more_fruit_but_weighs_what_it_has():
    chain = ReplayedChain(ENCODER)
    list(chain.play(Trigger(1, 1, 0)))
    chain.takes_fruit = False
    signals = (Trigger(1, 2, 1), Weight(1, 1, 300), Weight(1, 2, 300))
    assert [each for signal in signals for each in chain.play(signal)] == [Weight(1, 1, 300)]


def test_views_with_more_pixels_than_a_frame_may_have_are_halved():
    photos = within_limit(PhotoCapture((Photo(np.zeros((700, 900, 3), np.uint8), 2),) * 32)).photos
    assert {(each.pixels.shape, each.source_px_per_px) for each in photos} == {((350, 450, 3), 4)}
