"""The camera process: cuts the views out of frames, and holds the tracks of fruit that rolls by.

The first one also receives the frames that come over the socket.
"""

import mmap
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
import zmq

import gradingd.capture.photo_views  # noqa: F401  # or the first photo would wait for it to load
from gradingd.capture.checks import look_at
from gradingd.capture.extraction import extract
from gradingd.capture.images import Pixels
from gradingd.capture.rollers.followed import Followed
from gradingd.capture.views import views_bytes
from gradingd.config.chamber import Chamber
from gradingd.errors import InputError
from gradingd.fruit import Measurements, Reason
from gradingd.inspection import Inspection
from gradingd.protocol import sockets
from gradingd.protocol.codec import MalformedError
from gradingd.protocol.events import Handle
from gradingd.protocol.frame_file import read_frame
from gradingd.protocol.frames import rebuild_capture
from gradingd.protocol.jobs import (
    Dropped,
    ExtractJob,
    FollowJob,
    Job,
    Result,
    Sighting,
    Spooled,
    Stage,
)
from gradingd.protocol.machine import MAX_FRAME_BYTES, CameraFrame, Frame, read_message
from gradingd.protocol.ring import Rings
from gradingd.service.child import Child
from gradingd.service.processes import processes
from gradingd.service.workers.kernels import TurningKernels
from gradingd.service.workers.loop import serve, start_worker

if TYPE_CHECKING:
    from gradingd.service.workers.following import Followers

_FRAMES_QUEUED = 4  # for each machine, inside ZeroMQ
_MIRRORS = 6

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
        # Whole pages, as in a frame file: AMD's processors copy five times slower to 16 bytes into
        # a page, where NumPy would start. Only what is used takes memory.
        self._scratch = np.frombuffer(mmap.mmap(-1, MAX_FRAME_BYTES, mmap.MAP_PRIVATE), np.uint8)
        self._turning = TurningKernels(child.private)
        child.is_compiling = not self._turning.are_loaded

    def load_kernels(self) -> None:
        """Go on loading what a first start has left to compile."""
        self._turning.advance()
        self._child.is_compiling = not self._turning.are_loaded

    def work(self, job: Job) -> Result:
        """Turn a frame into views."""
        assert isinstance(job, ExtractJob | FollowJob)
        if self._child.is_compiling and (isinstance(job, FollowJob) or len(job.frame.images) > 1):
            return Result(job.key, None)  # to compile now would hold up every line
        if isinstance(job, FollowJob):
            return self._follow(job)
        pixels, kept = self._read(job.pixels, job.frame)
        if pixels is None:
            unreadable = Inspection(Measurements(), unfit=Reason.BAD_FRAME)
            return Result(job.key, unreadable if isinstance(job.pixels, str) else None)
        capture = rebuild_capture(job.frame, pixels, _chamber(job.chamber_json))
        room = self._views.reserve(views_bytes(max(len(job.frame.images), _MIRRORS)))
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
                if not isinstance(frame, Frame | CameraFrame):
                    raise MalformedError("only frames belong on this socket.")
            except MalformedError as error:
                self._child.send(Dropped(f"On the frames socket: {error}"))
                continue
            handle = None
            if len(pixels) == 1 and len(pixels[0]) == frame.size_bytes:
                self._frames.reserve(frame.size_bytes)[:] = np.frombuffer(pixels[0], np.uint8)
                handle = self._frames.commit(frame.size_bytes)
            self._child.send(Spooled(frame, handle))

    @cached_property
    def _followers(self) -> Followers:
        from gradingd.service.workers.following import Followers

        return Followers(self._child.config.density_g_cm3)

    def _follow(self, job: FollowJob) -> Result:
        pixels = kept = None
        if job.frame and job.pixels:
            pixels, kept = self._read(job.pixels, job.frame)
            if pixels is None:
                return Result(job.key, None)
        try:
            found = self._followers.follow(job, pixels)
        except InputError as error:
            self._child.send(Dropped(f"A frame of line {job.camera}: {error}"))
            return Result(job.key, None)
        return Result(job.key, None, pixels=kept, sightings=tuple(map(self._keep, found)))

    def _keep(self, followed: Followed) -> Sighting:
        handle = None
        if followed.views:
            buffer = followed.views.buffer
            self._views.reserve(buffer.size)[:] = buffer
            handle = self._views.commit(buffer.size)
        found = (followed.inspection, handle, followed.look, followed.box, followed.frames)
        return Sighting(followed.line, followed.carrier, *found)

    def _read(
        self, place: Handle | str, frame: Frame | CameraFrame
    ) -> tuple[Pixels | None, Handle | None]:
        """Return a frame's pixels, and where the recorder finds them if it needs to."""
        if not isinstance(place, str):
            return self._rings.copy(place), place if self._recording else None
        size = frame.size_bytes
        pixels = self._frames.reserve(size) if self._recording else self._scratch[:size]
        path = self._child.runtime / sockets.FRAME_FILES / place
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
        sockets.listen(socket, child.runtime, sockets.FRAMES)
        readers[socket] = partial(camera.spool, socket)
    serve(child, camera.work, readers, camera.load_kernels)


if __name__ == "__main__":
    main()
