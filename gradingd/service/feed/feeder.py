"""`gradingd feed`: stands in for the machine on a line that has none."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from gradingd.capture.images import MirrorCapture
from gradingd.capture.views import MAX_VIEWS
from gradingd.config.chamber import Chamber
from gradingd.config.service import MAX_LINE
from gradingd.config.settings import Config
from gradingd.errors import InputError
from gradingd.fruit import NS_PER_MS, NS_PER_S
from gradingd.protocol.link import Link
from gradingd.protocol.machine import (
    Decided,
    EncoderReport,
    Hello,
    StopFeeding,
    ToMachine,
    Trigger,
    ValveAck,
    ValveCommand,
    Voided,
)
from gradingd.service.feed.arrivals import (
    Arrival,
    Exposure,
    Fruit,
    read_ahead,
    recorded_frames,
    recorded_fruit,
    within_limit,
)
from gradingd.service.feed.chain import ReplayedChain
from gradingd.streams.files import Kind, Source, find_sources
from gradingd.streams.inputs import Problems, map_captures, read_sources
from gradingd.streams.stream_format import CameraCalibration
from gradingd.streams.stream_reader import StreamReader

_CAMERA = Hello(version=2, frames="camera", ejects=False)
_READ_AHEAD = 8
_CHAIN_READ_AHEAD = 32  # most of what a chain sends has no pixels
_CATCH_UP_NS = 20 * NS_PER_MS  # further behind than this, we run late and keep the spacing
_MAX_HELD = 8  # frames that the grader has yet to release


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
        self._chain: ReplayedChain | None = None

    def stop(self, reason: str) -> None:
        """Feed no more, but see the fruit in flight to its end."""
        self._stop_reason = self._stop_reason or reason
        if self._chain:
            self._chain.takes_fruit = False

    def feed(self, path: Path, config: Config, mm_per_px: float | None, views: bool) -> None:
        """Play a file or a folder, and return when its last fruit is decided."""

        def played_alone(source: Source) -> Source | None:
            is_named = source.kind is Kind.STREAM and source.path == path
            return source if is_named or _holds_frames(source) else None

        sources = find_sources([path], self.problems.add, MAX_VIEWS if views else 1)
        for alone, run in groupby(sources, played_alone):
            if self._stop_reason:
                break
            if alone is None:
                self._feed_files(run, config, mm_per_px)
            elif alone.kind is Kind.VIDEO:
                self._feed_video(alone.path, mm_per_px)
            else:
                self._feed_stream(alone.path, config)
        if self._stop_reason:
            self.problems.add(f"The feed was stopped early. {self._stop_reason}")

    def _feed_stream(self, path: Path, config: Config) -> None:
        with StreamReader(path, config.chamber_of) as reader:
            if reader.cameras:
                self._feed_cameras(reader, reader.cameras, config)
            else:
                self._feed_chambers(reader)
        if reader.warning:
            self.problems.note(reader.warning)

    def _feed_chambers(self, reader: StreamReader) -> None:
        chamber = _only_one(reader.path, reader.chambers.values())
        shift, lines = self._shift(reader.path, list(reader.chambers))
        self._play(Hello(lines, chamber=chamber), recorded_fruit(reader, shift))

    def _feed_cameras(
        self, reader: StreamReader, cameras: CameraCalibration, config: Config
    ) -> None:
        rig = _only_one(reader.path, (rig for _, rig in cameras.rigs))
        shift, lines = self._shift(reader.path, [line for own, _ in cameras.rigs for line in own])
        hello = replace(_CAMERA, lines=lines, rig=rig, mm_per_px=cameras.mm_per_px)
        if cameras.encoder:
            hello = replace(hello, encoder=cameras.encoder, weighs=cameras.weighs, ejects=True)
        self._play(hello, recorded_frames(reader, shift, config.belt.speed_m_s, self.problems))

    def _feed_video(self, path: Path, mm_per_px: float | None) -> None:
        from gradingd.streams.video import VideoReader

        try:
            reader = VideoReader(path)
        except InputError as error:
            self.problems.add(str(error))
            return
        with reader:
            line, interval_ns = self._line or 1, round(NS_PER_S / reader.frames_per_s)
            arrivals = (
                Arrival(number * interval_ns, Exposure(line, number, frame))
                for number, frame in enumerate(reader.frames())
            )
            self._play(replace(_CAMERA, lines=(line,), mm_per_px=mm_per_px), arrivals)
        if reader.cut_off:
            self.problems.note(f"{path}: the video is cut off.")

    def _feed_files(
        self, sources: Iterable[Source], config: Config, mm_per_px: float | None
    ) -> None:
        line, interval_ns = self._line or 1, round(NS_PER_S / config.belt.fruit_per_s)
        inputs = read_sources(sources, config, self.problems, mm_per_px=mm_per_px, line=line)
        captures = map_captures(within_limit, inputs, self.problems)
        arrivals = (
            Arrival(number * interval_ns, Fruit(line, number, capture, each.source))
            for number, (each, capture) in enumerate(captures, start=1)
        )
        chamber = config.chamber_of(line)

        def latest_chamber(arrival: Arrival) -> Chamber:
            nonlocal chamber
            if isinstance(arrival.what, Fruit) and isinstance(arrival.what.capture, MirrorCapture):
                chamber = arrival.what.capture.chamber
            return chamber

        # A connection has one calibration, and a folder's streams may each have their own.
        for shared, run in groupby(arrivals, latest_chamber):
            self._play(Hello((line,), chamber=shared), run)
            if self._stop_reason:
                return

    def _shift(self, path: Path, lines: list[int]) -> tuple[int, tuple[int, ...]]:
        """Return what --line adds to a stream's lines, and their new numbers."""
        shift = self._line - min(lines) if self._line else 0
        if max(lines) + shift > MAX_LINE:
            raise InputError(f"{path}: its lines would pass line {MAX_LINE}. Lower --line.")
        return shift, tuple(line + shift for line in lines)

    def _play(self, hello: Hello, arrivals: Iterator[Arrival]) -> None:
        self._chain = chain = ReplayedChain(hello.encoder) if hello.encoder else None
        ahead = _CHAIN_READ_AHEAD if chain else _READ_AHEAD
        with Link(replace(hello, lot=self._lot, from_files=True)) as link:
            self._lot = self._origin_ns = None
            with closing(read_ahead(arrivals, ahead, self.problems)) as decoded:
                for arrival in decoded:
                    if arrival:
                        self._send_when_due(link, arrival)
                    self._listen(link, 0)
                    if self._is_done(link):
                        break
            if hello.frames == "camera" and not chain:
                self._take(link, link.finish())
            while link.undecided:
                self._listen(link, time.monotonic_ns() + NS_PER_S)
            if link.lost:
                self.problems.add(f"{link.lost} fruit got no decision: the service restarted.")

    def _is_done(self, link: Link) -> bool:
        if self._chain:  # it has to run on until its last fruit is decided
            return not self._chain.takes_fruit and not link.undecided
        return self._stop_reason is not None

    def _send_when_due(self, link: Link, arrival: Arrival) -> None:
        now_ns, after_ns = time.monotonic_ns(), round(arrival.at_ns / self._speed)
        # A chain keeps to its clock however late we are, or its counts would not match its speed.
        if self._origin_ns is None or (
            not self._chain and self._origin_ns + after_ns < now_ns - _CATCH_UP_NS
        ):
            self._origin_ns = now_ns - after_ns
        due_ns = self._origin_ns + after_ns
        while time.monotonic_ns() < due_ns:
            self._listen(link, due_ns)
            if self._stop_reason and not self._chain:
                return
        match arrival.what:
            case Fruit(line, number, capture, source):
                link.send(Trigger(line, number, due_ns))
                if capture:
                    link.send_capture(line, number, capture, source)
            case Exposure(line, number, photo, count):
                # With no chain there is no deadline, so a frame waits instead of being shed.
                while not self._chain and (link.frames_held >= _MAX_HELD or not link.connection):
                    self._listen(link, time.monotonic_ns() + NS_PER_S)
                link.send_frame(line, number, due_ns, photo.pixels, count, photo.source_px_per_px)
            case None if self._chain:
                self._chain.takes_fruit = False
            case signal if self._chain and signal:
                if isinstance(signal, EncoderReport):
                    signal = replace(signal, speed_m_s=signal.speed_m_s * self._speed)
                if isinstance(signal, EncoderReport | Trigger | Voided):
                    signal = replace(signal, at_ns=due_ns)
                for message in self._chain.play(signal):
                    link.send(message)

    def _listen(self, link: Link, until_ns: int) -> None:
        self._take(link, link.exchange(until_ns))

    def _take(self, link: Link, messages: list[ToMachine]) -> None:
        for message in messages:
            match message:
                case ValveCommand(line, fruit, _, fire_ns):
                    link.send(ValveAck(line, fruit, fire_ns))
                case Decided():
                    self._decided(message)
                case StopFeeding(_, reason):
                    self.stop(reason)
                case _ if self._chain:
                    for answer in self._chain.answer(message):
                        link.send(answer)


def _holds_frames(source: Source) -> bool:
    """Tell whether fruit must be followed through a file's frames."""
    if source.kind is Kind.STREAM:
        with suppress(InputError, OSError), StreamReader(source.path) as reader:
            return reader.cameras is not None
    return source.kind is Kind.VIDEO


def _only_one[T](path: Path, calibrations: Iterable[T]) -> T:
    one, *others = set(calibrations)
    if others:
        raise InputError(f"{path}: its lines' calibrations differ. Record them one by one.")
    return one
