"""A webcam, a network camera or a file, through PyAV. None of them has a trigger."""

import time
from collections.abc import Generator
from pathlib import Path
from typing import cast

import av

from gradingd.capture.images import Pixels
from gradingd.config.attach import Camera
from gradingd.drivers.cameras.interface import BROKEN, CameraLostError, Frame
from gradingd.errors import InputError
from gradingd.fruit import NS_PER_S
from gradingd.streams.video import VideoReader

_SILENCE_S = 5.0
# Over UDP, lost packets smear the picture until the next key frame.
_OPTIONS = {"rtsp_transport": "tcp"}

Shots = Generator[tuple[Pixels, int | None] | None]  # pixels and their time, or None if damaged


def open_camera(settings: Camera, triggered: bool) -> _Device:
    """Open a device such as /dev/video0, a URL, or a file."""
    assert not triggered, "the config allows no PLC beside a video camera"
    return _Device(settings)


def list_cameras() -> list[str]:
    """Describe each webcam."""
    names = sorted(Path("/sys/class/video4linux").glob("video*/name"))
    return [f"{name.read_text().strip()} at /dev/{name.parent.name}" for name in names]


class _Device:
    def __init__(self, settings: Camera) -> None:
        self._region = settings.region
        self._shots = _play(settings) if settings.is_file else _watch(settings)
        self._count = 0
        self._first: Frame | None = self._next()  # nothing is opened until a frame is wanted

    def trigger(self) -> None:
        raise AssertionError("a video camera runs freely")

    def grab(self, timeout_s: float) -> Frame | None:
        first, self._first = self._first, None
        return first or self._next()

    def close(self) -> None:
        self._shots.close()

    def _next(self) -> Frame:
        shot = next(self._shots)
        self._count += 1
        if shot is None:
            return BROKEN
        pixels, camera_ns = shot
        if self._region:
            x, y, width, height = self._region
            if x + width > pixels.shape[1] or y + height > pixels.shape[0]:
                size = f"{pixels.shape[1]}×{pixels.shape[0]}"
                raise InputError(f"its region reaches past the {size} picture. Move it.")
            pixels = pixels[y : y + height, x : x + width].copy()
        return Frame(pixels, self._count, camera_ns, time.monotonic_ns())


def _play(settings: Camera) -> Shots:
    """Give a file's frames at the pace at which they were taken."""
    with VideoReader(Path(settings.address)) as video:
        period_ns = round(NS_PER_S / (settings.frames_per_s or video.frames_per_s))
        start_ns = time.monotonic_ns()
        for number, photo in enumerate(video.frames()):
            time.sleep(max(start_ns + number * period_ns - time.monotonic_ns(), 0) / NS_PER_S)
            yield photo.pixels, number * period_ns
    raise EOFError


def _watch(settings: Camera) -> Shots:
    options = _OPTIONS | {name: str(value) for name, value in settings.features.items()}
    if settings.frames_per_s:
        options["framerate"] = f"{settings.frames_per_s:g}"
    kind = None if "://" in settings.address else "v4l2"
    try:
        with av.open(settings.address, "r", kind, options, timeout=_SILENCE_S) as source:
            if not source.streams.video:
                raise InputError("it sends no video. Check its address.")
            for packet in source.demux(source.streams.video[0]):
                try:
                    frames = packet.decode()
                except av.InvalidDataError:
                    yield None
                    continue
                for frame in frames:
                    taken_ns = None if frame.time is None else round(frame.time * NS_PER_S)
                    pixels = cast(Pixels, frame.to_ndarray(format="rgb24"))
                    yield None if frame.is_corrupt else (pixels, taken_ns)
    except av.FFmpegError as error:
        # The whole text would show the address, with any password in it.
        raise CameraLostError(error.strerror) from None
    raise CameraLostError("its stream ended")
