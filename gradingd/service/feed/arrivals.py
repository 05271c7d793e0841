"""What a file sends to the grader, and when."""

import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from queue import Empty, Queue
from typing import NamedTuple

import numpy as np
from PIL import Image

from gradingd.capture.images import Capture, Photo, PhotoCapture
from gradingd.errors import InputError
from gradingd.protocol.machine import MAX_FRAME_BYTES, EncoderReport
from gradingd.service.feed.chain import run_out
from gradingd.streams.inputs import Problems
from gradingd.streams.stream_format import CarrierTruth, Signal
from gradingd.streams.stream_reader import StoredFrame, StreamReader

_STARVED_S = 0.002


class Fruit(NamedTuple):
    """A trigger, and the pictures of its fruit."""

    line: int
    number: int
    capture: Capture | None
    source: str | None


class Exposure(NamedTuple):
    """One frame of a camera that many fruit pass."""

    line: int
    number: int
    photo: Photo
    encoder_count: int | None = None


class Arrival(NamedTuple):
    """What comes at a time on its source's own clock. None is the end of a chain's recording."""

    at_ns: int
    what: Fruit | Exposure | Signal | None


def recorded_fruit(reader: StreamReader, shift: int) -> Iterator[Arrival]:
    """Yield the fruit of a stream with one frame for each, on lines that are `shift` higher."""
    for stored in reader.fruit():
        trigger = stored.trigger
        fruit = Fruit(trigger.line + shift, trigger.fruit, stored.capture(), stored.source)
        yield Arrival(trigger.at_ns, fruit)


def recorded_frames(
    reader: StreamReader, shift: int, restart_m_s: float, problems: Problems
) -> Iterator[Arrival]:
    """Yield a camera's frames with its machine's signals. A chain then runs on for ever."""
    at_ns, last = 0, {}
    try:
        for event in reader.camera_events():
            if isinstance(event, StoredFrame):
                sent, at_ns = event.frame, event.frame.at_ns
                photo = Photo(event.pixels(), sent.image.source_px_per_px)
                yield Arrival(at_ns, Exposure(sent.line + shift, sent.number, photo, sent.count))
            elif not isinstance(event, CarrierTruth):
                signal = replace(event, line=event.line + shift)
                at_ns = getattr(event, "at_ns", at_ns)  # a weight has no time of its own
                if isinstance(signal, EncoderReport):
                    last[signal.line] = signal
                yield Arrival(at_ns, signal)
    except InputError as error:
        problems.add(str(error))
    if encoder := reader.cameras and reader.cameras.encoder:
        yield Arrival(at_ns, None)
        for report in run_out(list(last.values()), encoder, restart_m_s):
            yield Arrival(report.at_ns, report)


def within_limit(capture: Capture | None) -> Capture | None:
    """Halve the photos of a fruit that has more pixels than the protocol carries."""
    while isinstance(capture, PhotoCapture) and (
        sum(photo.pixels.size for photo in capture.photos) > MAX_FRAME_BYTES
    ):
        photos = (
            Photo(np.asarray(Image.fromarray(each.pixels).reduce(2)), 2 * each.source_px_per_px)
            for each in capture.photos
        )
        capture = replace(capture, photos=tuple(photos))
    return capture


def read_ahead(
    arrivals: Iterator[Arrival], count: int, problems: Problems
) -> Generator[Arrival | None]:
    """Decode in a thread, and yield None while it is busy, since valve commands cannot wait."""
    queue: Queue[Arrival] = Queue(count)
    unwanted = threading.Event()

    def read() -> None:
        try:
            for arrival in arrivals:
                queue.put(arrival)
                if unwanted.is_set():
                    return
        except InputError as error:
            problems.add(str(error))

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        try:
            while not (reading.done() and queue.empty()):
                try:
                    yield queue.get(timeout=_STARVED_S)
                except Empty:
                    yield None
            reading.result()
        finally:
            unwanted.set()
            while not queue.empty():
                queue.get()
