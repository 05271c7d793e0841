"""Writes what the machine would send, with the truth, as a stream."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from gradingd.capture.images import MirrorCapture, Truth
from gradingd.protocol.frames import describe_capture, flatten_capture
from gradingd.protocol.machine import BeltReport, Trigger
from gradingd.streams.stream_format import PackedFrame
from gradingd.streams.stream_writer import StreamWriter, pack_frame
from hwsim.fruit.body import Fruit
from hwsim.mirrors.chamber import as_capture, expose
from hwsim.mirrors.impeller import Impeller
from hwsim.rig import Launch, Rig
from hwsim.supply import grown

_MAX_THREADS = 8

_Shot = tuple[Trigger, PackedFrame | None, Truth | None]


def record_stream(
    rig: Rig, path: Path, labels: bool, ball: Fruit | None, on_fruit: Callable[[], None]
) -> None:
    """Write a stream on all cores. Nothing at `path` changes until the stream is whole."""
    threads = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
    chambers = {line: rig.config.chamber_of(line) for line in rig.lines}
    pending: deque[BeltReport | Future[_Shot]] = deque()

    def write_all_but(count: int) -> None:
        while sum(isinstance(entry, Future) for entry in pending) > count:
            if isinstance(entry := pending.popleft(), BeltReport):
                writer.write_belt(entry)
            else:
                writer.write_fruit(*entry.result())
                on_fruit()

    with TemporaryDirectory(prefix=".hwsim-", dir=path.parent) as folder:
        partial = Path(folder, "partial.mcap")
        with StreamWriter(partial, chambers) as writer, ThreadPoolExecutor(threads) as pool:
            for event in Impeller(rig).play_out():
                if isinstance(event, BeltReport):
                    pending.append(event)
                else:
                    pending.append(pool.submit(_shoot, rig, event, labels, ball))
                    write_all_but(2 * threads)
            write_all_but(0)
        partial.replace(path)


def _shoot(rig: Rig, launch: Launch, labels: bool, ball: Fruit | None) -> _Shot:
    trigger, fruit = (
        Trigger(launch.line, launch.fruit, launch.at_ns),
        grown(rig.seed, launch.specimen),
    )
    if not launch.imaged:
        return trigger, None, fruit.truth()
    picture = expose(rig, launch, labels, ball)
    capture = as_capture(rig, launch, picture.pixels)
    frame = describe_capture(capture, 0, launch.line, launch.fruit)
    labelled = isinstance(capture, MirrorCapture) and not launch.frozen_on
    truth = None if ball else fruit.truth(picture.labels if labelled else None)
    return trigger, pack_frame(frame, flatten_capture(capture)), truth
