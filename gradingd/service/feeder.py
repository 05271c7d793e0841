"""`gradingd feed`: stands in for the machine on a line that has none."""

import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import groupby
from pathlib import Path
from queue import Empty, Queue
from typing import NamedTuple

from gradingd.capture.images import Capture, MirrorCapture
from gradingd.config.chamber import Chamber
from gradingd.config.service import MAX_LINE
from gradingd.config.settings import Config
from gradingd.errors import InputError
from gradingd.fruit import NS_PER_MS, NS_PER_S
from gradingd.protocol.link import Link
from gradingd.protocol.machine import Decided, Hello, StopFeeding, Trigger, ValveAck, ValveCommand
from gradingd.streams.inputs import Problems, is_stream, map_captures, read_inputs
from gradingd.streams.stream_reader import StreamReader

_READ_AHEAD = 8
_CATCH_UP_NS = 20 * NS_PER_MS  # further behind than this, we run late and keep the spacing
_STARVED_S = 0.002


class Arrival(NamedTuple):
    """One fruit, at a time on its source's own clock."""

    at_ns: int
    line: int
    number: int
    capture: Capture | None
    source: str | None


class Feeder:
    """Plays fruit into the running service in real time, and acknowledges its valve commands."""

    def __init__(
        self, speed: float, lot: str | None, line: int | None, decided: Callable[[Decided], None]
    ) -> None:
        self.problems = Problems()
        self._speed = speed
        self._lot = lot
        self._line = line
        self._decided = decided
        self._stop_reason: str | None = None
        self._origin_ns: int | None = None  # our time when the source's clock read zero

    def stop(self, reason: str) -> None:
        """Feed no more, but see the fruit in flight to its end."""
        self._stop_reason = self._stop_reason or reason

    def feed(self, path: Path, config: Config, mm_per_px: float | None) -> None:
        """Play a stream, a photo or a folder, and return when its last fruit is decided."""
        if is_stream(path):
            self._feed_stream(path, config)
        else:
            self._feed_files(path, config, mm_per_px)
        if self._stop_reason:
            self.problems.add(f"The feed was stopped early. {self._stop_reason}")

    def _feed_stream(self, path: Path, config: Config) -> None:
        with StreamReader(path, config.chamber_of) as reader:
            chamber, *others = set(reader.chambers.values())
            if others:
                raise InputError(f"{path}: its lines' chambers differ. Record them one by one.")
            shift = self._line - min(reader.chambers) if self._line else 0
            lines = tuple(line + shift for line in reader.chambers)
            if max(lines) > MAX_LINE:
                raise InputError(f"{path}: its lines would pass line {MAX_LINE}. Lower --line.")
            arrivals = (
                Arrival(
                    stored.trigger.at_ns,
                    stored.trigger.line + shift,
                    stored.trigger.fruit,
                    stored.capture(),
                    stored.source,
                )
                for stored in reader.fruit()
            )
            self._play(lines, chamber, arrivals)
        if reader.warning:
            print(reader.warning, file=sys.stderr)

    def _feed_files(self, path: Path, config: Config, mm_per_px: float | None) -> None:
        line, interval_ns = self._line or 1, round(NS_PER_S / config.belt.fruit_per_s)
        inputs = read_inputs([path], config, self.problems, mm_per_px=mm_per_px, line=line)
        captures = map_captures(lambda capture: capture, inputs, self.problems)
        arrivals = (
            Arrival(number * interval_ns, line, number, capture, each.source)
            for number, (each, capture) in enumerate(captures, start=1)
        )
        chamber = config.chamber_of(line)

        def latest_chamber(arrival: Arrival) -> Chamber:
            nonlocal chamber
            if isinstance(arrival.capture, MirrorCapture):
                chamber = arrival.capture.chamber
            return chamber

        # A connection has one calibration, and a folder's streams may each have their own.
        for shared, run in groupby(arrivals, latest_chamber):
            self._play((line,), shared, run)
            if self._stop_reason:
                return

    def _play(self, lines: tuple[int, ...], chamber: Chamber, arrivals: Iterator[Arrival]) -> None:
        with Link(Hello(lines, chamber=chamber, lot=self._lot, from_files=True)) as link:
            self._lot = self._origin_ns = None
            with closing(_read_ahead(arrivals, self.problems)) as decoded:
                for arrival in decoded:
                    if arrival:
                        self._send_when_due(link, arrival)
                    self._listen(link, 0)
                    if self._stop_reason:
                        break
            while link.undecided:
                self._listen(link, time.monotonic_ns() + NS_PER_S)
            if link.lost:
                self.problems.add(f"{link.lost} fruit got no decision: the service restarted.")

    def _send_when_due(self, link: Link, arrival: Arrival) -> None:
        now_ns, after_ns = time.monotonic_ns(), round(arrival.at_ns / self._speed)
        if self._origin_ns is None or self._origin_ns + after_ns < now_ns - _CATCH_UP_NS:
            self._origin_ns = now_ns - after_ns
        due_ns = self._origin_ns + after_ns
        while time.monotonic_ns() < due_ns:
            self._listen(link, due_ns)
            if self._stop_reason:
                return
        link.send(Trigger(arrival.line, arrival.number, due_ns))
        if arrival.capture:
            link.send_capture(arrival.line, arrival.number, arrival.capture, arrival.source)

    def _listen(self, link: Link, until_ns: int) -> None:
        for message in link.exchange(until_ns):
            match message:
                case ValveCommand(line, fruit, _, fire_ns):
                    link.send(ValveAck(line, fruit, fire_ns))
                case Decided():
                    self._decided(message)
                case StopFeeding(_, reason):
                    self.stop(reason)


def _read_ahead(
    arrivals: Iterator[Arrival], problems: Problems
) -> Generator[Arrival | None, None, None]:
    """Decode in a thread, and yield None while it is busy, since valve commands cannot wait."""
    queue: Queue[Arrival] = Queue(_READ_AHEAD)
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
