"""Records what the camera graded, as one stream for each connection, line and lot."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gradingd.capture.images import Pixels
from gradingd.config.chamber import Chamber
from gradingd.protocol.events import BeltRead, Captured, Graded
from gradingd.protocol.machine import BeltReport, Trigger
from gradingd.protocol.ring import Rings
from gradingd.records.backlog import Backlog
from gradingd.records.budget import DiskBudget
from gradingd.records.gaps import TOO_SLOW, Gaps
from gradingd.records.pictures.camera_stream_keeper import CameraStreamKeeper
from gradingd.records.pictures.stream_file import IDLE_S, NOTE_BYTES, StreamFile
from gradingd.streams.stream_format import PackedFrame
from gradingd.streams.stream_writer import StreamWriter, pack_frame

_LIMIT_BYTES = 96 << 20
_HELD_BYTES = 96 << 20
_READING_BYTES = 128
_HELD_READINGS = 2000  # between two fruit

_Turn = tuple[int, int]  # a fruit's lap and number, which together always rise


class StreamKeeper:
    """Frames that could not be recorded are counted in `gaps`."""

    def __init__(self, state_dir: Path, budget: DiskBudget, rings: Rings, gaps: Gaps) -> None:
        self._new_file = partial(StreamFile, state_dir, budget, gaps)
        self._rings = rings
        self._gaps = gaps
        self._backlog: Backlog[Callable[[], None]] = Backlog(lambda job: job(), _LIMIT_BYTES)
        self.cameras = CameraStreamKeeper(state_dir, budget, rings, gaps, self._backlog)
        self._tracks: dict[tuple[int, int], _Track] = {}  # for the backlog's thread alone
        self._belts: dict[int, BeltRead] = {}  # each line's latest, for that thread too

    def captured(self, captured: Captured) -> None:
        """Record a frame."""
        size_bytes = captured.pixels.size
        pixels = self._rings.copy(captured.pixels) if self._backlog.has_room(size_bytes) else None
        if pixels is None:
            self._gaps.note("stream", TOO_SLOW, captured.lot, captured.fruit.line)
        else:
            self._backlog.offer(partial(self._take_frame, captured, pixels), size_bytes)

    def graded(self, graded: Graded) -> None:
        """Note that no more will come for this fruit. One that had no frame is recorded so."""
        self._backlog.offer(partial(self._take_decision, graded), NOTE_BYTES)

    def belt_read(self, read: BeltRead) -> None:
        """Record a reading of the belt, unless there is no room for it."""
        self._backlog.offer(partial(self._take_belt, read), NOTE_BYTES)

    def disconnected(self, connection: int) -> None:
        """End the streams of a machine that has left."""
        self._backlog.offer(partial(self._end, lambda track: track.connection == connection), 0)
        self._backlog.offer(partial(self.cameras.end, connection), 0)

    def end_idle(self) -> None:
        """End the streams of lines that have fallen silent, so that the budget may reach them."""
        since_s = time.monotonic() - IDLE_S
        self._backlog.offer(partial(self._end, lambda track: track.active_s < since_s), NOTE_BYTES)
        self._backlog.offer(partial(self.cameras.end, None, idle_only=True), NOTE_BYTES)

    def close(self, timeout_s: float) -> None:
        """End every stream. One for which time runs out is left cut off, and can still be read."""
        self._backlog.drain(timeout_s)
        self._backlog.offer(partial(self._end, lambda _: True), 0)
        self._backlog.offer(partial(self.cameras.end, None), 0)
        self._backlog.drain(timeout_s)

    def _take_frame(self, captured: Captured, pixels: Pixels) -> None:
        connection, line, number, lap = captured.fruit
        if (track := self._tracks.get((connection, line))) is None:
            track = self._tracks[connection, line] = _Track(
                connection, captured.chamber, self._new_file(line), self._gaps
            )
            if (read := self._belts.get(line)) and read.connection == connection:
                track.follow(read.report)
        track.streams = len(self._tracks)
        if sum(other.held_bytes for other in self._tracks.values()) > _HELD_BYTES:
            max(self._tracks.values(), key=lambda other: other.held_bytes).release()
        trigger = Trigger(line, number, captured.trigger_ns)
        track.hold(lap, trigger, captured.lot, pack_frame(captured.frame, pixels))

    def _take_belt(self, read: BeltRead) -> None:
        self._belts[read.report.line] = read
        if track := self._tracks.get((read.connection, read.report.line)):
            track.follow(read.report)

    def _take_decision(self, graded: Graded) -> None:
        connection, line, number, lap = graded.decision.fruit
        if track := self._tracks.get((connection, line)):
            track.settle(lap, Trigger(line, number, graded.trigger_ns), graded.decision.lot)

    def _end(self, chosen: Callable[[_Track], bool]) -> None:
        for key in [key for key, track in self._tracks.items() if chosen(track)]:
            track = self._tracks.pop(key)
            track.release()
            track.file.end()


class _Track:
    """One line of one connection. Workers finish frames in any order, so they are sorted here."""

    def __init__(self, connection: int, chamber: Chamber, file: StreamFile, gaps: Gaps) -> None:
        self.connection = connection
        self.active_s = 0.0
        self.held_bytes = 0
        self.streams = 1  # that share the budget
        self.file = file
        self._chamber = chamber
        self._gaps = gaps
        self._held: dict[_Turn, tuple[Trigger, str | None, PackedFrame]] = {}
        self._belt: deque[BeltReport] = deque(maxlen=_HELD_READINGS)
        self._next: _Turn | None = None

    def hold(self, lap: int, trigger: Trigger, lot: str | None, frame: PackedFrame) -> None:
        """Take a frame, and write it as soon as those before it are written."""
        self.active_s, turn = time.monotonic(), (lap, trigger.fruit)
        if self._next is not None and turn < self._next:
            self._gaps.note("stream", TOO_SLOW, lot, trigger.line)
        elif turn not in self._held:
            self._held[turn] = (trigger, lot, frame)
            self.held_bytes += len(frame.zstd)
            self._write_due()

    def follow(self, report: BeltReport) -> None:
        """Take a reading of the belt. It is written ahead of the first fruit that came after it."""
        self._belt.append(report)

    def settle(self, lap: int, trigger: Trigger, lot: str | None) -> None:
        """Stop waiting for this fruit's frame and for earlier ones. Decisions come in order."""
        for turn in sorted(turn for turn in self._held if turn <= (lap, trigger.fruit)):
            self._write_held(turn)
        if self._next is None or (lap, trigger.fruit) >= self._next:
            self._write(lap, trigger, lot, None)
        self._write_due()

    def release(self) -> None:
        """Stop waiting for any frame."""
        for turn in sorted(self._held):
            self._write_held(turn)

    def _write_due(self) -> None:
        while self._next is not None and self._next in self._held:
            self._write_held(self._next)

    def _write_held(self, turn: _Turn) -> None:
        trigger, lot, frame = self._held.pop(turn)
        self.held_bytes -= len(frame.zstd)
        self._write(turn[0], trigger, lot, frame)

    def _write(
        self, lap: int, trigger: Trigger, lot: str | None, frame: PackedFrame | None
    ) -> None:
        self._next = (lap, trigger.fruit + 1)
        readings = []
        while self._belt and self._belt[0].at_ns <= trigger.at_ns:
            readings.append(self._belt.popleft())

        def write(writer: StreamWriter) -> None:
            for report in readings:
                writer.write_belt(report)
            writer.write_fruit(trigger, frame)

        self.file.choose(lot, {trigger.line: self._chamber}, self.streams)
        size_bytes = len(readings) * _READING_BYTES + (len(frame.zstd) if frame else 0)
        self.file.write(size_bytes, write, has_frame=frame is not None)
