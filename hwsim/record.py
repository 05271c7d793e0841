"""Writes what the machine would send, with the truth, as a stream or as a video."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from gradingd.atomic import replacing
from gradingd.capture.images import MirrorCapture, Truth
from gradingd.protocol.frames import describe_capture, flatten_capture
from gradingd.protocol.machine import BeltReport, Trigger
from gradingd.streams.stream_format import CameraCalibration, PackedFrame
from gradingd.streams.stream_writer import StreamWriter, pack_frame
from hwsim.fruit.body import ball
from hwsim.mirrors.chamber import as_capture, expose
from hwsim.mirrors.impeller import Impeller
from hwsim.parts.supply import grown
from hwsim.rig import Launch, Rig

_MAX_THREADS = 8

_Shot = tuple[Trigger, PackedFrame | None, Truth | None]


def record_stream(
    rig: Rig, path: Path, labels: bool, ball_mm: float | None, on_fruit: Callable[[], None]
) -> None:
    """Write a stream on all cores. Nothing at `path` changes until the stream is whole."""
    record = _record_rollers if rig.cameras else _record_mirrors
    with replacing(path) as draft:
        record(rig, draft, labels, ball_mm, on_fruit)


def record_video(rig: Rig, path: Path, ball_mm: float | None, on_fruit: Callable[[], None]) -> None:
    """Write what the one camera over rollers sees, as H.264."""
    from gradingd.streams.video import VideoWriter
    from hwsim.rollers.recording import frames

    frames_per_s = rig.config.belt.fruit_per_s * rig.config.rollers.frames_per_pitch
    with VideoWriter(path, frames_per_s) as video:
        _write_in_order(video.write, frames(rig, ball_mm, on_fruit))


def _record_rollers(
    rig: Rig, path: Path, labels: bool, ball_mm: float | None, on_fruit: Callable[[], None]
) -> None:
    from hwsim.rollers.recording import messages  # the mirrors need not wait for its kernels

    calibration = CameraCalibration(tuple(rig.cameras.items()), rig.config.encoder, weighs=True)
    with StreamWriter(path, calibration) as writer:
        _write_in_order(writer.write, messages(rig, labels, ball_mm, on_fruit))


def _record_mirrors(
    rig: Rig, path: Path, labels: bool, ball_mm: float | None, on_fruit: Callable[[], None]
) -> None:
    def write(entry: BeltReport | _Shot) -> None:
        if isinstance(entry, BeltReport):
            writer.write_belt(entry)
        else:
            writer.write_fruit(*entry)
            on_fruit()

    work = (
        event if isinstance(event, BeltReport) else partial(_shoot, rig, event, labels, ball_mm)
        for event in Impeller(rig).play_out()
    )
    with StreamWriter(path, {line: rig.config.chamber_of(line) for line in rig.lines}) as writer:
        _write_in_order(write, work)


def _write_in_order(write: Callable[[Any], None], work: Iterable[object]) -> None:
    """Write each entry, or its result if it is a call. A few calls run ahead, on all cores."""
    threads = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        # Most entries are a machine's signals, with no pixels.
        for entry in pool.map(_result, work, buffersize=8 * threads):
            write(entry)


def _result(entry: object) -> object:
    return entry() if callable(entry) else entry


def _shoot(rig: Rig, launch: Launch, labels: bool, ball_mm: float | None) -> _Shot:
    trigger, fruit = launch.trigger, grown(rig.seed, launch.specimen)
    if not launch.imaged:
        return trigger, None, fruit.truth()
    picture = expose(rig, launch, labels, ball(ball_mm) if ball_mm else None)
    capture = as_capture(rig, launch, picture.pixels)
    frame = describe_capture(capture, 0, launch.line, launch.fruit)
    labelled = isinstance(capture, MirrorCapture) and not launch.frozen_on
    truth = None if ball_mm else fruit.truth(picture.labels if labelled else None)
    return trigger, pack_frame(frame, flatten_capture(capture)), truth
