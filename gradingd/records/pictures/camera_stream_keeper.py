"""Records what a camera over rollers saw, as one stream for each connection, camera and lot."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from gradingd.capture.images import Pixels
from gradingd.protocol.events import Filmed, Signalled
from gradingd.protocol.machine import FROM_MACHINE
from gradingd.protocol.ring import Rings
from gradingd.records.backlog import Backlog
from gradingd.records.budget import DiskBudget
from gradingd.records.gaps import TOO_SLOW, Gaps
from gradingd.records.pictures.stream_file import IDLE_S, StreamFile
from gradingd.streams.stream_format import CameraCalibration, Signal
from gradingd.streams.stream_writer import StreamWriter, pack_camera_frame

_SIGNAL_BYTES = 128
_HELD_SIGNALS = 4000  # between two frames


@dataclass(slots=True)
class _Camera:
    file: StreamFile
    signals: deque[Signal] = field(default_factory=lambda: deque(maxlen=_HELD_SIGNALS))
    active_s: float = field(default_factory=time.monotonic)


class CameraStreamKeeper:
    """Frames that could not be recorded are counted in `gaps`. It works on the backlog's thread."""

    def __init__(
        self,
        state_dir: Path,
        budget: DiskBudget,
        rings: Rings,
        gaps: Gaps,
        backlog: Backlog[Callable[[], None]],
    ) -> None:
        self._new_file = partial(StreamFile, state_dir, budget, gaps)
        self._rings = rings
        self._gaps = gaps
        self._backlog = backlog
        self._cameras: dict[tuple[int, int], _Camera] = {}

    def filmed(self, filmed: Filmed) -> None:
        """Record a frame, after the signals that came ahead of it."""
        size_bytes = filmed.pixels.size
        pixels = self._rings.copy(filmed.pixels) if self._backlog.has_room(size_bytes) else None
        if pixels is None:
            self._gaps.note("stream", TOO_SLOW, filmed.lot, filmed.frame.line)
        else:
            self._backlog.offer(partial(self._take_frame, filmed, pixels), size_bytes)

    def signalled(self, signalled: Signalled) -> None:
        """Record a trigger, a weight or the like."""
        self._backlog.offer(partial(self._take_signal, signalled), _SIGNAL_BYTES)

    def end(self, connection: int | None, idle_only: bool = False) -> None:
        """End the streams of one machine, or of all. Call it on the backlog's thread."""
        since_s = time.monotonic() - IDLE_S
        for key, camera in list(self._cameras.items()):
            if connection in (None, key[0]) and (not idle_only or camera.active_s < since_s):
                del self._cameras[key]
                if camera.file.is_open:
                    camera.file.write(_size_bytes(camera), partial(_write_signals, camera))
                camera.file.end()

    def _camera(self, connection: int, line: int) -> _Camera:
        if (connection, line) not in self._cameras:
            self._cameras[connection, line] = _Camera(self._new_file(line))
        return self._cameras[connection, line]

    def _take_signal(self, signalled: Signalled) -> None:
        signal = FROM_MACHINE.decode(signalled.packed)
        assert isinstance(signal, Signal)
        self._camera(signalled.connection, signalled.camera).signals.append(signal)

    def _take_frame(self, filmed: Filmed, pixels: Pixels) -> None:
        camera = self._camera(filmed.frame.connection, filmed.frame.line)
        camera.active_s, packed = time.monotonic(), pack_camera_frame(filmed.frame, pixels)
        machine = CameraCalibration(
            ((filmed.lines, filmed.rig),), filmed.encoder, filmed.weighs, filmed.mm_per_px
        )

        def write(writer: StreamWriter) -> None:
            _write_signals(camera, writer)
            writer.write(packed)

        camera.file.choose(filmed.lot, machine, len(self._cameras))
        camera.file.write(_size_bytes(camera) + len(packed.zstd), write, has_frame=True)


def _size_bytes(camera: _Camera) -> int:
    return len(camera.signals) * _SIGNAL_BYTES


def _write_signals(camera: _Camera, writer: StreamWriter) -> None:
    while camera.signals:
        writer.write(camera.signals.popleft())
