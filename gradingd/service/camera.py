"""The camera process: cuts the views out of frames. The first one also receives plain frames."""

from functools import lru_cache

import numpy as np
import zmq

import gradingd.capture.photo_views  # noqa: F401  (or the first photo would wait for it to load)
from gradingd.capture.checks import look_at
from gradingd.capture.extraction import extract
from gradingd.capture.images import Pixels
from gradingd.capture.views import MAX_VIEWS_BYTES
from gradingd.config.chamber import Chamber
from gradingd.fruit import Measurements, Reason
from gradingd.inspection import Inspection
from gradingd.protocol import sockets
from gradingd.protocol.codec import MalformedError
from gradingd.protocol.events import Handle
from gradingd.protocol.frame_file import read_frame
from gradingd.protocol.frames import rebuild_capture
from gradingd.protocol.jobs import Dropped, ExtractJob, Job, Result, Spooled, Stage
from gradingd.protocol.machine import MAX_FRAME_BYTES, Frame, read_message
from gradingd.protocol.ring import Rings
from gradingd.service.child import Child
from gradingd.service.processes import processes
from gradingd.service.worker import serve, start_worker

_FRAMES_QUEUED = 4  # for each machine, inside ZeroMQ

_chamber = lru_cache(maxsize=256)(Chamber.model_validate_json)


class Camera:
    """Writes to two rings of its own: one of views, and one of whole frames."""

    def __init__(self, child: Child) -> None:
        self._child = child
        self._rings = Rings(child.private)
        process = processes(child.config)[child.name]
        self._views = self._rings[process.views_ring]
        self._frames = self._rings[process.frames_ring]
        self._recording = child.config.records.record_streams
        self._scratch = np.empty(MAX_FRAME_BYTES, np.uint8)  # only what is used takes memory

    def extract(self, job: Job) -> Result:
        """Turn a frame into views."""
        assert isinstance(job, ExtractJob)
        if isinstance(job.pixels, str):
            pixels, kept = self._read(job.pixels, job.frame)
            if pixels is None:
                return Result(job.key, Inspection(Measurements(), unfit=Reason.BAD_FRAME))
        else:
            pixels, kept = self._rings.copy(job.pixels), job.pixels if self._recording else None
            if pixels is None:
                return Result(job.key, None)
        capture = rebuild_capture(job.frame, pixels, _chamber(job.chamber_json))
        room = self._views.reserve(MAX_VIEWS_BYTES)
        views, inspection = extract(capture, self._child.config.density_g_cm3, room)
        if views is None:
            return Result(job.key, inspection, None, kept)
        look = look_at(capture, views, job.frame.source)
        return Result(job.key, inspection, self._views.commit(views.buffer.size), kept, look)

    def spool(self, socket: sockets.Socket) -> None:
        """Keep the frames that came over the socket, until the supervisor has work done on them."""
        for header, *pixels in sockets.receive(socket, limit=2):
            try:
                frame = read_message(header)
                if not isinstance(frame, Frame):
                    raise MalformedError("only frames belong on this socket.")
            except MalformedError as error:
                self._child.send(Dropped(f"On the frames socket: {error}"))
                continue
            handle = None
            if len(pixels) == 1 and len(pixels[0]) == frame.size_bytes:
                self._frames.reserve(frame.size_bytes)[:] = np.frombuffer(pixels[0], np.uint8)
                handle = self._frames.commit(frame.size_bytes)
            self._child.send(Spooled(frame, handle))

    def _read(self, name: str, frame: Frame) -> tuple[Pixels | None, Handle | None]:
        size = frame.size_bytes
        pixels = self._frames.reserve(size) if self._recording else self._scratch[:size]
        path = self._child.runtime / sockets.FRAME_FILES / name
        if not read_frame(path, frame.offset or 0, pixels):
            return None, None
        return pixels, self._frames.commit(size) if self._recording else None


def main() -> None:
    """Serve until SIGTERM."""
    child = start_worker()
    camera = Camera(child)
    readers = {}
    if child.name == Stage.CAMERA:
        socket = sockets.open_socket(zmq.PULL, rcvhwm=_FRAMES_QUEUED, maxmsgsize=MAX_FRAME_BYTES)
        readers[sockets.listen(socket, child.runtime, sockets.FRAMES)] = lambda: camera.spool(
            socket
        )
    serve(child, camera.extract, readers)


if __name__ == "__main__":
    main()
